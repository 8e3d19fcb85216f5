//! These run on the LLVM that `GRIDLANE_LLVM` names, or else the one that is found.

#[cfg(unix)]
mod exit;

use std::fs;
use std::mem::transmute;
use std::path::{Path, PathBuf};

use gridlane_lanes::kernel_abi;
use gridlane_runtime::Settings;
use gridlane_runtime::backend::BinaryCache;

use super::{Library, Llvm, Trust, search};
use crate::error::Result;
use crate::image::{Code, Image};
use crate::target::{InstructionSet, Target};

fn find(explicit: Option<&Path>) -> Result<Library> {
    Library::find(
        explicit,
        &BinaryCache::new(&Settings::default(), &()),
        Trust::Nothing,
    )
}

fn llvm() -> &'static Llvm {
    let explicit = std::env::var_os("GRIDLANE_LLVM").map(PathBuf::from);
    find(explicit.as_deref()).unwrap().load().unwrap()
}

fn host() -> Target {
    Target::native().unwrap()
}

fn link(object: &[u8], symbol: &str) -> Result<Code> {
    Image::from_elf(object, symbol)?.map()
}

fn build(text: &str, target: Target) -> Code {
    link(&llvm().compile(text, "default<O1>", target).unwrap(), "f").unwrap()
}

/// A function with a constant pool, which needs a relocation and a second section.
fn scale_by(factor: u32) -> String {
    format!("define float @f(float %x) nounwind {{ %y = fmul float %x, {factor}.0 ret float %y }}")
}

fn call(code: &Code, x: f32) -> f32 {
    kernel_abi! { type Scale = fn(f32) -> f32; }
    // SAFETY: only code from `scale_by` is passed here.
    unsafe { transmute::<*const (), Scale>(code.entry())(x) }
}

fn scratch_folder(name: &str) -> PathBuf {
    let folder = std::env::temp_dir().join(format!("gridlane-{name}-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Runs one test of this module in a process of its own. True in that process.
fn in_child(test: &str, runs: usize) -> bool {
    crate::in_child(&format!("llvm::tests::{test}"), runs)
}

#[test]
fn threads_compile_and_link_the_same_symbol_at_once() {
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                let factors = thread * 10 + 3..thread * 10 + 8;
                let codes: Vec<_> = factors.map(|n| (n, build(&scale_by(n), host()))).collect();
                for (factor, code) in codes {
                    assert_eq!(call(&code, 2.0), 2.0 * factor as f32);
                }
            });
        }
    });
}

#[test]
fn every_failure_is_an_error_and_the_next_compile_works() {
    let error = |text: &str, passes, target: Target| {
        let result = llvm().compile(text, passes, target);
        result.unwrap_err().to_string()
    };
    assert!(error("define nonsense", "", host()).contains("failed to parse"));
    let undominated = "define i32 @f() { %a = add i32 %b, 1 %b = add i32 1, 1 ret i32 %a }";
    assert!(error(undominated, "", host()).contains("does not dominate"));
    assert!(error(&scale_by(3), "no-such-pass", host()).contains("no-such-pass"));
    let bad_assembly = r#"define void @f() { call void asm sideeffect "bogus", ""() ret void }"#;
    assert!(error(bad_assembly, "", host()).contains("bogus"));
    // LLVM treats this one as fatal.
    let unselectable = "declare i32 @llvm.x86.bmi.pdep.32(i32, i32)
        define i32 @f(i32 %a) { %b = call i32 @llvm.x86.bmi.pdep.32(i32 %a, i32 5) ret i32 %b }";
    let old = InstructionSet::Sse2.into();
    assert!(error(unselectable, "", old).contains("Cannot select"));

    assert_eq!(call(&build(&scale_by(3), host()), 2.0), 6.0);
}

#[test]
fn link_failures_name_the_symbol() {
    let error = |object: &[u8], symbol| link(object, symbol).err().unwrap().to_string();
    let text = "declare i32 @getpid() define i32 @f() { %p = call i32 @getpid() ret i32 %p }";
    let object = llvm().compile(text, "", host()).unwrap();
    assert!(error(&object, "f").contains("getpid"));
    let object = llvm().compile(&scale_by(3), "", host()).unwrap();
    assert!(error(&object, "absent").contains("absent"));
    assert!(error(b"not an object", "f").contains("cannot be linked"));
    assert_eq!(call(&build(&scale_by(3), host()), 2.0), 6.0);
}

#[test]
fn each_target_gets_its_own_instructions() {
    let text = "define void @f(ptr %p) nounwind {
        %x = load <16 x float>, ptr %p
        %y = fmul <16 x float> %x, %x
        store <16 x float> %y, ptr %p
        ret void }";
    for (name, bits, register) in [
        ("sse2", 128, "%xmm"),
        ("avx2", 256, "%ymm"),
        ("avx512", 512, "%zmm"),
        ("neon", 128, ".4s"),
    ] {
        let target = Target::named(Some(name)).unwrap().unwrap();
        assert_eq!(target.set.vector_bits(), bits);
        let assembly = llvm().assembly(text, "", target).unwrap();
        assert!(assembly.contains(register), "{name}: {assembly}");
    }
    let runs = |name| InstructionSet::named(name).unwrap().runs_here();
    assert_eq!(runs("sse2"), cfg!(target_arch = "x86_64"));
    assert_eq!(runs("neon"), cfg!(target_arch = "aarch64"));
    let unknown = Target::named(Some("z80")).unwrap_err().to_string();
    assert!(unknown.contains("z80") && unknown.contains("avx2"));
}

#[test]
fn helpers_stand_in_for_missing_instructions() {
    let text = "
        declare float @llvm.fma.f32(float, float, float)
        declare double @llvm.floor.f64(double)
        declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
        define void @f(ptr %out, i64 %bytes, float %x, double %y) nounwind {
          call void @llvm.memset.p0.i64(ptr %out, i8 0, i64 %bytes, i1 0)
          %fused = call float @llvm.fma.f32(float %x, float %x, float -1.0)
          store float %fused, ptr %out
          %floor = call double @llvm.floor.f64(double %y)
          %narrow = fptrunc double %floor to float
          %second = getelementptr float, ptr %out, i64 1
          store float %narrow, ptr %second
          %half = fptrunc double %y to half
          %wide = fpext half %half to float
          %third = getelementptr float, ptr %out, i64 2
          store float %wide, ptr %third
          ret void }";
    let oldest = [InstructionSet::Sse2, InstructionSet::Neon][usize::from(!host().set.is_x86())];
    let code = build(text, oldest.into());
    let mut out = [9.0f32; 5];
    // Just above the midpoint of two halves, which rounding through `f32` would lose.
    let (x, y) = (1.0 + f32::EPSILON * 2048.0, 2049.0 + 1e-9);
    kernel_abi! { type Entry = fn(*mut f32, u64, f32, f64); }
    // SAFETY: `text` has this signature and writes the first 16 bytes.
    unsafe { transmute::<*const (), Entry>(code.entry())(out.as_mut_ptr(), 16, x, y) };
    assert_ne!(x.mul_add(x, -1.0), x * x - 1.0);
    assert_eq!(out, [x.mul_add(x, -1.0), 2049.0, 2050.0, 0.0, 9.0]);
}

#[cfg(target_os = "linux")]
#[test]
fn dropped_code_gives_its_memory_back() {
    if !in_child("dropped_code_gives_its_memory_back", 1) {
        return;
    }
    let resident_pages = || -> usize {
        let statm = fs::read_to_string("/proc/self/statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse().unwrap()
    };
    let churn = |compiles: u32, links: u32| {
        for factor in 3..compiles + 3 {
            let object = llvm().compile(&scale_by(factor), "dce", host()).unwrap();
            for _ in 0..links {
                let code = link(&object, "f").unwrap();
                assert_eq!(call(&code, 1.0), factor as f32);
            }
        }
    };
    churn(20, 10);
    let before = resident_pages();
    churn(200, 50);
    // Ten thousand objects came and went.
    let grown = resident_pages().saturating_sub(before);
    assert!(grown < 256, "{grown} pages");
}

#[test]
fn an_explicit_path_is_the_only_place_tried() {
    let error = |path: &Path| find(Some(path)).unwrap_err().to_string();
    let folder = scratch_folder("explicit");
    assert!(error(&folder).contains("holds no such library"));
    let file = folder.join("libLLVM.so");
    assert!(error(&file).contains("libLLVM.so: "));
    let junk = folder.join("junk.so");
    fs::write(&junk, "junk").unwrap();
    let message = error(&junk);
    assert!(message.contains("junk.so is unusable"), "{message}");
    assert!(message.contains("GRIDLANE_LLVM") && message.contains("install"));
    assert!(error(Path::new("libLLVM.so")).contains("bare name"));
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn a_fruitless_search_lists_what_it_tried() {
    let tried = std::cell::RefCell::new(Vec::new());
    let result = search::first_usable::<()>(None, |path| {
        tried.borrow_mut().push(path.to_owned());
        Err("refused".to_owned())
    });
    let message = result.unwrap_err().to_string();
    let program = std::env::current_exe().unwrap();
    let first = format!("looked in [{}, ", program.parent().unwrap().display());
    assert!(message.contains(&first) && message.contains("Install"));
    for path in tried.take() {
        assert!(path.is_absolute());
        assert!(message.contains(&format!("{} is unusable: refused", path.display())));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn only_whole_and_recent_libraries_are_candidates_newest_first() {
    let folder = scratch_folder("candidates");
    let wanted = ["libLLVM.so.22.1-rust-1.95.0-stable", "libLLVM-15.so.1"];
    let others = ["libLLVM-14.so.1", "libLLVMCore.so.18", "libLLVM-18.a"];
    for name in wanted.iter().chain(&others) {
        fs::write(folder.join(name), [0; 8192]).unwrap();
    }
    fs::write(folder.join("libLLVM-22-rust-1.95.0-stable.so"), "INPUT()").unwrap();
    let found = search::libraries_in(&folder);
    assert_eq!(found, wanted.map(|name| folder.join(name)));
    assert!(search::libraries_in(Path::new(".")).is_empty());
    fs::remove_dir_all(folder).unwrap();
}
