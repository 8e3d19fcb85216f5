//! Keeps a free fast once the pool's tables outgrow the processor's cache.
//!
//! A free loads the slot, then its block, then that block's neighbours: misses in a row. So in a
//! large pool it is put off for the next few frees, while each of these is prefetched in turn.
//! The buffer still looks live meanwhile, so whatever finds no room, or plans a move, flushes
//! the backlog first.

use alloc::collections::VecDeque;

use super::block::{BlockId, State};
use super::slots::Home;
use super::{Config, Pool, Slot, Strategy, Use, Uses};

/// With fewer buffers than this, the tables fit a second-level cache.
const LARGE: u64 = 8192;

/// Frees that it takes for a prefetch to arrive.
const DELAY: usize = 2;

struct Free {
    slot: Slot,
    pending: Uses,
    /// `Backlog::allocated` at the time.
    allocated: u64,
}

pub(super) struct Backlog {
    /// Newest first. None of them is moving, spilled or unplaced.
    frees: VecDeque<Free>,
    /// Bytes allocated so far, wrapping round.
    pub allocated: u64,
    /// The number of buffers from which it is used.
    pub from: u64,
}

impl Backlog {
    pub fn new(config: &Config) -> Self {
        let helps =
            config.strategy == Strategy::Pooled && !config.record && cfg!(target_arch = "x86_64");
        Self {
            frees: VecDeque::new(),
            allocated: 0,
            from: if helps { LARGE } else { u64::MAX },
        }
    }

    /// Each slot, with the bytes allocated since its free.
    pub fn oldest_first(&self) -> impl Iterator<Item = (Slot, u64)> {
        self.frees
            .iter()
            .rev()
            .map(|free| (free.slot, self.allocated.wrapping_sub(free.allocated)))
    }
}

impl Pool {
    #[inline]
    pub(super) fn frees_later(&self) -> bool {
        self.usage.live_buffers >= self.backlog.from
            && self.moving.is_empty()
            && self.usage.spilled_buffers == 0
            && self.unplaced == 0
    }

    pub(super) fn free_later(&mut self, slot: Slot, pending: &[Use]) {
        self.slots.prefetch(slot);
        let (pending, allocated) = (pending.iter().copied().collect(), self.backlog.allocated);
        self.backlog.frees.push_front(Free {
            slot,
            pending,
            allocated,
        });
        let heap = &self.heap;
        let fetch = |id: Option<BlockId>| id.into_iter().for_each(|id| prefetch(&heap[id]));
        fetch(self.block_at_stage(1));
        if let Some(id) = self.block_at_stage(2) {
            fetch(heap[id].below);
            fetch(heap[id].above);
        }
        if let Some(id) = self.block_at_stage(3) {
            for neighbour in [heap[id].below, heap[id].above].into_iter().flatten() {
                if heap.is(neighbour, State::Free) {
                    [
                        heap[neighbour].prev,
                        heap[neighbour].next,
                        heap[neighbour].above,
                    ]
                    .into_iter()
                    .for_each(fetch);
                }
            }
        }
        if self.backlog.frees.len() > 4 * DELAY {
            self.free_oldest();
        }
    }

    /// Carries out one free that was put off, if there is one.
    #[inline]
    pub(super) fn free_oldest(&mut self) -> bool {
        let Some(Free {
            slot,
            pending,
            allocated,
        }) = self.backlog.frees.pop_back()
        else {
            return false;
        };
        self.free_now(
            slot,
            &pending,
            self.backlog.allocated.wrapping_sub(allocated),
        );
        true
    }

    #[inline]
    fn block_at_stage(&self, stage: usize) -> Option<BlockId> {
        match self.slots.home(self.backlog.frees.get(stage * DELAY)?.slot) {
            Home::Device(block) => Some(block),
            _ => None,
        }
    }

    /// Carries out every free that was put off.
    pub(super) fn flush_backlog(&mut self) {
        while self.free_oldest() {}
    }
}

#[inline]
pub(super) fn prefetch<T>(_value: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in [0, size_of::<T>() - 1] {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let address = core::ptr::from_ref(_value)
            .cast::<i8>()
            .wrapping_add(offset);
        // SAFETY: every x86-64 processor has SSE, and a prefetch has no effect on memory.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address) };
    }
}
