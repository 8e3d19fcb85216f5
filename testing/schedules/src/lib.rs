//! The client, the channel, the server and the memory pool of `gridlane-runtime`, built from its
//! source files with locks and threads that shuttle schedules.
#![cfg(not(test))]

extern crate alloc;

#[path = "../../../crates/gridlane-runtime/src/backend/mod.rs"]
pub mod backend;
#[path = "../../../crates/gridlane-runtime/src/buffer.rs"]
mod buffer;
#[path = "../../../crates/gridlane-runtime/src/built.rs"]
pub mod built;
#[path = "../../../crates/gridlane-runtime/src/cache/mod.rs"]
mod cache;
#[path = "../../../crates/gridlane-runtime/src/call_site.rs"]
mod call_site;
#[path = "../../../crates/gridlane-runtime/src/client/mod.rs"]
mod client;
#[path = "../../../crates/gridlane-runtime/src/device/mod.rs"]
mod device;
#[path = "../../../crates/gridlane-runtime/src/digest.rs"]
mod digest;
#[path = "../../../crates/gridlane-runtime/src/element.rs"]
mod element;
#[path = "../../../crates/gridlane-runtime/src/error.rs"]
mod error;
#[path = "../../../crates/gridlane-runtime/src/graph/mod.rs"]
mod graph;
#[path = "../../../crates/gridlane-runtime/src/grid.rs"]
mod grid;
#[path = "../../../crates/gridlane-runtime/src/json.rs"]
mod json;
#[path = "../../../crates/gridlane-runtime/src/launch.rs"]
pub mod launch;
#[path = "../../../crates/gridlane-runtime/src/link/mod.rs"]
mod link;
#[path = "../../../crates/gridlane-runtime/src/maps.rs"]
mod maps;
#[path = "../../../crates/gridlane-runtime/src/memory/mod.rs"]
pub mod memory;
#[path = "../../../crates/gridlane-runtime/src/open.rs"]
mod open;
pub mod process;
#[path = "../../../crates/gridlane-runtime/src/profile/mod.rs"]
mod profile;
#[path = "../../../crates/gridlane-runtime/src/server/mod.rs"]
mod server;
#[path = "../../../crates/gridlane-runtime/src/settings.rs"]
mod settings;
#[path = "../../../crates/gridlane-runtime/src/size.rs"]
mod size;
#[path = "../../../crates/gridlane-runtime/src/sort.rs"]
mod sort;
pub mod sync;
#[path = "../../../crates/gridlane-runtime/src/tensor/mod.rs"]
mod tensor;
#[path = "../../../crates/gridlane-runtime/src/tune/mod.rs"]
mod tune;

pub use backend::source::{Language, Source};
pub use buffer::Buffer;
pub use cache::{CacheFolder, CacheStats, CacheUsage};
pub use call_site::CallSite;
pub use client::{Client, HostData, Pending, Readable, Resource};
pub use element::Element;
pub use error::{Error, Result};
pub use graph::Graph;
pub use grid::{Extent, Grid};
pub use memory::MemoryUsage;
pub use profile::{KernelSummary, KernelTimes, Profile, ProfileStart};
pub use settings::{Placement, Settings};
pub use tensor::TensorBuffer;
pub use tune::{Tuner, bucket};

/// Thousands of schedules would each repeat the warning about spill.
fn warn(_: &str) {}

mod diagnostic {
    pub fn quote_kept(_: gridlane_ir::SourceLoc) -> &'static str {
        ""
    }
}

/// The real table has a lock of its own, which no schedule should spend steps on.
mod intern {
    pub(crate) fn within_budget(name: &str) -> &'static str {
        String::from(name).leak()
    }
}
