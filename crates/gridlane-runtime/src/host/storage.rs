//! The host's memory as a device's: a page's handle is its address.

use std::alloc::{self, Layout};
use std::ptr;
use std::sync::Arc;

use super::engine::Contents;
use super::pages::Pages;
use crate::Settings;
use crate::backend::{
    CopyQueue, Page, Place, Storage, StorageError, StorageLimits, Transfer, WithinPage,
};
use crate::memory::headroom::{self, Need};
use crate::process::room::Share;

/// A multiple of every system's page size, and small enough for small budgets.
const PAGE_GRANULARITY: u64 = 64 << 10;
const ALIGNMENT: u64 = crate::element::MAX_ALIGNMENT as u64;

pub(super) fn address(page: Page, offset: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut((page.handle() + offset) as usize)
}

/// Other sizes than the pool's are one buffer each. They come from the allocator, where Valgrind sees their ends.
fn exact_layout(bytes: u64) -> Result<Option<Layout>, StorageError> {
    if bytes.is_multiple_of(PAGE_GRANULARITY) {
        return Ok(None);
    }
    // A program may read the whole word that holds the last byte.
    let layout = usize::try_from(bytes)
        .ok()
        .and_then(|bytes| bytes.checked_next_multiple_of(4))
        .and_then(|bytes| Layout::from_size_align(bytes, ALIGNMENT as usize).ok());
    layout.map(Some).ok_or(StorageError::OutOfMemory)
}

pub(super) struct HostStorage {
    pub(super) contents: Option<Arc<dyn Contents>>,
    page: Need,
    share: Share,
}

impl HostStorage {
    pub(super) fn new(contents: Option<Arc<dyn Contents>>, settings: &Settings) -> Self {
        let page = match settings.memory_budget {
            Some(_) => Need::BudgetedPage,
            None => Need::Page,
        };
        Self {
            contents,
            page,
            share: Share::default(),
        }
    }
}

fn allocate(need: Need, bytes: u64) -> Result<Page, StorageError> {
    let layout = exact_layout(bytes)?;
    let start = headroom::grant(need, bytes, || match layout {
        // SAFETY: the size is not 0, which is a multiple of everything.
        Some(layout) => unsafe { alloc::alloc_zeroed(layout) },
        None => Pages::new(bytes).map_or(ptr::null_mut(), Pages::into_raw),
    });
    let start = start.ok_or(StorageError::OutOfMemory)?;
    Ok(Page::new(start.expose_provenance() as u64, bytes))
}

impl Storage for HostStorage {
    fn limits(&self) -> StorageLimits {
        let capacity = headroom::capacity();
        StorageLimits {
            alignment: ALIGNMENT,
            page_granularity: PAGE_GRANULARITY,
            max_page: isize::MAX as u64,
            ..StorageLimits::new(capacity)
        }
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        if !self.share.admits(bytes) {
            return Err(StorageError::OutOfMemory);
        }
        allocate(self.page, bytes).inspect(|_| self.share.add(bytes))
    }

    unsafe fn free(&self, page: Page) {
        self.share.remove(page.bytes());
        // SAFETY: `allocate` gets its memory as `allocate_host` does, and the caller's promises are the same.
        unsafe { self.free_host(page) }
    }

    fn allocate_host(&self, bytes: u64) -> Result<Page, StorageError> {
        allocate(Need::Copy, bytes)
    }

    unsafe fn free_host(&self, page: Page) {
        let start = address(page, 0);
        headroom::release(start);
        if let Some(contents) = &self.contents {
            contents.define(start.addr(), page.bytes() as usize);
        }
        // SAFETY: `allocate` made the same choice for this size, and the caller frees the page once.
        unsafe {
            match exact_layout(page.bytes()) {
                Ok(Some(layout)) => alloc::dealloc(start, layout),
                _ => drop(Pages::from_raw(start, page.bytes())),
            }
        }
    }
}

/// Moves buffers with `memmove`, at once.
pub(super) struct MoveQueue<'a>(pub(super) &'a HostStorage);

impl CopyQueue for MoveQueue<'_> {
    fn within_page(&self) -> WithinPage {
        WithinPage::Overlapping
    }

    /// The server has waited for every batch, and nothing else reaches unpinned memory.
    fn wait_for_device(&mut self) -> Result<(), StorageError> {
        Ok(())
    }

    unsafe fn copy(&mut self, transfer: Transfer) -> Result<(), StorageError> {
        let [from, to] = [transfer.from, transfer.to].map(|place| match place {
            Place::Device(location) => address(location.page, location.offset),
            Place::Host(page) => address(page, 0),
        });
        // SAFETY: the caller promises that both ends are allocated and otherwise unused.
        unsafe { ptr::copy(from, to, transfer.bytes as usize) };
        if let Some(contents) = &self.0.contents {
            contents.copy(from.addr(), to.addr(), transfer.bytes as usize);
        }
        Ok(())
    }

    fn wait_for_batch(&mut self) -> Result<(), StorageError> {
        Ok(())
    }
}
