//! Finds memory in the pool for the launches of kernels that need much scratch.

use super::Client;
use crate::backend::ScratchNeed;
use crate::size::Size;
use crate::{Buffer, Error, Result};

impl Client {
    /// Calls `launch` with scratch for as many workers as there is spare room for, or else for one.
    /// The buffer is freed at once, and whatever gets its bytes next is ordered after the launch.
    #[cold]
    pub(crate) fn with_scratch(
        &self,
        kernel: &str,
        need: ScratchNeed,
        cubes: u64,
        launch: impl Fn(&Buffer<u8>) -> Result<()>,
    ) -> Result<()> {
        let device = self.device();
        let attempt = |workers: u64| {
            let bytes = usize::try_from(need.bytes.saturating_mul(workers));
            let scratch = self.empty(bytes.unwrap_or(usize::MAX));
            launch(&scratch.map_err(|cause| no_room(kernel, need, cause))?)
        };
        // A graph keeps what it gets, so further workers take only half of what is left.
        let usage = device.channel.call(|server| server.pool.usage());
        let spare =
            (usage.budget_bytes).saturating_sub(usage.live_bytes.saturating_add(need.bytes));
        let workers = match need.is_shared_out {
            true => cubes.min(device.properties.compute_units.into()),
            false => 1,
        };
        let mut workers = workers.min(1 + spare / 2 / need.bytes);
        loop {
            match device.loans.lend(|| attempt(workers)) {
                Err(Error::OutOfMemory { .. }) if workers > 1 => workers /= 2,
                Err(Error::OutOfMemory { .. }) => return device.loans.recall(|| attempt(1)),
                outcome => return outcome,
            }
        }
    }
}

fn no_room(kernel: &str, need: ScratchNeed, cause: Error) -> Error {
    if !matches!(cause, Error::OutOfMemory { .. }) {
        return cause;
    }
    cause.explained(format_args!(
        "kernel `{kernel}` needs {} of scratch memory to run one cube, and would need less with \
         smaller local arrays or fewer units",
        Size(need.bytes)
    ))
}
