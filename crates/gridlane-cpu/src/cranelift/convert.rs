//! Changes of element.

use cranelift_codegen::ir::{InstBuilder, types};
use gridlane_lanes::vector::Binary::{Add, And, FAdd, FMul, Or, SShr, Shl, Sub, UShr};
use gridlane_lanes::vector::{Compare, Convert, Elem, Unary};

use super::function::Printer;
use super::pack::{Pack, integer, lane_type, part_type};

/// How much more an `f32`'s exponent is biased by than an `f16`'s, and how many more bits its fraction has.
const BIAS: u64 = 112;
const MORE_BITS: u64 = 13;
const INFINITY: u64 = 0x7f80_0000;
const HALF_INFINITY: u64 = 0x7c00;
const HALF_QUIET: u64 = 0x200;

impl Printer<'_> {
    /// `from` and `to` are the vector IR's elements.
    pub(super) fn convert(&mut self, how: Convert, a: Pack, from: Elem, to: Elem) -> Pack {
        use Convert::{FromSigned, SignExtend, ToSigned};
        let signed = matches!(how, SignExtend | FromSigned | ToSigned);
        match how {
            Convert::Address => a,
            Convert::Bitcast => self.recast(a, to),
            Convert::Truncate if to == Elem::Bool => self.low_bit(a),
            SignExtend if from == Elem::Bool && a.ty.lanes == 0 => self.spread(a, to.scalar()),
            SignExtend | Convert::ZeroExtend if from == Elem::Bool && a.ty.lanes > 0 => {
                let mask = self.fit_mask(a, to);
                if signed {
                    mask
                } else {
                    self.op_const(And, mask, 1)
                }
            }
            Convert::Truncate | Convert::ZeroExtend | SignExtend => self.resize(a, to, signed),
            Convert::Promote => self.promote(a),
            Convert::Demote => self.demote(a),
            Convert::FromHalf => self.widen_half(a),
            Convert::ToHalf => self.narrow_to_half(a),
            FromSigned | Convert::FromUnsigned => self.float_of(a, to, signed),
            ToSigned | Convert::ToUnsigned => self.integer_of(a, to, signed),
        }
    }

    /// Truncates or extends an integer.
    pub(super) fn resize(&mut self, a: Pack, to: Elem, signed: bool) -> Pack {
        let (from, lanes) = (a.ty.elem, a.ty.lanes);
        if from == to {
            return a;
        } else if let Some(scalar) = a.same {
            let (ins, ty) = (self.out.ins(), lane_type(to));
            let resized = match signed {
                _ if to.bits() < from.bits() => ins.ireduce(ty, scalar),
                true => ins.sextend(ty, scalar),
                false => ins.uextend(ty, scalar),
            };
            return self.splat(resized, to.times(lanes));
        }
        let nearer = match to.bits() < from.bits() {
            true => self.halve(a, false),
            false => self.pack(integer(2 * from.bits()).times(lanes), |this, nth| {
                let part = this.part(a, nth / 2);
                match (signed, nth % 2) {
                    (true, 0) => this.out.ins().swiden_low(part),
                    (true, _) => this.out.ins().swiden_high(part),
                    (false, 0) => this.out.ins().uwiden_low(part),
                    (false, _) => this.out.ins().uwiden_high(part),
                }
            }),
        };
        self.resize(nearer, to, signed)
    }

    /// The low half of each lane. With `fits`, the high half only repeats its sign.
    pub(super) fn halve(&mut self, mut a: Pack, fits: bool) -> Pack {
        let half = a.ty.elem.bits() / 2;
        if !fits && half < 32 {
            a = self.op_const(Shl, a, half.into());
            a = self.op_const(SShr, a, half.into());
        }
        self.pack(integer(half).times(a.ty.lanes), |this, nth| {
            let [low, high] = [2 * nth, 2 * nth + 1].map(|it| this.part(a, it));
            match half {
                32 => this.pick([low, high], Elem::I32, &[0, 2, 4, 6]),
                _ => this.out.ins().snarrow(low, high),
            }
        })
    }

    fn promote(&mut self, a: Pack) -> Pack {
        self.pack(Elem::F64.times(a.ty.lanes), |this, nth| {
            let part = this.part(a, nth / 2);
            let low = match (a.ty.lanes, nth % 2) {
                (0, _) => return this.out.ins().fpromote(types::F64, part),
                (_, 0) => part,
                _ => this.pick([part, part], Elem::F32, &[2, 3, 2, 3]),
            };
            this.out.ins().fvpromote_low(low)
        })
    }

    fn demote(&mut self, a: Pack) -> Pack {
        self.pack(Elem::F32.times(a.ty.lanes), |this, nth| {
            let parts = [2 * nth, 2 * nth + 1].map(|it| this.part(a, it));
            if a.ty.lanes == 0 {
                return this.out.ins().fdemote(types::F32, parts[0]);
            }
            let halves = parts.map(|it| this.out.ins().fvdemote(it));
            this.pick(halves, Elem::F32, &[0, 1, 4, 5])
        })
    }

    fn float_of(&mut self, a: Pack, to: Elem, signed: bool) -> Pack {
        if a.ty.elem.bits() < 32 {
            let wide = self.resize(a, Elem::I32, signed);
            return self.float_of(wide, to, true);
        }
        let convert = |this: &mut Self, ty, value| match signed {
            true => this.out.ins().fcvt_from_sint(ty, value),
            false => this.out.ins().fcvt_from_uint(ty, value),
        };
        match (a.ty.elem, to) {
            _ if a.ty.lanes == 0 => self.zip([a], to, |this, [a]| convert(this, lane_type(to), a)),
            (Elem::I64, Elem::F32) => {
                self.each_lane([a], to, |this, [a]| convert(this, types::F32, a))
            }
            _ => {
                let wide = self.resize(a, integer(to.bits()), signed);
                let ty = part_type(to.times(a.ty.lanes));
                self.zip([wide], to, |this, [a]| convert(this, ty, a))
            }
        }
    }

    /// A number that does not fit may give anything.
    fn integer_of(&mut self, a: Pack, to: Elem, signed: bool) -> Pack {
        if to.bits() < 32 {
            let wide = self.integer_of(a, Elem::I32, true);
            return self.resize(wide, to, false);
        }
        let convert = |this: &mut Self, ty, value| match signed {
            true => this.out.ins().fcvt_to_sint_sat(ty, value),
            false => this.out.ins().fcvt_to_uint_sat(ty, value),
        };
        match (a.ty.elem, to, a.ty.lanes) {
            (Elem::F32, Elem::I32, 1..) if signed && self.dialect.is_x86 => {
                self.zip([a], to, |this, [a]| {
                    this.out.ins().x86_cvtt2dq(types::I32X4, a)
                })
            }
            (Elem::F32, Elem::I32, 1..) => {
                self.zip([a], to, |this, [a]| convert(this, types::I32X4, a))
            }
            (Elem::F64, Elem::I32, 1..) => {
                // After adding 1.5 × 2⁵², the low bits of a whole number are those of its integer.
                let whole = self.unary(Unary::Trunc, a);
                let sum = self.op_const(FAdd, whole, 0x4338 << 48);
                let bits = self.recast(sum, Elem::I64);
                self.resize(bits, to, false)
            }
            _ => self.each_lane([a], to, |this, [a]| convert(this, lane_type(to), a)),
        }
    }

    fn widen_half(&mut self, half: Pack) -> Pack {
        let bits = self.resize(half, Elem::I32, false);
        let magnitude = self.op_const(And, bits, 0x7fff);
        let moved = self.op_const(Shl, magnitude, MORE_BITS);
        // The multiplication corrects the exponent, and normalises.
        let small = self.recast(moved, Elem::F32);
        let scaled = self.op_const(FMul, small, (127 + BIAS) << 23);
        let mut single = self.recast(scaled, Elem::I32);
        for (above, set) in [
            (HALF_INFINITY - 1, INFINITY),
            (HALF_INFINITY, HALF_QUIET << MORE_BITS),
        ] {
            let applies = self.compare_const(Compare::SGt, magnitude, above);
            let [set, none] = [set, 0].map(|it| self.constant(bits.ty, it));
            let set = self.select(applies, set, none);
            single = self.op(Or, single, set);
        }
        let sign = self.op(Sub, bits, magnitude);
        let sign = self.op_const(Shl, sign, 16);
        let single = self.op(Or, single, sign);
        self.recast(single, Elem::F32)
    }

    fn narrow_to_half(&mut self, single: Pack) -> Pack {
        let bits = self.recast(single, Elem::I32);
        let magnitude = self.op_const(And, bits, 0x7fff_ffff);
        let top = self.op_const(UShr, magnitude, MORE_BITS);
        let odd = self.op_const(And, top, 1);
        let sum = self.op(Add, magnitude, odd);
        let sum = self.op_const(Add, sum, 0xfff_u64.wrapping_sub(BIAS << 23));
        let normal = self.op_const(UShr, sum, MORE_BITS);
        // An addition rounds to the last place of 0.5, which is the least subnormal.
        let (one_half, small) = (0.5f32.to_bits().into(), self.recast(magnitude, Elem::F32));
        let sum = self.op_const(FAdd, small, one_half);
        let sum = self.recast(sum, Elem::I32);
        let mut half = self.op_const(Sub, sum, one_half);
        let payload = self.op_const(And, top, 0x3ff);
        let nan = self.op_const(Or, payload, HALF_INFINITY | HALF_QUIET);
        let infinity = self.constant(bits.ty, HALF_INFINITY);
        for (from, value) in [
            ((BIAS + 1) << 23, normal),
            ((BIAS + 31) << 23, infinity),
            (INFINITY + 1, nan),
        ] {
            let applies = self.compare_const(Compare::SGt, magnitude, from - 1);
            half = self.select(applies, value, half);
        }
        let sign = self.op(Sub, bits, magnitude);
        let sign = self.op_const(UShr, sign, 16);
        let half = self.op(Or, half, sign);
        self.resize(half, Elem::I16, false)
    }
}
