//! Chooses the buffers that leave for the host when live data exceeds the budget.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::RangeInclusive;

use super::block::BlockId;
use super::relocation::{Destination, Purpose, Relocation, Task};
use super::slots::Home;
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
        let returning: u64 = keep
            .iter()
            .filter_map(|&slot| self.bytes_on_host(slot))
            .sum();
        let allowed = self
            .config
            .spill_limit?
            .saturating_sub(self.usage.spilled_bytes - returning);
        let slack = self.usage.budget_bytes / SLACK;
        let mut victims = self.victims(least, wanted..=wanted + slack, allowed, keep);
        if victims.is_none() && returning > 0 {
            // Buffers go whole, so a swap may not come out even. Better to pass the limit by the
            // difference than to leave a buffer that can never be read.
            victims = self.victims(least, wanted..=wanted, u64::MAX, keep);
        }
        let tasks = victims?
            .into_iter()
            .map(|slot| Task::Move(slot, Destination::Host))
            .collect();
        Some(self.begin(Purpose::Spill, tasks, None))
    }

    fn victims(
        &self,
        least: u64,
        wanted: RangeInclusive<u64>,
        mut allowed: u64,
        keep: &[Slot],
    ) -> Option<Vec<Slot>> {
        let mut idle: BinaryHeap<_> = (self.slots.iter())
            .filter(|&(slot, entry)| {
                matches!(self.slots.home(slot), Home::Device(_)) && entry.pins == 0
            })
            .filter(|(slot, _)| keep.binary_search(slot).is_err())
            .map(|(slot, entry)| Reverse((entry.last_used, slot)))
            .collect();
        let (mut victims, mut freed) = (Vec::new(), 0);
        while let Some(Reverse((_, slot))) = idle.pop() {
            let size = self.size_of(slot);
            if freed >= *wanted.start() && freed + size > *wanted.end() {
                break;
            }
            if let Some(rest) = allowed.checked_sub(self.slots[slot].bytes) {
                allowed = rest;
                freed += size;
                victims.push(slot);
            }
        }
        (freed >= least.max(1)).then_some(victims)
    }

    /// Starts to bring a buffer of `bytes` back, into a block claimed for it.
    pub(super) fn begin_restore(&mut self, slot: Slot, bytes: u64, target: BlockId) -> Relocation {
        // While room was made, the buffer may have come back, or been freed by another thread.
        let task = (self.bytes_on_host(slot) == Some(bytes))
            .then_some(Task::Move(slot, Destination::Target(target)));
        self.begin(Purpose::Restore, Vec::from_iter(task), None)
    }

    /// Counts a buffer that a relocation has left on the host as spilled, if the limit allows.
    pub(super) fn leave_spilled(&mut self, slot: Slot) -> bool {
        let allowed = self.usage.spilled_bytes <= self.config.spill_limit.unwrap_or(0);
        let Some(bytes) = self.bytes_on_host(slot).filter(|_| allowed) else {
            return false;
        };
        self.usage.total_spilled_bytes = self.usage.total_spilled_bytes.saturating_add(bytes);
        self.config.spill_limit.is_some()
    }
}
