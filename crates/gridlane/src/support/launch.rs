//! Helpers for the generated `launch` and `trace`.

use std::hash::{Hash, Hasher};

use super::{Builder, Kernel, Launch, Options};
use crate::rules::ComptimeArgument;
use crate::{DeviceProperties, Numeric, Result};

/// A `#[comptime]` argument, as a part of the key of a compiled kernel.
#[derive(Clone)]
pub struct Comptime<T>(pub T);

impl<T: ComptimeArgument> PartialEq for Comptime<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.is(&other.0)
    }
}

impl<T: ComptimeArgument> Eq for Comptime<T> {}

impl<T: ComptimeArgument> Hash for Comptime<T> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash_into(state);
    }
}

/// A number that is compared by its bits.
#[derive(Clone, Copy, Debug)]
pub struct Bits<T>(pub T);

impl<T: Numeric> PartialEq for Bits<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.__to_bits() == other.0.__to_bits()
    }
}

impl<T: Numeric> Eq for Bits<T> {}

impl<T: Numeric> Hash for Bits<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.__to_bits().hash(state);
    }
}

/// Passes a tensor's layout in the order that `Parameters::tensor` declares it.
#[inline]
pub fn bind_layout(launch: &mut Launch, shape: &[usize], strides: &[usize]) {
    for &number in shape.iter().chain(strides) {
        launch.scalar(number as u64);
    }
}

/// Traces a kernel for no device in particular.
pub fn trace_alone(
    name: &'static str,
    options: Options,
    trace: &dyn Fn(Builder, &DeviceProperties) -> Builder,
) -> Result<Kernel> {
    let mut properties = crate::device_properties();
    properties.plane_dim = 32;
    gridlane_runtime::launch::trace(name, options, |builder| trace(builder, &properties))
}
