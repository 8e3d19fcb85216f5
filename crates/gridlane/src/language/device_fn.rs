//! Closures that the host passes to a kernel.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use crate::DeviceType;
use crate::support::{Callee, Entry, Launch, Slot, Ty};
use crate::trace::builder::Writer;

const MAX_CAPTURED: usize = 32;

/// A closure for a kernel's `impl Fn(..)` parameter, made by [`device_fn!`](crate::device_fn).
///
/// `S` is its signature as a function pointer, such as `fn(f32) -> f32`. A kernel is compiled once
/// for each closure. What the closure captures, up to 32 numbers, is passed at each launch.
pub struct DeviceFn<S> {
    code: Code,
    captured: [u64; MAX_CAPTURED],
    count: usize,
    signature: PhantomData<S>,
}

/// The part of a closure that a kernel is specialised on.
#[derive(Clone, Copy)]
pub struct Code {
    pub(crate) body: Body,
    /// For Rust's closures, nested pairs that end in `()`.
    pub(crate) captures: fn() -> Ty,
}

#[derive(Clone, Copy)]
pub(crate) enum Body {
    Rust(fn() -> Entry),
    Built(Writer),
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code{:x?}", self.identity())
    }
}

impl Code {
    /// Two functions share an address only if they behave alike. One with two addresses costs a
    /// second compile.
    fn identity(&self) -> ([usize; 3], usize) {
        let body = match self.body {
            Body::Rust(entry) => [entry as usize, 0, 0],
            Body::Built(writer) => writer.identity(),
        };
        (body, self.captures as usize)
    }
}

impl PartialEq for Code {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Code {}

impl Hash for Code {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl<S> DeviceFn<S> {
    pub(crate) fn written_by<C: DeviceType>(writer: Writer, captures: &C) -> Self {
        Self::capturing(Body::Built(writer), captures)
    }

    fn capturing<C: DeviceType>(body: Body, captures: &C) -> Self {
        const {
            assert!(
                C::__SCALARS <= MAX_CAPTURED,
                "a `device_fn!` captures at most 32 numbers; pass more in a buffer"
            )
        };
        let (mut captured, mut count) = ([0; MAX_CAPTURED], 0);
        // Only a list can overrun, and the tracer refuses those.
        captures.__flatten(&mut |bits| {
            if let Some(next) = captured.get_mut(count) {
                *next = bits;
                count += 1;
            }
        });
        Self {
            code: Code {
                body,
                captures: C::__type,
            },
            captured,
            count,
            signature: PhantomData,
        }
    }

    /// The bits of the numbers that it captured.
    pub(crate) fn captured(&self) -> &[u64] {
        &self.captured[..self.count]
    }
}

#[doc(hidden)]
impl<S> DeviceFn<S> {
    pub fn __new<C: DeviceType, D: Callee>(
        captures: &C,
        _describe: impl FnOnce(Slot<S>) -> D,
    ) -> Self {
        Self::capturing(Body::Rust(D::entry), captures)
    }

    pub fn __bind(&self, launch: &mut Launch) {
        for &bits in self.captured() {
            launch.scalar(bits);
        }
    }

    pub fn __code(&self) -> Code {
        self.code
    }
}

impl<S> Clone for DeviceFn<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for DeviceFn<S> {}

impl<S> fmt::Debug for DeviceFn<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceFn<{}>", std::any::type_name::<S>())
    }
}
