//! What the macros' code calls. Nothing here is stable.

#![allow(missing_docs, reason = "only generated code uses these")]

mod host;
mod lacking;
mod launch;
mod scalar;
mod slots;
pub mod standard;
mod ties;
pub mod twins;

pub use gridlane_ir::{Builder, Kernel, Options};
pub use gridlane_runtime::launch::Launch;
pub(crate) use host::{Constant, Output};
pub use host::{Io, Pair, probes};
pub use launch::{Bits, ComptimeArgument, bind_layout, trace_alone};
pub use scalar::Scalar;
pub(crate) use slots::Item;
pub use slots::*;
pub use ties::*;

use crate::DeviceType;
pub use crate::language::device_fn::Code;
pub use crate::trace::{Parameters, Shape, Shaped, Ty, Variant, trace};

/// Stands in for the fields of a variant that an enum does not hold.
#[inline]
pub fn pad<T: DeviceType>(out: &mut impl FnMut(u64)) {
    (0..T::__SCALARS).for_each(|_| out(0));
}

/// Passes over what [`pad`] wrote.
pub fn skip<T: DeviceType>(bits: &mut dyn Iterator<Item = u64>) {
    bits.take(T::__SCALARS).for_each(drop);
}
