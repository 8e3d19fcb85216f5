//! The expression that defines each value.

use gridlane_ir::analysis::Flow;
use gridlane_ir::{BinaryOp, Expr, Kernel, Op, Value};

use super::Shape;

pub(super) struct Definitions<'k> {
    kernel: &'k Kernel,
    all: Vec<Option<Expr>>,
}

impl<'k> Definitions<'k> {
    pub(super) fn of(kernel: &'k Kernel) -> Self {
        let mut all = vec![None; kernel.values().len()];
        for inst in kernel.body.walk() {
            if let Op::Pure(expr) = inst.op {
                all[inst.results[0].index()] = Some(expr);
            }
        }
        Self { kernel, all }
    }

    pub(super) fn get(&self, value: Value) -> Option<Expr> {
        self.all[value.index()]
    }

    /// Whether a likely value is linear only if some factor is 1. That holds for a dense tensor's
    /// last stride, and hardly ever for the length of a row.
    pub(super) fn is_scaled(&self, shapes: &Flow<Shape>, value: Value) -> bool {
        let (Shape::Likely { stride, .. }, Some(expr)) = (shapes.fact(value), self.get(value))
        else {
            return false;
        };
        let scales = matches!(expr, Expr::Binary(BinaryOp::Mul, _, by) if self.kernel.as_const(by).is_none());
        stride != 0 && (scales || expr.operands().any(|v| self.is_scaled(shapes, v)))
    }
}
