use crate::{SUITE, finish, gridlane, text};

#[test]
fn every_kernel_has_ir_and_vector_llvm() {
    for name in SUITE {
        let ir = text(&format!("emit {name} --target ir"));
        assert!(ir.starts_with(&format!("kernel {name:?}")), "{ir}");
        let llvm = text(&format!("emit {name} --target llvm"));
        assert!(
            llvm.contains("define ") && (llvm.contains(" x float>") || llvm.contains(" x i32>"))
        );
    }
    assert!(text("emit saxpy --target ir --unchecked").contains("unchecked"));
    assert!(!text("emit saxpy --target ir").contains("unchecked"));
}

#[test]
fn assembly_can_be_had_for_a_processor_that_is_not_here() {
    for (target, fused, register) in [
        ("avx2", "vfmadd", "%ymm"),
        ("avx512", "vfmadd", "%zmm"),
        ("neon", "fmla", ".4s"),
    ] {
        let mut command = gridlane("emit gelu --target asm");
        let (assembly, _) = finish(command.env("GRIDLANE_CPU_TARGET", target), 0);
        let vectorised = |line: &str| line.contains(fused) && line.contains(register);
        assert!(assembly.lines().any(vectorised), "{assembly}");
        assert!(!assembly.contains("tanhf"), "{assembly}");
    }
}

/// The random kernels show that each layout is right; this shows that the fast ones are chosen.
#[test]
fn each_kind_of_access_gets_its_own_code() {
    let llvm = |name: &str| {
        let mut command = gridlane(&format!("emit {name} --target llvm"));
        finish(command.env("GRIDLANE_CPU_TARGET", "avx2"), 0).0
    };
    for name in [
        "saxpy",
        "gelu",
        "reduce",
        "matmul",
        "mandelbrot",
        "nbody",
        "sort",
    ] {
        let text = llvm(name);
        assert!(!text.starts_with("; Layout { width: 1,"), "{name}: {text}");
        assert!(!text.contains("gather"), "{name}: {text}");
    }
    assert!(llvm("dot").starts_with("; Layout { width: 32,"));
    assert!(llvm("sparse").starts_with("; Layout { width: 1,"));
    assert!(llvm("gemv").contains("load <4 x float>"), "no window");
}
