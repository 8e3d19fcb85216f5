//! Device code that the tests call from another crate.

use std::ops::Mul;

use gridlane::prelude::*;

const STEPS: i32 = 16;

#[device]
fn sixteenths(x: i32, count: i32) -> i32 {
    x.wrapping_mul(count) / STEPS
}

/// Uses a private helper and a private constant.
#[device]
pub fn lerp(from: i32, to: i32, steps: i32) -> i32 {
    from.wrapping_add(sixteenths(to.wrapping_sub(from), steps))
}

/// A generic struct with a method and an operator.
#[derive(Clone, Copy, Debug, DeviceType)]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

#[device]
impl<T: Numeric> Complex<T> {
    /// A number on the real axis.
    pub fn real(re: T) -> Self {
        Self { re, im: T::ZERO }
    }
}

#[device]
impl<T: Numeric> Mul for Complex<T> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

/// A trait for kernels.
#[device]
pub trait Norm {
    /// The square of the length.
    fn norm(&self) -> i32;
}

#[device]
impl Norm for Complex<i32> {
    fn norm(&self) -> i32 {
        self.re * self.re + self.im * self.im
    }
}
