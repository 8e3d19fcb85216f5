//! `gridlane emit`.

mod library;
mod lister;

use clap::ValueEnum;
use gridlane::{Client, Settings};
use gridlane_ir::Kernel;
use gridlane_runtime::host::Engine;

use crate::output::{Failure, Output};
use crate::suite::Case;

#[derive(clap::Args)]
pub struct Arguments {
    /// A kernel of the benchmark suite, or an operation of the library, such as ops.matmul.f16
    #[arg(value_parser = subject, required_unless_present = "list")]
    name: Option<Subject>,
    /// The code to print
    #[arg(long, required_unless_present = "list")]
    target: Option<Target>,
    /// Leave the bounds checks out of a kernel of the suite, as `launch_unchecked` does
    #[arg(long)]
    unchecked: bool,
    /// The GPU that the library chooses its CUDA kernels for
    #[arg(long, default_value = "h100")]
    gpu: Gpu,
    /// Print every name
    #[arg(long, exclusive = true)]
    list: bool,
}

#[derive(Clone, Copy)]
enum Subject {
    Suite(Case),
    Library(fn(&Client) -> gridlane::Result<()>),
}

fn subjects() -> impl Iterator<Item = (String, Subject)> {
    let suite = Case::value_variants()
        .iter()
        .map(|&case| (case.name(), Subject::Suite(case)));
    suite.chain(
        library::all()
            .into_iter()
            .map(|(name, call)| (name, Subject::Library(call))),
    )
}

fn subject(name: &str) -> Result<Subject, &'static str> {
    let found = subjects().find(|(own, _)| own == name);
    found
        .map(|(_, subject)| subject)
        .ok_or("there is no such kernel; `gridlane emit --list` prints the names")
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// Gridlane's own representation
    Ir,
    /// What the CPU device hands to LLVM
    Llvm,
    /// Assembly for this processor, or for GRIDLANE_CPU_TARGET
    Asm,
    /// The shader that wgpu gets
    Wgsl,
    /// CUDA C++
    Cuda,
}

#[derive(Clone, Copy, ValueEnum)]
enum Gpu {
    /// Compute capability 7.5
    T4,
    /// 8.0
    A100,
    /// 8.9
    L4,
    /// 9.0
    H100,
}

#[cfg(feature = "cuda")]
impl Gpu {
    /// Its compute capability times ten, its multiprocessors, and the KiB of shared memory that a block may have.
    const fn figures(self) -> [u32; 3] {
        match self {
            Self::T4 => [75, 40, 64],
            Self::A100 => [80, 108, 163],
            Self::L4 => [89, 58, 99],
            Self::H100 => [90, 132, 227],
        }
    }
}

pub fn run(arguments: &Arguments, output: &Output) -> Result<(), Failure> {
    if output.is_json() {
        return Err(Failure::Usage(
            "`emit` prints code, so it takes no --json".into(),
        ));
    }
    let Some((subject, target)) = arguments.name.zip(arguments.target) else {
        return output.text(&subjects().map(|(name, _)| name + "\n").collect::<String>());
    };
    let settings = Settings::from_env()?;
    let code = match (subject, target) {
        (Subject::Suite(case), _) => code_of(
            &case.trace(!arguments.unchecked, settings.fuse)?,
            target,
            &settings,
        )?,
        _ if arguments.unchecked => {
            return Err(Failure::Usage(
                "the library always checks, so it takes no --unchecked".into(),
            ));
        }
        #[cfg(feature = "cuda")]
        (Subject::Library(call), Target::Cuda) => {
            let [gpu, multiprocessors, shared_kib] = arguments.gpu.figures();
            let device = gridlane_cuda::describe(gpu, multiprocessors, u64::from(shared_kib) << 10);
            gridlane_cuda::emit_together(&lister::variants(device, &settings, call)?)?
        }
        #[cfg(feature = "wgpu")]
        (Subject::Library(call), Target::Wgsl) => {
            let variants = lister::variants(gridlane_wgpu::describe(), &settings, call)?;
            let shaders: gridlane::Result<Vec<_>> =
                variants.iter().map(gridlane_wgpu::emit_variant).collect();
            shaders?.join("\n")
        }
        (Subject::Library(call), _) => {
            let kernels = lister::kernels(
                gridlane_cpu::engine(&settings)?.properties(),
                &settings,
                call,
            )?;
            let texts: Result<Vec<_>, _> = kernels
                .iter()
                .map(|kernel| code_of(kernel, target, &settings))
                .collect();
            texts?.join("\n")
        }
    };
    output.text(&code)
}

fn code_of(kernel: &Kernel, target: Target, settings: &Settings) -> Result<String, Failure> {
    Ok(match target {
        Target::Ir => kernel.to_string(),
        Target::Llvm => gridlane_cpu::emit_llvm(kernel, settings)?,
        Target::Asm => gridlane_cpu::emit_asm(kernel, settings)?,
        #[cfg(feature = "wgpu")]
        Target::Wgsl => gridlane_wgpu::emit(kernel)?,
        #[cfg(not(feature = "wgpu"))]
        Target::Wgsl => return Err(left_out("wgpu")),
        #[cfg(feature = "cuda")]
        Target::Cuda => gridlane_cuda::emit(kernel)?,
        #[cfg(not(feature = "cuda"))]
        Target::Cuda => return Err(left_out("cuda")),
    })
}

#[cfg(not(all(feature = "cuda", feature = "wgpu")))]
fn left_out(feature: &str) -> Failure {
    Failure::Failed(format!(
        "this build has no {feature} back end; build it with `--features {feature}`"
    ))
}
