//! Rewrites what a target lacks in terms of what it has.

mod breaks;
mod flatten;
mod fuse;
pub mod maths;
mod matrix;

use gridlane_ir::{Builder, Expr, Kernel, KernelError, Op, Region, Ty, Value, passes};

pub use breaks::lower_breaks;
pub(crate) use flatten::flatten_deep_branches;
pub(crate) use fuse::fuse;

use crate::Capabilities;

/// The largest loop, in weighted instructions after unrolling, that is unrolled.
const UNROLLED_LOOP: usize = 400;
/// The same for a few stages with barriers between them. Their indices mostly depend on the stage, in ways
/// that need no gather once it is a constant.
const UNROLLED_STAGES: usize = 800;
const MOST_STAGES: usize = 12;
/// The most that unrolling adds to a kernel, so that compile time stays linear.
const UNROLLED_KERNEL: usize = 4000;

/// The kernel as every launch of it on this target starts out. It recurses: see
/// [`with_stack_for`](gridlane_ir::with_stack_for).
///
/// # Errors
/// If the kernel grows too large.
pub fn expand(kernel: &Kernel, target: &Capabilities) -> Result<Kernel, KernelError> {
    let mut kernel = kernel.clone();
    if matrix::is_needed(&kernel, target) {
        kernel = matrix::fit(kernel, target)?;
        passes::optimise(&mut kernel);
    }
    if !target.unrolls {
        unroll_short_loops(&mut kernel);
    }
    let fuses = target.wants_fusing && kernel.options.fuse;
    if fuses {
        kernel = fuse(kernel)?;
    }
    let inlines = !target.has_maths && kernel.body.walk().any(|inst| is_maths(&inst.op));
    if inlines {
        kernel = kernel.expand(inline_maths)?;
    }
    if fuses || inlines || !target.unrolls {
        passes::optimise(&mut kernel);
    }
    if !target.has_labels {
        lower_breaks(&mut kernel);
    }
    Ok(kernel)
}

/// About the most instructions that [`expand`] can make of a kernel.
pub fn expanded_size(kernel: &Kernel) -> usize {
    weight(&kernel.body) + UNROLLED_KERNEL
}

fn unroll_short_loops(kernel: &mut Kernel) {
    let mut room = UNROLLED_KERNEL;
    let mut approve = |body: &Region, trips: usize| {
        let size = weight(body) * trips;
        let has_stages = trips <= MOST_STAGES && body.walk().any(|inst| inst.op.is_barrier());
        let fits = size
            <= room.min(if has_stages {
                UNROLLED_STAGES
            } else {
                UNROLLED_LOOP
            });
        room -= if fits { size } else { 0 };
        fits
    };
    // The last round, which unrolls nothing, promotes the arrays whose indices became constants.
    while passes::unroll(kernel, &mut approve) {}
}

/// About how much machine code a region becomes.
fn weight(region: &Region) -> usize {
    let each = region.walk().map(|inst| match &inst.op {
        Op::Fragment(_) => 200,
        Op::Atomic { .. } | Op::Print { .. } | Op::Copy(_) => 60,
        op if is_maths(op) => 40,
        Op::Barrier | Op::CubeLoad { .. } | Op::Plane(_) => 8,
        _ => 1,
    });
    each.sum()
}

const fn is_maths(op: &Op) -> bool {
    matches!(op, Op::Pure(Expr::Math(..) | Expr::Math2(..)))
}

fn inline_maths(builder: &mut Builder, expr: Expr, ty: Ty) -> Option<Value> {
    if !is_maths(&Op::Pure(expr)) {
        return None;
    }
    let wide = if ty.is_half() { Ty::F32 } else { ty };
    let expr = expr.map(|operand| builder.cast(operand, wide));
    let result = maths::expand(builder, expr, wide)?;
    Some(builder.cast(result, ty))
}
