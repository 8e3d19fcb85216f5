//! The driver's calls, as methods of a [`Bound`] context, and its objects, which free themselves.
//!
//! The current context belongs to the thread. Every call here, drops included, pushes ours and pops
//! it again, so any thread may call, and an application's own context is left as it was.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use gridlane_runtime::process::Gate;
use gridlane_runtime::{Error, Result};

pub(crate) use sys::Attribute;

const OUT_OF_MEMORY: u32 = 2;
const NOT_READY: u32 = 600;
const PEER_ACCESS_ALREADY_ENABLED: u32 = 704;
/// After these the context, and for most the whole process, can do no more CUDA work.
const STICKY: [u32; 19] = [
    4, 214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 806, 810, 911, 999,
];

/// A call that the driver refused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failure {
    call: &'static str,
    code: u32,
    text: &'static str,
}

pub(crate) type Outcome<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn is_out_of_memory(self) -> bool {
        self.code == OUT_OF_MEMORY
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} gave CUDA error {} ({})",
            self.call, self.code, self.text
        )
    }
}

fn check(call: &'static str, code: u32) -> Outcome {
    if code == 0 {
        return Ok(());
    }
    let mut text = std::ptr::null();
    // SAFETY: the call needs no context, and gives null or a string that lives as long as the library.
    let text = unsafe {
        (sys::functions().cuGetErrorString)(code, &raw mut text);
        (!text.is_null())
            .then(|| CStr::from_ptr(text).to_str().ok())
            .flatten()
    };
    Err(Failure {
        call,
        code,
        text: text.unwrap_or("unknown error"),
    })
}

/// Calls a function. With `out` for its first argument, gives what it wrote there.
macro_rules! call {
    ($name:ident(out $(, $argument:expr)*)) => {{
        let mut out = MaybeUninit::uninit();
        call!($name(out.as_mut_ptr() $(, $argument)*)).map(|()| out.assume_init())
    }};
    ($name:ident($($argument:expr),*)) => {
        check(stringify!($name), (sys::functions().$name)($($argument),*))
    };
}

// After the macro, which it uses.
mod graph;
mod sys;
pub(crate) use graph::{Chain, MAX_NODE_BYTES};

/// Proof that the driver is loaded and initialised.
#[derive(Clone, Copy)]
pub(crate) struct Driver {
    /// The newest CUDA that it runs, as major and minor.
    pub(crate) version: (u32, u32),
    pub(crate) devices: usize,
}

impl Driver {
    /// An attribute of a GPU that is not open.
    pub(crate) fn attribute(self, index: usize, attribute: Attribute) -> Outcome<c_int> {
        // SAFETY: the driver is initialised, and checks the index. Each call writes one integer.
        unsafe {
            let device = call!(cuDeviceGet(out, c_int::try_from(index).unwrap_or(-1)))?;
            call!(cuDeviceGetAttribute(out, attribute, device))
        }
    }
}

/// Only ever checked: the driver answers a call during `exit` with an error of its own.
pub(crate) static GATE: Gate = Gate::for_driver();

/// Loads the driver, or says why not.
pub(crate) fn load() -> std::result::Result<Driver, String> {
    static LOADED: OnceLock<Driver> = OnceLock::new();
    static LOADER: Gate = Gate::for_compiler();
    let _inside = LOADER.enter().map_err(|refusal| refusal.to_string())?;
    let load = || {
        sys::load()?;
        GATE.check().map_err(|refusal| refusal.to_string())?;
        // SAFETY: these need no context, and each writes one integer.
        let started = unsafe {
            call!(cuInit(0)).and_then(|()| {
                Ok((
                    call!(cuDriverGetVersion(out))?,
                    call!(cuDeviceGetCount(out))?,
                ))
            })
        };
        let (version, devices) = started
            .map_err(|failure| format!("{failure}; see whether `nvidia-smi` finds a GPU"))?;
        Ok(Driver {
            version: (version as u32 / 1000, version as u32 % 1000 / 10),
            devices: devices as usize,
        })
    };
    match LOADED.get() {
        Some(&driver) => (GATE.check().map(|()| driver)).map_err(|refusal| refusal.to_string()),
        None => load().map(|driver| *LOADED.get_or_init(|| driver)),
    }
}

/// A pointer that the driver gave us. Its objects may be used from any thread.
#[derive(Clone, Copy)]
struct Handle<T>(T);

// SAFETY: the driver is thread-safe, and we never read through a handle.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// A hold on a device's primary context, which is the one that CUDA's runtime library uses too.
pub(crate) struct Context {
    device: sys::Device,
    raw: Handle<sys::Object>,
    lost: OnceLock<Error>,
}

impl Context {
    pub(crate) fn retain(_: Driver, index: usize) -> Outcome<Arc<Self>> {
        // SAFETY: the driver is initialised, and checks the index.
        let (device, raw) = unsafe {
            let device = call!(cuDeviceGet(out, c_int::try_from(index).unwrap_or(-1)))?;
            (
                device,
                Handle(call!(cuDevicePrimaryCtxRetain(out, device))?),
            )
        };
        Ok(Arc::new(Self {
            device,
            raw,
            lost: OnceLock::new(),
        }))
    }

    pub(crate) fn name(&self) -> Outcome<String> {
        let mut name = [0u8; 256];
        // SAFETY: the driver writes no more than it is told, which leaves the last zero.
        unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.device))? };
        Ok(CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned())
    }

    pub(crate) fn attribute(&self, attribute: Attribute) -> Outcome<u32> {
        // SAFETY: it writes one integer.
        unsafe { call!(cuDeviceGetAttribute(out, attribute, self.device)) }
            .map(|value| value as u32)
    }

    pub(crate) fn bind<'a>(self: &'a Arc<Self>) -> Outcome<Bound<'a>> {
        // SAFETY: we hold the context.
        unsafe { call!(cuCtxPushCurrent_v2(self.raw.0))? };
        Ok(Bound {
            context: self,
            stays_on_its_thread: PhantomData,
        })
    }

    /// Why the device is lost, if it is.
    pub(crate) fn lost(&self) -> Option<&Error> {
        self.lost.get()
    }

    /// Gives the device up for good. The first cause stays.
    pub(crate) fn lose(&self, cause: impl std::fmt::Display) -> Error {
        let remedy = "CUDA cannot recover from this, so restart the process; if the cause is an illegal access, \
                      look at unchecked launches and your own CUDA source";
        self.lost
            .get_or_init(|| Error::DeviceLost(format!("{cause}; {remedy}")))
            .clone()
    }

    /// What a failure means for the user.
    pub(crate) fn error(&self, failure: Failure) -> Error {
        if STICKY.contains(&failure.code) {
            self.lose(failure)
        } else if failure.is_out_of_memory() {
            Error::out_of_driver_memory(format!(
                "{failure}; the driver needs memory of its own, so drop some buffers and call `memory_cleanup`, or lower GRIDLANE_MEMORY_BUDGET"
            ))
        } else {
            Error::Device(failure.to_string())
        }
    }

    /// Runs `calls` with the context bound, unless the device is lost.
    pub(crate) fn with<T>(
        self: &Arc<Self>,
        calls: impl FnOnce(&Bound<'_>) -> Outcome<T>,
    ) -> Result<T> {
        if let Some(lost) = self.lost() {
            return Err(lost.clone());
        }
        self.bind()
            .and_then(|bound| calls(&bound))
            .map_err(|failure| self.error(failure))
    }

    /// Frees an object. Nothing can be done if that fails, as it does while the process exits.
    pub(crate) fn release(self: &Arc<Self>, free: impl FnOnce(&Bound<'_>) -> Outcome) {
        if GATE.check().is_err() {
            return;
        }
        let freed = self.bind().and_then(|bound| {
            // The fences of a device that we gave up passed without waiting for its work.
            if self.lost().is_some() {
                let _ = bound.synchronize();
            }
            free(&bound)
        });
        // There is nobody to tell, but a sticky error must not go unnoticed.
        let _ = freed.map_err(|failure| self.error(failure));
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if GATE.check().is_err() {
            return;
        }
        // SAFETY: this undoes our one retain, and each object of ours has held us until now.
        let _ = unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}

/// While this lives, the context is current on this thread.
pub(crate) struct Bound<'a> {
    context: &'a Arc<Context>,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Drop for Bound<'_> {
    fn drop(&mut self) {
        // SAFETY: `bind` pushed a context on this thread.
        let _ = unsafe { call!(cuCtxPopCurrent_v2(out)) };
    }
}

macro_rules! objects {
    ($($(#[$doc:meta])* $name:ident($raw:ty), $free:ident;)*) => {$(
        $(#[$doc])*
        pub(crate) struct $name {
            raw: Handle<$raw>,
            context: Arc<Context>,
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: the object is ours, and whoever gave it work has kept it until that ended.
                self.context.release(|_| unsafe { call!($free(self.raw.0)) });
            }
        }
    )*};
}

objects! {
    /// It does not wait for the legacy default stream, nor that for it.
    Stream(sys::Object), cuStreamDestroy_v2;
    Event(sys::Object), cuEventDestroy_v2;
    /// Dropping it may wait for the whole device.
    Module(sys::Object), cuModuleUnload;
    /// Page-locked host memory. Dropping it may wait for the whole device.
    Pinned(*mut c_void), cuMemFreeHost;
    /// Device memory for the back end's own use. Dropping it may wait for the whole device.
    Allocation(u64), cuMemFree_v2;
    /// The description of a graph.
    Template(sys::Object), cuGraphDestroy;
    /// A graph that can be launched. Dropping it waits for nothing.
    Graph(sys::Object), cuGraphExecDestroy;
}

impl Pinned {
    pub(crate) fn host(&self) -> *mut u8 {
        self.raw.0.cast()
    }
}

impl Allocation {
    pub(crate) fn address(&self) -> u64 {
        self.raw.0
    }
}

/// A kernel of a [`Module`], for as long as that lives.
#[derive(Clone, Copy)]
pub(crate) struct Function(Handle<sys::Object>);

/// The shape of one launch.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Bound<'_> {
    fn owner(&self) -> Arc<Context> {
        Arc::clone(self.context)
    }

    /// Waits for all work in the context, whoever gave it.
    pub(crate) fn synchronize(&self) -> Outcome {
        // SAFETY: it takes nothing.
        unsafe { call!(cuCtxSynchronize()) }
    }

    pub(crate) fn free_bytes(&self) -> Outcome<u64> {
        let mut total = 0;
        // SAFETY: it writes two integers.
        unsafe { call!(cuMemGetInfo_v2(out, &raw mut total)) }.map(|free| free as u64)
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Outcome<u64> {
        // SAFETY: it writes one address.
        unsafe { call!(cuMemAlloc_v2(out, bytes)) }
    }

    /// # Safety
    /// [`allocate`](Self::allocate) gave the address, and nothing uses it any more.
    pub(crate) unsafe fn free(&self, address: u64) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemFree_v2(address)) }
    }

    pub(crate) fn allocation(&self, bytes: usize) -> Outcome<Allocation> {
        Ok(Allocation {
            raw: Handle(self.allocate(bytes)?),
            context: self.owner(),
        })
    }

    /// Gives the memory, and the address at which kernels reach it.
    pub(crate) fn pinned(&self, bytes: usize) -> Outcome<(Pinned, u64)> {
        // SAFETY: each writes one address, and the second gets what the first gave.
        unsafe {
            let pinned = Pinned {
                raw: Handle(call!(cuMemHostAlloc(
                    out,
                    bytes,
                    sys::HOST_MEMORY_IS_MAPPED
                ))?),
                context: self.owner(),
            };
            call!(cuMemHostGetDevicePointer_v2(out, pinned.raw.0, 0))
                .map(|address| (pinned, address))
        }
    }

    pub(crate) fn stream(&self) -> Outcome<Stream> {
        // SAFETY: it writes one handle.
        let raw = unsafe { call!(cuStreamCreate(out, sys::STREAM_NON_BLOCKING))? };
        Ok(Stream {
            raw: Handle(raw),
            context: self.owner(),
        })
    }

    pub(crate) fn wait_for_stream(&self, stream: &Stream) -> Outcome {
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamSynchronize(stream.raw.0)) }
    }

    /// Makes the stream wait for what the event marks now; recording it again changes nothing.
    pub(crate) fn order_after(&self, stream: &Stream, event: &Event) -> Outcome {
        // SAFETY: both are alive.
        unsafe { call!(cuStreamWaitEvent(stream.raw.0, event.raw.0, 0)) }
    }

    /// A thread that waits for it sleeps.
    pub(crate) fn event(&self, timed: bool) -> Outcome<Event> {
        let timing = if timed { 0 } else { sys::EVENT_DISABLE_TIMING };
        // SAFETY: it writes one handle.
        let raw = unsafe { call!(cuEventCreate(out, sys::EVENT_BLOCKING_SYNC | timing))? };
        Ok(Event {
            raw: Handle(raw),
            context: self.owner(),
        })
    }

    pub(crate) fn record(&self, event: &Event, stream: &Stream) -> Outcome {
        // SAFETY: both are alive.
        unsafe { call!(cuEventRecord(event.raw.0, stream.raw.0)) }
    }

    pub(crate) fn has_passed(&self, event: &Event) -> Outcome<bool> {
        // SAFETY: the event is alive.
        match unsafe { (sys::functions().cuEventQuery)(event.raw.0) } {
            NOT_READY => Ok(false),
            result => check("cuEventQuery", result).map(|()| true),
        }
    }

    pub(crate) fn wait_for(&self, event: &Event) -> Outcome {
        // SAFETY: the event is alive.
        unsafe { call!(cuEventSynchronize(event.raw.0)) }
    }

    /// Both are timed, and have passed.
    pub(crate) fn milliseconds(&self, from: &Event, to: &Event) -> Outcome<f32> {
        // SAFETY: both are alive, and it writes one float.
        unsafe { call!(cuEventElapsedTime(out, from.raw.0, to.raw.0)) }
    }

    /// # Safety
    /// Both ranges stay allocated, and otherwise unused, until the stream has made the copy.
    pub(crate) unsafe fn upload(
        &self,
        from: *const u8,
        to: u64,
        bytes: usize,
        stream: &Stream,
    ) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, stream.raw.0)) }
    }

    /// # Safety
    /// As for [`upload`](Self::upload).
    pub(crate) unsafe fn download(
        &self,
        from: u64,
        to: *mut u8,
        bytes: usize,
        stream: &Stream,
    ) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, stream.raw.0)) }
    }

    /// # Safety
    /// As for [`upload`](Self::upload), and the ranges do not overlap.
    pub(crate) unsafe fn copy(&self, from: u64, to: u64, bytes: usize, stream: &Stream) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream.raw.0)) }
    }

    /// Lets this GPU reach the memory of another, and says whether it can.
    pub(crate) fn reach(&self, peer: &Context) -> Outcome<bool> {
        if peer.device == self.context.device {
            return Ok(true);
        }
        // SAFETY: both contexts are held, and the first call writes one integer.
        unsafe {
            if call!(cuDeviceCanAccessPeer(out, self.context.device, peer.device))? == 0 {
                return Ok(false);
            }
            match call!(cuCtxEnablePeerAccess(peer.raw.0, 0)) {
                Err(failure) if failure.code != PEER_ACCESS_ALREADY_ENABLED => Err(failure),
                _ => Ok(true),
            }
        }
    }

    /// # Safety
    /// As for [`copy`](Self::copy).
    pub(crate) unsafe fn copy_from_peer(
        &self,
        (peer, from): (&Context, u64),
        to: u64,
        bytes: usize,
        stream: &Stream,
    ) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe {
            if peer.device == self.context.device {
                return self.copy(from, to, bytes, stream);
            }
            call!(cuMemcpyPeerAsync(
                to,
                self.context.raw.0,
                from,
                peer.raw.0,
                bytes,
                stream.raw.0
            ))
        }
    }

    /// # Safety
    /// As for [`upload`](Self::upload).
    pub(crate) unsafe fn zero(&self, at: u64, bytes: usize, stream: &Stream) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemsetD8Async(at, 0, bytes, stream.raw.0)) }
    }

    /// # Safety
    /// `image` is a whole cubin, or PTX that ends with a zero: the driver is told no length.
    pub(crate) unsafe fn module(&self, image: &[u8]) -> Outcome<Module> {
        // SAFETY: the caller's promise.
        let raw = unsafe { call!(cuModuleLoadData(out, image.as_ptr().cast()))? };
        Ok(Module {
            raw: Handle(raw),
            context: self.owner(),
        })
    }

    /// Finds a kernel, which also loads it where loading is lazy, and lets it have its shared memory.
    pub(crate) fn function(
        &self,
        module: &Module,
        name: &CStr,
        shared_bytes: u32,
    ) -> Outcome<Function> {
        let limit = sys::FUNCTION_MAX_DYNAMIC_SHARED_BYTES;
        // SAFETY: the module is alive, and the second call gets what the first gave.
        unsafe {
            let raw = call!(cuModuleGetFunction(out, module.raw.0, name.as_ptr()))?;
            if shared_bytes > 0 {
                call!(cuFuncSetAttribute(raw, limit, shared_bytes as c_int))?;
            }
            Ok(Function(Handle(raw)))
        }
    }

    /// Has the driver take the local memory that a launch of the kernel would make it take, so that
    /// any lack of it shows while the pool can still make room. It may wait for the whole device.
    pub(crate) fn reserve_local_memory(&self, function: Function) -> Outcome {
        let attribute = sys::FUNCTION_LOCAL_BYTES;
        let limit = sys::LIMIT_STACK_BYTES;
        // SAFETY: the function's module is alive, and the first two write one integer each.
        unsafe {
            let bytes = call!(cuFuncGetAttribute(out, attribute, function.0.0))? as usize;
            if bytes <= call!(cuCtxGetLimit(out, limit))? {
                return Ok(());
            }
            match call!(cuCtxSetLimit(limit, bytes)) {
                // Any other refusal is left for the launch to meet.
                Err(failure) if !failure.is_out_of_memory() => Ok(()),
                outcome => outcome,
            }
        }
    }

    /// # Safety
    /// There is a pointer to the value of each of the function's parameters. The module, and all
    /// that the kernel touches, stay as they are until the stream has run it.
    pub(crate) unsafe fn launch(
        &self,
        function: Function,
        shape: Geometry,
        parameters: &mut [*mut c_void],
        stream: &Stream,
    ) -> Outcome {
        let Geometry {
            grid: [gx, gy, gz],
            block: [bx, by, bz],
            shared_bytes,
        } = shape;
        let parameters = list_of(parameters);
        // SAFETY: the caller's promise. The driver copies the values before it returns.
        unsafe {
            call!(cuLaunchKernel(
                function.0.0,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared_bytes,
                stream.raw.0,
                parameters,
                null_mut()
            ))
        }
    }
}

/// The driver takes null for no parameters.
fn list_of(parameters: &mut [*mut c_void]) -> *mut *mut c_void {
    if parameters.is_empty() {
        null_mut()
    } else {
        parameters.as_mut_ptr()
    }
}
