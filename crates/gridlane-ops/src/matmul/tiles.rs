//! The product for a GPU's plain arithmetic: each unit keeps a square of `EACH` by `EACH` sums in registers.

use gridlane::Result;
use gridlane::prelude::*;

use super::job::{Job, Output, Side, Sizes, Strides, launch};
use super::pieces::Pieces;
use super::staging::{Chunked, Staging, Tile};
use crate::Number;

/// The units along each side of a cube.
const SIDE: usize = 16;
/// The numbers that a unit reads from shared memory at once.
const RUN: usize = 4;
/// The terms that are summed one after another, and the most depth in one launch.
const CHAIN: usize = 128;
const DEEPEST: usize = 64 * CHAIN;
/// The depth of a tile and the number of stages, best first.
const PIPELINES: [(usize, usize); 3] = [(16, 3), (16, 2), (8, 2)];

/// The `nth` of the `each` lines of the unit at this place. They are chosen so that it reads runs, and so
/// that its neighbours use other banks.
#[device]
fn line_of(tile: Tile, place: usize, nth: usize, each: usize) -> usize {
    let run = if tile.along_depth { 1 } else { RUN.min(each) };
    nth / run * run * SIDE + place * run + nth % run
}

/// A run of the depth for each of a unit's lines. The constants come last, so that runs show as such.
#[device]
fn factors<T: Number, S: Number, const EACH: usize>(
    tile: Tile,
    x: &[T],
    place: usize,
    first: usize,
) -> [[S; EACH]; RUN] {
    let x = &x[tile.at(line_of(tile, place, 0, EACH), first)..];
    let mut all = [[S::ZERO; EACH]; RUN];
    #[unroll]
    for own in 0..RUN * EACH {
        let (step, nth) = (own / EACH, own % EACH);
        all[step][nth] = x[tile.at(line_of(tile, 0, nth, EACH), step)].cast::<S>();
    }
    all
}

#[kernel]
#[allow(clippy::too_many_arguments)]
fn multiply_tiles<A: Number, B: Number, S: Number, O: Number, const N: usize, const EACH: usize>(
    a: &[A],
    b: &[B],
    [left, right]: [Strides; 2],
    pieces: Pieces,
    #[comptime] staging: Staging,
    c: &mut [O],
    first_operand: &[O],
    second_operand: &[O],
    carried: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let (Sizes { m, n, k, .. }, depth, width) = (output.sizes, staging.left.depth, SIDE * EACH);
    let (member, first, end) = pieces.own_tiles(output, depth);
    let (x, y, top, edge) = (
        UNIT_POS % SIDE,
        UNIT_POS / SIDE,
        CUBE_POS_Y * width,
        CUBE_POS_X * width,
    );
    let sources = [left.source(member, top, m), right.source(member, edge, n)];

    let (mut sums, mut chains) = ([[S::ZERO; EACH]; EACH], [[S::ZERO; EACH]; EACH]);
    staging.stream((a, b), sources, [first, end, k], |lefts, rights, nth| {
        for run in 0..depth / RUN {
            let downs = factors::<A, S, EACH>(staging.left, lefts, y, run * RUN);
            let acrosses = factors::<B, S, EACH>(staging.right, rights, x, run * RUN);
            #[unroll]
            for term in 0..RUN * EACH * EACH {
                let (step, down, across) = (term / (EACH * EACH), term / EACH % EACH, term % EACH);
                chains[down][across] += downs[step][down] * acrosses[step][across];
            }
        }
        if S::DIGITS > 0 && (nth + 1) % (CHAIN / depth) == 0 {
            #[unroll]
            for own in 0..EACH * EACH {
                sums[own / EACH][own % EACH] +=
                    std::mem::replace(&mut chains[own / EACH][own % EACH], S::ZERO);
            }
        }
    });

    // A band of rows at a time goes through shared memory, so that neighbours store neighbouring sums.
    let stride = width + SIDE;
    let mut band = Shared::<S>::new(SIDE * stride);
    for down in 0..EACH {
        let own = y * stride + line_of(staging.right, x, 0, EACH);
        sync_cube();
        #[unroll]
        for row in 0..EACH {
            if row == down {
                #[unroll]
                for across in 0..EACH {
                    band[own + line_of(staging.right, 0, across, EACH)] =
                        sums[row][across] + chains[row][across];
                }
            }
        }
        sync_cube();
        let item = |round: usize| {
            let (row, column) = (
                round * (CUBE_DIM / width) + UNIT_POS / width,
                UNIT_POS % width,
            );
            (
                top + line_of(staging.left, row, down, EACH),
                edge + column,
                band[row * stride + column],
            )
        };
        let buffers = (&mut *c, first_operand, second_operand, &mut *carried);
        pieces.store_each((output, member), buffers, EACH, item, &finish);
    }
}

/// The best pipeline whose shared memory fits. Some devices hold each narrow number in 4 bytes there.
fn staging<A: Number, B: Number, S>(
    client: &Client,
    each: usize,
    along_depth: [bool; 2],
) -> (Staging, bool) {
    let room = client.properties().max_shared_bytes as usize;
    let options = PIPELINES.map(|(depth, stages)| {
        let depth = depth.max(Chunked::<A>::CHUNK).max(Chunked::<B>::CHUNK);
        let tile = |along_depth, chunk| Tile {
            lines: SIDE * each,
            depth,
            along_depth,
            chunk,
        };
        let (left, right) = (
            tile(along_depth[0], Chunked::<A>::CHUNK),
            tile(along_depth[1], Chunked::<B>::CHUNK),
        );
        let staging = Staging {
            left,
            right,
            stages,
        };
        let band = SIDE * SIDE * (each + 1) * size_of::<S>().max(4);
        (
            staging,
            staging.bytes([size_of::<A>(), size_of::<B>()].map(|it| it.max(4))) + band <= room,
        )
    });
    options
        .into_iter()
        .find(|&(_, fits)| fits)
        .unwrap_or(options[PIPELINES.len() - 1])
}

/// The side of the largest square that a unit's registers and a cube's shared memory have room for.
pub(super) fn largest<A: Number, B: Number, S: Number>(client: &Client) -> usize {
    let fits = |&each: &usize| {
        each * each * size_of::<S>() <= 256 && staging::<A, B, S>(client, each, [true; 2]).1
    };
    [8, 4].into_iter().find(fits).unwrap_or(2)
}

/// The cubes for each product.
pub(super) const fn cubes(sizes: Sizes, each: usize) -> [usize; 2] {
    [sizes.n.div_ceil(SIDE * each), sizes.m.div_ceil(SIDE * each)]
}

/// `each` is 2, 4 or 8.
pub(super) fn multiply<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
    each: usize,
) -> Result<()> {
    let (sizes, [x, y]) = (job.sizes, cubes(job.sizes, each));
    let a = Chunked::new(client, &job.a, (sizes, sizes.m), false)?;
    let b = Chunked::new(client, &b.transposed(), (sizes, sizes.n), false)?;
    let (staging, _) = staging::<A, B, S>(client, each, [a.along_depth, b.along_depth]);
    let kernel = match each {
        2 => multiply_tiles::launch::<A, B, S, O, N, 2>,
        4 => multiply_tiles::launch::<A, B, S, O, N, 4>,
        _ => multiply_tiles::launch::<A, B, S, O, N, 8>,
    };
    job.in_pieces_or_slabs(client, x * y, DEEPEST, |pieces, output, carried| {
        let (grid, strides) = (
            Grid::new((x, y, sizes.batch() * pieces.count), SIDE * SIDE),
            [a.strides, b.strides],
        );
        launch!(
            kernel,
            client,
            grid,
            [&a.buffer, &b.buffer, strides, pieces, staging],
            job,
            carried,
            output
        )
    })
}
