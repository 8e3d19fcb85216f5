//! The rules of evaluation, against values worked out by hand. No other device can vouch for the oracle.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gridlane_ir::{
    AtomicOp, BinaryOp, Builder, Builtin, CompareOp, FaultKind, Memory, Options, PlaneOp,
    Reduction, Ty, Value,
};
use gridlane_runtime::host::{Call, Engine, HostSlice};
use gridlane_runtime::{Result, Settings};

/// Runs one cube in planes of 4, as built, and gives the value that each unit ends with. `build` gets the unit's number.
fn run(units: u32, build: impl FnOnce(&mut Builder, Value, Memory) -> Value) -> Result<Vec<u64>> {
    let mut b = Builder::new(
        "test",
        Options {
            cube_dim: [units, 1, 1],
            checked: true,
            fuse: false,
        },
    );
    let (out, unit) = (
        b.buffer_arg("out", 8, 8, true),
        b.builtin(Builtin::UnitIndex),
    );
    let value = build(&mut b, unit, out);
    let value = b.cast(value, Ty::U64);
    b.store(out, unit, value);
    let engine = crate::engine(&Settings::default().with_plane_dim(4))?;
    let program = engine.compile(&Arc::new(b.finish_as_built()?))?;
    let (mut out, mut scratch) = (
        vec![0u64; units as usize],
        vec![u64::MAX; program.scratch_bytes() / 8 + 8],
    );
    let (buffers, faulted) = (
        [HostSlice {
            ptr: out.as_mut_ptr().cast(),
            bytes: u64::from(units) * 8,
        }],
        AtomicBool::new(false),
    );
    let padding = scratch.as_ptr().align_offset(64);
    // SAFETY: the buffer and the scratch are ours, aligned and large enough.
    unsafe {
        program.run(
            &Call::new(&buffers, &[], [1; 3], &faulted),
            0..1,
            scratch[padding..].as_mut_ptr().cast(),
        )
    }?;
    Ok(out)
}

fn with(b: &mut Builder, op: BinaryOp, a: Value, number: u64) -> Value {
    let number = b.constant(b.ty(a), number);
    b.binary(op, a, number)
}

fn is(b: &mut Builder, op: CompareOp, a: Value, number: u64) -> Value {
    let number = b.constant(b.ty(a), number);
    b.compare(op, a, number)
}

fn present(b: &mut Builder) -> Value {
    let yes = b.bool(true);
    b.plane(PlaneOp::Ballot(yes))
}

#[test]
fn plane_operations_see_only_the_units_in_their_branch() {
    // Units 0 to 5 offer 1 to 6, but unit 1 stays out and gets 99.
    let results = |op: fn(&mut Builder, Value) -> PlaneOp| {
        let kernel = |b: &mut Builder, unit, _| {
            let (absent, offered, joins) = (
                b.usize(99),
                with(b, BinaryOp::Add, unit, 1),
                is(b, CompareOp::Ne, unit, 1),
            );
            let result = b.variable_from(absent);
            b.begin_if(joins);
            let op = op(b, offered);
            let got = b.plane(op);
            b.set(result, got);
            b.end_if();
            b.get(result)
        };
        run(6, kernel).unwrap()
    };
    assert_eq!(
        results(|_, value| PlaneOp::Reduce(Reduction::Product, value)),
        [12, 99, 12, 12, 30, 30]
    );
    assert_eq!(
        results(|_, value| PlaneOp::InclusiveScan(Reduction::Sum, value)),
        [1, 99, 4, 8, 5, 11]
    );
    assert_eq!(
        results(|_, value| PlaneOp::ExclusiveScan(Reduction::Sum, value)),
        [0, 99, 1, 4, 0, 5]
    );
    let from_the_next = |b: &mut Builder, value| {
        let lane = b.builtin(Builtin::Lane);
        PlaneOp::Shuffle {
            value,
            lane: with(b, BinaryOp::Add, lane, 1),
        }
    };
    assert_eq!(results(from_the_next), [1, 99, 4, 4, 6, 6]);
}

#[test]
fn a_float_reduction_pairs_lanes_half_a_plane_apart() {
    let sum = run(4, |b, unit, _| {
        let table = b.table(
            "",
            Ty::F32,
            &[1e8f32, 1.0, -1e8, 1.0].map(|number| number.to_bits().into()),
        );
        let value = b.load(table, unit, Ty::F32);
        b.plane(PlaneOp::Reduce(Reduction::Sum, value))
    });
    // Left to right, it would be 1.
    assert_eq!(sum.unwrap(), [2; 4]);
}

#[test]
fn units_meet_only_in_the_same_round_and_again_after_the_loop() {
    // Unit `u` makes rounds 0 to `u`, and notes who is with it in each round whose number is even or odd as `u` is.
    let seen = run(4, |b, unit, _| {
        let (first, none) = (b.usize(0), b.constant(Ty::U64, 0));
        let (rounds, seen) = (b.variable_from(first), b.variable_from(none));
        let note = |b: &mut Builder| {
            let (now, before) = (present(b), b.get(seen));
            let shifted = with(b, BinaryOp::Shl, before, 4);
            let after = b.binary(BinaryOp::Or, shifted, now);
            b.set(seen, after);
        };
        let label = b.begin_loop();
        let round = b.get(rounds);
        let sum = b.binary(BinaryOp::Add, round, unit);
        let parity = with(b, BinaryOp::And, sum, 1);
        let alike = is(b, CompareOp::Eq, parity, 0);
        b.begin_if(alike);
        note(b);
        b.end_if();
        let (last, next) = (
            b.compare(CompareOp::Eq, round, unit),
            with(b, BinaryOp::Add, round, 1),
        );
        b.break_if(last, label);
        b.set(rounds, next);
        b.end_loop();
        note(b);
        b.get(seen)
    });
    assert_eq!(seen.unwrap(), [0x5f, 0xaf, 0x54f, 0xa8f]);
}

#[test]
fn a_barrier_orders_units_of_different_planes() {
    let mirrored = run(6, |b, unit, _| {
        let (tile, last) = (b.shared("tile", Ty::Usize, 6), b.usize(5));
        b.store(tile, unit, unit);
        b.barrier();
        let other = b.binary(BinaryOp::Sub, last, unit);
        b.load(tile, other, Ty::Usize)
    });
    assert_eq!(mirrored.unwrap(), [5, 4, 3, 2, 1, 0]);
}

#[test]
fn a_unit_that_waits_for_a_later_one_lets_it_run_or_fault() {
    for faults in [false, true] {
        let outcome = run(6, |b, unit, out| {
            let (last, is_last) = (b.usize(5), is(b, CompareOp::Eq, unit, 5));
            b.begin_if(is_last);
            let holds = b.bool(!faults);
            b.require(holds, FaultKind::DivisionByZero, None);
            b.atomic(out, last, Ty::Usize, AtomicOp::Store(last));
            b.end_if();
            let label = b.begin_loop();
            let flag = b.atomic(out, last, Ty::Usize, AtomicOp::Load);
            let is_set = is(b, CompareOp::Ne, flag, 0);
            b.break_if(is_set, label);
            b.end_loop();
            unit
        });
        assert_eq!(outcome.ok(), (!faults).then(|| vec![0, 1, 2, 3, 4, 5]));
    }
}

#[test]
fn ir_that_no_front_end_would_make_is_an_error() {
    let stray = run(2, |b, unit, out| {
        let index = with(b, BinaryOp::Shl, unit, 61);
        b.load(out, index, Ty::U64)
    });
    assert!(
        stray
            .unwrap_err()
            .to_string()
            .contains("index 2305843009213693952 of `out`")
    );
    let divergent = run(2, |b, unit, _| {
        let first = is(b, CompareOp::Eq, unit, 0);
        b.begin_if(first);
        b.barrier();
        b.end_if();
        unit
    });
    assert!(
        divergent
            .unwrap_err()
            .to_string()
            .contains("but unit 1 has ended")
    );
}

#[test]
fn the_deepest_nesting_fits_a_small_stack() {
    let depths = run(3, |b, unit, _| {
        let reached = b.variable_from(unit);
        for depth in 1..gridlane_ir::MAX_DEPTH as u64 {
            let (goes_on, depth) = (is(b, CompareOp::Ge, unit, depth / 500), b.usize(depth));
            b.begin_if(goes_on);
            b.set(reached, depth);
        }
        (1..gridlane_ir::MAX_DEPTH).for_each(|_| b.end_if());
        b.get(reached)
    });
    assert_eq!(depths.unwrap(), [499, 999, 1023]);
}
