//! Checks the pool's invariants by walking everything.

use super::Pool;
use super::bins::{CLASSES, class_of};
use super::block::State;
use super::slots::Home;

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

impl Pool {
    /// Says which invariant is broken, if any. Takes time in proportion to the buffers.
    pub fn verify(&self) -> Result<(), String> {
        let free_blocks = self.verify_pages()?;
        self.verify_bins(free_blocks)?;
        self.verify_slots()
    }

    /// Returns the number of free blocks.
    fn verify_pages(&self) -> Result<usize, String> {
        let (mut blocks, mut free, mut reserved, mut resident, mut pages) = (0, 0, 0, 0, 0);
        for (page, entry) in self.heap.pages() {
            let (mut offset, mut below) = (0, None);
            for id in self.heap.blocks_of(page) {
                let block = self.heap[id];
                ensure!(
                    block.page == page && block.offset == offset && block.below == below,
                    "{block:?} does not follow {below:?} at {offset} of {page:?}"
                );
                ensure!(
                    block.size > 0 && block.size.is_multiple_of(self.limits.alignment),
                    "{block:?} is not aligned"
                );
                ensure!(
                    self.heap.is(id, State::Free) == (block.state == State::Free),
                    "{block:?} has the wrong bit"
                );
                match block.state {
                    State::Free => {
                        let touches = below.is_some_and(|b| self.heap[b].state == State::Free);
                        ensure!(!touches, "{block:?} touches another free block");
                        free += 1;
                    }

                    State::Used(slot) => {
                        ensure!(
                            self.slots.home(slot) == Home::Device(id)
                                && self.size_of(slot) == block.size,
                            "{block:?} is not the home of {:?}",
                            self.slots[slot]
                        );
                        resident += block.size;
                    }
                    State::Gap | State::Target => {
                        ensure!(self.heap.has_claims(), "{block:?} is claimed by nothing")
                    }
                    State::Spare => return Err(format!("{block:?} is spare, yet in a page")),
                }
                (offset, below) = (offset + block.size, Some(id));
                blocks += 1;
            }
            ensure!(
                offset == entry.size,
                "blocks cover {offset} of {page:?}'s {}",
                entry.size
            );
            ensure!(entry.size <= self.limits.max_page, "{page:?} is too large");
            reserved += entry.size;
            pages += 1;
        }
        let usage = &self.usage;
        ensure!(blocks == self.heap.block_count(), "blocks have leaked");
        ensure!(
            resident == self.resident,
            "{resident} resident, not {}",
            self.resident
        );
        ensure!(
            (reserved, pages) == (usage.reserved_bytes, usage.pages),
            "{pages} pages of {reserved} bytes, but {usage:?}"
        );
        ensure!(reserved <= usage.budget_bytes, "over budget: {usage:?}");
        Ok(free)
    }

    fn verify_bins(&self, free_blocks: usize) -> Result<(), String> {
        let (mut binned, mut above) = (0, None);
        for class in (0..CLASSES).rev() {
            if self.heap.bins.head(class).is_none() && class > 0 {
                continue;
            }
            ensure!(
                self.heap.bins.above(class) == above,
                "the bitmaps are wrong above {class}"
            );
            above = Some(class);
            let mut prev = None;
            for id in self.heap.bin(class) {
                let block = self.heap[id];
                ensure!(
                    block.state == State::Free
                        && class_of(block.size) == class
                        && block.prev == prev,
                    "{block:?} is out of place in bin {class}"
                );
                prev = Some(id);
                binned += 1;
            }
        }
        ensure!(
            binned == free_blocks,
            "{binned} of {free_blocks} free blocks are in the bins"
        );
        Ok(())
    }

    fn verify_slots(&self) -> Result<(), String> {
        let mut expected = self.usage;
        (
            expected.live_bytes,
            expected.padding_bytes,
            expected.live_buffers,
        ) = (0, 0, 0);
        (
            expected.spilled_bytes,
            expected.spilled_buffers,
            expected.pinned_buffers,
        ) = (0, 0, 0);
        let mut moving = 0;
        for (slot, entry) in self.slots.iter() {
            if let Home::Device(block) = self.slots.home(slot) {
                ensure!(
                    self.heap[block].state == State::Used(slot),
                    "{entry:?} lost its block"
                );
            } else {
                ensure!(
                    self.on_host.contains_key(&slot),
                    "{entry:?} lost its host memory"
                );
                expected.spilled_bytes += entry.bytes;
                expected.spilled_buffers += 1;
            }
            if entry.pins > 0 {
                ensure!(
                    !entry.moving && self.slots.home(slot) != Home::Host,
                    "{entry:?} moved, though pinned"
                );
                expected.pinned_buffers += 1;
            }
            moving += usize::from(entry.moving);
            if !(entry.moving
                && self
                    .freed_while_moving
                    .iter()
                    .any(|(freed, _)| *freed == slot))
            {
                expected.live_bytes += entry.bytes;
                expected.padding_bytes += self.size_of(slot) - entry.bytes;
                expected.live_buffers += 1;
            }
        }
        ensure!(
            moving == self.moving.len(),
            "{moving} slots move, not {}",
            self.moving.len()
        );
        ensure!(
            self.on_host.len() as u64 == expected.spilled_buffers,
            "host memory has leaked"
        );
        ensure!(
            expected == self.usage,
            "the figures are {:?}, not {expected:?}",
            self.usage
        );
        Ok(())
    }
}
