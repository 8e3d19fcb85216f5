//! The product for a GPU: a cube loads a tile of each side into shared memory, and each unit keeps
//! a square of `EACH` by `EACH` sums in registers.

use gridlane::Result;
use gridlane::prelude::*;

use super::job::{Job, Output, Side, Sizes, Strides, launch};
use crate::Number;

/// The units along each side of a cube, and the depth of a tile.
const SIDE: usize = 16;
/// The tiles whose terms are summed one after another.
const CHAINED_TILES: usize = 4;
/// The most depth in one launch: as many chains as a chain has terms.
const DEEPEST: usize = (CHAINED_TILES * SIDE).pow(2);

/// A unit's rows and columns are `SIDE` apart, so that neighbours touch neighbouring elements.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn multiply_tiles<A: Number, B: Number, S: Number, O: Number, const N: usize, const EACH: usize>(
    a: &[A],
    b: &[B],
    [left, right]: [Strides; 2],
    c: &mut [O],
    first_operand: &[O],
    second_operand: &[O],
    carried: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let mut left_tile = Shared::<[S; SIDE]>::new(SIDE * EACH);
    let mut right_tile = Shared::<[S; SIDE]>::new(SIDE * EACH);
    let (Sizes { m, n, .. }, slab) = (output.sizes, output.slab);
    let (member, end) = (output.sizes.member(CUBE_POS_Z), slab.first + slab.depth);
    let (x, y) = (UNIT_POS_X, UNIT_POS_Y);
    let row = |nth: usize| (CUBE_POS_Y * EACH + nth) * SIDE + y;
    let column = |nth: usize| (CUBE_POS_X * EACH + nth) * SIDE + x;

    let mut sums = [[S::ZERO; EACH]; EACH];
    let tiles = slab.depth.div_ceil(SIDE);
    for chain in 0..tiles.div_ceil(CHAINED_TILES) {
        let mut chains = [[S::ZERO; EACH]; EACH];
        for tile in chain * CHAINED_TILES..tiles.min((chain + 1) * CHAINED_TILES) {
            let first = slab.first + tile * SIDE;
            #[unroll]
            for nth in 0..EACH {
                left_tile[nth * SIDE + y][x] = if row(nth) < m && first + x < end {
                    a[left.at(member, row(nth), first + x)].cast::<S>()
                } else {
                    S::ZERO
                };
                right_tile[nth * SIDE + y][x] = if first + y < end && column(nth) < n {
                    b[right.at(member, first + y, column(nth))].cast::<S>()
                } else {
                    S::ZERO
                };
            }
            sync_cube();
            for at in 0..SIDE {
                let factors: [S; EACH] = std::array::from_fn(|nth| right_tile[nth * SIDE + at][x]);
                #[unroll]
                for down in 0..EACH {
                    let factor = left_tile[down * SIDE + y][at];
                    #[unroll]
                    for across in 0..EACH {
                        chains[down][across] += factor * factors[across];
                    }
                }
            }
            sync_cube();
        }
        #[unroll]
        for down in 0..EACH {
            #[unroll]
            for across in 0..EACH {
                sums[down][across] += chains[down][across];
            }
        }
    }

    #[unroll]
    for (down, sums) in sums.iter().enumerate() {
        #[unroll]
        for (across, &sum) in sums.iter().enumerate() {
            if row(down) < m && column(across) < n {
                let place = (member, row(down), column(across));
                let buffers = (&mut *c, first_operand, second_operand, &mut *carried);
                output.store(buffers, place, sum, &finish);
            }
        }
    }
}

pub(super) fn multiply<
    A: Number,
    B: Number,
    S: Number,
    O: Number,
    const N: usize,
    const EACH: usize,
>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
) -> Result<()> {
    let (sizes, strides) = (job.sizes, [job.a.strides, b.strides]);
    let cubes = (
        sizes.n.div_ceil(SIDE * EACH),
        sizes.m.div_ceil(SIDE * EACH),
        sizes.batch(),
    );
    let grid = Grid::new(cubes, (SIDE, SIDE));
    job.in_slabs(client, job.slab_depth(DEEPEST, SIDE), |output, carried| {
        let kernel = multiply_tiles::launch::<A, B, S, O, N, EACH>;
        launch!(
            kernel,
            client,
            grid,
            [&job.a.buffer, &b.buffer, strides],
            job,
            carried,
            output
        )
    })
}
