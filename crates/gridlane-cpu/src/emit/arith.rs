//! Arithmetic with the IR's meaning, on scalars and vectors alike.

use gridlane_ir::{BinaryOp, CompareOp, Ty, UnaryOp};

use super::text::{Elem, FALSE, I32, Odds, Reg, Text};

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

    /// Divides by 1 where the processor would trap.
    fn divide(&mut self, op: BinaryOp, signed: bool, a: Reg, b: Reg) -> Reg {
        let harmless = b
            .bits()
            .is_some_and(|bits| bits != 0 && !(signed && b == b.like(u64::MAX)));
        if harmless {
            return self.divide_safely(op, signed, a, b);
        }
        let mut traps = self.compare("eq", b, b.like(0));
        if signed {
            let least = self.compare("eq", a, a.like(1 << (a.ty.elem.bits() - 1)));
            let minus_one = self.compare("eq", b, b.like(u64::MAX));
            let overflows = self.op("and", least, minus_one);
            traps = self.op("or", traps, overflows);
        }
        let b = self.select(traps, b.like(1), b);
        self.divide_safely(op, signed, a, b)
    }

    /// No processor divides vectors of integers, but `f64` holds any 32-bit quotient exactly, and
    /// most 64-bit divisions are of indices that fit in 32.
    fn divide_safely(&mut self, op: BinaryOp, signed: bool, a: Reg, b: Reg) -> Reg {
        let name = match (op, signed) {
            (BinaryOp::Div, true) => "sdiv",
            (BinaryOp::Div, false) => "udiv",
            (_, true) => "srem",
            (_, false) => "urem",
        };
        let wide = a.ty.elem.bits() == 64;
        let shifts = |bits: u64| bits.is_power_of_two() || bits > u32::MAX.into();
        if a.ty.lanes < 4 || b.bits().is_some_and(|bits| !wide || shifts(bits)) {
            return self.op(name, a, b);
        }
        if !wide {
            let (to_float, to_int) = if signed {
                ("sitofp", "fptosi")
            } else {
                ("uitofp", "fptoui")
            };
            let [x, y] = [a, b].map(|operand| self.convert(to_float, operand, Elem::Double));
            let exact = self.op("fdiv", x, y);
            let quotient = self.convert(to_int, exact, a.ty.elem);
            if op == BinaryOp::Div {
                return quotient;
            }
            let product = self.op("mul", quotient, b);
            return self.op("sub", a, product);
        }
        let both = self.op("or", a, b);
        let narrow = |text: &mut Self| {
            let x = text.resize(a, I32, false);
            let y = b
                .bits()
                .map_or_else(|| text.resize(b, I32, false), |bits| x.like(bits));
            let result = text.divide_safely(op, false, x, y);
            text.resize(result, a.ty.elem, false)
        };
        self.if_small(both, 32, narrow, |text| text.op(name, a, b))
    }

    /// Chooses by whether every lane of `test` is below `2^bits`.
    fn if_small(
        &mut self,
        test: Reg,
        bits: u32,
        small: impl FnOnce(&mut Self) -> Reg,
        large: impl FnOnce(&mut Self) -> Reg,
    ) -> Reg {
        let (otherwise, end) = (self.label(), self.label());
        let fits = self.compare("ult", test, test.like(1 << bits));
        let all_fit = self.all(fits);
        self.proceed_if(all_fit, otherwise, Odds::Likely);
        let value = small(self);
        let result = self.cell_from(value);
        self.jump(end);
        self.start(otherwise);
        let value = large(self);
        self.set(result, value);
        self.fall_into(end);
        self.get(result)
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

    /// An integer vector as floats, where 64-bit lanes have no instruction of their own.
    pub(crate) fn narrow_int_to_float(&mut self, from: Ty, to: Ty, a: Reg) -> Reg {
        let small = |text: &mut Self| {
            let narrow = text.resize(a, I32, false);
            text.cast(Ty::I32, to, narrow)
        };
        self.if_small(a, 31, small, |text| text.cast(from, to, a))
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
