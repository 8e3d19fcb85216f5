//! What the macros' code calls. Nothing here is stable.

#![allow(missing_docs, reason = "only generated code uses these")]

mod host;
mod launch;
pub mod lookup;
mod paths;
mod scalar;
mod slots;
pub mod standard;
mod ties;

pub use gridlane_ir::{Builder, Kernel, Options};
pub use gridlane_runtime::launch::Launch;
pub(crate) use host::{Constant, Output};
pub use host::{Io, Pair, probes};
pub use launch::{Bits, Comptime, bind_layout, trace_alone};
pub use lookup::gated;
pub use scalar::Scalar;
pub(crate) use slots::Item;
pub use slots::*;
pub use ties::*;

use crate::DeviceType;
pub use crate::language::device_fn::Code;
pub use crate::trace::{Comparison, Fieldwise, Parameters, Shape, Ty, Variant, trace};

/// rustc prints the paths of these in errors, and takes them from where they are defined.
pub mod twins {
    pub use crate::language::built_in::*;
}

/// Stands in for the fields of a variant that an enum does not hold.
#[inline]
pub fn pad<T: DeviceType>(out: &mut impl FnMut(u64)) {
    (0..T::__SCALARS).for_each(|_| out(0));
}

/// Passes over what [`pad`] wrote.
pub fn skip<T: DeviceType>(bits: &mut dyn Iterator<Item = u64>) {
    bits.take(T::__SCALARS).for_each(drop);
}
