//! Each allocator over a device that only counts: buffers aligned to 256 bytes, and pages rounded
//! up to 2 MiB.

use gridlane_runtime::replay::{Config, Simulator, Slot, StorageLimits};

pub const ALIGNMENT: u64 = 256;

pub trait Allocator {
    type Buffer;

    /// For a device of `capacity` bytes, and at most `buffers` at once.
    fn new(capacity: Option<u64>, buffers: usize) -> Self;

    fn allocate(&mut self, bytes: u64) -> Option<Self::Buffer>;

    fn free(&mut self, buffer: Self::Buffer);

    /// `None` for an allocator that takes the whole device at the start.
    fn peak_reserved(&mut self) -> Option<u64>;
}

/// With spill off.
pub struct Gridlane(Simulator);

impl Allocator for Gridlane {
    type Buffer = Slot;

    fn new(capacity: Option<u64>, _: usize) -> Self {
        Self(Simulator::new(
            StorageLimits::new(capacity.unwrap_or(u64::MAX)),
            Config::default(),
        ))
    }

    fn allocate(&mut self, bytes: u64) -> Option<Slot> {
        self.0.allocate(bytes).ok()
    }

    fn free(&mut self, slot: Slot) {
        self.0.free(slot);
    }

    fn peak_reserved(&mut self) -> Option<u64> {
        Some(self.0.usage().peak_reserved_bytes)
    }
}

/// One range, counted in units of the alignment, since its offsets have 32 bits.
pub struct Offset(offset_allocator::Allocator);

impl Allocator for Offset {
    type Buffer = offset_allocator::Allocation;

    fn new(capacity: Option<u64>, buffers: usize) -> Self {
        let units = capacity.and_then(|bytes| u32::try_from(bytes / ALIGNMENT).ok());
        // A node for each buffer, and for each gap between two.
        let nodes = 2 * buffers as u32 + 16;
        Self(offset_allocator::Allocator::with_max_allocs(
            units.unwrap_or(u32::MAX),
            nodes,
        ))
    }

    fn allocate(&mut self, bytes: u64) -> Option<Self::Buffer> {
        self.0
            .allocate(u32::try_from(bytes.div_ceil(ALIGNMENT).max(1)).ok()?)
    }

    fn free(&mut self, buffer: Self::Buffer) {
        self.0.free(buffer);
    }

    fn peak_reserved(&mut self) -> Option<u64> {
        None
    }
}
