//! Counts the rounds of a loop by running its control on constants.

use alloc::vec::Vec;

use crate::maps::FxHashMap;

use crate::{Exit, Label, Op, Region, Value, fold, kernel::ValueTable};

const MOST_TRIPS: usize = 64;

/// In how many rounds an innermost loop yields before a constant condition ends it. `outside`
/// gives the bits of the values from before the loop that are known.
pub(super) fn count(
    values: &ValueTable,
    (label, params, inits, body): (Label, &[Value], &[Value], &Region),
    outside: impl Fn(Value) -> Option<u64>,
) -> Option<usize> {
    let mut next: Vec<Option<u64>> = inits.iter().map(|&init| outside(init)).collect();
    let nested = || body.walk().any(|inst| matches!(inst.op, Op::Loop { .. }));
    if next.iter().all(Option::is_none) || nested() {
        return None;
    }
    let mut inside = FxHashMap::<Value, Option<u64>>::default();
    let known = |inside: &FxHashMap<Value, Option<u64>>, value: Value| {
        inside
            .get(&value)
            .copied()
            .unwrap_or_else(|| outside(value))
    };
    for trips in 0..=MOST_TRIPS {
        inside.extend(params.iter().copied().zip(next));
        for inst in &body.insts {
            let mut bits = None;
            match &inst.op {
                Op::Pure(expr) => {
                    let ty = values.ty(inst.results[0]);
                    bits = fold::evaluate(*expr, ty, |v| values.ty(v), |v| known(&inside, v));
                }
                Op::If {
                    cond,
                    then,
                    otherwise,
                    ..
                } => {
                    let taken =
                        known(&inside, *cond).map(|c| if c != 0 { then } else { otherwise });
                    if taken
                        .is_some_and(|arm| matches!(arm.exit, Exit::Break(to, _) if to == label))
                    {
                        return Some(trips);
                    }
                }
                _ => {}
            }
            inside.extend(inst.results.iter().map(|&result| (result, bits)));
        }
        next = body
            .exit
            .values()
            .iter()
            .map(|&value| known(&inside, value))
            .collect();
    }
    None
}
