//! The conformance suite. Keep it one binary: add a module for each topic.

// The tests whose sizes need 64 bits are not run in a browser.
#![cfg_attr(target_family = "wasm", allow(arithmetic_overflow, unused_imports))]

mod built;
mod grids;
mod language;
mod oracle;
mod random;
mod runtime;
mod sanitizer;
mod shaders;
mod tuning;
#[cfg(feature = "wgpu")]
mod wgpu;
