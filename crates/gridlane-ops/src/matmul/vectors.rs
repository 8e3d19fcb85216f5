//! Products with few rows on a GPU, whose cost is that of reading the right side once.
//!
//! What counts is how many loads are under way at once, so many units share each sum, and each loads 16 bytes
//! where it can. A cube's X lies along the axis on which the right side is dense.

use gridlane::Result;
use gridlane::prelude::*;

use super::job::{Job, Output, Side, Sizes, Strides, launch};
use super::pieces::Pieces;
use super::staging::Chunked;
use crate::Number;
use crate::variants::each;

const UNITS: usize = 256;
/// The longest run of a load.
const MOST_RUN: usize = 8;
/// Of shared memory.
const BANKS: usize = 32;
/// The fewest loads for which a unit is worth a piece, and the most that it sums one after another.
const LOADS: [usize; 2] = [8, 128];
/// So many cubes on each compute unit keep its memory busy.
const CUBES_TO_FILL: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash, DeviceType)]
struct Reading {
    along_depth: bool,
    /// The elements in a load. Strides count in these, but for the left side's if the run is across.
    run: usize,
    /// The cube's X.
    width: usize,
}

#[device]
impl Reading {
    /// The units that share a sum, and the distance between their positions.
    fn team(self) -> (usize, usize) {
        if self.along_depth {
            (self.width, 1)
        } else {
            (UNITS / self.width, self.width)
        }
    }

    /// The columns of a unit, and of a cube.
    fn columns(self) -> (usize, usize) {
        let own = if self.along_depth { 1 } else { self.run };
        (own, own * UNITS / self.team().0)
    }

    /// The depth that a team takes in one round.
    fn depth(self) -> usize {
        self.team().0 * self.run / self.columns().0
    }
}

/// The grid's X counts rows, so that those which read the same columns run together.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn multiply_vectors<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    a: &[A],
    b: &[B],
    [left, right]: [Strides; 2],
    pieces: Pieces,
    #[comptime] reading: Reading,
    c: &mut [O],
    x: &[O],
    y: &[O],
    partials: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let (Sizes { n, k, .. }, row, run) = (output.sizes, CUBE_POS_X, reading.run);
    let ((members, apart), (own_columns, columns)) = (reading.team(), reading.columns());
    let (place, team) = (
        UNIT_POS / apart % members,
        UNIT_POS % apart + UNIT_POS / (apart * members),
    );
    let (member, first, _) = pieces.own(output.sizes);
    let (each, line) = (
        run / own_columns,
        (CUBE_POS_Y * (columns / own_columns) + team).min(n / own_columns - 1),
    );
    let end = ((first + pieces.len) / each).min(k / each);

    let (mut sums, mut step) = ([S::ZERO; MOST_RUN], first / each + place);
    while step < end {
        let (of_a, of_b) = (
            left.at(member, row, step) * each,
            right.at(member, step, line) * run,
        );
        #[unroll]
        for nth in 0..run {
            sums[nth] += a[of_a + nth % each].cast::<S>() * b[of_b + nth].cast::<S>();
        }
        step += members;
    }

    // The gaps put the sums that neighbours store at the end into different banks.
    let pitch = UNITS + BANKS / own_columns;
    let at = |nth: usize, unit: usize| {
        nth * pitch + unit + if own_columns == 1 { unit / BANKS } else { 0 }
    };
    let mut shared = Shared::<S>::new(own_columns * pitch);
    #[unroll]
    for nth in 0..run {
        if nth < own_columns {
            shared[at(nth, UNIT_POS)] = sums[nth];
        } else {
            shared[at(0, UNIT_POS)] += sums[nth];
        }
    }
    #[unroll]
    for level in 1..=comptime!(members.ilog2()) {
        sync_cube();
        if place < members >> level {
            #[unroll]
            for nth in 0..own_columns {
                let other = shared[at(nth, (UNIT_POS + (members >> level) * apart) % UNITS)];
                shared[at(nth, UNIT_POS)] += other;
            }
        }
    }
    sync_cube();
    let item = |_| {
        let (team, nth) = (UNIT_POS % columns / own_columns, UNIT_POS % own_columns);
        let leader = if reading.along_depth {
            team * members
        } else {
            team
        };
        (
            row,
            CUBE_POS_Y * columns + UNIT_POS,
            shared[at(nth, leader)],
        )
    };
    pieces.store_each(
        (output, member),
        (c, x, y, partials),
        usize::from(UNIT_POS < columns),
        item,
        finish,
    );
}

pub(super) fn multiply<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
) -> Result<()> {
    let (Sizes { m, n, k, .. }, batch) = (job.sizes, job.sizes.batch());
    let (left, right, longest) = (job.a.strides, b.strides, Chunked::<B>::CHUNK.min(MOST_RUN));
    let along_depth = n == 1 || right.down <= right.across;
    let are_whole = |all: &[usize]| all.iter().all(|it| it.is_multiple_of(longest));
    let apart = |count: usize, stride: usize| if count == 1 { 0 } else { stride };
    let has_runs = are_whole(&[right.outer, right.inner])
        && match along_depth {
            true => {
                [left.across, right.down] == [1; 2]
                    && are_whole(&[
                        k,
                        left.outer,
                        left.inner,
                        apart(m, left.down),
                        apart(n, right.across),
                    ])
            }
            false => right.across == 1 && are_whole(&[n, right.down]),
        };
    // With few cubes, more units share each sum.
    let readings = |along_depth: bool, run: usize| {
        let widths = if along_depth {
            [32, 128]
        } else {
            [32 / run.min(4), 8 / run.min(4)]
        };
        widths.map(|width| Reading {
            along_depth,
            run,
            width,
        })
    };
    let cubes = |reading: Reading| batch * m * n.div_ceil(reading.columns().1);
    let full = CUBES_TO_FILL * client.properties().compute_units as usize;
    let [few, many] = readings(along_depth, if has_runs { longest } else { 1 });
    let chosen = if cubes(few) < full && k > 2 * few.depth() {
        many
    } else {
        few
    };
    let all = [true, false].map(|way| [1, longest].map(|run| readings(way, run)));

    each(
        client,
        chosen,
        all.as_flattened().as_flattened(),
        |reading| {
            let pieces = Pieces::new(
                k,
                full / cubes(reading),
                LOADS.map(|it| it * reading.depth()),
            );
            let mut strides = [left, right];
            if reading.run > 1 && reading.along_depth {
                strides = [
                    left.in_runs_of(reading.run),
                    right.transposed().in_runs_of(reading.run).transposed(),
                ];
            } else if reading.run > 1 {
                strides[1] = right.in_runs_of(reading.run);
            }
            let grid = Grid::new(
                (m, n.div_ceil(reading.columns().1), batch * pieces.count),
                UNITS,
            );
            pieces.run(client, job, |partials| {
                let (a, b) = (&job.a.buffer, &b.buffer);
                launch!(
                    multiply_vectors::launch,
                    client,
                    grid,
                    [a, b, strides, pieces, reading],
                    job,
                    partials,
                    job.output()
                )
            })
        },
    )
}
