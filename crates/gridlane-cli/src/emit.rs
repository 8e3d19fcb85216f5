//! `gridlane emit`.

use gridlane::Settings;

use crate::output::{Failure, Output};
use crate::suite::Case;

#[derive(clap::Args)]
pub struct Arguments {
    /// A kernel of the benchmark suite
    name: Case,
    /// The code to print
    #[arg(long)]
    target: Target,
    /// Leave the bounds checks out, as `launch_unchecked` does
    #[arg(long)]
    unchecked: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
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

pub fn run(arguments: &Arguments, output: &Output) -> Result<(), Failure> {
    if output.is_json() {
        return Err(Failure::Usage(
            "`emit` prints code, so it takes no --json".into(),
        ));
    }
    let settings = Settings::from_env()?;
    let kernel = arguments.name.trace(!arguments.unchecked, settings.fuse)?;
    let code = match arguments.target {
        Target::Ir => kernel.to_string(),
        Target::Llvm => gridlane_cpu::emit_llvm(&kernel, &settings)?,
        Target::Asm => gridlane_cpu::emit_asm(&kernel, &settings)?,
        #[cfg(feature = "wgpu")]
        Target::Wgsl => gridlane_wgpu::emit(&kernel)?,
        #[cfg(not(feature = "wgpu"))]
        Target::Wgsl => return Err(left_out("wgpu")),
        #[cfg(feature = "cuda")]
        Target::Cuda => gridlane_cuda::emit(&kernel)?,
        #[cfg(not(feature = "cuda"))]
        Target::Cuda => return Err(left_out("cuda")),
    };
    output.text(&code)
}

#[cfg(not(all(feature = "cuda", feature = "wgpu")))]
fn left_out(feature: &str) -> Failure {
    Failure::Failed(format!(
        "this build has no {feature} back end; build it with `--features {feature}`"
    ))
}
