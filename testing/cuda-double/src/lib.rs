//! A stand-in for NVIDIA's driver and for NVRTC, for tests on Linux with no GPU.
//!
//! The shared library exports the C functions of both, so the code under test is unchanged, down to
//! its loading of them. Its "NVRTC" is `g++`, with `host.h` for what CUDA builds in, and its
//! "GPU" runs each thread as a coroutine. Streams are threads that lag behind the caller.
//!
//! A call that breaks a documented rule ends the process with a message. That shows what the rules
//! allow; it says nothing of what hardware does.
//!
//! With `GRIDLANE_DOUBLE_VERBOSE` set, it names each kernel on standard error at its first launch.

mod block;
mod compiler;
mod copies;
#[macro_use]
mod driver;
mod gpu;
mod graph;
mod matrix;
mod module;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, CString, c_char};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use libloading::Library;

/// Tests that steer a GPU each take their own. The odd ones have compute capability 7.5, and the
/// even ones 9.0, but the last has 7.0.
const GPUS: usize = 96;
/// Local memory is taken for this many threads.
pub const RESIDENT_THREADS: u64 = 1024;
/// An error code that the context survives.
pub const OUT_OF_MEMORY: u32 = 2;
/// The error code for a module that cannot be read.
pub const INVALID_IMAGE: u32 = 200;
/// A sticky error code: every later call in the context gives it too.
pub const ILLEGAL_ADDRESS: u32 = 700;

#[cfg(test)]
static BROKEN: parking_lot::Mutex<Vec<String>> = parking_lot::Mutex::new(Vec::new());

/// Reports a broken rule. Only this crate's own tests get an error code back.
fn broken(rule: impl std::fmt::Display) -> u32 {
    #[cfg(test)]
    BROKEN.lock().push(rule.to_string());
    if cfg!(not(test)) {
        eprintln!("a rule of CUDA was broken: {rule}");
        std::process::abort();
    }
    gpu::INVALID_VALUE
}

/// Steers one GPU.
#[derive(Clone, Copy)]
pub struct Double(usize);

/// Loads the stand-in, so that it is the driver of this process, and gives its path, which is also
/// that of its NVRTC.
///
/// # Panics
/// If Cargo has not built it beside the running test.
pub fn install() -> PathBuf {
    loaded().0.clone()
}

/// The environment in which a child process has the stand-in for its driver and its NVRTC.
pub fn variables() -> [(&'static str, PathBuf); 2] {
    ["LD_PRELOAD", "GRIDLANE_NVRTC"].map(|name| (name, path()))
}

fn path() -> PathBuf {
    let test = std::env::current_exe().expect("the test has a path");
    test.with_file_name("libgridlane_cuda_double.so")
}

fn loaded() -> &'static (PathBuf, Library) {
    static LOADED: OnceLock<(PathBuf, Library)> = OnceLock::new();
    LOADED.get_or_init(|| {
        let path = path();
        // SAFETY: it is this crate's own library.
        let library =
            unsafe { Library::new(&path) }.expect("Cargo builds the library with the test");
        (path, library)
    })
}

impl Double {
    /// A GPU of compute capability 9.0 that no other test has.
    pub fn sm_90() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(2);
        Self(NEXT.fetch_add(2, Ordering::Relaxed))
    }

    /// Likewise, of compute capability 7.5.
    pub fn sm_75() -> Self {
        Self(Self::sm_90().0 + 1)
    }

    /// The one GPU of compute capability 7.0, which tests share and so must not steer.
    pub const SM_70: Self = Self(GPUS - 1);

    /// Every GPU, for a test that has its process to itself.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..GPUS).map(Self)
    }

    /// Its place in the driver's order.
    pub fn index(self) -> usize {
        self.0
    }

    fn steer(self, what: &str, name: &str, a: u64, b: u64) -> u64 {
        type Steer = unsafe extern "C" fn(usize, *const c_char, *const c_char, u64, u64) -> u64;
        let [what, name] = [what, name].map(|text| CString::new(text).expect("names have no zero"));
        // SAFETY: that is the type of `gridlane_double_steer`.
        unsafe {
            loaded()
                .1
                .get::<Steer>("gridlane_double_steer")
                .expect("it is exported")(self.0, what.as_ptr(), name.as_ptr(), a, b)
        }
    }

    /// How often the driver's function, or the kernel, with this name has been called.
    pub fn calls(self, name: &str) -> u64 {
        self.steer("calls", name, 0, 0)
    }

    /// Makes one call of this function fail with `code`, after `skipped` more have succeeded.
    pub fn fail(self, function: &str, skipped: u64, code: u32) {
        self.steer("fail", function, skipped, code.into());
    }

    /// Forgets the failures still to come, and a sticky error.
    pub fn mend(self) {
        self.steer("mend", "", 0, 0);
    }

    /// Sets how much memory it has, as if another process had taken or left some.
    pub fn set_memory(self, bytes: u64) {
        self.steer("memory", "", bytes, 0);
    }

    /// Sets the memory that each module takes, and the local memory of each kernel's threads.
    pub fn set_kernel_needs(self, code_bytes: u64, local_bytes: u64) {
        self.steer("needs", "", code_bytes, local_bytes);
    }

    /// Sets whether the host has no memory to pin.
    pub fn refuse_pinning(self, refuses: bool) {
        self.steer("pinning", "", refuses.into(), 0);
    }

    /// While it is held, its streams run nothing.
    pub fn hold(self, held: bool) {
        self.steer("hold", "", held.into(), 0);
    }

    /// The allocations, streams, events, graphs, modules and holds on its context that exist.
    pub fn live_objects(self) -> u64 {
        self.steer("live", "", 0, 0)
    }
}

/// Carries [`Double`]'s calls to the loaded copy of this crate.
#[unsafe(no_mangle)]
unsafe extern "C" fn gridlane_double_steer(
    index: usize,
    what: *const c_char,
    name: *const c_char,
    a: u64,
    b: u64,
) -> u64 {
    // SAFETY: `Double::steer` passes C strings.
    let [what, name] = [what, name].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    let gpu = gpu::gpu(index);
    let mut state = gpu.state.lock();
    match &*what {
        "calls" => return state.calls.get(&*name).copied().unwrap_or(0),
        "live" => return state.live_objects() as u64,
        "fail" => drop(state.failures.insert(name.into_owned(), (a, b as u32))),
        "mend" => (state.failures, state.sticky) = Default::default(),
        "needs" => (state.code_bytes, state.local_bytes) = (a, b),
        "pinning" => state.refuses_pinning = a != 0,
        "memory" => state.memory_bytes = a,
        _ => state.is_held = a != 0,
    }
    gpu.changed.notify_all();
    0
}
