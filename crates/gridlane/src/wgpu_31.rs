//! Sharing a device and buffers with an application that uses version 31 of wgpu.

use gridlane_runtime::backend::Native;
use gridlane_wgpu::{Lent, WgpuBackend};

pub use gridlane_wgpu::wgpu;

use crate::{Client, Resource, Result, Settings};

/// The features that kernels can use. Ask for those that your adapter has.
pub const USEFUL_FEATURES: wgpu::Features = gridlane_wgpu::USEFUL_FEATURES;

/// Opens a private server on your own device and its queue.
///
/// Kernels get the features and limits that you asked for, which must be at least
/// [`wgpu::Limits::downlevel_defaults`]. Your handlers for errors and for loss stay in place.
pub fn open(device: &wgpu::Device, queue: &wgpu::Queue, settings: &Settings) -> Result<Client> {
    let backend = WgpuBackend::share(device.clone(), queue.clone(), settings)?;
    Client::from_backend(backend, settings)
}

/// The bytes of a lent buffer, unless it is empty or not on a wgpu device.
///
/// Submit the passes that use them before you drop `resource`, since they may move after that. Work
/// that you queue on a client afterwards follows those passes. The rest of the wgpu buffer belongs
/// to other buffers, so leave it alone, and bind all slices of one dispatch for writing if any is.
pub fn slice<T>(resource: &Resource<T>) -> Option<wgpu::BufferSlice<'_>> {
    let Native::Object(object, offset) = resource.native()? else {
        return None;
    };
    let lent = object.downcast_ref::<Lent>()?;
    Some(lent.page.slice(*offset..offset + lent.bytes))
}
