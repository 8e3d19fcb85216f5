//! Decides what to do, one step at a time, about a request that no free block can take: reuse
//! retired bytes, release empty pages, grow, relocate, spill, or fail with the figures.

use alloc::vec::Vec;

use super::block::{BlockId, End};
use super::relocation::Relocation;
use super::slots::Home;
use super::{MemoryError, Page, Pool, Slot, Strategy, Use};
use crate::sort::sort_by_number;

/// Pages that the device may refuse during one request before the request fails.
const MAX_REFUSALS: u32 = 8;

/// To keep open streams from waiting for each other, the pool grows to twice the most that has been
/// live, and to this much in any case.
const ROOM_FOR_OVERLAP: u64 = 64 << 20;

/// A request on its way down the ladder.
pub(super) struct Request<'a> {
    bytes: u64,
    stream: u32,
    /// Sorted. Buffers that must not be spilled.
    keep: &'a [Slot],
    /// Whether this is for a new buffer, not for one that comes back from the host.
    new: bool,
    /// The most that the device seems to give, once it has refused a page.
    ceiling: Option<u64>,
    /// Whether `ceiling` is only a bound, and the device may give less.
    unmeasured: bool,
    refusals: u32,
    released: u64,
    /// The one block of a page that has just been allocated for it.
    new_page: Option<BlockId>,
    /// What the next spill takes beyond the arithmetic need.
    extra_spill: u64,
}

impl<'a> Request<'a> {
    pub fn allocate(bytes: u64, stream: u32) -> Self {
        Self {
            new: true,
            ..Self::restore(bytes, stream, &[])
        }
    }

    pub fn restore(bytes: u64, stream: u32, keep: &'a [Slot]) -> Self {
        Self {
            bytes,
            stream,
            keep,
            new: false,
            ceiling: None,
            unmeasured: false,
            refusals: 0,
            released: 0,
            new_page: None,
            extra_spill: 0,
        }
    }

    pub fn grown(&mut self, block: BlockId) {
        self.new_page = Some(block);
    }

    pub fn keep(&self) -> &'a [Slot] {
        self.keep
    }
}

pub(super) enum Step {
    /// This free block has room.
    Fits(BlockId, End),
    Release(Vec<Page>),
    /// Allocate a page of this size.
    Grow(u64),
    /// Find how much of `room` the device would give, to the nearest `granule`.
    Measure {
        room: u64,
        granule: u64,
    },
    Relocate(Relocation),
    Fail(MemoryError),
}

impl Pool {
    pub(super) fn next_step(&mut self, request: &mut Request<'_>) -> Step {
        self.flush_backlog();
        if let Some(block) = request.new_page.take() {
            return Step::Fits(block, End::Low);
        }
        if request.bytes > self.limits.max_page {
            let (requested, limit) = (request.bytes, self.limits.max_page);
            return Step::Fail(MemoryError::TooLarge { requested, limit });
        }
        if request.new && !self.admits(request.bytes) {
            return Step::Fail(self.out_of_memory(request));
        }
        let size = self.padded(request.bytes);
        let pooled = self.config.strategy == Strategy::Pooled;
        let find = |stream| {
            pooled
                .then(|| self.heap.find(size, stream, usize::MAX))
                .flatten()
        };
        if let Some((block, end)) = find(Some(request.stream)) {
            return Step::Fits(block, end);
        }
        let granule = self.limits.page_granularity;
        let least = size.next_multiple_of(granule);
        let ceiling = request.ceiling.unwrap_or(self.usage.budget_bytes) / granule * granule;
        if let Some((block, end)) = find(None) {
            let for_overlap = self.room_for_overlap(block, request.stream);
            if self.usage.reserved_bytes + least > ceiling.min(for_overlap) {
                return Step::Fits(block, end);
            }
        }
        if request.refusals > MAX_REFUSALS || least > self.usage.budget_bytes {
            return Step::Fail(self.out_of_memory(request));
        }

        let idle = self.heap.remove_idle_pages();
        if !idle.is_empty() {
            request.released += idle.iter().map(|page| page.size).sum::<u64>();
            return Step::Release(self.write_off(idle));
        }
        let room = ceiling.saturating_sub(self.usage.reserved_bytes);
        if least <= room {
            return Step::Grow(match self.config.strategy {
                Strategy::Dedicated => request.bytes.max(1),
                Strategy::Pooled if request.refusals > 0 => least,
                Strategy::Pooled => self.page_size(size, room, request.released),
            });
        }

        if core::mem::take(&mut request.unmeasured) && room > 0 {
            return Step::Measure { room, granule };
        }
        let excess = (self.resident + size).saturating_sub(ceiling);
        if excess == 0
            && let Some(relocation) = self.begin_cheapest(size, ceiling, request.refusals > 0)
        {
            return Step::Relocate(relocation);
        }
        // With no excess, it is pins or the ends of pages that are in the way.
        let wanted = if excess > 0 {
            excess
        } else {
            request.extra_spill.max(size)
        };
        request.extra_spill = wanted.saturating_mul(2).min(ceiling);
        match self.begin_spill(excess, wanted, request.keep) {
            Some(relocation) => Step::Relocate(relocation),
            None => Step::Fail(self.out_of_memory(request)),
        }
    }

    /// How far the pool may grow rather than make `stream` wait for the work on a free block.
    fn room_for_overlap(&self, block: BlockId, stream: u32) -> u64 {
        // Waiting for a stream that has ended happens once, but the page would stay.
        let goes_on = |by: &Use| by.stream != stream && !self.ended_streams.contains(&by.stream);
        if self.heap.pending_uses(block).iter().any(goes_on) {
            ROOM_FOR_OVERLAP.max(2 * self.usage().peak_live_bytes)
        } else {
            ROOM_FOR_OVERLAP
        }
    }

    fn begin_cheapest(
        &mut self,
        size: u64,
        ceiling: u64,
        saves_memory: bool,
    ) -> Option<Relocation> {
        let pooled = self.config.strategy == Strategy::Pooled;
        if pooled && let Some(window) = self.plan_nearby_window(size) {
            return Some(self.begin_window(window));
        }
        let window = pooled.then(|| self.plan_window(size)).flatten();
        let limit = window.as_ref().map_or(u64::MAX, |window| window.cost);
        match self.plan_rebuild(size, ceiling, limit) {
            Some(plan) => {
                Some(self.begin_rebuild(plan, ceiling, if saves_memory { 0 } else { u64::MAX }))
            }
            None => Some(self.begin_window(window?)),
        }
    }

    pub(super) fn note_refusal(&self, request: &mut Request<'_>, bytes: u64) {
        self.note_room(request, self.padded(bytes) - self.limits.page_granularity);
        request.unmeasured = true;
        request.refusals += 1;
    }

    /// Notes that the device has at most `room` more to give.
    pub(super) fn note_room(&self, request: &mut Request<'_>, room: u64) {
        request.ceiling = Some(self.usage.reserved_bytes + room);
    }

    fn out_of_memory(&self, request: &Request<'_>) -> MemoryError {
        let pinned = self.slots.iter().filter(|(_, entry)| entry.pins > 0);
        MemoryError::OutOfMemory {
            requested: request.bytes,
            live: self.usage.live_bytes,
            reserved: self.usage.reserved_bytes,
            pinned: match self.usage.pinned_buffers {
                0 => 0,
                _ => pinned.map(|(_, entry)| entry.bytes).sum(),
            },
            spilled: self.usage.spilled_bytes,
            budget: self.usage.budget_bytes,
            granule: self.limits.page_granularity,
            spill_limit: self.config.spill_limit,
            refused: request.refusals > 0,
        }
    }

    /// Those of `keep` that are on the host, largest first. An error if they cannot all be on the
    /// device at once, or if there are some and `may_restore` is false.
    pub(super) fn away(&self, keep: &[Slot], may_restore: bool) -> Result<Vec<Slot>, MemoryError> {
        let mut away = keep.to_vec();
        away.retain(|&slot| self.slots.home(slot) == Home::Host);
        sort_by_number(&mut away, |&slot| !self.slots[slot].bytes);
        let together: u64 = keep.iter().map(|&slot| self.size_of(slot)).sum();
        if away.is_empty() || (may_restore && together <= self.usage.budget_bytes) {
            return Ok(away);
        }
        let bytes = keep.iter().map(|&slot| self.slots[slot].bytes).sum();
        let refusals = u32::from(!may_restore);
        Err(self.out_of_memory(&Request {
            refusals,
            ..Request::restore(bytes, 0, keep)
        }))
    }

    /// The size of a buffer, if it is on the host.
    pub(super) fn bytes_on_host(&self, slot: Slot) -> Option<u64> {
        (self.slots.home(slot) == Home::Host).then_some(self.slots[slot].bytes)
    }
}
