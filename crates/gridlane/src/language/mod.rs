//! The types and functions of the kernel language.
//!
//! Their bodies are what plain Rust runs, as the only unit of a grid of one. In a kernel, the tracer
//! stands in for them.

pub(crate) mod built_in;
pub(crate) mod comptime;
pub(crate) mod copies;
pub(crate) mod device_fn;
pub(crate) mod device_type;
pub(crate) mod dot;
pub(crate) mod fragment;
pub(crate) mod memory;
pub(crate) mod number;
pub(crate) mod plane;
pub(crate) mod position;
pub(crate) mod vector;

mod sealed {
    /// A number, a vector of them, or a fragment's role.
    pub trait Sealed {}
}
