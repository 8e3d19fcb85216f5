//! What a program that writes and launches kernels needs: `use gridlane::prelude::*;`.

pub use crate::language::plane::*;
pub use crate::language::position::built_ins::*;
pub use crate::{
    Atomic, Buffer, Client, DeviceEq, DeviceFn, DeviceType, Element, Float, Grid, Int, Numeric,
    Shared, Tensor, TensorBuffer, Vector, bf16, comptime, device, device_fn, device_properties,
    erf, f16, kernel, packed_dot,
};
