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

#[test]
fn the_library_has_code_for_each_target() {
    let names = text("emit --list");
    assert!(
        ["saxpy", "ops.matmul.f16", "ops.sort.f32"]
            .iter()
            .all(|name| names.lines().any(|it| it == *name)),
        "{names}"
    );
    assert!(text("emit ops.softmax.f32 --target ir").starts_with("kernel "));
    assert!(text("emit ops.map.f16 --target llvm").contains("define "));
    #[cfg(feature = "wgpu")]
    assert!(text("emit ops.matmul.f32 --target wgsl").contains("// The kernel `multiply_tiles`"));
    #[cfg(feature = "cuda")]
    for (name, gpu, kernel) in [
        ("f16", "h100", "fragments"),
        ("bf16", "a100", "fragments"),
        ("bf16", "t4", "tiles"),
    ] {
        let code = text(&format!("emit ops.matmul.{name} --target cuda --gpu {gpu}"));
        assert!(
            code.contains(&format!(" multiply_{kernel}_proven(")),
            "{name} on {gpu}"
        );
    }
}
