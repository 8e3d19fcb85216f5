//! Dot products of packed bytes, in terms of the instructions that the processor has for them.
//!
//! Each family of processors takes only some pairs of signs. Flipping a byte's top bit moves it by 128
//! into the other sign's range, and a second dot product takes that out again.

use gridlane_ir::{BinaryOp, Expr, Value};

use super::Emitter;
use super::values::Form;
use crate::plan::Dots;
use crate::vector::Elem::{I16, I32};
use crate::vector::{Binary, Dot, Op, Reg};

const TOP_BITS: u64 = 0x8080_8080;
const LOW_NIBBLES: u64 = 0x0f0f_0f0f;
/// How many definitions back a mask is looked for.
const DEEPEST: u32 = 6;

/// An operand: four bytes in each lane.
#[derive(Clone, Copy)]
struct Bytes {
    reg: Reg,
    is_signed: bool,
    /// No byte has a bit that this lacks.
    bits: u8,
}

impl Bytes {
    /// Whether its bytes mean the same when they are read with this sign.
    const fn reads_as(self, signed: bool) -> bool {
        self.is_signed == signed || self.bits < 128
    }
}

/// A sum whose last terms are still in 16 bits, where adding more costs less.
#[derive(Clone, Copy)]
pub(super) struct OpenSum {
    base: Reg,
    /// The sums for the low nibbles, or the whole bytes, and for the high nibbles.
    parts: [Reg; 2],
    /// The total of the greatest factors in a part.
    load: u32,
}

impl Emitter<'_> {
    pub(super) fn dot(&mut self, [a, b, sum]: [Value; 3], form: Form) -> Reg {
        let [a, b] = [a, b].map(|value| Bytes {
            reg: self.get(value, form),
            is_signed: self.kernel.ty(value).is_signed(),
            bits: (self.possible_bits(value, DEEPEST).to_le_bytes())
                .into_iter()
                .fold(0, |all, byte| all | byte),
        });
        let sum = self.get(sum, form);
        match self.machine.dots {
            _ if sum.ty.lanes < 4 || !sum.ty.lanes.is_power_of_two() => self.by_bytes(a, b, sum),
            Dots::None => self.by_halves(a, b, sum),
            Dots::Alike => self.with_like_signs(a, b, sum),
            Dots::Pairs | Dots::Mixed => self.with_mixed_signs(a, b, sum),
        }
    }

    /// The bits that a 32-bit value may have set.
    fn possible_bits(&self, value: Value, depth: u32) -> u32 {
        if let Some(bits) = self.kernel.as_const(value) {
            return bits as u32;
        }
        let of = |operand| self.possible_bits(operand, depth - 1);
        let amount = |operand| self.kernel.as_const(operand).map(|it| it as u32);
        match self.facts.definition(value).filter(|_| depth > 0) {
            Some(Expr::Binary(BinaryOp::And, a, b)) => of(a) & of(b),
            Some(Expr::Binary(BinaryOp::Or | BinaryOp::Xor, a, b)) => of(a) | of(b),
            Some(Expr::Binary(BinaryOp::Shl, a, b)) => {
                amount(b).map_or(u32::MAX, |by| of(a).wrapping_shl(by))
            }
            Some(Expr::Cast(a) | Expr::Bitcast(a))
                if self.kernel.ty(a).is_int() && self.kernel.ty(a).bits() == 32 =>
            {
                of(a)
            }
            _ => u32::MAX,
        }
    }

    fn by_bytes(&mut self, a: Bytes, b: Bytes, sum: Reg) -> Reg {
        (0..4).fold(sum, |sum, nth| {
            let [a, b] = [a, b].map(|it| self.field(it.reg, 8 * nth, 8, it.is_signed));
            let product = self.code.op(Binary::Mul, a, b);
            self.code.op(Binary::Add, sum, product)
        })
    }

    /// A product of two bytes fits in 16 bits, so two are made at once in each lane.
    fn by_halves(&mut self, a: Bytes, b: Bytes, mut sum: Reg) -> Reg {
        let halves = [a, b].map(|it| (self.code.recast(it.reg, I16), it.is_signed));
        for first in [0, 8] {
            let [x, y] = halves.map(|(reg, signed)| self.field(reg, first, 8, signed));
            let products = self.code.op(Binary::Mul, x, y);
            let products = self.code.recast(products, I32);
            for first in [0, 16] {
                let term = self.field(products, first, 16, a.is_signed || b.is_signed);
                sum = self.code.op(Binary::Add, sum, term);
            }
        }
        sum
    }

    /// `len` bits of each lane from bit `first`, extended.
    fn field(&mut self, reg: Reg, first: u64, len: u64, signed: bool) -> Reg {
        let spare = u64::from(reg.ty.elem.bits()) - len;
        let raised = self.code.op_const(Binary::Shl, reg, spare - first);
        let down = if signed { Binary::SShr } else { Binary::UShr };
        self.code.op_const(down, raised, spare)
    }

    /// `sum` plus the dot product of `a` and `b`, given `dot`, which reads `a` with the other sign.
    fn with_sign_flipped(
        &mut self,
        a: Bytes,
        sum: Reg,
        dot: impl Fn(&mut Self, Bytes, Reg) -> Reg,
    ) -> Reg {
        let other = |reg, bits| Bytes {
            reg,
            is_signed: !a.is_signed,
            bits,
        };
        let flipped = self.code.op_const(Binary::Xor, a.reg, TOP_BITS);
        let excess = dot(self, other(a.reg.like(TOP_BITS), 128), sum.like(0));
        let total = dot(self, other(flipped, 255), sum);
        self.code.op(Binary::Sub, total, excess)
    }

    fn with_like_signs(&mut self, a: Bytes, b: Bytes, sum: Reg) -> Reg {
        let how = match [true, false].map(|signed| a.reads_as(signed) && b.reads_as(signed)) {
            [true, _] => Dot::Signed,
            [_, true] => Dot::Unsigned,
            _ => {
                return self.with_sign_flipped(a, sum, |it, a, sum| it.with_like_signs(a, b, sum));
            }
        };
        self.code.define(sum.ty, Op::Dot(how, [a.reg, b.reg, sum]))
    }

    fn with_mixed_signs(&mut self, a: Bytes, b: Bytes, sum: Reg) -> Reg {
        let ways = [(a, b), (b, a)].into_iter();
        let fitting = ways.filter(|(first, second)| first.reads_as(false) && second.reads_as(true));
        let Some((a, b)) = fitting.min_by_key(|(first, _)| first.bits) else {
            return self.with_sign_flipped(a, sum, |it, a, sum| it.with_mixed_signs(a, b, sum));
        };
        if self.machine.dots == Dots::Mixed {
            return (self.code).define(sum.ty, Op::Dot(Dot::Mixed, [a.reg, b.reg, sum]));
        }
        self.by_pairs(a, b.reg, sum)
    }

    /// A pair of products by at most 128 cannot saturate, and smaller factors leave room for more pairs.
    /// Each dot product of a chain is finished, and the code generator drops those that only feed the next.
    fn by_pairs(&mut self, unsigned: Bytes, signed: Reg, sum: Reg) -> Reg {
        let zero = sum.like(0);
        let (digits, load) = if unsigned.bits <= 128 {
            (vec![unsigned.reg], u32::from(unsigned.bits))
        } else {
            let high = self.code.op_const(Binary::UShr, unsigned.reg, 4);
            let nibbles = [unsigned.reg, high];
            let nibbles = nibbles.map(|it| self.code.op_const(Binary::And, it, LOW_NIBBLES));
            (nibbles.into(), 15)
        };
        let open = self.open_sums.get(&sum.name).copied();
        let mut open = open.filter(|it| it.load + load <= 128).unwrap_or(OpenSum {
            base: sum,
            parts: [zero; 2],
            load: 0,
        });
        open.load += load;
        for (part, digit) in open.parts.iter_mut().zip(digits) {
            *part = (self.code).define(sum.ty, Op::Dot(Dot::BytePairs, [digit, signed, *part]));
        }
        let mut total = open.base;
        for (part, weight) in open.parts.into_iter().zip([0x0001_0001, 0x0010_0010]) {
            if part.bits().is_none() {
                let operands = [part, sum.like(weight), total];
                total = (self.code).define(sum.ty, Op::Dot(Dot::ShortPairs, operands));
            }
        }
        self.open_sums.insert(total.name, open);
        total
    }
}
