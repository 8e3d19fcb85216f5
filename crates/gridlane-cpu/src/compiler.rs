//! From a kernel to LLVM text, and from there to machine code.

use gridlane_ir::Kernel;
use gridlane_lanes::vector::Module;
use gridlane_lanes::{Machine, Prover};
use gridlane_runtime::backend::BinaryCache;
use gridlane_runtime::process::room;
use gridlane_runtime::{Error, Result, Settings};

use crate::explain::explain;
use crate::llvm::print::{Dialect, print};
use crate::llvm::{Llvm, LlvmError, Target};
use crate::object;

/// Compiles for one processor with one LLVM.
#[derive(Clone)]
pub(crate) struct Compiler {
    pub(crate) llvm: &'static Llvm,
    pub(crate) target: Target,
    pub(crate) machine: Machine,
    pub(crate) dialect: Dialect,
    pub(crate) cache: BinaryCache,
    pub(crate) names_for_perf: bool,
    pub(crate) explains: bool,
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
            dialect: Dialect::new(llvm.version(), target.vector_bits(), target.is_x86()),
            names_for_perf: settings.perf_map,
            explains: settings.explain,
            llvm,
            target,
            machine,
        })
    }

    pub(crate) fn lower(&self, kernel: &Kernel) -> Result<Printed> {
        lower(kernel, &self.machine, self.dialect)
    }

    /// The report on a kernel, which is lowered for it even if its code is in the cache.
    pub(crate) fn explain(&self, kernel: &Kernel) -> Result<String> {
        let (module, _) = lay_out(kernel, &self.machine)?;
        Ok(explain(kernel, &module, self.target.vector_bits()))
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

/// A kernel as LLVM text, and what running it takes.
pub(crate) struct Printed {
    pub(crate) text: String,
    pub(crate) scratch_bytes: u64,
    pub(crate) cycles_per_cube: Option<f64>,
    pub(crate) prover: Prover,
}

fn lay_out(kernel: &Kernel, machine: &Machine) -> Result<(Module, Prover)> {
    gridlane_lanes::lower(kernel, machine, room::has).map_err(|error| match error {
        gridlane_lanes::Error::Kernel(error) => Error::compile(&*kernel.name, error),
        gridlane_lanes::Error::NoRoom(bytes) => Error::out_of_host_memory(bytes),
    })
}

pub(crate) fn lower(kernel: &Kernel, machine: &Machine, dialect: Dialect) -> Result<Printed> {
    let (module, prover) = lay_out(kernel, machine)?;
    Ok(Printed {
        text: print(&module, dialect)?,
        scratch_bytes: module.scratch_bytes,
        cycles_per_cube: module.cycles_per_cube,
        prover,
    })
}
