//! Write a kernel once, in Rust, and run it on SIMD lanes and every core.
//!
//! ```
//! use gridlane::prelude::*;
//!
//! #[kernel]
//! fn scale<F: Float>(x: &mut [F], factor: F) {
//!     if ABSOLUTE_POS < x.len() {
//!         x[ABSOLUTE_POS] *= factor;
//!     }
//! }
//!
//! let client = Client::open_default()?;
//! let mut x = client.create(&[1.0f32, 2.0, 3.0])?;
//! scale::launch(&client, Grid::cover(3), &mut x, 2.0)?;
//! assert_eq!(client.read(&x)?, [2.0, 4.0, 6.0]);
//! # Ok::<(), gridlane::Error>(())
//! ```
//!
//! The features `cpu` (default), `wgpu` and `cuda` choose the devices. `wgpu-31` adds a module for
//! sharing a device with an application that uses that version of wgpu.

// The macros name this crate as its users do.
extern crate self as gridlane;

#[doc(hidden)]
#[path = "support/mod.rs"]
pub mod __private;
pub mod build;
mod client;
mod devices;
mod language;
pub mod matrix;
pub mod prelude;
#[doc(hidden)]
pub mod rules;
mod trace;
#[cfg(feature = "wgpu-31")]
pub mod wgpu_31;

use __private as support;

pub use client::Client;
pub use devices::devices;
pub use gridlane_ir::{Fault, FaultKind, KernelError, SourceLoc};
pub use gridlane_runtime::{
    AsTensor, AsTensorMut, Buffer, CacheStats, CallSite, Clock, CpuEngine, DeviceKind,
    DeviceProperties, Element, Error, Extent, Graph, Grid, HostData, KernelSummary, KernelTimes,
    Language, MemoryUsage, Pending, Placement, Profile, ProfileStart, Readable, Resource, Result,
    Settings, Source, SourceKernel, SourceLaunch, TensorBuffer, Tuner, backend, bucket, parse_size,
};
#[cfg(feature = "wgsl")]
pub use gridlane_runtime::{Shader, ShaderLaunch, Slot};

pub use gridlane_macros::{DeviceEq, DeviceType, Element, device, device_fn, kernel};
pub use half::{bf16, f16};
pub use language::comptime::device_properties;
pub use language::device_fn::DeviceFn;
pub use language::device_type::DeviceType;
pub use language::dot::{PackedBytes, packed_dot};
pub use language::memory::{Atomic, Shared, Tensor};
pub use language::number::{Float, Int, Lanes, MinMax, Numeric, erf};
pub use language::plane::*;
pub use language::position::built_ins::*;
pub use language::vector::{Broadcast, Vector};
