//! Keeps a free fast once the pool's tables outgrow the processor's cache.
//!
//! Freeing a block loads it and then its neighbours: two misses in a row. So in a large pool a
//! block waits here during the next few frees, while both are prefetched. It still looks used
//! meanwhile, so whatever finds no room, or plans a move, flushes the backlog first.

use std::collections::VecDeque;

use super::block::{Block, BlockId};
use super::heap::Heap;
use super::{Strategy, Use, Uses};

/// With fewer buffers than this, the tables fit a second-level cache.
const LARGE: u64 = 8192;

/// Frees that it takes for a prefetch to arrive.
const DELAY: usize = 3;

pub(super) struct Backlog {
    /// Newest first.
    blocks: VecDeque<(BlockId, Uses)>,
    /// The number of buffers from which it is used.
    pub from: u64,
}

impl Backlog {
    pub fn new(strategy: Strategy) -> Self {
        let helps = strategy == Strategy::Pooled && cfg!(target_arch = "x86_64");
        Self {
            blocks: VecDeque::new(),
            from: if helps { LARGE } else { u64::MAX },
        }
    }

    #[inline]
    pub fn push(&mut self, heap: &mut Heap, id: BlockId, pending: &[Use]) {
        prefetch(&heap[id]);
        self.blocks
            .push_front((id, pending.iter().copied().collect()));
        if let Some(&(arrived, _)) = self.blocks.get(DELAY) {
            for neighbour in [heap[arrived].below, heap[arrived].above]
                .into_iter()
                .flatten()
            {
                prefetch(&heap[neighbour]);
            }
        }
        if let Some((ready, pending)) = self.blocks.get(2 * DELAY) {
            heap.release(*ready, pending);
            self.blocks.pop_back();
        }
    }

    /// Releases every block, and says whether there was one.
    pub fn flush(&mut self, heap: &mut Heap) -> bool {
        let any = !self.blocks.is_empty();
        while let Some((id, pending)) = self.blocks.pop_back() {
            heap.release(id, &pending);
        }
        any
    }

    pub fn holds(&self, id: BlockId) -> bool {
        self.blocks.iter().any(|(waiting, _)| *waiting == id)
    }
}

#[inline]
fn prefetch(_block: &Block) {
    #[cfg(target_arch = "x86_64")]
    for offset in [0, size_of::<Block>() - 1] {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let address = std::ptr::from_ref(_block).cast::<i8>().wrapping_add(offset);
        // SAFETY: every x86-64 processor has SSE, and a prefetch has no effect on memory.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address) };
    }
}
