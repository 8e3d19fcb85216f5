//! Keeps threads out of the driver while the process exits, and in a forked child.
//!
//! `exit` runs the destructors of drivers and their layers while other threads go on, and a thread
//! that is in a driver then crashes. So every use of wgpu is a [`Visit`], and `exit` waits for those.

use gridlane_runtime::process::{Gate, Pass, Refusal};

use crate::gpu::Failure;

static DRIVER: Gate = Gate::for_driver();
/// Loading libraries is not safe to fork, or to give up on, halfway.
static LOADER: Gate = Gate::for_compiler();

pub(crate) struct Visit {
    _passes: (Option<Pass>, Pass),
}

impl Visit {
    /// For what may be a part of another visit.
    pub(crate) fn start() -> Result<Self, Refusal> {
        DRIVER.join().map(Self::of)
    }

    /// For what no other visit waits for. It may end on another thread.
    pub(crate) fn start_anew() -> Result<Self, Refusal> {
        DRIVER.enter().map(Pass::detached).map(Self::of)
    }

    /// For finding adapters and opening devices.
    pub(crate) fn start_loading() -> Result<Self, Refusal> {
        let loader = LOADER.enter()?;
        Ok(Self {
            _passes: (Some(loader), DRIVER.enter()?),
        })
    }

    fn of(pass: Pass) -> Self {
        Self {
            _passes: (None, pass),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Lost(refusal.to_string())
    }
}

/// One of wgpu's objects, whose drop is a visit. If there can be none, the object is leaked.
pub(crate) struct Guarded<T>(Option<T>);

impl<T> Guarded<T> {
    pub(crate) fn new(object: T) -> Self {
        Self(Some(object))
    }
}

impl<T> std::ops::Deref for Guarded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only the drop takes it")
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        match Visit::start() {
            Ok(_visit) => self.0 = None,
            Err(_) => std::mem::forget(self.0.take()),
        }
    }
}
