//! The built-in code generator: prints the lanes' vector IR to Cranelift, and links what that makes.
//!
//! Cranelift's vectors have 128 bits, so `pack` holds each of ours as several. It has no masks or 16-bit floats
//! either, and the other modules build those from what it has. At that width, the emitter itself writes gathers,
//! scatters and masked stores lane by lane.

mod arith;
mod convert;
mod function;
mod inst;
mod integer;
mod masks;
mod memory;
mod pack;
mod shuffle;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{ExternalName, LibCall};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedMachReloc, FinalizedRelocTarget};
use gridlane_lanes::vector::{Module, Table};

use crate::error::{CodeError, Result};
use crate::guard;
use crate::image::{Fixup, Helper, Image, Linker};
use crate::target::{InstructionSet, Target};

const FAILED: &str = "Cranelift failed to generate code";
/// Ample memory for a compile, and for each lane of each instruction.
const LEAST_ROOM: u64 = 4 << 20;
const ROOM_A_LANE: u64 = 1 << 10;
/// The namespaces of the module's functions and tables.
const FUNCTIONS: u32 = 0;
const TABLES: u32 = 1;
const ALIGN: usize = 64;

/// Such as `cranelift 0.135`.
pub(crate) fn name() -> String {
    let version = cranelift_codegen::VERSION;
    let minor = version.rsplit_once('.').map_or(version, |parts| parts.0);
    format!("cranelift {minor}")
}

pub(crate) fn compile(module: Module, target: Target) -> Result<Image> {
    guard::isolated(room_for(&module), move || translate(&module, target, None))
}

/// Cranelift's IR as we print it, and its instructions.
pub(crate) fn listings(module: Module, target: Target) -> Result<[String; 2]> {
    guard::isolated(room_for(&module), move || {
        let mut listings = <[String; 2]>::default();
        translate(&module, target, Some(&mut listings)).map(|_| listings)
    })
}

fn room_for(module: &Module) -> u64 {
    let blocks = module.functions.iter().flat_map(|it| &it.blocks);
    let insts: usize = blocks.map(|it| it.insts.len() + 1).sum();
    LEAST_ROOM + insts as u64 * u64::from(module.layout.width.max(4)) * ROOM_A_LANE
}

fn failed(error: impl std::fmt::Debug) -> CodeError {
    CodeError::failed(FAILED, format!("{error:?}"))
}

/// What the printer may use beyond Cranelift's common instructions.
#[derive(Clone, Copy)]
struct Dialect {
    is_x86: bool,
    has_blend: bool,
}

fn back_end(target: Target) -> Result<(OwnedTargetIsa, Dialect)> {
    const AVX2: &str = "sse3 ssse3 sse41 sse42 popcnt avx avx2 fma bmi1 bmi2 lzcnt";
    const AVX512: &str = "avx512f avx512vl avx512dq";
    let mut builder = isa::lookup_by_name(target.set.triple()).map_err(|_| {
        let (name, remedy) = (target.set.name(), "it takes LLVM");
        CodeError::failed(
            FAILED,
            format!("it makes none for {name} on this processor; {remedy}"),
        )
    })?;
    let mut features: Vec<&str> = match target.set {
        InstructionSet::Sse2 | InstructionSet::Neon => Vec::new(),
        InstructionSet::Avx2 => AVX2.split(' ').collect(),
        InstructionSet::Avx512 => AVX2.split(' ').chain(AVX512.split(' ')).collect(),
    };
    features.extend(target.native.iter().flat_map(|_| native_features()));
    for feature in &features {
        builder.enable(&format!("has_{feature}")).map_err(failed)?;
    }
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "speed"),
        (
            "enable_verifier",
            if cfg!(debug_assertions) {
                "true"
            } else {
                "false"
            },
        ),
        ("unwind_info", "false"),
        ("enable_multi_ret_implicit_sret", "true"),
        // A stack grows only a page at a time on Windows, and has a guard of one page elsewhere.
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(failed)?;
    }
    let dialect = Dialect {
        is_x86: target.set.is_x86(),
        has_blend: features.contains(&"sse41"),
    };
    let isa = builder.finish(settings::Flags::new(flags));
    Ok((isa.map_err(failed)?, dialect))
}

/// What this processor has that its baseline may lack.
fn native_features() -> Vec<&'static str> {
    let found: &[(&str, bool)] = &[
        #[cfg(target_arch = "x86_64")]
        ("ssse3", is_x86_feature_detected!("ssse3")),
        #[cfg(target_arch = "x86_64")]
        ("sse41", is_x86_feature_detected!("sse4.1")),
        #[cfg(target_arch = "x86_64")]
        ("sse42", is_x86_feature_detected!("sse4.2")),
        #[cfg(target_arch = "aarch64")]
        ("lse", std::arch::is_aarch64_feature_detected!("lse")),
    ];
    found.iter().filter(|it| it.1).map(|it| it.0).collect()
}

fn translate(
    module: &Module,
    target: Target,
    mut listings: Option<&mut [String; 2]>,
) -> Result<Image> {
    let ((isa, dialect), mut linker) = (back_end(target)?, Linker::default());
    let place = |table: &Table| {
        let len = table.elem.bytes() as usize;
        let bytes = (table.contents.iter()).flat_map(|it| it.to_le_bytes().into_iter().take(len));
        linker.place(&bytes.collect::<Vec<_>>(), ALIGN)
    };
    let mut places = [Vec::new(), module.tables.iter().map(place).collect()];
    for function in &module.functions {
        let printed = function::print(module, function, dialect, isa.frontend_config());
        let mut context = Context::for_function(printed);
        if let Some([text, _]) = listings.as_deref_mut() {
            *text += &format!(
                "; {}: {:?}\n{}\n",
                function.name, module.layout, context.func
            );
            context.set_disasm(true);
        }
        let compiled = context.compile(&*isa, &mut ControlPlane::default());
        compiled.map_err(|error| failed(error.inner))?;
        let code = context.compiled_code().expect("it has just been compiled");
        if let Some(([_, text], assembly)) = listings.as_deref_mut().zip(code.vcode.as_ref()) {
            *text += &format!("{}:\n{assembly}\n", function.name);
        }
        let start = linker.place(code.code_buffer(), ALIGN);
        places[FUNCTIONS as usize].push(start);
        for relocation in code.buffer.relocs() {
            let at = start + relocation.offset as usize;
            let to = match relocation.target {
                FinalizedRelocTarget::Func(offset) => start + offset as usize,
                FinalizedRelocTarget::ExternalName(ExternalName::User(name)) => {
                    let name = &context.func.params.user_named_funcs()[name];
                    places[name.namespace as usize][name.index as usize]
                }
                _ => {
                    linker.import(at, helper(relocation).ok_or_else(|| failed(relocation))?);
                    continue;
                }
            };
            let fixup = fixup(relocation.kind).ok_or_else(|| failed(relocation))?;
            (linker.fix(at, fixup, to as i64 + relocation.addend)).map_err(failed)?;
        }
    }
    let entry = places[FUNCTIONS as usize].last();
    Ok(linker.finish(*entry.expect("a module has an entry")))
}

const fn fixup(kind: Reloc) -> Option<Fixup> {
    match kind {
        Reloc::X86PCRel4 | Reloc::X86CallPCRel4 => Some(Fixup::Relative32),
        Reloc::Arm64Call => Some(Fixup::Branch26),
        Reloc::Aarch64AdrPrelPgHi21 => Some(Fixup::Page21),
        Reloc::Aarch64AddAbsLo12Nc => Some(Fixup::Low12(0)),
        _ => None,
    }
}

/// The helper whose whole address a relocation asks for.
fn helper(relocation: &FinalizedMachReloc) -> Option<Helper> {
    let (FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)), Reloc::Abs8, 0) =
        (&relocation.target, relocation.kind, relocation.addend)
    else {
        return None;
    };
    Helper::named(match call {
        LibCall::CeilF32 => "ceilf",
        LibCall::CeilF64 => "ceil",
        LibCall::FloorF32 => "floorf",
        LibCall::FloorF64 => "floor",
        LibCall::TruncF32 => "truncf",
        LibCall::TruncF64 => "trunc",
        LibCall::NearestF32 => "rintf",
        LibCall::NearestF64 => "rint",
        LibCall::FmaF32 => "fmaf",
        LibCall::FmaF64 => "fma",
        LibCall::X86Pshufb => "pshufb",
        _ => return None,
    })
}
