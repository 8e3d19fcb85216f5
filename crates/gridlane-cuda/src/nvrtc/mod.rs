//! NVRTC, loaded from a path of our choosing.

mod search;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use gridlane_runtime::process::{Gate, room};
use libloading::Library;

/// Stands before every call of NVRTC, so that `exit` does not destroy its globals under one.
static GATE: Gate = Gate::for_compiler();
/// How the errors start that may not come again: for lack of memory, or of a thread.
const SHORTAGES: [&str; 2] = ["NVRTC_ERROR_OUT_OF_MEMORY", NO_THREAD];
const NO_THREAD: &str = "cannot start a thread";

/// Faults rely on barriers that do not wait for threads which have exited.
pub(crate) const OLDEST_ARCHITECTURE: u32 = 70;
const OLDEST_VERSION: (u32, u32) = (12, 0);
/// Its parser and optimiser recurse through a kernel's nesting.
const STACK_BYTES: usize = 256 << 20;
/// Beside the architecture. The defaults keep subnormals, and round division and roots correctly.
pub(crate) const OPTIONS: [&CStr; 2] = [c"--std=c++17", c"--disable-warnings"];
const MAX_LOG_CHARS: usize = 4000;
const REMEDY: &str = "install a CUDA toolkit or NVIDIA's pip package (`nvidia-cuda-nvrtc` for a CUDA 13 driver, \
                      `nvidia-cuda-nvrtc-cu12` for CUDA 12), and set GRIDLANE_NVRTC to its folder if it is still not found";

type Program = *mut c_void;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;

/// What to compile for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// Machine code for this compute capability, times ten.
    Cubin(u32),
    /// PTX for the driver to compile, where the GPU is newer than NVRTC.
    Ptx(u32),
}

/// What NVRTC made of a source.
pub struct Binary {
    /// What the driver loads: a cubin, or PTX that ends with a zero.
    pub image: Vec<u8>,
    /// The PTX on the way there.
    pub ptx: String,
}

/// NVIDIA's run-time compiler. It is never unloaded.
pub struct Nvrtc {
    /// Major and minor.
    pub version: (u32, u32),
    /// The compute capabilities that both it and we support, times ten, in rising order.
    pub architectures: Vec<u32>,
    /// The option that finds CUDA's headers for users' own source, if they are installed.
    headers: Option<CString>,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        *const *const c_char,
        *const *const c_char,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, *const *const c_char) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    log: (GetSize, Get),
    ptx: (GetSize, Get),
    cubin: (GetSize, Get),
}

/// # Safety
/// `T` is the type of the function, and the library is never unloaded.
unsafe fn function<T: Copy>(library: &Library, name: &str) -> Result<T, String> {
    // SAFETY: the caller's promise.
    let found = unsafe { library.get::<T>(name) };
    found
        .map(|symbol| *symbol)
        .map_err(|_| format!("it has no `{name}`, so it is not NVRTC 12.0 or later"))
}

/// NVRTC loads its built-ins by name. Packages that give it no path to them rely on the caller.
fn load_builtins_beside(library: &Path, (major, minor): (u32, u32)) {
    let name = if cfg!(windows) {
        format!("nvrtc-builtins64_{major}{minor}.dll")
    } else {
        format!("libnvrtc-builtins.so.{major}.{minor}")
    };
    if library.is_absolute() {
        // SAFETY: it is NVIDIA's library of data, from the folder that NVRTC came from.
        std::mem::forget(unsafe { Library::new(library.with_file_name(name)) });
    }
}

impl Nvrtc {
    /// Gives the first NVRTC that `accept` takes, with its answer. `named` is a library, or a
    /// folder to look in; without it, the usual places are searched.
    ///
    /// # Errors
    /// What was found, why it was refused, and what to install.
    pub fn find<T>(
        named: Option<&Path>,
        accept: impl Fn(&Self) -> Result<T, String>,
    ) -> Result<(Self, T), String> {
        let _inside = GATE.enter().map_err(|refusal| refusal.to_string())?;
        let mut refused = Vec::new();
        for path in search::candidates(named) {
            // SAFETY: the user named this library, or it is installed under NVRTC's name.
            let outcome = match unsafe { Library::new(&path) } {
                Ok(library) => Self::from_library(&ManuallyDrop::new(library), &path),
                Err(_) if !path.is_absolute() => continue,
                Err(error) => Err(std::error::Error::source(&error)
                    .map_or(error.to_string(), ToString::to_string)),
            };
            match outcome.and_then(|nvrtc| accept(&nvrtc).map(|answer| (nvrtc, answer))) {
                Ok(found) => return Ok(found),
                Err(reason) => refused.push(format!("`{}`: {reason}", path.display())),
            }
        }
        let place = named
            .map(PathBuf::from)
            .map(|path| format!(" at `{}` (GRIDLANE_NVRTC)", path.display()))
            .unwrap_or_default();
        let tried = if refused.is_empty() {
            String::new()
        } else {
            format!(" [{}]", refused.join("; "))
        };
        Err(format!("no usable NVRTC was found{place}{tried}; {REMEDY}"))
    }

    fn from_library(library: &ManuallyDrop<Library>, path: &Path) -> Result<Self, String> {
        type GetNumbers = unsafe extern "C" fn(*mut c_int) -> c_int;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each type is that of `nvrtc.h`, and the library stays loaded. The list of
        // architectures has the length that NVRTC gave for it.
        unsafe {
            function::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>(
                library,
                "nvrtcVersion",
            )?(&raw mut major, &raw mut minor);
            function::<GetNumbers>(library, "nvrtcGetNumSupportedArchs")?(&raw mut count);
            let mut listed = vec![0; count.max(0) as usize];
            function::<GetNumbers>(library, "nvrtcGetSupportedArchs")?(listed.as_mut_ptr());
            let mut architectures: Vec<_> = listed
                .into_iter()
                .map(|number| number as u32)
                .filter(|&number| number >= OLDEST_ARCHITECTURE)
                .collect();
            architectures.sort_unstable();
            let version = (major as u32, minor as u32);
            if version < OLDEST_VERSION {
                return Err(format!(
                    "it is NVRTC {major}.{minor}, and 12.0 is the least"
                ));
            }
            load_builtins_beside(path, version);
            let output = |name: &str| {
                Ok::<_, String>((
                    function(library, &format!("{name}Size"))?,
                    function(library, name)?,
                ))
            };
            Ok(Self {
                version,
                architectures,
                headers: search::headers(path).and_then(|folder| {
                    CString::new(format!("--include-path={}", folder.to_str()?)).ok()
                }),
                create: function(library, "nvrtcCreateProgram")?,
                compile: function(library, "nvrtcCompileProgram")?,
                destroy: function(library, "nvrtcDestroyProgram")?,
                describe: function(library, "nvrtcGetErrorString")?,
                log: output("nvrtcGetProgramLog")?,
                ptx: output("nvrtcGetPTX")?,
                cubin: output("nvrtcGetCUBIN")?,
            })
        }
    }

    /// What to make for a driver of this version, and a GPU of this compute capability times ten.
    ///
    /// # Errors
    /// Why nothing that it makes would load there.
    pub fn target(&self, driver: (u32, u32), gpu: u32) -> Result<Target, String> {
        choose_target(self.version, &self.architectures, driver, gpu)
    }

    /// Compiles CUDA C++17. Several threads may be here at once.
    ///
    /// # Errors
    /// The compiler's messages.
    pub fn compile(&self, source: &str, target: Target) -> Result<Binary, String> {
        let source = CString::new(source).map_err(|_| "the source has a zero byte")?;
        // The pass goes with the work, so that a signal handler on this thread can wait for it.
        let pass = GATE.enter().map_err(|refusal| refusal.to_string())?;
        let pass = pass.detached();
        let run = || {
            let _inside = pass;
            self.run(&source, target)
        };
        let is_tight = !room::has(STACK_BYTES as u64 + 2 * room::HEAP_BYTES);
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .name("gridlane-nvrtc".into())
                .stack_size(if is_tight {
                    STACK_BYTES / 8
                } else {
                    STACK_BYTES
                });
            let running = thread.spawn_scoped(scope, run);
            (running
                .map_err(|error| format!("{NO_THREAD}: {error}"))?
                .join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Whether a compile that failed with this log may succeed later.
    pub(crate) fn is_shortage(log: &str) -> bool {
        SHORTAGES.iter().any(|start| log.starts_with(start))
    }

    fn run(&self, source: &CStr, target: Target) -> Result<Binary, String> {
        let architecture = match target {
            // It has `wgmma` too, and there is no later GPU that `sm_90` would have served.
            Target::Cubin(90) => "--gpu-architecture=sm_90a\0".into(),
            Target::Cubin(number) => format!("--gpu-architecture=sm_{number}\0"),
            Target::Ptx(number) => format!("--gpu-architecture=compute_{number}\0"),
        };
        let mut options = vec![architecture.as_ptr().cast()];
        options.extend(
            OPTIONS
                .into_iter()
                .chain(self.headers.as_deref())
                .map(CStr::as_ptr),
        );
        let mut program = null_mut();
        // SAFETY: every string ends with a zero, and the program is used only between its creation
        // and its destruction.
        unsafe {
            self.check((self.create)(
                &raw mut program,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                null(),
                null(),
            ))?;
            let outcome = match self.check((self.compile)(
                program,
                options.len() as c_int,
                options.as_ptr(),
            )) {
                Ok(()) => self.output(program, self.ptx).and_then(|ptx| {
                    let image = if matches!(target, Target::Ptx(_)) {
                        ptx.clone()
                    } else {
                        self.output(program, self.cubin)?
                    };
                    Ok(Binary {
                        image,
                        ptx: text(&ptx),
                    })
                }),
                Err(error) => {
                    let log = text(&self.output(program, self.log).unwrap_or_default());
                    Err(format!(
                        "{error}\n{}",
                        log.chars()
                            .take(MAX_LOG_CHARS)
                            .collect::<String>()
                            .trim_end()
                    ))
                }
            };
            (self.destroy)(&raw mut program);
            outcome
        }
    }

    /// # Safety
    /// The program is alive.
    unsafe fn output(
        &self,
        program: Program,
        (size, get): (GetSize, Get),
    ) -> Result<Vec<u8>, String> {
        let mut len = 0;
        // SAFETY: the caller's promise, and the vector has the size that NVRTC asks for.
        unsafe {
            self.check(size(program, &raw mut len))?;
            let mut bytes = vec![0; len.max(1)];
            self.check(get(program, bytes.as_mut_ptr())).map(|()| bytes)
        }
    }

    fn check(&self, result: c_int) -> Result<(), String> {
        if result == 0 {
            return Ok(());
        }
        // SAFETY: it gives a static string for every number.
        Err(unsafe { CStr::from_ptr((self.describe)(result)) }
            .to_string_lossy()
            .into_owned())
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .trim_end_matches('\0')
        .to_owned()
}

/// A cubin also runs on later GPUs of its major version, unless it is for an integrated one.
pub(crate) fn cubin_runs_on(architecture: u32, gpu: u32) -> bool {
    let is_earlier = architecture / 10 == gpu / 10 && architecture < gpu;
    architecture == gpu || is_earlier && ![72, 87, 101, 110].contains(&architecture)
}

fn choose_target(
    nvrtc: (u32, u32),
    architectures: &[u32],
    driver: (u32, u32),
    gpu: u32,
) -> Result<Target, String> {
    let too_new = || {
        format!(
            "it is CUDA {}.{}, and the driver runs only up to {}.{}",
            nvrtc.0, nvrtc.1, driver.0, driver.1
        )
    };
    // A cubin runs on any driver of its major version.
    let earlier = architectures
        .iter()
        .copied()
        .filter(|&number| number <= gpu);
    match earlier.max_by_key(|&number| (cubin_runs_on(number, gpu), number)) {
        None => Err(format!(
            "it no longer compiles for compute capability {}.{}",
            gpu / 10,
            gpu % 10
        )),
        Some(_) if nvrtc.0 > driver.0 => Err(too_new()),
        Some(number) if cubin_runs_on(number, gpu) => Ok(Target::Cubin(number)),
        Some(number) if nvrtc <= driver => Ok(Target::Ptx(number)),
        Some(_) => Err(too_new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_is_one_that_the_driver_and_the_gpu_can_load() {
        let choose = |nvrtc, driver, gpu| choose_target(nvrtc, &[75, 80, 86, 87, 90], driver, gpu);
        assert_eq!(choose((12, 9), (12, 2), 90), Ok(Target::Cubin(90)));
        assert_eq!(choose((12, 0), (13, 0), 82), Ok(Target::Cubin(80)));
        assert_eq!(choose((12, 0), (13, 0), 89), Ok(Target::Cubin(86)));
        let blackwell = |gpu| choose_target((12, 8), &[90, 100, 101, 120], (13, 0), gpu);
        assert_eq!(
            [103, 101].map(blackwell),
            [100, 101].map(|it| Ok(Target::Cubin(it)))
        );
        assert_eq!(choose((12, 4), (12, 8), 120), Ok(Target::Ptx(90)));
        assert!(
            choose((12, 9), (12, 8), 120)
                .unwrap_err()
                .contains("only up to 12.8")
        );
        assert!(
            choose((13, 0), (12, 8), 90)
                .unwrap_err()
                .contains("it is CUDA 13.0")
        );
        assert!(
            choose((13, 0), (13, 0), 70)
                .unwrap_err()
                .contains("capability 7.0")
        );
    }
}
