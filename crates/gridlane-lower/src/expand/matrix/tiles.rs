//! Fragments as square tiles that only load, store and multiply, as cooperative matrices do.
//!
//! Such a tile moves only to and from aligned shared memory. Whatever else is asked of it goes by way of
//! the units' own elements, through a *stage*: one tile of shared memory for each plane. That takes the
//! whole cube's barrier, since a subgroup's does not order shared memory on Vulkan.

use gridlane_ir::{
    BinaryOp, Builder, Builtin, FragmentOp, FragmentType, Kernel, KernelError, Memory, Op, Role,
    Space, Tile, Ty, Value, analysis, passes,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::Layout;
use super::own::{self, Own};
use super::{aligned_tiles, by};
use crate::TileUnit;

/// `None` if the kernel asks for more than the unit offers, or if the stages do not fit or only some planes reach one.
pub(super) fn fit(
    kernel: &Kernel,
    unit: TileUnit,
    plane_dim: u32,
) -> Result<Option<Kernel>, KernelError> {
    let (mut opened, mut multiplies) = (FxHashSet::default(), false);
    for inst in kernel.body.walk() {
        match inst.op {
            Op::Fragment(FragmentOp::MultiplyAdd { left, tf32, .. }) => {
                let ty = kernel.fragment_type(left).ty;
                if tf32 || !(ty == Ty::F16 && unit.f16 || ty == Ty::F32 && unit.f32) {
                    return Ok(None);
                }
                multiplies = true;
            }
            Op::Fragment(
                FragmentOp::Get { fragment, .. }
                | FragmentOp::Set { fragment, .. }
                | FragmentOp::Row { fragment, .. }
                | FragmentOp::Column { fragment, .. },
            ) => drop(opened.insert(fragment)),
            _ => {}
        }
    }
    let suits = |space| match space {
        Space::Fragment(of) => {
            (of.rows | of.columns).is_multiple_of(unit.side)
                && (of.ty == Ty::F16 && unit.f16
                    || of.ty == Ty::F32 && (unit.f32 || of.role == Role::Sums))
        }
        _ => true,
    };
    if !multiplies || !kernel.memories().all(|(_, info)| suits(info.space)) {
        return Ok(None);
    }

    let layout = Layout::grid(kernel, plane_dim, unit.side);
    let (declared, arrays) =
        own::declare(kernel.clone(), layout, |memory| opened.contains(&memory));
    let mut tiler = Tiler {
        side: unit.side,
        planes: kernel.units() / plane_dim,
        layout,
        aligned: aligned_tiles(kernel),
        arrays,
        tiles: FxHashMap::default(),
        stages: FxHashMap::default(),
    };
    let mut tiled = declared.replace(|builder, inst| match inst.op {
        Op::Fragment(op) => Some(tiler.lower(builder, op)),
        _ => None,
    })?;
    passes::optimise(&mut tiled);
    if analysis::settle_barriers(&mut tiled).is_err() {
        return Ok(None);
    }
    let padding = 16
        * tiled
            .memories()
            .filter(|(_, it)| matches!(it.space, Space::Shared { .. }))
            .count();
    Ok((tiled.shared_bytes() + padding as u64 <= unit.shared_bytes).then_some(tiled))
}

struct Tiler {
    side: u32,
    planes: u32,
    layout: Layout,
    aligned: FxHashSet<Tile>,
    /// By memory, for the fragments whose elements the kernel reaches.
    arrays: Vec<Option<Own>>,
    /// Row by row. A fragment that has an array has these only while it is multiplied.
    tiles: FxHashMap<Memory, Vec<Memory>>,
    stages: FxHashMap<Ty, Memory>,
}

impl Tiler {
    fn tiles(&mut self, builder: &mut Builder, fragment: Memory) -> Vec<Memory> {
        let (of, side) = (builder.fragment_type(fragment), self.side);
        let one = FragmentType {
            rows: side,
            columns: side,
            ..of
        };
        let make =
            || Vec::from_iter((0..of.elements() / one.elements()).map(|_| builder.fragment(one)));
        self.tiles.entry(fragment).or_insert_with(make).clone()
    }

    fn lower(&mut self, builder: &mut Builder, op: FragmentOp) -> Option<Value> {
        let array = |memory: Memory| self.arrays[memory.index()];
        match op {
            FragmentOp::MultiplyAdd {
                sums, left, right, ..
            } => self.multiply_add(builder, [sums, left, right]),
            FragmentOp::Copy { to, from } => match (array(to), array(from)) {
                (Some(_), Some(_)) => return self.on_arrays(builder, op),
                (Some(own), None) => self.exchange(builder, from, own, false),
                (None, Some(own)) => self.exchange(builder, to, own, true),
                (None, None) => {
                    for (to, from) in self
                        .tiles(builder, to)
                        .into_iter()
                        .zip(self.tiles(builder, from))
                    {
                        builder.on_fragments(FragmentOp::Copy { to, from });
                    }
                }
            },
            FragmentOp::Fill { fragment, .. }
            | FragmentOp::Load { fragment, .. }
            | FragmentOp::Store { fragment, .. }
                if array(fragment).is_none() =>
            {
                self.on_tiles(builder, op, fragment)
            }
            _ => return self.on_arrays(builder, op),
        }
        None
    }

    fn on_arrays(&self, builder: &mut Builder, op: FragmentOp) -> Option<Value> {
        own::lower(builder, op, |memory| {
            self.arrays[memory.index()].expect("it was opened")
        })
    }

    /// A fill, a load or a store.
    fn on_tiles(&mut self, builder: &mut Builder, op: FragmentOp, whole: Memory) {
        let of = builder.fragment_type(whole);
        let is_direct = match op {
            FragmentOp::Fill { value, .. } => builder.as_const(value) == Some(0),
            FragmentOp::Load { tile, .. } | FragmentOp::Store { tile, .. } => {
                self.aligned.contains(&tile)
            }
            _ => false,
        };
        if !is_direct {
            let (own, stores) = (
                Own::temporary(builder, of, self.layout),
                matches!(op, FragmentOp::Store { .. }),
            );
            if stores {
                self.exchange(builder, whole, own, false);
            }
            own::lower(builder, op, |_| own);
            if !stores {
                self.exchange(builder, whole, own, true);
            }
            return;
        }
        for (nth, fragment) in (0..).zip(self.tiles(builder, whole)) {
            let [row, column] = [
                nth / (of.columns / self.side),
                nth % (of.columns / self.side),
            ];
            let mut part = |tile: Tile| {
                let (line, along) = if tile.by_columns {
                    (column, row)
                } else {
                    (row, column)
                };
                let skipped = by(builder, BinaryOp::Mul, tile.stride, line * self.side);
                let start = builder.binary(BinaryOp::Add, tile.index, skipped);
                Tile {
                    index: by(builder, BinaryOp::Add, start, along * self.side),
                    ..tile
                }
            };
            let op = match op {
                FragmentOp::Fill { value, .. } => FragmentOp::Fill { fragment, value },
                FragmentOp::Load { tile, .. } => FragmentOp::Load {
                    fragment,
                    tile: part(tile),
                },
                FragmentOp::Store { tile, .. } => FragmentOp::Store {
                    fragment,
                    tile: part(tile),
                },
                other => other,
            };
            builder.on_fragments(op);
        }
    }

    /// Moves a fragment's elements into its tiles, or out of them.
    fn exchange(&mut self, builder: &mut Builder, whole: Memory, own: Own, inwards: bool) {
        let (Layout::Grid { down, across }, of, side) = (self.layout, own.of, self.side) else {
            unreachable!("`fit` chose a grid");
        };
        let make = || builder.shared("stage", of.ty, (self.planes * side * side).into());
        let (memory, plane) = (
            *self.stages.entry(of.ty).or_insert_with(make),
            builder.builtin(Builtin::PlanePos),
        );
        let (index, stride) = (
            by(builder, BinaryOp::Mul, plane, side * side),
            builder.usize(side.into()),
        );
        let tile = Tile {
            memory,
            index,
            stride,
            by_columns: false,
        };
        let mut staged = own;
        (staged.of.rows, staged.of.columns) = (side, side);
        let ([rows, columns], tiles_across) = ([side / down, side / across], of.columns / side);

        for (place, fragment) in (0..).zip(self.tiles(builder, whole)) {
            if !inwards {
                builder.on_fragments(FragmentOp::Store { fragment, tile });
                builder.barrier();
            }
            for within in 0..rows * columns {
                let row = place / tiles_across * rows + within / columns;
                let column = place % tiles_across * columns + within % columns;
                let [nth, within] = [row * tiles_across * columns + column, within]
                    .map(|it| builder.usize(it.into()));
                let index = staged.index(builder, tile, within);
                if inwards {
                    let value = own.get(builder, nth);
                    builder.store(memory, index, value);
                } else {
                    let value = builder.load(memory, index, of.ty);
                    own.set(builder, nth, value);
                }
            }
            if inwards {
                builder.barrier();
                builder.on_fragments(FragmentOp::Load { fragment, tile });
            }
            builder.barrier();
        }
    }

    fn multiply_add(&mut self, builder: &mut Builder, operands: [Memory; 3]) {
        for memory in operands {
            if let Some(own) = self.arrays[memory.index()] {
                self.exchange(builder, memory, own, true);
            }
        }
        let [across, depth, _] =
            operands.map(|it| (builder.fragment_type(it).columns / self.side) as usize);
        let [sums, left, right] = operands.map(|it| self.tiles(builder, it));
        for step in 0..depth {
            for (nth, &sums) in sums.iter().enumerate() {
                let (left, right) = (
                    left[nth / across * depth + step],
                    right[step * across + nth % across],
                );
                builder.on_fragments(FragmentOp::MultiplyAdd {
                    sums,
                    left,
                    right,
                    tf32: false,
                });
            }
        }
        if let Some(own) = self.arrays[operands[0].index()] {
            self.exchange(builder, operands[0], own, false);
        }
    }
}
