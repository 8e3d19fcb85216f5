//! A rough count of the cycles that a cube takes, to choose a layout and to size batches.

use gridlane_ir::analysis::Flow;
use gridlane_ir::{BinaryOp, Expr, Inst, Kernel, Op, Region, Space, UnaryOp, Value};

use super::{Definitions, Layout, Machine, Shape, Window};

/// How many rounds a loop is taken to run.
const ROUNDS: f64 = 24.0;
/// Cycles from a float operation's start to its result.
const LATENCY: f64 = 4.0;
/// An instruction on a scalar, and on one vector register.
const SCALAR: f64 = 0.3;
const VECTOR: f64 = 0.4;
/// One lane of a gather or scatter.
const SCATTERED: f64 = 1.4;
/// Starting on a line of a buffer in a loop, where the prefetcher cannot be counted on.
const JUMP: f64 = 3.0;

pub(super) struct Estimator<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) machine: &'a Machine,
    pub(super) definitions: &'a Definitions,
    pub(super) shapes: &'a Flow<Shape>,
    pub(super) windows: &'a [Window],
    pub(super) layout: Layout,
}

impl Estimator<'_> {
    pub(super) fn cycles_per_cube(&self) -> f64 {
        let mut ready = vec![0.0; self.kernel.values().len()];
        (self.region(&self.kernel.body, &mut ready, 0) + 1.0) * f64::from(self.layout.planes())
    }

    /// The vector registers that a value takes.
    fn registers(&self, value: Value) -> f64 {
        let bits = self.kernel.ty(value).bits() * self.layout.width;
        match self.shapes.fact(value) {
            Shape::Varying => bits.div_ceil(self.machine.vector_bits).into(),
            _ => 0.0,
        }
    }

    /// `ready` holds when each value is done, counted from the start of its loop's round.
    fn region(&self, region: &Region, ready: &mut [f64], loops: u32) -> f64 {
        let mut cycles = 0.0;
        for inst in &region.insts {
            if let Op::Loop {
                label,
                params,
                body,
                ..
            } = &inst.op
            {
                params.iter().for_each(|param| ready[param.index()] = 1.0);
                let work = self.region(body, ready, loops + 1) + self.spills(params);
                // A round cannot start before the one before has given it its parameters.
                let nexts = body.exit.values().iter();
                let chain = nexts
                    .map(|next| ready[next.index()] - 1.0)
                    .fold(0.0, f64::max);
                // A plane goes on until its last lane is done.
                let apart = self.shapes.is_left_apart(*label)
                    && params.iter().any(|&p| self.registers(p) > 0.0);
                let waste = if apart {
                    0.1 * f64::from(self.layout.width.ilog2())
                } else {
                    0.0
                };
                cycles += work.max(chain) * (1.0 + waste) * if loops < 3 { ROUNDS } else { 1.0 };
                continue;
            }
            cycles += self.inst(inst, loops > 0);
            for inner in inst.op.regions() {
                cycles += self.region(inner, ready, loops);
            }
            let operands = inst.op.operands();
            let start = operands
                .iter()
                .map(|v| ready[v.index()])
                .fold(0.0, f64::max);
            if let (Op::Pure(_), [result], true) = (&inst.op, &*inst.results, start > 0.0) {
                let float = self.kernel.ty(*result).is_float();
                ready[result.index()] = start + if float { LATENCY } else { 1.0 };
            }
        }
        cycles
    }

    /// A load and a store in each round for the parameters that the registers do not hold,
    /// beside two values in the making.
    fn spills(&self, params: &[Value]) -> f64 {
        let each = || params.iter().map(|&param| self.registers(param));
        let needed = each().sum::<f64>() + each().fold(0.0, f64::max);
        2.0 * (needed - f64::from(self.machine.registers)).max(0.0)
    }

    fn inst(&self, inst: &Inst, in_loop: bool) -> f64 {
        let lanes = f64::from(self.layout.width);
        let operands = inst.op.operands();
        let values = inst.results.iter().chain(&operands);
        let registers = values.map(|&v| self.registers(v)).fold(0.0, f64::max);
        // Beside vector work, scalar work is mostly hoisted or runs on ports of its own.
        let plain = (registers * VECTOR).max(SCALAR / lanes.min(3.0));
        let divides = |op| matches!(op, BinaryOp::Div | BinaryOp::Rem);
        match (&inst.op, inst.op.access()) {
            (Op::If { .. }, _) if registers > 0.0 => 1.0 + lanes * 0.15,
            (Op::Atomic { .. } | Op::Print { .. }, _) => lanes * 2.0,
            (op, Some((memory, index, _))) => {
                let space = self.kernel[memory].space;
                let own = matches!(space, Space::Local { .. });
                let jumps = in_loop && matches!(space, Space::Buffer { .. });
                let line = plain * 2.0 + if jumps { JUMP } else { 0.0 };
                let windowed = |w: &Window| {
                    matches!(op, Op::Load { .. }) && (w.memory, w.index) == (memory, index)
                };
                match self.shapes.fact(index) {
                    Shape::Linear { stride: 0, .. } => plain.max(SCALAR),
                    _ if own => lanes * SCATTERED,
                    _ if self.layout.width >= 8 && self.windows.iter().any(windowed) => {
                        2.0 + lanes * 0.3
                    }
                    Shape::Linear { stride: -1 | 1, .. } => line,
                    Shape::Linear { stride: 2..=4, .. } => line + lanes * 0.2,
                    Shape::Linear { .. } => lanes * 0.7,
                    _ if super::is_scaled(self.kernel, self.definitions, self.shapes, index) => {
                        line + lanes * 0.5
                    }
                    // The wider the plane, the more often the guess fails, and the more that costs.
                    Shape::Likely { stride: -1..=1, .. } => line + lanes * lanes * 0.004,
                    _ => lanes * SCATTERED,
                }
            }
            (&Op::Pure(Expr::Binary(op, a, b)), _) if divides(op) && self.kernel.ty(a).is_int() => {
                match (self.kernel.as_const(b), registers > 0.0) {
                    (Some(divisor), _) if divisor.is_power_of_two() => plain,
                    (Some(_), _) => 5.0 * plain,
                    (None, true) => lanes * 2.0,
                    (None, false) => 7.0,
                }
            }
            (Op::Pure(Expr::Binary(BinaryOp::Div, ..) | Expr::Unary(UnaryOp::Sqrt, _)), _) => {
                4.0 * registers.max(1.0)
            }
            _ => plain,
        }
    }
}
