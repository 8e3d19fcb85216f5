//! A rough count of the cycles that a cube takes, to choose a layout and to size batches.

use gridlane_ir::analysis::Flow;
use gridlane_ir::{BinaryOp, Expr, Inst, Kernel, Op, Region, Space, UnaryOp};

use super::{Layout, Shape};

/// How many rounds a loop is taken to run.
const ROUNDS: f64 = 24.0;
/// Cycles from a float operation's start to its result.
const LATENCY: f64 = 4.0;

pub(crate) struct Estimator<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) shapes: &'a Flow<Shape>,
    pub(crate) layout: Layout,
    pub(crate) vector_bits: u32,
}

impl Estimator<'_> {
    pub(crate) fn cycles_per_cube(&self) -> f64 {
        let mut ready = vec![0.0; self.kernel.values().len()];
        (self.region(&self.kernel.body, &mut ready, 0) + 2.0) * f64::from(self.layout.planes())
    }

    /// `ready` holds when each value is done, counted from the start of its loop's round.
    fn region(&self, region: &Region, ready: &mut [f64], loops: u32) -> f64 {
        let mut cycles = 0.0;
        for inst in &region.insts {
            if let Op::Loop { params, body, .. } = &inst.op {
                params.iter().for_each(|param| ready[param.index()] = 1.0);
                let work = self.region(body, ready, loops + 1);
                // A round cannot start before the one before has given it its parameters.
                let chain = body
                    .exit
                    .values()
                    .iter()
                    .map(|next| ready[next.index()])
                    .fold(0.0, f64::max);
                cycles += work.max(chain) * if loops < 3 { ROUNDS } else { 1.0 };
                continue;
            }
            cycles += self.inst(inst);
            cycles += inst
                .op
                .regions()
                .map(|inner| self.region(inner, ready, loops))
                .sum::<f64>();
            let start = inst
                .op
                .operands()
                .iter()
                .map(|value| ready[value.index()])
                .fold(0.0, f64::max);
            if let (Op::Pure(_), [result], true) = (&inst.op, &*inst.results, start > 0.0) {
                let float = self.kernel.ty(*result).is_float();
                ready[result.index()] = start + if float { LATENCY } else { 1.0 };
            }
        }
        cycles
    }

    fn inst(&self, inst: &Inst) -> f64 {
        let lanes = f64::from(self.layout.width);
        let operands = inst.op.operands();
        let values = || inst.results.iter().chain(&operands).copied();
        let varying = values().filter(|&value| self.shapes.fact(value) == Shape::Varying);
        let bits = varying
            .map(|value| self.kernel.ty(value).bits())
            .max()
            .unwrap_or(0);
        let registers = f64::from((bits * self.layout.width).div_ceil(self.vector_bits));
        let plain = (registers * 0.5).max(0.3);
        match (&inst.op, inst.op.access()) {
            (Op::Atomic { .. } | Op::Print { .. }, _) => lanes * 4.0,
            (_, Some((memory, index, _))) => {
                let own = matches!(self.kernel[memory].space, Space::Local { .. });
                match self.shapes.fact(index) {
                    Shape::Linear { stride: 0, .. } => plain,
                    Shape::Linear { stride: -1 | 1, .. } if !own => plain * 2.0,
                    Shape::Likely { stride: -1..=1, .. } if !own => plain * 2.0 + lanes * 0.1,
                    _ => lanes * 1.5,
                }
            }
            (
                Op::Pure(
                    Expr::Binary(BinaryOp::Div | BinaryOp::Rem, ..) | Expr::Unary(UnaryOp::Sqrt, _),
                ),
                _,
            ) if bits > 0 => lanes * 0.7,
            _ => plain,
        }
    }
}
