//! The conformance suite. Keep it one binary: add a module for each topic.

mod grids;
mod random;
mod runtime;
