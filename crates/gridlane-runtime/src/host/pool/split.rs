//! Shares the items of one step among threads, in contiguous runs.
//!
//! Each seat starts with an equal, contiguous share and takes runs from its front, so a thread streams through
//! memory and meets the same bytes in the next launch. A thread whose share is empty takes the back half of the
//! largest one left.
//!
//! A share is one atomic word that names exactly the items in it, and items leave it only by a compare-and-swap of
//! that word. So each item is handed out once, even if a word returns to an earlier value.

use std::ops::Range;

use crate::host::sync::{AtomicU64, Ordering::Relaxed};

/// A range of grains, alone in a pair of cache lines.
#[repr(align(128))]
struct Share(AtomicU64);

fn pack(grains: Range<u64>) -> u64 {
    grains.start << 32 | grains.end
}

fn unpack(word: u64) -> Range<u64> {
    word >> 32..word & u64::from(u32::MAX)
}

fn count(word: u64) -> u64 {
    let grains = unpack(word);
    grains.end - grains.start
}

pub(super) struct Split {
    shares: Box<[Share]>,
    items: u64,
    /// Items in a grain: 1, unless their count needs more than 32 bits.
    grain: u64,
}

impl Split {
    /// Deals `0..items` evenly to `seats` shares. One more starts empty, for a thread that has no seat.
    pub(super) fn new(items: u64, seats: usize) -> Split {
        let grain = items.div_ceil(u64::from(u32::MAX)).max(1);
        let grains = items.div_ceil(grain);
        let edge = |seat: usize| (grains * seat.min(seats) as u64).div_ceil(seats as u64);
        let shares =
            (0..=seats).map(|seat| Share(AtomicU64::new(pack(edge(seat)..edge(seat + 1)))));
        Split {
            shares: shares.collect(),
            items,
            grain,
        }
    }

    /// Takes a run for `seat`, of `length(items left in its share)` items or the nearest that can be had.
    ///
    /// `None` means that every item is in the hands of a thread that has not yet been told `None`, or is done.
    pub(super) fn take(&self, seat: usize, length: impl Fn(u64) -> u64) -> Option<Range<u64>> {
        let own = &self.shares[seat].0;
        loop {
            let word = own.load(Relaxed);
            let grains = unpack(word);
            if grains.is_empty() {
                // Only its seat refills a share, and others leave an empty one alone.
                own.store(pack(self.steal()?), Relaxed);
                continue;
            }
            let wanted = length(count(word).saturating_mul(self.grain)) / self.grain;
            let cut = grains.start + wanted.clamp(1, count(word));
            if own
                .compare_exchange(word, pack(cut..grains.end), Relaxed, Relaxed)
                .is_ok()
            {
                return Some(
                    grains.start * self.grain..cut.saturating_mul(self.grain).min(self.items),
                );
            }
        }
    }

    fn steal(&self) -> Option<Range<u64>> {
        loop {
            let words = self
                .shares
                .iter()
                .map(|share| (&share.0, share.0.load(Relaxed)));
            let (victim, word) = words.max_by_key(|&(_, word)| count(word))?;
            let grains = unpack(word);
            if grains.is_empty() {
                return None;
            }
            let cut = grains.start + count(word) / 2;
            if victim
                .compare_exchange(word, pack(grains.start..cut), Relaxed, Relaxed)
                .is_ok()
            {
                return Some(cut..grains.end);
            }
        }
    }

    /// Whether no item is left to take. Exact while no thread is inside `take`.
    pub(super) fn is_empty(&self) -> bool {
        self.shares
            .iter()
            .all(|share| count(share.0.load(Relaxed)) == 0)
    }
}
