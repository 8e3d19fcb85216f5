use gridlane_ir::{BinaryOp, Builder, KernelError, Memory, Op, Position, Ty, Value};

use crate::{at_line, below, checked_store, start, unit};

/// How many loads are made once for the cube, or the lines of the barrier and the branch.
fn judge(build: impl FnOnce(&mut Builder, Memory, Value, Value)) -> Result<usize, (u32, u32)> {
    let (mut b, out) = start();
    let (unit, cube) = (unit(&mut b), b.position(Position::CubePos, None));
    let (varying, uniform) = (below(&mut b, unit, 32), below(&mut b, cube, 2));
    build(&mut b, out, varying, uniform);
    match b.finish() {
        Ok(kernel) => Ok(kernel
            .body
            .walk()
            .filter(|inst| matches!(inst.op, Op::CubeLoad { .. }))
            .count()),
        Err(KernelError::DivergentBarrier {
            barrier, branch, ..
        }) => Err((barrier.line, branch.line)),
        Err(other) => panic!("{other}"),
    }
}

fn barrier_if(b: &mut Builder, cond: Value) {
    at_line(b, 1);
    b.begin_if(cond);
    at_line(b, 2);
    b.barrier();
    b.end_if();
}

#[test]
fn a_barrier_needs_a_uniform_condition() {
    assert_eq!(judge(|b, _, _, uniform| barrier_if(b, uniform)), Ok(0));
    assert_eq!(
        judge(|b, _, varying, _| barrier_if(b, varying)),
        Err((2, 1))
    );
}

#[test]
fn units_that_leave_early_miss_only_the_barriers_in_that_scope() {
    let leave = |inside: bool| {
        judge(move |b, _, varying, _| {
            let scope = b.begin_scope();
            b.barrier();
            at_line(b, 5);
            b.break_if(varying, scope);
            at_line(b, 6);
            if inside {
                b.barrier();
            }
            b.end_scope();
            b.barrier();
        })
    };
    assert_eq!((leave(false), leave(true)), (Ok(0), Err((6, 5))));
}

#[test]
fn leaving_a_loop_after_its_barrier_misses_the_next_round() {
    let verdict = judge(|b, _, varying, _| {
        let label = b.begin_loop();
        at_line(b, 3);
        b.barrier();
        at_line(b, 4);
        b.break_if(varying, label);
        b.end_loop();
    });
    assert_eq!(verdict, Err((3, 4)));
}

#[test]
fn a_value_set_under_a_varying_condition_varies() {
    let verdict = judge(|b, _, varying, uniform| {
        let (flag, no) = (b.variable_from(uniform), b.bool(false));
        b.begin_if(varying);
        b.set(flag, no);
        b.end_if();
        let flag = b.get(flag);
        barrier_if(b, flag);
    });
    assert_eq!(verdict, Err((2, 1)));
}

#[test]
fn a_load_that_steers_a_barrier_is_made_once_if_its_memory_is_written() {
    let steer = |written: bool, index: fn(&mut Builder) -> Value| {
        judge(move |b, out, _, _| {
            let index = index(b);
            let flag = b.load(out, index, Ty::U32);
            let set = below(b, flag, 1);
            barrier_if(b, set);
            if written {
                let other = b.load(out, index, Ty::U32);
                checked_store(b, out, index, other);
            }
        })
    };
    assert_eq!(steer(false, |b| b.usize(0)), Ok(0));
    assert_eq!(steer(true, |b| b.usize(0)), Ok(1));
    assert_eq!(steer(true, unit), Err((2, 1)));
}

#[test]
fn one_arm_of_a_uniform_branch_may_diverge_for_good() {
    let verdict = judge(|b, out, varying, uniform| {
        let function = b.begin_scope();
        b.begin_if(uniform);
        b.break_if(varying, function);
        let index = unit(b);
        checked_store(b, out, index, index);
        b.break_to(function);
        b.end_if();
        b.barrier();
        b.end_scope();
    });
    assert_eq!(verdict, Ok(0));
}

#[test]
fn a_value_that_every_way_out_of_a_scope_agrees_on_stays_uniform() {
    let leave = |changed_after: bool| {
        judge(move |b, out, varying, uniform| {
            let (no, index) = (b.bool(false), unit(b));
            let flag = b.variable_from(no);
            let scope = b.begin_scope();
            b.set(flag, uniform);
            let cube = b.position(Position::CubePos, None);
            let other = below(b, cube, 7);
            b.begin_if(other);
            checked_store(b, out, index, index);
            b.break_if(varying, scope);
            b.end_if();
            if changed_after {
                b.set(flag, no);
            }
            b.end_scope();
            let cond = b.get(flag);
            barrier_if(b, cond);
        })
    };
    assert_eq!(leave(false), Ok(0));
    assert_eq!(leave(true), Err((2, 1)));
}

/// The flag is known to be true where the units leave, and is still the flag that the others have.
#[test]
fn a_value_stays_uniform_though_one_way_out_knows_what_it_is() {
    // A break directly in the scope becomes a branch, and a deeper one stays a break.
    for is_deep in [false, true] {
        let verdict = judge(move |b, out, varying, uniform| {
            let (no, index) = (b.bool(false), unit(b));
            let flag = b.variable_from(no);
            let scope = b.begin_scope();
            b.set(flag, uniform);
            let leaves = if is_deep {
                b.begin_if(uniform);
                checked_store(b, out, index, index);
                varying
            } else {
                b.binary(BinaryOp::And, varying, uniform)
            };
            b.break_if(leaves, scope);
            if is_deep {
                b.end_if();
            }
            let other = b.position(Position::CubePos, None);
            checked_store(b, out, index, other);
            b.end_scope();
            let cond = b.get(flag);
            barrier_if(b, cond);
        });
        assert_eq!(verdict, Ok(0), "deep: {is_deep}");
    }
}

/// Where the count changes, in a round that some units leave from inside a uniform branch.
#[derive(Clone, Copy, Debug)]
enum Change {
    BeforeLeaving,
    AfterLeaving,
    AfterTheBranch,
    WhileLeaving,
}

#[test]
fn a_variable_stays_uniform_if_it_changes_only_before_units_part() {
    use Change::*;
    for change in [BeforeLeaving, AfterLeaving, AfterTheBranch, WhileLeaving] {
        let verdict = judge(move |b, out, varying, uniform| {
            let (cube, index) = (b.position(Position::CubePos, None), unit(b));
            let count = b.variable_from(cube);
            let step = |b: &mut Builder, now: bool| {
                let old = b.get(count);
                let new = b.binary(BinaryOp::Add, old, cube);
                b.set(count, if now { new } else { old });
            };
            let round = b.begin_scope();
            b.begin_if(uniform);
            step(b, true);
            b.begin_if(varying);
            step(b, matches!(change, WhileLeaving));
            b.break_to(round);
            b.end_if();
            step(b, matches!(change, AfterLeaving));
            b.end_if();
            step(b, matches!(change, AfterTheBranch));
            checked_store(b, out, index, index);
            b.end_scope();
            let count = b.get(count);
            let cond = below(b, count, 3);
            barrier_if(b, cond);
        });
        let expected = match change {
            BeforeLeaving => Ok(0),
            _ => Err((2, 1)),
        };
        assert_eq!(verdict, expected, "{change:?}");
    }
}

#[test]
fn units_that_leave_an_inner_scope_miss_a_change_that_the_others_take_further() {
    let verdict = judge(|b, out, varying, uniform| {
        let (no, index) = (b.bool(false), unit(b));
        let flag = b.variable_from(no);
        let (outer, inner) = (b.begin_scope(), b.begin_scope());
        b.begin_if(uniform);
        b.break_if(varying, inner);
        b.end_if();
        b.set(flag, uniform);
        b.break_to(outer);
        b.end_scope();
        checked_store(b, out, index, index);
        b.end_scope();
        let cond = b.get(flag);
        barrier_if(b, cond);
    });
    assert_eq!(verdict, Err((2, 1)));
}

#[test]
fn a_value_stays_uniform_though_the_units_that_stay_know_what_it_is() {
    let verdict = judge(|b, out, varying, uniform| {
        let (no, index) = (b.bool(false), unit(b));
        let flag = b.variable_from(no);
        let scope = b.begin_scope();
        b.set(flag, uniform);
        let leaves = b.binary(BinaryOp::Or, varying, uniform);
        b.break_if(leaves, scope);
        checked_store(b, out, index, index);
        b.end_scope();
        let cond = b.get(flag);
        barrier_if(b, cond);
    });
    assert_eq!(verdict, Ok(0));
}

#[test]
fn a_load_may_send_the_whole_cube_away_by_several_paths() {
    let leave = |all_leave: bool, through_a_scope: bool| {
        judge(move |b, out, varying, _| {
            let (first, index) = (b.usize(0), unit(b));
            let function = b.begin_scope();
            let inner = b.begin_scope();
            let flag = b.load(out, first, Ty::U32);
            let set = below(b, flag, 1);
            b.begin_if(set);
            at_line(b, 1);
            b.break_if(varying, if through_a_scope { inner } else { function });
            checked_store(b, out, index, index);
            if all_leave {
                b.break_to(function);
            }
            b.end_if();
            at_line(b, 2);
            b.barrier();
            b.end_scope();
            checked_store(b, out, index, first);
            b.end_scope();
        })
    };
    for through_a_scope in [false, true] {
        assert_eq!(leave(true, through_a_scope), Ok(1));
        assert_eq!(leave(false, through_a_scope), Err((2, 1)));
    }
}

#[test]
fn units_that_leave_by_different_paths_miss_a_barrier_where_only_some_land() {
    let verdict = judge(|b, out, varying, _| {
        let (first, index) = (b.usize(0), unit(b));
        let function = b.begin_scope();
        let inner = b.begin_scope();
        let flag = b.load(out, first, Ty::U32);
        let set = below(b, flag, 1);
        b.begin_if(set);
        at_line(b, 1);
        b.break_if(varying, inner);
        b.break_to(function);
        b.end_if();
        checked_store(b, out, index, index);
        b.end_scope();
        at_line(b, 2);
        b.barrier();
        b.end_scope();
    });
    assert_eq!(verdict, Err((2, 1)));
}
