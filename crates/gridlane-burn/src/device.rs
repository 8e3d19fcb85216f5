//! Burn's devices are small ids, so the clients that they stand for are kept here.

use std::fmt;
use std::sync::{Arc, OnceLock};

use burn_backend::quantization::{QuantScheme, QuantStore};
use burn_backend::{BoolStore, DType, DeviceId, DeviceOps, DeviceSettings};
use burn_std::QuantConfig;
use gridlane::{Client, Error, Result};
use gridlane_ops::Random;
use parking_lot::{Mutex, RwLock};

use crate::formula::Programs;

static DEFAULT: OnceLock<Result<Arc<Open>>> = OnceLock::new();
static CHOSEN: RwLock<Vec<Arc<Open>>> = RwLock::new(Vec::new());

/// A Gridlane device, as Burn names it. The default is the one that `GRIDLANE_DEVICE` chooses.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Device {
    /// 0 for the default, and then the chosen ones.
    index: u16,
}

/// What is kept for a device.
pub(crate) struct Open {
    pub(crate) client: Client,
    pub(crate) programs: Programs,
    pub(crate) random: Mutex<Random>,
    /// The first operation that could not be queued since the last `sync`, unless a read has reported it.
    pub(crate) failure: Mutex<Option<Arc<Error>>>,
}

impl Open {
    fn new(client: Client) -> Arc<Self> {
        Arc::new(Self {
            client,
            programs: Programs::default(),
            random: Mutex::new(Random::new(fastrand::u64(..))),
            failure: Mutex::new(None),
        })
    }
}

impl Device {
    /// The same as `Device::default()`. It is opened when it is first used.
    pub const DEFAULT: Self = Self { index: 0 };

    /// The device of a client that you have opened. Burn never closes a device, so it stays open until
    /// the process ends. A process can have 65,535 of these.
    pub fn new(client: &Client) -> Result<Self> {
        let mut chosen = CHOSEN.write();
        let known = chosen.iter().position(|it| it.client.same_device(client));
        let index = u16::try_from(known.unwrap_or(chosen.len()) + 1).map_err(|_| {
            Error::Invalid("Burn can name at most 65,535 devices; reuse one".into())
        })?;
        if known.is_none() {
            chosen.push(Open::new(client.clone()));
        }
        Ok(Self { index })
    }

    /// The client that Burn's operations are queued on, for profiles and memory figures.
    pub fn client(&self) -> Result<Client> {
        Ok(self.open()?.client.clone())
    }

    pub(crate) fn open(self) -> Result<Arc<Open>> {
        let Some(nth) = usize::from(self.index).checked_sub(1) else {
            return (DEFAULT.get_or_init(|| Client::open_default().map(Open::new))).clone();
        };
        CHOSEN.read().get(nth).cloned().ok_or_else(|| {
            let name = format!("number {}", self.index);
            Error::unavailable(name, "`Device::new` has not given that number")
        })
    }

    pub(crate) fn count() -> usize {
        1 + CHOSEN.read().len()
    }
}

impl burn_backend::Device for Device {
    fn from_id(id: DeviceId) -> Self {
        Self { index: id.index_id }
    }

    fn to_id(&self) -> DeviceId {
        DeviceId::new(0, self.index)
    }
}

impl DeviceOps for Device {
    fn defaults(&self) -> DeviceSettings {
        let scheme = QuantScheme::default().with_store(QuantStore::Native);
        let quantisation = QuantConfig::new(scheme, Default::default());
        let bool = DType::Bool(BoolStore::Native);
        DeviceSettings::new(DType::F32, DType::I32, bool, quantisation)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.open() {
            Ok(open) => write!(f, "Gridlane({})", open.client.properties().id),
            Err(error) => write!(f, "Gridlane({error})"),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
