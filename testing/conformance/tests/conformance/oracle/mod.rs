//! rustc as the oracle: each small `#[device]` function here is called as plain Rust and run on
//! each device. Where Rust panics, the device must fault. This package is built without overflow
//! checks, since kernels mean what a release build does.

#![allow(
    unused_assignments,
    unused_variables,
    unreachable_patterns,
    clippy::style,
    clippy::complexity,
    clippy::suspicious,
    clippy::correctness,
    reason = "the functions spell out each construct, however needless it is there"
)]

#[macro_use]
mod harness;

mod casts;
mod closures;
mod control;
mod floats;
mod identities;
mod integers;
mod iterators;
mod moving;
mod ordering;
mod patterns;
mod places;
mod tolerances;
mod types;
mod vectors;
