//! The server's view of a wgpu device.

use std::sync::Arc;
use std::task::{Poll, Waker};

use gridlane_ir::Kernel;
use gridlane_lower::{Capabilities, Lowered, Variant};
use gridlane_runtime::backend::{
    Backend, Batch, Compiled, Fence, Native, QueueId, Span, Storage, Waiting,
};
use gridlane_runtime::process::exit;
use gridlane_runtime::{DeviceProperties, Error, Result, Settings};

use crate::adapter::{self, Demands};
use crate::exit::Visit;
use crate::gpu::{Failure, Gpu};
use crate::pages::Pages;
use crate::program::Program;
use crate::promise::no_memory;
use crate::queue::Queue;
use crate::tasks::IS_BROWSER;

/// The object in a [`Native`].
pub struct Lent {
    /// The buffer that holds the bytes.
    pub page: wgpu::Buffer,
    /// How many they are.
    pub bytes: u64,
}

/// Lets a browser's event loop run until a poll is ready.
type Suspend = fn(&dyn Fn(&Waker) -> Poll<()>);

/// A wgpu device, with its one queue.
pub struct WgpuBackend {
    queue: Queue,
    pages: Arc<Pages>,
    gpu: Arc<Gpu>,
    properties: DeviceProperties,
    capabilities: Capabilities,
    keeps_listings: bool,
    suspend: Option<Suspend>,
}

impl WgpuBackend {
    /// Opens a device of its own on the adapter with this index.
    pub fn open(index: usize, settings: &Settings) -> Result<Self> {
        let id = format!("wgpu:{index}");
        let _visit = Visit::start_loading().map_err(|refusal| Error::unavailable(&id, refusal))?;
        let (device, queue) = adapter::request_device(index, Demands::Most)?;
        let backend = Self::new(
            id,
            (device, queue),
            &adapter::matrix_products(index),
            settings,
        )?;
        backend.gpu.listen_for_loss();
        Ok(backend)
    }

    /// Opens a device of its own on the adapter that a browser offers.
    #[cfg(target_family = "wasm")]
    pub async fn open_in_browser(demands: Demands, settings: &Settings) -> Result<Self> {
        let backend = Self::new(
            "wgpu:0".to_owned(),
            adapter::request_in_browser(demands).await?,
            &[],
            settings,
        )?;
        backend.gpu.listen_for_loss();
        Ok(backend)
    }

    /// Lets a program's own calls block in a browser, so that the same tests can run there. The runtime still waits
    /// for nothing.
    #[must_use]
    pub fn suspending(mut self, suspend: Suspend) -> Self {
        self.suspend = Some(suspend);
        self
    }

    /// Works on an application's device and its queue, whose handlers it leaves alone.
    pub fn share(device: wgpu::Device, queue: wgpu::Queue, settings: &Settings) -> Result<Self> {
        Self::new("wgpu".to_owned(), (device, queue), &[], settings)
    }

    /// Makes every launch run the shader that suits any launch, so that tests can reach it.
    #[must_use]
    pub fn without_specialising(mut self) -> Self {
        self.capabilities.specialises = false;
        self
    }

    /// Has the GPU confirm each submission as it must on Metal, so that tests can reach that code.
    pub fn confirming(mut self) -> Result<Self> {
        let _visit = Visit::start();
        self.queue = Queue::start(&self.gpu, &self.pages, self.properties.clone(), true)?;
        Ok(self)
    }

    fn new(
        id: String,
        (device, queue): (wgpu::Device, wgpu::Queue),
        products: &[wgpu::CooperativeMatrixProperties],
        settings: &Settings,
    ) -> Result<Self> {
        settings.validate()?;
        let _visit = Visit::start_loading().map_err(|refusal| Error::unavailable(&id, refusal))?;
        let target = adapter::target(&device, products, settings)?;
        let properties = adapter::properties(id, &device, &target);
        let gpu = Arc::new(Gpu::new(device, queue, target));
        let pages = Arc::new(Pages::new(Arc::clone(&gpu)));
        // These report a submission that failed as the loss of the device.
        let api = gpu.device.adapter_info().backend;
        let confirms = !matches!(
            api,
            wgpu::Backend::Vulkan | wgpu::Backend::Dx12 | wgpu::Backend::BrowserWebGpu
        );
        let queue = Queue::start(&gpu, &pages, properties.clone(), confirms)?;
        let capabilities = Capabilities {
            buffer_alignment: gpu.binding_alignment(),
            ..target.capabilities()
        };
        Ok(Self {
            queue,
            pages,
            gpu,
            properties,
            capabilities,
            keeps_listings: settings.dump.is_some(),
            suspend: None,
        })
    }
}

// SAFETY: `Queue` keeps the rules for batches and fences, and the device reaches host memory only
// through staging buffers. A unit that fails a check writes nothing more, and wgpu keeps its loads
// inside their bindings.
unsafe impl Backend for WgpuBackend {
    fn properties(&self) -> &DeviceProperties {
        &self.properties
    }

    fn storage(&self) -> &dyn Storage {
        &*self.pages
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Compiled>> {
        self.compile_variant(Lowered::new(kernel, &self.capabilities)?.general())
    }

    fn capabilities(&self) -> Option<Capabilities> {
        Some(self.capabilities)
    }

    fn compile_variant(&self, variant: Variant) -> Result<Arc<dyn Compiled>> {
        let _visit = Visit::start_anew().map_err(Failure::from)?;
        Ok(Arc::new(Program::new(
            &self.gpu,
            variant,
            self.keeps_listings,
        )?))
    }

    /// It would need naga, which is large for a page.
    fn takes_wgsl(&self) -> bool {
        !IS_BROWSER
    }

    #[cfg(not(target_family = "wasm"))]
    fn compile_source(&self, source: &gridlane_runtime::Source) -> Result<Arc<dyn Compiled>> {
        if source.language != gridlane_runtime::Language::Wgsl {
            return Err(source.wrong_device(&self.properties));
        }
        let _visit = Visit::start().map_err(Failure::from)?;
        Ok(Arc::new(crate::source::SourceProgram::new(
            &self.gpu, source,
        )?))
    }

    unsafe fn submit(&self, batch: Arc<Batch>) {
        exit::watch_this_thread();
        self.queue.submit(batch);
    }

    fn completed(&self, _: QueueId) -> u64 {
        self.queue.timeline().passed()
    }

    fn may_wait(&self, waiting: Waiting) -> bool {
        !IS_BROWSER || (waiting == Waiting::MayWork && self.suspend.is_some())
    }

    /// Elsewhere the finisher is a thread that others wait for, and must not run their wakers.
    fn poll(&self, fence: Fence, waker: &Waker) -> Option<Poll<()>> {
        IS_BROWSER.then(|| self.queue.timeline().poll(fence.tick, waker))
    }

    fn wait(&self, fence: Fence, _: Waiting) -> Result<()> {
        let timeline = self.queue.timeline();
        match self.suspend {
            Some(suspend) => suspend(&|waker| timeline.poll(fence.tick, waker)),
            None => exit::while_drivers_run(|| timeline.wait(fence.tick)),
        }
        Ok(())
    }

    // An application's passes need no `wait_for_outside_work`: they are on the same queue as the
    // copies of a relocation, and wgpu keeps a freed page alive for as long as they use it.

    fn native(&self, span: Span) -> Native {
        let (page, bytes) = (self.pages.buffer(span.page.handle()), span.bytes);
        Native::Object(Box::new(Lent { page, bytes }), span.offset)
    }

    fn check_native(&self, span: Span) -> Result<()> {
        match IS_BROWSER && self.pages.is_promised(span.page) {
            true => self.gpu.check().map_err(Error::from).and(Err(no_memory())),
            false => Ok(()),
        }
    }
}
