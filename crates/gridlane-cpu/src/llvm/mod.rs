//! LLVM, loaded at run time: text goes in and callable code comes out.
//!
//! Another LLVM may live in the same process (a Vulkan driver's, say), perhaps the very same
//! library. So ours is opened privately, never unloaded, and none of its command-line options is set.

mod api;
mod compile;
mod guard;
mod helpers;
mod link;
pub(crate) mod print;
mod search;
mod target;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::path::{Path, PathBuf};

use gridlane_runtime::Error;
use gridlane_runtime::process::{Mutex, room};

pub(crate) use link::Code;
pub(crate) use target::Target;

/// The oldest release that reads the text we emit.
const OLDEST: u32 = 15;
const LOAD: &str = "load";
/// What loading takes beside the file: other libraries, and tables.
const ROOM_TO_LOAD: u64 = 32 << 20;

/// Why LLVM could not be loaded or could not do its work.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LlvmError {
    #[error("no usable LLVM ({OLDEST} or later) was found: {tried}. {remedy}")]
    Unavailable { tried: String, remedy: &'static str },
    #[error("no code can be made for the CPU target {name:?}: {reason}")]
    Target { name: String, reason: String },
    #[error("LLVM failed to {step}: {message}")]
    Failed { step: &'static str, message: String },
    #[error("there is no room for the {} MiB that LLVM may need; free some memory, or raise the limit", .0 >> 20)]
    NoRoom(u64),
    /// Something else is lacking that may be there later.
    #[error("{0}")]
    Shortage(String),
}

impl LlvmError {
    fn failed(step: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self::Failed { step, message }
    }

    fn shortage(reason: impl ToString) -> Self {
        Self::Shortage(reason.to_string())
    }

    pub(crate) fn in_compiling(self, kernel: &str) -> Error {
        match self {
            Self::NoRoom(bytes) => Error::out_of_host_memory(bytes),
            Self::Shortage(reason) => Error::compile_later(kernel, reason),
            other => Error::compile(kernel, other),
        }
    }
}

type Result<T, E = LlvmError> = std::result::Result<T, E>;

/// One loaded LLVM. Any number of threads may use it at once.
pub(crate) struct Llvm {
    api: api::Api,
    path: PathBuf,
    idle_machines: Mutex<Vec<compile::Machine>>,
    /// Locked only inside the gate, so a child that may enter that finds it free.
    linker: Mutex<link::Linker>,
    /// Code that was dropped while the gate was closed.
    unreleased: Mutex<Vec<link::Slot>>,
}

impl Llvm {
    /// Loads the library (or the best one in the folder) at `explicit`. Without one, takes the first
    /// that works from the Rust toolchains and the system's usual places. The outcome is remembered,
    /// unless it may be due to a shortage.
    pub(crate) fn load(explicit: Option<&Path>) -> Result<&'static Self> {
        type Outcomes = Vec<(Option<PathBuf>, Result<&'static Llvm>)>;
        static OUTCOMES: Mutex<Outcomes> = Mutex::new(Vec::new());

        let _inside = guard::enter()?;
        let explicit = explicit.filter(|path| !path.as_os_str().is_empty());
        let mut outcomes = OUTCOMES.lock();
        if let Some((_, known)) = outcomes.iter().find(|(at, _)| at.as_deref() == explicit) {
            return known.clone();
        }
        // The system's loader does not say whether it was memory that it lacked.
        let was_short = Cell::new(room::is_limited());
        let outcome = search::first_usable(explicit, |path| {
            Self::open(path).map_err(|error| match error {
                LlvmError::Failed {
                    step: LOAD,
                    message,
                } => message,
                LlvmError::NoRoom(_) | LlvmError::Shortage(_) => {
                    was_short.set(true);
                    error.to_string()
                }
                _ => error.to_string(),
            })
        });
        if outcome.is_ok() || !was_short.get() {
            outcomes.push((explicit.map(Path::to_path_buf), outcome.clone()));
        }
        outcome
    }

    /// The major version.
    pub(crate) const fn version(&self) -> u32 {
        self.api.version
    }

    /// The library's file.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn open(path: &Path) -> Result<&'static Self> {
        let unusable = |message| LlvmError::failed(LOAD, message);
        let file_bytes = path.metadata().map_or(0, |file| file.len());
        if !room::has_to_load(file_bytes, ROOM_TO_LOAD) {
            return Err(LlvmError::NoRoom(file_bytes + ROOM_TO_LOAD));
        }
        let api = api::Api::open(path).map_err(unusable)?;
        guard::catch_fatal_errors(&api);
        let linker = Mutex::lasting(link::Linker::new(&api).map_err(unusable)?);
        let llvm: &'static Self = Box::leak(Box::new(Self {
            api,
            path: path.to_path_buf(),
            idle_machines: Mutex::default(),
            linker,
            unreleased: Mutex::default(),
        }));
        llvm.probe().map(|()| llvm)
    }

    /// Compiles, links and runs one function. This turns away a release that no longer reads our
    /// text, and a system that forbids executable memory, while another choice can still be made.
    fn probe(&'static self) -> Result<()> {
        const TEXT: &str = "
            declare <4 x i32> @llvm.masked.load.v4i32.p0(ptr, i32, <4 x i1>, <4 x i32>)
            define i32 @probe(ptr %from) nounwind {
              %lanes = call <4 x i32> @llvm.masked.load.v4i32.p0(
                  ptr %from, i32 4, <4 x i1> <i1 1, i1 0, i1 0, i1 0>, <4 x i32> zeroinitializer)
              %first = extractelement <4 x i32> %lanes, i32 0
              ret i32 %first
            }";
        let object = self.compile(TEXT, "", &self.target(None)?)?;
        let code = self.link(&object, "probe")?;
        // SAFETY: `TEXT` defines this signature and reads one `i32`; `code` outlives the call.
        let answer = unsafe {
            std::mem::transmute::<*const (), unsafe extern "C" fn(&i32) -> i32>(code.entry())(&42)
        };
        match answer {
            42 => Ok(()),
            _ => Err(LlvmError::failed("pass its self-test", "wrong result")),
        }
    }
}

impl std::fmt::Debug for Llvm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "LLVM {} at {}", self.version(), self.path().display())
    }
}
