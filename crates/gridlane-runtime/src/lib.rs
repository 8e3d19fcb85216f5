//! Gridlane's client, server, streams and memory pool.
//!
//! Programs and back ends use all this through the `gridlane` crate, and only what that re-exports
//! is promised.
//!
//! A call goes one way: a [`Client`] checks it, the channel locks the server, the server orders it
//! by the bytes that it touches and adds it to a batch, and the back end runs the batch.
//!
//! The modules are in layers, and none imports from a layer above its own. `tests/layers.rs` lists them.
//!
//! Without the feature `std`, only the *core* is built: the back ends' contract, the pool, the server and its link.

#![cfg_attr(not(any(feature = "std", test)), no_std)]
#![cfg_attr(
    not(feature = "std"),
    allow(dead_code, unused_imports, reason = "the layers above use them")
)]

extern crate alloc;

#[cfg(not(any(feature = "std", feature = "critical-section")))]
compile_error!("turn on `std` or, for the core alone, `critical-section`");

pub mod backend;
#[cfg(not(feature = "std"))]
mod bare;
#[cfg(feature = "std")]
mod buffer;
#[doc(hidden)]
#[cfg(feature = "std")]
pub mod built;
#[doc(hidden)]
#[cfg(feature = "std")]
pub mod bundle;
#[cfg(feature = "std")]
mod cache;
#[cfg(feature = "std")]
mod call_site;
#[cfg(feature = "std")]
mod client;
#[cfg(feature = "std")]
mod device;
#[doc(hidden)]
#[cfg(feature = "std")]
pub mod diagnostic;
#[cfg(feature = "std")]
mod digest;
#[cfg(feature = "std")]
mod element;
mod error;
#[cfg(feature = "std")]
mod graph;
#[cfg(feature = "std")]
mod grid;
#[doc(hidden)]
#[cfg(feature = "std")]
pub mod host;
#[doc(hidden)]
#[cfg(feature = "std")]
pub mod intern;
#[cfg(feature = "std")]
mod json;
#[doc(hidden)]
#[cfg(feature = "std")]
pub mod launch;
mod link;
mod maps;
mod memory;
#[cfg(feature = "std")]
mod open;
#[doc(hidden)]
#[cfg(feature = "std")]
pub mod process;
#[cfg(feature = "std")]
mod profile;
mod server;
#[cfg(feature = "std")]
mod settings;
#[cfg(feature = "wgsl")]
mod shader;
mod size;
mod sort;
#[cfg(feature = "std")]
mod source;
#[cfg(feature = "std")]
mod sync;
#[cfg(feature = "std")]
mod tensor;
#[cfg(feature = "std")]
mod tune;

pub use backend::source::{Language, Source};
pub use backend::{Clock, DeviceKind, DeviceProperties};
#[cfg(not(feature = "std"))]
use bare::{process, sync, warn};
#[cfg(feature = "std")]
pub use buffer::Buffer;
#[cfg(feature = "std")]
pub use cache::CacheStats;
#[doc(hidden)]
#[cfg(feature = "std")]
pub use cache::{CacheFolder, CacheUsage, files::open_private_log};
#[cfg(feature = "std")]
pub use call_site::CallSite;
#[cfg(feature = "std")]
pub use client::{Client, HostData, Pending, Readable, Resource};
#[doc(hidden)]
#[cfg(feature = "std")]
pub use diagnostic::warn;
#[cfg(feature = "std")]
pub use element::Element;
pub use error::{Error, Result};
#[cfg(feature = "std")]
pub use graph::Graph;
#[cfg(feature = "std")]
pub use grid::{Extent, Grid};
pub use memory::MemoryUsage;
#[cfg(feature = "std")]
pub use profile::{KernelSummary, KernelTimes, Profile, ProfileStart};
#[cfg(feature = "std")]
pub use settings::{CpuEngine, Placement, Settings};
#[cfg(feature = "wgsl")]
pub use shader::{Shader, ShaderLaunch, Slot};
pub use size::parse_size;
#[cfg(feature = "std")]
pub use source::{SourceKernel, SourceLaunch};
#[cfg(feature = "std")]
pub use tensor::{AsTensor, AsTensorMut, TensorBuffer};
#[cfg(feature = "std")]
pub use tune::{Tuner, bucket};
/// The memory pool over a device that only counts, for `gridlane replay` and the benchmarks.
#[doc(hidden)]
#[cfg(feature = "std")]
pub mod replay {
    pub use crate::memory::{
        Config, Event, MemoryError, Simulator, Slot, StorageLimits, Trace, TraceError,
    };
}
