//! A device that has no memory and runs nothing. It only keeps the kernels that it is asked to compile.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use gridlane::backend::{
    Backend, Batch, Compiled, DeviceProperties, Fence, Native, Page, QueueId, Span, Storage,
    StorageError, StorageLimits, Waiting,
};
use gridlane::{Client, Result, Settings};
use gridlane_ir::Kernel;
use gridlane_lower::{Capabilities, Variant};

const CAPACITY: u64 = 1 << 36;

/// The kernels that `work` launches on a device that takes them as they are.
pub fn kernels(
    device: DeviceProperties,
    settings: &Settings,
    work: fn(&Client) -> Result<()>,
) -> Result<Vec<Arc<Kernel>>> {
    Ok(run(device, None, settings, work)?.0)
}

/// The variants that it launches on one that uses the shared lowering.
#[cfg(any(feature = "cuda", feature = "wgpu"))]
pub fn variants(
    (device, target): (DeviceProperties, Capabilities),
    settings: &Settings,
    work: fn(&Client) -> Result<()>,
) -> Result<Vec<Variant>> {
    Ok(run(device, Some(target), settings, work)?.1)
}

fn run(
    mut properties: DeviceProperties,
    target: Option<Capabilities>,
    settings: &Settings,
    work: fn(&Client) -> Result<()>,
) -> Result<(Vec<Arc<Kernel>>, Vec<Variant>)> {
    (properties.queues, properties.host_addressable) = (1, false);
    let ((kernels, all_kernels), (variants, all_variants)) = (mpsc::channel(), mpsc::channel());
    let lister = Lister {
        properties,
        target,
        kernels,
        variants,
        completed: AtomicU64::new(0),
        pages: AtomicU64::new(0),
    };
    work(&Client::from_backend(
        lister,
        &Settings::default().with_fuse(settings.fuse).without_cache(),
    )?)?;
    Ok((
        all_kernels.try_iter().collect(),
        all_variants.try_iter().collect(),
    ))
}

struct Lister {
    properties: DeviceProperties,
    target: Option<Capabilities>,
    kernels: mpsc::Sender<Arc<Kernel>>,
    variants: mpsc::Sender<Variant>,
    completed: AtomicU64,
    pages: AtomicU64,
}

struct Listed;

impl Compiled for Listed {}

impl Storage for Lister {
    fn limits(&self) -> StorageLimits {
        StorageLimits::new(CAPACITY)
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        Ok(Page::new(self.pages.fetch_add(1, Ordering::Relaxed), bytes))
    }

    unsafe fn free(&self, _: Page) {}
}

// SAFETY: it touches no memory, and the work that it is given reads nothing back.
unsafe impl Backend for Lister {
    fn properties(&self) -> &DeviceProperties {
        &self.properties
    }

    fn storage(&self) -> &dyn Storage {
        self
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Compiled>> {
        self.kernels
            .send(Arc::clone(kernel))
            .expect("`run` listens until the work is done");
        Ok(Arc::new(Listed))
    }

    fn capabilities(&self) -> Option<Capabilities> {
        self.target
    }

    fn compile_variant(&self, variant: Variant) -> Result<Arc<dyn Compiled>> {
        self.variants
            .send(variant)
            .expect("`run` listens until the work is done");
        Ok(Arc::new(Listed))
    }

    unsafe fn submit(&self, batch: Arc<Batch>) {
        self.completed.store(batch.fence().tick, Ordering::Release);
    }

    fn completed(&self, _: QueueId) -> u64 {
        self.completed.load(Ordering::Acquire)
    }

    fn wait(&self, _: Fence, _: Waiting) -> Result<()> {
        Ok(())
    }

    fn native(&self, span: Span) -> Native {
        Native::Address(span.offset)
    }
}
