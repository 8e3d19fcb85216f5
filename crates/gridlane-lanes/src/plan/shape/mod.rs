//! How each value changes from one lane of a plane to the next.
//!
//! A value whose lanes follow a [`Pattern`] is held as one scalar, its *base*: what lane 0 would
//! compute, active or not. An access at such an index needs no gather, and its bounds check is one
//! comparison.

mod low;
mod pattern;
mod rules;

use gridlane_ir::analysis::{Definitions, Domain, Flow, Interval, Split, Uniformity};
use gridlane_ir::{Axis, Builtin, Expr, Inst, Kernel, Label, Op, PlaneOp, Space, Ty, Value};

use super::Layout;
use low::Low;
pub(crate) use pattern::{Bounds, MOST_BOUNDED, Pattern, Patterns, hull};
pub(crate) use rules::{Test, cannot_wrap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// The base plus each lane's offset, wrapping. The pattern is not [`Pattern::Bounded`].
    Exact {
        pattern: Pattern,
        low: Low,
    },
    /// The same whenever some scalar [`Test`]s pass: `i % n` unless the plane straddles a multiple
    /// of `n`. If one fails, the lanes are computed after all, from `cost` instructions.
    Likely {
        pattern: Pattern,
        low: Low,
        cost: u32,
    },
    Varying,
}

const UNIFORM: Shape = Shape::Exact {
    pattern: Pattern::SAME,
    low: Low::UNKNOWN,
};
/// The most instructions that are emitted again wherever a value is needed.
pub(crate) const MOST_RECOMPUTED: u32 = 24;

impl Shape {
    pub(crate) const fn is_uniform(self) -> bool {
        matches!(self.exact_stride(), Some(0))
    }

    pub(crate) const fn is_exact(self) -> bool {
        matches!(self, Self::Exact { .. })
    }

    pub(crate) const fn pattern(self) -> Option<Pattern> {
        match self {
            Self::Exact { pattern, .. } | Self::Likely { pattern, .. } => Some(pattern),
            Self::Varying => None,
        }
    }

    pub(crate) const fn stride(self) -> Option<i64> {
        match self.pattern() {
            Some(Pattern::Stride(stride)) => Some(stride),
            _ => None,
        }
    }

    pub(crate) const fn exact_stride(self) -> Option<i64> {
        if self.is_exact() { self.stride() } else { None }
    }

    const fn low(self) -> Low {
        match self {
            Self::Exact { low, .. } | Self::Likely { low, .. } => low,
            Self::Varying => Low::UNKNOWN,
        }
    }
}

/// The shape of each value in one layout.
pub(crate) struct Shapes {
    flow: Flow<Shape>,
    pub(crate) patterns: Patterns,
    tests: Vec<rules::Tests>,
}

impl Shapes {
    pub(super) fn of(
        kernel: &Kernel,
        layout: Layout,
        uniformity: &Uniformity,
        definitions: &Definitions,
        ranges: &[Interval],
        exact_casts: &[Value],
    ) -> Self {
        let mut solver = Solver {
            kernel,
            layout,
            uniformity,
            definitions,
            ranges,
            exact_casts,
            patterns: Patterns::new(layout.width),
            tests: vec![rules::Tests::new(); kernel.values().len()],
        };
        Self {
            flow: Flow::new(kernel, &mut solver, UNIFORM),
            patterns: solver.patterns,
            tests: solver.tests,
        }
    }

    pub(crate) fn get(&self, value: Value) -> Shape {
        self.flow.fact(value)
    }

    /// What must hold for a likely value to have its pattern, if its operands have theirs.
    pub(crate) fn tests(&self, value: Value) -> &[Test] {
        &self.tests[value.index()]
    }

    /// Whether some lanes may break out of this loop or scope while others go on in it.
    pub(crate) fn is_left_apart(&self, label: Label) -> bool {
        self.flow.is_left_apart(label)
    }
}

struct Solver<'a> {
    kernel: &'a Kernel,
    layout: Layout,
    uniformity: &'a Uniformity,
    definitions: &'a Definitions,
    ranges: &'a [Interval],
    exact_casts: &'a [Value],
    patterns: Patterns,
    tests: Vec<rules::Tests>,
}

impl Domain for Solver<'_> {
    type Fact = Shape;

    fn constant(&self, value: Value) -> Shape {
        let bits = self.kernel.as_const(value).unwrap_or(0);
        Shape::Exact {
            pattern: Pattern::SAME,
            low: Low::exactly(bits, self.kernel.ty(value)),
        }
    }

    fn join(a: Shape, b: Shape) -> Shape {
        match a {
            Shape::Exact { pattern, low } if b.is_exact() && b.pattern() == Some(pattern) => {
                let low = low.join(b.low());
                Shape::Exact { pattern, low }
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
            Op::Pure(expr) => self.expr(result, expr, shape),
            _ if self.uniformity.is_uniform(result) => UNIFORM,
            Op::Load { memory, index } => {
                let own = matches!(self.kernel[memory].space, Space::Local { .. });
                if (!own || self.layout.width == 1) && shape(index).is_uniform() {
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

impl Solver<'_> {
    fn builtin(&mut self, builtin: Builtin) -> Shape {
        let (layout, [dim_x, dim_y, dim_z]) = (self.layout, self.kernel.options.cube_dim);
        let (width, zero) = (layout.width, Low::exactly(0, Ty::Usize));
        let ramp = |low| Shape::Exact {
            pattern: Pattern::Stride((width > 1).into()),
            low,
        };
        // Then each plane is some whole lines of one sheet of the cube.
        let has_lines =
            width.is_multiple_of(dim_x) && (dim_z == 1 || (dim_x * dim_y).is_multiple_of(width));
        let mut listed = |offset: fn(i64, i64) -> i64, low| {
            let offsets = (0..width.into()).map(|lane| offset(lane, dim_x.into()));
            let pattern = self.patterns.listed(offsets, Ty::Usize);
            pattern.map_or(Shape::Varying, |pattern| Shape::Exact { pattern, low })
        };
        match builtin {
            Builtin::Lane => ramp(zero),
            Builtin::UnitIndex if layout.planes() == 1 => ramp(zero),
            Builtin::UnitIndex if layout.rows > 1 => ramp(Low::multiple_of(width | layout.row_len)),
            Builtin::UnitIndex => ramp(Low::multiple_of(width)),
            Builtin::UnitPos(Axis::X) if layout.along_x => ramp(match layout.planes_in_row() {
                1 => zero,
                _ => Low::multiple_of(width),
            }),
            Builtin::UnitPos(_) if layout.along_x || width == 1 => UNIFORM,
            Builtin::UnitPos(_) if !has_lines => Shape::Varying,
            Builtin::UnitPos(Axis::X) => listed(|lane, dim| lane % dim, zero),
            Builtin::UnitPos(Axis::Y) => {
                listed(|lane, dim| lane / dim, Low::multiple_of(width / dim_x))
            }
            _ => UNIFORM,
        }
    }

    fn expr(&mut self, result: Value, expr: Expr, shape: &dyn Fn(Value) -> Shape) -> Shape {
        let ty = self.kernel.ty(result);
        let kernel = self.kernel;
        let low = |is_natural| Low::of(kernel, expr, ty, is_natural, |v| shape(v).low());
        let is_natural = (expr.operands().take(1)).all(|first| self.is_natural(first));
        self.tests[result.index()].clear();
        if expr.operands().all(|operand| shape(operand).is_uniform()) {
            let (pattern, low) = (Pattern::SAME, low(is_natural));
            return Shape::Exact { pattern, low };
        }
        let Some(outcome) = ty.is_int().then(|| self.outcome(expr, ty, shape)).flatten() else {
            return Shape::Varying;
        };
        let rules::Outcome {
            pattern, mut tests, ..
        } = outcome;
        tests.retain(|_| !self.exact_casts.contains(&result));
        let is_natural = is_natural || tests.iter().any(|it| matches!(it, Test::Natural(_)));
        let is_bounded = matches!(pattern, Pattern::Bounded(_));
        let low = match outcome.low {
            _ if is_bounded => Low::UNKNOWN,
            Some(low) => low,
            None => low(is_natural),
        };
        let cost_of = |operand| match shape(operand) {
            Shape::Likely { cost, .. } => cost,
            _ => 0,
        };
        let cost: u32 = expr.operands().map(cost_of).sum();
        if cost == 0 && tests.is_empty() && !is_bounded {
            return Shape::Exact { pattern, low };
        } else if cost >= MOST_RECOMPUTED {
            return Shape::Varying;
        }
        self.tests[result.index()] = tests;
        let cost = cost + 1;
        Shape::Likely { pattern, low, cost }
    }

    fn is_natural(&self, value: Value) -> bool {
        self.ranges[value.index()].is_natural(self.kernel.ty(value))
    }
}
