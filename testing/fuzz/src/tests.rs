use gridlane_ir::{Op, PlaneOp};
use gridlane_runtime::CpuEngine;

use crate::check::{compare, reference, run, settings};
use crate::{Case, FIRST_SHAPED_SEED, Subject, check, choices, shrink};

fn assert_agrees(seeds: std::ops::Range<u64>, subjects: &[Subject]) {
    for seed in seeds {
        if let Err(difference) = check(&Case::new(seed), subjects) {
            panic!(
                "{difference}\nshrink it with `cargo run --release -p gridlane-fuzz -- {seed} --passes --sanitizer --proof`"
            );
        }
    }
}

#[test]
fn the_passes_keep_the_meaning_and_the_sanitizer_stays_quiet() {
    assert_agrees(0..200, &[Subject::Passes, Subject::Sanitizer]);
}

#[test]
fn what_the_launch_proof_claims_is_true() {
    assert_agrees(0..200, &[Subject::Proof]);
}

/// On x86-64, the seeds take turns among all the targets that this processor can run.
#[test]
fn the_cpu_agrees_with_the_interpreter() {
    assert_agrees(0..100, &[Subject::Cpu]);
}

/// A test of its own, to run on another core.
#[test]
fn the_cpu_agrees_with_the_interpreter_on_further_seeds() {
    assert_agrees(100..200, &[Subject::Cpu]);
}

#[test]
fn the_cpu_agrees_on_structs_patterns_and_small_numbers() {
    assert_agrees(FIRST_SHAPED_SEED..FIRST_SHAPED_SEED + 150, &[Subject::Cpu]);
}

#[test]
fn cranelift_gives_the_same_bits_as_llvm_with_fusing_on() {
    let mut fused = 0;
    for seed in 0..60 {
        let sample = Case::new(seed).generate();
        let settings = settings(&sample).unwrap();
        let mut kernel = Case::new(seed).generate().builder.finish().unwrap();
        // Other roundings may lead to other indices.
        (kernel.options.fuse, kernel.options.checked) = (true, true);
        let (kernel, samples) = (kernel.into(), [sample]);
        let [llvm, cranelift] = [CpuEngine::Llvm, CpuEngine::Cranelift].map(|engine| {
            let engine = gridlane_cpu::engine(&settings.clone().with_cpu_engine(engine));
            run(engine, &kernel, &samples, seed).unwrap().remove(0)
        });
        assert_eq!(compare(&llvm, &cranelift), Ok(()), "{seed}");
        fused += usize::from(
            gridlane_cpu::emit_llvm(&kernel, &settings)
                .unwrap()
                .contains("llvm.fma"),
        );
    }
    assert!(fused >= 5, "{fused}");
}

#[test]
fn the_seeds_above_reach_every_choice_of_the_compiler() {
    let seeds = (0..50).chain(FIRST_SHAPED_SEED..FIRST_SHAPED_SEED + 150);
    let made: Vec<_> = seeds
        .map(|seed| choices(&Case::new(seed)).unwrap())
        .collect();
    for choice in gridlane_lanes::Choice::ALL {
        let count = made.iter().filter(|all| all.contains(choice)).count();
        assert!(count >= 3, "{choice:?}: {count}");
    }
}

/// Each has failed on some release of LLVM, for a reason in the printer's `workarounds.rs`.
#[test]
fn the_cpu_agrees_on_seeds_that_need_a_workaround() {
    for seed in [1413, 1962, 2954, 3880, 4132] {
        assert_agrees(seed..seed + 1, &[Subject::Cpu]);
    }
}

#[test]
fn strains_put_many_kernels_out_of_range() {
    let only_when_strained = |&seed: &u64| {
        let (_, outcomes) = reference(&Case::new(seed)).unwrap();
        outcomes[0].is_ok() && outcomes.iter().any(Result::is_err)
    };
    let count = (0..50).filter(only_when_strained).count();
    assert!(count >= 10, "{count}");
}

#[test]
fn kernels_compile_and_link_for_a_cpu_that_is_not_here() {
    use gridlane_runtime::bundle::Contents;
    use gridlane_runtime::host::Engine;
    let path = std::env::temp_dir().join(format!("gridlane-foreign-{}", std::process::id()));
    let settings = (gridlane_runtime::Settings::from_env()
        .unwrap()
        .without_cache())
    .with_cpu_engine(CpuEngine::Llvm)
    .with_bundle(&path)
    .with_bundle_targets(["neon", "avx512"]);
    let engine = gridlane_cpu::engine(&settings).unwrap();
    for seed in 0..20 {
        let kernel = Case::new(seed).generate().builder.finish().unwrap();
        engine.compile(&kernel.into()).unwrap();
    }
    let contents = Contents::read(&std::fs::read(&path).unwrap()).unwrap();
    assert_eq!(contents.entries.len(), 40);
    std::fs::remove_file(path).unwrap();
}

#[test]
fn pruned_kernels_are_as_valid_as_whole_ones() {
    let mut rng = fastrand::Rng::with_seed(3);
    for seed in 300..400 {
        let pruned = Case::new(seed)
            .generate()
            .parts
            .into_iter()
            .filter(|_| rng.usize(..8) == 0)
            .collect();
        let case = Case { seed, pruned };
        assert_eq!(case.to_string().parse(), Ok(case.clone()));
        assert_eq!(check(&case, &[Subject::Sanitizer]), Ok(()), "{case}");
    }
}

#[test]
fn the_hard_features_survive_the_passes() {
    let inside = |op: &Op, wanted: fn(&Op) -> bool| {
        op.regions()
            .any(|region| region.walk().any(|inst| wanted(&inst.op)))
    };
    let is_loop = |op: &Op| matches!(op, Op::Loop { .. });
    type Feature<'a> = (&'a str, &'a dyn Fn(&Op) -> bool);
    let features: [Feature<'_>; 7] = [
        ("nested loops", &|op| is_loop(op) && inside(op, is_loop)),
        ("barriers in loops", &|op| {
            is_loop(op) && inside(op, Op::is_barrier)
        }),
        ("barriers in branches", &|op| {
            matches!(op, Op::If { .. }) && inside(op, Op::is_barrier)
        }),
        ("loads that steer barriers", &|op| {
            matches!(op, Op::CubeLoad { .. })
        }),
        ("shuffles in branches", &|op| {
            matches!(op, Op::If { .. })
                && inside(op, |op| matches!(op, Op::Plane(PlaneOp::Shuffle { .. })))
        }),
        ("atomics", &|op| matches!(op, Op::Atomic { .. })),
        ("local arrays", &|op| matches!(op, Op::Declare(_))),
    ];
    let kernels: Vec<_> = (0..300)
        .map(|seed| Case::new(seed).generate().builder.finish().unwrap())
        .collect();
    for (name, has) in features {
        let count = kernels
            .iter()
            .filter(|kernel| kernel.body.walk().any(|inst| has(&inst.op)))
            .count();
        assert!(count >= 5, "{name}: {count}");
    }
    let faults = (0..300)
        .filter(|&seed| reference(&Case::new(seed)).unwrap().1[0].is_err())
        .count();
    assert!((3..45).contains(&faults), "{faults}");
}

#[test]
fn a_difference_is_noticed_and_shrunk() {
    let expected = reference(&Case::new(1)).unwrap().1.remove(0);
    let mut wrong = expected.clone();
    wrong.as_mut().unwrap().last_mut().unwrap().elements[0] ^= 1;
    assert!(
        compare(&expected, &wrong)
            .unwrap_err()
            .starts_with("1 of the")
    );

    let kernel = |case: &Case| case.generate().builder.finish().unwrap();
    let fails = |case: &Case| {
        kernel(case)
            .body
            .walk()
            .any(|inst| matches!(inst.op, Op::Plane(_)))
    };
    let large = |case: &Case| fails(case) && kernel(case).body.walk().count() > 100;
    let small = shrink((0..).map(Case::new).find(large).unwrap(), fails);
    assert!(
        fails(&small) && kernel(&small).body.walk().count() < 50,
        "{}",
        kernel(&small)
    );
}
