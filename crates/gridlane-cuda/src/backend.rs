//! The device, as the server sees it.

use std::any::Any;
use std::sync::Arc;

use gridlane_ir::Kernel;
use gridlane_lower::{Capabilities, Lowered, Variant};
use gridlane_runtime::backend::{
    Backend, Batch, Clock, Compiled, DeviceKind, DeviceProperties, Factor, Fence, MatrixShape,
    Native, Page, PeerLink, QueueId, Span, Storage, StorageError, StorageLimits, Waiting,
};
use gridlane_runtime::bundle::Bundle;
use gridlane_runtime::{Error, Language, Result, Settings, Source};

use crate::PLANE_DIM;
use crate::binaries::{Binaries, FAMILY};
use crate::driver::{self, Attribute, Context, Driver};
use crate::nvrtc::OLDEST_ARCHITECTURE;
use crate::peer::Link;
use crate::program::{self, Compiler};
use crate::queue::Queues;

/// Of the shared memory that the hardware has, this much is kept for padding between arrays.
const SHARED_PADDING: u64 = 256;
/// Of the memory that is free at the start, a sixteenth, and at most this, is left to the driver,
/// which takes room for code and for local arrays later.
const MOST_HEADROOM: u64 = 512 << 20;
/// A cache line.
const ROW_ALIGNMENT: u64 = 128;
/// A batch costs an event, which is a microsecond or two.
const SUBMIT_INTERVAL: std::time::Duration = std::time::Duration::from_micros(30);

/// How many GPUs NVIDIA's driver reports; 0 if it is missing or does not start.
pub fn device_count() -> usize {
    driver::load().map_or(0, |driver| driver.devices)
}

/// The GPUs of the first one's architecture. It makes no context, which would take memory on each,
/// and in exclusive mode keep other processes out.
pub fn devices_like_the_first() -> Vec<usize> {
    let Ok(driver) = driver::load() else {
        return Vec::new();
    };
    let kind = |index| {
        [
            Attribute::MajorCapability,
            Attribute::MinorCapability,
            Attribute::IsIntegrated,
        ]
        .map(|attribute| driver.attribute(index, attribute).ok())
    };
    let all = 0..driver.devices;
    all.filter(|&index| kind(index) == kind(0)).collect()
}

/// The instructions that `matrix.cuh` uses for this compute capability, times ten.
fn matrix_shapes(gpu: u32) -> Vec<MatrixShape> {
    let shapes: &[_] = match gpu {
        80.. => &[
            (Factor::F16, [16, 8, 16]),
            (Factor::BF16, [16, 8, 16]),
            (Factor::Tf32, [16, 8, 8]),
            (Factor::I8, [16, 8, 32]),
        ],
        75.. => &[(Factor::F16, [16, 8, 8]), (Factor::I8, [8, 8, 16])],
        _ => &[],
    };
    shapes
        .iter()
        .map(|&(factor, sizes)| MatrixShape::new(factor, sizes))
        .collect()
}

pub(crate) fn properties(
    mut properties: DeviceProperties,
    gpu: u32,
    multiprocessors: u32,
    shared_bytes: u64,
) -> DeviceProperties {
    properties.kind = DeviceKind::Gpu;
    properties.plane_dim = PLANE_DIM;
    properties.compute_units = multiprocessors;
    properties.max_shared_bytes = shared_bytes.saturating_sub(SHARED_PADDING);
    properties.matrix_shapes = matrix_shapes(gpu);
    properties.host_addressable = false;
    properties.clock = Clock::Device;
    properties.row_alignment = ROW_ALIGNMENT;
    properties.submit_interval = SUBMIT_INTERVAL;
    properties
}

/// One NVIDIA GPU, for `Client::from_backend`.
pub struct CudaBackend {
    // First, so that all work has ended before anything else is freed.
    queues: Queues,
    compiler: Compiler,
    pages: Pages,
    properties: DeviceProperties,
}

impl CudaBackend {
    /// Opens the GPU with this index in the driver's order.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if the driver, that GPU or a fitting NVRTC is missing.
    pub fn open(index: usize, settings: &Settings) -> Result<Self> {
        let id = format!("cuda:{index}");
        let driver = driver::load().map_err(|reason| Error::unavailable(&id, reason))?;
        let bundle = Bundle::open(settings, FAMILY)?;
        let opened = Self::start(driver, &id, index, settings, bundle);
        let backend = opened.map_err(|reason| Error::unavailable(&id, reason))?;
        match settings.plane_dim {
            Some(units) if units != PLANE_DIM => Err(Error::setting(
                "GRIDLANE_PLANE_DIM",
                units,
                "only 32 on CUDA",
            )),
            _ => Ok(backend),
        }
    }

    fn start(
        driver: Driver,
        id: &str,
        index: usize,
        settings: &Settings,
        bundle: Option<Bundle>,
    ) -> Result<Self, String> {
        if index >= driver.devices {
            return Err(format!(
                "the driver reports {} GPUs; `gridlane devices` lists their ids",
                driver.devices
            ));
        }
        let context = Context::retain(driver, index).map_err(|failure| failure.to_string())?;
        let attribute = |attribute| {
            context
                .attribute(attribute)
                .map_err(|failure| failure.to_string())
        };
        let name = context.name().map_err(|failure| failure.to_string())?;
        let (major, minor) = (
            attribute(Attribute::MajorCapability)?,
            attribute(Attribute::MinorCapability)?,
        );
        let gpu = major * 10 + minor;
        if gpu < OLDEST_ARCHITECTURE {
            return Err(format!(
                "{name} has compute capability {major}.{minor}, and 7.0 (Volta) is the least; use it through `wgpu`"
            ));
        }
        let binaries = Binaries::new(Arc::clone(&context), settings, bundle, driver.version, gpu);
        let engine = binaries.engine()?;
        let max_shared_bytes = u64::from(attribute(Attribute::MostSharedBytes)?);
        let queues = Queues::new(&context).map_err(|error| error.to_string())?;
        let free = context
            .with(|bound| bound.free_bytes())
            .map_err(|error| error.to_string())?;
        let capacity = free - (free / 16).min(MOST_HEADROOM);

        let (named, multiprocessors) = (
            DeviceProperties::new(id, name, engine),
            attribute(Attribute::Multiprocessors)?,
        );
        let mut properties = properties(named, gpu, multiprocessors, max_shared_bytes);
        properties.own_memory = attribute(Attribute::IsIntegrated)? == 0;
        let keeps_listings = settings.dump.is_some();
        let compiler = Compiler {
            context: Arc::clone(&context),
            binaries,
            max_shared_bytes,
            keeps_listings,
            unloading: Arc::default(),
        };
        Ok(Self {
            queues,
            compiler,
            pages: Pages { context, capacity },
            properties,
        })
    }
}

// SAFETY: `queue` keeps the rules of order, and `emit` and the launch proofs keep checked kernels within
// their bindings.
unsafe impl Backend for CudaBackend {
    fn properties(&self) -> &DeviceProperties {
        &self.properties
    }

    fn storage(&self) -> &dyn Storage {
        &self.pages
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Compiled>> {
        self.compile_variant(Lowered::new(kernel, &crate::CAPABILITIES)?.general())
    }

    fn capabilities(&self) -> Option<Capabilities> {
        Some(crate::CAPABILITIES)
    }

    fn compile_variant(&self, variant: Variant) -> Result<Arc<dyn Compiled>> {
        Ok(Arc::new(self.compiler.variant(variant)?))
    }

    fn compile_source(&self, source: &Source) -> Result<Arc<dyn Compiled>> {
        if source.language != Language::Cuda {
            return Err(source.wrong_device(&self.properties));
        }
        Ok(Arc::new(self.compiler.source(source)?))
    }

    unsafe fn submit(&self, batch: Arc<Batch>) {
        // SAFETY: the caller's promise.
        unsafe { self.queues.submit(batch) };
    }

    fn completed(&self, queue: QueueId) -> u64 {
        self.queues.completed(queue)
    }

    fn wait(&self, fence: Fence, waiting: Waiting) -> Result<()> {
        self.queues.wait(fence, waiting);
        Ok(())
    }

    fn wait_for_outside_work(&self) -> Result<()> {
        match self.pages.context.with(|bound| bound.synchronize()) {
            // Nothing runs on a lost device.
            Err(Error::DeviceLost(_)) => Ok(()),
            other => other,
        }
    }

    fn peer_link<'a>(&'a self, peer: &'a dyn Backend) -> Option<Box<dyn PeerLink + 'a>> {
        let peer: &Self = (peer as &dyn Any).downcast_ref()?;
        Some(Box::new(Link::open(
            &peer.pages.context,
            &self.pages.context,
        )?))
    }

    fn native(&self, span: Span) -> Native {
        Native::Address(program::address(span))
    }
}

/// Device memory. A page's handle is its address.
struct Pages {
    context: Arc<Context>,
    capacity: u64,
}

impl Storage for Pages {
    fn limits(&self) -> StorageLimits {
        StorageLimits::new(self.capacity)
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        // An atomic on a byte works on the whole word that holds it.
        let whole_words = usize::try_from(bytes)
            .ok()
            .and_then(|bytes| bytes.checked_next_multiple_of(4));
        let whole_words = whole_words.ok_or(StorageError::OutOfMemory)?;
        let found = self
            .context
            .with(|bound| match bound.allocate(whole_words) {
                Err(failure) if failure.is_out_of_memory() => Ok(None),
                other => other.map(Some),
            });
        match found {
            Ok(address) => address
                .map(|address| Page::new(address, bytes))
                .ok_or(StorageError::OutOfMemory),
            Err(Error::DeviceLost(cause)) => Err(StorageError::Lost(cause)),
            Err(Error::Device(cause)) => Err(StorageError::Failed(cause)),
            Err(error) => Err(StorageError::Failed(error.to_string())),
        }
    }

    unsafe fn free(&self, page: Page) {
        // SAFETY: the caller's promise.
        self.context
            .release(|bound| unsafe { bound.free(page.handle()) });
    }
}
