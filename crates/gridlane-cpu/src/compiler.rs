//! From a kernel to LLVM text, and from there to machine code.

use gridlane_ir::{Kernel, with_stack_for};
use gridlane_runtime::backend::BinaryCache;
use gridlane_runtime::process::room;
use gridlane_runtime::{Error, Result, Settings};

use crate::emit::{Module, emit};
use crate::llvm::{Llvm, LlvmError, Target};
use crate::object;
use crate::plan::Machine;
use crate::prepare::{prepare, room_to_prepare};

/// Compiles for one processor with one LLVM.
#[derive(Clone)]
pub(crate) struct Compiler {
    pub(crate) llvm: &'static Llvm,
    pub(crate) target: Target,
    pub(crate) machine: Machine,
    pub(crate) cache: BinaryCache,
    pub(crate) names_for_perf: bool,
}

impl Compiler {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let llvm = Llvm::load(settings.llvm.as_deref())
            .map_err(|error| Error::unavailable("cpu", error))?;
        let name = settings.cpu_target.as_deref();
        let target = llvm.target(name).map_err(|error| match error {
            LlvmError::Target { .. } => Error::setting(
                "GRIDLANE_CPU_TARGET",
                name.unwrap_or("native"),
                "native, sse2, avx2, avx512 or neon",
            ),
            other => Error::unavailable("cpu", other),
        })?;
        let machine = Machine::new(
            target.vector_bits(),
            target.is_x86(),
            target.has("fma") || !target.is_x86(),
            settings.plane_dim,
        );
        Ok(Self {
            cache: object::cache(settings, llvm, &target, &machine),
            names_for_perf: settings.perf_map,
            llvm,
            target,
            machine,
        })
    }

    /// LLVM only tidies up and selects instructions; the code is already vectors.
    const fn passes(&self) -> &'static str {
        match self.llvm.version() {
            ..18 => {
                "function(sroa,early-cse<memssa>,instcombine,simplifycfg,loop-mssa(loop-rotate,licm),simplifycfg)"
            }
            _ => {
                "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),simplifycfg)"
            }
        }
    }

    pub(crate) fn object(&self, kernel: &Kernel, text: &str) -> Result<Vec<u8>> {
        self.llvm
            .compile(text, self.passes(), &self.target)
            .map_err(|error| error.in_compiling(&kernel.name))
    }

    pub(crate) fn assembly(&self, kernel: &Kernel, text: &str) -> Result<String> {
        self.llvm
            .assembly(text, self.passes(), &self.target)
            .map_err(|error| error.in_compiling(&kernel.name))
    }
}

/// The LLVM text of a kernel.
pub(crate) fn lower(kernel: &Kernel, machine: &Machine) -> Result<Module> {
    // Straightening early exits adds some levels of its own.
    let depth = kernel.body.depth() * 2;
    with_stack_for(depth, || {
        room::require(room_to_prepare(kernel))?;
        let prepared = prepare(kernel, kernel.options.fuse && machine.fma)
            .map_err(|error| Error::compile(&*kernel.name, error))?;
        emit(&prepared, machine)
    })
}
