//! The device's pages, each one wgpu buffer, and the bind groups that point into them.

use std::sync::Arc;

use gridlane_runtime::backend::{Page, Span, Storage, StorageError, StorageLimits};
use gridlane_runtime::process::room::Share;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wgpu::BufferUsages;

use crate::adapter;
use crate::exit::{Guarded, Visit};
use crate::gpu::{Failure, Gpu};
use crate::tasks::IS_BROWSER;

/// Applications may draw from a page, too.
const USAGE: BufferUsages = BufferUsages::STORAGE
    .union(BufferUsages::COPY_SRC)
    .union(BufferUsages::COPY_DST)
    .union(BufferUsages::VERTEX)
    .union(BufferUsages::INDEX)
    .union(BufferUsages::INDIRECT);

/// Bindings and copies take whole words, so a buffer's last may reach past its page's bytes.
const PADDING: u64 = 16;
const MAX_BIND_GROUPS: usize = 4096;
/// What the pool must leave of the driver's memory. Relocation and spill need scratch and staging
/// just when the pool has been refused, and wgpu loses a device whose own staging is refused.
const HEADROOM_BYTES: u64 = 64 << 20;

/// A pipeline's number, and the page, offset and size of each of its buffer bindings.
pub(crate) type BindingKey = (u64, SmallVec<[[u64; 3]; 4]>);

#[derive(Default)]
struct Table {
    /// Handles are never reused.
    last_handle: u64,
    buffers: FxHashMap<u64, wgpu::Buffer>,
    groups: FxHashMap<BindingKey, wgpu::BindGroup>,
}

pub(crate) struct Pages {
    gpu: Arc<Gpu>,
    table: Guarded<Mutex<Table>>,
    share: Share,
}

impl Pages {
    pub(crate) fn new(gpu: Arc<Gpu>) -> Self {
        Self {
            gpu,
            table: Guarded::new(Mutex::default()),
            share: Share::default(),
        }
    }

    /// A whole new page.
    pub(crate) fn add(&self, bytes: u64) -> Result<Span, Failure> {
        let buffer = self
            .gpu
            .buffer("gridlane page", bytes.next_multiple_of(PADDING), USAGE)?;
        let mut table = self.table.lock();
        table.last_handle += 1;
        let handle = table.last_handle;
        table.buffers.insert(handle, buffer);
        Ok(Span {
            page: Page::new(handle, bytes),
            offset: 0,
            bytes,
        })
    }

    /// Others take memory too, so only holding the headroom meanwhile shows that it is there.
    fn add_with_headroom(&self, bytes: u64) -> Result<Span, Failure> {
        // A browser says only later whether it had the memory.
        if IS_BROWSER {
            return self.add(bytes);
        }
        // A software adapter's memory is the process's own, and so is its compiler's.
        if self.gpu.target.is_software && !self.share.admits(bytes) {
            return Err(Failure::OutOfMemory);
        }
        // With no usage for drawing, wgpu frees it as soon as it is dropped.
        let headroom = self
            .gpu
            .buffer("gridlane headroom", HEADROOM_BYTES, BufferUsages::STORAGE);
        let _headroom = Guarded::new(headroom?);
        self.add(bytes)
    }

    /// Forgets a page. wgpu frees it once no recorded work uses it.
    pub(crate) fn remove(&self, page: Page) {
        let mut table = self.table.lock();
        let buffer = table.buffers.remove(&page.handle());
        let binds_it =
            |key: &BindingKey, _: &mut _| key.1.iter().any(|view| view[0] == page.handle());
        let groups: Vec<_> = table.groups.extract_if(binds_it).collect();
        // Freeing can be slow, and the table is also read under the server's lock.
        drop(table);
        drop(Guarded::new((groups, buffer)));
    }

    pub(crate) fn buffer(&self, handle: u64) -> wgpu::Buffer {
        self.table.lock().buffers[&handle].clone()
    }

    /// The cached bind group with this key, or else the one that `create` makes.
    pub(crate) fn bind_group(
        &self,
        key: &BindingKey,
        create: impl FnOnce() -> Result<wgpu::BindGroup, Failure>,
    ) -> Result<wgpu::BindGroup, Failure> {
        if let Some(group) = self.table.lock().groups.get(key) {
            return Ok(group.clone());
        }
        let group = create()?;
        let mut table = self.table.lock();
        let stale =
            (table.groups.len() >= MAX_BIND_GROUPS).then(|| std::mem::take(&mut table.groups));
        table.groups.insert(key.clone(), group.clone());
        drop(table);
        drop(stale);
        Ok(group)
    }
}

impl Storage for Pages {
    fn limits(&self) -> StorageLimits {
        let capacity = Visit::start().map_or(0, |_visit| adapter::capacity(&self.gpu.device));
        let mut limits = StorageLimits::new(capacity);
        limits.max_page = self.gpu.max_buffer_bytes();
        limits.page_granularity = 64 << 10;
        limits
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        let mut added = self.add_with_headroom(bytes);
        if matches!(added, Err(Failure::OutOfMemory)) {
            // wgpu holds every page, even one that was freed unused, until a later submission has
            // ended.
            let _ = self.gpu.attempt(|| self.gpu.queue.submit([]));
            added = (Visit::start().map_err(Failure::from))
                .and_then(|_visit| self.gpu.wait(None))
                .and_then(|()| self.add_with_headroom(bytes));
        }
        added
            .map(|span| span.page)
            .inspect(|_| self.share.add(bytes))
            .map_err(|failure| match failure {
                Failure::OutOfMemory => StorageError::OutOfMemory,
                Failure::Refused(reason) => StorageError::Failed(reason),
                Failure::Lost(reason) => StorageError::Lost(reason),
            })
    }

    unsafe fn free(&self, page: Page) {
        self.share.remove(page.bytes());
        // Or it would stay until the next garbage collection.
        if IS_BROWSER {
            self.buffer(page.handle()).destroy();
        }
        self.remove(page);
    }
}
