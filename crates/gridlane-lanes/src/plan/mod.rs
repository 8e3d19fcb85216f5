//! Everything that is decided about a kernel before any code is written.

mod arms;
mod cost;
mod groups;
mod indices;
mod layout;
mod machine;
mod narrow;
mod numbers;
mod origins;
mod owned;
mod proved;
mod record;
mod rounds;
mod runs;
mod segments;
mod shape;
mod storage;
mod stragglers;
mod streams;
mod sum;
mod versions;
mod window;

use gridlane_ir::analysis::{Counter, Definitions, Interval, Uniformity};
use gridlane_ir::{BinaryOp, Expr, Inst, Kernel, Label, Op, Ty, UnaryOp, Value};
use gridlane_lower::{Contents, ranges_everywhere};

pub(crate) use arms::tested_index;
pub(crate) use groups::{Group, Groups, Role};
pub use layout::Layout;
pub use machine::{Dots, Machine};
use narrow::Narrowing;
pub(crate) use narrow::{Launch, Limits, limits_in};
pub(crate) use origins::Origins;
pub use proved::Prover;
pub(crate) use record::{Piece, ROW_BYTES, Record, Span};
pub(crate) use segments::{Block, Home, Prefix, Segment, Step, split};
use shape::Shapes;
pub(crate) use shape::{Bounds, MOST_BOUNDED, Pattern, Shape, Test, cannot_wrap, hull};
pub(crate) use storage::{Place, places};
use stragglers::Stragglers;
pub(crate) use stragglers::Tail;
use streams::Streams;
pub(crate) use sum::MOST_WIDENED;
pub(crate) use versions::interior;
pub(crate) use window::Window;

/// What is known about a prepared kernel in the layout chosen for it.
pub(crate) struct Facts<'k> {
    pub(crate) kernel: &'k Kernel,
    pub(crate) machine: &'k Machine,
    pub(crate) layout: Layout,
    pub(crate) uniformity: Uniformity,
    pub(crate) shapes: Shapes,
    pub(crate) contents: Contents,
    pub(crate) estimate: cost::Estimate,
    pub(crate) windows: Vec<Window>,
    pub(crate) groups: Groups<'k>,
    pub(crate) narrowing: Narrowing,
    pub(crate) streams: Streams,
    pub(crate) stragglers: Option<Box<Stragglers<'k>>>,
    exact_casts: &'k [Value],
    short_loops: Vec<Label>,
    ranges: Vec<Interval>,
    definitions: Definitions,
    /// How many instructions recompute each value; 0 if it is not to be recomputed.
    recompute_costs: Vec<u32>,
    run_strides: Vec<Option<i64>>,
    used: Vec<bool>,
    /// Whether each value comes from an expression or a merge, and not from memory or other lanes.
    is_computed: Vec<bool>,
    /// Whether each value is sure not to be NaN.
    numbers: Vec<bool>,
}

impl<'k> Facts<'k> {
    /// `exact_casts` are known not to wrap between active lanes.
    pub(crate) fn of(kernel: &'k Kernel, machine: &'k Machine, exact_casts: &'k [Value]) -> Self {
        let layouts = Layout::candidates(kernel, machine);
        let mut facts = Self::begin(kernel, machine, exact_casts, layouts[0]);
        let price = |layout| {
            facts.lay_out(layout);
            (layout, facts.estimate.cycles)
        };
        let cheapest = cost::cheapest(kernel, machine, layouts.into_iter().map(price));
        if cheapest != facts.layout {
            facts.lay_out(cheapest);
        }
        facts.stragglers = Stragglers::of(&facts).map(Box::new);
        facts
    }

    fn in_layout(&self, layout: Layout) -> Self {
        let mut facts = Self::begin(self.kernel, self.machine, self.exact_casts, layout);
        facts.lay_out(layout);
        facts
    }

    /// All that does not depend on the layout, and the shapes.
    fn begin(
        kernel: &'k Kernel,
        machine: &'k Machine,
        exact_casts: &'k [Value],
        layout: Layout,
    ) -> Self {
        let (uniformity, ranges) = (Uniformity::of(kernel), ranges_everywhere(kernel));
        let (definitions, count) = (Definitions::of(kernel), kernel.values().len());
        Self {
            kernel,
            machine,
            layout,
            shapes: Shapes::of(
                kernel,
                layout,
                &uniformity,
                &definitions,
                &ranges,
                exact_casts,
            ),
            exact_casts,
            narrowing: Narrowing::of(kernel, &definitions, &uniformity),
            uniformity,
            contents: Contents::of(kernel),
            estimate: cost::Estimate::default(),
            windows: Vec::new(),
            groups: Groups::default(),
            short_loops: rounds::short_loops(kernel, &definitions, &ranges),
            ranges,
            recompute_costs: vec![0; count],
            streams: Streams::of(kernel, &definitions),
            run_strides: vec![None; count],
            used: vec![false; count],
            is_computed: vec![true; count],
            numbers: numbers::never_nan(kernel),
            stragglers: None,
            definitions,
        }
    }

    /// Works out all that depends on the layout.
    fn lay_out(&mut self, layout: Layout) {
        let kernel = self.kernel;
        if std::mem::replace(&mut self.layout, layout) != layout {
            let (uniformity, definitions) = (&self.uniformity, &self.definitions);
            self.shapes = Shapes::of(
                kernel,
                layout,
                uniformity,
                definitions,
                &self.ranges,
                self.exact_casts,
            );
        }
        kernel.body.walk().for_each(|inst| self.record(inst));
        let left_apart = |label| self.shapes.is_left_apart(label);
        self.contents = Contents::with_lanes(kernel, &left_apart, &|it| self.is_contiguous(it));
        self.windows = window::windows(self);
        self.groups = Groups::of(self);
        self.estimate = cost::estimate(self);
    }

    fn record(&mut self, inst: &Inst) {
        let exits = inst.op.regions().flat_map(|region| region.exit.values());
        for value in inst.op.operands().iter().chain(exits) {
            self.used[value.index()] = true;
        }
        let Op::Pure(expr) = inst.op else {
            let is_merge = inst.op.label().is_some();
            return (inst.results.iter()).for_each(|it| self.is_computed[it.index()] = is_merge);
        };
        let result = inst.results[0];
        let cost = 1 + expr
            .operands()
            .map(|operand| self.recompute_costs[operand.index()])
            .sum::<u32>();
        let is_recomputed = cost <= shape::MOST_RECOMPUTED && !self.uniformity.is_uniform(result);
        self.run_strides[result.index()] =
            self.find_run_stride(result, expr).filter(|_| is_recomputed);
        let scalar = |value: Value| self.shape(value) != Shape::Varying;
        let cheap = match (self.shape(result), expr) {
            _ if self.uniformity.is_uniform(result) => false,
            // Its lanes are computed only on demand, so there is nothing to save.
            (Shape::Likely { .. }, _) => true,
            _ if cost > shape::MOST_RECOMPUTED => false,
            _ if self.run_stride(result).is_some() => true,
            (Shape::Exact { .. }, _) => !self.kernel.ty(result).is_float(),
            (_, Expr::Builtin(_)) => true,
            (_, Expr::Compare(_, a, b)) => self.kernel.ty(a).is_int() && scalar(a) && scalar(b),
            (_, Expr::Binary(BinaryOp::And | BinaryOp::Or, ..) | Expr::Unary(UnaryOp::Not, _)) => {
                self.kernel.ty(result) == Ty::Bool
                    && expr
                        .operands()
                        .all(|v| scalar(v) || self.recomputable(v).is_some())
            }
            _ => false,
        };
        self.recompute_costs[result.index()] = if cheap {
            cost.min(shape::MOST_RECOMPUTED)
        } else {
            0
        };
    }

    pub(crate) fn shape(&self, value: Value) -> Shape {
        self.shapes.get(value)
    }

    /// The range of a value in any lane that has a unit, active or not.
    pub(crate) fn range(&self, value: Value) -> Interval {
        self.ranges[value.index()]
    }

    /// The most that an index can be in an active lane.
    pub(crate) fn most(&self, index: Value) -> u64 {
        let most = u64::try_from(self.narrowing.limits(index).hi).unwrap_or(0);
        most.min(self.range(index).hi)
    }

    /// The type that a value's lanes are held in, if that is narrower than its own.
    pub(crate) fn narrow(&self, value: Value) -> Option<Ty> {
        let has_lanes = self.shape(value) == Shape::Varying && self.is_computed[value.index()];
        has_lanes.then(|| {
            self.narrowing
                .of_value(self.kernel, value, self.definition(value))
        })?
    }

    pub(crate) fn counter(&self, param: Value) -> Option<Counter> {
        self.definitions.counter(param)
    }

    pub(crate) fn definition(&self, value: Value) -> Option<Expr> {
        self.definitions.expr(value)
    }

    /// The definition of a value that is computed where it is needed, and never saved.
    pub(crate) fn recomputable(&self, value: Value) -> Option<Expr> {
        self.definition(value)
            .filter(|_| self.recompute_costs[value.index()] > 0)
    }

    pub(crate) fn is_number(&self, value: Value) -> bool {
        self.numbers[value.index()]
    }

    /// Whether an instruction of a region that the cube steers is the cube's to run as well.
    pub(crate) fn is_steered(&self, inst: &Inst) -> bool {
        let inside = inst.op.label().map(|label| self.contents[label]);
        inst.op.is_barrier() || inside.is_some_and(|inside| inside.barrier || inside.escapes)
    }

    /// Whether a loop must look in each round whether its launch has been stopped. One with atomics
    /// may be waiting for a cube that has faulted.
    pub(crate) fn polls(&self, label: Label) -> bool {
        self.contents[label].polls || !self.short_loops.contains(&label)
    }

    pub(crate) fn is_used(&self, value: Value) -> bool {
        self.used[value.index()]
    }
}
