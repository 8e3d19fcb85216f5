//! Rewrites a kernel into the form that the lane compiler takes.

mod seal;

use gridlane_ir::{Builder, Expr, Kernel, KernelError, Op, Region, Ty, Value, maths, passes};

/// The largest loop, in weighted instructions after unrolling, that is unrolled.
const UNROLLED_LOOP: usize = 400;
/// The most that unrolling adds to a kernel, so that compile time stays linear.
const UNROLLED_KERNEL: usize = 4000;

/// Unrolls short loops, fuses multiplies with adds if `fuse`, inlines the maths functions, and
/// leaves no break that takes only some units out of a construct that the whole cube steers.
pub(crate) fn prepare(kernel: &Kernel, fuse: bool) -> Result<Kernel, KernelError> {
    let mut kernel = kernel.clone();
    let mut room = UNROLLED_KERNEL;
    let mut approve = |body: &Region, trips: usize| {
        let size = body.walk().map(|inst| weight(&inst.op)).sum::<usize>() * trips;
        let fits = size <= UNROLLED_LOOP.min(room);
        room -= if fits { size } else { 0 };
        fits
    };
    // The last round, which unrolls nothing, promotes the arrays whose indices became constants.
    while passes::unroll(&mut kernel, &mut approve) {}
    if fuse {
        kernel = passes::fuse(kernel)?;
    }
    let is_maths = |op: &Op| matches!(op, Op::Pure(Expr::Math(..) | Expr::Math2(..)));
    if kernel.body.walk().any(|inst| is_maths(&inst.op)) {
        kernel = kernel.expand(inline_maths)?;
    }
    passes::optimise(&mut kernel);
    if seal::seal(&mut kernel) {
        passes::optimise(&mut kernel);
    }
    if cfg!(debug_assertions) {
        kernel.verify()?;
    }
    Ok(kernel)
}

/// Ample memory for preparing a kernel and planning it.
pub(crate) fn room_to_prepare(kernel: &Kernel) -> u64 {
    let size: usize = kernel.body.walk().map(|inst| weight(&inst.op)).sum();
    (size + UNROLLED_KERNEL) as u64 * (1 << 10)
}

/// About how much machine code an operation becomes.
const fn weight(op: &Op) -> usize {
    match op {
        Op::Atomic { .. } | Op::Print { .. } => 60,
        Op::Pure(Expr::Math(..) | Expr::Math2(..)) => 40,
        Op::Barrier | Op::CubeLoad { .. } | Op::Plane(_) => 8,
        _ => 1,
    }
}

fn inline_maths(builder: &mut Builder, expr: Expr, ty: Ty) -> Option<Value> {
    if !matches!(expr, Expr::Math(..) | Expr::Math2(..)) {
        return None;
    }
    let wide = if ty.is_half() { Ty::F32 } else { ty };
    let expr = expr.map(|operand| builder.cast(operand, wide));
    let result = maths::expand(builder, expr, wide)?;
    Some(builder.cast(result, ty))
}
