//! Rewrites a kernel into the form that the lane compiler takes.

mod align;
mod conjoin;
mod overwritten;
mod part;
mod seal;

use gridlane_ir::{Builtin, Expr, Kernel, KernelError, Op, passes};
use gridlane_lower::{Capabilities, expand};

use crate::Machine;

/// Expands what a processor lacks, and leaves no break that takes only some units out of a construct
/// that the whole cube steers.
pub(crate) fn prepare(kernel: &Kernel, machine: &Machine) -> Result<Kernel, KernelError> {
    let target = Capabilities {
        plane_dim: machine.plane_dim,
        unrolls: false,
        wants_fusing: machine.fma,
        has_maths: false,
        ..Capabilities::COMPLETE
    };
    let mut kernel = expand::expand(kernel, &target)?;
    if part::part(&mut kernel) | overwritten::drop_overwritten(&mut kernel) {
        passes::optimise(&mut kernel);
    }
    let is_aligned = !machine.is_seen && align::align(&mut kernel);
    if is_aligned | conjoin::conjoin(&mut kernel) | seal::seal(&mut kernel) {
        passes::optimise(&mut kernel);
    }
    if cfg!(debug_assertions) {
        kernel.verify()?;
    }
    Ok(kernel)
}

/// Whether a kernel, as it was written, can tell its planes apart.
pub(crate) fn sees_planes(kernel: &Kernel) -> bool {
    kernel.body.walk().any(|inst| {
        matches!(
            inst.op,
            Op::Plane(_)
                | Op::Fragment(_)
                | Op::Pure(Expr::Builtin(Builtin::PlanePos | Builtin::Lane))
        )
    })
}

/// Ample memory for preparing a kernel and planning it.
pub(crate) fn room_to_prepare(kernel: &Kernel) -> u64 {
    expand::expanded_size(kernel) as u64 * (1 << 10)
}
