//! The real pool and manager over a device that only counts.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use super::slots::Home;
use super::{
    Config, CopyQueue, Device, Manager, MemoryError, MemoryUsage, Page, Pool, Slot, Storage,
    StorageError, StorageLimits, Transfer, WithinPage,
};

/// Shows what a pool would do on a device with the given limits, without using any memory.
pub struct Simulator {
    manager: Manager,
    device: Counter,
}

impl Simulator {
    /// An empty pool on a device with `limits`.
    pub fn new(limits: StorageLimits, config: Config) -> Self {
        let pool = RefCell::new(Pool::new(limits, config));
        let storage = CountingStorage {
            limits,
            handles: AtomicU64::new(0),
        };
        Self {
            manager: Manager::default(),
            device: Counter { pool, storage },
        }
    }

    /// Allocates a buffer.
    #[inline]
    pub fn allocate(&mut self, bytes: u64) -> Result<Slot, MemoryError> {
        match self.device.pool.get_mut().try_allocate(bytes, 0) {
            Some(allocation) => Ok(allocation.slot),
            None => Ok(self.manager.allocate(&self.device, bytes, 0)?.slot),
        }
    }

    /// Uses a buffer for the last time, and frees it.
    #[inline]
    pub fn consume(&mut self, slot: Slot) -> Result<(), MemoryError> {
        // The use shows only if it brings the buffer back.
        let pool = self.device.pool.get_mut();
        if pool.usage.spilled_buffers > 0 && pool.slots.home(slot) == Home::Host {
            drop(self.manager.make_resident(&self.device, &[slot], 0)?);
        }
        self.free(slot);
        Ok(())
    }

    /// Frees a buffer.
    #[inline]
    pub fn free(&mut self, slot: Slot) {
        let pool = self.device.pool.get_mut();
        pool.free(slot, &[]);
        if pool.needs_collect() {
            self.manager.collect(&self.device);
        }
    }

    /// The pool's figures.
    #[inline]
    pub fn usage(&self) -> MemoryUsage {
        self.device.pool.borrow().usage()
    }

    /// Checks the pool's invariants.
    pub fn verify(&self) -> Result<(), String> {
        self.device.pool.borrow().verify()
    }
}

struct Counter {
    pool: RefCell<Pool>,
    storage: CountingStorage,
}

impl Device for Counter {
    fn with_pool<R>(&self, f: impl FnOnce(&mut Pool) -> R) -> R {
        f(&mut self.pool.borrow_mut())
    }

    fn storage(&self) -> &dyn Storage {
        &self.storage
    }

    fn with_copy_queue<R>(&self, f: impl FnOnce(&mut dyn CopyQueue) -> R) -> R {
        f(&mut NoCopies)
    }

    fn poll(&self) {}

    fn warn(&self, _: &str) {}
}

struct CountingStorage {
    limits: StorageLimits,
    handles: AtomicU64,
}

impl Storage for CountingStorage {
    fn limits(&self) -> StorageLimits {
        self.limits
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        Ok(Page::new(
            self.handles.fetch_add(1, Ordering::Relaxed),
            bytes,
        ))
    }

    unsafe fn free(&self, _: Page) {}

    fn allocate_host(&self, bytes: u64) -> Result<Page, StorageError> {
        self.allocate(bytes)
    }

    unsafe fn free_host(&self, _: Page) {}
}

struct NoCopies;

impl CopyQueue for NoCopies {
    fn within_page(&self) -> WithinPage {
        WithinPage::Disjoint
    }

    fn wait_for_device(&mut self) -> Result<(), StorageError> {
        Ok(())
    }

    unsafe fn copy(&mut self, _: Transfer) -> Result<(), StorageError> {
        Ok(())
    }

    fn wait_for_batch(&mut self) -> Result<(), StorageError> {
        Ok(())
    }
}
