//! Decides how much of a proof a launch is worth, makes it, and sends each cube to the version that suits it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use gridlane_ir::Kernel;
use gridlane_lanes::{Machine, Prover};
use gridlane_lower::Sizes;
use gridlane_runtime::host::{Call, Proved};
use gridlane_runtime::process::room;

/// A step of a proof takes about 15 ns, and often saves a launch a tenth of its time or more.
const NANOS_A_STEP: u64 = 200;
/// A kernel from the cache has no prover, and making one takes a tenth of a compile. So that waits until its
/// launches have taken this long.
const WORTH_A_PROVER: u64 = 10_000_000;
/// The proofs for so many sets of sizes are remembered.
const MOST_REMEMBERED: usize = 16;

/// What has been proved for one set of sizes.
#[derive(Default)]
struct Known {
    sizes: Vec<u64>,
    unproved: Option<u32>,
    interior: Option<[[u32; 3]; 2]>,
}

/// No thread waits for another in here, so a forked child cannot wait for one that it lacks.
pub(crate) struct Proving {
    /// Set to `None` if one could not be made.
    prover: OnceLock<Option<Prover>>,
    /// The time of the launches that went without the prover, or without an interior.
    owed: AtomicU64,
    /// The most recent first.
    known: Mutex<Vec<Known>>,
}

impl Proving {
    pub(crate) fn new(prover: Option<Prover>) -> Self {
        Self {
            prover: prover.map_or_else(OnceLock::new, |prover| Some(prover).into()),
            owed: AtomicU64::new(0),
            known: Mutex::default(),
        }
    }

    /// Whether work that takes `price` nanoseconds to pay for is due, after a launch of `nanos`.
    fn is_due(&self, nanos: u64, price: u64) -> bool {
        let nanos = nanos.min(price);
        let is_due = self.owed.fetch_add(nanos, Relaxed) + nanos >= price;
        if is_due {
            self.owed.store(0, Relaxed);
        }
        is_due
    }

    /// For a launch of about so many nanoseconds.
    pub(crate) fn prove(
        &self,
        kernel: &Kernel,
        machine: &Machine,
        call: &Call<'_>,
        nanos: u64,
    ) -> Proved {
        // A first guess at a launch's time may be far too high, so none pays for a prover alone.
        if self.prover.get().is_none() && self.is_due(nanos.min(WORTH_A_PROVER / 2), WORTH_A_PROVER)
        {
            let _ = (self.prover).set(gridlane_lanes::prover(kernel, machine, room::has).ok());
        }
        let (Some(Some(prover)), Ok(mut known)) = (self.prover.get(), self.known.try_lock()) else {
            return Proved::NOTHING;
        };
        // No proof rests on a float.
        let scalars = (call.scalars.iter().zip(kernel.scalars())).filter(|(_, ty)| !ty.is_float());
        let key = (call.cube_count.into_iter().map(u64::from))
            .chain(call.buffers.iter().map(|it| it.bytes))
            .chain(scalars.map(|(&bits, _)| bits));
        let known = recall(&mut known, key);
        let wants_checks =
            known.unproved.is_none() && nanos / NANOS_A_STEP >= prover.steps() as u64;
        let is_due = |steps| self.is_due(nanos, steps as u64 * NANOS_A_STEP);
        let wants_interior =
            known.interior.is_none() && prover.interior_steps().is_some_and(is_due);
        if wants_checks || wants_interior {
            let buffers: Vec<_> = call.buffers.iter().map(|it| (0, it.bytes)).collect();
            let sizes = Sizes {
                cubes: Some(call.cube_count),
                buffers: &buffers,
                scalars: call.scalars,
            };
            if wants_checks {
                known.unproved = Some(prover.unproved(sizes));
            }
            if wants_interior {
                let cubes = prover.interior(sizes);
                known.interior = Some([cubes.clone().map(|it| it.start), cubes.map(|it| it.end)]);
            }
        }
        Proved {
            unproved: known.unproved.unwrap_or(Proved::NOTHING.unproved),
            interior: known.interior.unwrap_or(Proved::NOTHING.interior),
        }
    }

    /// The first of these cubes that can be run in one call, and whether they are in the interior. Merged
    /// cubes are all run by the run that has the first of them, so the part may be empty, or reach past the end.
    pub(crate) fn part(&self, call: &Call<'_>, cubes: Range<u64>) -> (Range<u64>, bool) {
        let [from, to] = call.proved.interior.map(|corner| corner.map(u64::from));
        let Some(Some(prover)) = self.prover.get().filter(|_| from[0] < to[0]) else {
            return (cubes, false);
        };
        let ([count_x, count_y, _], merged) =
            (call.cube_count.map(u64::from), prover.merged().into());
        let (line, x) = (cubes.start / count_x, cubes.start % count_x);
        let (origin, y, z) = (cubes.start - x, line % count_y, line / count_y);
        let until = |x: u64| cubes.end.min(origin + x);
        if !(from[1]..to[1]).contains(&y) || !(from[2]..to[2]).contains(&z) || x >= to[0] {
            return (cubes.start..until(count_x), false);
        } else if x < from[0] {
            return (cubes.start..until(from[0]), false);
        }
        let first = origin + from[0];
        let group_from = |cube: u64| first + (cube - first).next_multiple_of(merged);
        (group_from(cubes.start)..group_from(until(to[0])), true)
    }
}

/// Moves the entry for these sizes to the front. If there is none, it takes the place of the oldest.
fn recall(known: &mut Vec<Known>, sizes: impl Iterator<Item = u64> + Clone) -> &mut Known {
    let found = (known.iter()).position(|it| it.sizes.iter().copied().eq(sizes.clone()));
    let place = found.unwrap_or_else(|| {
        known.resize_with(MOST_REMEMBERED.min(known.len() + 1), Known::default);
        let place = known.len() - 1;
        let entry = &mut known[place];
        entry.sizes.splice(.., sizes);
        (entry.unproved, entry.interior) = (None, None);
        place
    });
    known[..=place].rotate_right(1);
    &mut known[0]
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use allocation_counter::measure;
    use gridlane_ir::{Builder, Options, Position};
    use gridlane_runtime::host::HostSlice;

    use super::*;

    #[test]
    fn a_proof_is_remembered_for_its_own_sizes_alone() {
        let options = Options {
            cube_dim: [64, 1, 1],
            checked: true,
            fuse: false,
        };
        let mut builder = Builder::new("fill", options);
        let out = builder.buffer_arg("out", 8, 8, true);
        let (at, len) = (
            builder.position(Position::AbsolutePos, None),
            builder.len(out),
        );
        builder.check_index(at, len);
        builder.store(out, at, at);
        let (kernel, machine) = (
            builder.finish().unwrap(),
            Machine::new(512, true, true, None),
        );
        let proving = Proving::new(gridlane_lanes::prover(&kernel, &machine, |_| true).ok());
        let is_proved = |cubes: u32| {
            let (ptr, stop) = (std::ptr::dangling_mut(), AtomicBool::new(false));
            let buffers = [HostSlice {
                ptr,
                bytes: 20 * 64 * 8,
            }];
            let call = Call::new(&buffers, &[], [cubes, 1, 1], &stop);
            proving.prove(&kernel, &machine, &call, 1 << 30).unproved == 0
        };
        // More sizes than are remembered, and then the same again.
        for cubes in (1..40).chain((1..40).rev()) {
            assert_eq!(is_proved(cubes), cubes <= 20, "{cubes}");
        }
        assert_eq!(measure(|| assert!(is_proved(3))).count_total, 0);
    }
}
