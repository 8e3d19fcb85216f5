//! Copies between layouts, transposition among them.

use gridlane::prelude::*;
use gridlane::{AsTensor, AsTensorMut, CallSite, Result};

use crate::map::map_by_rows;
use crate::team::is_cpu;
use crate::variants::either;
use crate::view::{broadcast, check_distinct, empty, merged, size_of_axis, start, with_last};

/// The rows of a tile that a cube moves at once.
const BAND: usize = 8;
/// Matrices with a shorter side stay in cache as they are, and would leave most of a tile empty.
const SHORTEST_TILED_SIDE: usize = 24;
/// Larger elements fill much of a cache line by themselves.
const LARGEST_TILED_ELEMENT: usize = 8;

/// Copies matrices whose rows are dense in `to`, and whose columns are dense in `from`. A tile
/// turns round in shared memory, so that both are walked along their dense axes.
#[kernel]
fn turn_tiles<T: DeviceType + Copy, O>(
    from: &Tensor<T>,
    to: &mut Tensor<O>,
    function: impl Fn(T) -> O,
) {
    // A spare word keeps a column of the tile out of one bank, or one set of a cache.
    let side = CUBE_DIM_X;
    let pitch = side + comptime!(4_usize.div_ceil(size_of::<T>().max(1)));
    let mut tile = Shared::<T>::new(side * pitch);
    let (rows, columns) = (to.shape(to.rank() - 2), to.shape(to.rank() - 1));
    let (top, left) = (CUBE_POS_Y * side, CUBE_POS_X * side);

    let (first, step) = (start(from, CUBE_POS_Z, 2), from.stride(from.rank() - 1));
    for band in 0..side.min(columns - left).div_ceil(BAND) {
        let (row, column) = (UNIT_POS_X, band * BAND + UNIT_POS_Y);
        if top + row < rows && left + column < columns {
            tile[column * pitch + row] = from[first + (left + column) * step + top + row];
        }
    }
    sync_cube();
    let (first, step) = (start(to, CUBE_POS_Z, 2), to.stride(to.rank() - 2));
    for band in 0..side.min(rows - top).div_ceil(BAND) {
        let (row, column) = (band * BAND + UNIT_POS_Y, UNIT_POS_X);
        if top + row < rows && left + column < columns {
            to[first + (top + row) * step + left + column] = function(tile[column * pitch + row]);
        }
    }
}

/// An axis with a stride of 1 that is long enough to tile.
fn dense_axis<T>(x: &TensorBuffer<T>) -> Option<usize> {
    (0..x.shape().len())
        .find(|&axis| x.strides()[axis] == 1 && x.shape()[axis] >= SHORTEST_TILED_SIDE)
}

/// Copies `from`, [broadcast] to the shape of `to`, into `to`. That may be a slice or a permutation
/// of a larger tensor, whose other elements are left alone. The two must not share bytes.
///
/// The elements of `to` are then good if `from` is, whatever failure had spoiled them.
#[track_caller]
pub fn copy<T: Element + DeviceType>(
    client: &Client,
    from: &impl AsTensor<T>,
    to: &mut impl AsTensorMut<T>,
) -> Result<()> {
    let (_call, mut to) = (CallSite::enter(), to.as_tensor().into_owned());
    check_distinct(&to)?;
    let from = broadcast(from, to.shape())?;
    client.overwrite_tensor(&mut to, |to| copy_alike(client, &from, to))
}

/// The two have one shape.
pub(crate) fn copy_alike<T: Element + DeviceType>(
    client: &Client,
    from: &TensorBuffer<T>,
    to: &TensorBuffer<T>,
) -> Result<()> {
    map_into(client, from, to, device_fn!(|x: T| x))
}

/// Fills `to` with `function` of each element of `from`, which has its shape.
pub(crate) fn map_into<T: Element + DeviceType, O: Element + DeviceType>(
    client: &Client,
    from: &TensorBuffer<T>,
    to: &TensorBuffer<O>,
    function: DeviceFn<fn(T) -> O>,
) -> Result<()> {
    if to.is_empty() || to.shape().len() < 2 || size_of::<T>() > LARGEST_TILED_ELEMENT {
        return map_by_rows(client, from, to, function);
    }
    let turned = dense_axis(from).zip(dense_axis(to));
    let turned = turned.filter(|(down, across)| down != across);
    either(client, turned.is_some(), |tiles| {
        if !tiles {
            return map_by_rows(client, from, to, function);
        }
        let (down, across) = turned.unwrap_or((0, 1));
        let (rows, columns) = (to.shape()[down], to.shape()[across]);
        let side = if is_cpu(client) { 128 } else { 32 };
        let count = to.len() / (rows * columns);
        let cubes = (columns.div_ceil(side), rows.div_ceil(side), count);
        let from = merged(&with_last(from, &[down, across])?, 2)?;
        let mut to = merged(&with_last(to, &[down, across])?, 2)?;
        turn_tiles::launch(
            client,
            Grid::new(cubes, (side, BAND)),
            &from,
            &mut to,
            function,
        )
    })
}

/// A dense copy of elements that need not be of a type that kernels know.
pub(crate) fn dense_bytes<T: Element>(
    client: &Client,
    x: &TensorBuffer<T>,
) -> Result<TensorBuffer<T>> {
    fn by_words<T, W: Element + DeviceType>(
        client: &Client,
        tensors: [&TensorBuffer<T>; 2],
    ) -> Result<()> {
        let words = size_of::<T>() / size_of::<W>();
        let [from, to] = tensors.map(|x| {
            let strides = x
                .strides()
                .iter()
                .map(|stride| stride.saturating_mul(words));
            let (mut shape, mut strides) = (x.shape().to_vec(), Vec::from_iter(strides));
            if words > 1 {
                shape.push(words);
                strides.push(1);
            }
            TensorBuffer::<W>::new(x.buffer().cast()?, &shape, &strides)
        });
        copy_alike(client, &from?, &to?)
    }
    let out = empty(client, x.shape())?;
    match align_of::<T>() {
        1 => by_words::<T, u8>(client, [x, &out])?,
        2 => by_words::<T, u16>(client, [x, &out])?,
        _ => by_words::<T, u32>(client, [x, &out])?,
    }
    Ok(out)
}

/// A dense copy.
#[track_caller]
pub fn to_dense<T: Element + DeviceType>(
    client: &Client,
    x: &impl AsTensor<T>,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    let out = empty(client, x.shape())?;
    copy_alike(client, &x, &out)?;
    Ok(out)
}

/// A dense copy with two axes exchanged. `TensorBuffer::permute` gives the same as a view.
#[track_caller]
pub fn transpose<T: Element + DeviceType>(
    client: &Client,
    x: &impl AsTensor<T>,
    first: usize,
    second: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    size_of_axis(x, first.max(second))?;
    let mut axes: Vec<usize> = (0..x.shape().len()).collect();
    axes.swap(first, second);
    to_dense(client, &x.permute(&axes)?)
}
