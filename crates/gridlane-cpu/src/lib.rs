//! Gridlane's CPU device: kernels compiled to SIMD lanes.
//!
//! Use it through the `gridlane` crate. Nothing here is a stable interface.
//!
//! `gridlane-lanes` makes vector code of a kernel. `llvm` or `cranelift` makes machine code of that, and
//! `image` links and loads it.

mod compiler;
#[cfg(feature = "cranelift")]
mod cranelift;
mod engine;
mod error;
mod explain;
mod generator;
mod guard;
mod image;
mod llvm;
mod object;
mod parameters;
mod perf;
mod proving;
mod target;

use gridlane_ir::Kernel;
use gridlane_runtime::bundle::{Bundle, CPU_TARGETS, Family, digest};
use gridlane_runtime::host::Engine;
use gridlane_runtime::{Error, Result, Settings};

use compiler::Compiler;
use generator::Kind;
use target::Target;

/// The engine of the CPU device.
///
/// # Errors
/// If there is no code generator, or this processor cannot run the target that the settings name.
pub fn engine(settings: &Settings) -> Result<impl Engine + use<>> {
    let compiler = Compiler::new(settings, Bundle::open(settings, family())?)?;
    if !compiler.target.set.runs_here() {
        let name = settings.cpu_target.as_deref().unwrap_or_default();
        return Err(Error::setting(
            "GRIDLANE_CPU_TARGET",
            name,
            "a target that this processor can run",
        ));
    }
    compiler.with_generator()
}

/// The CPU's part of a bundle.
pub fn family() -> Family {
    let sources = [
        env!("GRIDLANE_SOURCE_HASH"),
        gridlane_ir::SOURCE_HASH,
        gridlane_lower::SOURCE_HASH,
        gridlane_lanes::SOURCE_HASH,
    ];
    Family {
        owns: |target| CPU_TARGETS.contains(&target),
        build: digest(&sources),
    }
}

/// The LLVM text of a kernel. With no usable LLVM, it is written for the newest.
///
/// # Errors
/// If a setting is wrong.
pub fn emit_llvm(kernel: &Kernel, settings: &Settings) -> Result<String> {
    let compiler = Compiler::new(settings, None)?;
    let with_generator = compiler.clone().with_generator();
    let version = with_generator
        .ok()
        .and_then(|it| it.choice()?.library()?.version);
    let (job, _) = compiler.lay_out(kernel, Kind::Llvm, compiler.target)?;
    job.llvm_text(version.unwrap_or(u32::MAX))
}

/// The assembly of a kernel, for a target that this processor need not be able to run.
///
/// # Errors
/// If no code generator knows the target, or a setting is wrong.
pub fn emit_asm(kernel: &Kernel, settings: &Settings) -> Result<String> {
    let compiler = Compiler::new(settings, None)?.with_generator()?;
    let [_, (_, assembly)] = compiler.listings(kernel)?;
    Ok(assembly)
}

/// For tests: an engine that lays kernels out as for the processor `target`, but compiles them for this one.
#[doc(hidden)]
pub fn rehearsal(settings: &Settings, target: &str) -> Result<impl Engine + use<>> {
    let mut compiler = Compiler::new(&settings.clone().with_cpu_target(target), None)?;
    (compiler.rehearsed, compiler.target) = (Some(compiler.target.set), Target::native()?);
    compiler.with_generator()
}

/// Runs one test in a process of its own. True in that process.
#[cfg(test)]
fn in_child(test: &str, runs: usize) -> bool {
    const MARK: &str = "GRIDLANE_TEST_CHILD";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    for _ in 0..runs {
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", test, "--nocapture"])
            .env(MARK, "1")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        assert!(output.stderr.is_empty(), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stdout).contains("running 1 test"));
    }
    false
}
