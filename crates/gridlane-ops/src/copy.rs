//! Copies between layouts, transposition among them.

use gridlane::prelude::*;
use gridlane::{CallSite, Result};

use crate::map::map_in_order;
use crate::team::is_cpu;
use crate::view::{broadcast, check_distinct, empty, merged, size_of_axis, start, with_last};

/// The rows of a tile that a cube moves at once.
const BAND: usize = 8;
/// Larger elements fill much of a cache line by themselves.
const LARGEST_TILED_ELEMENT: usize = 8;

/// Copies matrices whose rows are dense in `to`, and whose columns are dense in `from`. A tile
/// turns round in shared memory, so that both are walked along their dense axes.
#[kernel]
fn turn_tiles<T: DeviceType + Copy>(from: &Tensor<T>, to: &mut Tensor<T>) {
    // The spare column keeps a column of the tile out of one bank, or one set of a cache.
    let side = CUBE_DIM_X;
    let mut tile = Shared::<T>::new(side * (side + 1));
    let (rows, columns) = (to.shape(to.rank() - 2), to.shape(to.rank() - 1));
    let (top, left) = (CUBE_POS_Y * side, CUBE_POS_X * side);

    let (first, step) = (start(from, CUBE_POS_Z, 2), from.stride(from.rank() - 1));
    for band in 0..side / BAND {
        let (row, column) = (UNIT_POS_X, band * BAND + UNIT_POS_Y);
        if top + row < rows && left + column < columns {
            tile[column * (side + 1) + row] = from[first + (left + column) * step + top + row];
        }
    }
    sync_cube();
    let (first, step) = (start(to, CUBE_POS_Z, 2), to.stride(to.rank() - 2));
    for band in 0..side / BAND {
        let (row, column) = (band * BAND + UNIT_POS_Y, UNIT_POS_X);
        if top + row < rows && left + column < columns {
            to[first + (top + row) * step + left + column] = tile[column * (side + 1) + row];
        }
    }
}

/// An axis with a stride of 1 that is long enough to tile.
fn dense_axis<T>(x: &TensorBuffer<T>) -> Option<usize> {
    (0..x.shape().len()).find(|&axis| x.strides()[axis] == 1 && x.shape()[axis] >= BAND)
}

/// Copies `from`, [broadcast] to the shape of `to`, into `to`. That may be a slice or a permutation
/// of a larger tensor, whose other elements are left alone. The two must not share bytes.
///
/// The elements of `to` are then good if `from` is, whatever failure had spoiled them.
#[track_caller]
pub fn copy<T: Element + DeviceType>(
    client: &Client,
    from: &TensorBuffer<T>,
    to: &mut TensorBuffer<T>,
) -> Result<()> {
    let _call = CallSite::enter();
    check_distinct(to)?;
    let from = broadcast(from, to.shape())?;
    client.overwrite_tensor(to, |to| copy_alike(client, &from, to))
}

/// The two have one shape.
fn copy_alike<T: Element + DeviceType>(
    client: &Client,
    from: &TensorBuffer<T>,
    to: &TensorBuffer<T>,
) -> Result<()> {
    let tiles = !to.is_empty() && size_of::<T>() <= LARGEST_TILED_ELEMENT;
    match (dense_axis(from), dense_axis(to)) {
        (Some(down), Some(across)) if tiles && down != across => {
            let (rows, columns) = (to.shape()[down], to.shape()[across]);
            let matrices = |x: &TensorBuffer<T>| merged(&with_last(x, &[down, across])?, 2);
            let side = if is_cpu(client) { 128 } else { 32 };
            let count = to.len() / (rows * columns);
            let cubes = (columns.div_ceil(side), rows.div_ceil(side), count);
            let grid = Grid::new(cubes, (side, BAND));
            turn_tiles::launch(client, grid, &matrices(from)?, &mut matrices(to)?)
        }
        _ => map_in_order(client, from, to, device_fn!(|x: T| x)),
    }
}

/// A dense copy.
#[track_caller]
pub fn to_dense<T: Element + DeviceType>(
    client: &Client,
    x: &TensorBuffer<T>,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    let out = empty(client, x.shape())?;
    copy_alike(client, x, &out)?;
    Ok(out)
}

/// A dense copy with two axes exchanged. `TensorBuffer::permute` gives the same as a view.
#[track_caller]
pub fn transpose<T: Element + DeviceType>(
    client: &Client,
    x: &TensorBuffer<T>,
    first: usize,
    second: usize,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    size_of_axis(x, first.max(second))?;
    let mut axes: Vec<usize> = (0..x.shape().len()).collect();
    axes.swap(first, second);
    to_dense(client, &x.permute(&axes)?)
}
