//! Write a kernel once, in Rust, and run it on SIMD lanes and every core.

mod client;
mod devices;

pub use client::Client;
pub use devices::devices;
pub use gridlane_ir::{Fault, FaultKind, KernelError, SourceLoc};
pub use gridlane_runtime::{
    Buffer, DeviceProperties, Element, Error, Extent, Grid, HostData, MemoryUsage, Pending,
    Placement, Readable, Resource, Result, Settings, TensorBuffer, backend,
};
