//! Who can run a case.

use std::ops::Deref;

use anyhow::{Result, bail, ensure};
use gridlane::prelude::*;
use gridlane::{DeviceKind, Settings};

use crate::peer::{Ispc, OpenCl, Peer};

pub enum Contestant {
    Gridlane(Ours),
    Peer(Box<dyn Peer>),
    Rayon,
}

impl Contestant {
    /// Opens a contestant and loads its compiler, so that no case pays for that.
    ///
    /// # Safety
    ///
    /// The process has one thread, and a library that is named was built from the cases' ISPC.
    pub unsafe fn open(name: &str) -> Result<Self> {
        Ok(match (name, name.strip_prefix("ispc:")) {
            ("gridlane", _) => Self::Gridlane(Ours::open(true)?),
            ("unchecked", _) => Self::Gridlane(Ours::open(false)?),
            ("rayon", _) => Self::Rayon,
            // SAFETY: the process has one thread.
            ("intel" | "pocl", _) => Self::Peer(Box::new(unsafe { OpenCl::open(name) }?)),
            // SAFETY: the library was built from the cases' ISPC.
            (_, Some(library)) => Self::Peer(Box::new(unsafe { Ispc::open(library) }?)),
            _ => bail!("`{name}` is not gridlane, unchecked, rayon, intel, pocl or ispc:LIBRARY"),
        })
    }

    pub fn finish(&self) -> Result<()> {
        match self {
            Self::Gridlane(client) => Ok(client.sync()?),
            Self::Peer(peer) => peer.finish(),
            Self::Rayon => Ok(()),
        }
    }
}

/// Gridlane's CPU device, with no kernel cache.
pub struct Ours {
    client: Client,
    pub checked: bool,
}

#[kernel]
fn bump(x: &mut [u32]) {
    x[ABSOLUTE_POS] += 1;
}

impl Ours {
    pub fn open(checked: bool) -> Result<Self> {
        let client = Client::open_with(&Settings::from_env()?.with_device("cpu").without_cache())?;
        ensure!(
            client.properties().kind == DeviceKind::Cpu,
            "the CPU device has no usable LLVM"
        );
        bump::launch(&client, Grid::new(1, 32), &mut client.zeros(32)?)?;
        client.sync()?;
        Ok(Self { client, checked })
    }
}

impl Deref for Ours {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Calls a kernel's `launch` or `launch_unchecked`, whichever the contestant stands for.
macro_rules! launch {
    ($kernel:ident($ours:ident, $($argument:expr),+ $(,)?)) => {
        if $ours.checked {
            $kernel::launch($ours, $($argument),+)
        } else {
            // SAFETY: a case's inputs are fixed, and the test runs it on them with every check.
            unsafe { $kernel::launch_unchecked($ours, $($argument),+) }
        }
        .map_err(anyhow::Error::from)
    };
}
pub(crate) use launch;
