//! Many small products. Each unit has one product of the batch, and a cube's Y and Z choose a block of it.

use gridlane::Result;
use gridlane::prelude::*;

use super::job::{Job, Output, Side, Strides, launch};
use crate::Number;

const SIDE: usize = 4;
const UNITS: usize = 128;
/// The terms that are summed one after another.
const DEEPEST: usize = 128;

#[kernel]
#[allow(clippy::too_many_arguments)]
fn multiply_blocks<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    a: &[A],
    b: &[B],
    [left, right]: [Strides; 2],
    c: &mut [O],
    x: &[O],
    y: &[O],
    carried: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let (sizes, slab) = (output.sizes, output.slab);
    if ABSOLUTE_POS_X >= sizes.batch() {
        return;
    }
    let (member, top, first) = (
        sizes.member(ABSOLUTE_POS_X),
        CUBE_POS_Y * SIDE,
        CUBE_POS_Z * SIDE,
    );
    let (rows, columns) = (SIDE.min(sizes.m - top), SIDE.min(sizes.n - first));
    let mut sums = [[S::ZERO; SIDE]; SIDE];
    for at in slab.first..slab.first + slab.depth {
        let factors: [S; SIDE] = std::array::from_fn(|column| match column < columns {
            true => b[right.at(member, at, first + column)].cast::<S>(),
            false => S::ZERO,
        });
        #[unroll]
        for (row, sums) in sums.iter_mut().enumerate() {
            if row < rows {
                let factor = a[left.at(member, top + row, at)].cast::<S>();
                #[unroll]
                for column in 0..SIDE {
                    sums[column] += factor * factors[column];
                }
            }
        }
    }
    for (row, sums) in sums[..rows].iter().enumerate() {
        for (column, &sum) in sums[..columns].iter().enumerate() {
            let place = (member, top + row, first + column);
            output.store((c, x, y, carried), place, sum, |sum, with| {
                finish(sum, with)
            });
        }
    }
}

pub(super) fn multiply<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
) -> Result<()> {
    let (sizes, strides) = (job.sizes, [job.a.strides, b.strides]);
    let cubes = (
        sizes.batch().div_ceil(UNITS),
        sizes.m.div_ceil(SIDE),
        sizes.n.div_ceil(SIDE),
    );
    let grid = Grid::new(cubes, UNITS);
    job.in_slabs(client, DEEPEST, |output, carried| {
        launch!(
            multiply_blocks::launch,
            client,
            grid,
            [&job.a.buffer, &b.buffer, strides],
            job,
            carried,
            output
        )
    })
}
