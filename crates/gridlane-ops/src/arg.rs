//! Where along an axis the least or the greatest element is.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::Number;
use crate::reduce::{occupied, without_axis};
use crate::team::{Cut, Plan, Sharing};
use crate::view::{lines, start};

/// The index of no element.
const NOWHERE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash, DeviceType)]
struct Search {
    greatest: bool,
    /// Whether the elements are an earlier pass's winners, which have indices of their own.
    resumed: bool,
}

/// Finds the winner of each piece of each line, and its index, or `missing` if all are NaN.
/// `x_indices` is laid out as `x` is. `values` is empty if lines are not cut.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn search_pieces<I: Number, A: Number>(
    x: &Tensor<I>,
    x_indices: &[u32],
    values: &mut [A],
    indices: &mut [u32],
    cut: Cut,
    missing: u32,
    #[comptime] search: Search,
    #[comptime] sharing: Sharing,
) {
    let team = sharing.team(cut.lines);
    let ((first, len), step) = (cut.own_piece(), team.step(x));
    let offset = start(x, team.line, 1) + first * step;
    let worst = if search.greatest {
        A::LEAST
    } else {
        A::GREATEST
    };
    let (value, index) = team.fold(
        len,
        [(worst, NOWHERE); 2],
        |at| {
            let index = if search.resumed {
                x_indices[offset + at * step]
            } else {
                (first + at) as u32
            };
            (x[offset + at * step].cast::<A>(), index)
        },
        |best: (A, u32), next: (A, u32)| {
            let beats = if search.greatest {
                next.0 > best.0
            } else {
                next.0 < best.0
            };
            let ties = (next.0 == best.0) & (next.1 < best.1);
            if beats | ties { next } else { best }
        },
    );
    if !values.is_empty() {
        team.store(values, cut, value);
    }
    team.store(indices, cut, if index == NOWHERE { missing } else { index });
}

fn search_lines<I: Number, A: Number>(
    client: &Client,
    x: &TensorBuffer<I>,
    x_indices: &Buffer<u32>,
    out: &TensorBuffer<u32>,
    mut search: Search,
) -> Result<()> {
    let plan = Plan::new(client, x);
    let values = plan.partials::<A>(client)?;
    let is_last = !plan.goes_on(client, !search.resumed);
    let (mut indices, missing) = match is_last {
        true => (out.buffer().clone(), 0),
        false => (client.empty(values.len())?, NOWHERE),
    };
    plan.each(client, |plan| {
        let (grid, Plan { cut, sharing, .. }) = (plan.grid(), plan);
        let (values, indices) = (&mut values.buffer().clone(), &mut indices);
        search_pieces::launch(
            client, grid, x, x_indices, values, indices, cut, missing, search, sharing,
        )
    })?;
    if is_last {
        return Ok(());
    }
    search.resumed = true;
    search_lines::<A, A>(client, &values, &indices, out, search)
}

/// Refuses an axis whose indices do not all fit a `u32`, with one to spare.
pub(crate) fn check_indexable(operation: &str, len: usize) -> Result<()> {
    if len >= NOWHERE as usize {
        return Err(Error::Invalid(format!(
            "`{operation}` counts in `u32`, so it takes an axis of fewer than {NOWHERE} elements, \
             not {len}; split the axis"
        )));
    }
    Ok(())
}

fn find<T: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
    greatest: bool,
) -> Result<TensorBuffer<u32>> {
    let operation = if greatest { "argmax" } else { "argmin" };
    check_indexable(operation, occupied(operation, x, axis)?)?;
    let out = without_axis(client, x, axis)?;
    if !out.is_empty() {
        let resumed = false;
        let (x, search) = (lines(x, axis)?, Search { greatest, resumed });
        search_lines::<T, T::Wide>(client, &x, &client.empty(0)?, &out, search)?;
    }
    Ok(out)
}

/// The index of the first greatest element along an axis, which must not be empty and which the
/// result lacks. NaNs are skipped; a line of nothing else gives 0.
#[track_caller]
pub fn argmax<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<u32>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    find(client, x, axis, true)
}

/// As [`argmax`], for the first least element.
#[track_caller]
pub fn argmin<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<u32>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    find(client, x, axis, false)
}
