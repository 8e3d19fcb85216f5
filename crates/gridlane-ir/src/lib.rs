//! Gridlane's kernel representation, with its analyses and passes.
//!
//! A [`Kernel`] is the program of one unit, for one cube size. It is a tree of [`Region`]s in
//! static single assignment form, over scalar values only: a front end flattens tuples, structs
//! and vectors. A matrix that a plane holds is a [memory](Space::Fragment), and not a value.
//!
//! # What is promised
//!
//! What is documented here is what a back end needs to read a kernel. Building and rewriting one
//! is hidden, and may change in any release. Later releases may add variants and fields, so end
//! each `match` with an arm that refuses the kernel, and each struct pattern with `..`. The types
//! are not marked `non_exhaustive`, so that rustc finds every case that Gridlane's own back ends
//! lack.
//!
//! # Scope
//!
//! A [`Value`] is a constant, visible everywhere, or the result of one instruction, visible from
//! there to the end of that instruction's region, nested regions included. Values leave a region
//! only through its [`Exit`]. A local array is visible in the same way from its [`Op::Declare`].
//!
//! # Evaluation
//!
//! Each unit runs the instructions of a region in order, then takes its exit. Units that part
//! ways inside an `If`, `Loop` or `Scope` are together again after it, and the units still in a
//! loop start each round together; that decides which units a [`PlaneOp`] sees. Otherwise units
//! are ordered only by barriers.
//!
//! Every [`Expr`] is total and has no effect, so it may be computed early, twice or never.
//! Faults come only from [`Op::CheckIndex`] and [`Op::Require`], which the front end puts before
//! the accesses and divisions that need them. An access that no check guards may touch any
//! memory, which is why running hand-built IR is `unsafe`.

#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

#[doc(hidden)]
pub mod analysis;
mod builder;
mod code;
mod error;
mod fault;
mod fold;
mod kernel;
mod maps;
mod matrix;
mod ops;
#[doc(hidden)]
pub mod passes;
mod stack;
mod text;
mod types;
mod verify;

#[doc(hidden)]
pub use builder::{Attempt, Builder, Depth, Position, Variable};
pub use code::{Exit, FaultValues, Inst, Op, Region};
pub use error::KernelError;
pub use fault::{Fault, FaultKind, SourceLoc};
pub use kernel::{
    Access, Format, FormatId, Kernel, Label, Loc, Memory, MemoryInfo, Options, Site, SiteInfo,
    Space, Value, Values,
};
pub use matrix::{
    CopyOp, FRAGMENT_STEP, FragmentOp, FragmentType, MAX_COPY_BYTES, MAX_FRAGMENT_SIDE, Role, Tile,
};
pub use ops::{
    AtomicOp, Axis, BinaryOp, Builtin, CompareOp, Expr, MathFn, MathFn2, PlaneOp, Reduction,
    UnaryOp,
};
pub use stack::with_stack_for;
#[doc(hidden)]
#[cfg(feature = "std")]
pub use text::file_tests::check_pass;
pub use types::Ty;

/// Changes with this crate's source. A cache of what its passes helped to make is keyed by it.
#[doc(hidden)]
pub const SOURCE_HASH: &str = env!("GRIDLANE_SOURCE_HASH");
/// The deepest nesting of branches, loops and inlined calls in a kernel.
pub const MAX_DEPTH: usize = 1024;
/// The most instructions that a front end may emit for one kernel.
#[doc(hidden)]
pub const MAX_INSTRUCTIONS: usize = 2_000_000;
/// The most values that a device reports for one assertion.
pub const MAX_FAULT_VALUES: usize = 16;
/// The most bytes of local arrays that one unit may have.
pub const MAX_LOCAL_BYTES: u64 = 512 << 10;
