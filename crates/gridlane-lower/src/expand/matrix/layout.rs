//! Which unit of a plane holds which element of a fragment.

use gridlane_ir::{BinaryOp, Builder, Builtin, FragmentType, Kernel, Role, Space, Value};

use super::{by, flat, split};

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// The plane is a grid of `down` by `across` lanes, which repeats over the fragment.
    Grid { down: u32, across: u32 },
    /// NVIDIA's, for 32 lanes. Four lanes share a line of a block of 8 lines, each with 4 bytes of a factor or
    /// two sums. A line is a row, but for the right factor a column. Blocks are counted along the lines first.
    Blocks,
}

/// A row and a column, each as a sum of two parts.
pub(super) struct Position {
    /// What depends on the lane,
    pub(super) of_lane: [Value; 2],
    /// and what depends on which of its elements it is.
    pub(super) of_element: [Value; 2],
}

impl Layout {
    /// The grid with the longest rows, of at most `widest`, that suits all of a kernel's fragments.
    pub(super) fn grid(kernel: &Kernel, plane_dim: u32, widest: u32) -> Self {
        let widths = kernel.memories().filter_map(|(_, info)| match info.space {
            Space::Fragment(of) => Some(1 << of.columns.trailing_zeros()),
            _ => None,
        });
        let across = widths.fold(plane_dim.min(widest), u32::min);
        Self::Grid {
            down: plane_dim / across,
            across,
        }
    }

    /// The elements that each unit holds.
    pub(super) const fn share(self, of: FragmentType) -> u32 {
        match self {
            Self::Grid { down, across } => of.elements() / (down * across),
            Self::Blocks => of.elements() / 32,
        }
    }

    /// This unit's row and column in the grid of lanes.
    pub(super) fn lane(builder: &mut Builder, down: u32, across: u32) -> [Value; 2] {
        let lane = builder.builtin(Builtin::Lane);
        match down {
            // The CPU sees at once that this is a run of neighbours.
            1 => [builder.usize(0), lane],
            _ => split(builder, lane, across),
        }
    }

    pub(super) fn position(self, builder: &mut Builder, of: FragmentType, nth: Value) -> Position {
        let Self::Grid { down, across } = self else {
            return in_blocks(builder, of, nth);
        };
        let [row, column] = split(builder, nth, of.columns / across);
        Position {
            of_lane: Self::lane(builder, down, across),
            of_element: [(row, down), (column, across)]
                .map(|(it, step)| by(builder, BinaryOp::Mul, it, step)),
        }
    }
}

fn in_blocks(builder: &mut Builder, of: FragmentType, nth: Value) -> Position {
    let (len, each) = match of.role {
        Role::Left => (of.columns, 4 / of.ty.bytes()),
        Role::Right => (of.rows, 4 / of.ty.bytes()),
        Role::Sums => (of.columns, 2),
    };
    let [line, quarter] = Layout::lane(builder, 8, 4);
    let [block, within] = split(builder, nth, each);
    let [lines, along] = split(builder, block, len / (4 * each));
    let mut position = Position {
        of_lane: [line, by(builder, BinaryOp::Mul, quarter, each)],
        of_element: [
            by(builder, BinaryOp::Mul, lines, 8),
            flat(builder, along, 4 * each, within),
        ],
    };
    if of.role == Role::Right {
        position.of_lane.reverse();
        position.of_element.reverse();
    }
    position
}
