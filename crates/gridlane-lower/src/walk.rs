//! Small questions about instructions, and small pieces to build, that several passes share.

use gridlane_ir::{Exit, Inst, Loc, Op, Region, Value, Values};

/// An instruction and all those inside it.
pub fn with_inner(inst: &Inst) -> impl Iterator<Item = &Inst> {
    std::iter::once(inst).chain(inst.op.regions().flat_map(Region::walk))
}

/// Whether this is a branch with a break out of the loop or scope around it.
pub fn may_break(inst: &Inst) -> bool {
    let breaks =
        |arm: &Region| matches!(arm.exit, Exit::Break(..)) || arm.insts.iter().any(may_break);
    matches!(inst.op, Op::If { .. }) && inst.op.regions().any(breaks)
}

/// An `If` that has no results and does nothing unless `cond` holds.
pub(crate) fn when(kernel: &mut gridlane_ir::Kernel, cond: Value, then: Region, loc: Loc) -> Inst {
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
