//! Matrix products: their checks, and the functions that users call.
//!
//! A product is a [`Job`] and a right side. Every [`Method`] is right on any device, for any product of
//! the types that it takes; they differ in speed alone.

mod blocks;
mod bytes;
mod finish;
mod fragments;
mod job;
mod method;
mod pieces;
mod quantisation;
mod rows;
mod staging;
mod thin;
mod tiles;
mod vectors;
mod weights;

use gridlane::prelude::*;
use gridlane::{AsTensor, AsTensorMut, CallSite, Error, Result};

pub(crate) use finish::{Finish, plain};
#[cfg(test)]
pub(crate) use fragments::Tiling;
pub(crate) use fragments::has_matrix_units;
pub(crate) use job::{Job, Output, Side, Sizes, Strides, launch, lost_in};
#[cfg(test)]
pub(crate) use method::Method;
pub use quantisation::Quantisation;
pub(crate) use rows::{DEEPEST, dense_rows, multiply_tile, row_starts, rows_at_once};
pub(crate) use staging::{CHUNK_BYTES, Source, Staging, Tile};
pub use weights::{Weights, linear, linear_then};

use crate::Number;
use crate::view::{check_apart, check_distinct, common_shape, empty, with_axis};

pub(crate) fn product_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let refuse =
        |why: &str| Error::Invalid(format!("cannot multiply shapes {a:?} and {b:?}: {why}"));
    let ([a_batch @ .., m, a_depth], [b_batch @ .., b_depth, n]) = (a, b) else {
        return Err(refuse(
            "each needs at least two axes; for a vector, call `matvec`",
        ));
    };
    if a_depth != b_depth {
        return Err(refuse(
            "the first's columns must be as many as the second's rows",
        ));
    }
    let mut shape = common_shape(&[a_batch, b_batch])
        .map_err(|_| refuse("the axes before the last two must be equal or 1"))?;
    shape.extend([m, n]);
    Ok(shape)
}

/// Writes a product to `out`, which has the [`product_shape`].
pub(crate) fn multiply<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    (a, b): (&TensorBuffer<A>, &TensorBuffer<B>),
    out: &TensorBuffer<O>,
    finish: &Finish<S, O, N>,
) -> Result<()> {
    Job::each(a, b, out, finish, &mut |job, b| {
        method::multiply(client, job, b)
    })
}

fn new_product<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    (a, b): (&TensorBuffer<A>, &TensorBuffer<B>),
    finish: &Finish<S, O, N>,
) -> Result<TensorBuffer<O>> {
    let out = empty(client, &product_shape(a.shape(), b.shape())?)?;
    multiply(client, (a, b), &out, finish)?;
    Ok(out)
}

/// The matrix product of the last two axes: `[.., m, k]` times `[.., k, n]` gives `[.., m, n]`. The
/// axes before them are [broadcast](crate::broadcast) together.
///
/// `f16` and `bf16` are summed in `f32` and rounded once. Integers wrap.
#[track_caller]
pub fn matmul<T: Number>(
    client: &Client,
    a: &impl AsTensor<T>,
    b: &impl AsTensor<T>,
) -> Result<TensorBuffer<T>> {
    matmul_mixed::<T, T, T>(client, a, b)
}

/// As [`matmul`], for sides of any two types, such as `f32` by `f16`, or `i8` by `i8` into `i32`. The
/// elements are cast to the type that `O` is summed in.
#[track_caller]
pub fn matmul_mixed<O: Number, A: Number, B: Number>(
    client: &Client,
    a: &impl AsTensor<A>,
    b: &impl AsTensor<B>,
) -> Result<TensorBuffer<O>> {
    let _call = CallSite::enter();
    new_product(
        client,
        (&a.as_tensor(), &b.as_tensor()),
        &plain::<O::Wide, O>(),
    )
}

/// As [`matmul_mixed`], with each sum passed through `function` before it is stored. The function also
/// gets an element of each of the `operands`, such as a bias and a residual, which are
/// [broadcast](crate::broadcast) to the result's shape. The product is summed in `S`.
///
/// Of more than two operands, all but the last are first copied, so put a large one last.
#[track_caller]
pub fn matmul_then<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    a: &impl AsTensor<A>,
    b: &impl AsTensor<B>,
    operands: [&dyn AsTensor<O>; N],
    function: DeviceFn<fn(S, [O; N]) -> O>,
) -> Result<TensorBuffer<O>> {
    let _call = CallSite::enter();
    let finish = &Finish::new(client, operands, function)?;
    new_product(client, (&a.as_tensor(), &b.as_tensor()), finish)
}

/// As [`matmul`], into a tensor of the product's shape. That may be a slice or a permutation of a
/// larger one, and must not share bytes with `a` or `b`.
///
/// The elements of `out` are then good if `a` and `b` are, whatever failure had spoiled them.
#[track_caller]
pub fn matmul_into<T: Number>(
    client: &Client,
    a: &impl AsTensor<T>,
    b: &impl AsTensor<T>,
    out: &mut impl AsTensorMut<T>,
) -> Result<()> {
    let (_call, mut out) = (CallSite::enter(), out.as_tensor().into_owned());
    let (a, b) = (&*a.as_tensor(), &*b.as_tensor());
    let shape = product_shape(a.shape(), b.shape())?;
    if shape != out.shape() {
        return Err(Error::Invalid(format!(
            "the product of shapes {:?} and {:?} has shape {shape:?}, but the output has {:?}",
            a.shape(),
            b.shape(),
            out.shape()
        )));
    }
    check_distinct(&out)?;
    check_apart("matmul_into", &out, a)?;
    check_apart("matmul_into", &out, b)?;
    let finish = &plain::<T::Wide, T>();
    client.overwrite_tensor(&mut out, |out| multiply(client, (a, b), out, finish))
}

/// Matrices times vectors: `[.., m, k]` times `[.., k]` gives `[.., m]`. See [`matmul`].
#[track_caller]
pub fn matvec<T: Number>(
    client: &Client,
    a: &impl AsTensor<T>,
    x: &impl AsTensor<T>,
) -> Result<TensorBuffer<T>> {
    let (_call, a, x) = (CallSite::enter(), a.as_tensor(), x.as_tensor());
    if a.shape().len() < 2 || a.shape().last() != x.shape().last() {
        return Err(Error::Invalid(format!(
            "`matvec` takes shapes [.., m, k] and [.., k], not {:?} and {:?}",
            a.shape(),
            x.shape()
        )));
    }
    let column = matmul(client, &a, &with_axis(&x, x.shape().len())?)?;
    crate::reshape(&column, &column.shape()[..column.shape().len() - 1])
}
