//! Integer division. No processor has it for vectors, but `f64` holds any 32-bit quotient exactly,
//! and most 64-bit divisions are of indices that fit in 32.

use gridlane_ir::BinaryOp;

use crate::vector::Elem::I32;
use crate::vector::{Binary, Code, Compare, Convert, Elem, End, Odds, Op, Reg, Type, int64};

#[derive(Clone, Copy)]
struct Division {
    op: BinaryOp,
    signed: bool,
}

impl Division {
    const fn op(self) -> Binary {
        match (self.op, self.signed) {
            (BinaryOp::Div, true) => Binary::SDiv,
            (BinaryOp::Div, false) => Binary::UDiv,
            (_, true) => Binary::SRem,
            (_, false) => Binary::URem,
        }
    }
}

impl Code {
    /// Divides by 1 where the processor would trap.
    pub(super) fn divide(&mut self, op: BinaryOp, signed: bool, a: Reg, b: Reg) -> Reg {
        let (how, wide) = (Division { op, signed }, a.ty.elem.bits() == 64);
        let harmless = |&bits: &u64| bits != 0 && !(signed && b == b.like(u64::MAX));
        let constant = b.bits().filter(harmless);
        let long = wide && a.ty.lanes >= 4;
        match constant {
            Some(bits) if long && !bits.is_power_of_two() && bits <= u32::MAX.into() => {
                self.long_division(how, a, b)
            }
            Some(_) => self.op(how.op(), a, b),
            None if long => {
                let function = self.long_divider(how, a.ty);
                self.define(a.ty, Op::Call(function, [a, b].into()))
            }
            None => {
                let b = self.safe_divisor(how, a, b);
                self.short_division(how, a, b)
            }
        }
    }

    fn safe_divisor(&mut self, how: Division, a: Reg, b: Reg) -> Reg {
        let mut traps = self.compare(Compare::Eq, b, b.like(0));
        if how.signed {
            let least = self.compare(Compare::Eq, a, a.like(1 << (a.ty.elem.bits() - 1)));
            let minus_one = self.compare(Compare::Eq, b, b.like(u64::MAX));
            let overflows = self.op(Binary::And, least, minus_one);
            traps = self.op(Binary::Or, traps, overflows);
        }
        self.select(traps, b.like(1), b)
    }

    fn short_division(&mut self, how: Division, a: Reg, b: Reg) -> Reg {
        if a.ty.lanes < 4 || b.bits().is_some() {
            return self.op(how.op(), a, b);
        }
        let (to_float, to_int) = match how.signed {
            true => (Convert::FromSigned, Convert::ToSigned),
            false => (Convert::FromUnsigned, Convert::ToUnsigned),
        };
        let [x, y] = [a, b].map(|operand| self.convert(to_float, operand, Elem::F64));
        let exact = self.op(Binary::FDiv, x, y);
        let quotient = self.convert(to_int, exact, a.ty.elem);
        if how.op == BinaryOp::Div {
            return quotient;
        }
        let product = self.op(Binary::Mul, quotient, b);
        self.op(Binary::Sub, a, product)
    }

    /// The number of a function that divides vectors of 64-bit lanes. It is long, and most calls are
    /// on paths that are rarely taken.
    fn long_divider(&mut self, how: Division, ty: Type) -> u32 {
        let name = format!("{:?}.{}", how.op(), ty.lanes).to_lowercase();
        let known = self.callees.iter().position(|callee| callee.name == name);
        known.unwrap_or_else(|| {
            let mut code = Self::new(self.has_room);
            let [a, b] = [(); 2].map(|()| code.param(ty, false, 1));
            let divisor = code.safe_divisor(how, a, b);
            let result = code.long_division(how, a, divisor);
            code.end(End::Return(result));
            self.callees.push(code.finish(name, ty, true));
            self.callees.len() - 1
        }) as u32
    }

    /// In 32 bits if every lane fits, and else lane by lane.
    fn long_division(&mut self, how: Division, a: Reg, b: Reg) -> Reg {
        let [large, again, end] = [(); 3].map(|()| self.label());
        // Below 2^31 the signed conversions serve, which every processor has.
        let signed = b.bits().is_none();
        let both = self.op(Binary::Or, a, b);
        let fits = self.compare(Compare::ULt, both, both.like(1 << (32 - u32::from(signed))));
        let all_fit = self.all(fits);
        self.proceed_if(all_fit, large, Odds::Likely);
        let x = self.resize(a, I32, false);
        let y = match b.bits() {
            Some(bits) => x.like(bits),
            None => self.resize(b, I32, false),
        };
        let short = self.short_division(Division { signed, ..how }, x, y);
        let short = self.resize(short, a.ty.elem, false);
        let result = self.cell_from(short);
        self.jump(end);

        self.start(large);
        self.set(result, a);
        let counter = self.cell_from(int64(0));
        self.fall_into(again);
        let (lane, lanes) = (self.get(counter), self.get(result));
        let [x, y] = [lanes, b].map(|operand| self.extract(operand, lane));
        let one = self.op(how.op(), x, y);
        let lanes = self.insert(lanes, one, lane);
        self.set(result, lanes);
        let next = self.op_const(Binary::Add, lane, 1);
        self.set(counter, next);
        let more = self.compare(Compare::ULt, next, int64(a.ty.lanes.into()));
        self.branch(more, again, end, Odds::Even);
        self.start(end);
        self.get(result)
    }
}
