//! Finds the barriers that must order buffers as well as shared memory, which costs more.

use gridlane_ir::{Inst, Kernel, Op, Region, Space};

use crate::with_inner;

/// For each barrier, in the order of [`Region::walk`]: whether a buffer that the kernel writes may
/// be accessed on both sides of it, with no other such barrier between.
pub fn barriers_that_order_buffers(kernel: &Kernel) -> Vec<bool> {
    let mut found = Vec::new();
    if kernel.body.walk().any(|inst| inst.op.is_barrier()) {
        visit(kernel, &kernel.body, 0, 0, &mut found);
    }
    found
}

/// A set of written buffers. Buffers may share a bit, which only adds barriers.
type Buffers = u64;

fn accessed(kernel: &Kernel, inst: &Inst) -> Buffers {
    let memories = with_inner(inst).filter_map(|inst| Some(&kernel[inst.op.access()?.0]));
    memories.fold(0, |set, info| match info.space {
        Space::Buffer { binding, .. } if info.access.writes => set | 1 << (binding % 64),
        _ => set,
    })
}

fn visit(
    kernel: &Kernel,
    region: &Region,
    mut before: Buffers,
    after: Buffers,
    found: &mut Vec<bool>,
) {
    let own: Vec<Buffers> = region
        .insts
        .iter()
        .map(|inst| accessed(kernel, inst))
        .collect();
    let mut later = vec![after; own.len() + 1];
    for at in (0..own.len()).rev() {
        later[at] = later[at + 1] | own[at];
    }
    for (at, inst) in region.insts.iter().enumerate() {
        if inst.op.is_barrier() {
            let orders = before & later[at] != 0;
            found.push(orders);
            before = if orders { 0 } else { before };
        }
        let around = if matches!(inst.op, Op::Loop { .. }) {
            own[at]
        } else {
            0
        };
        for inner in inst.op.regions() {
            visit(
                kernel,
                inner,
                before | around,
                later[at + 1] | around,
                found,
            );
        }
        before |= own[at];
    }
}
