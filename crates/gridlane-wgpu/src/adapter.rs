//! Finds adapters, opens devices on them, and says what those can do.

use std::sync::LazyLock;

use gridlane_lower::TileUnit;
use gridlane_runtime::backend::{Factor, MatrixShape};
use gridlane_runtime::{Clock, DeviceKind, DeviceProperties, Error, Result, Settings};
use wgpu::{CooperativeMatrixProperties, CooperativeScalarType, DeviceType, Features};

use crate::exit::Visit;
use crate::queue::CLOCK_FEATURES;
use crate::tasks::IS_BROWSER;
use crate::wgsl::{RESERVED_SHARED_BYTES, Target};

/// The features that kernels and the profiler can use.
pub const USEFUL_FEATURES: Features = Features::IMMEDIATES
    .union(CLOCK_FEATURES)
    .union(Features::SUBGROUP)
    .union(Features::SHADER_I16)
    .union(Features::SHADER_INT64)
    .union(Features::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Features::SHADER_F16)
    .union(Features::SHADER_F64)
    .union(Features::SHADER_FLOAT32_ATOMIC);

/// What fragments need. Only a device of our own gets them, since only its adapter tells their shapes.
const MATRIX_FEATURES: Features = Features::EXPERIMENTAL_COOPERATIVE_MATRIX;

/// The IR's widest plane, and the most units in a cube on any device.
const MAX_PLANE_DIM: u32 = 64;
const MAX_CUBE_UNITS: u32 = 1024;
/// Stands for a capacity that only the driver knows. Its refusals then count as memory pressure.
const UNKNOWN_CAPACITY: u64 = 1 << 40;

/// Best first. They last as long as the process, since drivers are not always safe to unload.
static ADAPTERS: LazyLock<Vec<wgpu::Adapter>> = LazyLock::new(|| {
    let Some(instance) = (!IS_BROWSER).then(crate::instance::create).flatten() else {
        return Vec::new();
    };
    let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    adapters
});

/// How many adapters there are.
pub fn adapter_count() -> usize {
    Visit::start_loading().map_or(0, |_visit| ADAPTERS.len())
}

/// The adapters of the best one's type and driver. A software adapter beside a card is not among
/// them, nor is the same card through a second driver.
pub fn adapters_like_the_best() -> Vec<usize> {
    let kind = |index: usize| {
        let info = ADAPTERS[index].get_info();
        (
            info.device_type,
            info.backend,
            info.driver,
            info.driver_info,
        )
    };
    let all = 0..ADAPTERS.len();
    all.filter(|&index| kind(index) == kind(0)).collect()
}

/// Whether the best adapter is more than a program on the CPU.
pub fn has_hardware() -> bool {
    let is_hardware = |adapter: &wgpu::Adapter| adapter.get_info().device_type != DeviceType::Cpu;
    Visit::start_loading().is_ok_and(|_visit| ADAPTERS.first().is_some_and(is_hardware))
}

/// How much to ask of an adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demands {
    /// Its own limits, and every feature that kernels can use.
    Most,
    /// WebGPU's default limits and no features, as an application's own device may have.
    Least,
}

/// Opens a device on the adapter with this index.
pub fn request_device(index: usize, demands: Demands) -> Result<(wgpu::Device, wgpu::Queue)> {
    let id = format!("wgpu:{index}");
    let _visit = Visit::start_loading().map_err(|refusal| Error::unavailable(&id, refusal))?;
    let adapter = ADAPTERS.get(index).ok_or_else(|| match ADAPTERS.len() {
        _ if IS_BROWSER => Error::would_block("Client::open", "`Client::open_async`"),
        0 => Error::unavailable(
            &id,
            "there is no Vulkan, Metal or DirectX 12 adapter; install your GPU's driver, or Mesa's \
             lavapipe (`mesa-vulkan-drivers` on Debian) to run on the CPU",
        ),
        count => Error::unavailable(&id, format!("the last adapter is `wgpu:{}`", count - 1)),
    })?;
    pollster::block_on(request_on(adapter, demands)).map_err(|error| Error::unavailable(id, error))
}

/// Opens a device on the adapter that a browser offers.
#[cfg(target_family = "wasm")]
pub(crate) async fn request_in_browser(demands: Demands) -> Result<(wgpu::Device, wgpu::Queue)> {
    let reason = "this browser offers no WebGPU adapter; it needs a page from HTTPS or localhost, and a browser and a GPU \
                  that have WebGPU. The device `interpreter` works without, slowly";
    let missing = || Error::unavailable("wgpu", reason);
    if !wgpu::util::is_browser_webgpu_supported().await {
        return Err(missing());
    }
    let instance = crate::instance::create().ok_or_else(missing)?;
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let adapter = instance
        .request_adapter(&options)
        .await
        .map_err(|_| missing())?;
    (request_on(&adapter, demands).await).map_err(|error| Error::unavailable("wgpu", error))
}

async fn request_on(
    adapter: &wgpu::Adapter,
    demands: Demands,
) -> Result<(wgpu::Device, wgpu::Queue), wgpu::RequestDeviceError> {
    let mut description = wgpu::DeviceDescriptor {
        label: Some("gridlane"),
        // The pool does its own suballocation, and its budget should be what the device holds.
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    if demands == Demands::Most {
        description.required_features = adapter.features() & USEFUL_FEATURES;
        description.required_limits = adapter.limits();
        if adapter.features().contains(MATRIX_FEATURES) {
            description.required_features |= MATRIX_FEATURES;
            // SAFETY: our shaders move only aligned tiles that lie within their arrays, with whole subgroups.
            description.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
        }
    }
    adapter.request_device(&description).await
}

/// The products that the adapter with this index makes on cooperative matrices.
pub(crate) fn matrix_products(index: usize) -> Vec<CooperativeMatrixProperties> {
    ADAPTERS[index].cooperative_matrix_properties()
}

/// WGSL has only squares of 8 and 16. The side that takes `f16` is preferred, and then the larger.
fn tile_unit(
    products: &[CooperativeMatrixProperties],
    features: Features,
    shared_bytes: u32,
) -> Option<TileUnit> {
    let has = |side: u32, factor| {
        products.iter().any(|it| {
            [it.m_size, it.n_size, it.k_size] == [side; 3]
                && (it.ab_type, it.cr_type) == (factor, CooperativeScalarType::F32)
        })
    };
    let units = [8, 16].map(|side| TileUnit {
        side,
        f16: has(side, CooperativeScalarType::F16)
            && features.contains(Features::SHADER_F16 | Features::SHADER_I16),
        f32: has(side, CooperativeScalarType::F32),
        shared_bytes: (shared_bytes - RESERVED_SHARED_BYTES).into(),
    });
    let usable = units
        .into_iter()
        .filter(|it| (it.f16 || it.f32) && features.contains(MATRIX_FEATURES));
    usable.max_by_key(|it| (it.f16, it.side))
}

pub(crate) fn target(
    device: &wgpu::Device,
    products: &[CooperativeMatrixProperties],
    settings: &Settings,
) -> Result<Target> {
    let (info, features, limits) = (device.adapter_info(), device.features(), device.limits());
    let least = wgpu::Limits::downlevel_defaults();
    if limits.max_storage_buffers_per_shader_stage < least.max_storage_buffers_per_shader_stage
        || limits.max_compute_workgroup_storage_size < least.max_compute_workgroup_storage_size
        || limits.max_compute_workgroup_size_x < least.max_compute_workgroup_size_x
        || limits.max_compute_invocations_per_workgroup
            < least.max_compute_invocations_per_workgroup
        || limits.max_compute_workgroups_per_dimension < least.max_compute_workgroups_per_dimension
        || limits.max_storage_buffer_binding_size < least.max_storage_buffer_binding_size
        || limits.max_buffer_size < least.max_storage_buffer_binding_size
        || limits.max_dynamic_uniform_buffers_per_pipeline_layout == 0
    {
        let reason =
            "its limits for compute shaders are below `wgpu::Limits::downlevel_defaults()`";
        return Err(Error::unavailable(format!("wgpu ({})", info.name), reason));
    }

    // A driver may choose any width in its range for each shader, so only the least is sure.
    let has_subgroups = features.contains(Features::SUBGROUP);
    // For Metal, wgpu gives a range that covers other makers' GPUs too.
    let (narrowest, broadest) = match info.backend {
        wgpu::Backend::Metal if info.name.starts_with("Apple") => (32, 32),
        _ => (info.subgroup_min_size, info.subgroup_max_size),
    };
    let widest = if has_subgroups {
        narrowest.clamp(1, MAX_PLANE_DIM)
    } else {
        1
    };
    let plane_dim = settings
        .plane_dim
        .map_or(widest, |wanted| wanted.min(widest));
    let int64 = features.contains(Features::SHADER_INT64);
    let plane_is_subgroup = has_subgroups && plane_dim == broadest;
    let shared_bytes = limits.max_compute_workgroup_storage_size / 16 * 16;
    Ok(Target {
        int16: features.contains(Features::SHADER_I16),
        int64,
        int64_atomics: int64 && features.contains(Features::SHADER_INT64_ATOMIC_ALL_OPS),
        float64: int64 && features.contains(Features::SHADER_F64),
        float_atomics: features.contains(Features::SHADER_FLOAT32_ATOMIC),
        plane_dim,
        plane_is_subgroup,
        tiles: tile_unit(products, features, shared_bytes).filter(|_| plane_is_subgroup),
        max_cube_dim: [
            limits.max_compute_workgroup_size_x,
            limits.max_compute_workgroup_size_y,
            limits.max_compute_workgroup_size_z,
        ],
        shared_bytes,
        storage_bindings: limits
            .max_storage_buffers_per_shader_stage
            .min(
                limits
                    .max_buffers_and_acceleration_structures_per_shader_stage
                    .saturating_sub(1),
            )
            .max(least.max_storage_buffers_per_shader_stage),
        immediate_bytes: if features.contains(Features::IMMEDIATES) {
            limits.max_immediate_size
        } else {
            0
        },
        is_browser: IS_BROWSER,
        is_lavapipe: info.driver == "llvmpipe",
        is_software: info.device_type == DeviceType::Cpu && !IS_BROWSER,
    })
}

/// Sets the properties that decide which kernels are launched.
pub(crate) fn offered_to_kernels(
    mut properties: DeviceProperties,
    target: &Target,
    most_units: u32,
    kind: DeviceType,
) -> DeviceProperties {
    properties.kind = DeviceKind::Gpu;
    // Any shape of cube can be laid out as one row.
    let units = most_units.min(target.max_cube_dim[0]);
    properties.max_cube_units = units.min(MAX_CUBE_UNITS);
    properties.max_cube_dim = [properties.max_cube_units; 3];
    properties.plane_dim = target.plane_dim;
    // wgpu does not say, so these are typical.
    properties.compute_units = match kind {
        DeviceType::Cpu => {
            std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
        }
        DeviceType::DiscreteGpu => 32,
        _ => 8,
    };
    properties.max_shared_bytes = (target.shared_bytes - RESERVED_SHARED_BYTES).into();
    if let Some(unit) = target.tiles {
        let factors = [(Factor::F16, unit.f16), (Factor::F32, unit.f32)]
            .into_iter()
            .filter(|it| it.1);
        properties.matrix_shapes = factors
            .map(|(factor, _)| MatrixShape::new(factor, [unit.side; 3]))
            .collect();
    }
    properties
}

pub(crate) fn properties(id: String, device: &wgpu::Device, target: &Target) -> DeviceProperties {
    let (info, limits) = (device.adapter_info(), device.limits());
    let engine = format!(
        "wgpu 31, {}, {} {}",
        info.backend, info.driver, info.driver_info
    );
    // Browsers mostly keep it to themselves.
    let name = if info.name.is_empty() {
        "The browser's WebGPU adapter"
    } else {
        &info.name
    };
    let named = DeviceProperties::new(id, name, engine.trim_end_matches([' ', ',']));
    let mut properties = offered_to_kernels(
        named,
        target,
        limits.max_compute_invocations_per_workgroup,
        info.device_type,
    );
    properties.own_memory = info.device_type == DeviceType::DiscreteGpu;
    properties.host_addressable = false;
    properties.row_alignment = if info.device_type == DeviceType::Cpu {
        1
    } else {
        128
    };
    properties.queues = 1;
    if device.features().contains(CLOCK_FEATURES) {
        properties.clock = Clock::Device;
    }
    properties.submit_interval = std::time::Duration::from_millis(1);
    properties
}

/// The bytes of the device's largest heap of its own.
#[cfg(any(target_os = "linux", target_os = "android", windows))]
pub(crate) fn capacity(device: &wgpu::Device) -> u64 {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: the handles are only asked for their properties, while `device` keeps them alive.
    let memory = unsafe {
        device.as_hal::<wgpu::hal::api::Vulkan>().map(|raw| {
            let instance = raw.shared_instance().raw_instance();
            instance.get_physical_device_memory_properties(raw.raw_physical_device())
        })
    };
    let heaps = memory
        .iter()
        .flat_map(|memory| memory.memory_heaps_as_slice());
    let own = heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0);
    own.map(|heap| heap.size).max().unwrap_or(UNKNOWN_CAPACITY)
}

#[cfg(not(any(target_os = "linux", target_os = "android", windows)))]
pub(crate) fn capacity(_: &wgpu::Device) -> u64 {
    UNKNOWN_CAPACITY
}

/// The bits of a timestamp that count. Intel's Vulkan has 36.
#[cfg(any(target_os = "linux", target_os = "android", windows))]
pub(crate) fn timestamp_bits(device: &wgpu::Device) -> u32 {
    // SAFETY: the handles are only asked for their properties, while `device` keeps them alive.
    let bits = unsafe {
        device.as_hal::<wgpu::hal::api::Vulkan>().map(|raw| {
            let instance = raw.shared_instance().raw_instance();
            let families =
                instance.get_physical_device_queue_family_properties(raw.raw_physical_device());
            families[raw.queue_family_index() as usize].timestamp_valid_bits
        })
    };
    bits.filter(|&bits| bits > 0).unwrap_or(u64::BITS)
}

#[cfg(not(any(target_os = "linux", target_os = "android", windows)))]
pub(crate) fn timestamp_bits(_: &wgpu::Device) -> u32 {
    u64::BITS
}
