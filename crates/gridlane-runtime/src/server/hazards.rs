//! Which unfinished commands use which bytes of one buffer.
//!
//! Invariant: for every unsettled command that touches a byte, a [`History`] lists that byte with
//! the command's fence or with a fence that is ordered after it, and as written if it wrote.

use smallvec::SmallVec;

use super::{Bytes, Ticks};
use crate::backend::Fence;
use crate::sort::{pair, sort_by_number};

/// Beyond this, entries are merged, which can only add waits.
const MAX_ENTRIES: usize = 32;

#[derive(Clone, Copy, Debug)]
struct Entry {
    bytes: Bytes,
    fence: Fence,
    writes: bool,
}

#[derive(Debug, Default)]
pub(super) struct History {
    entries: SmallVec<[Entry; 2]>,
}

impl History {
    /// The fences that must pass before `bytes` are read or, if `writes`, written.
    #[inline]
    pub(super) fn conflicts(&self, bytes: Bytes, writes: bool) -> impl Iterator<Item = Fence> {
        let conflicts =
            move |entry: &&Entry| (writes || entry.writes) && entry.bytes.overlaps(bytes);
        self.entries
            .iter()
            .filter(conflicts)
            .map(|entry| entry.fence)
    }

    /// The fences of all its uses, some of which may have passed.
    pub(super) fn fences(&self) -> impl Iterator<Item = Fence> {
        self.entries.iter().map(|entry| entry.fence)
    }

    /// Notes bytes that the buffer's range held before, which `fence` may still be using.
    pub(super) fn inherit(&mut self, fence: Fence) {
        self.entries.push(Entry {
            bytes: Bytes::ALL,
            fence,
            writes: true,
        });
    }

    /// Notes a use by a command that is ordered after its [`conflicts`](Self::conflicts).
    #[inline]
    pub(super) fn record(&mut self, bytes: Bytes, writes: bool, fence: Fence, settled: &Ticks) {
        let new = Entry {
            bytes,
            fence,
            writes,
        };
        let repeats = |old: &Entry| {
            old.bytes == bytes && old.writes == writes && old.fence.queue == fence.queue
        };
        if let [only] = &mut self.entries[..]
            && repeats(only)
        {
            only.fence = fence;
            return;
        }
        self.entries.retain(|old| {
            let stands_for_old = writes || (!old.writes && old.fence.queue == fence.queue);
            !(settled.passed(old.fence) || (stands_for_old && bytes.covers(old.bytes)))
        });
        self.entries.push(new);
        if self.entries.len() > MAX_ENTRIES {
            self.merge();
        }
    }

    /// Leaves one entry for the reads of each queue, and one for its writes.
    #[cold]
    fn merge(&mut self) {
        sort_by_number(&mut self.entries, |entry| {
            pair(entry.fence.queue.0.into(), entry.writes.into())
        });
        self.entries.dedup_by(|next, kept| {
            let same = next.fence.queue == kept.fence.queue && next.writes == kept.writes;
            if same {
                kept.bytes = kept.bytes.hull(next.bytes);
                kept.fence.tick = kept.fence.tick.max(next.fence.tick);
            }
            same
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::QueueId;

    fn fence(queue: u8, tick: u64) -> Fence {
        Fence {
            queue: QueueId(queue),
            tick,
        }
    }

    #[test]
    fn only_a_write_that_overlaps_conflicts() {
        let mut history = History::default();
        history.record(Bytes::new(0, 8), true, fence(0, 1), &Ticks::default());
        history.record(Bytes::new(8, 16), false, fence(1, 1), &Ticks::default());
        let conflicts = |start, end, writes| -> Vec<_> {
            history.conflicts(Bytes::new(start, end), writes).collect()
        };
        assert_eq!(conflicts(8, 16, false), []);
        assert_eq!(conflicts(16, 24, true), []);
        assert_eq!(conflicts(7, 16, false), [fence(0, 1)]);
        assert_eq!(conflicts(7, 9, true), [fence(0, 1), fence(1, 1)]);
    }

    /// Keeps every command with a vector clock, and checks each pair that conflicts.
    #[test]
    fn every_conflicting_pair_is_ordered() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut history = History::default();
            let mut clocks: [Vec<Ticks>; 4] = std::array::from_fn(|_| vec![Ticks::default()]);
            let mut commands: Vec<(Bytes, bool, Fence)> = Vec::new();
            let longest = rng.u64(2..200);
            for _ in 0..300 {
                let (queue, start, writes) = (rng.u8(..4), rng.u64(..200), rng.u8(..4) == 0);
                let bytes = Bytes::new(start, start + rng.u64(1..longest));
                let own = &clocks[usize::from(queue)];
                let (now, mut clock) = (fence(queue, own.len() as u64), own[own.len() - 1]);
                for before in history.conflicts(bytes, writes) {
                    let seen = clocks[before.queue.index()][before.tick as usize];
                    seen.fences().for_each(|fence| clock.raise(fence));
                }
                for &(old_bytes, old_writes, old) in &commands {
                    if (writes || old_writes) && bytes.overlaps(old_bytes) {
                        assert!(
                            clock.passed(old),
                            "seed {seed}: {now:?} may overtake {old:?}"
                        );
                    }
                }
                clock.raise(now);
                clocks[usize::from(queue)].push(clock);
                commands.push((bytes, writes, now));
                history.record(bytes, writes, now, &Ticks::default());
                assert!(history.entries.len() <= MAX_ENTRIES);
            }
        }
    }
}
