//! How large a new page is. Large pages waste their ends, and small ones cost calls to the driver.

use super::{MemoryUsage, Pool};

const SMALLEST_PAGE: u64 = 2 << 20;

/// The workload counts as growing while more than one allocation in this many has taken a page.
const ALLOCATIONS_A_PAGE: u64 = 100;

/// A growing workload doubles its pages up to this size...
const DOUBLE_UP_TO: u64 = 16 << 20;
/// ...and then gets one part in this many of what it holds.
const GROWING_STEP: u64 = 10;
/// One that has settled only needs topping up.
const SETTLED_STEP: u64 = 48;

/// A page also takes the rest of the budget if that is less than one part in this many. Under
/// pressure, free bytes are worth most in one piece.
const LAST_SHARE: u64 = 8;

impl Pool {
    /// The size of a new page for a block of `size`. `room` is what the budget leaves, in whole
    /// granules, and `released` is what empty pages have just given back.
    pub(super) fn page_size(&self, size: u64, room: u64, released: u64) -> u64 {
        let MemoryUsage {
            reserved_bytes,
            page_allocations,
            allocations,
            budget_bytes,
            ..
        } = self.usage;
        let held = reserved_bytes + released;
        let step = if page_allocations * ALLOCATIONS_A_PAGE >= allocations {
            // Empty pages come back as one, which serves more sizes than they did.
            (held / GROWING_STEP)
                .max(held.min(DOUBLE_UP_TO))
                .max(released)
        } else {
            held / SETTLED_STEP
        };
        // Buffers tend to come in runs of one size, and a whole number of them leaves no end.
        let count = ((step.max(SMALLEST_PAGE) + size / 2) / size).max(1);
        let wanted = (count * size).next_multiple_of(self.limits.page_granularity);
        let is_last = room.saturating_sub(wanted) <= budget_bytes / LAST_SHARE;
        if is_last { room } else { wanted }.min(self.limits.max_page)
    }
}
