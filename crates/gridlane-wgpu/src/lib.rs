//! Gridlane's back end for Vulkan, Metal and DirectX 12, through wgpu.
//!
//! Use it through the `wgpu` feature of the `gridlane` crate. Nothing here is a stable interface.
//!
//! `wgsl` writes each variant of a kernel that the runtime asks for.
//! `queue` turns the server's batches into wgpu's submissions.

mod adapter;
mod backend;
mod exit;
mod gpu;
mod instance;
mod pages;
mod pipeline;
mod program;
mod promise;
mod queue;
mod read_only;
#[cfg(not(target_family = "wasm"))]
mod source;
mod tasks;
mod wgsl;

use gridlane_ir::Kernel;
use gridlane_lower::{Capabilities, Lowered, Variant};
use gridlane_runtime::{DeviceProperties, Result};

pub use adapter::{
    Demands, USEFUL_FEATURES, adapter_count, adapters_like_the_best, has_hardware, request_device,
};
pub use backend::{Lent, WgpuBackend};
pub use wgpu;

/// The kernel in WGSL, as a desktop GPU would get it for a launch of which nothing is known.
pub fn emit(kernel: &Kernel) -> Result<String> {
    emit_variant(&Lowered::new(kernel, &describe().1)?.general())
}

/// That GPU.
pub fn describe() -> (DeviceProperties, Capabilities) {
    let (target, named) = (
        wgsl::Target::TYPICAL,
        DeviceProperties::new("wgpu", "A desktop GPU", "none"),
    );
    (
        adapter::offered_to_kernels(named, &target, 1024, wgpu::DeviceType::DiscreteGpu),
        target.capabilities(),
    )
}

/// The WGSL of a variant that was made for it.
pub fn emit_variant(variant: &Variant) -> Result<String> {
    Ok(wgsl::translate(variant, &wgsl::Target::TYPICAL)?.text)
}
