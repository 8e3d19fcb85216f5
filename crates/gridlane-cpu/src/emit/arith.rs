//! Arithmetic with the IR's meaning, on scalars and vectors alike.

use gridlane_ir::{BinaryOp, CompareOp, Ty, UnaryOp};

use super::text::{Elem, FALSE, I32, Reg, Text};

impl Text {
    fn widen_half(&mut self, ty: Ty, a: Reg) -> Reg {
        if ty == Ty::F16 {
            let half = self.convert("bitcast", a, Elem::Half);
            return self.convert("fpext", half, Elem::Float);
        }
        let wide = self.resize(a, I32, false);
        let shifted = self.op_const("shl", wide, 16);
        self.convert("bitcast", shifted, Elem::Float)
    }

    fn round_to_half(&mut self, ty: Ty, a: Reg) -> Reg {
        if ty == Ty::F16 {
            let half = self.convert("fptrunc", a, Elem::Half);
            return self.convert("bitcast", half, Elem::Int(16));
        }
        let bits = self.convert("bitcast", a, I32);
        let kept = self.op_const("lshr", bits, 16);
        let odd = self.op_const("and", kept, 1);
        let bias = self.op_const("add", odd, 0x7fff);
        let biased = self.op("add", bits, bias);
        let rounded = self.op_const("lshr", biased, 16);
        let (nan, quiet) = (self.compare("uno", a, a), self.op_const("or", kept, 0x40));
        let result = self.select(nan, quiet, rounded);
        self.resize(result, Elem::Int(16), false)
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
        let intrinsic = match op {
            UnaryOp::Neg if ty.is_half() => return self.op_const("xor", a, 0x8000),
            UnaryOp::Abs if ty.is_half() => return self.op_const("and", a, 0x7fff),
            _ if ty.is_half() => {
                return self.in_single(ty, [a], |text, [a]| text.unary(op, Ty::F32, a));
            }
            UnaryOp::Neg if ty.is_float() => return self.define(a.ty, format_args!("fneg {a}")),
            UnaryOp::Neg => return self.op("sub", a.like(0), a),
            UnaryOp::Not => return self.not(a),
            UnaryOp::Abs if ty.is_unsigned() => return a,
            UnaryOp::Abs if ty.is_signed() => return self.call("abs", &[a, FALSE]),
            UnaryOp::LeadingZeros => return self.call("ctlz", &[a, FALSE]),
            UnaryOp::TrailingZeros => return self.call("cttz", &[a, FALSE]),
            UnaryOp::Abs => "fabs",
            UnaryOp::CountOnes => "ctpop",
            UnaryOp::ReverseBits => "bitreverse",
            UnaryOp::Sqrt => "sqrt",
            UnaryOp::Floor => "floor",
            UnaryOp::Ceil => "ceil",
            UnaryOp::Trunc => "trunc",
            UnaryOp::Round => "round",
            UnaryOp::RoundEven => "rint",
        };
        self.call(intrinsic, &[a])
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, ty: Ty, a: Reg, b: Reg) -> Reg {
        if ty.is_half() {
            return self.in_single(ty, [a, b], |text, [a, b]| text.binary(op, Ty::F32, a, b));
        }
        let pick = |float, signed, unsigned| match (ty.is_float(), ty.is_signed()) {
            (true, _) => float,
            (_, true) => signed,
            _ => unsigned,
        };
        match op {
            BinaryOp::Add => self.op(pick("fadd", "add", "add"), a, b),
            BinaryOp::Sub => self.op(pick("fsub", "sub", "sub"), a, b),
            BinaryOp::Mul => self.op(pick("fmul", "mul", "mul"), a, b),
            BinaryOp::Div if ty.is_float() => self.op("fdiv", a, b),
            BinaryOp::Div | BinaryOp::Rem => self.divide(op, ty.is_signed(), a, b),
            BinaryOp::And => self.op("and", a, b),
            BinaryOp::Or => self.op("or", a, b),
            BinaryOp::Xor => self.op("xor", a, b),
            BinaryOp::Shl | BinaryOp::Shr => {
                let most = u64::from(ty.bits() - 1);
                let amount = b
                    .bits()
                    .map_or_else(|| self.op_const("and", b, most), |bits| b.like(bits & most));
                self.op(
                    if op == BinaryOp::Shl {
                        "shl"
                    } else {
                        pick("", "ashr", "lshr")
                    },
                    a,
                    amount,
                )
            }
            BinaryOp::Min | BinaryOp::Max if ty.is_float() => {
                let better = self.compare(if op == BinaryOp::Min { "olt" } else { "ogt" }, b, a);
                let (chosen, nan) = (self.select(better, b, a), self.compare("uno", a, a));
                self.select(nan, b, chosen)
            }
            BinaryOp::Min => self.call(pick("", "smin", "umin"), &[a, b]),
            BinaryOp::Max => self.call(pick("", "smax", "umax"), &[a, b]),
        }
    }

    pub(crate) fn fma(&mut self, ty: Ty, args: [Reg; 3]) -> Reg {
        if ty.is_half() {
            return self.in_single(ty, args, |text, args| text.call("fma", &args));
        }
        self.call("fma", &args)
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
            let differ = self.op("xor", a, b);
            return if op == CompareOp::Eq {
                self.not(differ)
            } else {
                differ
            };
        }
        let [float, signed, unsigned] = match op {
            CompareOp::Eq => ["oeq", "eq", "eq"],
            CompareOp::Ne => ["une", "ne", "ne"],
            CompareOp::Lt => ["olt", "slt", "ult"],
            CompareOp::Le => ["ole", "sle", "ule"],
            CompareOp::Gt => ["ogt", "sgt", "ugt"],
            CompareOp::Ge => ["oge", "sge", "uge"],
        };
        let integer = if ty.is_signed() { signed } else { unsigned };
        self.compare(if ty.is_float() { float } else { integer }, a, b)
    }

    pub(crate) fn cast(&mut self, from: Ty, to: Ty, a: Reg) -> Reg {
        let elem = Elem::of(to);
        match (from.is_float(), to.is_float()) {
            _ if from.is_half() => self.widen_half(from, a),
            _ if to.is_half() => self.round_to_half(to, a),
            (true, true) => self.convert(if to == Ty::F64 { "fpext" } else { "fptrunc" }, a, elem),
            (true, false) => self.saturate(from, to, a),
            (false, true) => {
                self.convert(if from.is_signed() { "sitofp" } else { "uitofp" }, a, elem)
            }
            (false, false) => self.resize(a, elem, from.is_signed()),
        }
    }

    /// Rust's float-to-integer cast. LLVM's own saturating one is not vectorised.
    fn saturate(&mut self, from: Ty, to: Ty, a: Reg) -> Reg {
        let (signed, value_bits) = (to.is_signed(), to.bits() - u32::from(to.is_signed()));
        let end = 2f64.powi(value_bits as i32);
        let plain = self.convert(if signed { "fptosi" } else { "fptoui" }, a, Elem::of(to));
        let plain = self.define(plain.ty, format_args!("freeze {plain}"));
        let most = u64::MAX >> (64 - value_bits);
        let mut floor = plain.like(0);
        if signed {
            let nan = self.compare("uno", a, a);
            floor = self.select(nan, floor, plain.like(!most));
        }
        let above = self.compare(
            "ogt",
            a,
            a.like(from.encode_float(if signed { -end } else { 0.0 })),
        );
        let beyond = self.compare("oge", a, a.like(from.encode_float(end)));
        let low = self.select(above, plain, floor);
        self.select(beyond, plain.like(most), low)
    }
}
