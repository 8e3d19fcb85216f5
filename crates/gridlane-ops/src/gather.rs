//! Picks elements by their indices along an axis.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Result};

use crate::view::{broadcast, empty, resized, size_of_axis};
use crate::walk::{Route, Walk, on_route};

/// The walk has `x` as if each index were 0.
#[kernel]
fn gather_at<T: Copy, const AXES: usize>(
    x: &[T],
    indices: &[u32],
    out: &mut [T],
    walk: Walk<3, AXES>,
    [size, stride]: [usize; 2],
) {
    let offset = |index: u32| {
        let index = index as usize;
        assert!(
            index < size,
            "an index to gather is beyond the end of its axis: {index} is not below {size}"
        );
        index * stride
    };
    walk.each(true, |[from, index, to]| {
        let value = match index.step {
            0 => from.plus(offset(indices[index.first])).load(x),
            _ => x[from.at() + offset(index.load(indices))],
        };
        to.store(out, value);
    });
}

/// The result has the shape of `indices`, and `strides` are those of `x` on its axes.
fn gather_by<T: Element + DeviceType>(
    client: &Client,
    (x, axis): (&TensorBuffer<T>, usize),
    strides: &[usize],
    indices: &TensorBuffer<u32>,
) -> Result<TensorBuffer<T>> {
    let out = empty(client, indices.shape())?;
    if !out.is_empty() {
        let route = Route::new(
            out.shape(),
            [strides, indices.strides(), out.strides()],
            false,
        );
        let (along, flat) = (
            [x.shape()[axis], x.strides()[axis]],
            &mut out.buffer().clone(),
        );
        on_route!(client, route, |walk, grid| {
            gather_at::launch(
                client,
                grid,
                x.buffer(),
                indices.buffer(),
                flat,
                walk,
                along,
            )
        })?;
    }
    Ok(out)
}

/// The slices of `x` at these indices along an axis. In the result, the axes of `indices` take the
/// place of that one, so `gather(table, 0, ids)` looks up rows.
///
/// An index beyond the axis is a fault, which reading the result reports.
#[track_caller]
pub fn gather<T: Element + DeviceType>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    indices: &impl AsTensor<u32>,
) -> Result<TensorBuffer<T>> {
    let (_call, x, indices) = (CallSite::enter(), x.as_tensor(), indices.as_tensor());
    size_of_axis(&x, axis)?;
    let around =
        |outer: &[usize], own: &[usize]| [&outer[..axis], own, &outer[axis + 1..]].concat();
    let (shape, zeros) = (around(x.shape(), indices.shape()), |len: usize| {
        vec![0; len]
    });
    let strides = around(x.strides(), &zeros(indices.shape().len()));
    let repeated = around(&zeros(x.shape().len()), indices.strides());
    gather_by(
        client,
        (&x, axis),
        &strides,
        &TensorBuffer::new(indices.buffer().clone(), &shape, &repeated)?,
    )
}

/// For each of `indices`, the element of `x` that has that index along an axis, and the same place on
/// the others. So it turns the result of [`argsort`](crate::argsort) into the sorted values.
///
/// `indices` has as many axes as `x`, and is [broadcast] on the others. An index beyond the axis is a
/// fault, which reading the result reports.
#[track_caller]
pub fn gather_elements<T: Element + DeviceType>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    indices: &impl AsTensor<u32>,
) -> Result<TensorBuffer<T>> {
    let (_call, x, indices) = (CallSite::enter(), x.as_tensor(), indices.as_tensor());
    size_of_axis(&x, axis)?;
    let indices = broadcast(
        &indices,
        &resized(x.shape(), axis, size_of_axis(&indices, axis)?),
    )?;
    gather_by(client, (&x, axis), &resized(x.strides(), axis, 0), &indices)
}
