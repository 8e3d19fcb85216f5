//! How large a new page is.

use super::Pool;

impl Pool {
    /// The size of a new page for a block of `size`, where `room` is what the budget leaves, and
    /// `released` is what empty pages have just given back.
    pub(super) fn page_size(&self, size: u64, room: u64, released: u64) -> u64 {
        let granule = self.limits.page_granularity;
        let reserved = self.usage.reserved_bytes + released;
        let wanted = size
            .max(reserved / 12)
            .max(released)
            .max(2 << 20)
            .next_multiple_of(granule);
        let wanted = if room < 2 * wanted { room } else { wanted };
        (wanted - wanted % granule).min(self.limits.max_page)
    }
}
