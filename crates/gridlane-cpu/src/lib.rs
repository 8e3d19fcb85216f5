//! Gridlane's CPU device: kernels compiled to SIMD lanes.
//!
//! A kernel goes through `prepare` (rewrites of the IR), `plan` (the layout of units on lanes,
//! the shape of each value, the split at barriers), `emit` (LLVM text) and `llvm` (machine code).

mod abi;
mod compiler;
mod emit;
mod engine;
mod llvm;
mod object;
mod perf;
mod plan;
mod prepare;

use gridlane_ir::Kernel;
use gridlane_runtime::host::Engine;
use gridlane_runtime::{Error, Result, Settings};

use compiler::{Compiler, lower};
use plan::Machine;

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
    let machine = match Compiler::new(settings) {
        Ok(compiler) => compiler.machine,
        Err(Error::Unavailable { .. }) => Machine::new(256, true, true, settings.plane_dim),
        Err(error) => return Err(error),
    };
    Ok(lower(kernel, &machine)?.text)
}

/// The assembly of a kernel, for a target that this processor need not be able to run.
///
/// # Errors
/// If there is no usable LLVM, or a setting is wrong.
pub fn emit_asm(kernel: &Kernel, settings: &Settings) -> Result<String> {
    let compiler = Compiler::new(settings)?;
    compiler.assembly(kernel, &lower(kernel, &compiler.machine)?.text)
}
