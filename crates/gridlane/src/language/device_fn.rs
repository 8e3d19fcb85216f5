//! Closures that the host passes to a kernel.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use crate::DeviceType;
use crate::support::{Callee, Entry, Launch, Slot, Ty};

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
#[derive(Clone, Copy, Debug)]
pub struct Code {
    pub(crate) entry: fn() -> Entry,
    /// Nested pairs, ending in `()`.
    pub(crate) captures: fn() -> Ty,
}

impl Code {
    /// Two functions share an address only if they behave alike. One with two addresses costs a
    /// second compile.
    fn identity(&self) -> [usize; 2] {
        [self.entry as usize, self.captures as usize]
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
                entry: D::entry,
                captures: C::__type,
            },
            captured,
            count,
            signature: PhantomData,
        }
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
