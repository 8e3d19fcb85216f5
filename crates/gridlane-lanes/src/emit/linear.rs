//! Scalar tests that speak for every lane of a value that has a pattern.

use gridlane_ir::{BinaryOp, CompareOp, Expr, UnaryOp, Value};

use super::Emitter;
use crate::plan::{Test, cannot_wrap};
use crate::vector::{Binary, Compare, FALSE, Reg, TRUE};

/// The least and greatest lanes of a value, which are right if `valid`.
struct Extent {
    least: Reg,
    most: Reg,
    valid: Reg,
}

impl Emitter<'_> {
    fn extent(&mut self, value: Value) -> Extent {
        let (ty, (lo, hi)) = (self.kernel.ty(value), self.reach(value));
        let (base, mut valid) = (self.base(value), self.holds(value));
        let [least, most] = [lo, hi].map(|end| self.code.op_const(Binary::Add, base, end as u64));
        // The range speaks for the lanes that have units, which are all that matter; but the
        // ends of a partial plane may be among those that have none.
        let whole = self
            .facts
            .layout
            .row_len
            .is_multiple_of(self.facts.layout.width);
        let stride = self.facts.shape(value).stride();
        let step = stride.map_or(lo.abs_diff(hi), i64::unsigned_abs);
        let is_sure =
            whole && !self.is_bounded(value) && cannot_wrap(self.facts.range(value), ty, step);
        if lo != hi && !is_sure {
            let in_order = self.code.comparison(CompareOp::Le, ty, least, most);
            valid = self.code.op(Binary::And, valid, in_order);
        }
        Extent { least, most, valid }
    }

    pub(super) fn all_of(&mut self, tests: impl IntoIterator<Item = Reg>) -> Reg {
        tests
            .into_iter()
            .fold(TRUE, |all, test| self.code.op(Binary::And, all, test))
    }

    /// A test that passes only if `a op b`, for `Lt` or `Le`, between any lanes of the two.
    fn below(&mut self, op: CompareOp, a: Value, b: Value) -> Reg {
        let (low, high) = (self.extent(a), self.extent(b));
        let apart = self
            .code
            .comparison(op, self.kernel.ty(a), low.most, high.least);
        self.all_of([low.valid, high.valid, apart])
    }

    /// A scalar test that passes only if `cond` is `truth` in every lane, if there is a cheap one.
    pub(super) fn surely(&mut self, cond: Value, truth: bool) -> Option<Reg> {
        use CompareOp::{Eq, Le, Lt, Ne};
        if self.is_uniform(cond) {
            let cond = self.base(cond);
            return Some(if truth { cond } else { self.code.not(cond) });
        }
        match (self.facts.recomputable(cond)?, truth) {
            (Expr::Compare(_, a, b), _) if !self.has_pattern(a) || !self.has_pattern(b) => None,
            (Expr::Compare(op @ (Lt | Le), a, b), true) => Some(self.below(op, a, b)),
            (Expr::Compare(Lt, a, b), false) => Some(self.below(Le, b, a)),
            (Expr::Compare(Le, a, b), false) => Some(self.below(Lt, b, a)),
            (Expr::Compare(Ne, a, b), true) | (Expr::Compare(Eq, a, b), false) => {
                let (under, over) = (self.below(Lt, a, b), self.below(Lt, b, a));
                Some(self.code.op(Binary::Or, under, over))
            }
            (Expr::Unary(UnaryOp::Not, a), _) => self.surely(a, !truth),
            (Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b), _) => {
                let both = (op == BinaryOp::And) == truth;
                match (self.surely(a, truth), self.surely(b, truth)) {
                    (Some(a), Some(b)) => Some(self.code.op(
                        if both { Binary::And } else { Binary::Or },
                        a,
                        b,
                    )),
                    (a, b) => a.or(b).filter(|_| !both),
                }
            }
            _ => None,
        }
    }

    /// Whether a likely value has its pattern in this plane.
    pub(super) fn follows_pattern(&mut self, value: Value, expr: Expr) -> Reg {
        let mut tests: Vec<Reg> = expr.operands().map(|it| self.holds(it)).collect();
        tests.extend(
            self.facts
                .shapes
                .tests(value)
                .iter()
                .map(|&it| self.test(it)),
        );
        self.all_of(tests)
    }

    fn test(&mut self, test: Test) -> Reg {
        match test {
            Test::InOrder(value) => self.extent(value).valid,
            Test::Natural(value) => {
                let Extent { least, valid, .. } = self.extent(value);
                let ty = self.kernel.ty(value);
                let natural = self
                    .code
                    .comparison(CompareOp::Ge, ty, least, least.like(0));
                self.all_of([valid, natural])
            }
            Test::Bits { of, mask, bits } => {
                let base = self.base(of);
                let found = self.code.op_const(Binary::And, base, mask);
                self.code.compare(Compare::Eq, found, found.like(bits))
            }
            Test::AtMost(a, b) => self.below(CompareOp::Le, a, b),
            Test::OneBlock(op, line, other) => self.is_in_one_block(op, line, other),
            Test::Agreed(cond, truth) => {
                let truths = [true, false].into_iter().filter(|&it| truth != Some(!it));
                truths.fold(FALSE, |any, truth| {
                    let agreed = self.surely(cond, truth).unwrap_or(FALSE);
                    self.code.op(Binary::Or, any, agreed)
                })
            }
        }
    }

    fn is_in_one_block(&mut self, op: BinaryOp, line: Value, other: Value) -> Reg {
        let (ty, first, operand) = (self.kernel.ty(line), self.base(line), self.base(other));
        let span = first.like(self.reach(line).1 as u64);
        match op {
            BinaryOp::Shr => {
                let Extent { least, most, valid } = self.extent(line);
                let [low, high] = [least, most].map(|end| self.code.binary(op, ty, end, operand));
                let same = self.code.compare(Compare::Eq, low, high);
                self.all_of([valid, same])
            }
            BinaryOp::Div | BinaryOp::Rem => {
                let valid = self.extent(line).valid;
                let natural = self
                    .code
                    .comparison(CompareOp::Ge, ty, first, first.like(0));
                let long = self.code.comparison(CompareOp::Gt, ty, operand, span);
                let (rest, room) = (
                    self.code.binary(BinaryOp::Rem, ty, first, operand),
                    self.code.op(Binary::Sub, operand, span),
                );
                let fits = self.code.compare(Compare::ULt, rest, room);
                self.all_of([valid, natural, long, fits])
            }
            _ => {
                // No carry may leave the run of ones at the mask's low end.
                let next = self.code.op_const(Binary::Add, operand, 1);
                let (others, unset) = (self.code.not(next), self.code.not(first));
                let run = self.code.op(Binary::And, operand, others);
                let room = self.code.op(Binary::And, run, unset);
                self.code.compare(Compare::ULe, span, room)
            }
        }
    }
}
