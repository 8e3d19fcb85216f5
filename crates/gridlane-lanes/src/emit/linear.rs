//! Scalar tests that speak for every lane of a linear value.

use gridlane_ir::{BinaryOp, CompareOp, Expr, Ty, UnaryOp, Value};

use super::Emitter;
use super::values::Form;
use crate::plan::{cannot_wrap, low_bits};
use crate::vector::{Binary, Compare, Reg, TRUE};

/// The least and greatest lanes of a value, which are right if `valid`.
struct Extent {
    least: Reg,
    most: Reg,
    valid: Reg,
}

impl Emitter<'_> {
    /// The last lane less the first.
    pub(super) fn span(&self, value: Value) -> i64 {
        self.facts.shape(value).stride().unwrap_or(0) * i64::from(self.plane.width - 1)
    }

    fn extent(&mut self, value: Value) -> Extent {
        let (ty, span) = (self.kernel.ty(value), self.span(value));
        let (first, mut valid) = (self.base(value), self.get(value, Form::Holds));
        let last = self.code.op_const(Binary::Add, first, span as u64);
        let (least, most) = if span < 0 {
            (last, first)
        } else {
            (first, last)
        };
        // The range speaks for the lanes that have units, which are all that matter; but the
        // ends of a partial plane may be among those that have none.
        let whole = self
            .facts
            .layout
            .row_len
            .is_multiple_of(self.facts.layout.width);
        let stride = self.facts.shape(value).stride().unwrap_or(0);
        if span != 0 && !(whole && cannot_wrap(self.facts.range(value), ty, stride)) {
            let in_order = self.code.comparison(CompareOp::Le, ty, least, most);
            valid = self.code.op(Binary::And, valid, in_order);
        }
        Extent { least, most, valid }
    }

    fn all_of(&mut self, tests: impl IntoIterator<Item = Reg>) -> Reg {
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
            (Expr::Compare(op @ (Lt | Le), a, b), true) => Some(self.below(op, a, b)),
            (Expr::Compare(Lt, a, b), false) => Some(self.below(Le, b, a)),
            (Expr::Compare(Le, a, b), false) => Some(self.below(Lt, b, a)),
            (Expr::Compare(Ne, a, b), true) | (Expr::Compare(Eq, a, b), false) => {
                let (under, over) = (self.below(Lt, a, b), self.below(Lt, b, a));
                Some(self.code.op(Binary::Or, under, over))
            }
            (Expr::Unary(UnaryOp::Not, a), _) => self.surely(a, !truth),
            (Expr::Binary(op, a, b), _) => {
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

    /// Whether a likely value is linear in this plane.
    pub(super) fn linearity(&mut self, expr: Expr, ty: Ty) -> Reg {
        let mut tests: Vec<Reg> = expr.operands().map(|v| self.get(v, Form::Holds)).collect();
        if self.facts.assumes(expr, ty) {
            tests.push(match expr {
                Expr::Binary(op, a, b) if self.facts.shape(a).stride() == Some(0) => {
                    self.keeps_line(op, ty, b, a)
                }
                Expr::Binary(op, a, b) => self.keeps_line(op, ty, a, b),
                Expr::Cast(a) => self.extent(a).valid,
                _ => unreachable!("nothing else is likely"),
            });
        }
        self.all_of(tests)
    }

    /// Whether `line op other` has the stride that the shape analysis gave it.
    fn keeps_line(&mut self, op: BinaryOp, ty: Ty, line: Value, other: Value) -> Reg {
        let (first, operand) = (self.base(line), self.base(other));
        let span = first.like(self.span(line) as u64);
        match op {
            BinaryOp::Mul => self.code.compare(Compare::Eq, operand, operand.like(1)),
            BinaryOp::Min => self.below(CompareOp::Le, line, other),
            BinaryOp::Max => self.below(CompareOp::Le, other, line),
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
            BinaryOp::And => {
                // No carry may leave the run of ones at the mask's low end.
                let next = self.code.op_const(Binary::Add, operand, 1);
                let (others, unset) = (self.code.not(next), self.code.not(first));
                let run = self.code.op(Binary::And, operand, others);
                let room = self.code.op(Binary::And, run, unset);
                self.code.compare(Compare::ULe, span, room)
            }
            _ => {
                let touched =
                    self.code
                        .op_const(Binary::And, operand, low_bits(self.span(line) as u64));
                self.code.compare(Compare::Eq, touched, touched.like(0))
            }
        }
    }
}
