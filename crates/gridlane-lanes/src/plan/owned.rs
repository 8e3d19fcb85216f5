//! Finds buffers in which each unit can write only an element of its own.
//!
//! A masked store is slow on some processors. Reading the line, blending and writing it all back is
//! fast, but it would undo what another thread wrote meanwhile to an inactive lane's element. That
//! cannot happen if every store to the buffer is at one index, which is a different number for each
//! unit. Here we find an index that is a sum of the unit's positions, each times a factor that is the
//! same for the whole launch. The kernel then tests on entry that the factors keep all units apart.

use gridlane_ir::{BinaryOp, Builtin, Expr, Inst, Memory, Op, Space, Value};
use rustc_hash::FxHashMap;

use super::Facts;

/// The most operations in such an index, counting those that are shared each time.
const MOST_STEPS: u32 = 64;

/// The buffers that gain from it, each with its one index.
pub(crate) fn owned_buffers(facts: &Facts<'_>) -> Vec<(Memory, Value)> {
    let (kernel, layout) = (facts.kernel, facts.layout);
    // A lane with no unit would have the index of some other unit.
    if facts.machine.mask_registers || !layout.row_len.is_multiple_of(layout.width) {
        return Vec::new();
    }
    let mut found = FxHashMap::<Memory, Option<&Inst>>::default();
    let index_of = |store: &Inst| store.op.operands()[0];
    for inst in kernel.body.walk() {
        if let Some((memory, index, how)) = inst.op.access()
            && how.writes
        {
            let first = found.entry(memory).or_insert(Some(inst));
            *first = first.filter(|&first| {
                !how.atomic
                    && facts.accessed(first).bytes() == facts.accessed(inst).bytes()
                    && are_alike(facts, [index_of(first), index], &mut MOST_STEPS.clone())
            });
        }
    }
    let mut owned = Vec::new();
    for inst in kernel
        .body
        .walk()
        .filter(|inst| facts.branches_on_data(inst))
    {
        for store in inst.op.regions().flat_map(|arm| &arm.insts) {
            if let Op::Store { memory, index, .. } = store.op
                && matches!(kernel[memory].space, Space::Buffer { .. })
                && facts.shape(index).stride() == Some(1)
                && found.remove(&memory).flatten().is_some()
                && depends_on_unit(facts, index, &mut MOST_STEPS.clone()).is_some()
            {
                owned.push((memory, index));
            }
        }
    }
    owned
}

/// Whether two values are computed in the same way from the same values.
fn are_alike(facts: &Facts<'_>, [a, b]: [Value; 2], steps: &mut u32) -> bool {
    *steps = steps.saturating_sub(1);
    let (Some(x), Some(y), 1..) = (facts.definition(a), facts.definition(b), *steps) else {
        return a == b;
    };
    facts.kernel.ty(a) == facts.kernel.ty(b)
        && x.map(|_| a) == y.map(|_| a)
        && (x.operands().zip(y.operands())).all(|pair| are_alike(facts, pair.into(), steps))
}

/// `None` unless the value is such a sum modulo 2³², which casts between 32 and 64 bits all keep.
fn depends_on_unit(facts: &Facts<'_>, value: Value, steps: &mut u32) -> Option<bool> {
    use BinaryOp::{Add, Mul, Shl, Sub};
    *steps = steps.checked_sub(1)?;
    let (kernel, ty) = (facts.kernel, facts.kernel.ty(value));
    if !ty.is_int() || ty.bits() < 32 {
        return None;
    } else if kernel.as_const(value).is_some() {
        return Some(false);
    }
    let expr = facts.definition(value)?;
    let parts = expr.operands().map(|it| depends_on_unit(facts, it, steps));
    match (expr, &parts.collect::<Option<Vec<_>>>()?[..]) {
        (Expr::Builtin(Builtin::UnitIndex | Builtin::UnitPos(_) | Builtin::CubePos(_)), _) => {
            Some(true)
        }
        (Expr::Builtin(Builtin::CubeCount(_)) | Expr::Scalar(_) | Expr::BufferLen(_), _)
        | (Expr::Cast(_), [false])
        | (Expr::Binary(..), [false, false]) => Some(false),
        (Expr::Cast(_) | Expr::Binary(Add | Sub, ..), _)
        | (Expr::Binary(Mul, ..), [true, false] | [false, true]) => Some(true),
        (Expr::Binary(Shl, _, by), _) => kernel.as_const(by).map(|_| true),
        _ => None,
    }
}
