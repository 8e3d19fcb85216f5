//! The product for the CPU.
//!
//! A cube is one plane, and computes one tile: each unit has a column, and keeps `ROWS` sums in
//! registers. An element of the left side is the same for all units, so it is one broadcast. A large right
//! side is first packed into *panels*, a plane wide, which are read from start to end.

use gridlane::Result;
use gridlane::prelude::*;

use super::job::{Job, Member, Output, Place, Side, Sizes, Strides, launch};
use crate::Number;
use crate::map::{cast, retyped};
use crate::team::plane_dim;
use crate::variants::either;
use crate::view::empty;

/// The deepest slab, for several rows and for one.
pub(crate) const DEEPEST: usize = 1536;
const DEEPEST_FOR_ONE: usize = 8192;
/// The terms that are summed in registers. Longer chains lose accuracy, and shorter ones time.
const CHAIN: usize = 128;
/// The chains of a lone row, which hide each other's latency.
const WAYS: usize = 4;
/// The bytes in a group of panels: half of a small second-level cache.
const GROUP_BYTES: usize = 256 << 10;
/// The terms of a shallow product that make it worth a cube's setting out, over several panels.
const WORTH_A_CUBE: usize = 512;
/// A right side of up to this many elements stays in cache as it lies.
const CACHED: usize = 1 << 15;
/// For a row or two, one of up to this many is not worth the further launches of cutting its depth.
const NEAR: usize = 1 << 18;
/// The rows of the right side that one cube packs.
const PACKED_AT_ONCE: usize = 64;

/// The order of the cubes, in which a group of panels stays in a core's cache while the rows pass by. X
/// counts the runs of panels in a group, Y the blocks of rows, and Z the groups of each product.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Groups {
    count: usize,
}

impl Groups {
    /// With the counts of cubes of so many rows and columns, each of which has a run of so many panels.
    pub(super) fn new(
        sizes: Sizes,
        [rows, units, run]: [usize; 3],
        panel_bytes: usize,
    ) -> (Self, (usize, usize, usize)) {
        let (runs, blocks) = (sizes.n.div_ceil(units * run), sizes.m.div_ceil(rows));
        let most = if blocks == 1 {
            runs
        } else {
            GROUP_BYTES / (run * panel_bytes).max(1)
        };
        let count = runs.div_ceil(most.max(1));
        let cubes = (runs.div_ceil(count), blocks, count * sizes.batch());
        (Self { count }, cubes)
    }
}

#[device]
impl Groups {
    /// This cube's product, and its run of panels, which may be beyond the last.
    pub(super) fn own(self) -> (usize, usize) {
        let (nth, group) = (CUBE_POS_Z / self.count, CUBE_POS_Z % self.count);
        (nth, group * CUBE_COUNT_X + CUBE_POS_X)
    }
}

/// A right side whose `across` leads from one panel to the next. Within a panel, rows are dense.
#[derive(Clone)]
pub(super) struct Panels<T>(pub(super) Side<T>);

/// Packs `sizes.k` rows. Columns past the edge repeat the last, and are never stored.
#[kernel]
fn pack_panels<T: Number>(b: &[T], packed: &mut [T], right: Strides, sizes: Sizes) {
    let (top, member) = (CUBE_POS_Y * PACKED_AT_ONCE, sizes.member(CUBE_POS_Z));
    let (count, column) = (
        PACKED_AT_ONCE.min(sizes.k - top),
        ABSOLUTE_POS_X.min(sizes.n - 1),
    );
    let from = right.at(member, top, column);
    let to = ((CUBE_POS_Z * CUBE_COUNT_X + CUBE_POS_X) * sizes.k + top) * CUBE_DIM + UNIT_POS;
    if right.down == 1 {
        // The compiler loads several rounds of such a loop at once, and transposes them.
        for at in 0..count {
            packed[to + at * CUBE_DIM] = b[from + at];
        }
    } else {
        for at in 0..count {
            packed[to + at * CUBE_DIM] = b[from + at * right.down];
        }
    }
}

impl<T: Number> Panels<T> {
    /// Packs `b`, which has `sizes.k` rows. A matrix that the batch repeats is packed once.
    pub(super) fn pack(client: &Client, b: &Side<T>, mut sizes: Sizes) -> Result<Self> {
        let (units, Sizes { n, k, .. }) = (plane_dim(client), sizes);
        let distinct = b.distinct(sizes, [k, n])?;
        (sizes.outer, sizes.inner) = (distinct.shape()[0], distinct.shape()[1]);
        let packed = empty(
            client,
            &[sizes.outer, sizes.inner, n.div_ceil(units), k * units],
        )?;
        let grid = Grid::new(
            (n.div_ceil(units), k.div_ceil(PACKED_AT_ONCE), sizes.batch()),
            units,
        );
        pack_panels::launch(
            client,
            grid,
            &b.buffer,
            &mut packed.clone(),
            b.strides,
            sizes,
        )?;
        let mut side = Side::repeating(&packed);
        (side.strides.down, side.strides.across) = (units, k * units);
        Ok(Self(side))
    }
}

#[kernel]
#[allow(clippy::too_many_arguments)]
fn multiply_rows<S: Number, B: Number, O: Number, const N: usize, const ROWS: usize>(
    a: &[S],
    b: &[B],
    [left, right]: [Strides; 2],
    (groups, run): (Groups, usize),
    #[comptime] is_packed: bool,
    c: &mut [O],
    x: &[O],
    y: &[O],
    carried: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let ((nth, own), sizes) = (groups.own(), output.sizes);
    let (member, top) = (sizes.member(nth), CUBE_POS_Y * ROWS);
    let rows = row_starts::<ROWS>(left, output, member, top);
    for panel in own * run..sizes.n.div_ceil(CUBE_DIM).min((own + 1) * run) {
        let place = (member, top, panel * CUBE_DIM + UNIT_POS_PLANE);
        let right = (b, [right.at(member, 0, panel), right.down]);
        multiply_tile(
            (a, rows),
            right,
            is_packed,
            (c, x, y, carried),
            (output, place),
            &finish,
        );
    }
}

/// Where the slab starts in each row from `top`. Rows past the edge repeat the last, and are never stored.
#[device]
pub(crate) fn row_starts<const ROWS: usize>(
    left: Strides,
    output: Output,
    member: Member,
    top: usize,
) -> [usize; ROWS] {
    std::array::from_fn(|row| {
        left.at(member, (top + row).min(output.sizes.m - 1), 0) + output.slab.first
    })
}

/// Multiplies the rows by a panel, given by its start and its stride, and stores the sums down from a place.
#[device]
pub(crate) fn multiply_tile<S: Number, B: Number, O: Number, const N: usize, const ROWS: usize>(
    (a, rows): (&[S], [usize; ROWS]),
    (b, [first, down]): (&[B], [usize; 2]),
    #[comptime] is_packed: bool,
    buffers: (&mut [O], &[O], &[O], &mut [S]),
    (output, place): (Output, Place),
    finish: impl Fn(S, [O; N]) -> O,
) {
    let exists = place.2 < output.sizes.n;
    if is_packed || exists {
        let sums = sums_of(a, rows, b, [first, down, output.slab.depth], is_packed);
        if exists {
            output.store_column(buffers, place, &sums, &finish);
        }
    }
}

/// Twelve sums of two vectors fit in 16 registers. With 32, the rows' addresses are the limit.
pub(crate) fn rows_at_once(client: &Client) -> usize {
    if plane_dim(client) > 16 { 8 } else { 6 }
}

/// The rows that start at these places, times this unit's column of the panel that starts at `first`.
#[device]
fn sums_of<S: Number, B: Number, const ROWS: usize>(
    a: &[S],
    rows: [usize; ROWS],
    b: &[B],
    [first, down, depth]: [usize; 3],
    #[comptime] is_packed: bool,
) -> [S; ROWS] {
    let mut sums = [S::ZERO; ROWS];
    for chain in 0..depth.div_ceil(CHAIN) {
        let (start, len) = (chain * CHAIN, CHAIN.min(depth - chain * CHAIN));
        let mut chains = [S::ZERO; ROWS];
        let mut add = |terms: [&[S]; ROWS], at: usize, factor: B| {
            #[unroll]
            for row in 0..ROWS {
                chains[row] += terms[row][at] * factor.cast::<S>();
            }
        };
        if is_packed {
            let (mut panel, mut done) = (&b[first + start * CUBE_DIM..][..len * CUBE_DIM], start);
            if ROWS == 1 {
                sums[0] += dot_in_ways(&a[rows[0] + start..][..len], panel);
                (panel, done) = (
                    &panel[(len - len % WAYS) * CUBE_DIM..],
                    start + len - len % WAYS,
                );
            }
            // As long as the loop, these need no index checks.
            let terms = rows.map(|row| &a[row + done..][..panel.len() / CUBE_DIM]);
            for (at, factors) in panel.chunks_exact(CUBE_DIM).enumerate() {
                add(terms, at, factors[UNIT_POS]);
            }
        } else {
            let terms = rows.map(|row| &a[row + start..][..len]);
            for at in 0..len {
                add(terms, at, b[first + (start + at) * down + UNIT_POS]);
            }
        }
        #[unroll]
        for row in 0..ROWS {
            sums[row] += chains[row];
        }
    }
    sums
}

/// A row times this unit's column of a panel, without the last terms that fill no round.
#[device]
fn dot_in_ways<S: Number, B: Number>(row: &[S], panel: &[B]) -> S {
    let mut ways = [S::ZERO; WAYS];
    for (terms, factors) in row
        .chunks_exact(WAYS)
        .zip(panel.chunks_exact(WAYS * CUBE_DIM))
    {
        #[unroll]
        for way in 0..WAYS {
            ways[way] += terms[way] * factors[way * CUBE_DIM + UNIT_POS].cast::<S>();
        }
    }
    (ways[0] + ways[1]) + (ways[2] + ways[3])
}

/// The left side in the type of the sums, with dense rows.
pub(crate) fn dense_rows<A: Number, S: Number>(
    client: &Client,
    a: &Side<A>,
    sizes: Sizes,
) -> Result<Side<S>> {
    let a = a.distinct(sizes, [sizes.m, sizes.k])?;
    Ok(Side::repeating(&match retyped(&a) {
        Some(same) if a.strides()[3] == 1 && !client.is_warming() => same.clone(),
        _ => cast(client, &a)?,
    }))
}

/// Multiplies by the panels that `right` gives for each slab's first row and depth. Packed ones have
/// no gaps between their rows, and numbers in the columns that are past the edge.
pub(super) fn multiply_panels<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    is_packed: bool,
    right: impl Fn(usize, usize) -> Result<Panels<B>>,
) -> Result<()> {
    let (a, units) = (
        dense_rows::<A, S>(client, &job.a, job.sizes)?,
        plane_dim(client),
    );
    either(client, job.sizes.m == 1, |is_lone| {
        let (rows, deepest) = if is_lone {
            (1, DEEPEST_FOR_ONE)
        } else {
            (rows_at_once(client), DEEPEST)
        };
        let depth = job.slab_depth(deepest, WAYS);
        let panels = job.sizes.n.div_ceil(units);
        let run = panels.div_ceil(panels.div_ceil((WORTH_A_CUBE / depth).max(1)));
        let (groups, cubes) = Groups::new(
            job.sizes,
            [rows, units, run],
            depth * units * size_of::<B>(),
        );
        let grid = Grid::new(cubes, units);
        job.in_slabs(client, depth, |output, carried| {
            let Panels(b) = right(output.slab.first, output.slab.depth)?;
            let kernel = match rows {
                1 => multiply_rows::launch::<S, B, O, N, 1>,
                6 => multiply_rows::launch::<S, B, O, N, 6>,
                _ => multiply_rows::launch::<S, B, O, N, 8>,
            };
            let strides = [a.strides, b.strides];
            launch!(
                kernel,
                client,
                grid,
                [&a.buffer, &b.buffer, strides, (groups, run), is_packed],
                job,
                carried,
                output
            )
        })
    })
}

impl<T> Side<T> {
    /// The same without its first rows.
    pub(super) fn below(&self, row: usize) -> Result<Self> {
        let (buffer, strides) = (self.buffer.slice(row * self.strides.down..)?, self.strides);
        Ok(Self { buffer, strides })
    }
}

/// Whether packing the right side would cost more than it gains.
pub(super) fn reads_in_place<B>(sizes: Sizes, b: &Side<B>) -> bool {
    let is_narrow = b.strides.down <= 64;
    (b.strides.across == 1 || sizes.n == 1)
        && (sizes.k * sizes.n <= CACHED
            || is_narrow
            || sizes.k <= 8
            || (3..=12).contains(&sizes.m)
            || sizes.m <= 2 && sizes.k * sizes.n <= NEAR)
}

pub(super) fn multiply<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
) -> Result<()> {
    either(client, reads_in_place(job.sizes, b), |in_place| {
        multiply_panels(client, job, !in_place, |first, k| {
            let mut b = b.below(first)?;
            if in_place {
                b.strides.across = plane_dim(client);
                return Ok(Panels(b));
            }
            Panels::pack(client, &b, Sizes { k, ..job.sizes })
        })
    })
}
