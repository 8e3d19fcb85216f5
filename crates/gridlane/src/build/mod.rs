//! Kernels that are made while the program runs.
//!
//! [`Client::compile`](crate::Client::compile) lends a [`Builder`] to a closure, and gives a
//! [`Program`] to launch. Its accesses are checked as those of a `#[kernel]` are, and it shares
//! their caches, graphs, profiles and sanitizer.
//!
//! ```
//! use gridlane::build::{Argument, BinaryOp, CompareOp, Type};
//! use gridlane::prelude::*;
//!
//! let client = Client::open_default()?;
//! let program = client.compile("square", 256, |b| {
//!     let (x, at) = (b.buffer_mut("x", &Type::F32), b.built_in(&ABSOLUTE_POS));
//!     b.if_then(b.compare(CompareOp::Lt, at, b.len(x)), || {
//!         let item = b.index(x, at);
//!         let value = b.load(item);
//!         b.store(item, b.binary(BinaryOp::Mul, value, value));
//!     });
//! })?;
//! let mut x = client.create(&[1.0f32, 2.0, 3.0])?;
//! program.launch(&client, Grid::cover(3), [Argument::buffer_mut(&mut x)])?;
//! assert_eq!(client.read(&x)?, [1.0, 4.0, 9.0]);
//! # Ok::<(), gridlane::Error>(())
//! ```
//!
//! The enums of operations are those of the IR. A later release may add variants to them.

mod argument;
mod program;

pub use argument::Argument;
pub use gridlane_ir::{BinaryOp, CompareOp, MathFn, MathFn2, Reduction, UnaryOp};
pub use program::Program;

pub use crate::trace::builder::{Builder, Label, Place, Signature, Type, Value};
