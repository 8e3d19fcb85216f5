//! The pool's figures.

/// What a device's memory pool holds now, and what it has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// Bytes of all buffers that exist, as they were asked for. Spilled ones count.
    pub live_bytes: u64,
    /// Bytes that alignment adds to those buffers.
    pub padding_bytes: u64,
    /// Bytes of the pages held on the device.
    pub reserved_bytes: u64,
    /// Bytes of the buffers that are in host memory now.
    pub spilled_bytes: u64,
    /// The most that `reserved_bytes` may be.
    pub budget_bytes: u64,
    /// Buffers that exist.
    pub live_buffers: u64,
    /// Buffers that are in host memory now.
    pub spilled_buffers: u64,
    /// Buffers that cannot move now.
    pub pinned_buffers: u64,
    /// Pages held on the device.
    pub pages: u64,
    /// The most that `live_bytes` has been.
    pub peak_live_bytes: u64,
    /// The most that `reserved_bytes` has been.
    pub peak_reserved_bytes: u64,
    /// Buffers allocated so far.
    pub allocations: u64,
    /// Bytes of the buffers allocated so far.
    pub allocated_bytes: u64,
    /// Pages taken from the device so far.
    pub page_allocations: u64,
    /// Times that buffers were moved to make room, or by a cleanup.
    pub relocations: u64,
    /// Bytes relocated so far. A buffer counts once each time that it changes place on the device.
    pub moved_bytes: u64,
    /// Bytes spilled to the host so far.
    pub total_spilled_bytes: u64,
    /// Bytes brought back from the host so far.
    pub total_restored_bytes: u64,
}

impl MemoryUsage {
    /// Counts a free that happened before the last `newer` bytes were allocated. Live bytes can
    /// only peak just before a free.
    #[inline]
    pub(super) fn count_free(&mut self, bytes: u64, padded: u64, newer: u64) {
        self.peak_live_bytes = self.peak_live_bytes.max(self.live_bytes - newer);
        self.live_bytes -= bytes;
        self.padding_bytes -= padded - bytes;
        self.live_buffers -= 1;
    }
}
