//! Gridlane's client, server, streams and memory pool.

pub mod memory;
#[allow(dead_code)]
mod size;

pub use size::parse_size;
