//! Decides whether a launch is worth a proof that it needs fewer checks, and makes it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gridlane_ir::Kernel;
use gridlane_lanes::{Machine, Prover};
use gridlane_lower::Sizes;
use gridlane_runtime::host::Call;
use gridlane_runtime::process::room;

/// A step of a proof takes about 15 ns, and skipping checks often saves a launch a tenth of its time.
const NANOS_A_STEP: u64 = 200;
/// A kernel from the cache has no prover, and making one takes a tenth of a compile. So that waits until its
/// launches have taken this long.
const WORTH_A_PROVER: u64 = 20_000_000;

pub(crate) struct Proving {
    /// Set to `None` if one could not be made.
    prover: OnceLock<Option<Prover>>,
    nanos: AtomicU64,
}

impl Proving {
    pub(crate) fn new(prover: Option<Prover>) -> Self {
        Self {
            prover: prover.map_or_else(OnceLock::new, |prover| Some(prover).into()),
            nanos: AtomicU64::new(0),
        }
    }

    /// The checks that a launch of about so many nanoseconds is to make.
    pub(crate) fn unproved(
        &self,
        kernel: &Kernel,
        machine: &Machine,
        call: &Call<'_>,
        nanos: u64,
    ) -> u32 {
        // A first guess at a launch's time may be far too high, so none counts for much.
        let share = nanos.min(WORTH_A_PROVER / 4);
        if self.prover.get().is_none() && self.nanos.fetch_add(share, Relaxed) >= WORTH_A_PROVER {
            // No thread waits for another here, so a forked child cannot wait for one that it lacks.
            let _ = (self.prover).set(gridlane_lanes::prover(kernel, machine, room::has).ok());
        }
        match self.prover.get() {
            Some(Some(prover)) if nanos / NANOS_A_STEP >= prover.steps() as u64 => {
                let buffers = call.buffers.iter().map(|buffer| (0, buffer.bytes));
                prover.unproved(Sizes {
                    cubes: Some(call.cube_count),
                    buffers: &buffers.collect::<Vec<_>>(),
                    scalars: call.scalars,
                })
            }
            _ => u32::MAX,
        }
    }
}
