//! Picks elements by their indices along an axis.

use gridlane::prelude::*;
use gridlane::{CallSite, Result};

use crate::view::{empty, lines, merged, size_of_axis, start};

/// The units in a cube. Runs at least this long get cubes of their own, which read one index each.
const UNITS: usize = 128;

/// `out` is dense, and made of runs of `run` elements: one for each of the `count` indices, again
/// for each place on the axes before theirs.
#[kernel]
fn gather_runs<T: Copy>(
    x: &Tensor<T>,
    indices: &Tensor<u32>,
    out: &mut [T],
    count: usize,
    run: usize,
    #[comptime] long_runs: bool,
) {
    let (nth_run, within) = if long_runs {
        (CUBE_POS_Y, ABSOLUTE_POS_X)
    } else {
        (ABSOLUTE_POS_X / run, ABSOLUTE_POS_X % run)
    };
    let at = nth_run * run + within;
    if within < run && at < out.len() {
        let (index, axis) = (
            indices[start(indices, nth_run % count, 0)] as usize,
            x.rank() - 1,
        );
        assert!(
            index < x.shape(axis),
            "an index given to `gather` is beyond the end of its axis: {index} is not below {}",
            x.shape(axis)
        );
        out[at] = x[start(x, nth_run / count * run + within, 1) + index * x.stride(axis)];
    }
}

/// The slices of `x` at these indices along an axis. In the result, the axes of `indices` take the
/// place of that one, so `gather(table, 0, ids)` looks up rows.
///
/// An index beyond the axis is a fault, which reading the result reports.
#[track_caller]
pub fn gather<T: Element + DeviceType>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
    indices: &TensorBuffer<u32>,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    size_of_axis(x, axis)?;
    let (before, after) = (&x.shape()[..axis], &x.shape()[axis + 1..]);
    let out = empty(client, &[before, indices.shape(), after].concat())?;
    if !out.is_empty() {
        let (run, count) = (after.iter().product::<usize>(), indices.len());
        let long_runs = run >= UNITS;
        let cubes = match long_runs {
            true => (run.div_ceil(UNITS), out.len() / run),
            false => (out.len().div_ceil(UNITS), 1),
        };
        let (x, indices) = (lines(x, axis)?, merged(indices, 0)?);
        let (grid, flat) = (Grid::new(cubes, UNITS), &mut out.buffer().clone());
        gather_runs::launch(client, grid, &x, &indices, flat, count, run, long_runs)?;
    }
    Ok(out)
}
