//! Streams two operands through shared memory, a few tiles ahead of the arithmetic.
//!
//! An operand is *lines* (the left side's rows, or the right side's columns) by *depth*. It is copied in
//! *chunks* of 16 bytes, and a tile lies as the operand does, so a transposed one is read as well as any.

use gridlane::Result;
use gridlane::matrix::{commit_copies, copy_async, wait_for_copies};
use gridlane::prelude::*;

use super::job::{Member, Side, Sizes, Strides};
use crate::Number;
use crate::copy::copy_alike;
use crate::variants::either;
use crate::view::reshape;

pub(crate) const CHUNK_BYTES: usize = 16;
/// The chunks that shared memory takes in one turn.
const CHUNKS_A_TURN: usize = 8;

/// The shape of an operand's tiles. They have a *row* for each line if they lie `along_depth`, and
/// otherwise one for each step of the depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, DeviceType)]
pub(crate) struct Tile {
    pub(crate) lines: usize,
    pub(crate) depth: usize,
    pub(crate) along_depth: bool,
    /// The elements in a chunk.
    pub(crate) chunk: usize,
}

/// Where a cube finds an operand. Distances are in chunks, so that the compiler sees each one to be aligned.
#[derive(Clone, Copy, DeviceType)]
pub(crate) struct Source {
    pub(crate) start: usize,
    /// From one row to the next.
    pub(crate) pitch: usize,
    /// The cube's first line, and how many the operand has.
    pub(crate) first_line: usize,
    pub(crate) lines: usize,
}

#[device]
impl Tile {
    fn rows(self) -> usize {
        if self.along_depth {
            self.lines
        } else {
            self.depth
        }
    }

    /// The chunks in a row.
    fn chunks(self) -> usize {
        self.lines * self.depth / self.rows() / self.chunk
    }

    /// With an odd number of chunks from one row to the next, no 8 rows share a bank.
    pub(crate) fn stride(self) -> usize {
        (self.chunks() | 1) * self.chunk
    }

    pub(crate) fn len(self) -> usize {
        self.rows() * self.stride()
    }

    pub(crate) fn at(self, line: usize, step: usize) -> usize {
        if self.along_depth {
            line * self.stride() + step
        } else {
            step * self.stride() + line
        }
    }

    /// The row and the chunk that this unit copies in a round. Short rows are taken in an order that fills
    /// the banks.
    fn own(self, round: usize) -> (usize, usize) {
        let (chunks, nth) = (self.chunks(), round * CUBE_DIM + UNIT_POS);
        let (row, chunk) = if CUBE_DIM.is_multiple_of(chunks) {
            (
                UNIT_POS / chunks + round * (CUBE_DIM / chunks),
                UNIT_POS % chunks,
            )
        } else {
            (nth / chunks, nth % chunks)
        };
        if (chunks == 2 || chunks == 4) && self.rows().is_multiple_of(CHUNKS_A_TURN) {
            let together = CHUNKS_A_TURN / chunks;
            (
                row / CHUNKS_A_TURN * CHUNKS_A_TURN
                    + row % together * chunks
                    + row / together % chunks,
                chunk,
            )
        } else {
            (row, chunk)
        }
    }

    /// Starts to copy tile number `nth` of an operand whose depth is `k`. Lines past the edge repeat the last,
    /// and the depth past it is zeros.
    pub(crate) fn fetch<T: Number>(
        self,
        to: &mut [T],
        from: &[T],
        source: Source,
        [nth, k]: [usize; 2],
    ) {
        let (chunk, all) = (self.chunk, self.rows() * self.chunks());
        let mut copy = |round: usize, is_whole: bool| {
            let (row, column) = self.own(round);
            let (step, end, lane) = if self.along_depth {
                let line = (source.first_line + row).min(source.lines - 1);
                (
                    nth * self.chunks() + column,
                    k.div_ceil(chunk),
                    line * source.pitch,
                )
            } else {
                let line =
                    (source.first_line / chunk + column).min(source.lines.div_ceil(chunk) - 1);
                (nth * self.depth + row, k, line)
            };
            if all.is_multiple_of(CUBE_DIM) || row < self.rows() {
                let place = row * self.stride() + column * chunk;
                if is_whole || step < end {
                    let along = if self.along_depth {
                        step
                    } else {
                        step * source.pitch
                    };
                    copy_async(
                        &mut to[place..],
                        &from[(source.start + lane + along) * chunk..],
                        chunk,
                    );
                } else {
                    #[unroll]
                    for at in 0..chunk {
                        to[place + at] = T::ZERO;
                    }
                }
            }
        };
        if nth < k / self.depth {
            #[unroll]
            for round in 0..all.div_ceil(CUBE_DIM) {
                copy(round, true);
            }
        } else {
            for round in 0..all.div_ceil(CUBE_DIM) {
                copy(round, false);
            }
        }
    }
}

/// The tiles of two operands, and how many of each are in shared memory at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, DeviceType)]
pub(crate) struct Staging {
    pub(crate) left: Tile,
    pub(crate) right: Tile,
    pub(crate) stages: usize,
}

#[device]
impl Staging {
    /// Calls `visit` with each pair of tiles from number `first` up to `end`, and with that number.
    pub(crate) fn stream<A: Number, B: Number>(
        self,
        (a, b): (&[A], &[B]),
        [of_a, of_b]: [Source; 2],
        [first, end, k]: [usize; 3],
        mut visit: impl FnMut(&[A], &[B], usize),
    ) {
        let Self {
            left,
            right,
            stages,
        } = self;
        let mut lefts = Shared::<A>::new(stages * left.len());
        let mut rights = Shared::<B>::new(stages * right.len());
        for nth in first..end + stages - 1 {
            // After this, the oldest pair has landed, and all units are done with the one before it.
            wait_for_copies(stages - 2);
            sync_cube();
            if nth < end {
                let stage = nth % stages;
                left.fetch(&mut lefts[stage * left.len()..], a, of_a, [nth, k]);
                right.fetch(&mut rights[stage * right.len()..], b, of_b, [nth, k]);
            }
            commit_copies();
            if nth >= first + stages - 1 {
                let stage = (nth + 1) % stages;
                visit(
                    &lefts[stage * left.len()..],
                    &rights[stage * right.len()..],
                    nth + 1 - stages,
                );
            }
        }
    }
}

impl Staging {
    /// Its shared memory, given the bytes that an element of each operand takes there.
    pub(crate) fn bytes(self, [left, right]: [usize; 2]) -> usize {
        self.stages * (self.left.len() * left + self.right.len() * right)
    }
}

/// An operand that can be copied in chunks.
pub(super) struct Chunked<T> {
    pub(super) buffer: Buffer<T>,
    /// In chunks. `down` is the pitch.
    pub(super) strides: Strides,
    pub(super) along_depth: bool,
}

#[device]
impl Strides {
    /// For those of a [`Chunked`].
    pub(super) fn source(self, member: Member, first_line: usize, lines: usize) -> Source {
        Source {
            start: self.at(member, 0, 0),
            pitch: self.down,
            first_line,
            lines,
        }
    }
}

impl<T: Number> Chunked<T> {
    pub(super) const CHUNK: usize = CHUNK_BYTES / size_of::<T>();

    /// `side` has `lines` rows of the product's depth. It is copied if its own rows are not whole chunks, or
    /// if it lies the other way and `must_lie_along_depth`.
    pub(super) fn new(
        client: &Client,
        side: &Side<T>,
        (sizes, lines): (Sizes, usize),
        must_lie_along_depth: bool,
    ) -> Result<Self> {
        let along_depth = must_lie_along_depth || side.strides.across <= side.strides.down;
        let (side, [rows, len]) = match along_depth {
            true => (side.clone(), [lines, sizes.k]),
            false => (side.transposed(), [sizes.k, lines]),
        };
        let Strides {
            outer,
            inner,
            down,
            across,
        } = side.strides;
        let is_whole = across == 1
            && [outer, inner, down, len]
                .iter()
                .all(|it| it.is_multiple_of(Self::CHUNK));
        let side = either(client, is_whole, |is_whole| {
            if is_whole {
                return Ok(side.clone());
            }
            let matrices = side.distinct(sizes, [rows, len])?;
            let shape = [&matrices.shape()[..3], &[len.next_multiple_of(Self::CHUNK)]].concat();
            let padded = reshape(&client.zeros::<T>(shape.iter().product())?, &shape)?;
            copy_alike(client, &matrices, &padded.slice(3, ..len)?)?;
            Ok(Side::repeating(&padded))
        })?;
        Ok(Self {
            buffer: side.buffer,
            strides: side.strides.in_runs_of(Self::CHUNK),
            along_depth,
        })
    }
}
