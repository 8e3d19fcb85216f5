//! Fuses a float multiply into the one add that uses it.
//!
//! Done here and not by a device's compiler, so that every copy of a piece of code rounds alike, and
//! the inlined maths functions, which depend on each rounding, are left alone.

use gridlane_ir::{BinaryOp, Expr, Kernel, KernelError, Op, Region, Ty, UnaryOp, Value};

/// Follow it with [`optimise`](gridlane_ir::passes::optimise).
///
/// # Errors
/// If the kernel grows too large.
pub(crate) fn fuse(kernel: Kernel) -> Result<Kernel, KernelError> {
    let mut uses = vec![0u32; kernel.values().len()];
    let mut products: Vec<Option<(Value, Value)>> = vec![None; uses.len()];
    for inst in kernel.body.walk() {
        let exits = inst
            .op
            .regions()
            .flat_map(|region: &Region| region.exit.values());
        for value in inst.op.operands().iter().chain(exits) {
            uses[value.index()] += 1;
        }
        if let Op::Pure(Expr::Binary(BinaryOp::Mul, a, b)) = inst.op {
            products[inst.results[0].index()] = Some((a, b));
        }
    }
    let product = |value: Value| products[value.index()].filter(|_| uses[value.index()] == 1);
    kernel.expand(|builder, expr, ty| {
        let Expr::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), left, right) = expr else {
            return None;
        };
        if !matches!(ty, Ty::F32 | Ty::F64) {
            return None;
        }
        let mut signed = |value| match op {
            BinaryOp::Sub => builder.unary(UnaryOp::Neg, value),
            _ => value,
        };
        let (a, b, addend) = match (product(left), product(right)) {
            (Some((a, b)), _) => (a, b, signed(right)),
            (None, Some((a, b))) => (signed(a), b, left),
            (None, None) => return None,
        };
        Some(builder.fma(a, b, addend))
    })
}
