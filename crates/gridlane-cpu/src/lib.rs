//! Gridlane's CPU device: kernels compiled to SIMD lanes.
//!
//! Use it through the `gridlane` crate. Nothing here is a stable interface.
//!
//! `gridlane-lanes` makes vector code of a kernel. `llvm` prints that, compiles it and loads it.

mod compiler;
mod engine;
mod explain;
mod llvm;
mod object;
mod perf;
mod proving;

use gridlane_ir::Kernel;
use gridlane_lanes::Machine;
use gridlane_runtime::host::Engine;
use gridlane_runtime::{Error, Result, Settings};

use compiler::{Compiler, lower};
use llvm::print::Dialect;

/// The engine of the CPU device.
///
/// # Errors
/// If there is no usable LLVM, or this processor cannot run the target that the settings name.
pub fn engine(settings: &Settings) -> Result<impl Engine + use<>> {
    let compiler = Compiler::new(settings)?;
    if !compiler.target.runs_here() {
        let name = settings.cpu_target.as_deref().unwrap_or_default();
        return Err(Error::setting(
            "GRIDLANE_CPU_TARGET",
            name,
            "a target that this processor can run",
        ));
    }
    Ok(compiler)
}

/// The LLVM text of a kernel. With no usable LLVM, it is written for 256-bit vectors.
///
/// # Errors
/// If a setting is wrong.
pub fn emit_llvm(kernel: &Kernel, settings: &Settings) -> Result<String> {
    let printed = match Compiler::new(settings) {
        Err(Error::Unavailable { .. }) => {
            let machine = Machine::new(256, true, true, settings.plane_dim);
            lower(kernel, &machine, Dialect::new(u32::MAX, 256, true))
        }
        compiler => compiler?.lower(kernel),
    };
    Ok(printed?.text)
}

/// The assembly of a kernel, for a target that this processor need not be able to run.
///
/// # Errors
/// If there is no usable LLVM, or a setting is wrong.
pub fn emit_asm(kernel: &Kernel, settings: &Settings) -> Result<String> {
    let compiler = Compiler::new(settings)?;
    compiler.assembly(kernel, &compiler.lower(kernel)?.text)
}

/// For tests: an engine that lays kernels out as for the processor `target`, but has LLVM compile
/// them for this one.
#[doc(hidden)]
pub fn rehearsal(settings: &Settings, target: &str) -> Result<impl Engine + use<>> {
    let mut other = settings.clone();
    other.cpu_target = Some(target.into());
    let mut compiler = Compiler::new(settings)?;
    let other = Compiler::new(&other)?;
    (compiler.machine, compiler.dialect) = (other.machine, other.dialect);
    Ok(compiler)
}

/// For tests: the object file of a kernel, for a target that this processor need not be able to run.
#[doc(hidden)]
pub fn emit_object(kernel: &Kernel, settings: &Settings) -> Result<Vec<u8>> {
    let compiler = Compiler::new(settings)?;
    compiler.object(kernel, &compiler.lower(kernel)?.text)
}
