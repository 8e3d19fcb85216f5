//! A launch of a cached kernel takes nothing from the heap, in the client, the server or the host's
//! back end.

use std::ops::Range;
use std::sync::{Arc, RwLock};

use gridlane_ir::{Builder, Kernel, Ty};
use gridlane_runtime::host::{Call, Engine, HostBackend, Program};
use gridlane_runtime::launch::Launch;
use gridlane_runtime::{Client, DeviceProperties, Grid, Result, Settings};

/// An engine whose kernels do nothing but wait while the gate is held.
#[derive(Clone)]
struct Gated {
    gate: Arc<RwLock<()>>,
    cost: Option<u64>,
}

impl Engine for Gated {
    fn properties(&self) -> DeviceProperties {
        let mut properties = DeviceProperties::new("gated", "gated", "none");
        // Pacing would make the sizes of batches, and so the end of their growth, a matter of timing.
        properties.submit_interval = std::time::Duration::ZERO;
        properties
    }

    fn compile(&self, _: &Arc<Kernel>) -> Result<Arc<dyn Program>> {
        Ok(Arc::new(self.clone()))
    }
}

// SAFETY: it touches no memory.
unsafe impl Program for Gated {
    fn scratch_bytes(&self) -> usize {
        0
    }

    fn cost_per_cube(&self) -> Option<u64> {
        self.cost
    }

    unsafe fn run(&self, _: &Call<'_>, _: Range<u64>, _: *mut u8) -> Result<()> {
        drop(self.gate.read());
        Ok(())
    }
}

/// The allocations of 512 launches, in each of several rounds.
fn allocations(cost: Option<u64>) -> Result<Vec<u64>> {
    let (settings, engine) = (
        Settings::default(),
        Gated {
            gate: Arc::default(),
            cost,
        },
    );
    let client = Client::from_backend(HostBackend::new(engine.clone(), &settings)?, &settings)?;
    let (x, out) = (client.empty::<f32>(8)?, client.empty::<f32>(8)?);
    let trace = |_: &u32, mut builder: Builder, _: &_| {
        builder.buffer_arg("x", 4, 4, false);
        builder.buffer_arg("out", 4, 4, true);
        builder.scalar_arg(Ty::U32);
        builder
    };
    let round = |_| {
        // With the device held up, every round queues as deep as the first did.
        let (gate, mut queued) = (engine.gate.write(), Ok(()));
        let launch = |index: u32| {
            let mut launch = Launch::new(&client, Grid::new(1, 8), true);
            launch.buffer(&x).buffer_mut(&out).scalar(index.into());
            // SAFETY: the kernel touches nothing.
            unsafe { launch.submit("idle", index % 2, trace) }
        };
        let counted = allocation_counter::measure(|| queued = (0..512).try_for_each(launch));
        drop(gate);
        queued.and(client.sync()).map(|()| counted.count_total)
    };
    (0..6).map(round).collect()
}

#[test]
fn a_steady_stream_of_launches_allocates_nothing() -> Result<()> {
    // The first are batched, and the second are submitted one by one.
    for cost in [Some(10), None] {
        let allocations = allocations(cost)?;
        assert!(
            allocations[0] > 0 && allocations[3..] == [0; 3],
            "{allocations:?} at {cost:?}"
        );
    }
    Ok(())
}
