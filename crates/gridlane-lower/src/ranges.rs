//! Ranges of integers. [`Interval`] has the arithmetic, which the IR's simplifier shares; this adds
//! the factor that keeps a stride exact.

use gridlane_ir::analysis::Interval;
use gridlane_ir::{BinaryOp, CompareOp, Expr, Kernel, Op, Ty, UnaryOp};
use smallvec::SmallVec;

/// The range of each value in any launch, whatever branches and checks were passed. So it holds
/// even where the value is computed for a unit that is not active.
pub fn ranges_everywhere(kernel: &Kernel) -> Vec<Interval> {
    let start = |value| {
        kernel
            .as_const(value)
            .map_or(Interval::all(kernel.ty(value)), Interval::exactly)
    };
    let mut ranges: Vec<Interval> = kernel.values().map(start).collect();
    for inst in kernel.body.walk() {
        if let Op::Pure(expr) = inst.op {
            let result = inst.results[0];
            ranges[result.index()] =
                Interval::of(kernel, expr, kernel.ty(result), |v| ranges[v.index()]);
        }
    }
    ranges
}

/// The multiples of `factor` from `lo` to `hi`, as unsigned bits. Zero alone has the factor 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Range {
    pub(crate) lo: u64,
    pub(crate) hi: u64,
    pub(crate) factor: u64,
}

pub(crate) fn gcd(mut a: u64, mut b: u64) -> u64 {
    if a == 1 || b == 1 {
        return 1;
    }
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

impl Range {
    pub(crate) const fn between(lo: u64, hi: u64) -> Self {
        let factor = if lo == hi { lo } else { 1 };
        Self { lo, hi, factor }
    }

    pub(crate) const fn below(count: u64) -> Self {
        Self::between(0, count.saturating_sub(1))
    }

    pub(crate) const fn all(ty: Ty) -> Self {
        Self::between(0, ty.mask())
    }

    pub(crate) const fn exactly(bits: u64) -> Self {
        Self::between(bits, bits)
    }

    pub(crate) const fn interval(self) -> Interval {
        Interval {
            lo: self.lo,
            hi: self.hi,
        }
    }

    pub(crate) const fn single(self) -> Option<u64> {
        self.interval().single()
    }

    pub(crate) const fn is_natural(self, ty: Ty) -> bool {
        self.interval().is_natural(ty)
    }

    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            lo: self.lo.min(other.lo),
            hi: self.hi.max(other.hi),
            factor: gcd(self.factor, other.factor),
        }
    }

    /// The part of it within `bounds`. If there is none, the code never runs, and any range is right.
    pub(crate) fn within(self, bounds: Interval) -> Self {
        let (mut lo, mut hi) = (self.lo.max(bounds.lo), self.hi.min(bounds.hi));
        if self.factor > 1 {
            lo = lo.checked_next_multiple_of(self.factor).unwrap_or(u64::MAX);
            hi -= hi % self.factor;
        }
        let lo = lo.min(hi);
        Self { lo, hi, ..self }
    }

    /// The range of an expression of type `ty`, given those of its operands in order.
    pub(crate) fn of(kernel: &Kernel, expr: Expr, ty: Ty, operand: impl Fn(usize) -> Self) -> Self {
        use BinaryOp::{Add, And, Max, Min, Mul, Or, Sub};
        let both = |pick: fn(u64, u64) -> u64| {
            let (a, b) = (operand(0), operand(1));
            Self::between(pick(a.lo, b.lo), pick(a.hi, b.hi))
        };
        let apart = || operand(0).hi < operand(1).lo || operand(1).hi < operand(0).lo;
        match expr {
            Expr::Unary(UnaryOp::Not, _) => {
                return Self::between(ty.mask() - operand(0).hi, ty.mask() - operand(0).lo);
            }
            Expr::Binary(And, ..) if ty == Ty::Bool => return both(u64::min),
            Expr::Binary(Or, ..) if ty == Ty::Bool => return both(u64::max),
            Expr::Compare(op @ (CompareOp::Eq | CompareOp::Ne), a, _)
                if kernel.ty(a).is_int() && apart() =>
            {
                return Self::exactly((op == CompareOp::Ne).into());
            }
            // A clamp, whose operand may be negative.
            Expr::Binary(Max, ..)
                if ty.is_int()
                    && let Some(floor) = [0, 1]
                        .map(&operand)
                        .into_iter()
                        .find(|it| it.is_natural(ty))
                    && !(operand(0).is_natural(ty) && operand(1).is_natural(ty)) =>
            {
                return Self::between(floor.lo, Interval::natural(ty).hi);
            }
            Expr::Select(..) => {
                return match operand(0).single() {
                    Some(0) => operand(2),
                    Some(_) => operand(1),
                    None => operand(1).join(operand(2)),
                };
            }
            _ => {}
        }
        let values: SmallVec<[_; 3]> = expr.operands().collect();
        let interval = Interval::of(kernel, expr, ty, |value| {
            let at = values.iter().position(|&known| known == value);
            at.map_or(Interval::all(kernel.ty(value)), |at| operand(at).interval())
        });
        let Interval { lo, hi } = interval;
        let factor = match expr {
            _ if lo == hi => lo,
            // It may have wrapped.
            _ if interval == Interval::all(ty) => 1,
            Expr::Binary(Add | Sub | Min | Max, ..) => gcd(operand(0).factor, operand(1).factor),
            Expr::Binary(Mul, ..) => {
                (operand(0).factor.checked_mul(operand(1).factor)).unwrap_or(1)
            }
            Expr::Cast(_) => operand(0).factor,
            _ => 1,
        };
        Self { lo, hi, factor }
    }
}
