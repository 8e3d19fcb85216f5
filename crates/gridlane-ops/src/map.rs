//! Element-wise maps, with broadcasting.

use gridlane::prelude::*;
use gridlane::{AsTensor, AsTensorMut, CallSite, Result};

use crate::Number;
use crate::copy::map_into;
use crate::view::{broadcast, check_apart, check_distinct, common_shape, empty};
use crate::walk::{Route, Walk, is_flat, on_route};

#[kernel]
fn map_one<A: Copy, O, const AXES: usize>(
    a: &[A],
    out: &mut [O],
    walk: Walk<2, AXES>,
    function: impl Fn(A) -> O,
) {
    walk.each(true, |[from, to]| to.store(out, function(from.load(a))));
}

#[kernel]
fn map_two<A: Copy, B: Copy, O, const AXES: usize>(
    a: &[A],
    b: &[B],
    out: &mut [O],
    walk: Walk<3, AXES>,
    function: impl Fn(A, B) -> O,
) {
    walk.each(true, |[x, y, to]| {
        to.store(out, function(x.load(a), y.load(b)))
    });
}

#[kernel]
fn map_three<A: Copy, B: Copy, C: Copy, O, const AXES: usize>(
    a: &[A],
    b: &[B],
    c: &[C],
    out: &mut [O],
    walk: Walk<4, AXES>,
    function: impl Fn(A, B, C) -> O,
) {
    walk.each(true, |[x, y, z, to]| {
        to.store(out, function(x.load(a), y.load(b), z.load(c)))
    });
}

#[kernel]
fn update_one<A: Copy, const AXES: usize>(
    a: &mut [A],
    walk: Walk<1, AXES>,
    function: impl Fn(A) -> A,
) {
    walk.each(false, |[own]| {
        let result = function(own.load(a));
        own.store(a, result);
    });
}

#[kernel]
fn update_two<A: Copy, B: Copy, const AXES: usize>(
    a: &mut [A],
    b: &[B],
    walk: Walk<2, AXES>,
    function: impl Fn(A, B) -> A,
) {
    walk.each(false, |[other, own]| {
        let result = function(own.load(a), other.load(b));
        own.store(a, result);
    });
}

/// Fills `out`, whose axes must not overlap, with `function` of each element of `a`, which has its shape.
pub(crate) fn map_by_rows<A: Element + DeviceType, O: Element + DeviceType>(
    client: &Client,
    a: &TensorBuffer<A>,
    out: &TensorBuffer<O>,
    function: DeviceFn<fn(A) -> O>,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let route = Route::new(
        out.shape(),
        [a.strides(), out.strides()],
        a.is_dense() && out.is_dense(),
    );
    let to = &mut out.buffer().clone();
    on_route!(client, route, flat, |walk, grid| map_one::launch(
        client,
        grid,
        a.buffer(),
        to,
        walk,
        function
    ))
}

/// `function` of each element. Write the function with [`device_fn!`]; the numbers that it captures
/// may change from call to call without a new compile.
#[track_caller]
pub fn map<A: Element + DeviceType, O: Element + DeviceType>(
    client: &Client,
    a: &impl AsTensor<A>,
    function: DeviceFn<fn(A) -> O>,
) -> Result<TensorBuffer<O>> {
    let (_call, a) = (CallSite::enter(), a.as_tensor());
    let out = empty(client, a.shape())?;
    map_into(client, &a, &out, function)?;
    Ok(out)
}

/// `function` of each pair of elements, after both tensors are [broadcast] to one shape.
#[track_caller]
pub fn map2<A, B, O>(
    client: &Client,
    a: &impl AsTensor<A>,
    b: &impl AsTensor<B>,
    function: DeviceFn<fn(A, B) -> O>,
) -> Result<TensorBuffer<O>>
where
    A: Element + DeviceType,
    B: Element + DeviceType,
    O: Element + DeviceType,
{
    let (_call, a, b) = (CallSite::enter(), a.as_tensor(), b.as_tensor());
    let shape = common_shape(&[a.shape(), b.shape()])?;
    let out = empty(client, &shape)?;
    if !out.is_empty() {
        let is_flat = is_flat(&a, &shape) && is_flat(&b, &shape);
        let (a, b, to) = (
            broadcast(&a, &shape)?,
            broadcast(&b, &shape)?,
            &mut out.buffer().clone(),
        );
        let route = Route::new(&shape, [a.strides(), b.strides(), out.strides()], is_flat);
        on_route!(client, route, flat, |walk, grid| {
            map_two::launch(client, grid, a.buffer(), b.buffer(), to, walk, function)
        })?;
    }
    Ok(out)
}

/// As [`map2`], for three tensors.
#[track_caller]
pub fn map3<A, B, C, O>(
    client: &Client,
    a: &impl AsTensor<A>,
    b: &impl AsTensor<B>,
    c: &impl AsTensor<C>,
    function: DeviceFn<fn(A, B, C) -> O>,
) -> Result<TensorBuffer<O>>
where
    A: Element + DeviceType,
    B: Element + DeviceType,
    C: Element + DeviceType,
    O: Element + DeviceType,
{
    let _call = CallSite::enter();
    let (a, b, c) = (a.as_tensor(), b.as_tensor(), c.as_tensor());
    let shape = common_shape(&[a.shape(), b.shape(), c.shape()])?;
    let out = empty(client, &shape)?;
    if !out.is_empty() {
        let is_flat = is_flat(&a, &shape) && is_flat(&b, &shape) && is_flat(&c, &shape);
        let (a, b, c) = (
            broadcast(&a, &shape)?,
            broadcast(&b, &shape)?,
            broadcast(&c, &shape)?,
        );
        let route = Route::new(
            &shape,
            [a.strides(), b.strides(), c.strides(), out.strides()],
            is_flat,
        );
        let (a, b, c, to) = (
            a.buffer(),
            b.buffer(),
            c.buffer(),
            &mut out.buffer().clone(),
        );
        on_route!(client, route, flat, |walk, grid| map_three::launch(
            client, grid, a, b, c, to, walk, function
        ))?;
    }
    Ok(out)
}

/// Replaces each element by `function` of it. `a` may be a slice or a permutation of a larger tensor.
#[track_caller]
pub fn map_in_place<A: Element + DeviceType>(
    client: &Client,
    a: &mut impl AsTensorMut<A>,
    function: DeviceFn<fn(A) -> A>,
) -> Result<()> {
    let (_call, a) = (CallSite::enter(), a.as_tensor());
    check_distinct(&a)?;
    if a.is_empty() {
        return Ok(());
    }
    let (route, own) = (
        Route::new(a.shape(), [a.strides()], a.is_dense()),
        &mut a.buffer().clone(),
    );
    on_route!(client, route, flat, |walk, grid| update_one::launch(
        client, grid, own, walk, function
    ))
}

/// Replaces each element of `a` by `function` of it and of `b`, which is [broadcast] to the shape of
/// `a`. The two must not share bytes.
#[track_caller]
pub fn map2_in_place<A: Element + DeviceType, B: Element + DeviceType>(
    client: &Client,
    a: &mut impl AsTensorMut<A>,
    b: &impl AsTensor<B>,
    function: DeviceFn<fn(A, B) -> A>,
) -> Result<()> {
    let (_call, a) = (CallSite::enter(), a.as_tensor());
    let is_flat = a.is_dense() && is_flat(&b.as_tensor(), a.shape());
    let b = broadcast(b, a.shape())?;
    check_distinct(&a)?;
    check_apart("map2_in_place", &a, &b)?;
    if a.is_empty() {
        return Ok(());
    }
    let (route, own) = (
        Route::new(a.shape(), [b.strides(), a.strides()], is_flat),
        &mut a.buffer().clone(),
    );
    on_route!(client, route, flat, |walk, grid| update_two::launch(
        client,
        grid,
        own,
        b.buffer(),
        walk,
        function
    ))
}

pub(crate) fn cast_into<A: Number, O: Number>(
    client: &Client,
    a: &TensorBuffer<A>,
    out: &TensorBuffer<O>,
) -> Result<()> {
    map_into(client, a, out, device_fn!(|a: A| a.cast::<O>()))
}

/// `x` itself, if `O` is its type.
pub(crate) fn retyped<A: Number, O: Number>(x: &TensorBuffer<A>) -> Option<&TensorBuffer<O>> {
    (x as &dyn std::any::Any).downcast_ref()
}

/// `x` as a dense tensor of `O`: itself if it is one, or else a copy.
pub(crate) fn dense_as<A: Number, O: Number>(
    client: &Client,
    x: &TensorBuffer<A>,
) -> Result<TensorBuffer<O>> {
    match retyped(x) {
        Some(same) if x.is_dense() && !client.is_warming() => Ok(same.clone()),
        _ => cast(client, x),
    }
}

/// Each element `as O`.
#[track_caller]
pub fn cast<A: Number, O: Number>(
    client: &Client,
    a: &impl AsTensor<A>,
) -> Result<TensorBuffer<O>> {
    let (_call, a) = (CallSite::enter(), a.as_tensor());
    let out = empty(client, a.shape())?;
    cast_into(client, &a, &out)?;
    Ok(out)
}
