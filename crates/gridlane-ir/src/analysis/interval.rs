//! Ranges of integers.

use crate::{Axis, BinaryOp, Builtin, CompareOp, Expr, Kernel, Ty, UnaryOp, Value};

/// The least and greatest bits that a value can have, read as unsigned whatever its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The least.
    pub lo: u64,
    /// The greatest.
    pub hi: u64,
}

const WIDEST_PLANE: u64 = 64;

impl Interval {
    /// Every value of a type.
    pub const fn all(ty: Ty) -> Self {
        Self {
            lo: 0,
            hi: ty.mask(),
        }
    }

    /// Every value of an integer type that is not negative.
    pub const fn natural(ty: Ty) -> Self {
        Self {
            lo: 0,
            hi: if ty.is_signed() {
                ty.mask() >> 1
            } else {
                ty.mask()
            },
        }
    }

    /// One value.
    pub const fn exactly(bits: u64) -> Self {
        Self { lo: bits, hi: bits }
    }

    /// The only value in it, if there is just one.
    pub const fn single(self) -> Option<u64> {
        if self.lo == self.hi {
            Some(self.lo)
        } else {
            None
        }
    }

    /// Whether it holds no negative number of this type.
    pub const fn is_natural(self, ty: Ty) -> bool {
        self.hi <= Self::natural(ty).hi
    }

    /// What is left of two ranges of type `ty` where `a + gap <= b`. If either comes back with its
    /// ends crossed, that never happens.
    pub fn ordered(a: Self, b: Self, gap: u64, ty: Ty) -> [Self; 2] {
        if !a.is_natural(ty) {
            return [a, b];
        }
        let most = b.hi.min(Self::natural(ty).hi);
        let (hi, lo) = (most.saturating_sub(gap), a.lo.saturating_add(gap));
        [
            Self {
                lo: a.lo,
                hi: a.hi.min(hi),
            },
            Self {
                lo: b.lo.max(lo),
                hi: most,
            },
        ]
    }

    /// The range of an expression of type `ty`, given those of its operands.
    pub fn of(kernel: &Kernel, expr: Expr, ty: Ty, range: impl Fn(Value) -> Self) -> Self {
        let natural = |value: Value| {
            let ty = kernel.ty(value);
            Some(range(value)).filter(|range| !ty.is_float() && range.is_natural(ty))
        };
        let found = match expr {
            _ if ty.is_float() => None,
            Expr::Builtin(builtin) => Some(Self::of_builtin(kernel, builtin)),
            Expr::BufferLen(_) => Some(Self::natural(Ty::Isize)),
            Expr::Select(_, a, b) => {
                let (a, b) = (range(a), range(b));
                Some(Self {
                    lo: a.lo.min(b.lo),
                    hi: a.hi.max(b.hi),
                })
            }
            Expr::Cast(a) | Expr::Bitcast(a) => natural(a),
            Expr::Unary(UnaryOp::CountOnes | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros, _) => {
                Some(Self {
                    lo: 0,
                    hi: ty.bits().into(),
                })
            }
            Expr::Binary(BinaryOp::And, a, b) => Some(Self {
                lo: 0,
                hi: range(a).hi.min(range(b).hi),
            }),
            Expr::Binary(op, a, b) => natural(a)
                .zip(natural(b))
                .and_then(|(a, b)| Self::of_binary(op, ty, a, b)),
            Expr::Compare(op, a, b) => natural(a)
                .zip(natural(b))
                .and_then(|(a, b)| Self::decide(op, a, b))
                .map(|truth| Self::exactly(truth.into())),
            _ => None,
        };
        found
            .filter(|found| found.hi <= ty.mask())
            .unwrap_or(Self::all(ty))
    }

    fn of_builtin(kernel: &Kernel, builtin: Builtin) -> Self {
        let below = |count: u64| Self {
            lo: 0,
            hi: count.saturating_sub(1),
        };
        let dim = |axis: Axis| kernel.options.cube_dim[axis as usize].into();
        match builtin {
            Builtin::UnitIndex | Builtin::PlanePos => below(kernel.units().into()),
            Builtin::UnitPos(axis) => below(dim(axis)),
            Builtin::Lane => below(WIDEST_PLANE.min(kernel.units().into())),
            Builtin::CubePos(_) => below(u32::MAX.into()),
            Builtin::CubeCount(_) => Self {
                lo: 1,
                hi: u32::MAX.into(),
            },
            Builtin::PlaneDim => Self {
                lo: 1,
                hi: WIDEST_PLANE,
            },
        }
    }

    fn of_binary(op: BinaryOp, ty: Ty, a: Self, b: Self) -> Option<Self> {
        let shifts = b.hi < ty.bits().into();
        let (lo, hi) = match op {
            BinaryOp::Add => (a.lo.checked_add(b.lo)?, a.hi.checked_add(b.hi)?),
            BinaryOp::Sub => (a.lo.checked_sub(b.hi)?, a.hi - b.lo),
            BinaryOp::Mul => (a.lo.checked_mul(b.lo)?, a.hi.checked_mul(b.hi)?),
            BinaryOp::Div => (a.lo / b.hi.max(1), a.hi / b.lo.max(1)),
            BinaryOp::Rem if b.lo == b.hi && b.lo > 0 && a.lo / b.lo == a.hi / b.lo => {
                (a.lo % b.lo, a.hi % b.lo)
            }
            BinaryOp::Rem => (0, a.hi.min(b.hi.saturating_sub(1))),
            BinaryOp::Or | BinaryOp::Xor => (
                0,
                u64::MAX
                    .checked_shr((a.hi | b.hi).leading_zeros())
                    .unwrap_or(0),
            ),
            BinaryOp::Shl if shifts => (a.lo << b.lo, a.hi.checked_mul(1 << b.hi)?),
            BinaryOp::Shr if shifts => (a.lo >> b.hi, a.hi >> b.lo),
            BinaryOp::Shr => (0, a.hi),
            BinaryOp::Min => (a.lo.min(b.lo), a.hi.min(b.hi)),
            BinaryOp::Max => (a.lo.max(b.lo), a.hi.max(b.hi)),
            _ => return None,
        };
        Some(Self { lo, hi })
    }

    fn decide(op: CompareOp, a: Self, b: Self) -> Option<bool> {
        let (always, never) = match op {
            CompareOp::Lt => (a.hi < b.lo, a.lo >= b.hi),
            CompareOp::Le => (a.hi <= b.lo, a.lo > b.hi),
            CompareOp::Gt => return Self::decide(CompareOp::Lt, b, a),
            CompareOp::Ge => return Self::decide(CompareOp::Le, b, a),
            CompareOp::Eq => (a.single().is_some() && a == b, a.hi < b.lo || b.hi < a.lo),
            CompareOp::Ne => return Self::decide(CompareOp::Eq, a, b).map(|equal| !equal),
        };
        (always || never).then_some(always)
    }
}
