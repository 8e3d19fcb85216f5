//! Chooses how to write the arms of a branch that lanes may take apart.

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{BinaryOp, CompareOp, Expr, Inst, Kernel, Op, Region, Space, UnaryOp, Value};

use super::{Facts, cost};

/// The most registers' worth of work in an arm that is run without asking whether any lane takes it.
/// That much takes no longer than the branch, if it is mispredicted one time in three.
const CHEAP_ARM: u32 = 16;
/// The share of its instructions that must be accesses to lines, for a region to get a copy with no mask.
const WORTH_A_COPY: f64 = 0.02;

/// The index, if a condition is the one with which a shader stays inside a buffer, whose length it counts in 32 bits.
/// Like a bounds check, that nearly always holds.
pub(crate) fn tested_index(
    kernel: &Kernel,
    definitions: &Definitions,
    cond: Value,
) -> Option<Value> {
    let Expr::Compare(CompareOp::Lt, index, len) = definitions.expr(cond)? else {
        return None;
    };
    let Expr::Cast(wide) = definitions.expr(len)? else {
        return None;
    };
    let Expr::Binary(BinaryOp::Min, _, most) = definitions.expr(wide)? else {
        return None;
    };
    (kernel.as_const(most)? == u32::MAX.into()).then_some(index)
}

impl Facts<'_> {
    /// Each [`tested_index`].
    pub(super) fn tested_indices(&self) -> impl Iterator<Item = Value> {
        self.kernel.body.walk().filter_map(|inst| match inst.op {
            Op::If { cond, .. } => tested_index(self.kernel, &self.definitions, cond),
            _ => None,
        })
    }

    /// Whether lanes take this branch by what they have loaded, which is hard to predict.
    pub(crate) fn branches_on_data(&self, inst: &Inst) -> bool {
        matches!(inst.op, Op::If { cond, .. }
            if !self.shape(cond).is_uniform() && self.recomputable(cond).is_none())
    }

    /// Whether an arm is short, and does no harm if no lane is active in it.
    pub(crate) fn can_idle(&self, arm: &Region) -> bool {
        let is_line = |index| self.shape(index).stride() == Some(1) && !self.is_scaled(index);
        let work = |inst: &Inst| {
            let is_harmless = match inst.op {
                Op::Pure(Expr::Binary(BinaryOp::Div | BinaryOp::Rem, ..))
                | Op::Pure(Expr::Unary(UnaryOp::Sqrt, _)) => false,
                Op::Pure(_) => true,
                Op::Load { memory, index } | Op::Store { memory, index, .. } => {
                    is_line(index) && !matches!(self.kernel[memory].space, Space::Local { .. })
                }
                Op::CheckIndex { index, .. } => is_line(index),
                _ => false,
            };
            let registers = |value| cost::registers(self, value);
            let values = inst.op.operands().into_iter().chain(inst.results.clone());
            is_harmless.then(|| values.map(registers).max().unwrap_or(0).max(1))
        };
        let work = arm.insts.iter().map(work).sum::<Option<u32>>();
        arm.exit.yields() && work.is_some_and(|work| work <= CHEAP_ARM)
    }

    /// Whether enough of a region's work is faster without a mask to be worth a second copy of it.
    pub(crate) fn gains_unmasked(&self, region: &Region) -> bool {
        let (mut gains, mut all, mut pending) = (0.0, 0.0, vec![(region, 1.0)]);
        while let Some((region, rounds)) = pending.pop() {
            for inst in &region.insts {
                all += rounds;
                gains += if self.is_contiguous(inst) {
                    rounds
                } else {
                    0.0
                };
                let more = if matches!(inst.op, Op::Loop { .. }) {
                    8.0
                } else {
                    1.0
                };
                pending.extend(
                    inst.op
                        .regions()
                        .map(|inner| (inner, f64::min(rounds * more, 1e6))),
                );
            }
        }
        gains > all * WORTH_A_COPY
    }
}
