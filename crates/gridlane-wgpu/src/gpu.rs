//! A wgpu device whose failures come back as values.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use gridlane_runtime::Error;
use gridlane_runtime::process::{Refusal, exit};
use parking_lot::Mutex;
use wgpu::ErrorFilter;

use crate::exit::{Guarded, Visit};
use crate::tasks::{IS_BROWSER, at_once};
use crate::wgsl::Target;

/// The widest cell of an array. Bindings are padded to a whole number of them.
pub(crate) const CELL_BYTES: u64 = 8;

pub(crate) const GONE: &str = "the browser has destroyed or reset it";

/// Why wgpu did not do as it was asked.
pub(crate) enum Failure {
    OutOfMemory,
    Refused(String),
    Lost(String),
}

impl Failure {
    pub(crate) fn in_compiling(self, kernel: &str) -> Error {
        match self {
            Self::Refused(reason) => Error::compile(kernel, reason),
            other => other.into(),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::OutOfMemory => {
                Self::Device("the driver is out of memory; lower GRIDLANE_MEMORY_BUDGET".to_owned())
            }
            Failure::Refused(reason) => Self::Device(reason),
            Failure::Lost(reason) => Self::DeviceLost(reason),
        }
    }
}

impl From<wgpu::Error> for Failure {
    fn from(error: wgpu::Error) -> Self {
        match error {
            wgpu::Error::OutOfMemory { .. } => Self::OutOfMemory,
            other => Self::Refused(other.to_string()),
        }
    }
}

/// What a browser has yet to say about some calls.
#[derive(Default)]
pub(crate) struct Verdicts(Vec<Pin<Box<dyn Future<Output = Option<wgpu::Error>> + Send>>>);

impl Verdicts {
    /// The first failure among them.
    pub(crate) async fn hear(self) -> Result<(), Failure> {
        for verdict in self.0 {
            verdict.await.map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}

pub(crate) struct Gpu {
    pub device: Guarded<wgpu::Device>,
    pub queue: Guarded<wgpu::Queue>,
    pub target: Target,
    pub limits: wgpu::Limits,
    lost: Arc<OnceLock<String>>,
    verdicts: Mutex<Verdicts>,
    /// Whether no application has a part in it.
    is_own: AtomicBool,
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // Or its memory would stay until the next garbage collection.
        if IS_BROWSER && *self.is_own.get_mut() {
            self.device.destroy();
        }
    }
}

impl Gpu {
    pub(crate) fn new(device: wgpu::Device, queue: wgpu::Queue, target: Target) -> Self {
        let limits = device.limits();
        Self {
            device: Guarded::new(device),
            queue: Guarded::new(queue),
            target,
            limits,
            lost: Arc::default(),
            verdicts: Mutex::default(),
            is_own: AtomicBool::new(false),
        }
    }

    /// Has wgpu say why the device was lost. It keeps one callback, so this is only for a device
    /// that no application has a part in.
    pub(crate) fn listen_for_loss(&self) {
        self.is_own.store(true, Ordering::Relaxed);
        let lost = Arc::clone(&self.lost);
        self.device
            .set_device_lost_callback(move |reason, message| {
                let _ = lost.set(if message.is_empty() {
                    format!("{reason:?}")
                } else {
                    message
                });
            });
    }

    /// Gives the device up for good. The first reason stands.
    pub(crate) fn lose(&self, reason: &str) -> Failure {
        Failure::Lost(self.lost.get_or_init(|| reason.to_owned()).clone())
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        self.lost
            .get()
            .map_or(Ok(()), |reason| Err(Failure::Lost(reason.clone())))
    }

    /// Calls wgpu, catching what it would otherwise panic over or hand to the application.
    /// `call` gives `None` if it sees a failure for itself. A browser's own failures come later, as [`Verdicts`].
    pub(crate) fn attempt<T>(&self, call: impl FnOnce() -> Option<T>) -> Result<T, Failure> {
        let _visit = Visit::start()?;
        self.check()?;
        let failure = match self.scoped(call) {
            Ok(Some(output)) => return Ok(output),
            // All that a browser refuses at once is a mapping that has gone.
            Ok(None) if IS_BROWSER => return Err(self.lose(GONE)),
            Ok(None) => Failure::Refused("wgpu refused an operation".to_owned()),
            Err(failure) => failure,
        };
        // wgpu reports the loss of a device to no scope, only what comes of it.
        if !IS_BROWSER && !matches!(self.scoped(|| self.queue.submit([])), Ok(Some(_))) {
            return Err(self.lose("it takes no more work; it was destroyed, reset or removed"));
        }
        Err(failure)
    }

    fn scoped<T>(&self, call: impl FnOnce() -> T) -> Result<T, Failure> {
        let filters = [
            ErrorFilter::Validation,
            ErrorFilter::Internal,
            ErrorFilter::OutOfMemory,
        ];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let output = catch_unwind(AssertUnwindSafe(call));
        let errors = scopes.into_iter().rev().map(|scope| match IS_BROWSER {
            true => {
                self.verdicts.lock().0.push(Box::pin(scope.pop()));
                None
            }
            false => at_once(pin!(scope.pop())).flatten(),
        });
        errors.fold(None, Option::or).map_or(Ok(()), Err)?;
        output.map_err(|panic| Failure::Refused(describe(&*panic)))
    }

    /// Those that nobody has taken yet.
    pub(crate) fn take_verdicts(&self) -> Verdicts {
        std::mem::take(&mut self.verdicts.lock())
    }

    /// Gives the verdicts on the attempts in `work` too, and leaves those on earlier ones.
    pub(crate) fn with_verdicts<T>(&self, work: impl FnOnce() -> T) -> (T, Verdicts) {
        let earlier = self.take_verdicts();
        (
            work(),
            std::mem::replace(&mut self.verdicts.lock(), earlier),
        )
    }

    /// Blocks until a submission has ended or, with none, all that there have been.
    pub(crate) fn wait(
        &self,
        submission_index: Option<wgpu::SubmissionIndex>,
    ) -> Result<(), Failure> {
        let wait = wgpu::PollType::Wait {
            submission_index,
            timeout: None,
        };
        match catch_unwind(AssertUnwindSafe(|| self.device.poll(wait))) {
            Ok(Ok(_)) => self.check(),
            Ok(Err(error)) => Err(self.lose(&error.to_string())),
            Err(panic) => Err(self.lose(&describe(&*panic))),
        }
    }

    pub(crate) fn buffer(
        &self,
        label: &str,
        size: u64,
        usage: wgpu::BufferUsages,
    ) -> Result<wgpu::Buffer, Failure> {
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let description = wgpu::BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation,
        };
        self.attempt(|| Some(self.device.create_buffer(&description)))
    }

    /// Parses and checks a shader. A refusal has the compiler's own words.
    pub(crate) fn shader(
        &self,
        name: &str,
        source: wgpu::ShaderSource,
    ) -> Result<wgpu::ShaderModule, Failure> {
        if exit::is_destroying() {
            return Err(Refusal::Exiting.into());
        }
        let mut checks = wgpu::ShaderRuntimeChecks::checked();
        checks.force_loop_bounding = self.device.adapter_info().backend != wgpu::Backend::Vulkan;
        let (label, mut messages) = (Some(name), Vec::new());
        let made = self.attempt(|| {
            let description = wgpu::ShaderModuleDescriptor { label, source };
            // SAFETY: every check stays on but the counter in each loop. That is there because the
            // C++-like languages of Metal and DirectX make a loop that never ends undefined; SPIR-V
            // does not.
            let module = unsafe {
                self.device
                    .create_shader_module_trusted(description, checks)
            };
            if !IS_BROWSER {
                messages = at_once(pin!(module.get_compilation_info()))
                    .map_or_else(Vec::new, |it| it.messages);
            }
            Some(module)
        });
        made.map_err(|failure| match (failure, messages.pop()) {
            (Failure::Refused(_), Some(last)) => Failure::Refused(last.message.trim().to_owned()),
            (failure, _) => failure,
        })
    }

    pub(crate) fn max_grid(&self) -> [u32; 3] {
        [self.limits.max_compute_workgroups_per_dimension; 3]
    }

    /// Every binding starts on a multiple of this.
    pub(crate) fn binding_alignment(&self) -> u64 {
        u64::from(self.limits.min_storage_buffer_offset_alignment).max(CELL_BYTES)
    }

    /// The largest buffer that a kernel can be given.
    pub(crate) fn max_buffer_bytes(&self) -> u64 {
        let most = self
            .limits
            .max_buffer_size
            .min(self.limits.max_storage_buffer_binding_size);
        most.min(u32::MAX.into()) / 256 * 256
    }
}

/// The message of a panic.
pub(crate) fn describe(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied())
        .unwrap_or("a panic")
        .to_owned()
}
