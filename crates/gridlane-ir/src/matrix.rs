//! Matrices that a plane holds, and the copies that feed them.

use alloc::format;
use alloc::string::String;

use crate::{Access, Memory, Ty, Value};

/// A fragment's rows and columns are multiples of this,
pub const FRAGMENT_STEP: u32 = 8;
/// and at most this many.
pub const MAX_FRAGMENT_SIDE: u32 = 128;
/// The most bytes in one asynchronous copy.
pub const MAX_COPY_BYTES: u32 = 256;

const READ: Access = Access {
    reads: true,
    writes: false,
    atomic: false,
};
const WRITE: Access = Access {
    reads: false,
    writes: true,
    atomic: false,
};

/// A fragment's part in `sums += left * right`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the sentence above names each")]
pub enum Role {
    Left,
    Right,
    Sums,
}

/// The type of a matrix that the units of a plane hold between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub struct FragmentType {
    pub role: Role,
    pub ty: Ty,
    pub rows: u32,
    pub columns: u32,
}

impl FragmentType {
    /// How many elements it has.
    pub const fn elements(self) -> u32 {
        self.rows * self.columns
    }

    /// Why there can be no such fragment, if there cannot.
    #[doc(hidden)]
    pub fn objection(self) -> Option<String> {
        let Self { role, ty, .. } = self;
        let is_side = |side: u32| {
            side.is_multiple_of(FRAGMENT_STEP) && (1..=MAX_FRAGMENT_SIDE).contains(&side)
        };
        let depth = match role {
            Role::Left => self.columns,
            _ => self.rows,
        };
        Some(match (role, ty) {
            _ if !is_side(self.rows) || !is_side(self.columns) => format!(
                "a fragment's rows and columns are multiples of {FRAGMENT_STEP}, up to {MAX_FRAGMENT_SIDE}"
            ),
            (Role::Sums, Ty::F32 | Ty::I32) => return None,
            (Role::Sums, _) => format!("sums are kept in `f32` or `i32`, and not in `{ty}`"),
            (_, Ty::I8) if !depth.is_multiple_of(16) => {
                "the depth of a product of `i8` is a multiple of 16".into()
            }
            (_, Ty::F16 | Ty::BF16 | Ty::F32 | Ty::I8) => return None,
            _ => format!("a factor holds `f16`, `bf16`, `f32` or `i8`, and not `{ty}`"),
        })
    }
}

/// A matrix in a buffer or a shared array. Its elements have the type of the fragment that it meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// Where it is.
    pub memory: Memory,
    /// Of its first element; `Usize`.
    pub index: Value,
    /// The elements from one row to the next, or one column to the next if `by_columns`; `Usize`.
    pub stride: Value,
    /// Whether the elements of a column are side by side, and not those of a row.
    pub by_columns: bool,
}

/// An operation on [fragments](crate::Space::Fragment).
///
/// The first six are made by a whole plane: all its units reach them together, with the same operands.
/// The rest are a unit's own. Each unit holds `elements / PlaneDim` of a fragment's elements, and `nth`
/// is a `Usize` below that. Which those are is the device's choice, but one that depends only on the
/// fragment's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum FragmentOp {
    /// Sets every element to `value`.
    Fill { fragment: Memory, value: Value },
    /// Copies between two fragments of one type.
    Copy { to: Memory, from: Memory },
    /// Reads a tile.
    Load { fragment: Memory, tile: Tile },
    /// Writes a tile, whose elements are all in different places.
    Store { fragment: Memory, tile: Tile },
    /// `sums += left * right`, in the type of `sums`. Integers wrap. The CPU and the interpreter add
    /// the terms in order. With `tf32`, each `F32` factor is first rounded to 11 significant bits, ties
    /// away from zero.
    MultiplyAdd {
        sums: Memory,
        left: Memory,
        right: Memory,
        tf32: bool,
    },
    /// Gives the unit's `nth` element.
    Get { fragment: Memory, nth: Value },
    /// Replaces it.
    Set {
        fragment: Memory,
        nth: Value,
        value: Value,
    },
    /// Gives its row, as a `Usize`.
    Row { fragment: Memory, nth: Value },
    /// Gives its column, likewise.
    Column { fragment: Memory, nth: Value },
}

impl FragmentOp {
    /// Whether a whole plane makes it.
    pub const fn is_collective(self) -> bool {
        !matches!(
            self,
            Self::Get { .. } | Self::Set { .. } | Self::Row { .. } | Self::Column { .. }
        )
    }

    pub(crate) fn values_mut(&mut self) -> [Option<&mut Value>; 2] {
        match self {
            Self::Fill { value, .. } => [Some(value), None],
            Self::Load { tile, .. } | Self::Store { tile, .. } => {
                [Some(&mut tile.index), Some(&mut tile.stride)]
            }
            Self::Get { nth, .. } | Self::Row { nth, .. } | Self::Column { nth, .. } => {
                [Some(nth), None]
            }
            Self::Set { nth, value, .. } => [Some(nth), Some(value)],
            Self::Copy { .. } | Self::MultiplyAdd { .. } => [None, None],
        }
    }

    /// What it writes comes first.
    pub(crate) const fn touched(self) -> [Option<(Memory, Access)>; 3] {
        let (written, read) = match self {
            Self::Fill { fragment, .. } | Self::Set { fragment, .. } => (Some(fragment), [None; 2]),
            Self::Copy { to, from } => (Some(to), [Some(from), None]),
            Self::Load { fragment, tile } => (Some(fragment), [Some(tile.memory), None]),
            Self::Store { fragment, tile } => (Some(tile.memory), [Some(fragment), None]),
            Self::MultiplyAdd {
                sums, left, right, ..
            } => (Some(sums), [Some(left), Some(right)]),
            Self::Get { fragment, .. } => (None, [Some(fragment), None]),
            Self::Row { .. } | Self::Column { .. } => (None, [None; 2]),
        };
        [
            with(written, WRITE),
            with(read[0], READ),
            with(read[1], READ),
        ]
    }
}

const fn with(memory: Option<Memory>, access: Access) -> Option<(Memory, Access)> {
    match memory {
        Some(memory) => Some((memory, access)),
        None => None,
    }
}

/// A step of a unit's asynchronous copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CopyOp {
    /// Starts to copy from a buffer that is not writable to a shared array. The elements are stored at
    /// some time before the `Wait` that covers them ends.
    Start {
        /// The shared array, which gives the elements' type.
        to: Memory,
        /// Of the first element there; `Usize`.
        to_index: Value,
        /// The buffer.
        from: Memory,
        /// Of the first element there; `Usize`.
        from_index: Value,
        /// Elements.
        len: u32,
    },
    /// Makes a group of the copies that the unit has started since the last `Commit`, even if there are none.
    Commit,
    /// Waits for all of the unit's groups but so many of the newest.
    Wait(u32),
}

impl CopyOp {
    pub(crate) const fn touched(self) -> [Option<(Memory, Access)>; 3] {
        match self {
            Self::Start { to, from, .. } => [Some((to, WRITE)), Some((from, READ)), None],
            Self::Commit | Self::Wait(_) => [None; 3],
        }
    }
}
