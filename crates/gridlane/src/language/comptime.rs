//! Host code that runs while a kernel is compiled.

use std::cell::RefCell;

use crate::DeviceProperties;

/// Runs any Rust code once, on the host, when the kernel is compiled, and uses its value as a
/// constant.
///
/// The code can read `#[comptime]` parameters, the counters of unrolled loops, variables computed
/// from those, `CUBE_DIM` and [`device_properties`].
#[macro_export]
macro_rules! comptime {
    ($($code:tt)*) => {
        // The `match` keeps a cast around the macro from choosing the type of a literal in it.
        match { $($code)* } { value => value }
    };
}

thread_local! {
    static TARGET: RefCell<Option<DeviceProperties>> = const { RefCell::new(None) };
}

/// Inside [`comptime!`], the device that the kernel is being compiled for. Anywhere else, a device
/// whose planes have one unit.
pub fn device_properties() -> DeviceProperties {
    TARGET
        .with_borrow(Clone::clone)
        .unwrap_or_else(|| DeviceProperties::new("none", "none", "none"))
}

/// Sets what [`device_properties`] gives on this thread, and returns what it was.
pub(crate) fn set_target(properties: Option<DeviceProperties>) -> Option<DeviceProperties> {
    TARGET.replace(properties)
}
