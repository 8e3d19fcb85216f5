//! How each value changes from one lane of a plane to the next.
//!
//! A linear value is held as one scalar, its *base*: what lane 0 would compute, active or not.
//! That makes an access at a linear index one vector load, and its bounds check one comparison.

use gridlane_ir::analysis::{Domain, Flow, Interval, Split, Uniformity};
use gridlane_ir::{
    Axis, BinaryOp, Builtin, Expr, Inst, Kernel, Op, PlaneOp, Space, Ty, UnaryOp, Value,
};

use super::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// `base + stride * lane`, wrapping, where the base ends in at least `zeros` zero bits.
    Linear {
        stride: i64,
        zeros: u32,
    },
    /// Linear whenever a scalar test passes: `i % n` unless the plane straddles a multiple of `n`.
    /// If it fails, the lanes are computed after all, from `cost` instructions.
    Likely {
        stride: i64,
        cost: u32,
    },
    Varying,
}

const UNIFORM: Shape = Shape::Linear {
    stride: 0,
    zeros: 0,
};
/// The most instructions that are emitted again wherever a value is needed.
pub(crate) const MOST_RECOMPUTED: u32 = 24;
const WIDEST_STRIDE: u64 = 1 << 24;

impl Shape {
    pub(crate) const fn is_uniform(self) -> bool {
        matches!(self, Self::Linear { stride: 0, .. })
    }

    pub(crate) const fn stride(self) -> Option<i64> {
        match self {
            Self::Linear { stride, .. } | Self::Likely { stride, .. } => Some(stride),
            Self::Varying => None,
        }
    }

    const fn zeros(self) -> u32 {
        if let Self::Linear { zeros, .. } = self {
            zeros
        } else {
            0
        }
    }
}

/// Whether a value in this range cannot wrap around between the lanes of existing units.
pub(crate) fn cannot_wrap(range: Interval, ty: Ty, stride: i64) -> bool {
    let room = (range.hi - range.lo).checked_add(stride.unsigned_abs());
    stride == 0 || range.is_natural(ty) && room.is_some_and(|room| room <= ty.mask())
}

pub(crate) struct Shapes<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) layout: Layout,
    pub(crate) uniformity: &'a Uniformity,
    pub(crate) ranges: &'a [Interval],
}

/// What an operation makes of linear operands.
enum Outcome {
    Exact(i64, u32),
    Likely(i64),
}

impl Domain for Shapes<'_> {
    type Fact = Shape;

    fn constant(&self, value: Value) -> Shape {
        Shape::Linear {
            stride: 0,
            zeros: self.kernel.as_const(value).map_or(0, u64::trailing_zeros),
        }
    }

    fn join(a: Shape, b: Shape) -> Shape {
        match (a, b) {
            (Shape::Linear { stride, zeros }, Shape::Linear { .. })
                if b.stride() == Some(stride) =>
            {
                Shape::Linear {
                    stride,
                    zeros: zeros.min(b.zeros()),
                }
            }
            _ => Shape::Varying,
        }
    }

    fn parts(cond: Shape) -> Option<Shape> {
        (!cond.is_uniform()).then_some(Shape::Varying)
    }

    fn inst(
        &mut self,
        inst: &Inst,
        shape: &dyn Fn(Value) -> Shape,
        _: Option<Split<Shape>>,
    ) -> Shape {
        let Some(&result) = inst.results.first() else {
            return Shape::Varying;
        };
        match inst.op {
            Op::Pure(Expr::Builtin(builtin)) => self.builtin(builtin),
            Op::Pure(expr) => self.expr(expr, self.kernel.ty(result), shape),
            _ if self.uniformity.is_uniform(result) => UNIFORM,
            Op::Load { memory, index } => {
                let own = matches!(self.kernel[memory].space, Space::Local { .. });
                if !own && shape(index).is_uniform() {
                    UNIFORM
                } else {
                    Shape::Varying
                }
            }
            Op::Plane(PlaneOp::Reduce(..) | PlaneOp::Ballot(_)) => UNIFORM,
            _ => Shape::Varying,
        }
    }
}

impl Shapes<'_> {
    pub(crate) fn solve(mut self) -> Flow<Shape> {
        Flow::new(self.kernel, &mut self, UNIFORM)
    }

    /// Whether the expression is linear only if a test of its own passes.
    pub(crate) fn assumes(&self, expr: Expr, ty: Ty, shape: &dyn Fn(Value) -> Shape) -> bool {
        matches!(self.outcome(expr, ty, shape), Some(Outcome::Likely(_)))
    }

    fn builtin(&self, builtin: Builtin) -> Shape {
        let Layout {
            width,
            row_len,
            rows,
            along_x,
        } = self.layout;
        let ramp = |multiple: u32| Shape::Linear {
            stride: (width > 1).into(),
            zeros: multiple.trailing_zeros(),
        };
        match builtin {
            Builtin::UnitIndex => ramp(if rows > 1 { width | row_len } else { width }),
            Builtin::UnitPos(Axis::X) if along_x => ramp(width),
            Builtin::UnitPos(_) if !along_x => Shape::Varying,
            Builtin::Lane => ramp(0),
            _ => UNIFORM,
        }
    }

    fn expr(&self, expr: Expr, ty: Ty, shape: &dyn Fn(Value) -> Shape) -> Shape {
        let uniform = expr.operands().all(|operand| shape(operand).is_uniform());
        let outcome = ty.is_int().then(|| self.outcome(expr, ty, shape)).flatten();
        let cost_of = |operand| match shape(operand) {
            Shape::Likely { cost, .. } => cost,
            _ => 0,
        };
        let cost: u32 = expr.operands().map(cost_of).sum();
        let (stride, zeros) = match outcome {
            Some(Outcome::Exact(_, zeros)) if uniform => {
                return Shape::Linear {
                    stride: 0,
                    zeros: zeros.min(64),
                };
            }
            _ if uniform => return UNIFORM,
            Some(Outcome::Exact(stride, zeros)) => (stride, Some(zeros).filter(|_| cost == 0)),
            Some(Outcome::Likely(stride)) => (stride, None),
            None => return Shape::Varying,
        };
        let stride = ty.sign_extend(stride as u64 & ty.mask());
        let limit = WIDEST_STRIDE.min((ty.mask() >> 1) / u64::from(self.layout.width));
        match zeros {
            _ if stride.unsigned_abs() > limit => Shape::Varying,
            Some(zeros) => Shape::Linear {
                stride,
                zeros: zeros.min(64),
            },
            None if cost < MOST_RECOMPUTED => Shape::Likely {
                stride,
                cost: cost + 1,
            },
            None => Shape::Varying,
        }
    }

    fn outcome(&self, expr: Expr, ty: Ty, shape: &dyn Fn(Value) -> Shape) -> Option<Outcome> {
        match expr {
            Expr::Unary(UnaryOp::Neg | UnaryOp::Not, a) => {
                Some(Outcome::Exact(-shape(a).stride()?, 0))
            }
            Expr::Cast(a) | Expr::Bitcast(a) if self.kernel.ty(a).is_int() => {
                let (from, stride) = (self.kernel.ty(a), shape(a).stride()?);
                let exact =
                    ty.bits() <= from.bits() || cannot_wrap(self.ranges[a.index()], from, stride);
                let zeros = shape(a).zeros().min(from.bits());
                Some(if exact {
                    Outcome::Exact(stride, zeros)
                } else {
                    Outcome::Likely(stride)
                })
            }
            Expr::Select(cond, a, b) if shape(cond).is_uniform() => {
                let stride = shape(a)
                    .stride()
                    .filter(|&stride| shape(b).stride() == Some(stride))?;
                Some(Outcome::Exact(
                    stride,
                    shape(a).zeros().min(shape(b).zeros()),
                ))
            }
            Expr::Binary(op, a, b) => self.binary(op, ty, [a, b], [shape(a), shape(b)]),
            _ => None,
        }
    }

    fn binary(
        &self,
        op: BinaryOp,
        ty: Ty,
        [a, b]: [Value; 2],
        [x, y]: [Shape; 2],
    ) -> Option<Outcome> {
        use BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        use Outcome::{Exact, Likely};
        let (stride, other) = (x.stride()?, y.stride()?);
        let fewer_zeros = x.zeros().min(y.zeros());
        let constant = self.kernel.as_const(b);
        let amount = constant.map(|bits| (bits % u64::from(ty.bits())) as u32);
        match op {
            Add => return Some(Exact(stride + other, fewer_zeros)),
            Sub => return Some(Exact(stride - other, fewer_zeros)),
            Mul if constant.is_some() || stride | other == 0 => {
                let factor = constant.unwrap_or(0) as i64;
                return Some(Exact(stride.wrapping_mul(factor), x.zeros() + y.zeros()));
            }
            Shl if amount.is_some() => return Some(Exact(stride << amount?, x.zeros() + amount?)),
            _ if stride | other == 0 => return Some(Exact(0, 0)),
            Mul | And | Or | Xor | Min | Max if stride == 0 => {
                return self.binary(op, ty, [b, a], [y, x]);
            }
            _ if other != 0 => return None,
            // A stride that is known only at run time is most often 1, and a clamp most often idle.
            Mul | Min | Max => return Some(Likely(stride)),
            _ if stride < 0 => return None,
            _ => {}
        }
        let span = stride.unsigned_abs() * u64::from(self.layout.width - 1);
        let low = low_bits(span);
        // Then the lanes differ only in their low bits.
        let aligned = x.zeros() >= low.count_ones();
        let natural = self.ranges[a.index()].is_natural(ty);
        let fits_below = |power: u64| aligned && power.is_power_of_two() && power > low;
        let roomy = |block: u64| block / 4 > span;
        match (op, constant) {
            (Shr, Some(_)) if fits_below(1 << amount?) => Some(Exact(0, 0)),
            (Shr, Some(_)) => roomy(1 << amount?).then_some(Likely(0)),
            (Div, Some(divisor)) if natural && fits_below(divisor) => Some(Exact(0, 0)),
            (Rem, Some(divisor)) if natural && fits_below(divisor) => {
                Some(Exact(stride, low.count_ones()))
            }
            (Div | Rem, Some(divisor)) if !roomy(divisor) => None,
            (Div, _) => Some(Likely(0)),
            (Rem, _) => Some(Likely(stride)),
            (And, Some(mask)) if aligned && mask & low == low => Some(Exact(stride, x.zeros())),
            (And, _) if aligned && y.zeros() >= low.count_ones() => Some(Exact(0, y.zeros())),
            (And, Some(mask)) => roomy(ones_at_end(mask)).then_some(Likely(stride)),
            (And, None) => Some(Likely(stride)),
            (Or | Xor, _) if aligned && y.zeros() >= low.count_ones() => {
                Some(Exact(stride, fewer_zeros))
            }
            (Or, None) | (Xor, _) if aligned => Some(Likely(stride)),
            _ => None,
        }
    }
}

/// A mask of as many low bits as `span` needs.
pub(crate) const fn low_bits(span: u64) -> u64 {
    (span + 1).next_power_of_two() - 1
}

const fn ones_at_end(mask: u64) -> u64 {
    mask & !mask.wrapping_add(1)
}
