//! The one wgpu instance of the process.

use wgpu::{Backends, Instance, InstanceDescriptor};

/// `None` on a platform with no back end. wgpu's own variables, such as `WGPU_BACKEND`, apply.
pub(crate) fn create() -> Option<Instance> {
    if Instance::enabled_backend_features().is_empty() {
        return None;
    }
    let mut description = InstanceDescriptor::new_without_display_handle();
    description.backends = Backends::PRIMARY;
    description.flags = wgpu::InstanceFlags::empty();
    // Some drivers would otherwise page to the host without a word.
    description.memory_budget_thresholds.for_resource_creation = Some(97);
    let description = description.with_env();
    #[cfg(target_os = "linux")]
    if description.backends.contains(Backends::VULKAN)
        && std::env::var_os("XDG_RUNTIME_DIR").is_none()
    {
        return without_windows(description);
    }
    Some(Instance::new(description))
}

/// If an instance could draw in a window, Mesa looks for a Wayland server, and prints an error where
/// there is no session, as in a container. Elsewhere that search tells it which GPU is the user's.
#[cfg(target_os = "linux")]
fn without_windows(description: InstanceDescriptor) -> Option<Instance> {
    use wgpu::hal::{self, vulkan};

    let description = hal::InstanceDescriptor {
        name: "gridlane",
        flags: description.flags,
        memory_budget_thresholds: description.memory_budget_thresholds,
        backend_options: description.backend_options,
        telemetry: None,
        display: None,
    };
    let drop_wayland = Box::new(|arguments: vulkan::CreateInstanceCallbackArgs| {
        let extensions = arguments.extensions;
        extensions.retain(|&name| name != c"VK_KHR_wayland_surface");
    });
    // SAFETY: wgpu uses that extension only to make a surface, after looking for it in this list,
    // and the instance is handed over as soon as it is made.
    unsafe {
        let raw = vulkan::Instance::init_with_callback(&description, Some(drop_wayland));
        Some(Instance::from_hal::<hal::api::Vulkan>(raw.ok()?))
    }
}
