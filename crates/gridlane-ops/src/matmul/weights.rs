//! The weights of a linear layer, packed once for all the products that use them.

use std::fmt;

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use super::job::{Job, Side, Sizes, Strides};
use super::rows::{Panels, multiply_panels};
use super::{Finish, Quantisation, bytes, method, plain};
use crate::map::{dense_as, retyped};
use crate::team::{is_cpu, plane_dim};
use crate::view::{empty, reshape, with_axis};
use crate::{Number, Real};

/// The weights of a linear layer, `[outputs, inputs]`, laid out for one device's fastest product. They
/// are floats, or [quantised](Quantisation). Clones share their memory.
#[derive(Clone)]
pub struct Weights {
    shape: [usize; 2],
    stored: Stored,
}

#[derive(Clone)]
enum Stored {
    F32(Floats<f32>),
    F16(Floats<f16>),
    BF16(Floats<bf16>),
    Quantised(bytes::Packed),
}

/// The right side of a product: in panels on the CPU, and otherwise as the rows were given.
#[derive(Clone)]
struct Floats<T>(Side<T>);

/// Each unit has one element of one of the chosen columns.
#[kernel]
fn copy_columns<T: Number>(
    weights: &[T],
    indices: &[u32],
    out: &mut [f32],
    [n, k]: [usize; 2],
    strides: Strides,
    #[comptime] width: usize,
) {
    let (at, index) = (ABSOLUTE_POS_X, indices[CUBE_POS_Y] as usize);
    assert!(index < n, "there is no row {index} in weights of {n} rows");
    if at < k {
        let from = index / width * strides.across + at * strides.down + index % width;
        out[CUBE_POS_Y * k + at] = weights[from].to_f32();
    }
}

impl<T: Number> Floats<T> {
    fn pack(client: &Client, weights: &TensorBuffer<T>) -> Result<Self> {
        let columns = |x: &TensorBuffer<T>| -> Result<_> {
            Ok(Side::repeating(&with_axis(&with_axis(x, 0)?, 0)?).transposed())
        };
        if !is_cpu(client) {
            return columns(&crate::to_dense(client, weights)?).map(Self);
        }
        let (n, k) = (weights.shape()[0], weights.shape()[1]);
        let sizes = Sizes {
            outer: 1,
            inner: 1,
            m: 1,
            n,
            k,
        };
        Ok(Self(Panels::pack(client, &columns(weights)?, sizes)?.0))
    }

    fn multiply<A: Number, O: Number, const N: usize>(
        &self,
        client: &Client,
        job: &Job<A, f32, O, N>,
    ) -> Result<()> {
        match is_cpu(client) {
            true => multiply_panels(client, job, true, |first, _| {
                self.0.below(first).map(Panels)
            }),
            false => method::multiply(client, job, &self.0),
        }
    }

    fn unpack(
        &self,
        client: &Client,
        shape: [usize; 2],
        indices: &TensorBuffer<u32>,
        out: &Buffer<f32>,
    ) -> Result<()> {
        let Side { buffer, strides } = &self.0;
        let grid = Grid::new((shape[1].div_ceil(64), indices.len()), 64);
        let width = if is_cpu(client) { plane_dim(client) } else { 1 };
        copy_columns::launch(
            client,
            grid,
            buffer,
            indices,
            &mut out.clone(),
            shape,
            *strides,
            width,
        )
    }
}

impl Weights {
    /// Packs a copy of a tensor of shape `[outputs, inputs]`. `f16` and `bf16` keep their size, and other
    /// floats become `f32`.
    #[track_caller]
    pub fn pack<T: Real>(client: &Client, weights: &impl AsTensor<T>) -> Result<Self> {
        let (_call, weights) = (CallSite::enter(), weights.as_tensor());
        let shape = weights.shape().try_into().map_err(|_| {
            let shape = weights.shape();
            Error::Invalid(format!(
                "weights have the shape [outputs, inputs], not {shape:?}"
            ))
        })?;
        let stored = match (retyped(&weights), retyped(&weights), retyped(&weights)) {
            (Some(same), ..) => Stored::F32(Floats::pack(client, same)?),
            (_, Some(same), _) => Stored::F16(Floats::pack(client, same)?),
            (.., Some(same)) => Stored::BF16(Floats::pack(client, same)?),
            _ => Stored::F32(Floats::pack(client, &crate::cast(client, &weights)?)?),
        };
        Ok(Self { shape, stored })
    }

    /// Packs quantised weights of shape `[outputs, inputs]`. `bytes` is the data of a tensor in a GGUF
    /// file, or what [`Quantisation::encode`] gives.
    #[track_caller]
    pub fn quantised(
        client: &Client,
        quantisation: Quantisation,
        shape: [usize; 2],
        bytes: &[u8],
    ) -> Result<Self> {
        let (_call, [outputs, inputs], len) = (CallSite::enter(), shape, quantisation.block_len());
        if inputs == 0 || !inputs.is_multiple_of(len) {
            return Err(Error::Invalid(format!(
                "a row of {quantisation:?} weights is a whole number of blocks of {len}, but those of \
                 shape {shape:?} are not"
            )));
        }
        let needed = outputs as u128 * (inputs / len) as u128;
        let needed = needed.saturating_mul(quantisation.block_bytes() as u128);
        if needed != bytes.len() as u128 {
            return Err(Error::Invalid(format!(
                "{quantisation:?} weights of shape {shape:?} have {needed} bytes, but {} were given",
                bytes.len()
            )));
        }
        let stored = Stored::Quantised(bytes::Packed::from_gguf(
            client,
            quantisation,
            shape,
            bytes,
        )?);
        Ok(Self { shape, stored })
    }

    /// The outputs and the inputs.
    pub const fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The rows at these indices, as an embedding table gives them. The result has the axes of `indices`
    /// and one more. An index beyond the last row is a fault, which reading the result reports.
    #[track_caller]
    pub fn rows(&self, client: &Client, indices: &impl AsTensor<u32>) -> Result<TensorBuffer<f32>> {
        let _call = CallSite::enter();
        let indices = &dense_as(client, &indices.as_tensor())?;
        let out = empty(client, &[indices.shape(), &self.shape[1..]].concat())?;
        let (shape, flat) = (self.shape, out.buffer());
        match &self.stored {
            Stored::F32(floats) => floats.unpack(client, shape, indices, flat),
            Stored::F16(floats) => floats.unpack(client, shape, indices, flat),
            Stored::BF16(floats) => floats.unpack(client, shape, indices, flat),
            Stored::Quantised(packed) => packed.unpack(client, shape, indices, flat),
        }?;
        Ok(out)
    }

    fn apply<A: Real, O: Number, const N: usize>(
        &self,
        client: &Client,
        x: &TensorBuffer<A>,
        finish: &Finish<f32, O, N>,
    ) -> Result<TensorBuffer<O>> {
        let [outputs, inputs] = self.shape;
        let Some((_, leading)) = x.shape().split_last().filter(|(last, _)| **last == inputs) else {
            return Err(Error::Invalid(format!(
                "weights of shape {:?} take an input of shape [.., {inputs}], not {:?}",
                self.shape,
                x.shape()
            )));
        };
        if leading.is_empty() {
            return reshape(&self.apply(client, &with_axis(x, 0)?, finish)?, &[outputs]);
        }
        let out = empty(client, &[leading, &[outputs]].concat())?;
        // It only tells the job that the batch shares its right side.
        let shared = TensorBuffer::new(x.buffer().clone(), &[0, 0], &[0, 0])?;
        Job::each(x, &shared, &out, finish, &mut |job, _| match &self.stored {
            Stored::F32(floats) => floats.multiply(client, job),
            Stored::F16(floats) => floats.multiply(client, job),
            Stored::BF16(floats) => floats.multiply(client, job),
            Stored::Quantised(packed) => packed.multiply(client, job),
        })?;
        Ok(out)
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Weights of shape {:?}", self.shape)
    }
}

/// `[.., inputs]` times the transposed weights, which gives `[.., outputs]`. It is summed in `f32`.
///
/// For quantised weights, each 32 elements of `x` are first rounded to 8 bits and a scale.
#[track_caller]
pub fn linear<T: Real>(
    client: &Client,
    x: &impl AsTensor<T>,
    weights: &Weights,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    weights.apply(client, &x.as_tensor(), &plain())
}

/// As [`linear`], with `operands` and a `function` as in [`matmul_then`](crate::matmul_then).
#[track_caller]
pub fn linear_then<T: Real, O: Number, const N: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    weights: &Weights,
    operands: [&dyn AsTensor<O>; N],
    function: DeviceFn<fn(f32, [O; N]) -> O>,
) -> Result<TensorBuffer<O>> {
    let _call = CallSite::enter();
    weights.apply(
        client,
        &x.as_tensor(),
        &Finish::new(client, operands, function)?,
    )
}
