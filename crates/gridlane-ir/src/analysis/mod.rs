//! Facts about a kernel that more than one device needs. Analyses recurse through its regions:
//! see [`with_stack_for`](crate::with_stack_for).

mod definitions;
mod flow;
mod interval;
mod packs;
mod partings;
mod steering;
mod uniformity;

pub use crate::fold::evaluate;
pub(crate) use definitions::comparison;
pub use definitions::{Counter, Definitions, Implied};
pub use flow::{Domain, Flow, Split};
pub use interval::Interval;
pub use packs::{MAX_PACK_BYTES, Pack, Packer, Packs};
#[doc(hidden)]
pub use steering::Steering;
pub(crate) use uniformity::check_fragments;
pub use uniformity::{Uniformity, settle_barriers};
