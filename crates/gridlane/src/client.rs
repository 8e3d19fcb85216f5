//! Opening devices. The runtime knows no back end, so the client that can open one is defined here.

use std::fmt;
use std::ops::Deref;

use gridlane_runtime::backend::Backend;
use gridlane_runtime::process::Mutex;
use gridlane_runtime::{Result, Settings};

use crate::devices::{self, DeviceId};

/// The devices that [`Client::open`] has opened. They stay open until the process ends, which keeps
/// their kernels compiled, and spares drivers from being shut down while it exits.
static SHARED: Mutex<Vec<(DeviceId, Opened)>> = Mutex::new(Vec::new());

type Opened = gridlane_runtime::Client;

/// One stream of work on a device. Clones share the stream.
///
/// Calls queue their work and return. Work on one stream runs in order; work on different streams
/// may overlap, unless one writes bytes that the other uses, and then it runs in the order of the
/// calls. Most methods come through [`Deref`].
#[derive(Clone)]
pub struct Client(Opened);

impl Client {
    /// A new stream on the device with this id: `"cpu"`, `"interpreter"`, `"wgpu:1"` or `"cuda:0"`.
    ///
    /// All clients that are opened in this way share the device's server, budget and kernels. The
    /// first one reads the [`Settings`] from the environment.
    pub fn open(id: &str) -> Result<Self> {
        let settings = Settings::from_env()?;
        devices::open(Some(DeviceId::parse(id)?), &settings, &open_shared).map(Self)
    }

    /// As [`open`](Self::open), on the device that `GRIDLANE_DEVICE` names or else on the best one:
    /// CUDA, then a hardware wgpu adapter, then the CPU.
    pub fn open_default() -> Result<Self> {
        let settings = Settings::from_env()?;
        devices::open(DeviceId::named_in(&settings)?, &settings, &open_shared).map(Self)
    }

    /// Opens a private server with its own settings, on the device that they name or else on the
    /// best one. It shares no buffers, budget or kernels with any other, and closes when its last
    /// client and buffer are gone.
    pub fn open_with(settings: &Settings) -> Result<Self> {
        devices::open(DeviceId::named_in(settings)?, settings, &DeviceId::start).map(Self)
    }

    /// As [`open_with`](Self::open_with), but it also works in a browser, where the best device is WebGPU's.
    pub async fn open_async(settings: &Settings) -> Result<Self> {
        #[cfg(all(feature = "wgpu", target_family = "wasm"))]
        if devices::wants_webgpu(settings)? {
            let backend =
                gridlane_wgpu::WgpuBackend::open_in_browser(gridlane_wgpu::Demands::Most, settings);
            return Self::from_backend(backend.await?, settings);
        }
        Self::open_with(settings)
    }

    /// As [`open_with`](Self::open_with), for processes that share out a machine's GPUs. Turn 0 gets
    /// the best GPU, turn 1 the next that is like it, and so on round and round. No other GPU is
    /// opened. An id with an index, such as `cuda:1`, means that GPU in every turn.
    pub fn open_in_turn(settings: &Settings, turn: usize) -> Result<Self> {
        if (settings.device.as_ref()).is_some_and(|id| id.contains(':')) {
            return Self::open_with(settings);
        }
        let start = |id: DeviceId, settings: &Settings| id.in_turn(turn).start(settings);
        devices::open(DeviceId::named_in(settings)?, settings, &start).map(Self)
    }

    /// Opens a private server on a device of your own.
    pub fn from_backend(backend: impl Backend, settings: &Settings) -> Result<Self> {
        Opened::from_backend(backend, settings).map(Self)
    }

    /// A client on a new stream of the device that holds `buffer`.
    pub fn holding<T>(buffer: &crate::Buffer<T>) -> Self {
        Self(Opened::holding(buffer))
    }

    /// A client on a new stream of the same device.
    #[must_use]
    pub fn stream(&self) -> Self {
        Self(self.0.stream())
    }
}

fn open_shared(id: DeviceId, settings: &Settings) -> Result<Opened> {
    // An entry is added only when it is whole, so a panic in a driver leaves the table sound.
    let mut shared = SHARED.lock();
    let serves =
        |(known, opened): &&(DeviceId, Opened)| *known == id && !opened.is_lost_to_a_fork();
    if let Some((_, opened)) = shared.iter().find(serves) {
        return Ok(opened.stream());
    }
    let opened = id.start(settings)?;
    let stream = opened.stream();
    shared.push((id, opened));
    Ok(stream)
}

impl Deref for Client {
    type Target = gridlane_runtime::Client;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
