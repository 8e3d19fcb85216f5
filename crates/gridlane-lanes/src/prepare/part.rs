//! Parts the test of a loop's counter from the other tests that end the loop, as in `while i < n && error > least`.
//!
//! The counter's is then a scalar branch, which also shows that the loop ends.

use std::mem;

use gridlane_ir::analysis::{Definitions, Uniformity};
use gridlane_ir::{BinaryOp, Exit, Expr, Inst, Kernel, Op, Region, Value};

/// Says whether it changed anything.
pub(super) fn part(kernel: &mut Kernel) -> bool {
    let (uniformity, definitions) = (Uniformity::of(kernel), Definitions::of(kernel));
    let is_uniform = |value: Value| uniformity.is_uniform(value);
    let is_counter = |value| {
        definitions
            .counter(value)
            .is_some_and(|it| is_uniform(it.init) && is_uniform(it.step))
    };
    let is_counted = |cond| match definitions.expr(cond) {
        Some(Expr::Compare(_, a, b)) => {
            is_counter(a) && is_uniform(b) || is_uniform(a) && is_counter(b)
        }
        _ => false,
    };
    let parts = |inst: &Inst| {
        let Op::If {
            cond,
            then,
            otherwise,
            ..
        } = &inst.op
        else {
            return None;
        };
        let (leaving, staying, a, b) = match definitions.expr(*cond)? {
            Expr::Binary(BinaryOp::Or, a, b) => (then, otherwise, a, b),
            Expr::Binary(BinaryOp::And, a, b) => (otherwise, then, a, b),
            _ => return None,
        };
        let is_guard = leaving.insts.is_empty()
            && matches!(leaving.exit, Exit::Break(..))
            && **staying == Region::default();
        let ordered = [[a, b], [b, a]]
            .into_iter()
            .find(|&[first, second]| is_counted(first) && !is_uniform(second));
        ordered.filter(|_| is_guard && inst.results.is_empty())
    };
    let (mut body, mut has_changed) = (mem::take(&mut kernel.body), false);
    body.for_each_region_mut(|region| {
        for inst in mem::take(&mut region.insts) {
            let Some(parts) = parts(&inst) else {
                region.insts.push(inst);
                continue;
            };
            has_changed = true;
            let [first, second] = parts.map(|part| {
                let mut guard = inst.clone();
                if let Op::If { label, cond, .. } = &mut guard.op {
                    (*label, *cond) = (kernel.new_label(), part);
                }
                guard
            });
            // It goes ahead of the expressions that only the other needs.
            let needs = |value: &Value| {
                *value == parts[0]
                    || first
                        .op
                        .regions()
                        .any(|arm| arm.exit.values().contains(value))
            };
            let stays_ahead =
                |it: &Inst| !matches!(it.op, Op::Pure(_)) || it.results.iter().any(needs);
            let place = region
                .insts
                .iter()
                .rposition(stays_ahead)
                .map_or(0, |at| at + 1);
            region.insts.insert(place, first);
            region.insts.push(second);
        }
    });
    kernel.body = body;
    has_changed
}
