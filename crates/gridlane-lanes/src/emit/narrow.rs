//! Computes integers in the narrower types that `plan::narrow` chooses.

use gridlane_ir::{Expr, Ty, Value};

use super::Emitter;
use super::values::Form;
use crate::Choice;
use crate::vector::{Elem, Reg};

impl Emitter<'_> {
    /// The lanes of an integer as `elem`s: cut short, or extended as its type says.
    pub(super) fn resized(&mut self, value: Value, elem: Elem) -> Reg {
        let (ty, shape) = (self.kernel.ty(value), self.facts.shape(value));
        if let Some(narrow) = self.facts.narrow(value) {
            let lanes = self.get(value, Form::Low(Elem::of(narrow)));
            self.code.resize(lanes, elem, narrow.is_signed())
        } else if let Some(bits) = self
            .kernel
            .as_const(value)
            .filter(|_| elem.bits() <= ty.bits())
        {
            elem.times(self.plane.width).constant(bits)
        } else if shape.is_exact() && elem.bits() <= ty.bits() {
            self.patterned_as(value, elem)
        } else {
            let lanes = self.lanes(value);
            self.code.resize(lanes, elem, ty.is_signed())
        }
    }

    pub(super) fn compute_narrow(&mut self, expr: Expr, narrow: Ty) -> Reg {
        let elem = Elem::of(narrow);
        self.remark(if narrow.bits() < 32 {
            Choice::ShortLanes
        } else {
            Choice::WordLanes
        });
        match expr {
            Expr::Cast(a) => self.resized(a, elem),
            Expr::Unary(op, a) => {
                let a = self.resized(a, elem);
                self.code.unary(op, narrow, a)
            }
            Expr::Binary(op, a, b) => {
                let [a, b] = [a, b].map(|operand| self.resized(operand, elem));
                self.code.binary(op, narrow, a, b)
            }
            Expr::Select(cond, a, b) => {
                let (cond, [a, b]) = (
                    self.compact(cond),
                    [a, b].map(|arm| self.resized(arm, elem)),
                );
                self.code.select(cond, a, b)
            }
            _ => unreachable!("nothing else is narrowed"),
        }
    }
}
