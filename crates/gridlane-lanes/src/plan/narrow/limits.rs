//! The least and the greatest that an integer can be, as a number with its sign.

use gridlane_ir::analysis::Interval;
use gridlane_ir::{BinaryOp, Expr, Kernel, Ty, UnaryOp, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limits {
    pub(crate) lo: i128,
    pub(crate) hi: i128,
}

impl Limits {
    pub(super) const fn all(ty: Ty) -> Self {
        let hi = Interval::natural(ty).hi as i128;
        let lo = if ty.is_signed() { -hi - 1 } else { 0 };
        Self { lo, hi }
    }

    pub(crate) const fn exactly(bits: u64, ty: Ty) -> Self {
        let number = if ty.is_signed() {
            ty.sign_extend(bits) as i128
        } else {
            bits as i128
        };
        Self::between(number, number)
    }

    pub(crate) const fn between(lo: i128, hi: i128) -> Self {
        Self { lo, hi }
    }

    pub(super) fn join(self, other: Self) -> Self {
        Self::between(self.lo.min(other.lo), self.hi.max(other.hi))
    }

    /// What is in both, if anything is.
    pub(super) fn meet(self, other: Self) -> Option<Self> {
        let both = Self::between(self.lo.max(other.lo), self.hi.min(other.hi));
        (both.lo <= both.hi).then_some(both)
    }

    pub(crate) fn fit(self, ty: Ty) -> bool {
        self.join(Self::all(ty)) == Self::all(ty)
    }

    /// Those of an expression of type `ty`, given those of its operands.
    pub(super) fn of(kernel: &Kernel, expr: Expr, ty: Ty, limits: impl Fn(Value) -> Self) -> Self {
        let found = match expr {
            _ if !ty.is_int() => None,
            Expr::Builtin(_) | Expr::BufferLen(_) => {
                let Interval { lo, hi } = Interval::of(kernel, expr, ty, |_| Interval::all(ty));
                Some(Self::between(lo.into(), hi.into()))
            }
            Expr::Cast(a) | Expr::Bitcast(a) if !kernel.ty(a).is_float() => Some(limits(a)),
            Expr::Select(_, a, b) => Some(limits(a).join(limits(b))),
            Expr::Unary(op, a) => Self::unary(op, ty, limits(a)),
            Expr::Binary(op, a, b) => Self::binary(op, ty, limits(a), limits(b)),
            _ => None,
        };
        found.filter(|it| it.fit(ty)).unwrap_or(Self::all(ty))
    }

    fn unary(op: UnaryOp, ty: Ty, Self { lo, hi }: Self) -> Option<Self> {
        match op {
            UnaryOp::Neg => Some(Self::between(-hi, -lo)),
            UnaryOp::Abs => Some(Self::between(lo.max(-hi).max(0), hi.max(-lo))),
            UnaryOp::CountOnes | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros => {
                Some(Self::between(0, ty.bits().into()))
            }
            _ => None,
        }
    }

    fn binary(op: BinaryOp, ty: Ty, a: Self, b: Self) -> Option<Self> {
        // For an operation that only rises or only falls with each operand.
        let corners = |op: fn(i128, i128) -> Option<i128>| {
            let first = op(a.lo, b.lo)?;
            let others = [op(a.lo, b.hi)?, op(a.hi, b.lo)?, op(a.hi, b.hi)?];
            let with = |all: Self, number| all.join(Self::between(number, number));
            Some(others.into_iter().fold(Self::between(first, first), with))
        };
        let shifts = b.lo >= 0 && b.hi < ty.bits().into();
        match op {
            BinaryOp::Add => corners(i128::checked_add),
            BinaryOp::Sub => corners(i128::checked_sub),
            BinaryOp::Mul => corners(i128::checked_mul),
            BinaryOp::Min => corners(|x, y| Some(x.min(y))),
            BinaryOp::Max => corners(|x, y| Some(x.max(y))),
            BinaryOp::Shl if shifts => corners(|x, y| x.checked_mul(1 << y)),
            BinaryOp::Shr if shifts => corners(|x, y| Some(x >> y)),
            BinaryOp::Div if b.lo > 0 => corners(i128::checked_div),
            BinaryOp::Shr | BinaryOp::Div if a.lo >= 0 && (b.lo >= 0 || op == BinaryOp::Shr) => {
                Some(Self::between(0, a.hi))
            }
            BinaryOp::Rem => {
                let most = (b.hi.max(-b.lo) - 1).max(0);
                Some(Self::between(a.lo.clamp(-most, 0), a.hi.clamp(0, most)))
            }
            BinaryOp::And => {
                let naturals = [a, b].into_iter().filter(|it| it.lo >= 0);
                naturals
                    .map(|it| it.hi)
                    .min()
                    .map(|hi| Self::between(0, hi))
            }
            BinaryOp::Or | BinaryOp::Xor if a.lo >= 0 && b.lo >= 0 => {
                let ones = (1 << (128 - (a.hi | b.hi).leading_zeros())) - 1;
                Some(Self::between(0, ones))
            }
            _ => None,
        }
    }
}
