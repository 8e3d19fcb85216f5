//! Finds the loops that are sure to end soon. Every other looks in each round whether its launch has
//! been stopped.
//!
//! An innermost loop ends soon if it counts up to a small bound, or if it walks along some memory,
//! so that its index would leave that memory after one pass. Those are the tight loops, in which a
//! look would cost time.

use gridlane_ir::analysis::Interval;
use gridlane_ir::{BinaryOp, CompareOp, Exit, Expr, Inst, Kernel, Label, Op, Region, Ty, Value};
use rustc_hash::FxHashMap;

use super::Definitions;

const MOST_ROUNDS: u64 = 4096;
/// No index with a smaller stride can wrap past all the values that are out of range.
const LONGEST_STRIDE: u64 = 1 << 32;

/// The loops that need no look.
pub(super) fn short_loops(
    kernel: &Kernel,
    definitions: &Definitions,
    ranges: &[Interval],
) -> Vec<Label> {
    let is_short = |inst: &Inst| {
        let Op::Loop {
            label,
            params,
            inits,
            body,
        } = &inst.op
        else {
            return None;
        };
        if body.walk().any(|inst| matches!(inst.op, Op::Loop { .. })) || !body.exit.yields() {
            return None;
        }
        let mut round = Round {
            kernel,
            definitions,
            label: *label,
            body,
            strides: FxHashMap::default(),
        };
        for &param in params {
            round.strides.insert(param, round.step(param));
        }
        let counts = |(&param, &init): (&Value, &Value)| round.counts_little(param, init, ranges);
        (params.iter().zip(inits.iter()).any(counts) || round.walks()).then_some(*label)
    };
    kernel.body.walk().filter_map(is_short).collect()
}

/// One innermost loop.
struct Round<'a> {
    kernel: &'a Kernel,
    definitions: &'a Definitions,
    label: Label,
    body: &'a Region,
    /// What each value of the loop gains in a round, if that is a constant. Others gain nothing.
    strides: FxHashMap<Value, Option<i64>>,
}

impl Round<'_> {
    fn constant(&self, value: Value) -> Option<i64> {
        let ty = self.kernel.ty(value);
        let bits = self.kernel.as_const(value).filter(|_| ty.is_int())?;
        Some(ty.sign_extend(bits))
    }

    fn step(&self, param: Value) -> Option<i64> {
        let counter = self.definitions.counter(param)?;
        match counter.op {
            BinaryOp::Add => self.constant(counter.step),
            BinaryOp::Sub => self.constant(counter.step)?.checked_neg(),
            _ => None,
        }
    }

    fn stride(&self, value: Value) -> Option<i64> {
        self.strides.get(&value).copied().unwrap_or(Some(0))
    }

    /// The values that `counter` is below in every round that goes on.
    fn bounds(&self, counter: Value) -> impl Iterator<Item = Value> {
        let leaves = |arm: &Region| matches!(arm.exit, Exit::Break(to, _) if to == self.label);
        // An arm's own breaks might end just the `If`.
        let just_leaves = move |arm: &Region| arm.insts.is_empty() && leaves(arm);
        self.body.insts.iter().filter_map(move |inst| {
            let Op::If {
                cond,
                then,
                otherwise,
                ..
            } = &inst.op
            else {
                return None;
            };
            match self.definitions.expr(*cond)? {
                Expr::Compare(CompareOp::Le, bound, at) if at == counter && just_leaves(then) => {
                    Some(bound)
                }
                Expr::Compare(CompareOp::Lt, at, bound)
                    if at == counter && just_leaves(otherwise) =>
                {
                    Some(bound)
                }
                _ => None,
            }
        })
    }

    fn counts_little(&self, counter: Value, init: Value, ranges: &[Interval]) -> bool {
        let Some(step @ 1..) = self.stride(counter) else {
            return false;
        };
        let (ty, step) = (self.kernel.ty(counter), step.unsigned_abs());
        let most = ty.mask() >> u32::from(ty.is_signed());
        let is_near = |bound: Value| {
            let end = ranges[bound.index()].hi;
            end / step <= MOST_ROUNDS && end.checked_add(step - 1).is_some_and(|last| last <= most)
        };
        ranges[init.index()].hi <= most && self.bounds(counter).any(is_near)
    }

    /// Whether every round accesses some memory further along than the last.
    fn walks(&mut self) -> bool {
        for inst in &self.body.insts {
            let stride = match inst.op {
                Op::Pure(expr) => self.stride_of(expr, self.kernel.ty(inst.results[0])),
                Op::Load { index, .. } | Op::Store { index, .. } => {
                    let distance = self.stride(index).map_or(0, i64::unsigned_abs);
                    if (1..=LONGEST_STRIDE).contains(&distance) {
                        return true;
                    }
                    None
                }
                _ => None,
            };
            let results = inst.results.iter().map(|&result| (result, stride));
            self.strides.extend(results);
        }
        false
    }

    fn stride_of(&self, expr: Expr, ty: Ty) -> Option<i64> {
        if expr.operands().all(|value| self.stride(value) == Some(0)) {
            return Some(0);
        }
        // Narrower sums could wrap around inside a large buffer.
        if !ty.is_int() || ty.bits() < 64 {
            return None;
        }
        match expr {
            Expr::Binary(BinaryOp::Add, a, b) => self.stride(a)?.checked_add(self.stride(b)?),
            Expr::Binary(BinaryOp::Sub, a, b) => self.stride(a)?.checked_sub(self.stride(b)?),
            Expr::Binary(BinaryOp::Mul, a, by) => self.stride(a)?.checked_mul(self.constant(by)?),
            Expr::Cast(from) if self.kernel.ty(from).bits() == 64 => self.stride(from),
            // A counter that goes up by one to a bound does not wrap.
            Expr::Cast(from) => self
                .stride(from)
                .filter(|&step| step == 1 && self.bounds(from).next().is_some()),
            _ => None,
        }
    }
}
