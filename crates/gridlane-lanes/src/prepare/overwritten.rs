//! Drops stores to shared memory that nothing can read, such as the zeros that a shader's arrays start with.

use gridlane_ir::{AtomicOp, Kernel, Memory, Op, Region, Space, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Only in the kernel's outermost region, which every unit runs once. Says whether there were any.
pub(super) fn drop_overwritten(kernel: &mut Kernel) -> bool {
    // By memory, the indices that are written further on, with no read before that or until the barrier after it.
    let mut overwritten = FxHashMap::<Memory, FxHashSet<Value>>::default();
    let mut read_before_barrier = FxHashSet::default();
    let mut is_dead = Vec::new();
    for inst in kernel.body.insts.iter().rev() {
        is_dead.push(match inst.op {
            Op::Store { memory, index, .. }
            | Op::Atomic {
                memory,
                index,
                op: AtomicOp::Store(_),
            } => {
                matches!(kernel[memory].space, Space::Shared { .. })
                    && !read_before_barrier.contains(&memory)
                    && !overwritten.entry(memory).or_default().insert(index)
            }
            _ => false,
        });
        if inst.op == Op::Barrier {
            read_before_barrier.clear();
        }
        let all = inst.op.regions().flat_map(Region::walk).chain([inst]);
        for (memory, _) in all
            .flat_map(|it| it.op.touched())
            .filter(|(_, how)| how.reads)
        {
            overwritten.remove(&memory);
            read_before_barrier.insert(memory);
        }
    }
    let has_any = is_dead.contains(&true);
    kernel.body.insts.retain(|_| is_dead.pop() == Some(false));
    has_any
}
