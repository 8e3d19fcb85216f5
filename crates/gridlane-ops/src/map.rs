//! Element-wise maps, with broadcasting.

use gridlane::prelude::*;
use gridlane::{CallSite, Result};

use crate::Number;
use crate::view::{broadcast, common_shape, empty, last_axis, merged, start};

/// An input as its kernel takes it, and whether neighbouring positions share an element. The CPU
/// then loads it once for a plane, where a stride of 0 that is known only at run time would gather.
fn operand<T>(x: &TensorBuffer<T>, shape: &[usize]) -> Result<(TensorBuffer<T>, bool)> {
    let x = merged(&broadcast(x, shape)?, 0)?;
    let repeats = last_axis(&x).1 == 0;
    Ok((x, repeats))
}

#[device]
fn element<T: Copy>(x: &Tensor<T>, #[comptime] repeats: bool) -> T {
    if !repeats {
        x[start(x, ABSOLUTE_POS, 0)]
    } else if x.rank() == 1 {
        x[0]
    } else {
        x[start(x, ABSOLUTE_POS / x.shape(x.rank() - 1), 1)]
    }
}

#[kernel]
fn map_one<A: Copy, O>(
    a: &Tensor<A>,
    out: &mut Tensor<O>,
    len: usize,
    function: impl Fn(A) -> O,
    #[comptime] repeats: bool,
) {
    if ABSOLUTE_POS < len {
        let at = start(out, ABSOLUTE_POS, 0);
        out[at] = function(element(a, repeats));
    }
}

#[kernel]
fn map_two<A: Copy, B: Copy, O>(
    a: &Tensor<A>,
    b: &Tensor<B>,
    out: &mut [O],
    function: impl Fn(A, B) -> O,
    #[comptime] repeats: [bool; 2],
) {
    if ABSOLUTE_POS < out.len() {
        out[ABSOLUTE_POS] = function(element(a, repeats[0]), element(b, repeats[1]));
    }
}

#[kernel]
fn map_three<A: Copy, B: Copy, C: Copy, O>(
    a: &Tensor<A>,
    b: &Tensor<B>,
    c: &Tensor<C>,
    out: &mut [O],
    function: impl Fn(A, B, C) -> O,
    #[comptime] repeats: [bool; 3],
) {
    if ABSOLUTE_POS < out.len() {
        out[ABSOLUTE_POS] = function(
            element(a, repeats[0]),
            element(b, repeats[1]),
            element(c, repeats[2]),
        );
    }
}

/// Fills `out`, whose axes must not overlap, with `function` of each element of `a` in turn. They
/// have as many elements, in any shapes.
pub(crate) fn map_in_order<A: Element + DeviceType, O: Element + DeviceType>(
    client: &Client,
    a: &TensorBuffer<A>,
    out: &TensorBuffer<O>,
    function: DeviceFn<fn(A) -> O>,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let ((a, repeats), len) = (operand(a, a.shape())?, out.len());
    let out = &mut merged(out, 0)?;
    map_one::launch(client, Grid::cover(len), &a, out, len, function, repeats)
}

/// `function` of each element. Write the function with [`device_fn!`]; the numbers that it captures
/// may change from call to call without a new compile.
#[track_caller]
pub fn map<A: Element + DeviceType, O: Element + DeviceType>(
    client: &Client,
    a: &TensorBuffer<A>,
    function: DeviceFn<fn(A) -> O>,
) -> Result<TensorBuffer<O>> {
    let _call = CallSite::enter();
    let out = empty(client, a.shape())?;
    map_in_order(client, a, &out, function)?;
    Ok(out)
}

/// `function` of each pair of elements, after both tensors are [broadcast] to one shape.
#[track_caller]
pub fn map2<A, B, O>(
    client: &Client,
    a: &TensorBuffer<A>,
    b: &TensorBuffer<B>,
    function: DeviceFn<fn(A, B) -> O>,
) -> Result<TensorBuffer<O>>
where
    A: Element + DeviceType,
    B: Element + DeviceType,
    O: Element + DeviceType,
{
    let _call = CallSite::enter();
    let shape = common_shape(&[a.shape(), b.shape()])?;
    let out = empty(client, &shape)?;
    if !out.is_empty() {
        let (a, b) = (operand(a, &shape)?, operand(b, &shape)?);
        let (grid, flat) = (Grid::cover(out.len()), &mut out.buffer().clone());
        map_two::launch(client, grid, &a.0, &b.0, flat, function, [a.1, b.1])?;
    }
    Ok(out)
}

/// As [`map2`], for three tensors.
#[track_caller]
pub fn map3<A, B, C, O>(
    client: &Client,
    a: &TensorBuffer<A>,
    b: &TensorBuffer<B>,
    c: &TensorBuffer<C>,
    function: DeviceFn<fn(A, B, C) -> O>,
) -> Result<TensorBuffer<O>>
where
    A: Element + DeviceType,
    B: Element + DeviceType,
    C: Element + DeviceType,
    O: Element + DeviceType,
{
    let _call = CallSite::enter();
    let shape = common_shape(&[a.shape(), b.shape(), c.shape()])?;
    let out = empty(client, &shape)?;
    if !out.is_empty() {
        let (a, b) = (operand(a, &shape)?, operand(b, &shape)?);
        let (c, flat) = (operand(c, &shape)?, &mut out.buffer().clone());
        let (grid, repeats) = (Grid::cover(out.len()), [a.1, b.1, c.1]);
        map_three::launch(client, grid, &a.0, &b.0, &c.0, flat, function, repeats)?;
    }
    Ok(out)
}

pub(crate) fn cast_into<A: Number, O: Number>(
    client: &Client,
    a: &TensorBuffer<A>,
    out: &TensorBuffer<O>,
) -> Result<()> {
    map_in_order(client, a, out, device_fn!(|a: A| a.cast::<O>()))
}

/// Each element `as O`.
#[track_caller]
pub fn cast<A: Number, O: Number>(client: &Client, a: &TensorBuffer<A>) -> Result<TensorBuffer<O>> {
    let _call = CallSite::enter();
    let out = empty(client, a.shape())?;
    cast_into(client, a, &out)?;
    Ok(out)
}
