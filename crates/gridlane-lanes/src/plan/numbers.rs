//! Finds the floats that cannot be NaN. A minimum or a maximum with one of those is one instruction.

use gridlane_ir::analysis::{Domain, Flow, Split};
use gridlane_ir::{BinaryOp, Expr, Inst, Kernel, Op, UnaryOp, Value};

struct NeverNan<'a>(&'a Kernel);

/// By value. It holds in active lanes.
pub(super) fn never_nan(kernel: &Kernel) -> Vec<bool> {
    let flow = Flow::new(kernel, &mut NeverNan(kernel), false);
    kernel.values().map(|value| flow.fact(value)).collect()
}

impl Domain for NeverNan<'_> {
    type Fact = bool;

    fn constant(&self, value: Value) -> bool {
        let (ty, bits) = (self.0.ty(value), self.0.as_const(value));
        ty.is_float() && bits.is_some_and(|bits| !ty.decode_float(bits).is_nan())
    }

    fn join(a: bool, b: bool) -> bool {
        a && b
    }

    fn parts(_: bool) -> Option<bool> {
        None
    }

    fn inst(&mut self, inst: &Inst, fact: &dyn Fn(Value) -> bool, _: Option<Split<bool>>) -> bool {
        match inst.op {
            Op::Pure(Expr::Binary(BinaryOp::Min | BinaryOp::Max, a, b)) => fact(a) || fact(b),
            Op::Pure(Expr::Select(_, a, b)) => fact(a) && fact(b),
            Op::Pure(Expr::Cast(a)) => fact(a) || !self.0.ty(a).is_float(),
            Op::Pure(Expr::Unary(op, a)) => fact(a) && op != UnaryOp::Sqrt,
            _ => false,
        }
    }
}
