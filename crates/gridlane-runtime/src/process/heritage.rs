//! Whether a process can use a device that it may have inherited by a fork.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use super::{Refusal, check_threads};
use crate::{Error, Result};

const USABLE: u8 = 0;
pub(crate) const UNTRIED: u8 = 1;
pub(crate) const LOST: u8 = 2;

/// Whether this process can use the device.
#[derive(Default)]
pub(crate) struct Heritage {
    pub(crate) state: AtomicU8,
    /// Whether the latest fork found the pool at rest.
    pub(crate) was_at_rest: AtomicBool,
}

impl Heritage {
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        match self.state.load(Relaxed) {
            USABLE => Ok(()),
            state => self.check_in_a_child(state),
        }
    }

    #[cold]
    fn check_in_a_child(&self, state: u8) -> Result<()> {
        if state == UNTRIED && check_threads().is_ok() {
            self.state.store(USABLE, Relaxed);
            return Ok(());
        }
        Err(Error::DeviceLost(Refusal::Forked.to_string()))
    }
}
