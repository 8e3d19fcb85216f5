//! Puts a device together from all the layers.

use std::sync::Arc;

use crate::backend::Backend;
use crate::device::Device;
use crate::process::fork;
use crate::{Client, Result, Settings};

impl Client {
    /// Starts a server for a device of your own. It closes when the last client and buffer are gone.
    pub fn from_backend(backend: impl Backend, settings: &Settings) -> Result<Self> {
        let device = Arc::new(Device::new(Arc::new(backend), settings.clone())?);
        fork::watch(Arc::<Device>::downgrade(&device));
        let client = Self::on(device);
        if let Some(path) = &settings.profile {
            client.start_trace(path)?;
        }
        Ok(client)
    }
}
