//! Random programs on the [`Rig`], under a tight budget.

use fastrand::Rng;

use super::rig::{Rig, STREAMS, Setup};
use crate::memory::*;

const QUEUES: [WithinPage; 3] = [
    WithinPage::Refused,
    WithinPage::Disjoint,
    WithinPage::Overlapping,
];

/// `GRIDLANE_TEST_SEEDS=100` runs a hundred times as many programs.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("GRIDLANE_TEST_SEEDS").map_or(1, |times| times.parse().unwrap())
}

fn random_setup(seed: u64) -> Setup {
    let mut rng = Rng::with_seed(!seed);
    let mut setup = Setup::new(rng.u64(600..2000));
    setup.within = QUEUES[seed as usize % 3];
    setup.limits.max_page = [u64::MAX, 512, 256][rng.usize(..3)];
    setup.config.spill_limit = [None, None, Some(500), Some(u64::MAX)][rng.usize(..4)];
    setup.meddle = rng.bool();
    if rng.u8(..4) == 0 {
        setup.capacity = rng.u64(400..1200);
    }
    if rng.u8(..8) == 0 {
        setup.config.strategy = Strategy::Dedicated;
    }
    setup
}

/// Holds `bytes` at most: by its budget, or because the device refuses more.
fn limited_to(bytes: u64, seed: u64) -> Setup {
    let (budget, capacity) = [(bytes, u64::MAX), (2 * bytes, bytes)][seed as usize % 2];
    Setup {
        within: QUEUES[seed as usize % 3],
        capacity,
        ..Setup::new(budget)
    }
}

fn padded(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(4)
}

/// Runs a random program. `on_error` hears of each failure, with the bytes that had to fit at once.
fn run(rig: &Rig, seed: u64, steps: usize, pins: bool, on_error: impl Fn(MemoryError, u64)) {
    let mut rng = Rng::with_seed(seed);
    for _ in 0..steps {
        let (mut slots, stream) = (rig.slots(), rng.u32(..STREAMS));
        rng.shuffle(&mut slots);
        let size = |slot| padded(rig.world().buffers[slot].bytes);
        let result = match (rng.u8(..40), slots.first().copied()) {
            (0..9, Some(slot)) => {
                rig.free(slot);
                Ok(())
            }
            (9..17, Some(_)) => {
                let bound = &slots[..rng.usize(1..=3).min(slots.len())];
                let together = bound.iter().map(size).sum();
                rig.launch(bound, stream).map_err(|error| (error, together))
            }
            (17, Some(slot)) if pins => rig.pin(slot).map_err(|error| (error, 0)),
            (18 | 19, Some(slot)) => {
                rig.unpin(slot);
                Ok(())
            }
            (20, _) => rig.manager.cleanup(rig).map_err(|error| (error, 0)),
            (21..24, _) => {
                rig.poll();
                Ok(())
            }
            _ => {
                let most = [12, 60, 250][rng.usize(..3)];
                let bytes = rng.u64(..most);
                let created = rig
                    .allocate(bytes, stream)
                    .and_then(|slot| match rng.u8(..8) {
                        0 => Ok(()),
                        _ => rig.launch(&[slot], stream),
                    });
                created.map_err(|error| (error, padded(bytes)))
            }
        };
        if let Err((error, bytes)) = result {
            on_error(error, bytes);
            // Stay near the limit instead of at it.
            rig.slots()
                .into_iter()
                .filter(|_| rng.u8(..4) == 0)
                .for_each(|slot| rig.free(slot));
        }
        if rng.bool() {
            rig.tick();
        }
        rig.pool().verify().unwrap();
        let (usage, world) = (rig.usage(), rig.world());
        assert_eq!(
            usage.live_bytes,
            world.buffers.values().map(|buffer| buffer.bytes).sum()
        );
        assert_eq!(usage.peak_live_bytes, world.peak_live);
        assert_eq!(usage.pages, world.pages.len() as u64);
    }
}

#[test]
fn random_programs_lose_no_byte_and_leak_nothing() {
    let (mut moved, mut spilled) = (0, 0);
    for seed in seeds(200) {
        let rig = Rig::new(random_setup(seed), seed);
        run(&rig, seed, 200, true, |error, _| {
            assert!(
                matches!(error, MemoryError::OutOfMemory { .. }),
                "seed {seed}: {error}"
            )
        });
        moved += rig.usage().moved_bytes;
        spilled += rig.usage().total_spilled_bytes;
        rig.finish();
    }
    assert!(
        moved > 100_000 && spilled > 100_000,
        "too little pressure: {moved}, {spilled}"
    );
}

#[test]
fn an_allocation_fails_only_if_the_data_does_not_fit() {
    let refused = std::cell::Cell::new(0);
    for seed in seeds(45) {
        let budget = 800 + 16 * (seed % 50);
        let rig = Rig::new(limited_to(budget, seed), seed);
        run(&rig, seed, 200, false, |error, bytes| {
            let live: u64 = rig
                .world()
                .buffers
                .values()
                .map(|buffer| padded(buffer.bytes))
                .sum();
            assert!(live + bytes > budget, "seed {seed}: {error}");
            refused.set(refused.get() + 1);
        });
        assert_eq!(
            rig.usage().total_spilled_bytes + rig.usage().spilled_bytes,
            0
        );
        rig.finish();
    }
    assert!(refused.get() > 45);
}

#[test]
fn with_spill_a_launch_fails_only_if_its_own_buffers_do_not_fit() {
    for seed in seeds(45) {
        let budget = 320 + 16 * (seed % 40);
        let mut setup = limited_to(budget, seed);
        setup.config.spill_limit = Some(u64::MAX);
        let rig = Rig::new(setup, seed);
        run(&rig, seed, 200, false, |error, bytes| {
            assert!(bytes > budget, "seed {seed}: {error}")
        });
        let spilled = rig.usage().total_spilled_bytes > 0;
        assert_eq!(rig.world().warnings.len(), usize::from(spilled));
        rig.finish();
    }
}

#[test]
fn each_allocation_copy_and_wait_can_fail_in_turn() {
    let mut failures = 0;
    for seed in seeds(24) {
        let mut setup = random_setup(seed);
        setup.config.budget = Some(480);
        for call in 1.. {
            let rig = Rig::new(setup, seed);
            // A refused copy is followed by a wait, and a failed wait by another: fail those too.
            rig.world().fail_at = (call..=call + call % 3).collect();
            run(&rig, seed, 50, true, |error, _| {
                let injected = rig.world().failures > 0;
                assert!(
                    injected || matches!(error, MemoryError::OutOfMemory { .. }),
                    "{error}"
                );
            });
            let failed = rig.world().failures;
            rig.finish();
            if failed == 0 {
                break;
            }
            failures += 1;
        }
    }
    assert!(failures > 400, "only {failures} calls were failed");
}
