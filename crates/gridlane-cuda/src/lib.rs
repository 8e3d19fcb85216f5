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

use gridlane_lower::{Capabilities, Lowered, Matrices, Variant};
use gridlane_runtime::{DeviceProperties, Result};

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
    buffer_alignment: gridlane_ir::analysis::MAX_PACK_BYTES,
    wants_quick_loops: true,
    matrices: Matrices::Registers,
    copies_ahead: true,
    ..Capabilities::COMPLETE
};

/// The CUDA C++ of a kernel, in the variant for any launch and in the one that most launches get. Needs
/// no driver and no NVRTC.
///
/// # Errors
/// If the kernel has more arguments or instructions than CUDA has room for.
pub fn emit(kernel: &gridlane_ir::Kernel) -> Result<String> {
    let lowered = Lowered::new(kernel, &CAPABILITIES)?;
    emit_together(&[
        lowered.general(),
        lowered.variant(lowered.proof().likely().clone()),
    ])
}

/// One source with an entry for each of these variants.
///
/// # Errors
/// As [`emit()`].
pub fn emit_together(variants: &[Variant]) -> Result<String> {
    let all: Result<Vec<_>> = variants.iter().map(emit::emit).collect();
    Ok(emit::join(&all?))
}

/// A GPU that need not be here, given its compute capability times ten, its multiprocessors, and the shared memory of
/// a block.
pub fn describe(
    gpu: u32,
    multiprocessors: u32,
    shared_bytes: u64,
) -> (DeviceProperties, Capabilities) {
    let named = DeviceProperties::new("cuda", format!("sm_{gpu}"), "none");
    (
        backend::properties(named, gpu, multiprocessors, shared_bytes),
        CAPABILITIES,
    )
}
