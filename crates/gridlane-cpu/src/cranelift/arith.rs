//! Arithmetic and comparisons, on scalars and vectors alike.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use gridlane_lanes::vector::{Binary, Compare, Elem, Unary};

use super::function::Printer;
use super::pack::{Pack, integer};

impl Printer<'_> {
    pub(super) fn unary(&mut self, op: Unary, a: Pack) -> Pack {
        use Unary::{CountOnes, LeadingZeros, LowestSetBit, ReverseBits, TrailingZeros};
        match op {
            Unary::Freeze => return a,
            Unary::Round => return self.round(a),
            CountOnes | LeadingZeros | TrailingZeros | LowestSetBit | ReverseBits => {
                return self.count_bits(op, a);
            }
            _ => {}
        }
        self.zip([a], a.ty.elem, |this, [a]| {
            let ins = this.out.ins();
            match op {
                Unary::SAbs => ins.iabs(a),
                Unary::FNeg => ins.fneg(a),
                Unary::FAbs => ins.fabs(a),
                Unary::Sqrt => ins.sqrt(a),
                Unary::Floor => ins.floor(a),
                Unary::Ceil => ins.ceil(a),
                Unary::Trunc => ins.trunc(a),
                _ => ins.nearest(a),
            }
        })
    }

    /// Adds just under a half, away from zero, and drops the fraction.
    fn round(&mut self, a: Pack) -> Pack {
        let elem = a.ty.elem;
        let below_half = match elem {
            Elem::F32 => u64::from(0.5f32.to_bits() - 1),
            _ => 0.5f64.to_bits() - 1,
        };
        let bits = self.recast(a, integer(elem.bits()));
        let sign = self.op_const(Binary::And, bits, 1 << (elem.bits() - 1));
        let nudge = self.op_const(Binary::Or, sign, below_half);
        let nudge = self.recast(nudge, elem);
        let sum = self.op(Binary::FAdd, a, nudge);
        self.unary(Unary::Trunc, sum)
    }

    pub(super) fn op_const(&mut self, op: Binary, a: Pack, bits: u64) -> Pack {
        let b = self.constant(a.ty, bits);
        self.op(op, a, b)
    }

    pub(super) fn op(&mut self, op: Binary, a: Pack, b: Pack) -> Pack {
        use Binary::{FGreater, FLesser, FMax, FMin, SDiv, SRem, SShr, Shl, UDiv, URem, UShr};
        match op {
            SDiv | UDiv | SRem | URem => return self.divide(op, a, b),
            Shl | SShr | UShr => return self.shift(op, a, b),
            FMin | FMax | FLesser | FGreater => return self.min_or_max(op, a, b),
            Binary::Mul if a.ty.elem == Elem::I8 && a.ty.lanes > 0 => {
                return self.multiply_bytes(a, b);
            }
            Binary::USubSaturating => {
                let most = self.op(Binary::UMax, a, b);
                return self.op(Binary::Sub, most, b);
            }
            _ => {}
        }
        // What is the same in all lanes stays so, which shifts can use.
        if let (Some(x), Some(y), 1..) = (a.same, b.same, a.ty.lanes) {
            let [x, y] = [x, y].map(|it| self.splat(it, a.ty.elem.scalar()));
            let same = self.op(op, x, y);
            return self.splat(self.part(same, 0), a.ty);
        }
        self.zip([a, b], a.ty.elem, |this, [a, b]| {
            let ins = this.out.ins();
            match op {
                Binary::Add | Binary::UAddExact => ins.iadd(a, b),
                Binary::Sub => ins.isub(a, b),
                Binary::Mul => ins.imul(a, b),
                Binary::And => ins.band(a, b),
                Binary::Or => ins.bor(a, b),
                Binary::Xor => ins.bxor(a, b),
                Binary::SMin => ins.smin(a, b),
                Binary::UMin => ins.umin(a, b),
                Binary::SMax => ins.smax(a, b),
                Binary::UMax => ins.umax(a, b),
                Binary::FAdd => ins.fadd(a, b),
                Binary::FSub => ins.fsub(a, b),
                Binary::FMul => ins.fmul(a, b),
                _ => ins.fdiv(a, b),
            }
        })
    }

    fn min_or_max(&mut self, op: Binary, a: Pack, b: Pack) -> Pack {
        let is_min = matches!(op, Binary::FMin | Binary::FLesser);
        let magnitude = |it: Pack| it.bits.map(|bits| bits & !(1 << (it.ty.elem.bits() - 1)));
        let infinity = match a.ty.elem {
            Elem::F32 => f32::INFINITY.to_bits().into(),
            _ => f64::INFINITY.to_bits(),
        };
        let is_number = |it| magnitude(it).is_some_and(|bits| bits <= infinity);
        if matches!(op, Binary::FLesser | Binary::FGreater) || is_number(a) {
            return self.better(is_min, b, a);
        } else if is_number(b) && (magnitude(b) != Some(0) || !self.module.orders_zeros) {
            return self.better(is_min, a, b);
        }
        let (chosen, nan) = (
            self.better(is_min, b, a),
            self.compare(Compare::Unordered, a, a),
        );
        self.select(nan, b, chosen)
    }

    /// `a` if it is less than `b`, or greater. Cranelift makes one instruction of just this form.
    fn better(&mut self, is_min: bool, a: Pack, b: Pack) -> Pack {
        let [low, high] = if is_min { [a, b] } else { [b, a] };
        let is_better = self.compare(Compare::FLt, low, high);
        self.select_bits(is_better, a, b)
    }

    pub(super) fn compare_const(&mut self, how: Compare, a: Pack, bits: u64) -> Pack {
        let b = self.constant(a.ty, bits);
        self.compare(how, a, b)
    }

    pub(super) fn compare(&mut self, how: Compare, a: Pack, b: Pack) -> Pack {
        let bits = if a.ty.lanes == 0 { 8 } else { a.ty.elem.bits() };
        self.zip([a, b], integer(bits), |this, [a, b]| {
            let ins = this.out.ins();
            match how {
                Compare::Eq => ins.icmp(IntCC::Equal, a, b),
                Compare::Ne => ins.icmp(IntCC::NotEqual, a, b),
                Compare::SLt => ins.icmp(IntCC::SignedLessThan, a, b),
                Compare::SLe => ins.icmp(IntCC::SignedLessThanOrEqual, a, b),
                Compare::SGt => ins.icmp(IntCC::SignedGreaterThan, a, b),
                Compare::SGe => ins.icmp(IntCC::SignedGreaterThanOrEqual, a, b),
                Compare::ULt => ins.icmp(IntCC::UnsignedLessThan, a, b),
                Compare::ULe => ins.icmp(IntCC::UnsignedLessThanOrEqual, a, b),
                Compare::UGt => ins.icmp(IntCC::UnsignedGreaterThan, a, b),
                Compare::UGe => ins.icmp(IntCC::UnsignedGreaterThanOrEqual, a, b),
                Compare::FEq => ins.fcmp(FloatCC::Equal, a, b),
                Compare::FNe => ins.fcmp(FloatCC::NotEqual, a, b),
                Compare::FLt => ins.fcmp(FloatCC::LessThan, a, b),
                Compare::FLe => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
                Compare::FGt => ins.fcmp(FloatCC::GreaterThan, a, b),
                Compare::FGe => ins.fcmp(FloatCC::GreaterThanOrEqual, a, b),
                Compare::Unordered => ins.fcmp(FloatCC::Unordered, a, b),
            }
        })
    }
}
