//! Everything that is decided about a kernel before any code is written.

mod cost;
mod interleave;
mod layout;
mod rounds;
mod segments;
mod shape;
mod storage;
mod window;

use gridlane_ir::analysis::{Definitions, Flow, Interval, Uniformity};
use gridlane_ir::{BinaryOp, Expr, Inst, Kernel, Label, Op, Region, Space, Ty, UnaryOp, Value};
use gridlane_lower::{Contents, ranges_everywhere};

pub(crate) use interleave::{GroupedStore, StoreGroups};
pub(crate) use layout::Layout;
pub(crate) use segments::{Block, Home, Prefix, Segment, Step, split};
pub(crate) use shape::{Shape, cannot_wrap, low_bits};
pub(crate) use storage::{Place, places};
pub(crate) use window::Window;

/// The estimates are rough, and wide planes are slow to compile, so a layout must beat those before
/// it by this factor.
const WORTH_A_CHANGE: f64 = 0.8;

/// What the lane compiler needs to know of the processor and the device.
#[derive(Clone, Debug, Hash)]
pub struct Machine {
    pub(crate) vector_bits: u32,
    /// Whether masks have registers of their own, and masked stores are cheap.
    pub(crate) mask_registers: bool,
    /// Whether one instruction loads each lane from an address of its own.
    pub(crate) gathers: bool,
    /// How many vector registers there are.
    pub(crate) registers: u32,
    /// The plane that kernels see.
    pub plane_dim: u32,
    /// The widths to choose from for a kernel that cannot tell.
    pub(crate) widths: Vec<u32>,
    pub(crate) fma: bool,
}

impl Machine {
    /// Two vectors of 32-bit lanes make a plane, so that each hides the other's latency. A
    /// `plane_dim` from the settings binds every kernel.
    pub fn new(vector_bits: u32, is_x86: bool, fma: bool, plane_dim: Option<u32>) -> Self {
        let lanes = vector_bits / 32;
        let usual = || vec![2 * lanes, lanes, 4 * lanes, 1];
        let widths = plane_dim.map_or_else(usual, |only| vec![only]);
        let mask_registers = vector_bits == 512;
        Self {
            vector_bits,
            mask_registers,
            gathers: is_x86 && vector_bits >= 256,
            registers: if is_x86 && !mask_registers { 16 } else { 32 },
            plane_dim: widths[0],
            widths,
            fma,
        }
    }
}

/// What is known about a prepared kernel in the layout chosen for it.
pub(crate) struct Facts<'k> {
    pub(crate) kernel: &'k Kernel,
    pub(crate) layout: Layout,
    pub(crate) uniformity: Uniformity,
    pub(crate) shapes: Flow<Shape>,
    pub(crate) contents: Contents,
    pub(crate) cycles_per_cube: f64,
    pub(crate) windows: Vec<Window>,
    short_loops: Vec<Label>,
    ranges: Vec<Interval>,
    definitions: Definitions,
    /// How many instructions recompute each value; 0 if it is not to be recomputed.
    recompute_costs: Vec<u32>,
    used: Vec<bool>,
}

impl<'k> Facts<'k> {
    pub(crate) fn of(kernel: &'k Kernel, machine: &Machine) -> Self {
        let (uniformity, ranges) = (Uniformity::of(kernel), ranges_everywhere(kernel));
        let (definitions, contents) = (Definitions::of(kernel), Contents::of(kernel));
        let price = |layout| {
            let shapes = shape::Shapes {
                kernel,
                layout,
                uniformity: &uniformity,
                ranges: &ranges,
            }
            .solve();
            let windows = window::windows(kernel, &shapes, &definitions, &contents);
            let estimator = cost::Estimator {
                kernel,
                machine,
                definitions: &definitions,
                shapes: &shapes,
                windows: &windows,
                layout,
            };
            (estimator.cycles_per_cube(), layout, shapes, windows)
        };
        let cheapest = Layout::candidates(kernel, machine.plane_dim, &machine.widths)
            .into_iter()
            .map(price)
            .reduce(|best, next| {
                if next.0 < best.0 * WORTH_A_CHANGE {
                    next
                } else {
                    best
                }
            });
        let (cycles_per_cube, layout, shapes, windows) = cheapest.expect("a machine has a width");
        let contiguous = |inst: &Inst| is_contiguous(kernel, &shapes, inst);
        let contents =
            Contents::with_lanes(kernel, &|label| shapes.is_left_apart(label), &contiguous);
        let count = kernel.values().len();
        let mut facts = Self {
            kernel,
            layout,
            uniformity,
            shapes,
            contents,
            cycles_per_cube,
            short_loops: rounds::short_loops(kernel, &definitions, &ranges),
            ranges,
            windows,
            definitions,
            recompute_costs: vec![0; count],
            used: vec![false; count],
        };
        kernel.body.walk().for_each(|inst| facts.record(inst));
        facts
    }

    fn record(&mut self, inst: &Inst) {
        let exits = inst.op.regions().flat_map(|region| region.exit.values());
        for value in inst.op.operands().iter().chain(exits) {
            self.used[value.index()] = true;
        }
        let Op::Pure(expr) = inst.op else { return };
        let result = inst.results[0];
        let cost = 1 + expr
            .operands()
            .map(|operand| self.recompute_costs[operand.index()])
            .sum::<u32>();
        let scalar = |value: Value| self.shape(value) != Shape::Varying;
        let cheap = match (self.shape(result), expr) {
            _ if self.uniformity.is_uniform(result) => false,
            // Its lanes are computed only on demand, so there is nothing to save.
            (Shape::Likely { .. }, _) => true,
            _ if cost > shape::MOST_RECOMPUTED => false,
            (Shape::Linear { .. }, _) => !self.kernel.ty(result).is_float(),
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
        self.shapes.fact(value)
    }

    /// The range of a value in any lane that has a unit, active or not.
    pub(crate) fn range(&self, value: Value) -> Interval {
        self.ranges[value.index()]
    }

    pub(crate) fn definition(&self, value: Value) -> Option<Expr> {
        self.definitions.expr(value)
    }

    /// The definition of a value that is computed where it is needed, and never saved.
    pub(crate) fn recomputable(&self, value: Value) -> Option<Expr> {
        self.definition(value)
            .filter(|_| self.recompute_costs[value.index()] > 0)
    }

    /// Whether a likely value may well not be linear.
    pub(crate) fn is_scaled(&self, value: Value) -> bool {
        is_scaled(self.kernel, &self.definitions, &self.shapes, value)
    }

    /// Whether a likely value needs a test of its own, beside those of its operands.
    pub(crate) fn assumes(&self, expr: Expr, ty: Ty) -> bool {
        let Self {
            kernel,
            layout,
            uniformity,
            ranges,
            ..
        } = self;
        shape::Shapes {
            kernel,
            layout: *layout,
            uniformity,
            ranges,
        }
        .assumes(expr, ty, &|v| self.shape(v))
    }

    /// Whether some access in this region is faster without a mask.
    pub(crate) fn gains_unmasked(&self, region: &Region) -> bool {
        region.insts.iter().any(|inst| match inst.op.label() {
            Some(label) => self.contents[label].contiguous,
            None => is_contiguous(self.kernel, &self.shapes, inst),
        })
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

fn is_contiguous(kernel: &Kernel, shapes: &Flow<Shape>, inst: &Inst) -> bool {
    inst.op.access().is_some_and(|(memory, index, _)| {
        let own = matches!(kernel[memory].space, Space::Local { .. });
        shapes
            .fact(index)
            .stride()
            .is_some_and(|stride| own == (stride == 0))
    })
}

/// Whether a likely value is linear only if some factor is 1. That holds for a dense tensor's
/// last stride, and hardly ever for the length of a row.
fn is_scaled(
    kernel: &Kernel,
    definitions: &Definitions,
    shapes: &Flow<Shape>,
    value: Value,
) -> bool {
    let (Shape::Likely { stride, .. }, Some(expr)) = (shapes.fact(value), definitions.expr(value))
    else {
        return false;
    };
    let scales =
        matches!(expr, Expr::Binary(BinaryOp::Mul, _, by) if kernel.as_const(by).is_none());
    stride != 0
        && (scales || (expr.operands()).any(|it| is_scaled(kernel, definitions, shapes, it)))
}
