//! Shapes and strides: views that move no data, and the arithmetic that kernels find elements by.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::copy::dense_bytes;

fn too_large(shape: &[usize]) -> Error {
    Error::Invalid(format!(
        "a tensor of shape {shape:?} is too large to address; split it"
    ))
}

/// The strides of a dense tensor, and its number of elements.
fn dense_layout(shape: &[usize]) -> Result<(Vec<usize>, usize)> {
    let (mut strides, mut len) = (vec![0; shape.len()], usize::from(!shape.contains(&0)));
    for (stride, &size) in strides.iter_mut().zip(shape).rev() {
        *stride = len;
        len = len.checked_mul(size).ok_or_else(|| too_large(shape))?;
    }
    Ok((strides, len))
}

/// A dense tensor whose values are arbitrary until they are written. Unlike
/// `Client::empty_tensor`, it never pads rows.
pub fn empty<T: Element>(client: &Client, shape: &[usize]) -> Result<TensorBuffer<T>> {
    let (strides, len) = dense_layout(shape)?;
    TensorBuffer::new(client.empty(len)?, shape, &strides)
}

/// The size and the stride of each axis from the innermost, once those that follow each other in
/// memory are merged and those of size 1 are dropped. No size is 0.
fn runs(shape: &[usize], strides: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    let axes = shape.iter().copied().zip(strides.iter().copied());
    let mut axes = axes.rev().filter(|&(size, _)| size != 1).peekable();
    std::iter::from_fn(move || {
        let (mut size, stride) = axes.next()?;
        while let Some(outer) = axes.next_if(|outer| stride.checked_mul(size) == Some(outer.1)) {
            size = size.saturating_mul(outer.0);
        }
        Some((size, stride))
    })
}

/// A view of `x` with another shape of as many elements, if its strides allow one.
fn viewed<T>(x: &TensorBuffer<T>, shape: &[usize]) -> Result<Option<TensorBuffer<T>>> {
    let (mut strides, len) = dense_layout(shape)?;
    if len != x.len() {
        return Err(Error::Invalid(format!(
            "cannot reshape {:?} to {shape:?}: one has {} elements and the other {len}",
            x.shape(),
            x.len()
        )));
    }
    if !x.is_dense() {
        // Each new axis must lie within one run.
        let (mut runs, mut left, mut step) = (runs(x.shape(), x.strides()), 1, 1);
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            if left == 1 && size > 1 {
                (left, step) = runs.next().unwrap_or((1, 1));
            }
            if left % size != 0 {
                return Ok(None);
            }
            (*stride, left, step) = (step, left / size, step.saturating_mul(size));
        }
    }
    TensorBuffer::new(x.buffer().clone(), shape, &strides).map(Some)
}

/// As [`reshape`], but an error where that would copy. So what is written to the result reaches `x`.
pub fn view<T>(x: &impl AsTensor<T>, shape: &[usize]) -> Result<TensorBuffer<T>> {
    let x = x.as_tensor();
    viewed(&x, shape)?.ok_or_else(|| {
        Error::Invalid(format!(
            "cannot view shape {:?} with strides {:?} as {shape:?}: that takes a copy, which `reshape` makes",
            x.shape(),
            x.strides()
        ))
    })
}

/// The same elements in the same order, with another shape. It is a view whenever the strides allow,
/// and otherwise a dense copy, which is made on a stream of its own. To write through it, use [`view`].
#[track_caller]
pub fn reshape<T: Element>(x: &impl AsTensor<T>, shape: &[usize]) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    match viewed(&x, shape)? {
        Some(view) => Ok(view),
        None => reshape(&dense_bytes(&Client::holding(x.buffer()), &x)?, shape),
    }
}

/// A view that repeats `x` to fill `shape`. Axes are matched from the last; one of size 1, or one
/// that is missing, repeats.
pub fn broadcast<T>(x: &impl AsTensor<T>, shape: &[usize]) -> Result<TensorBuffer<T>> {
    let x = x.as_tensor();
    if x.shape() == shape {
        return Ok(x.into_owned());
    }
    let misfit = || {
        Error::Invalid(format!(
            "cannot broadcast shape {:?} to {shape:?}: counted from the last, each axis must be \
             equal or 1",
            x.shape()
        ))
    };
    let added = shape.len().checked_sub(x.shape().len());
    let mut strides = vec![0; added.ok_or_else(misfit)?];
    for (&size, &stride) in x.shape().iter().zip(x.strides()) {
        strides.push(match size {
            _ if size == shape[strides.len()] => stride,
            1 => 0,
            _ => return Err(misfit()),
        });
    }
    TensorBuffer::new(x.buffer().clone(), shape, &strides)
}

/// The shape that all of `shapes` broadcast to.
pub(crate) fn common_shape(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    let mut common = vec![1; rank];
    for shape in shapes {
        for (agreed, &size) in common.iter_mut().rev().zip(shape.iter().rev()) {
            if *agreed == 1 {
                *agreed = size;
            } else if size != 1 && size != *agreed {
                return Err(Error::Invalid(format!(
                    "the shapes {shapes:?} do not broadcast together: counted from the last, each \
                     axis must be equal or 1"
                )));
            }
        }
    }
    Ok(common)
}

/// The size of an axis.
pub(crate) fn size_of_axis<T>(x: &TensorBuffer<T>, axis: usize) -> Result<usize> {
    x.shape().get(axis).copied().ok_or_else(|| {
        Error::Invalid(format!(
            "there is no axis {axis} in a tensor of shape {:?}",
            x.shape()
        ))
    })
}

/// Refuses an output in which two indices may name one element.
pub(crate) fn check_distinct<T>(out: &TensorBuffer<T>) -> Result<()> {
    if out.is_dense() {
        return Ok(());
    }
    let axes = out.strides().iter().copied().zip(out.shape().to_vec());
    let mut axes: Vec<_> = axes.filter(|&(_, size)| size > 1).collect();
    axes.sort_unstable();
    let mut span = 1;
    for (stride, size) in axes {
        if stride < span {
            return Err(Error::Invalid(format!(
                "cannot write to a tensor of shape {:?} and strides {:?}, whose axes overlap; \
                 write to a dense tensor, or to a slice or permutation of one",
                out.shape(),
                out.strides()
            )));
        }
        span += stride * (size - 1);
    }
    Ok(())
}

/// Refuses an output that shares bytes with an input.
pub(crate) fn check_apart<O, T>(
    operation: &str,
    out: &TensorBuffer<O>,
    input: &TensorBuffer<T>,
) -> Result<()> {
    if out.buffer().overlaps(input.buffer()) {
        return Err(Error::Invalid(format!(
            "the output of `{operation}` shares bytes with an input; write to another tensor"
        )));
    }
    Ok(())
}

/// A view with the last `kept` axes of `x`. The axes before them, of which there is at least one, are
/// merged as far as they can be, and none may have size 0.
///
/// Kernels are compiled for each rank, so axes of size 1 fill the rank up again, whatever the sizes.
pub(crate) fn merged<T>(x: &TensorBuffer<T>, kept: usize) -> Result<TensorBuffer<T>> {
    let leading = x.shape().len() - kept;
    let (mut shape, mut strides) = (vec![1; leading.max(1)], vec![0; leading.max(1)]);
    let places = shape.iter_mut().zip(&mut strides).rev();
    for ((size, stride), run) in places.zip(runs(&x.shape()[..leading], &x.strides()[..leading])) {
        (*size, *stride) = run;
    }
    shape.extend(&x.shape()[leading..]);
    strides.extend(&x.strides()[leading..]);
    TensorBuffer::new(x.buffer().clone(), &shape, &strides)
}

/// The shape with another size for one axis.
pub(crate) fn resized(shape: &[usize], axis: usize, size: usize) -> Vec<usize> {
    [&shape[..axis], &[size], &shape[axis + 1..]].concat()
}

/// A view in which these axes come last, in this order.
pub(crate) fn with_last<T>(x: &TensorBuffer<T>, last: &[usize]) -> Result<TensorBuffer<T>> {
    let others = (0..x.shape().len()).filter(|axis| !last.contains(axis));
    x.permute(&others.chain(last.iter().copied()).collect::<Vec<_>>())
}

/// `x` as lines along `axis`, which comes last. The axes before it count the lines.
pub(crate) fn lines<T>(x: &TensorBuffer<T>, axis: usize) -> Result<TensorBuffer<T>> {
    merged(&with_last(x, &[axis])?, 1)
}

/// A view with one more axis, of size 1, before `axis`.
pub(crate) fn with_axis<T>(x: &TensorBuffer<T>, axis: usize) -> Result<TensorBuffer<T>> {
    let (mut shape, mut strides) = (x.shape().to_vec(), x.strides().to_vec());
    shape.insert(axis, 1);
    strides.insert(axis, 1);
    TensorBuffer::new(x.buffer().clone(), &shape, &strides)
}

/// The size and the stride of the last axis.
pub(crate) fn last_axis<T>(x: &TensorBuffer<T>) -> (usize, usize) {
    let last = |numbers: &[usize]| numbers.last().copied().unwrap_or(1);
    (last(x.shape()), last(x.strides()))
}

/// Where in its buffer the `nth` line, matrix or element of `x` starts, counting over all but the
/// last `kept` axes.
#[device]
pub(crate) fn start<T>(x: &Tensor<T>, nth: usize, #[comptime] kept: usize) -> usize {
    let (mut rest, mut offset) = (nth, 0);
    #[unroll]
    for axis in (1..x.rank() - kept).rev() {
        offset += rest % x.shape(axis) * x.stride(axis);
        rest /= x.shape(axis);
    }
    offset + rest * x.stride(0)
}
