//! Adds whole slices at their indices along an axis.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::map::dense_as;
use crate::scatter::{checked, compensated};
use crate::team::{BLOCK, SMALL_TEAM, is_cpu, plane_dim};
use crate::variants::either;
use crate::view::{broadcast, resized, size_of_axis};
use crate::{Number, scatter_add};

/// The most elements of a slice that one cube has.
const COLUMNS: usize = 256;

/// For the CPU. A cube has some columns of every slice, and counts each slice's terms. Only after `plain`
/// of them does it keep what rounding has `lost`, which doubles the memory that it touches.
#[kernel]
fn add_slices<T: Number, A: Number>(
    indices: &Tensor<u32>,
    values: &[T],
    out: &mut [T],
    lost: &mut [A],
    counts: &mut [u8],
    [size, run]: [usize; 2],
    #[comptime] plain: u8,
) {
    let (left, len) = (CUBE_POS_X * COLUMNS, indices.shape(0));
    let width = COLUMNS.min(run - left);
    for at in 0..len {
        let index = checked(indices[at * indices.stride(0)], size);
        let (to, from) = (
            (CUBE_POS_Y * size + index) * run + left,
            (CUBE_POS_Y * len + at) * run + left,
        );
        let count = counts[CUBE_POS * size + index];
        sync_cube();
        if UNIT_POS == 0 {
            counts[CUBE_POS * size + index] = count.saturating_add(1);
        }
        sync_cube();
        if T::DIGITS == 0 || count < plain {
            share(width, |column| out[to + column] += values[from + column]);
        } else {
            share(width, |column| {
                let earlier = if count > plain {
                    lost[to + column]
                } else {
                    A::ZERO
                };
                (out[to + column], lost[to + column]) = compensated(
                    out[to + column],
                    values[from + column].cast::<A>() + earlier,
                );
            });
        }
    }
}

/// Has the cube's units visit each of `0..len`.
#[device]
fn share(len: usize, mut visit: impl FnMut(usize)) {
    for round in 0..len / CUBE_DIM {
        visit(round * CUBE_DIM + UNIT_POS);
    }
    if UNIT_POS < len % CUBE_DIM {
        visit(len - len % CUBE_DIM + UNIT_POS);
    }
}

fn by_slices<T: Number>(
    client: &Client,
    (x, axis): (&TensorBuffer<T>, usize),
    indices: &TensorBuffer<u32>,
    values: &TensorBuffer<T>,
) -> Result<TensorBuffer<T>> {
    let values = broadcast(values, &resized(x.shape(), axis, indices.len()))?;
    let (values, mut out) = (
        dense_as::<T, T>(client, &values)?,
        crate::to_dense(client, x)?,
    );
    let (size, run) = (
        x.shape()[axis],
        x.shape()[axis + 1..].iter().product::<usize>(),
    );
    let cubes = (run.div_ceil(COLUMNS), x.len() / (size * run));
    let lost = &mut client.empty::<T::Wide>(if T::DIGITS == 0 { 0 } else { x.len() })?;
    let counts = &mut client.zeros(cubes.0 * cubes.1 * size)?;
    // A type that is narrower than its sums is rounded once, so it keeps all that is lost.
    let plain = if size_of::<T>() < size_of::<T::Wide>() {
        0
    } else {
        BLOCK as u8
    };
    let units = plane_dim(client).max(if is_cpu(client) { 1 } else { SMALL_TEAM });
    either(client, run >= units / 4 || !is_cpu(client), |is_wide| {
        let grid = Grid::new(cubes, if is_wide { units } else { 1 });
        add_slices::launch(
            client,
            grid,
            indices,
            &values,
            &mut out,
            lost,
            counts,
            [size, run],
            plain,
        )
    })?;
    Ok(out)
}

/// A copy of `x` with each slice of `values` along an axis added to the slice at its index. `indices` has
/// one axis, with an index for each slice. This is the gradient of [`gather`](crate::gather).
#[track_caller]
pub fn index_add<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    indices: &impl AsTensor<u32>,
    values: &impl AsTensor<T>,
) -> Result<TensorBuffer<T>> {
    let (_call, x, indices) = (CallSite::enter(), x.as_tensor(), indices.as_tensor());
    let (&[count], &[stride], rank) = (indices.shape(), indices.strides(), x.shape().len()) else {
        let shape = indices.shape();
        return Err(Error::Invalid(format!(
            "`index_add` takes indices of one axis, not of shape {shape:?}"
        )));
    };
    size_of_axis(&x, axis)?;
    if is_cpu(client) && !x.is_empty() && count > 0 {
        return by_slices(client, (&x, axis), &indices, &values.as_tensor());
    }
    let (shape, strides) = (resized(&vec![1; rank], axis, count), vec![stride; rank]);
    let indices = TensorBuffer::new(indices.buffer().clone(), &shape, &strides)?;
    scatter_add(client, &x, axis, &indices, values)
}
