//! Where each of a kernel's memories is kept.

use gridlane_ir::{AtomicOp, BinaryOp, Inst, Op, Region, Space, Ty};

use super::Facts;

/// The most elements of a buffer that a run keeps private sums for.
const LONGEST_TALLY: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Unused,
    Buffer,
    /// A buffer that the kernel only adds to, at small indices, and never reads. A run sums in
    /// scratch memory and adds the sums at its end, so that cores do not fight over the lines.
    Tally {
        ty: Ty,
        len: u32,
    },
    Table,
    Shared {
        ty: Ty,
        len: u32,
    },
    /// Element `i` of lane `l` is at `i * width + l`. If it lives across a barrier, each plane
    /// has a copy.
    Local {
        ty: Ty,
        len: u32,
        each_plane: bool,
    },
}

pub(crate) fn places(facts: &Facts<'_>) -> Vec<Place> {
    let kernel = facts.kernel;
    let mut places: Vec<Place> = kernel
        .memories()
        .map(|(_, info)| match info.space {
            _ if !info.access.is_used() => Place::Unused,
            Space::Buffer { .. } if info.access.atomic => Place::Tally {
                ty: Ty::Bool,
                len: 0,
            },
            Space::Buffer { .. } => Place::Buffer,
            Space::Table { .. } => Place::Table,
            Space::Fragment(_) => unreachable!("the lowering leaves no fragment"),
            Space::Shared { ty, len } => Place::Shared { ty, len },
            Space::Local { ty, len } => Place::Local {
                ty,
                len,
                each_plane: false,
            },
        })
        .collect();
    for inst in kernel.body.walk() {
        let Some((memory, index, _)) = inst.op.access() else {
            continue;
        };
        let Place::Tally { ty, len } = places[memory.index()] else {
            continue;
        };
        let last = facts.range(index).hi;
        places[memory.index()] = match inst.op {
            Op::Atomic {
                op: AtomicOp::Update(BinaryOp::Add | BinaryOp::Sub, value),
                ..
            } if last < LONGEST_TALLY
                && kernel.ty(value).is_int()
                && (len == 0 || kernel.ty(value) == ty)
                && !facts.is_used(inst.results[0]) =>
            {
                Place::Tally {
                    ty: kernel.ty(value),
                    len: len.max(last as u32 + 1),
                }
            }
            _ => Place::Buffer,
        };
    }
    if kernel.body.walk().any(|inst| inst.op.is_barrier()) {
        for inst in steered_instructions(facts, &kernel.body) {
            if let Op::Declare(memory) = inst.op
                && let Place::Local { each_plane, .. } = &mut places[memory.index()]
            {
                *each_plane = true;
            }
        }
    }
    places
}

/// The instructions directly inside the regions that the cube steers.
fn steered_instructions<'k>(facts: &Facts<'k>, body: &'k Region) -> Vec<&'k Inst> {
    let (mut found, mut pending) = (Vec::new(), vec![body]);
    while let Some(region) = pending.pop() {
        found.extend(&region.insts);
        let steered = region.insts.iter().filter(|inst| facts.is_steered(inst));
        pending.extend(steered.flat_map(|inst| inst.op.regions()));
    }
    found
}
