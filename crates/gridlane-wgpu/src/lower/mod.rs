//! What is decided about a kernel, and done to it, before any text is written.

mod exits;
mod faults;
mod fences;
mod flatten;
mod ranges;
mod risks;
mod widths;

pub(crate) use exits::leaves_after_reading;
pub(crate) use faults::{Signals, contain_faults};
pub(crate) use fences::barriers_that_order_buffers;
pub(crate) use flatten::flatten_deep_branches;
pub(crate) use ranges::{Sizes, assess};
pub(crate) use risks::Risks;
pub(crate) use widths::Widths;

use gridlane_ir::{Exit, Inst, Loc, Op, Region, Ty, Value, Values};

/// Whether this is one of the 64-bit integer types.
pub(crate) fn is_long(ty: Ty) -> bool {
    ty.is_int() && ty.bytes() == 8
}

/// An instruction and all those inside it.
fn with_inner(inst: &Inst) -> impl Iterator<Item = &Inst> {
    std::iter::once(inst).chain(inst.op.regions().flat_map(Region::walk))
}

/// Whether this is a branch with a break out of the loop or scope around it.
fn may_break(inst: &Inst) -> bool {
    let breaks =
        |arm: &Region| matches!(arm.exit, Exit::Break(..)) || arm.insts.iter().any(may_break);
    matches!(inst.op, Op::If { .. }) && inst.op.regions().any(breaks)
}

/// An `If` that has no results and does nothing unless `cond` holds.
fn when(kernel: &mut gridlane_ir::Kernel, cond: Value, then: Region, loc: Loc) -> Inst {
    let (label, then, otherwise) = (kernel.new_label(), Box::new(then), Box::default());
    Inst {
        op: Op::If {
            label,
            cond,
            then,
            otherwise,
        },
        results: Values::new(),
        loc,
    }
}
