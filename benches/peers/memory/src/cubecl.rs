//! CubeCL's memory manager in its default configuration, driven as its server drives it: relocate
//! when it asks, and after a refusal relocate, clean up and try once more.

use std::collections::HashMap;
use std::sync::Arc;

use cubecl_ir::MemoryDeviceProperties;
use cubecl_server::logging::ServerLogger;
use cubecl_server::memory_management::relocation::{CopyQueue, RelocationReason, StorageCopy};
use cubecl_server::memory_management::{
    Cleanup, ErrorGraph, ManagedMemoryHandle, MemoryConfiguration, MemoryManagement,
    MemoryManagementOptions, PageUpdate,
};
use cubecl_server::server::{IoError, ServerError};
use cubecl_server::storage::{ComputeStorage, StorageHandle, StorageId, StorageUtilization};

use crate::allocators::{ALIGNMENT, Allocator};

const PAGE_GRANULARITY: u64 = 2 << 20;

/// The device that stands for "no budget".
const ROOMY: u64 = 80 << 30;

pub struct CubeCl {
    memory: MemoryManagement<Counting>,
    failures: ErrorGraph,
}

impl CubeCl {
    fn reserve(&mut self, bytes: u64) -> Result<ManagedMemoryHandle, IoError> {
        self.memory
            .reserve(bytes, PageUpdate::Allow, &mut self.failures)
    }

    fn relocate(&mut self, reason: RelocationReason) {
        if self.memory.has_outdated() {
            self.memory
                .relocate(&mut NoCopies, reason, &mut self.failures);
        }
    }
}

impl Allocator for CubeCl {
    type Buffer = ManagedMemoryHandle;

    fn new(capacity: Option<u64>, _: usize) -> Self {
        let capacity = capacity.unwrap_or(ROOMY);
        // The largest page is the whole device, so that no buffer is refused for its size.
        let properties = MemoryDeviceProperties::new(capacity, ALIGNMENT).with_max_memory(capacity);
        let memory = MemoryManagement::from_configuration(
            Counting {
                capacity,
                pages: HashMap::new(),
                reserved: 0,
                peak: 0,
            },
            &properties,
            MemoryConfiguration::default(),
            Arc::new(ServerLogger::default()),
            MemoryManagementOptions::new("peer"),
        );
        Self {
            memory,
            failures: ErrorGraph::default(),
        }
    }

    fn allocate(&mut self, bytes: u64) -> Option<ManagedMemoryHandle> {
        if let Some(reason) = self
            .memory
            .relocation_need()
            .reason(|| self.memory.bytes_allocated())
        {
            self.relocate(reason);
        }
        match self.reserve(bytes) {
            Ok(handle) => return Some(handle),
            Err(IoError::PageSizesExhausted { .. }) => self.relocate(RelocationReason::ArenaFull),
            Err(_) => {
                self.relocate(RelocationReason::Explicit);
                self.memory.cleanup(Cleanup::Explicit, &mut self.failures);
            }
        }
        self.reserve(bytes).ok()
    }

    fn free(&mut self, handle: ManagedMemoryHandle) {
        drop(handle);
    }

    fn peak_reserved(&mut self) -> Option<u64> {
        Some(self.memory.storage().peak)
    }
}

struct Counting {
    capacity: u64,
    pages: HashMap<StorageId, u64>,
    reserved: u64,
    peak: u64,
}

impl ComputeStorage for Counting {
    type Resource = ();

    fn alignment(&self) -> usize {
        ALIGNMENT as usize
    }

    fn get(&mut self, _: &StorageHandle) -> Result<(), IoError> {
        Ok(())
    }

    fn alloc(&mut self, size: u64) -> Result<StorageHandle, IoError> {
        let rounded = size.next_multiple_of(PAGE_GRANULARITY);
        if self.reserved + rounded > self.capacity {
            return Err(IoError::OutOfMemory {
                size,
                backtrace: Default::default(),
            });
        }
        let id = StorageId::new();
        self.pages.insert(id, rounded);
        self.reserved += rounded;
        self.peak = self.peak.max(self.reserved);
        Ok(StorageHandle::new(
            id,
            StorageUtilization { offset: 0, size },
        ))
    }

    fn dealloc(&mut self, id: StorageId) {
        self.reserved -= self.pages.remove(&id).unwrap_or(0);
    }

    fn flush(&mut self) {}

    fn bytes_allocated(&self) -> u64 {
        self.reserved
    }
}

struct NoCopies;

impl CopyQueue<Counting> for NoCopies {
    fn wait_device(&mut self) -> Result<(), ServerError> {
        Ok(())
    }

    fn copy(&mut self, _: &mut Counting, _: &StorageCopy) -> Result<(), IoError> {
        Ok(())
    }

    fn wait_copies(&mut self) -> Result<(), ServerError> {
        Ok(())
    }
}
