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
use crate::promise::Promise;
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
/// The most that is kept on the host for pages that a browser has refused.
const MAX_HELD_BYTES: u64 = 1 << 30;

/// A pipeline's number, and the page, offset and size of each of its buffer bindings.
pub(crate) type BindingKey = (u64, SmallVec<[[u64; 3]; 4]>);

#[derive(Default)]
struct Table {
    /// Handles are never reused.
    last_handle: u64,
    buffers: FxHashMap<u64, wgpu::Buffer>,
    promises: FxHashMap<u64, Promise>,
    /// The most bytes that a browser has given beside the headroom, since it last refused.
    granted: u64,
    groups: FxHashMap<BindingKey, wgpu::BindGroup>,
}

impl Table {
    /// A whole page with a new handle.
    fn next_page(&mut self, bytes: u64) -> Span {
        self.last_handle += 1;
        Span {
            page: Page::new(self.last_handle, bytes),
            offset: 0,
            bytes,
        }
    }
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
        Ok(self.adopt(self.create(bytes)?, bytes))
    }

    /// A whole new page, if a browser says that it has the memory.
    pub(crate) async fn add_confirmed(&self, bytes: u64) -> Result<Option<Span>, Failure> {
        Ok(self.request(bytes).await?.map(|it| self.adopt(it, bytes)))
    }

    fn adopt(&self, buffer: wgpu::Buffer, bytes: u64) -> Span {
        let mut table = self.table.lock();
        let span = table.next_page(bytes);
        table.buffers.insert(span.page.handle(), buffer);
        span
    }

    fn create(&self, bytes: u64) -> Result<wgpu::Buffer, Failure> {
        (self.gpu).buffer("gridlane page", bytes.next_multiple_of(PADDING), USAGE)
    }

    /// With no usage for drawing, wgpu frees it as soon as it is dropped.
    fn headroom(&self) -> Result<wgpu::Buffer, Failure> {
        (self.gpu).buffer("gridlane headroom", HEADROOM_BYTES, BufferUsages::STORAGE)
    }

    /// Others take memory too, so only holding the headroom meanwhile shows that it is there.
    fn add_with_headroom(&self, bytes: u64) -> Result<Span, Failure> {
        // A software adapter's memory is the process's own, and so is its compiler's.
        if self.gpu.target.is_software && !self.share.admits(bytes) {
            return Err(Failure::OutOfMemory);
        }
        let _headroom = Guarded::new(self.headroom()?);
        self.add(bytes)
    }

    /// Asks a browser for a page's buffer, and waits for its answer.
    async fn request(&self, bytes: u64) -> Result<Option<wgpu::Buffer>, Failure> {
        let (total, granted) = {
            let table = self.table.lock();
            let held: u64 = table.buffers.values().map(wgpu::Buffer::size).sum();
            (held + bytes, table.granted)
        };
        // Showing the headroom is slow, and relocation often takes back what it has just freed.
        let headroom = || (total > granted).then(|| self.headroom()).transpose();
        let ((headroom, buffer), verdicts) =
            (self.gpu).with_verdicts(|| (headroom(), self.create(bytes)));
        let (headroom, buffer, verdict) = (headroom?, buffer?, verdicts.hear().await);
        headroom.iter().for_each(wgpu::Buffer::destroy);
        self.table.lock().granted = verdict.as_ref().map_or(0, |()| granted.max(total));
        match verdict.inspect_err(|_| buffer.destroy()) {
            Err(Failure::OutOfMemory) => Ok(None),
            verdict => verdict.map(|()| Some(buffer)),
        }
    }

    pub(crate) fn is_promised(&self, page: Page) -> bool {
        self.table.lock().promises.contains_key(&page.handle())
    }

    /// Gives a promised page its buffer, if the browser has one, and gives up what must be written there.
    pub(crate) async fn fulfil(&self, page: Page) -> Result<Option<Promise>, Failure> {
        Ok(self.request(page.bytes()).await?.map(|buffer| {
            let mut table = self.table.lock();
            table.buffers.insert(page.handle(), buffer);
            std::mem::take(table.promises.entry(page.handle()).or_default())
        }))
    }

    /// Comes once that has been written, since the page may be lent from then on.
    pub(crate) fn end_promise(&self, page: Page) {
        self.table.lock().promises.remove(&page.handle());
    }

    /// The bytes, unless their page has a buffer.
    pub(crate) fn read_promised(&self, from: Span) -> Option<Vec<u8>> {
        let table = self.table.lock();
        let promise = table.promises.get(&from.page.handle())?;
        Some(promise.read(from.offset, from.bytes as usize))
    }

    /// Gives `None` if the page has a buffer, or the host has no room.
    pub(crate) fn write_promised(&self, from: &[u8], to: Span) -> Option<()> {
        let promises = &mut self.table.lock().promises;
        let held: u64 = promises.values().map(Promise::held_bytes).sum();
        (promises.get_mut(&to.page.handle())?).write(to.offset, from, MAX_HELD_BYTES - held)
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

impl From<Failure> for StorageError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::OutOfMemory => Self::OutOfMemory,
            Failure::Refused(reason) => Self::Failed(reason),
            Failure::Lost(reason) => Self::Lost(reason),
        }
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
        if IS_BROWSER {
            self.gpu.check()?;
            let mut table = self.table.lock();
            let page = table.next_page(bytes).page;
            table.promises.insert(page.handle(), Promise::default());
            return Ok(page);
        }
        let mut added = self.add_with_headroom(bytes);
        if matches!(added, Err(Failure::OutOfMemory)) {
            // wgpu holds every page, even one that was freed unused, until a later submission has
            // ended.
            let _ = self.gpu.attempt(|| self.gpu.queue.submit([]));
            added = (Visit::start().map_err(Failure::from))
                .and_then(|_visit| self.gpu.wait(None))
                .and_then(|()| self.add_with_headroom(bytes));
        }
        Ok(added.inspect(|_| self.share.add(bytes))?.page)
    }

    unsafe fn free(&self, page: Page) {
        if !IS_BROWSER {
            self.share.remove(page.bytes());
        } else if { self.table.lock().promises.remove(&page.handle()) }.is_none() {
            // Or it would stay until the next garbage collection.
            self.buffer(page.handle()).destroy();
        }
        self.remove(page);
    }
}
