//! Arithmetic with the IR's meaning, on scalars and vectors alike.

use gridlane_ir::{BinaryOp, CompareOp, Ty, UnaryOp};

use crate::vector::Elem::I32;
use crate::vector::{Binary, Code, Compare, Convert, Elem, Op, Reg, Unary};

impl Code {
    fn widen_half(&mut self, ty: Ty, a: Reg) -> Reg {
        if ty == Ty::F16 {
            return self.convert(Convert::FromHalf, a, Elem::F32);
        }
        let wide = self.resize(a, I32, false);
        let shifted = self.op_const(Binary::Shl, wide, 16);
        self.convert(Convert::Bitcast, shifted, Elem::F32)
    }

    fn round_to_half(&mut self, ty: Ty, a: Reg) -> Reg {
        if ty == Ty::F16 {
            return self.convert(Convert::ToHalf, a, Elem::I16);
        }
        let bits = self.convert(Convert::Bitcast, a, I32);
        let kept = self.op_const(Binary::UShr, bits, 16);
        let odd = self.op_const(Binary::And, kept, 1);
        let bias = self.op_const(Binary::Add, odd, 0x7fff);
        let biased = self.op(Binary::Add, bits, bias);
        let rounded = self.op_const(Binary::UShr, biased, 16);
        let (nan, quiet) = (
            self.compare(Compare::Unordered, a, a),
            self.op_const(Binary::Or, kept, 0x40),
        );
        let result = self.select(nan, quiet, rounded);
        self.resize(result, Elem::I16, false)
    }

    /// Does `work` in `f32` and rounds the result to `ty`.
    fn in_single<const N: usize>(
        &mut self,
        ty: Ty,
        args: [Reg; N],
        work: impl FnOnce(&mut Self, [Reg; N]) -> Reg,
    ) -> Reg {
        let args = args.map(|arg| self.widen_half(ty, arg));
        let result = work(self, args);
        self.round_to_half(ty, result)
    }

    pub(crate) fn unary(&mut self, op: UnaryOp, ty: Ty, a: Reg) -> Reg {
        let how = match op {
            UnaryOp::Neg if ty.is_half() => return self.op_const(Binary::Xor, a, 0x8000),
            UnaryOp::Abs if ty.is_half() => return self.op_const(Binary::And, a, 0x7fff),
            _ if ty.is_half() => {
                return self.in_single(ty, [a], |code, [a]| code.unary(op, Ty::F32, a));
            }
            UnaryOp::Neg if ty.is_float() => Unary::FNeg,
            UnaryOp::Neg => return self.op(Binary::Sub, a.like(0), a),
            UnaryOp::Not => return self.not(a),
            UnaryOp::Abs if ty.is_unsigned() => return a,
            UnaryOp::Abs if ty.is_signed() => Unary::SAbs,
            UnaryOp::LeadingZeros => Unary::LeadingZeros,
            UnaryOp::TrailingZeros => Unary::TrailingZeros,
            UnaryOp::Abs => Unary::FAbs,
            UnaryOp::CountOnes => Unary::CountOnes,
            UnaryOp::ReverseBits => Unary::ReverseBits,
            UnaryOp::Sqrt => Unary::Sqrt,
            UnaryOp::Floor => Unary::Floor,
            UnaryOp::Ceil => Unary::Ceil,
            UnaryOp::Trunc => Unary::Trunc,
            UnaryOp::Round => Unary::Round,
            UnaryOp::RoundEven => Unary::RoundEven,
        };
        self.apply(how, a)
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, ty: Ty, a: Reg, b: Reg) -> Reg {
        if ty.is_half() {
            return self.in_single(ty, [a, b], |code, [a, b]| code.binary(op, Ty::F32, a, b));
        }
        let pick = |float, signed, unsigned| match (ty.is_float(), ty.is_signed()) {
            (true, _) => float,
            (_, true) => signed,
            _ => unsigned,
        };
        match op {
            BinaryOp::Add => self.op(pick(Binary::FAdd, Binary::Add, Binary::Add), a, b),
            BinaryOp::Sub => self.op(pick(Binary::FSub, Binary::Sub, Binary::Sub), a, b),
            BinaryOp::Mul => self.op(pick(Binary::FMul, Binary::Mul, Binary::Mul), a, b),
            BinaryOp::Div if ty.is_float() => self.op(Binary::FDiv, a, b),
            BinaryOp::Div | BinaryOp::Rem => self.divide(op, ty.is_signed(), a, b),
            BinaryOp::And => self.op(Binary::And, a, b),
            BinaryOp::Or => self.op(Binary::Or, a, b),
            BinaryOp::Xor => self.op(Binary::Xor, a, b),
            BinaryOp::Shl | BinaryOp::Shr => {
                let most = u64::from(ty.bits() - 1);
                let amount = b.bits().map_or_else(
                    || self.op_const(Binary::And, b, most),
                    |bits| b.like(bits & most),
                );
                self.op(
                    if op == BinaryOp::Shl {
                        Binary::Shl
                    } else {
                        if ty.is_signed() {
                            Binary::SShr
                        } else {
                            Binary::UShr
                        }
                    },
                    a,
                    amount,
                )
            }
            BinaryOp::Min => self.op(pick(Binary::FMin, Binary::SMin, Binary::UMin), a, b),
            BinaryOp::Max => self.op(pick(Binary::FMax, Binary::SMax, Binary::UMax), a, b),
        }
    }

    pub(crate) fn fma(&mut self, ty: Ty, args: [Reg; 3]) -> Reg {
        if ty.is_half() {
            return self.in_single(ty, args, |code, args| code.fma(Ty::F32, args));
        }
        self.define(args[0].ty, Op::Fma(args))
    }

    pub(crate) fn comparison(&mut self, op: CompareOp, ty: Ty, a: Reg, b: Reg) -> Reg {
        let [a, b] = [a, b].map(|arg| {
            if ty.is_half() {
                self.widen_half(ty, arg)
            } else {
                arg
            }
        });
        if ty == Ty::Bool && matches!(op, CompareOp::Eq | CompareOp::Ne) {
            let differ = self.op(Binary::Xor, a, b);
            return if op == CompareOp::Eq {
                self.not(differ)
            } else {
                differ
            };
        }
        let [float, signed, unsigned] = match op {
            CompareOp::Eq => [Compare::FEq, Compare::Eq, Compare::Eq],
            CompareOp::Ne => [Compare::FNe, Compare::Ne, Compare::Ne],
            CompareOp::Lt => [Compare::FLt, Compare::SLt, Compare::ULt],
            CompareOp::Le => [Compare::FLe, Compare::SLe, Compare::ULe],
            CompareOp::Gt => [Compare::FGt, Compare::SGt, Compare::UGt],
            CompareOp::Ge => [Compare::FGe, Compare::SGe, Compare::UGe],
        };
        let integer = if ty.is_signed() { signed } else { unsigned };
        self.compare(if ty.is_float() { float } else { integer }, a, b)
    }

    pub(crate) fn cast(&mut self, from: Ty, to: Ty, a: Reg) -> Reg {
        let elem = Elem::of(to);
        match (from.is_float(), to.is_float()) {
            _ if from.is_half() => self.widen_half(from, a),
            _ if to.is_half() => self.round_to_half(to, a),
            (true, true) => self.convert(
                if to == Ty::F64 {
                    Convert::Promote
                } else {
                    Convert::Demote
                },
                a,
                elem,
            ),
            (true, false) => self.saturate(from, to, a),
            (false, true) => self.convert(
                if from.is_signed() {
                    Convert::FromSigned
                } else {
                    Convert::FromUnsigned
                },
                a,
                elem,
            ),
            (false, false) => self.resize(a, elem, from.is_signed()),
        }
    }

    /// Rust's float-to-integer cast, which processors have no instruction for.
    fn saturate(&mut self, from: Ty, to: Ty, a: Reg) -> Reg {
        let (signed, value_bits) = (to.is_signed(), to.bits() - u32::from(to.is_signed()));
        let end = 2f64.powi(value_bits as i32);
        if to.bits() < 32 {
            let [least, most] = [if signed { -end } else { 0.0 }, end - 1.0]
                .map(|it| a.like(from.encode_float(it)));
            let above = self.op(Binary::FGreater, least, a);
            let mut within = self.op(Binary::FLesser, most, above);
            if signed {
                let nan = self.compare(Compare::Unordered, a, a);
                within = self.select(nan, a.like(0), within);
            }
            let plain = self.convert(Convert::ToSigned, within, I32);
            return self.resize(plain, Elem::of(to), signed);
        }
        let plain = self.convert(
            if signed {
                Convert::ToSigned
            } else {
                Convert::ToUnsigned
            },
            a,
            Elem::of(to),
        );
        let plain = self.apply(Unary::Freeze, plain);
        let most = u64::MAX >> (64 - value_bits);
        let mut floor = plain.like(0);
        if signed {
            let nan = self.compare(Compare::Unordered, a, a);
            floor = self.select(nan, floor, plain.like(!most));
        }
        let above = self.compare(
            Compare::FGt,
            a,
            a.like(from.encode_float(if signed { -end } else { 0.0 })),
        );
        let beyond = self.compare(Compare::FGe, a, a.like(from.encode_float(end)));
        let low = self.select(above, plain, floor);
        self.select(beyond, plain.like(most), low)
    }
}
