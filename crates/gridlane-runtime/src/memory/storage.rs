//! All that the pool asks of a device: pages, and a queue that copies between them.

use alloc::alloc::{Layout, alloc, dealloc};
use alloc::string::String;

#[cfg(feature = "std")]
use super::headroom::{self, Need};

/// One allocation of a [`Storage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Page {
    handle: u64,
    bytes: u64,
}

impl Page {
    /// A page of `bytes` that its storage knows as `handle`: an address, or an index of its own.
    pub fn new(handle: u64, bytes: u64) -> Self {
        Self { handle, bytes }
    }

    /// What the storage knows this page as.
    pub fn handle(self) -> u64 {
        self.handle
    }

    /// The size that was asked for.
    pub fn bytes(self) -> u64 {
        self.bytes
    }
}

/// Where a buffer's first byte is on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// The page that holds the whole buffer.
    pub page: Page,
    /// Bytes from the start of the page.
    pub offset: u64,
}

impl Location {
    /// The byte `offset` bytes into `page`.
    pub fn new(page: Page, offset: u64) -> Self {
        Self { page, offset }
    }
}

/// The sizes that a [`Storage`] works in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StorageLimits {
    /// Bytes that the device has for buffers: the default budget.
    pub capacity: u64,
    /// Every buffer starts at a multiple of this power of two within its page.
    pub alignment: u64,
    /// Shared pages are multiples of this, itself a multiple of `alignment`.
    pub page_granularity: u64,
    /// The largest page, and so the largest buffer.
    pub max_page: u64,
}

impl StorageLimits {
    /// Buffers aligned to 256 bytes, in pages of any multiple of 2 MiB.
    pub fn new(capacity: u64) -> Self {
        Self {
            capacity,
            alignment: 256,
            page_granularity: 2 << 20,
            max_page: u64::MAX,
        }
    }
}

/// Why a [`Storage`] or a [`CopyQueue`] did not do as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// There is no room. The pool will make some, or ask for less.
    #[error("out of memory")]
    OutOfMemory,
    /// The device is gone, and so is all that was on it.
    #[error("{0}")]
    Lost(String),
    /// Anything else, in the device's words.
    #[error("{0}")]
    Failed(String),
}

/// Gives out a device's memory in pages. Never called under the server's lock.
pub trait Storage: Send + Sync {
    /// The sizes that this storage works in. Asked once.
    fn limits(&self) -> StorageLimits;

    /// A page of `bytes`, never 0, with arbitrary contents.
    ///
    /// Under [`Placement::Separate`](crate::Placement::Separate), `bytes` is one buffer's exact
    /// size, and not a multiple of anything.
    fn allocate(&self, bytes: u64) -> Result<Page, StorageError>;

    /// Gives a page back to the system.
    ///
    /// # Safety
    /// `page` came from this storage's `allocate`, is freed once, and no work still uses it.
    unsafe fn free(&self, page: Page);

    /// Host memory for one buffer that is spilled, or staged on its way to another place.
    /// By default it comes from the global allocator, and the handle is its address.
    fn allocate_host(&self, bytes: u64) -> Result<Page, StorageError> {
        let layout = host_layout(bytes).ok_or(StorageError::OutOfMemory)?;
        // SAFETY: `host_layout` never has size 0.
        let allocate = || unsafe { alloc(layout) };
        #[cfg(feature = "std")]
        let address = headroom::grant(Need::Copy, bytes, allocate);
        #[cfg(not(feature = "std"))]
        let address = Some(allocate()).filter(|it| !it.is_null());
        let address = address.ok_or(StorageError::OutOfMemory)?;
        Ok(Page::new(address.expose_provenance() as u64, bytes))
    }

    /// Frees host memory. Whoever overrides `allocate_host` overrides this too.
    ///
    /// # Safety
    /// `page` came from this storage's `allocate_host`, is freed once, and no copy still uses it.
    unsafe fn free_host(&self, page: Page) {
        if let Some(layout) = host_layout(page.bytes) {
            let address = core::ptr::with_exposed_provenance_mut(page.handle as usize);
            #[cfg(feature = "std")]
            headroom::release(address);
            // SAFETY: the caller promises that `allocate_host` gave this address for this layout.
            unsafe { dealloc(address, layout) };
        }
    }
}

fn host_layout(bytes: u64) -> Option<Layout> {
    Layout::from_size_align(usize::try_from(bytes.max(1)).ok()?, 64).ok()
}

/// One end of a [`Transfer`]. At most one end is on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Inside a page from [`Storage::allocate`].
    Device(Location),
    /// The start of memory from [`Storage::allocate_host`].
    Host(Page),
}

/// A copy of one whole buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// Where the bytes are.
    pub from: Place,
    /// Where they go.
    pub to: Place,
    /// The buffer's size rounded up to the alignment; in a dedicated page, its exact size. Never 0.
    pub bytes: u64,
}

impl Transfer {
    /// A copy of `bytes` from one place to another.
    pub fn new(from: Place, to: Place, bytes: u64) -> Self {
        Self { from, to, bytes }
    }
}

/// Which copies with both ends in one page a [`CopyQueue`] takes. Others go by way of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WithinPage {
    /// None, as on wgpu.
    Refused,
    /// Those whose ranges do not overlap, as on CUDA.
    Disjoint,
    /// Any, as `memmove` does. Such a queue has finished a copy when `copy` returns `Ok`, and has
    /// written nothing when it returns `Err`.
    Overlapping,
}

/// Moves buffers for relocation and spill. Never called under the server's lock, and used by one
/// thread at a time.
pub trait CopyQueue {
    /// Which copies inside one page this queue takes.
    fn within_page(&self) -> WithinPage;

    /// Blocks until all work that was given a buffer's location before this call has ended: on
    /// every stream, outside the streams, and in earlier batches of copies, failed ones included.
    /// A kernel's own failure is no error here, since that kernel has ended.
    fn wait_for_device(&mut self) -> Result<(), StorageError>;

    /// Adds a copy to the batch. The copies of a batch may run in any order, or at once.
    ///
    /// # Safety
    /// Both ends lie inside live allocations of this device's storage, and nothing else writes
    /// the source or touches the target until `wait_for_batch` or `wait_for_device` succeeds.
    unsafe fn copy(&mut self, transfer: Transfer) -> Result<(), StorageError>;

    /// Submits the batch and blocks until all of it has landed.
    fn wait_for_batch(&mut self) -> Result<(), StorageError>;
}
