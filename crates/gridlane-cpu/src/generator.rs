//! The two code generators, and the choice between them.

use std::sync::Once;

use gridlane_lanes::Machine;
use gridlane_lanes::abi::ENTRY;
use gridlane_lanes::vector::Module;
use gridlane_runtime::backend::BinaryCache;
use gridlane_runtime::{CpuEngine, Error, Result, Settings, warn};

use crate::error::CodeError;
use crate::image::Image;
use crate::llvm::print::{Dialect, print};
use crate::llvm::{Library, Llvm, Trust};
use crate::target::{InstructionSet, Target};

/// Which generator some code is laid out for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Llvm,
    Cranelift,
}

/// The planes of a device's kernels, whichever generator makes them.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Planes {
    /// The plane of a kernel that can tell.
    pub(crate) dim: u32,
    /// Whether the other kernels must have it too.
    pub(crate) is_binding: bool,
}

impl Kind {
    /// The width of the registers that it uses.
    pub(crate) const fn vector_bits(self, set: InstructionSet) -> u32 {
        match self {
            Self::Llvm => set.vector_bits(),
            Self::Cranelift => 128,
        }
    }

    pub(crate) fn machine(self, set: InstructionSet, planes: Planes) -> Machine {
        let bits = self.vector_bits(set);
        let binding = planes.is_binding.then_some(planes.dim);
        Machine::new(bits, set.is_x86(), set.has_fma(), binding).seen_as(planes.dim)
    }
}

/// The generator of a device. LLVM may not have been loaded yet.
#[derive(Clone)]
pub(crate) enum Choice {
    Llvm(Library),
    #[cfg(feature = "cranelift")]
    Cranelift,
}

impl Choice {
    pub(crate) fn new(settings: &Settings, cache: &BinaryCache, trust: Trust) -> Result<Self> {
        let is_forced = settings.cpu_engine == Some(CpuEngine::Llvm);
        if settings.cpu_engine.is_some() && !is_forced {
            return Self::built_in("GRIDLANE_CPU_ENGINE asks for Cranelift");
        }
        match Library::find(settings.llvm.as_deref(), cache, trust) {
            Ok(library) => Ok(Self::Llvm(library)),
            Err(error) if is_forced => Err(Error::unavailable("cpu", error)),
            Err(error) => Self::built_in(&error).inspect(|_| {
                // Having no LLVM is usual, but not if one was named, or was thought to work.
                if settings.llvm.is_some() || trust == Trust::Nothing {
                    static WARNED: Once = Once::new();
                    let message =
                        format!("{error}; compiling with Cranelift, whose code is slower");
                    WARNED.call_once(|| warn(&message));
                }
            }),
        }
    }

    #[cfg(feature = "cranelift")]
    fn built_in(_: impl std::fmt::Display) -> Result<Self> {
        Ok(Self::Cranelift)
    }

    #[cfg(not(feature = "cranelift"))]
    fn built_in(why: impl std::fmt::Display) -> Result<Self> {
        let remedy =
            "This build leaves out Cranelift; turn on the `cranelift` feature of `gridlane`";
        Err(Error::unavailable("cpu", format!("{why}. {remedy}")))
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Llvm(library) => library
                .version
                .map_or("llvm".into(), |it| format!("llvm {it}")),
            #[cfg(feature = "cranelift")]
            Self::Cranelift => crate::cranelift::name(),
        }
    }

    pub(crate) const fn library(&self) -> Option<&Library> {
        match self {
            Self::Llvm(library) => Some(library),
            #[cfg(feature = "cranelift")]
            Self::Cranelift => None,
        }
    }

    /// Loads LLVM if it is the choice.
    pub(crate) fn load(&self) -> Result<Generator, CodeError> {
        match self {
            Self::Llvm(library) => library.load().map(Generator::Llvm),
            #[cfg(feature = "cranelift")]
            Self::Cranelift => Ok(Generator::Cranelift),
        }
    }
}

/// A generator that is ready.
#[derive(Clone, Copy)]
pub(crate) enum Generator {
    Llvm(&'static Llvm),
    #[cfg(feature = "cranelift")]
    Cranelift,
}

/// A kernel's vector code, and where it is going.
pub(crate) struct Job<'a> {
    pub(crate) kernel: &'a str,
    pub(crate) module: Module,
    pub(crate) target: Target,
    /// The processor that the module is laid out for. Only a rehearsal makes it differ from the target.
    pub(crate) layout: InstructionSet,
}

impl Job<'_> {
    pub(crate) fn llvm_text(&self, version: u32) -> Result<String> {
        let (bits, is_x86) = (self.layout.vector_bits(), self.layout.is_x86());
        print(&self.module, Dialect::new(version, bits, is_x86))
    }
}

impl Generator {
    pub(crate) const fn kind(self) -> Kind {
        match self {
            Self::Llvm(_) => Kind::Llvm,
            #[cfg(feature = "cranelift")]
            Self::Cranelift => Kind::Cranelift,
        }
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Llvm(llvm) => format!("llvm {}", llvm.version()),
            #[cfg(feature = "cranelift")]
            Self::Cranelift => crate::cranelift::name(),
        }
    }

    pub(crate) fn image(self, job: Job<'_>) -> Result<Image> {
        let image = match self {
            Self::Llvm(llvm) => {
                let text = job.llvm_text(llvm.version())?;
                drop(job.module);
                let object = llvm.compile(&text, llvm.passes(), job.target);
                object.and_then(|object| Image::from_elf(&object, ENTRY))
            }
            #[cfg(feature = "cranelift")]
            Self::Cranelift => crate::cranelift::compile(job.module, job.target),
        };
        image.map_err(|error| error.in_compiling(job.kernel))
    }

    /// The generator's own IR, with its files' extension, and the assembly.
    pub(crate) fn listings(self, job: Job<'_>) -> Result<[(&'static str, String); 2]> {
        let listings = match self {
            Self::Llvm(llvm) => {
                let text = job.llvm_text(llvm.version())?;
                let assembly = llvm.assembly(&text, llvm.passes(), job.target);
                assembly.map(|assembly| [("ll", text), ("s", assembly)])
            }
            #[cfg(feature = "cranelift")]
            Self::Cranelift => crate::cranelift::listings(job.module, job.target)
                .map(|[text, assembly]| [("clif", text), ("s", assembly)]),
        };
        listings.map_err(|error| error.in_compiling(job.kernel))
    }
}
