//! Gridlane's CUDA device.
//!
//! Use it through the `cuda` feature of the `gridlane` crate. Nothing here is a stable interface.
//!
//! A kernel becomes CUDA C++, which NVRTC compiles to a cubin. Each queue of the server is a
//! stream, and each fence an event. The driver and NVRTC are loaded when a device is opened, so
//! building needs no toolkit.

mod backend;
mod binaries;
mod driver;
mod emit;
mod nvrtc;
mod peer;
mod program;
mod queue;

use gridlane_lower::{Capabilities, Lowered};

pub use backend::{CudaBackend, device_count, devices_like_the_first};
#[doc(hidden)]
pub use nvrtc::{Binary, Nvrtc, Target};

/// The threads in a warp.
const PLANE_DIM: u32 = 32;
/// The most threads on each axis of a block, on every GPU that we support.
const MAX_BLOCK_DIM: [u32; 3] = [1024, 1024, 64];
/// The most blocks on each axis of one launch, likewise.
const MAX_GRID_DIM: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

const CAPABILITIES: Capabilities = Capabilities {
    plane_dim: PLANE_DIM,
    max_grid: MAX_GRID_DIM,
    buffer_alignment: emit::MAX_PACK_BYTES,
    ..Capabilities::COMPLETE
};

/// The CUDA C++ of a kernel, in the variant for any launch and in the one that most launches get. Needs
/// no driver and no NVRTC.
///
/// # Errors
/// If the kernel has more arguments or instructions than CUDA has room for.
pub fn emit(kernel: &gridlane_ir::Kernel) -> gridlane_runtime::Result<String> {
    let lowered = Lowered::new(kernel, &CAPABILITIES)?;
    let general = emit::emit(&lowered.general())?;
    let proven = emit::emit(&lowered.variant(lowered.proof().likely().clone()))?;
    Ok(general.source + &proven.source[proven.entry_start..])
}
