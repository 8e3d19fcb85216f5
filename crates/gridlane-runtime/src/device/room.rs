//! Makes room in the host's memory for work that the process's limits would otherwise refuse.

use super::Device;
use crate::process::room;
use crate::{Error, Result};

/// A process at its limit may not get a page back that it has given up, which would strand that page's
/// buffers on the host. With so many free bytes to give, it does.
const WORTH_THE_RISK: u64 = 64 << 20;

impl Device {
    /// Gives the pool's free bytes back, if they are the host's, and says whether there were any.
    #[cold]
    fn give_back_host_memory(&self) -> bool {
        let usage = || self.channel.call(|server| server.pool.usage());
        let before = usage();
        !self.properties.own_memory
            && before.reserved_bytes > before.live_bytes
            && self.channel.check().is_ok()
            && (self.manager.tidy(
                self,
                before.reserved_bytes - before.live_bytes > WORTH_THE_RISK,
            ))
            .is_ok()
            && usage().reserved_bytes < before.reserved_bytes
    }

    /// Runs `work`, and once more if it lacked host memory that the pool could then give back.
    #[inline]
    pub(crate) fn with_host_room<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        match work() {
            Err(Error::OutOfHostMemory { .. }) if self.give_back_host_memory() => work(),
            outcome => outcome,
        }
    }

    /// Comes before tracing or compiling, which need at least `bytes` and cannot say how much more.
    pub(super) fn make_room_to_compile(&self, bytes: u64) -> Result<()> {
        self.channel.check()?;
        if room::is_tight() {
            self.give_back_host_memory();
        }
        self.with_host_room(|| room::require(bytes))
    }
}
