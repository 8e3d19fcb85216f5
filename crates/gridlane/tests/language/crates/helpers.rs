//! A library of device code, under every lint that a careful author might deny.

#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, missing_debug_implementations, missing_copy_implementations)]
#![deny(rust_2018_idioms, future_incompatible, let_underscore_drop, single_use_lifetimes)]
#![deny(trivial_casts, trivial_numeric_casts, unreachable_pub, unused, unused_lifetimes)]
#![deny(unused_import_braces, unused_qualifications, unused_results)]

use gridlane::prelude::*;

const OFFSETS: [u32; 4] = [10, 20, 30, 40];

#[device]
fn private_offset(index: usize) -> u32 {
    OFFSETS[index % 4]
}

/// Uses what only this crate can name.
#[device]
pub fn offset() -> u32 {
    private_offset(UNIT_POS)
}

/// Something with an area.
#[device]
pub trait Shape<F: Float> {
    /// The area.
    fn area(&self) -> F;

    /// Twice the area.
    fn doubled(&self) -> F {
        self.area() + self.area()
    }
}

/// A rectangle, whose fields are private.
#[derive(Clone, Copy, Debug, DeviceEq, DeviceType, Element)]
pub struct Rectangle<F> {
    width: F,
    height: F,
}

#[device]
impl<F: Float> Rectangle<F> {
    /// A rectangle with these sides.
    pub fn new(width: F, height: F) -> Self {
        Self { width, height }
    }
}

#[device]
impl<F: Float> Shape<F> for Rectangle<F> {
    fn area(&self) -> F {
        self.width * self.height
    }
}

#[device]
impl<F: Float> std::ops::Add for Rectangle<F> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.width + other.width, self.height)
    }
}

/// How [`apply()`] uses its closure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, DeviceType)]
pub enum Mode {
    /// Replaces each element.
    Replace,
    /// Adds to each element.
    Add,
}

/// Applies a closure to each element.
#[kernel]
pub fn apply<F: Float>(x: &mut [F], #[comptime] mode: Mode, function: impl Fn(F) -> F) {
    let Some(element) = x.get_mut(ABSOLUTE_POS) else {
        return;
    };
    #[unroll]
    for _ in 0..comptime!(CUBE_DIM.min(1)) {
        match mode {
            Mode::Replace => *element = function(*element),
            Mode::Add => *element += function(*element),
        }
    }
}

/// Doubles each element.
///
/// # Errors
///
/// As a launch.
pub fn double(client: &Client, x: &mut Buffer<f32>) -> gridlane::Result<()> {
    apply::launch(client, Grid::cover(x.len()), x, Mode::Add, device_fn!(|x| x))
}

/// The standard library may gain a method of this name.
#[device]
pub fn bell(x: f32) -> f32 {
    [x].map(|y| y.erf())[0] + x.erf()
}

/// The same, as a closure.
pub fn bell_closure() -> DeviceFn<fn(f32) -> f32> {
    device_fn!(|x: f32| x.erf())
}

/// Within what is deprecated, rustc warns of nothing.
#[device]
#[deprecated]
impl Mode {
    /// 1 if it adds.
    pub fn weight(&self) -> u32 {
        *self as u32
    }

    /// The largest weight.
    pub fn most() -> u32 {
        Self::Add.weight()
    }
}
