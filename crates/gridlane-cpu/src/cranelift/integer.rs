//! The operations on integers that Cranelift has only for scalars: products of bytes, division, shifts by
//! lanes, and counts of bits.

use cranelift_codegen::ir::{InstBuilder, types};
use gridlane_lanes::vector::{Binary, Compare, Elem, Unary};

use super::function::Printer;
use super::pack::Pack;

impl Printer<'_> {
    pub(super) fn shift(&mut self, op: Binary, a: Pack, amounts: Pack) -> Pack {
        let Some(amount) = amounts.same else {
            return self.shift_by_lanes(op, a, amounts);
        };
        if amounts.bits == Some(0) {
            return a;
        }
        self.zip([a], a.ty.elem, |this, [a]| match op {
            Binary::Shl => this.out.ins().ishl(a, amount),
            Binary::SShr => this.out.ins().sshr(a, amount),
            _ => this.out.ins().ushr(a, amount),
        })
    }

    fn shift_by_lanes(&mut self, op: Binary, a: Pack, amounts: Pack) -> Pack {
        if a.ty.elem == Elem::I64 {
            return self.each_lane([a, amounts], Elem::I64, |this, lanes| {
                let [a, amount] = lanes.map(|it| this.splat(it, Elem::I64.scalar()));
                let shifted = this.shift(op, a, amount);
                this.part(shifted, 0)
            });
        }
        // One shift for each bit of the amounts.
        (0..a.ty.elem.bits().ilog2()).fold(a, |a, level| {
            let bit = self.op_const(Binary::And, amounts, 1 << level);
            let stays = self.compare_const(Compare::Eq, bit, 0);
            let shifted = self.op_const(op, a, 1 << level);
            self.select(stays, a, shifted)
        })
    }

    /// The even bytes and the odd ones are each multiplied in lanes of 16 bits.
    pub(super) fn multiply_bytes(&mut self, a: Pack, b: Pack) -> Pack {
        self.zip([a, b], Elem::I8, |this, parts| {
            let pairs = Elem::I16.times(8);
            let [a, b] = parts.map(|it| this.pack(pairs, |this, _| this.bitcast(it, types::I16X8)));
            let even = this.op(Binary::Mul, a, b);
            let even = this.op_const(Binary::And, even, 0xff);
            let (a, b) = (
                this.op_const(Binary::And, a, 0xff00),
                this.op_const(Binary::UShr, b, 8),
            );
            let odd = this.op(Binary::Mul, a, b);
            let both = this.op(Binary::Or, even, odd);
            this.bitcast(this.part(both, 0), types::I8X16)
        })
    }

    pub(super) fn divide(&mut self, op: Binary, a: Pack, b: Pack) -> Pack {
        let (elem, signed) = (a.ty.elem, matches!(op, Binary::SDiv | Binary::SRem));
        let is_positive = |&it: &u64| it != 0 && !(signed && it >> (elem.bits() - 1) == 1);
        let is_quick = |it: &u64| it.is_power_of_two() || a.ty.lanes > 0 && elem != Elem::I64;
        let Some(divisor) = b.bits.filter(is_positive).filter(is_quick) else {
            return self.each_lane([a, b], elem, |this, [a, b]| match op {
                Binary::SDiv => this.out.ins().sdiv(a, b),
                Binary::UDiv => this.out.ins().udiv(a, b),
                Binary::SRem => this.out.ins().srem(a, b),
                _ => this.out.ins().urem(a, b),
            });
        };
        let is_remainder = matches!(op, Binary::SRem | Binary::URem);
        if !signed {
            return self.divide_unsigned(a, divisor, is_remainder);
        }
        let sign = self.op_const(Binary::SShr, a, u64::from(elem.bits() - 1));
        let magnitude = self.negate_where(sign, a);
        let result = self.divide_unsigned(magnitude, divisor, is_remainder);
        self.negate_where(sign, result)
    }

    /// `sign` is 0 or -1.
    fn negate_where(&mut self, sign: Pack, a: Pack) -> Pack {
        let flipped = self.op(Binary::Xor, a, sign);
        self.op(Binary::Sub, flipped, sign)
    }

    /// By a power of two, or with lanes of up to 32 bits.
    fn divide_unsigned(&mut self, a: Pack, divisor: u64, is_remainder: bool) -> Pack {
        match (divisor.is_power_of_two(), is_remainder) {
            (true, true) => return self.op_const(Binary::And, a, divisor - 1),
            (true, false) => return self.op_const(Binary::UShr, a, divisor.ilog2().into()),
            (false, true) => {
                let quotient = self.divide_unsigned(a, divisor, false);
                let product = self.op_const(Binary::Mul, quotient, divisor);
                return self.op(Binary::Sub, a, product);
            }
            (false, false) => {}
        }
        // Granlund and Montgomery's multiplication by the inverse, whose 33rd bit is added by itself.
        let (wide, level) = (self.resize(a, Elem::I32, false), divisor.ilog2() + 1);
        let inverse = (((1 << level) - divisor) << 32) / divisor + 1;
        let high = self.high_product(wide, inverse);
        let rest = self.op(Binary::Sub, wide, high);
        let half = self.op_const(Binary::UShr, rest, 1);
        let sum = self.op(Binary::Add, half, high);
        let quotient = self.op_const(Binary::UShr, sum, u64::from(level - 1));
        self.resize(quotient, a.ty.elem, false)
    }

    /// The upper 32 bits of each lane's product.
    fn high_product(&mut self, a: Pack, factor: u64) -> Pack {
        let factor = self.constant(a.ty, factor);
        self.zip([a, factor], Elem::I32, |this, parts| {
            let [a, b] = parts.map(|it| this.out.ins().uwiden_low(it));
            let low = this.out.ins().imul(a, b);
            let [a, b] = parts.map(|it| this.out.ins().uwiden_high(it));
            let high = this.out.ins().imul(a, b);
            this.pick([low, high], Elem::I32, &[1, 3, 5, 7])
        })
    }

    pub(super) fn count_bits(&mut self, op: Unary, a: Pack) -> Pack {
        let elem = a.ty.elem;
        if op == Unary::CountOnes && a.ty.lanes > 0 {
            let bytes = self.zip([a], elem, |this, [part]| {
                let (ty, bytes) = (
                    this.out.func.dfg.value_type(part),
                    this.bitcast(part, types::I8X16),
                );
                let counts = this.out.ins().popcnt(bytes);
                this.bitcast(counts, ty)
            });
            let sum = (3..elem.bits().ilog2()).fold(bytes, |sum, level| {
                let upper = self.op_const(Binary::UShr, sum, 1 << level);
                self.op(Binary::Add, sum, upper)
            });
            return self.op_const(Binary::And, sum, 0xff);
        }
        self.each_lane([a], elem, |this, [a]| match op {
            Unary::CountOnes => this.out.ins().popcnt(a),
            Unary::LeadingZeros => this.out.ins().clz(a),
            Unary::ReverseBits => this.out.ins().bitrev(a),
            _ => this.out.ins().ctz(a),
        })
    }
}
