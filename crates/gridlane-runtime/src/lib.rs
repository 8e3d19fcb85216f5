//! Gridlane's client, server, streams and memory pool.
//!
//! Programs and back ends use all this through the `gridlane` crate, and only what that re-exports
//! is promised.
//!
//! A call goes one way: a [`Client`] checks it, the channel locks the server, the server orders it
//! by the bytes that it touches and adds it to a batch, and the back end runs the batch.
//!
//! The modules are in layers, and none imports from a layer above its own. `tests/layers.rs` lists them.

pub mod backend;
mod buffer;
#[doc(hidden)]
pub mod built;
#[doc(hidden)]
pub mod bundle;
mod cache;
mod call_site;
mod client;
mod device;
#[doc(hidden)]
pub mod diagnostic;
mod digest;
mod element;
mod error;
mod graph;
mod grid;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod intern;
mod json;
#[doc(hidden)]
pub mod launch;
mod memory;
mod open;
#[doc(hidden)]
pub mod process;
mod profile;
mod server;
mod settings;
#[cfg(feature = "wgsl")]
mod shader;
mod size;
mod sort;
mod source;
mod sync;
mod tensor;
mod tune;

pub use backend::source::{Language, Source};
pub use backend::{Clock, DeviceKind, DeviceProperties};
pub use buffer::Buffer;
pub use cache::CacheStats;
#[doc(hidden)]
pub use cache::{CacheFolder, CacheUsage, files::open_private_log};
pub use call_site::CallSite;
pub use client::{Client, HostData, Pending, Readable, Resource};
#[doc(hidden)]
pub use diagnostic::warn;
pub use element::Element;
pub use error::{Error, Result};
pub use graph::Graph;
pub use grid::{Extent, Grid};
pub use memory::MemoryUsage;
pub use profile::{KernelSummary, KernelTimes, Profile, ProfileStart};
pub use settings::{CpuEngine, Placement, Settings};
#[cfg(feature = "wgsl")]
pub use shader::{Shader, ShaderLaunch, Slot};
pub use size::parse_size;
pub use source::{SourceKernel, SourceLaunch};
pub use tensor::{AsTensor, AsTensorMut, TensorBuffer};
pub use tune::{Tuner, bucket};

/// The memory pool over a device that only counts, for `gridlane replay` and the benchmarks.
#[doc(hidden)]
pub mod replay {
    pub use crate::memory::{
        Config, Event, MemoryError, Simulator, Slot, StorageLimits, Trace, TraceError,
    };
}
