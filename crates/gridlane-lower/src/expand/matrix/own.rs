//! Operations on a fragment as what each unit does with its own elements.

use gridlane_ir::{
    BinaryOp, Builder, CompareOp, FragmentOp, FragmentType, Inst, Kernel, Memory, Op, PlaneOp,
    Space, Tile, Ty, Value, Values,
};

use super::layout::{Layout, Position};
use super::{flat, repeat, split};

/// A unit with up to so many elements of a fragment has them in registers.
const MOST_UNROLLED: u32 = 32;

/// A unit's elements of one fragment.
#[derive(Clone, Copy)]
pub(super) struct Own {
    /// The fragment itself in [`Layout::Blocks`], and otherwise a local array of [`wide`] numbers.
    memory: Memory,
    pub(super) of: FragmentType,
    pub(super) layout: Layout,
}

/// The type that products are made in.
const fn wide(ty: Ty) -> Ty {
    if ty.is_float() { Ty::F32 } else { Ty::I32 }
}

/// Gives each `wanted` fragment an array that lasts for the whole kernel. They are listed by memory.
pub(super) fn declare(
    mut kernel: Kernel,
    layout: Layout,
    wanted: impl Fn(Memory) -> bool,
) -> (Kernel, Vec<Option<Own>>) {
    let spaces = Vec::from_iter(kernel.memories().map(|(memory, info)| (memory, info.space)));
    let array = |(memory, space)| match space {
        Space::Fragment(of) if wanted(memory) => {
            let (ty, len) = (wide(of.ty), layout.share(of));
            Some(Own::new(
                kernel.new_memory("fragment", Space::Local { ty, len }),
                of,
                layout,
            ))
        }
        _ => None,
    };
    let arrays = Vec::from_iter(spaces.into_iter().map(array));
    if let Some(loc) = kernel.body.insts.first().map(|inst| inst.loc) {
        let declare = |own: &Own| Inst {
            op: Op::Declare(own.memory),
            results: Values::new(),
            loc,
        };
        kernel
            .body
            .insts
            .splice(0..0, arrays.iter().flatten().map(declare));
    }
    (kernel, arrays)
}

/// Builds an operation, and gives its result.
pub(super) fn lower(
    builder: &mut Builder,
    op: FragmentOp,
    own: impl Fn(Memory) -> Own,
) -> Option<Value> {
    match op {
        FragmentOp::Fill { fragment, value } => own(fragment).set_each(builder, |_, _| value),
        FragmentOp::Copy { to, from } => {
            own(to).set_each(builder, |builder, nth| own(from).held(builder, nth))
        }
        FragmentOp::Load { fragment, tile } => own(fragment).set_each(builder, |builder, nth| {
            let index = own(fragment).index(builder, tile, nth);
            builder.load(tile.memory, index, own(fragment).of.ty)
        }),
        FragmentOp::Store { fragment, tile } => own(fragment).each(builder, |builder, nth| {
            let (index, value) = (
                own(fragment).index(builder, tile, nth),
                own(fragment).get(builder, nth),
            );
            builder.store(tile.memory, index, value);
        }),
        FragmentOp::MultiplyAdd {
            sums,
            left,
            right,
            tf32,
        } => {
            multiply_add(builder, [sums, left, right].map(own), tf32);
        }
        FragmentOp::Set {
            fragment,
            nth,
            value,
        } => own(fragment).set(builder, nth, value),
        FragmentOp::Get { fragment, nth } => return Some(own(fragment).get(builder, nth)),
        FragmentOp::Row { fragment, nth } | FragmentOp::Column { fragment, nth } => {
            let (own, axis) = (
                own(fragment),
                usize::from(matches!(op, FragmentOp::Column { .. })),
            );
            let Position {
                of_lane,
                of_element,
            } = own.layout.position(builder, own.of, nth);
            return Some(builder.binary(BinaryOp::Add, of_lane[axis], of_element[axis]));
        }
    }
    None
}

impl Own {
    pub(super) const fn new(memory: Memory, of: FragmentType, layout: Layout) -> Self {
        Self { memory, of, layout }
    }

    /// One that lasts to the end of the region being built.
    pub(super) fn temporary(builder: &mut Builder, of: FragmentType, layout: Layout) -> Self {
        Self::new(
            builder.local("fragment", wide(of.ty), layout.share(of).into()),
            of,
            layout,
        )
    }

    const fn unrolls(self) -> bool {
        matches!(self.layout, Layout::Blocks) || self.layout.share(self.of) <= MOST_UNROLLED
    }

    fn each(self, builder: &mut Builder, body: impl FnMut(&mut Builder, Value)) {
        repeat(builder, self.layout.share(self.of), self.unrolls(), body);
    }

    fn set_each(
        self,
        builder: &mut Builder,
        mut element: impl FnMut(&mut Builder, Value) -> Value,
    ) {
        self.each(builder, |builder, nth| {
            let value = element(builder, nth);
            self.set(builder, nth, value);
        });
    }

    /// An element, in the type that it is held in.
    fn held(self, builder: &mut Builder, nth: Value) -> Value {
        match self.layout {
            Layout::Blocks => builder.element(self.memory, nth),
            Layout::Grid { .. } => builder.load(self.memory, nth, wide(self.of.ty)),
        }
    }

    pub(super) fn get(self, builder: &mut Builder, nth: Value) -> Value {
        let held = self.held(builder, nth);
        builder.cast(held, self.of.ty)
    }

    pub(super) fn set(self, builder: &mut Builder, nth: Value, value: Value) {
        let fragment = self.memory;
        match self.layout {
            Layout::Blocks => builder.on_fragments(FragmentOp::Set {
                fragment,
                nth,
                value,
            }),
            Layout::Grid { .. } => {
                let value = builder.cast(value, wide(self.of.ty));
                builder.store(fragment, nth, value);
            }
        }
    }

    /// Where an element lies in a tile. The constant is added last, so that neighbours show as such.
    pub(super) fn index(self, builder: &mut Builder, tile: Tile, nth: Value) -> Value {
        let Position {
            of_lane,
            of_element,
        } = self.layout.position(builder, self.of, nth);
        [of_lane, of_element]
            .into_iter()
            .fold(tile.index, |index, [row, column]| {
                let (line, along) = if tile.by_columns {
                    (column, row)
                } else {
                    (row, column)
                };
                let skipped = builder.binary(BinaryOp::Mul, line, tile.stride);
                let start = builder.binary(BinaryOp::Add, index, skipped);
                builder.binary(BinaryOp::Add, start, along)
            })
    }
}

/// For each step of the depth, a unit fetches the factors of its rows and its columns from the lanes that hold them.
fn multiply_add(builder: &mut Builder, [sums, left, right]: [Own; 3], tf32: bool) {
    let Layout::Grid { down, across } = sums.layout else {
        unreachable!("a target with this layout multiplies by itself");
    };
    let (depth, ty) = (left.of.columns, wide(sums.of.ty));
    let (rows, columns) = (sums.of.rows / down, sums.of.columns / across);
    let [own_row, own_column] = Layout::lane(builder, down, across);
    let fetch = |builder: &mut Builder, from: Own, nth: Value, lane: Option<Value>| {
        let mut value = from.held(builder, nth);
        if let Some(lane) = lane {
            value = builder.plane(PlaneOp::Shuffle { value, lane });
        }
        if tf32 { to_tf32(builder, value) } else { value }
    };
    repeat(builder, depth, false, |builder, step| {
        let ([left_slot, left_lane], [right_slot, right_lane]) =
            (split(builder, step, across), split(builder, step, down));
        let left_lane = (across > 1).then(|| flat(builder, own_row, across, left_lane));
        let right_lane = (down > 1).then(|| flat(builder, right_lane, across, own_column));
        let (factors, is_narrow) = (
            builder.local("factors", ty, columns.into()),
            columns <= MOST_UNROLLED,
        );
        repeat(builder, columns, is_narrow, |builder, column| {
            let nth = flat(builder, right_slot, columns, column);
            let factor = fetch(builder, right, nth, right_lane);
            builder.store(factors, column, factor);
        });
        repeat(builder, rows, sums.unrolls(), |builder, row| {
            let nth = flat(builder, row, depth / across, left_slot);
            let factor = fetch(builder, left, nth, left_lane);
            repeat(builder, columns, is_narrow, |builder, column| {
                let (nth, other) = (
                    flat(builder, row, columns, column),
                    builder.load(factors, column, ty),
                );
                let (before, term) = (
                    sums.held(builder, nth),
                    builder.binary(BinaryOp::Mul, factor, other),
                );
                let sum = builder.binary(BinaryOp::Add, before, term);
                sums.set(builder, nth, sum);
            });
        });
    });
}

fn to_tf32(builder: &mut Builder, value: Value) -> Value {
    let bits = builder.bitcast(value, Ty::U32);
    let [half, kept] = [0x1000, !0x1fff].map(|bits| builder.constant(Ty::U32, bits));
    let raised = builder.binary(BinaryOp::Add, bits, half);
    let rounded = builder.binary(BinaryOp::And, raised, kept);
    let (is_nan, rounded) = (
        builder.compare(CompareOp::Ne, value, value),
        builder.bitcast(rounded, Ty::F32),
    );
    builder.select(is_nan, value, rounded)
}
