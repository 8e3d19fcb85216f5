//! Gives all lanes one counter in a loop that they enter at different counts and end at the same, such as
//! `for j in i + 1..n`.
//!
//! The counter starts at the least of their starts, and each lane sits out the rounds before its own. That
//! takes no more rounds than before, and what the loop loads at the counter is loaded once for all lanes.

use std::mem;

use gridlane_ir::analysis::{Counter, Definitions, Uniformity};
use gridlane_ir::{
    BinaryOp, CompareOp, Exit, Expr, Inst, Kernel, Label, Op, PlaneOp, Reduction, Region, Ty,
    Value, Values,
};
use rustc_hash::FxHashSet;

/// Says whether it changed anything. The kernel must not be able to tell its planes apart.
pub(super) fn align(kernel: &mut Kernel) -> bool {
    let (uniformity, definitions) = (Uniformity::of(kernel), Definitions::of(kernel));
    let find = |inst: &Inst| {
        Some((
            inst.op.label()?,
            counter(kernel, &uniformity, &definitions, inst)?,
        ))
    };
    let found: Vec<(Label, usize)> = kernel.body.walk().filter_map(find).collect();
    let mut body = mem::take(&mut kernel.body);
    body.for_each_region_mut(|region| {
        for mut inst in mem::take(&mut region.insts) {
            if let Some(&(_, nth)) = found.iter().find(|it| Some(it.0) == inst.op.label()) {
                region.insts.push(rewrite(kernel, &mut inst, nth));
            }
            region.insts.push(inst);
        }
    });
    kernel.body = body;
    !found.is_empty()
}

/// The number of the parameter that such a loop counts with. A round must begin with the test of it.
fn counter(
    kernel: &Kernel,
    uniformity: &Uniformity,
    definitions: &Definitions,
    repeat: &Inst,
) -> Option<usize> {
    let Op::Loop {
        label,
        params,
        body,
        ..
    } = &repeat.op
    else {
        return None;
    };
    let ([test, guard, rest @ ..], Exit::Yield(_)) = (&body.insts[..], &body.exit) else {
        return None;
    };
    let (
        Op::Pure(Expr::Compare(CompareOp::Le, end, counter)),
        Op::If {
            cond,
            then,
            otherwise,
            ..
        },
    ) = (&test.op, &guard.op)
    else {
        return None;
    };
    let Counter { init, op, step } = definitions.counter(*counter)?;
    let is_plain = *cond == test.results[0]
        && then.insts.is_empty()
        && matches!(&then.exit, Exit::Break(to, values) if to == label && !values.contains(counter) && !values.contains(cond))
        && **otherwise == Region::default();
    let counts =
        kernel.ty(*counter).is_int() && op == BinaryOp::Add && kernel.as_const(step) == Some(1);
    let has_one_end = uniformity.is_uniform(*end) && !params.contains(end);
    let nth = params.iter().position(|param| param == counter)?;
    (is_plain && counts && has_one_end && !uniformity.is_uniform(init) && gains(rest, *counter))
        .then_some(nth)
}

/// Whether the rest of a round loads at the counter, and cannot end the loop. If it could, lanes that
/// start far apart might all have been done in a few rounds.
fn gains(rest: &[Inst], counter: Value) -> bool {
    let (mut moving, mut labels, mut loads) = (FxHashSet::from_iter([counter]), Vec::new(), false);
    let inside = rest.iter().flat_map(|inst| {
        [inst]
            .into_iter()
            .chain(inst.op.regions().flat_map(Region::walk))
    });
    for inst in inside {
        labels.extend(inst.op.label());
        let leaves = |arm: &Region| matches!(&arm.exit, Exit::Break(to, _) if !labels.contains(to));
        match inst.op {
            _ if inst.op.is_barrier() || inst.op.regions().any(leaves) => return false,
            Op::Pure(expr) if expr.operands().any(|it| moving.contains(&it)) => {
                moving.extend(inst.results.clone())
            }
            Op::Load { index, .. } => loads |= moving.contains(&index),
            _ => {}
        }
    }
    loads
}

/// Gives the instruction that must come before the loop.
fn rewrite(kernel: &mut Kernel, repeat: &mut Inst, nth: usize) -> Inst {
    let (
        Op::Loop {
            params,
            inits,
            body,
            ..
        },
        loc,
    ) = (&mut repeat.op, repeat.loc)
    else {
        unreachable!("only a loop has a counter")
    };
    let (counter, own_start, ty) = (params[nth], inits[nth], kernel.ty(params[nth]));
    let one = kernel.constant(ty, 1);
    let mut define = |op, ty| Inst {
        op,
        results: Values::from_slice(&[kernel.new_value(ty)]),
        loc,
    };
    let least = define(Op::Plane(PlaneOp::Reduce(Reduction::Min, own_start)), ty);
    let has_begun = define(
        Op::Pure(Expr::Compare(CompareOp::Le, own_start, counter)),
        Ty::Bool,
    );
    let next = define(Op::Pure(Expr::Binary(BinaryOp::Add, counter, one)), ty);
    inits[nth] = least.results[0];

    let others = |values: &[Value]| [&values[..nth], &values[nth + 1..]].concat();
    let arm = |insts, values: &[Value]| {
        let exit = Exit::Yield(others(values).into());
        Box::new(Region { insts, exit })
    };
    let results: Values = (others(params).iter())
        .map(|&it| kernel.new_value(kernel.ty(it)))
        .collect();
    let op = Op::If {
        label: kernel.new_label(),
        cond: has_begun.results[0],
        then: arm(body.insts.split_off(2), body.exit.values()),
        otherwise: arm(Vec::new(), params),
    };
    let mut yielded = results.clone();
    yielded.insert(nth, next.results[0]);
    body.insts
        .extend([has_begun, Inst { op, results, loc }, next]);
    body.exit = Exit::Yield(yielded);
    least
}
