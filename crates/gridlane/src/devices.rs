//! The kinds of device that this build has, and how an id picks one.

use std::fmt;
use std::sync::Once;

use gridlane_runtime::host::HostBackend;
use gridlane_runtime::{Client, DeviceProperties, Error, Result, Settings};

/// One back end, and the devices that it reaches.
struct Family {
    name: &'static str,
    /// Whether its ids take an index, as in `cuda:1`. With none, the index is 0.
    indexed: bool,
    /// How many devices it has here. Index 0 is the best.
    count: fn(&Settings) -> usize,
    /// The indices of the devices that are like its best, found without opening any.
    alike: fn() -> Vec<usize>,
    /// Whether its best device should be taken when none is named.
    is_default: fn(&Settings) -> bool,
    start: fn(usize, &Settings) -> Result<Client>,
}

impl Family {
    const fn host(name: &'static str, start: fn(usize, &Settings) -> Result<Client>) -> Self {
        Self {
            name,
            indexed: false,
            count: |_| 1,
            alike: Vec::new,
            is_default: |_| false,
            start,
        }
    }

    /// A GPU back end that this build leaves out.
    #[allow(dead_code, reason = "a build may have them all")]
    const fn absent(name: &'static str, start: fn(usize, &Settings) -> Result<Client>) -> Self {
        Self {
            name,
            indexed: true,
            count: |_| 0,
            alike: Vec::new,
            is_default: |_| false,
            start,
        }
    }
}

/// In the order in which `open_default` tries them.
static FAMILIES: [Family; 4] = [
    CUDA,
    WGPU,
    Family::host("cpu", start_cpu),
    Family::host("interpreter", start_interpreter),
];

#[cfg(feature = "cuda")]
const CUDA: Family = Family {
    name: "cuda",
    indexed: true,
    count: |_| gridlane_cuda::device_count(),
    alike: gridlane_cuda::devices_like_the_first,
    is_default: |_| gridlane_cuda::device_count() > 0,
    start: |index, settings| {
        Client::from_backend(gridlane_cuda::CudaBackend::open(index, settings)?, settings)
    },
};
#[cfg(not(feature = "cuda"))]
const CUDA: Family = Family::absent("cuda", |_, _| Err(needs_feature("cuda")));

#[cfg(feature = "wgpu")]
const WGPU: Family = Family {
    name: "wgpu",
    indexed: true,
    count: |_| gridlane_wgpu::adapter_count(),
    alike: gridlane_wgpu::adapters_like_the_best,
    is_default: |_| gridlane_wgpu::has_hardware(),
    start: |index, settings| {
        Client::from_backend(gridlane_wgpu::WgpuBackend::open(index, settings)?, settings)
    },
};
#[cfg(not(feature = "wgpu"))]
const WGPU: Family = Family::absent("wgpu", |_, _| Err(needs_feature("wgpu")));

const CPU: DeviceId = DeviceId {
    family: 2,
    index: 0,
};
const INTERPRETER: DeviceId = DeviceId {
    family: 3,
    index: 0,
};
const ID_SYNTAX: &str = "`cpu`, `interpreter`, `wgpu`, `wgpu:N`, `cuda` or `cuda:N`";

#[allow(dead_code, reason = "a build may have them all")]
fn needs_feature(name: &str) -> Error {
    let reason = format!("this build leaves it out; turn on the `{name}` feature of `gridlane`");
    Error::unavailable(name, reason)
}

#[cfg(all(feature = "cpu", not(target_family = "wasm")))]
fn start_cpu(_: usize, settings: &Settings) -> Result<Client> {
    let engine = gridlane_cpu::engine(settings)?;
    Client::from_backend(HostBackend::new(engine, settings)?, settings)
}

#[cfg(target_family = "wasm")]
fn start_cpu(_: usize, _: &Settings) -> Result<Client> {
    Err(Error::unavailable(
        "cpu",
        "a browser cannot run machine code; open `wgpu` or `interpreter` with `Client::open_async`",
    ))
}

#[cfg(not(any(feature = "cpu", target_family = "wasm")))]
fn start_cpu(_: usize, _: &Settings) -> Result<Client> {
    Err(needs_feature("cpu"))
}

fn start_interpreter(_: usize, settings: &Settings) -> Result<Client> {
    let engine = gridlane_interpreter::engine(settings)?;
    Client::from_backend(HostBackend::new(engine, settings)?, settings)
}

/// One device: a row of [`FAMILIES`], and an index in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DeviceId {
    family: usize,
    index: usize,
}

impl DeviceId {
    fn read(text: &str) -> Option<Self> {
        let text = text.trim();
        let (name, index) = text
            .split_once(':')
            .map_or((text, None), |(a, b)| (a, Some(b)));
        let family = FAMILIES
            .iter()
            .position(|family| family.name.eq_ignore_ascii_case(name))?;
        let index = index.map_or(Some(0), |index| index.parse().ok())?;
        (index == 0 || FAMILIES[family].indexed).then_some(Self { family, index })
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::read(text).ok_or_else(|| {
            Error::unavailable(
                text,
                format!("there is no such id; the ids are {ID_SYNTAX}"),
            )
        })
    }

    pub(crate) fn named_in(settings: &Settings) -> Result<Option<Self>> {
        let read = |text: &str| {
            Self::read(text).ok_or_else(|| Error::setting("GRIDLANE_DEVICE", text, ID_SYNTAX))
        };
        settings.device.as_deref().map(read).transpose()
    }

    /// The device for this turn, among those of its family that are like the best.
    pub(crate) fn in_turn(self, turn: usize) -> Self {
        let alike = (FAMILIES[self.family].alike)();
        let index = turn.checked_rem(alike.len()).map_or(0, |nth| alike[nth]);
        Self { index, ..self }
    }

    /// Starts a new server on exactly this device.
    pub(crate) fn start(self, settings: &Settings) -> Result<Client> {
        (FAMILIES[self.family].start)(self.index, settings)
    }
}

/// Whether these settings ask a browser for its WebGPU, as they do by default.
#[cfg(all(feature = "wgpu", target_family = "wasm"))]
pub(crate) fn wants_webgpu(settings: &Settings) -> Result<bool> {
    let is_wgpu = |id: DeviceId| FAMILIES[id.family].name == "wgpu";
    match DeviceId::named_in(settings)? {
        Some(id) if is_wgpu(id) && id.index > 0 => Err(Error::unavailable(
            id.to_string(),
            "a browser offers only `wgpu:0`",
        )),
        id => Ok(!settings.sanitize && id.is_none_or(is_wgpu)),
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &FAMILIES[self.family] {
            Family {
                name,
                indexed: true,
                ..
            } => write!(f, "{name}:{}", self.index),
            Family { name, .. } => f.write_str(name),
        }
    }
}

/// Opens the device that serves for `id`, or the best one, by way of `open_exactly`.
pub(crate) fn open(
    id: Option<DeviceId>,
    settings: &Settings,
    open_exactly: &dyn Fn(DeviceId, &Settings) -> Result<Client>,
) -> Result<Client> {
    gridlane_runtime::process::check_threads()
        .map_err(|refusal| Error::unavailable(id.unwrap_or(CPU).to_string(), refusal))?;
    if settings.sanitize {
        return open_exactly(INTERPRETER, settings);
    }
    let Some(id) = id else {
        if cfg!(all(feature = "wgpu", target_family = "wasm")) {
            return Err(Error::would_block("Client::open", "`Client::open_async`"));
        }
        let best = (0..FAMILIES.len()).filter(|&family| (FAMILIES[family].is_default)(settings));
        for family in best {
            match open_exactly(DeviceId { family, index: 0 }, settings) {
                Err(error @ Error::Unavailable { .. }) => {
                    static WARNED: Once = Once::new();
                    let message = format!("{error}; taking the next best device");
                    WARNED.call_once(|| gridlane_runtime::warn(&message));
                }
                opened => return opened,
            }
        }
        return open(Some(CPU), settings, open_exactly);
    };
    open_exactly(id, settings)
}

/// The devices that can be opened here, in the order in which back ends are preferred. Each
/// [`id`](DeviceProperties::id) is as [`Client::open`](crate::Client::open) takes it, and the rest
/// describes what that would give.
pub fn devices() -> Result<Vec<DeviceProperties>> {
    let mut settings = Settings::from_env()?;
    // Looking at a device must not overwrite a trace, or start a bundle.
    (settings.memory_trace, settings.profile, settings.dump) = (None, None, None);
    (settings.time_limit, settings.bundle, settings.bundle_strict) = (None, None, false);
    let mut found = Vec::new();
    for (family, Family { count, .. }) in FAMILIES.iter().enumerate() {
        for id in (0..count(&settings)).map(|index| DeviceId { family, index }) {
            let mut properties = match open(Some(id), &settings, &DeviceId::start) {
                Err(Error::Unavailable { .. }) => continue,
                opened => opened?.properties().clone(),
            };
            properties.id = id.to_string();
            found.push(properties);
        }
    }
    Ok(found)
}
