//! The conformance suite. Keep it one binary: add a module for each topic.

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
