//! The base, the offsets and the lanes of a value that has a pattern.

use gridlane_ir::{BinaryOp, Expr, UnaryOp, Value};

use super::Emitter;
use super::values::Form;
use crate::plan::{Bounds, MOST_BOUNDED, Pattern, Test, hull};
use crate::vector::Elem::{I16, I32};
use crate::vector::{Binary, Elem, FALSE, Reg};

impl Emitter<'_> {
    /// The least and the greatest offset in this plane.
    pub(super) fn reach(&self, value: Value) -> Bounds {
        hull(self.facts.lanes(value, self.plane.width))
    }

    pub(super) fn is_bounded(&self, value: Value) -> bool {
        matches!(self.facts.shape(value).pattern(), Some(Pattern::Bounded(_)))
    }

    fn constant_offsets(&mut self, value: Value, elem: Elem) -> Reg {
        let lanes = self.facts.lanes(value, self.plane.width);
        self.code
            .constants(elem, lanes.map(|(offset, _)| offset as u64))
    }

    /// The lanes of a value, if it has its pattern.
    pub(super) fn patterned(&mut self, value: Value) -> Reg {
        let own = Elem::of(self.kernel.ty(value));
        let is_narrow = self.facts.shape(value).stride() != Some(0) && self.is_narrow(value);
        let lanes = self.patterned_as(value, if is_narrow { I32 } else { own });
        self.code.resize(lanes, own, false)
    }

    /// Their low bits.
    pub(super) fn patterned_as(&mut self, value: Value, elem: Elem) -> Reg {
        let (base, shape) = (self.base(value), self.facts.shape(value));
        let low = self.code.resize(base, elem, false);
        match shape.stride() {
            Some(stride) => self.spread(low, stride),
            None => {
                let offsets = match self.is_bounded(value) {
                    true => self.get(value, Form::Offsets),
                    false => self.constant_offsets(value, elem),
                };
                let (bases, offsets) = (self.spread(low, 0), self.code.resize(offsets, elem, true));
                self.code.op(Binary::Add, bases, offsets)
            }
        }
    }

    /// The base of a likely value, where that is not what its expression makes of its operands' bases.
    pub(super) fn likely_base(&mut self, value: Value, expr: Expr) -> Option<Reg> {
        match (expr, self.facts.shapes.tests(value)) {
            (Expr::Select(_, a, b), &[Test::Agreed(cond, truth)]) => Some(match truth {
                Some(truth) => self.base(if truth { a } else { b }),
                None => {
                    let is_first = self.surely(cond, true).unwrap_or(FALSE);
                    let [a, b] = [a, b].map(|arm| self.base(arm));
                    self.code.select(is_first, a, b)
                }
            }),
            (Expr::Binary(BinaryOp::Rem | BinaryOp::And, ..), _) if self.is_bounded(value) => {
                Some(self.type_of(value, Form::Base).constant(0))
            }
            _ => None,
        }
    }

    pub(super) fn offsets(&mut self, value: Value) -> Reg {
        use BinaryOp::{Add, And, Div, Mul, Rem, Shl, Shr, Sub};
        let expr = self
            .facts
            .definition(value)
            .filter(|_| self.is_bounded(value));
        let (op, a, b) = match expr {
            None => return self.constant_offsets(value, I16),
            Some(Expr::Cast(a) | Expr::Bitcast(a)) => return self.get(a, Form::Offsets),
            Some(Expr::Unary(UnaryOp::Neg | UnaryOp::Not, a)) => {
                let offsets = self.get(a, Form::Offsets);
                return self.code.op(Binary::Sub, offsets.like(0), offsets);
            }
            Some(Expr::Binary(op @ (Mul | And), a, b)) if self.kernel.as_const(a).is_some() => {
                (op, b, a)
            }
            Some(Expr::Binary(op, a, b)) => (op, a, b),
            Some(_) => unreachable!("nothing else keeps offsets bounded"),
        };
        let (offsets, ty) = (self.get(a, Form::Offsets), self.kernel.ty(value));
        let constant = self.kernel.as_const(b).unwrap_or(0);
        let power = 1 << (constant % u64::from(ty.bits()));
        let divisor = match op {
            Add | Sub => {
                let others = self.get(b, Form::Offsets);
                return self.code.binary(op, ty, offsets, others);
            }
            Mul => {
                return (self.code).op_const(Binary::Mul, offsets, ty.sign_extend(constant) as u64);
            }
            Shl => return self.code.op_const(Binary::Mul, offsets, power),
            Div | Rem => constant,
            Shr => power,
            And => constant + 1,
            _ => unreachable!("nothing else keeps offsets bounded"),
        };
        // Whole blocks are added, so that no lane is before the first.
        let blocks = (MOST_BOUNDED as u64).div_ceil(divisor);
        let base = self.base(a);
        let phase = self.code.op_const(Binary::URem, base, divisor);
        let phase = self.code.resize(phase, I16, false);
        let first = self.code.op_const(Binary::Add, phase, blocks * divisor);
        let first = self.spread(first, 0);
        let places = self.code.op(Binary::Add, first, offsets);
        if matches!(op, Rem | And) {
            return self.code.op_const(Binary::URem, places, divisor);
        }
        let quotients = self.code.op_const(Binary::UDiv, places, divisor);
        self.code.op_const(Binary::Sub, quotients, blocks)
    }
}
