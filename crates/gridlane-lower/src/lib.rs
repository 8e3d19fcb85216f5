//! The lowering that Gridlane's back ends share. Nothing here is a stable interface.
//!
//! A target says what it can do in [`Capabilities`], and everything else follows from those:
//!
//! 1. [`expand`] rewrites what the target lacks in terms of what it has.
//! 2. A [`Proof`] is derived once for the kernel. Given the [`Sizes`] of a launch, it says which
//!    [`Risks`] remain: checks that may fail, integers that may need 64 bits, and so on.
//! 3. [`Lowered::variant`] makes the kernel for one set of risks. It has only the checks that may
//!    fail, and it ends whichever units fault.
//!
//! The interpreter uses none of this, so that it can judge all of it.

#![forbid(unsafe_code)]

mod capabilities;
mod contain;
mod contents;
pub mod expand;
mod fences;
mod grid;
mod proof;
mod quick;
mod ranges;
mod risks;
#[cfg(test)]
mod tests;
mod variant;
mod walk;
mod widths;

pub use capabilities::{Capabilities, Matrices, TileUnit};
pub use contain::{Signals, watched_loops};
pub use contents::{Contents, Inside};
pub use fences::barriers_that_order_buffers;
pub use grid::{fits_one_dispatch, split_grid};
pub use proof::{Proof, Sizes};
pub use quick::{Clamp, QuickLoop};
pub use ranges::ranges_everywhere;
pub use risks::Risks;
pub use variant::{Lowered, Variant};
pub use walk::{may_break, with_inner};
pub use widths::{Widths, is_long};

/// Changes with this crate's source. A cache of what it helped to make is keyed by it.
pub const SOURCE_HASH: &str = env!("GRIDLANE_SOURCE_HASH");
