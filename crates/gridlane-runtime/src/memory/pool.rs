//! What the server does with buffers under its lock. Each call takes constant time.

use alloc::vec::Vec;

use super::Event;
use super::backlog::Backlog;
use super::block::{BlockId, End, PageEntry, State};
use super::heap::Heap;
use super::slots::{Entry, Home, Slot, Slots};
use super::{Config, Location, MemoryUsage, Page, StorageLimits, Strategy, Use, Uses};

/// Free blocks that one allocation looks at, in its own size class and again above it.
const TRIES: usize = 4;

/// Keeps the ids of slots and blocks within 32 bits.
pub(super) const MAX_BUFFERS: u64 = 1 << 30;

/// Keeps sums of sizes far from overflow.
const MAX_BYTES: u64 = 1 << 60;

/// A new buffer.
#[derive(Debug)]
#[must_use]
pub struct Allocation {
    /// Its name.
    pub slot: Slot,
    /// Work that may still touch its bytes on behalf of freed buffers. Whatever touches the new
    /// buffer must come after these, and if nothing does, they go back in [`Pool::free`].
    pub after: Uses,
}

/// Where every buffer of one device is. Never blocks and never calls the device.
pub struct Pool {
    pub(super) limits: StorageLimits,
    pub(super) config: Config,
    pub(super) heap: Heap,
    pub(super) backlog: Backlog,
    pub(super) slots: Slots,
    /// Without the backlog, and with the peak of live bytes as of the last free.
    pub(super) usage: MemoryUsage,
    /// Bytes of the used blocks.
    pub(super) resident: u64,
    pub(super) on_host: crate::maps::FxHashMap<Slot, Page>,
    /// How many buffers have no memory.
    pub(super) unplaced: usize,
    /// Host memory that no buffer needs any more.
    pub(super) host_garbage: Vec<Page>,
    /// The slots of the relocation under way.
    pub(super) moving: Vec<Slot>,
    /// Those of them that were freed meanwhile.
    pub(super) freed_while_moving: Vec<(Slot, Uses)>,
    /// Whether copies have been issued that no wait has covered. Until one does, claims stay and
    /// no memory goes back to the system.
    pub(super) copies_in_flight: bool,
    pub(super) events: Vec<Event>,
    /// Streams that get no more work.
    pub(super) ended_streams: Vec<u32>,
    clock: u64,
}

impl Pool {
    /// An empty pool. Limits that contradict each other are rounded until they agree.
    pub fn new(mut limits: StorageLimits, config: Config) -> Self {
        limits.alignment = limits.alignment.clamp(1, 1 << 30).next_power_of_two();
        limits.page_granularity = match config.strategy {
            Strategy::Pooled => limits.page_granularity.clamp(1, 1 << 40),
            Strategy::Dedicated => 1,
        }
        .min(limits.max_page / limits.alignment * limits.alignment)
        .max(1)
        .next_multiple_of(limits.alignment);
        limits.max_page = limits.max_page.min(MAX_BYTES);
        limits.max_page -= limits.max_page % limits.page_granularity;
        let budget_bytes = config
            .budget
            .unwrap_or(u64::MAX)
            .min(limits.capacity)
            .min(MAX_BYTES);
        Self {
            limits,
            config: Config {
                spill_limit: config.spill_limit.filter(|&limit| limit > 0),
                ..config
            },
            heap: Heap::new(),
            backlog: Backlog::new(&config),
            slots: Slots::default(),
            usage: MemoryUsage {
                budget_bytes,
                ..MemoryUsage::default()
            },
            resident: 0,
            on_host: Default::default(),
            unplaced: 0,
            host_garbage: Vec::new(),
            moving: Vec::new(),
            freed_while_moving: Vec::new(),
            copies_in_flight: false,
            events: Vec::new(),
            ended_streams: Vec::new(),
            clock: 0,
        }
    }

    /// A buffer for work on `stream`, if a page has room for it as things are. If not, ask
    /// [`Manager::allocate`](super::Manager::allocate).
    #[inline]
    pub fn try_allocate(&mut self, bytes: u64, stream: u32) -> Option<Allocation> {
        if bytes > self.limits.max_page || self.config.strategy == Strategy::Dedicated {
            return None;
        }

        loop {
            if self.admits(bytes)
                && let Some((block, end)) = self.heap.find(self.padded(bytes), Some(stream), TRIES)
            {
                return Some(self.allocate_in(block, end, bytes));
            }
            if !self.free_oldest() {
                return None;
            }
        }
    }

    /// Frees a buffer that is not pinned, and that work up to `pending` may still touch.
    #[inline]
    pub fn free(&mut self, slot: Slot, pending: &[Use]) {
        if self.frees_later() {
            self.free_later(slot, pending);
        } else {
            self.free_now(slot, pending, 0);
        }
    }

    /// Carries out a free, since which buffers of `newer` bytes have been allocated.
    #[inline]
    pub(super) fn free_now(&mut self, slot: Slot, pending: &[Use], newer: u64) {
        let Entry {
            bytes,
            pins,
            moving,
            ..
        } = self.slots[slot];
        match self.slots.home(slot) {
            Home::Device(_) | Home::Host => self.count_free(slot, bytes, newer),
            Home::Unplaced => self.unplaced -= 1,
            Home::Vacant => panic!("a slot was freed twice"),
        }
        debug_assert!(pins == 0, "a pinned slot was freed");
        if moving {
            self.freed_while_moving
                .push((slot, Uses::from_slice(pending)));
        } else {
            self.vacate(slot, pending);
        }
    }

    #[inline]
    pub(super) fn count_free(&mut self, slot: Slot, bytes: u64, newer: u64) {
        self.usage.count_free(bytes, self.padded(bytes), newer);
        if self.config.record {
            self.events.push(Event::Free {
                buffer: slot.index() as u32,
            });
        }
    }

    /// Notes that a stream has finished its work up to a tick.
    pub fn advance(&mut self, to: Use) {
        self.heap.progress.advance(to);
    }

    /// Notes whether a stream may get more work. Each may, until this says otherwise.
    pub fn set_open(&mut self, stream: u32, open: bool) {
        self.ended_streams.retain(|&ended| ended != stream);
        if !open {
            self.ended_streams.push(stream);
        }
    }

    /// Where a buffer is, for work that is queued before the lock is released. This counts as a
    /// use. If the buffer is moving or spilled, ask
    /// [`Manager::make_resident`](super::Manager::make_resident).
    #[inline]
    pub fn locate(&mut self, slot: Slot) -> Option<Location> {
        self.clock += 1;
        let home = self.slots.home(slot);
        let entry = &mut self.slots[slot];
        entry.last_used = self.clock;
        match home {
            Home::Device(block) if !entry.moving => Some(self.heap.location(block)),
            _ => None,
        }
    }

    /// Keeps a buffer where [`Pool::locate`] has just found it, until as many calls of `unpin`.
    pub fn pin(&mut self, slot: Slot) {
        let home = self.slots.home(slot);
        let entry = &mut self.slots[slot];
        assert!(
            !entry.moving && matches!(home, Home::Device(_)),
            "pin follows locate"
        );
        self.usage.pinned_buffers += u64::from(entry.pins == 0);
        entry.pins += 1;
    }

    /// Undoes one `pin`.
    pub fn unpin(&mut self, slot: Slot) {
        let entry = &mut self.slots[slot];
        entry.pins = entry.pins.checked_sub(1).expect("unpin follows pin");
        self.usage.pinned_buffers -= u64::from(entry.pins == 0);
    }

    /// The figures as of now.
    #[inline]
    pub fn usage(&self) -> MemoryUsage {
        let mut usage = self.usage;
        for (slot, newer) in self.backlog.oldest_first() {
            usage.count_free(self.slots[slot].bytes, self.size_of(slot), newer);
        }
        usage.peak_live_bytes = usage.peak_live_bytes.max(usage.live_bytes);
        usage
    }

    /// Whether [`Manager::collect`](super::Manager::collect) may have something to do.
    #[inline]
    pub fn needs_collect(&self) -> bool {
        !self.events.is_empty()
            || !self.host_garbage.is_empty()
            || (self.config.strategy == Strategy::Dedicated && self.heap.may_have_empty_pages())
    }

    /// The size of a buffer's block. An empty buffer has one too, so that it can be bound.
    #[inline]
    pub(super) fn padded(&self, bytes: u64) -> u64 {
        (bytes.saturating_sub(1) | (self.limits.alignment - 1)) + 1
    }

    /// The size of a buffer's block, by its slot.
    pub(super) fn size_of(&self, slot: Slot) -> u64 {
        self.padded(self.slots[slot].bytes)
    }

    /// Whether one more buffer may exist. With spill off, buffers are on the host only during a
    /// relocation or after a failed one, and their room is kept for them.
    #[inline]
    pub(super) fn admits(&self, bytes: u64) -> bool {
        let MemoryUsage {
            live_bytes,
            padding_bytes,
            live_buffers,
            budget_bytes,
            ..
        } = self.usage;
        let limit = budget_bytes.saturating_add(self.config.spill_limit.unwrap_or(0));
        live_buffers < MAX_BUFFERS
            && live_bytes + padding_bytes + self.padded(bytes) <= limit.min(4 * MAX_BYTES)
    }

    #[inline]
    pub(super) fn allocate_in(&mut self, free: BlockId, end: End, bytes: u64) -> Allocation {
        let size = self.padded(bytes);
        self.clock += 1;
        let slot = self.slots.insert(Entry {
            bytes,
            last_used: self.clock,
            pins: 0,
            moving: false,
        });
        let block = self.heap.cut(free, size, end, State::Used(slot));
        self.slots.set_home(slot, Home::Device(block));
        self.resident += size;
        let usage = &mut self.usage;
        usage.live_bytes += bytes;
        usage.padding_bytes += size - bytes;
        usage.live_buffers += 1;
        self.backlog.allocated = self.backlog.allocated.wrapping_add(bytes);
        usage.allocations += 1;
        usage.allocated_bytes = usage.allocated_bytes.saturating_add(bytes);
        if self.config.record {
            self.events.push(Event::Allocate {
                buffer: slot.index() as u32,
                bytes,
            });
        }
        Allocation {
            slot,
            after: self.heap.take_uses(block),
        }
    }

    #[inline]
    pub(super) fn vacate(&mut self, slot: Slot, pending: &[Use]) {
        self.leave_home(slot, pending);
        self.slots.set_home(slot, Home::Vacant);
    }

    #[inline]
    pub(super) fn leave_home(&mut self, slot: Slot, pending: &[Use]) {
        match self.slots.home(slot) {
            Home::Device(block) => {
                self.resident -= self.size_of(slot);
                self.heap.release(block, pending);
            }
            Home::Host => self.leave_host(slot),
            Home::Unplaced | Home::Vacant => {}
        }
    }

    pub(super) fn leave_host(&mut self, slot: Slot) {
        self.host_garbage.extend(self.on_host.remove(&slot));
        self.usage.spilled_bytes -= self.slots[slot].bytes;
        self.usage.spilled_buffers -= 1;
    }

    /// Takes in a page that was asked for as `bytes`, and returns its one free block.
    pub(super) fn add_page(&mut self, page: Page, bytes: u64) -> BlockId {
        let size = self.padded(bytes);
        let usage = &mut self.usage;
        usage.pages += 1;
        usage.page_allocations += 1;
        usage.reserved_bytes += size;
        usage.peak_reserved_bytes = usage.peak_reserved_bytes.max(usage.reserved_bytes);
        self.heap.add_page(page, size)
    }

    /// Takes pages that the heap has removed off the books.
    pub(super) fn write_off(&mut self, removed: Vec<PageEntry>) -> Vec<Page> {
        self.usage.pages -= removed.len() as u64;
        self.usage.reserved_bytes -= removed.iter().map(|entry| entry.size).sum::<u64>();
        removed.into_iter().map(|entry| entry.page).collect()
    }

    /// The pages and the host memory that nothing needs any more.
    pub(super) fn take_garbage(&mut self) -> (Vec<Page>, Vec<Page>) {
        if self.copies_in_flight {
            return Default::default();
        }
        let pages = match self.config.strategy {
            Strategy::Pooled => Vec::new(),
            Strategy::Dedicated => self.heap.remove_idle_pages(),
        };
        (
            self.write_off(pages),
            core::mem::take(&mut self.host_garbage),
        )
    }

    /// Gives up all pages and all host memory. Buffers that remain can only be freed.
    pub(super) fn take_everything(&mut self) -> (Vec<Page>, Vec<Page>) {
        self.flush_backlog();
        let slots: Vec<_> = self.slots.iter().map(|(slot, _)| slot).collect();
        for slot in slots {
            if let Home::Device(_) = self.slots.home(slot) {
                self.slots.set_home(slot, Home::Host);
                self.usage.spilled_bytes += self.slots[slot].bytes;
                self.usage.spilled_buffers += 1;
            }
        }
        self.resident = 0;
        self.usage.budget_bytes = 0;
        let ids: Vec<_> = self.heap.pages().map(|(id, _)| id).collect();
        let pages = ids
            .into_iter()
            .map(|id| self.heap.remove_page(id))
            .collect();
        self.host_garbage
            .extend(self.on_host.drain().map(|(_, page)| page));
        (
            self.write_off(pages),
            core::mem::take(&mut self.host_garbage),
        )
    }
}
