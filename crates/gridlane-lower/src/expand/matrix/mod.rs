//! Fits fragments and asynchronous copies to a target.
//!
//! A fragment is held in one of three ways: by the target itself, as the target's square tiles, or as a
//! local array of each unit's own elements.

mod layout;
mod own;
mod tiles;

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{
    BinaryOp, Builder, Builtin, CompareOp, CopyOp, Expr, FragmentOp, Inst, Kernel, KernelError,
    Memory, Op, Role, Space, Tile, Ty, Value,
};

use crate::{Capabilities, Matrices};
use layout::Layout;
use own::Own;

/// The rows that a matrix unit loads start on multiples of so many bytes.
const ROW_ALIGNMENT: u32 = 16;

/// Whether [`fit`] has anything to do.
pub(super) fn is_needed(kernel: &Kernel, target: &Capabilities) -> bool {
    kernel.body.walk().any(|inst| match inst.op {
        Op::Copy(_) => !target.copies_ahead,
        _ => matches!(inst.op, Op::Fragment(_)),
    })
}

/// Follow it with [`optimise`](gridlane_ir::passes::optimise).
pub(super) fn fit(kernel: Kernel, target: &Capabilities) -> Result<Kernel, KernelError> {
    let plane_dim = target.plane_dim;
    let kernel = kernel.replace(|builder, inst| match inst.op {
        Op::Pure(Expr::Builtin(Builtin::PlaneDim)) => Some(Some(builder.usize(plane_dim.into()))),
        Op::Copy(op) if !target.copies_ahead => {
            copy_at_once(builder, op);
            Some(None)
        }
        _ => None,
    })?;
    match target.matrices {
        Matrices::Registers => return in_registers(kernel),
        Matrices::Tiles(offer) => {
            if let Some(tiled) = tiles::fit(&kernel, offer, plane_dim)? {
                return Ok(tiled);
            }
        }
        Matrices::Plain => {}
    }
    let layout = Layout::grid(&kernel, plane_dim, plane_dim);
    let (kernel, arrays) = own::declare(kernel, layout, |_| true);
    kernel.replace(|builder, inst| {
        let Op::Fragment(op) = inst.op else {
            return None;
        };
        let own = |memory: Memory| arrays[memory.index()].expect("each fragment has an array");
        Some(own::lower(builder, op, own))
    })
}

fn copy_at_once(builder: &mut Builder, op: CopyOp) {
    let CopyOp::Start {
        to,
        to_index,
        from,
        from_index,
        len,
    } = op
    else {
        return;
    };
    let Space::Shared { ty, .. } = builder.space(to) else {
        unreachable!("the verifier checks that this is a shared array");
    };
    // All the loads come first, so that a driver can make them as one.
    let load = |nth| {
        let index = by(builder, BinaryOp::Add, from_index, nth);
        builder.load(from, index, ty)
    };
    for (nth, value) in (0..).zip(Vec::from_iter((0..len).map(load))) {
        let index = by(builder, BinaryOp::Add, to_index, nth);
        builder.store(to, index, value);
    }
}

/// Leaves the target what its instructions can do, and moves all else element by element.
fn in_registers(kernel: Kernel) -> Result<Kernel, KernelError> {
    let aligned = aligned_tiles(&kernel);
    kernel.replace(|builder, inst| {
        let Op::Fragment(op) = inst.op else {
            return None;
        };
        let fragment = match op {
            FragmentOp::Load { fragment, tile } if aligned.contains(&tile) => {
                let of = builder.fragment_type(fragment);
                let is_along_depth = tile.by_columns == (of.role == Role::Right);
                (of.role == Role::Sums || !is_along_depth && !of.ty.is_half())
                    .then_some(fragment)?
            }
            FragmentOp::Load { fragment, .. }
            | FragmentOp::Store { fragment, .. }
            | FragmentOp::Row { fragment, .. }
            | FragmentOp::Column { fragment, .. } => fragment,
            _ => return None,
        };
        let own = Own::new(fragment, builder.fragment_type(fragment), Layout::Blocks);
        Some(own::lower(builder, op, |_| own))
    })
}

/// The tiles in shared memory whose every row is sure to start on [`ROW_ALIGNMENT`].
fn aligned_tiles(kernel: &Kernel) -> rustc_hash::FxHashSet<Tile> {
    let definitions = Definitions::of(kernel);
    let tile_of = |inst: &Inst| match inst.op {
        Op::Fragment(FragmentOp::Load { tile, .. } | FragmentOp::Store { tile, .. }) => Some(tile),
        _ => None,
    };
    let is_aligned = |tile: &Tile| match kernel[tile.memory].space {
        Space::Shared { ty, .. } if !kernel[tile.memory].access.atomic => [tile.index, tile.stride]
            .iter()
            .all(|&it| definitions.is_multiple_of(kernel, it, (ROW_ALIGNMENT / ty.bytes()).into())),
        _ => false,
    };
    kernel
        .body
        .walk()
        .filter_map(tile_of)
        .filter(is_aligned)
        .collect()
}

/// `value op number`, on a `Usize`.
fn by(builder: &mut Builder, op: BinaryOp, value: Value, number: u32) -> Value {
    let number = builder.usize(number.into());
    builder.binary(op, value, number)
}

/// `count * size + rest`.
fn flat(builder: &mut Builder, count: Value, size: u32, rest: Value) -> Value {
    let first = by(builder, BinaryOp::Mul, count, size);
    builder.binary(BinaryOp::Add, first, rest)
}

/// The quotient and the remainder.
fn split(builder: &mut Builder, value: Value, size: u32) -> [Value; 2] {
    [BinaryOp::Div, BinaryOp::Rem].map(|op| by(builder, op, value, size))
}

/// Builds `body` for each of `0..count`, or once in a loop.
fn repeat(
    builder: &mut Builder,
    count: u32,
    unrolls: bool,
    mut body: impl FnMut(&mut Builder, Value),
) {
    if unrolls {
        for nth in 0..count {
            let nth = builder.usize(nth.into());
            body(builder, nth);
        }
        return;
    }
    let (zero, count) = (builder.constant(Ty::Usize, 0), builder.usize(count.into()));
    let (counter, label) = (builder.variable_from(zero), builder.begin_loop());
    let nth = builder.get(counter);
    let is_done = builder.compare(CompareOp::Ge, nth, count);
    builder.break_if(is_done, label);
    body(builder, nth);
    let next = by(builder, BinaryOp::Add, nth, 1);
    builder.set(counter, next);
    builder.end_loop();
}
