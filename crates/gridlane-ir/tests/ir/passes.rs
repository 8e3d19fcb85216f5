use gridlane_ir::{BinaryOp, Builder, CompareOp, Kernel, Op, Ty, UnaryOp, Value, passes};
use insta::assert_snapshot;

use crate::{below, checked_store, start, unit};

/// `sum = 0; for k in 0..end { sum += tile[k] }; out[UNIT_POS] = sum`
fn summing(end: impl FnOnce(&mut Builder) -> Value) -> Builder {
    let (mut b, out) = start();
    let (tile, end, zero, one) = (
        b.shared("tile", Ty::U32, 4),
        end(&mut b),
        b.usize(0),
        b.usize(1),
    );
    let none = b.constant(Ty::U32, 0);
    let (k, sum) = (b.variable_from(zero), b.variable_from(none));
    let label = b.begin_loop();
    let index = b.get(k);
    let more = b.compare(CompareOp::Lt, index, end);
    let done = b.unary(UnaryOp::Not, more);
    b.break_if(done, label);
    let len = b.len(tile);
    b.check_index(index, len);
    let (old, item) = (b.get(sum), b.load(tile, index, Ty::U32));
    let (new, next) = (
        b.binary(BinaryOp::Add, old, item),
        b.binary(BinaryOp::Add, index, one),
    );
    b.set(sum, new);
    b.set(k, next);
    b.end_loop();
    let (index, total) = (unit(&mut b), b.get(sum));
    checked_store(&mut b, out, index, total);
    b
}

fn checks(kernel: &Kernel) -> usize {
    kernel
        .body
        .walk()
        .filter(|inst| matches!(inst.op, Op::CheckIndex { .. }))
        .count()
}

#[test]
fn variables_become_loop_parameters() {
    let runtime = |b: &mut Builder| b.scalar_arg(Ty::Usize);
    assert_snapshot!("as_built", summing(runtime).finish_as_built().unwrap());
    assert_snapshot!("promoted", summing(runtime).finish().unwrap());
}

#[test]
fn a_check_goes_only_if_the_loop_bound_proves_it() {
    assert_eq!(checks(&summing(|b| b.usize(4)).finish().unwrap()), 1);
    assert_eq!(checks(&summing(|b| b.usize(5)).finish().unwrap()), 2);
}

#[test]
fn a_loop_of_known_length_unrolls_if_approved() {
    let mut kernel = summing(|b| b.usize(3)).finish().unwrap();
    assert!(!passes::unroll(&mut kernel, |_, _| false));
    assert!(passes::unroll(&mut kernel, |_, trips| trips == 3));
    assert_snapshot!(kernel);
}

#[test]
fn an_early_return_becomes_a_branch_that_proves_the_check() {
    let (mut b, out) = start();
    let function = b.begin_scope();
    let (index, len) = (unit(&mut b), b.len(out));
    let beyond = b.compare(CompareOp::Ge, index, len);
    b.break_if(beyond, function);
    checked_store(&mut b, out, index, index);
    b.end_scope();
    assert_snapshot!(b.finish().unwrap());
}

#[test]
fn a_small_branch_becomes_a_select() {
    let (mut b, out) = start();
    let index = unit(&mut b);
    let (chosen, low) = (b.variable_from(index), below(&mut b, index, 7));
    b.begin_if(low);
    let square = b.binary(BinaryOp::Mul, index, index);
    b.set(chosen, square);
    b.end_if();
    let value = b.get(chosen);
    checked_store(&mut b, out, index, value);
    assert_snapshot!(b.finish().unwrap());
}

#[test]
fn constants_fold_as_release_rust_computes_them() {
    let (mut b, _) = start();
    let mut binary = |op, ty, x: i64, y: i64| {
        let (x, y) = (b.constant(ty, x as u64), b.constant(ty, y as u64));
        let result = b.binary(op, x, y);
        ty.sign_extend(b.as_const(result).unwrap())
    };
    assert_eq!(binary(BinaryOp::Add, Ty::I8, 127, 1), -128);
    assert_eq!(binary(BinaryOp::Shr, Ty::I32, -64, 35), -8);
    assert_eq!(binary(BinaryOp::Shr, Ty::U32, -64, 3), 536_870_904);
    assert_eq!(binary(BinaryOp::Rem, Ty::I64, -7, 2), -1);
    let mut cast = |number: f64, to: Ty| {
        let number = b.float(Ty::F64, number);
        let result = b.cast(number, to);
        b.as_const(result).unwrap()
    };
    assert_eq!(cast(5e9, Ty::I32), i32::MAX as u64);
    assert_eq!(cast(-2.9, Ty::U8), 0);
    assert_eq!(cast(f64::NAN, Ty::I64), 0);
}
