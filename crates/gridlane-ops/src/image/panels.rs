//! The convolution for the CPU: a product whose cubes each unfold their own panels of the right side.
//!
//! The panels then never leave the cache of the core that multiplies them.

use gridlane::Result;
use gridlane::prelude::*;

use super::Slide;
use super::taps::each_tap;
use crate::Number;
use crate::matmul::{
    DEEPEST, Job, Output, Side, Sizes, Strides, dense_rows, launch, multiply_tile, row_starts,
    rows_at_once,
};
use crate::team::plane_dim;

/// Unfolding a panel takes about as long as multiplying it by so many rows.
const UNFOLDING: usize = 10;
/// Fetching rows of weights takes about as long as multiplying them by one panel in so many.
const FETCHING: usize = 6;

/// What a cube has: X counts the bands of rows, Y the runs of panels, and Z the products.
#[derive(Clone, Copy, DeviceType)]
struct Share {
    /// The blocks of rows in a band.
    blocks: usize,
    panels: usize,
}

impl Share {
    /// The one that should finish soonest. Narrow bands unfold the same panels again, and short runs fetch
    /// the same weights again.
    fn best(
        sizes: Sizes,
        [rows, units]: [usize; 2],
        most_panels: usize,
        cores: usize,
    ) -> (Self, Grid) {
        let (blocks, panels) = (sizes.m.div_ceil(rows), sizes.n.div_ceil(units));
        let cubes = |it: &Self| {
            (
                blocks.div_ceil(it.blocks),
                panels.div_ceil(it.panels),
                sizes.batch(),
            )
        };
        let time = |it: &Self| {
            let ((bands, runs, batch), rows) = (cubes(it), it.blocks * rows);
            let cube = it.panels * (rows + UNFOLDING) + rows / FETCHING;
            // Cores are not equally fast, so the last cube is waited for.
            (4 * (bands * runs * batch).div_ceil(cores) + 1).saturating_mul(cube)
        };
        let shares = (0..=blocks.ilog2()).flat_map(|halvings| {
            (1..=most_panels.min(panels).min(8)).map(move |panels| Self {
                blocks: blocks.div_ceil(1 << halvings),
                panels,
            })
        });
        let best = shares.min_by_key(time).expect("a product has a panel");
        (best, Grid::new(cubes(&best), units))
    }
}

/// `right` leads to a product's first channel in `images`.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn convolve_panels<T: Number, S: Number, const N: usize, const ROWS: usize>(
    weights: &[S],
    images: &[T],
    [left, right]: [Strides; 2],
    (slides, share): ([Slide; 3], Share),
    #[comptime] room: usize,
    c: &mut [T],
    x: &[T],
    y: &[T],
    carried: &mut [S],
    output: Output,
    finish: impl Fn(S, [T; N]) -> T,
) {
    // A unit reads only the column that it wrote, so there is no barrier.
    let mut unfolded = Shared::<T>::new(room);
    let (sizes, slab, member) = (output.sizes, output.slab, output.sizes.member(CUBE_POS_Z));
    let first_panel = CUBE_POS_Y * share.panels;
    let panels = share.panels.min(sizes.n.div_ceil(CUBE_DIM) - first_panel);
    let column = |panel: usize| (first_panel + panel) * CUBE_DIM + UNIT_POS;

    let taps = slides[0].taps * slides[1].taps * slides[2].taps;
    let [first, end] = [slab.first, slab.first + slab.depth].map(|row| (row / taps, row % taps));
    for panel in 0..panels {
        each_tap(slides, column(panel), column(panel) < sizes.n, |tap| {
            let from = |(channel, nth): (usize, usize)| channel + usize::from(tap.nth < nth);
            for channel in from(first)..from(end) {
                let row = panel * slab.depth + channel * taps + tap.nth - slab.first;
                unfolded[row * CUBE_DIM + UNIT_POS] =
                    tap.load(images, right.at(member, channel, 0), T::ZERO);
            }
        });
    }

    let first_block = CUBE_POS_X * share.blocks;
    for block in first_block..sizes.m.div_ceil(ROWS).min(first_block + share.blocks) {
        let rows = row_starts::<ROWS>(left, output, member, block * ROWS);
        for panel in 0..panels {
            let place = (member, block * ROWS, column(panel));
            let right = (&unfolded[..], [panel * slab.depth * CUBE_DIM, CUBE_DIM]);
            multiply_tile(
                (weights, rows),
                right,
                true,
                (c, x, y, carried),
                (output, place),
                &finish,
            );
        }
    }
}

/// `images` has a product's channels as its rows.
pub(super) fn convolve<T: Number, const N: usize>(
    client: &Client,
    job: &Job<T, T::Wide, T, N>,
    images: &Side<T>,
    slides: [Slide; 3],
) -> Result<()> {
    let (units, rows) = (plane_dim(client), rows_at_once(client));
    let (weights, depth) = (
        dense_rows(client, &job.a, job.sizes)?,
        job.slab_depth(DEEPEST, 1),
    );
    let held = DEEPEST * if size_of::<T>() > 4 { 1 } else { 2 };
    let cores = client.properties().compute_units as usize;
    let (share, grid) = Share::best(job.sizes, [rows, units], held / depth, cores);
    let kernel = match rows {
        6 => convolve_panels::launch::<T, T::Wide, N, 6>,
        _ => convolve_panels::launch::<T, T::Wide, N, 8>,
    };
    let strides = [weights.strides, images.strides];
    job.in_slabs(client, depth, |output, carried| {
        launch!(
            kernel,
            client,
            grid,
            [
                &weights.buffer,
                &images.buffer,
                strides,
                (slides, share),
                held * units
            ],
            job,
            carried,
            output
        )
    })
}
