//! Chooses the buffers that leave for the host when live data exceeds the budget.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::heap::BlockId;
use super::pool::Home;
use super::relocation::{Destination, Purpose, Relocation, Task};
use super::{Pool, Slot};

/// A spill may take one part in this many of the budget beyond what it must. A device that is full
/// to the last byte would wait, and move much, for every allocation.
const SLACK: u64 = 32;

impl Pool {
    /// Starts to spill the buffers idle longest: `least` bytes, or else none, and `wanted` if it
    /// can. `keep` is sorted, and holds the buffers that are about to be used.
    pub(super) fn begin_spill(
        &mut self,
        least: u64,
        wanted: u64,
        keep: &[Slot],
    ) -> Option<Relocation> {
        // Those that are on their way back do not count, or a full host could never swap.
        let returning = keep
            .iter()
            .filter(|&&slot| self.slots[slot].home == Home::Host);
        let staying =
            self.usage.spilled_bytes - returning.map(|&s| self.slots[s].bytes).sum::<u64>();
        let mut allowed = self.config.spill_limit?.saturating_sub(staying);
        let mut idle: BinaryHeap<_> = (self.slots.iter())
            .filter(|(_, entry)| matches!(entry.home, Home::Device(_)) && entry.pins == 0)
            .filter(|(slot, _)| keep.binary_search(slot).is_err())
            .map(|(slot, entry)| Reverse((entry.last_used, slot)))
            .collect();
        let most = wanted + self.usage.budget_bytes / SLACK;
        let (mut tasks, mut freed) = (Vec::new(), 0);
        while let Some(Reverse((_, slot))) = idle.pop() {
            let size = self.size_of(slot);
            if freed >= wanted && freed + size > most {
                break;
            }
            if let Some(rest) = allowed.checked_sub(self.slots[slot].bytes) {
                allowed = rest;
                freed += size;
                tasks.push(Task::Move(slot, Destination::Host));
            }
        }
        (freed >= least.max(1)).then(|| self.begin(Purpose::Spill, tasks, None))
    }

    /// Starts to bring a buffer of `bytes` back, into a block claimed for it.
    pub(super) fn begin_restore(&mut self, slot: Slot, bytes: u64, target: BlockId) -> Relocation {
        // While room was made, the buffer may have come back, or been freed by another thread.
        let task = (self.bytes_on_host(slot) == Some(bytes))
            .then_some(Task::Move(slot, Destination::Target(target)));
        self.begin(Purpose::Restore, Vec::from_iter(task), None)
    }

    pub(super) fn is_within_spill_limit(&self) -> bool {
        self.config
            .spill_limit
            .is_some_and(|limit| self.usage.spilled_bytes <= limit)
    }
}
