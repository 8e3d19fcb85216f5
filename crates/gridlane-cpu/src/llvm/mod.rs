//! LLVM, loaded at run time: text goes in and an object file comes out.
//!
//! Another LLVM may live in the same process (a Vulkan driver's, say), perhaps the very same
//! library. So ours is opened privately, never unloaded, and none of its command-line options is set.

mod api;
mod compile;
pub(crate) mod print;
mod search;
mod target;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, c_char};
use std::io::Write;
use std::path::{Path, PathBuf};

use gridlane_runtime::backend::BinaryCache;
use gridlane_runtime::bundle::digest;
use gridlane_runtime::process::{Mutex, room};

use crate::error::{CodeError, Result};
use crate::guard;
use crate::image::Image;
use crate::target::{InstructionSet, Target};

/// The oldest release that reads the text we emit.
pub(crate) const OLDEST: u32 = 15;
const LOAD: &str = "LLVM failed to load";
/// What loading takes beside the file: other libraries, and tables.
const ROOM_TO_LOAD: u64 = 32 << 20;

/// What spares a library from being loaded and tried out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trust {
    Nothing,
    /// The cache says that it has worked.
    Notes,
    /// That, or it is named as LLVM's libraries are.
    Names,
}

/// An LLVM that is taken to work. It is loaded only when a kernel needs it.
#[derive(Clone, Debug)]
pub(crate) struct Library {
    path: PathBuf,
    /// The major version, unless only a name without one has been seen.
    pub(crate) version: Option<u32>,
    /// Changes with the file. An update may keep both its version and its path.
    pub(crate) identity: u128,
}

impl Library {
    /// The library (or the best one in the folder) at `explicit`. Without one, the first that works from
    /// the usual places.
    pub(crate) fn find(explicit: Option<&Path>, cache: &BinaryCache, trust: Trust) -> Result<Self> {
        let explicit = explicit.filter(|path| !path.as_os_str().is_empty());
        search::first_usable(explicit, |path| {
            if cfg!(all(target_os = "linux", target_feature = "crt-static")) {
                return Err("a statically linked program cannot load libraries".into());
            }
            let file = path.metadata().ok();
            let identity = digest(&(path, file.map(|it| (it.len(), it.modified().ok()))));
            let note = cache.note(&identity);
            let noted = note.load().filter(|_| trust >= Trust::Notes);
            let version = match noted.and_then(|it| it.try_into().ok()) {
                Some(version) => Some(u32::from_le_bytes(version)),
                None if trust == Trust::Names && search::is_library(path) => {
                    search::version_of(path)
                }
                None => {
                    let version = Llvm::load(path).map_err(reason)?.version();
                    note.store(&version.to_le_bytes());
                    Some(version)
                }
            };
            let path = path.to_path_buf();
            Ok(Self {
                path,
                version,
                identity,
            })
        })
    }

    pub(crate) fn load(&self) -> Result<&'static Llvm> {
        Llvm::load(&self.path)
    }
}

fn reason(error: CodeError) -> String {
    match error {
        CodeError::Failed {
            what: LOAD,
            message,
        } => message,
        other => other.to_string(),
    }
}

/// One loaded LLVM. Any number of threads may use it at once.
pub(crate) struct Llvm {
    api: api::Api,
    idle_machines: Mutex<Vec<compile::Machine>>,
}

impl Llvm {
    /// The outcome is remembered, unless it may be due to a shortage.
    fn load(path: &Path) -> Result<&'static Self> {
        type Outcomes = Vec<(PathBuf, Result<&'static Llvm>)>;
        static OUTCOMES: Mutex<Outcomes> = Mutex::new(Vec::new());

        let _inside = guard::enter()?;
        let mut outcomes = OUTCOMES.lock();
        if let Some((_, known)) = outcomes.iter().find(|(at, _)| at == path) {
            return known.clone();
        }
        match Self::open(path) {
            Err(error @ (CodeError::NoRoom(_) | CodeError::Shortage(_))) => Err(error),
            // The system's loader does not say whether it was memory that it lacked.
            Err(error) if room::is_limited() => Err(CodeError::shortage(error)),
            outcome => {
                outcomes.push((path.to_path_buf(), outcome.clone()));
                outcome
            }
        }
    }

    /// The major version.
    pub(crate) const fn version(&self) -> u32 {
        self.api.version
    }

    /// LLVM only tidies up and selects instructions; the code is already vectors.
    pub(crate) const fn passes(&self) -> &'static str {
        match self.version() {
            ..18 => {
                "function(sroa,early-cse<memssa>,instcombine,simplifycfg,loop-mssa(loop-rotate,licm),simplifycfg)"
            }
            _ => {
                "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),simplifycfg)"
            }
        }
    }

    fn open(path: &Path) -> Result<&'static Self> {
        let file_bytes = path.metadata().map_or(0, |file| file.len());
        if !room::has_to_load(file_bytes, ROOM_TO_LOAD) {
            return Err(CodeError::NoRoom(file_bytes + ROOM_TO_LOAD));
        }
        let api = api::Api::open(path).map_err(|message| CodeError::failed(LOAD, message))?;
        catch_fatal_errors(&api);
        let idle_machines = Mutex::default();
        let llvm: &'static Self = Box::leak(Box::new(Self { api, idle_machines }));
        llvm.probe().map(|()| llvm)
    }

    /// Compiles, links and runs one function. This turns away a release that no longer reads our
    /// text, while another choice can still be made.
    fn probe(&'static self) -> Result<()> {
        const FAILED: &str = "LLVM failed its self-test";
        const TEXT: &str = "
            declare <4 x i32> @llvm.masked.load.v4i32.p0(ptr, i32, <4 x i1>, <4 x i32>)
            define i32 @probe(ptr %from) nounwind {
              %lanes = call <4 x i32> @llvm.masked.load.v4i32.p0(
                  ptr %from, i32 4, <4 x i1> <i1 1, i1 0, i1 0, i1 0>, <4 x i32> zeroinitializer)
              %first = extractelement <4 x i32> %lanes, i32 0
              ret i32 %first
            }";
        gridlane_lanes::kernel_abi! { type Probe = fn(&i32) -> i32; }
        let Some(set) = InstructionSet::here() else {
            return Ok(());
        };
        let target = Target::native().unwrap_or(set.into());
        let code = Image::from_elf(&self.compile(TEXT, "", target)?, "probe")?.map()?;
        // SAFETY: `TEXT` defines this signature and reads one `i32`; `code` outlives the call.
        match unsafe { std::mem::transmute::<*const (), Probe>(code.entry())(&42) } {
            42 => Ok(()),
            _ => Err(CodeError::failed(FAILED, "wrong result")),
        }
    }
}

fn catch_fatal_errors(api: &api::Api) {
    unsafe extern "C" fn handler(reason: *const c_char) {
        // SAFETY: LLVM passes a C string.
        let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
        guard::abandon(CodeError::failed("LLVM failed to generate code", &reason));
        // Another user of the same library: behave as LLVM does without a handler.
        let _ = writeln!(std::io::stderr(), "LLVM ERROR: {reason}");
    }
    // SAFETY: the handler is a plain function that lives as long as the process.
    unsafe { (api.LLVMInstallFatalErrorHandler)(handler) };
}
