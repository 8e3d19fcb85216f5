//! The first few elements of each line's order, without sorting the rest.
//!
//! A plane finds the `k`-th key of its piece of a line, one bit after another, and keeps the elements up to
//! that, in the order that they have. What the pieces keep is a shorter line, and at last only that is sorted.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use super::{Order, argsort, key_of};
use crate::arg::check_indexable;
use crate::team::{has_narrow_planes, plane_dim};
use crate::variants::either;
use crate::view::{empty, lines, reshape, size_of_axis, start, with_last};
use crate::{Number, gather_elements, to_dense};

/// The most keys in a piece, for each unit of the plane and in all.
const KEYS_A_UNIT: usize = 256;
const MOST_KEYS: usize = 2000;

/// X counts the pieces, each of which has at least `k` elements, and Y the lines. `x_indices` has the indices of
/// an `x` that an earlier launch has kept, and is otherwise empty.
#[kernel]
fn keep_first<T: Number, K: Int>(
    x: &Tensor<T>,
    x_indices: &[u32],
    values: &mut [T],
    indices: &mut [u32],
    k: u32,
    flip: K,
) {
    let mut keys = Shared::<K>::new(
        (KEYS_A_UNIT * CUBE_DIM)
            .min(MOST_KEYS)
            .next_multiple_of(CUBE_DIM),
    );
    let (size, step) = (x.shape(x.rank() - 1), x.stride(x.rank() - 1));
    let (even, spare) = (size / CUBE_COUNT_X, size % CUBE_COUNT_X);
    let (first, len) = (
        CUBE_POS_X * even + CUBE_POS_X.min(spare),
        even + usize::from(CUBE_POS_X < spare),
    );
    let (from, keys) = (
        start(x, CUBE_POS_Y, 1) + first * step,
        &mut keys[..len.next_multiple_of(CUBE_DIM)],
    );
    for (round, keys) in keys.chunks_exact_mut(CUBE_DIM).enumerate() {
        let at = round * CUBE_DIM + UNIT_POS;
        keys[UNIT_POS] = if at < len {
            key_of(x[from + at * step], flip)
        } else {
            K::MAX
        };
    }
    // The greatest bound that has no more than `k` keys below it, unless a lesser one has just so many.
    let (mut bound, mut below) = (K::ZERO, 0);
    for bit in (0..K::BITS).rev() {
        let trial = bound | (K::ONE << bit);
        let count = plane_sum(
            keys.chunks_exact(CUBE_DIM)
                .map(|keys| u32::from(keys[UNIT_POS] < trial))
                .sum::<u32>(),
        );
        (bound, below) = if count <= k {
            (trial, count)
        } else {
            (bound, below)
        };
        if count == k {
            break;
        }
    }
    let (mut ties, mut to) = (k - below, CUBE_POS * k as usize);
    for (round, keys) in keys.chunks_exact(CUBE_DIM).enumerate() {
        let (at, key) = (round * CUBE_DIM + UNIT_POS, keys[UNIT_POS]);
        if plane_any(key <= bound) {
            let is_tie = (key == bound) & (at < len);
            let is_kept = (key < bound) | is_tie & (plane_exclusive_sum(u32::from(is_tie)) < ties);
            let place = to + plane_exclusive_sum(u32::from(is_kept)) as usize;
            if is_kept {
                values[place] = x[from + at * step];
                indices[place] = if x_indices.is_empty() {
                    (first + at) as u32
                } else {
                    x_indices[from + at]
                };
            }
            ties = ties.saturating_sub(plane_ballot(is_tie).count_ones());
            to += plane_ballot(is_kept).count_ones() as usize;
        }
    }
}

type Top<T> = (TensorBuffer<T>, TensorBuffer<u32>);

fn longest_piece(client: &Client) -> usize {
    (KEYS_A_UNIT * plane_dim(client)).min(MOST_KEYS)
}

fn by_sorting<T: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
    k: usize,
    order: Order,
) -> Result<Top<T>> {
    let indices = to_dense(client, &argsort(client, x, axis, order)?.slice(axis, ..k)?)?;
    Ok((gather_elements(client, x, axis, &indices)?, indices))
}

fn by_keeping<T: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
    k: usize,
    order: Order,
) -> Result<Top<T>> {
    let (count, last, flip) = (
        x.len() / x.shape()[axis],
        x.shape().len() - 1,
        order.flip::<T::Key>(),
    );
    let keep = |(x, x_indices): Top<T>| {
        let pieces = (x.len() / count).div_ceil(longest_piece(client));
        let (mut values, mut indices) = (
            empty(client, &[count, pieces * k])?,
            empty(client, &[count, pieces * k])?,
        );
        let grid = Grid::new((pieces, count), plane_dim(client));
        keep_first::launch(
            client,
            grid,
            &x,
            &x_indices,
            &mut values,
            &mut indices,
            k as u32,
            flip,
        )?;
        Ok::<_, Error>((values, indices))
    };
    let mut kept = keep((lines(x, axis)?, empty(client, &[0])?))?;
    if client.is_warming() {
        keep(kept.clone())?;
    }
    while kept.0.len() > count * k && !client.is_warming() {
        kept = keep(kept)?;
    }
    let places = argsort(client, &kept.0, 1, order)?.slice(1, ..k)?;
    let shape = [&with_last(x, &[axis])?.shape()[..last], &[k]].concat();
    let back = Vec::from_iter((0..axis).chain([last]).chain(axis..last));
    fn arrange<T: Number>(
        client: &Client,
        kept: &TensorBuffer<T>,
        places: &TensorBuffer<u32>,
        [shape, back]: [&[usize]; 2],
    ) -> Result<TensorBuffer<T>> {
        crate::map::dense_as(
            client,
            &reshape(&gather_elements(client, kept, 1, places)?, shape)?.permute(back)?,
        )
    }
    Ok((
        arrange(client, &kept.0, &places, [&shape, &back])?,
        arrange(client, &kept.1, &places, [&shape, &back])?,
    ))
}

/// The first `k` elements that [`sort`](crate::sort) would give along an axis, and their indices. So
/// [`Order::Descending`] gives the greatest.
#[track_caller]
pub fn top_k<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    k: usize,
    order: Order,
) -> Result<(TensorBuffer<T>, TensorBuffer<u32>)> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    let len = size_of_axis(x, axis)?;
    check_indexable("top_k", len)?;
    if k > len {
        return Err(Error::Invalid(format!(
            "cannot take the top {k} along axis {axis} of shape {:?}",
            x.shape()
        )));
    }
    let none = x.slice(axis, ..k)?;
    if none.is_empty() {
        return Ok((empty(client, none.shape())?, empty(client, none.shape())?));
    }
    let mut top = None;
    either(
        client,
        3 * k <= longest_piece(client) && 2 * k < len && len > 32 && !has_narrow_planes(client),
        |keeps| {
            let find = if keeps { by_keeping } else { by_sorting };
            top = Some(find(client, x, axis, k, order)?);
            Ok(())
        },
    )?;
    Ok(top.expect("the chosen way has run"))
}
