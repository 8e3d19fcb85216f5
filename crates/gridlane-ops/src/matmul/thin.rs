//! Products with few rows on the CPU, whose cost is that of reading the right side once, where it lies.
//!
//! If there is too little else to share out, or columns are walked across a large matrix, the depth
//! is cut into [`Pieces`].

use gridlane::Result;
use gridlane::prelude::*;

use super::job::{Job, Output, Side, Sizes, Strides, launch};
use super::pieces::Pieces;
use crate::Number;
use crate::team::{Plan, Sharing};
use crate::variants::either;

/// The columns that one cube multiplies a row by.
const AT_ONCE: usize = 4;
/// A matrix of more elements than this is not in a core's cache.
const CACHED: usize = 1 << 16;

#[kernel]
#[allow(clippy::too_many_arguments)]
fn multiply_dots<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    a: &[A],
    b: &[B],
    [left, right]: [Strides; 2],
    pieces: Pieces,
    #[comptime] sharing: Sharing,
    c: &mut [O],
    x: &[O],
    y: &[O],
    partials: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let (Sizes { m, n, .. }, (member, first, len)) = (output.sizes, pieces.own(output.sizes));
    let (left_step, right_step) = if sharing.dense {
        (1, 1)
    } else {
        (left.across, right.down)
    };
    // Columns that are far apart make a few long streams, as the cubes move along Y.
    let column = |which: usize| CUBE_POS_Y + which * CUBE_COUNT_Y;
    let row = left.at(member, CUBE_POS_X, first);
    let columns: [usize; AT_ONCE] =
        std::array::from_fn(|which| right.at(member, first, column(which).min(n - 1)));
    let totals = sharing.team(m).fold(
        len,
        [Vector::<S, AT_ONCE>::ZERO],
        |at| {
            let factors = columns.map(|first| b[first + at * right_step].cast::<S>());
            Vector::new(factors) * a[row + at * left_step].cast::<S>()
        },
        |total: Vector<S, AT_ONCE>, next: Vector<S, AT_ONCE>| total + next,
    );
    if UNIT_POS == 0 {
        for which in 0..(n - CUBE_POS_Y).div_ceil(CUBE_COUNT_Y) {
            if pieces.count > 1 {
                partials[(CUBE_POS_Z * m + CUBE_POS_X) * n + column(which)] = totals[which];
            } else {
                let place = (member, CUBE_POS_X, column(which));
                output.store((c, x, y, partials), place, totals[which], |sum, with| {
                    finish(sum, with)
                });
            }
        }
    }
}

#[kernel]
#[allow(clippy::too_many_arguments)]
fn multiply_columns<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    a: &[A],
    b: &[B],
    [left, right]: [Strides; 2],
    pieces: Pieces,
    #[comptime] sharing: Sharing,
    c: &mut [O],
    x: &[O],
    y: &[O],
    partials: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let (Sizes { m, n, .. }, (member, first, len)) = (output.sizes, pieces.own(output.sizes));
    let (team, row) = (sharing.team(n), CUBE_POS_Y);
    let (factors, column) = (left.at(member, row, first), right.at(member, first, 0));
    let column = column + team.line * if sharing.dense { 1 } else { right.across };
    let total = team.fold(
        len,
        [S::ZERO; 4],
        |at| a[factors + at * left.across].cast::<S>() * b[column + at * right.down].cast::<S>(),
        |total: S, next: S| total + next,
    );
    if team.leads() && pieces.count > 1 {
        partials[(CUBE_POS_Z * m + row) * n + team.line] = total;
    } else if team.leads() {
        let place = (member, row, team.line);
        output.store((c, x, y, partials), place, total, |sum, with| {
            finish(sum, with)
        });
    }
}

fn multiply<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
    mut plan: Plan,
    [x, y]: [usize; 2],
) -> Result<()> {
    let (Sizes { n, k, .. }, batch) = (job.sizes, job.sizes.batch());
    let is_busy = batch * x * y >= 8 * client.properties().compute_units as usize;
    let is_cached = k.saturating_mul(n) <= CACHED;
    // A piece is read again for each row, and should be found in cache.
    if is_cached || is_busy && !plan.sharing.sweeps {
        plan = plan.coarsest();
    }
    let (count, len, strides) = (plan.pieces(), plan.cut.piece, [job.a.strides, b.strides]);
    let (pieces, a, b) = (Pieces { count, len }, &job.a.buffer, &b.buffer);
    pieces.run(client, job, |partials| {
        plan.each(client, |plan| {
            let grid = Grid::new((x, y, batch * count), plan.units);
            let kernel = if plan.sharing.together {
                multiply_dots::launch
            } else {
                multiply_columns::launch
            };
            either(client, plan.sharing.dense, |dense| {
                let sharing = Sharing {
                    dense,
                    ..plan.sharing
                };
                launch!(
                    kernel,
                    client,
                    grid,
                    [a, b, strides, pieces, sharing],
                    job,
                    partials,
                    job.output()
                )
            })
        })
    })
}

pub(super) fn dots<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
) -> Result<()> {
    let (Sizes { m, n, k, .. }, dense) =
        (job.sizes, job.a.strides.across == 1 && b.strides.down == 1);
    multiply(
        client,
        job,
        b,
        Plan::together(client, m, k, dense),
        [m, n.div_ceil(AT_ONCE)],
    )
}

pub(super) fn columns<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
) -> Result<()> {
    let Sizes { m, n, k, .. } = job.sizes;
    let mut plan = Plan::apart(client, n, k);
    // Here it is a row of the right side that is dense, across the lines.
    plan.sharing.dense = b.strides.across == 1;
    multiply(client, job, b, plan, [n.div_ceil(plan.units), m])
}
