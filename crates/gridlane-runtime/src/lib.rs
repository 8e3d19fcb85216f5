//! Gridlane's client, server, streams and memory pool.
//!
//! Programs use all this through the `gridlane` crate. Depend on this one only to add a device, by
//! implementing [`backend::Backend`].
//!
//! A call goes one way: a [`Client`] checks it, the channel locks the server, the server orders it
//! by the bytes that it touches and adds it to a batch, and the back end runs the batch.

pub mod backend;
mod buffer;
mod client;
mod device;
mod element;
mod error;
mod grid;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod launch;
#[doc(hidden)]
pub mod memory;
mod server;
mod settings;
mod size;
mod source;
mod sync;
mod tensor;

pub use backend::DeviceProperties;
pub use buffer::Buffer;
pub use client::{Client, HostData, Pending, Readable, Resource};
pub use element::Element;
pub use error::{Error, Result};
pub use grid::{Extent, Grid};
pub use memory::MemoryUsage;
pub use settings::{Placement, Settings};
#[doc(hidden)]
pub use size::parse_size;
pub use source::{Language, Source, SourceKernel, SourceLaunch};
pub use tensor::TensorBuffer;

/// Writes one line of warning to standard error.
#[doc(hidden)]
pub fn warn(message: &str) {
    // Test harnesses capture only `eprintln!`, which panics if nobody is reading.
    let _ = std::panic::catch_unwind(|| eprintln!("gridlane: warning: {message}"));
}
