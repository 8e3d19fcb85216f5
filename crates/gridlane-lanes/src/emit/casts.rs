//! Casts between floats and wide integers, which only some processors have for vectors. Most numbers fit
//! in 31 bits, for which all have.

use gridlane_ir::{Ty, Value};

use super::Emitter;
use super::values::Form;
use crate::vector::Elem::I32;
use crate::vector::{Binary, Compare, Convert, Elem, Reg, TRUE, Unary, int64};

impl Emitter<'_> {
    pub(super) fn long_to_float(&mut self, value: Value, to: Ty) -> Reg {
        let (from, stride) = (self.kernel.ty(value), self.facts.shape(value).stride());
        let (small, low) = match stride {
            Some(stride @ 0..) if self.form_of(value) == Form::Base => {
                let (first, span) = (self.base(value), self.reach(value).1 as u64);
                let small = self
                    .code
                    .compare(Compare::ULt, first, int64((1 << 31) - span));
                let low = self.code.resize(first, I32, false);
                (small, self.spread(low, stride))
            }
            _ => {
                let lanes = self.lanes(value);
                let small = self.code.compare(Compare::ULt, lanes, lanes.like(1 << 31));
                (self.code.all(small), self.code.resize(lanes, I32, false))
            }
        };
        self.either(
            if self.is_narrow(value) { TRUE } else { small },
            |this| this.code.cast(Ty::I32, to, low),
            |this| {
                let lanes = this.lanes(value);
                // The result may be saved, and read where more lanes are active.
                this.mask = None;
                let cast = |this: &mut Self, lane: &[Reg]| this.code.cast(from, to, lane[0]);
                this.each_lane(&[lanes], Some(Elem::of(to)), false, cast)
            },
        )
    }

    pub(super) fn float_to_int(&mut self, from: Ty, to: Ty, lanes: Reg) -> Reg {
        let is_wide = to.bits() == 64 || to == Ty::U32;
        if !is_wide || self.machine.mask_registers || self.plane.width <= 2 {
            return self.code.cast(from, to, lanes);
        }
        let natural = match to.is_signed() {
            true => lanes,
            false => self.code.op(Binary::FGreater, lanes.like(0), lanes),
        };
        let size = self.code.apply(Unary::FAbs, natural);
        let end = size.like(from.encode_float(2f64.powi(31)));
        let is_small = self.code.compare(Compare::FLt, size, end);
        let is_large = self.code.not(is_small);
        let is_large = self.among_active(is_large);
        let any = self.code.any(is_large);
        let none = self.code.not(any);
        let short = |this: &mut Self| {
            let short = this.code.convert(Convert::ToSigned, natural, I32);
            let short = this.code.apply(Unary::Freeze, short);
            this.code.resize(short, Elem::of(to), true)
        };
        self.either(none, short, |this| {
            let cast = |this: &mut Self, lane: &[Reg]| this.code.cast(from, to, lane[0]);
            this.each_lane(&[lanes], Some(Elem::of(to)), false, cast)
        })
    }
}
