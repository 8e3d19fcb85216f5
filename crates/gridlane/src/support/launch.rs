//! Helpers for the generated `launch` and `trace`.

use std::hash::{Hash, Hasher};

use super::{Builder, Kernel, Launch, Options};
use crate::{DeviceProperties, Numeric, Result};

/// What a kernel can be specialised on.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `#[comptime]` argument",
    note = "a kernel is compiled once for each value, so add `#[derive(Clone, PartialEq, Eq, Hash)]`"
)]
pub trait ComptimeArgument: Hash + Eq + Clone + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Hash + Eq + Clone + Send + Sync + 'static> ComptimeArgument for T {}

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
