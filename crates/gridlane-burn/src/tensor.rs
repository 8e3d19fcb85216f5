//! A tensor whose element type is known only at run time.
//!
//! Burn's operations return no `Result`. One that cannot be queued gives a *failed* tensor, which has the
//! right shape and holds the error. Whatever is computed from it fails too, and a read reports the error.

use std::fmt;
use std::sync::Arc;

use burn_backend::{BoolStore, DType, Shape, TensorMetadata};
use gridlane::{Buffer, Client, Element, Error, Result, TensorBuffer};
use smallvec::SmallVec;

use crate::Device;
use crate::packing::Packing;
use crate::quantised::Scales;

pub(crate) type Axes = SmallVec<[usize; 5]>;

pub(crate) const BOOL: DType = DType::Bool(BoolStore::Native);

/// The type of places in a tensor of integers. Burn names none, and this is Flex's.
pub(crate) const PLACES: DType = DType::I64;

/// A tensor of [`Gridlane`](crate::Gridlane), of any kind.
#[derive(Clone)]
pub struct Tensor {
    pub(crate) device: Device,
    /// For a quantised tensor, that of its values.
    pub(crate) dtype: DType,
    pub(crate) shape: Axes,
    pub(crate) strides: Axes,
    /// They start at the first element.
    pub(crate) bytes: std::result::Result<Buffer<u8>, Arc<Error>>,
    pub(crate) scales: Option<Arc<Scales>>,
    pub(crate) packing: Arc<Packing>,
}

pub(crate) fn dense_strides(shape: &[usize]) -> Axes {
    let (mut strides, mut step) = (Axes::from_elem(0, shape.len()), 1usize);
    for (stride, &size) in strides.iter_mut().zip(shape).rev() {
        (*stride, step) = (step, step.saturating_mul(size));
    }
    strides
}

/// The shape with another size for one axis.
pub(crate) fn resized(shape: &[usize], axis: usize, size: usize) -> Axes {
    let mut shape = Axes::from(shape);
    shape[axis] = size;
    shape
}

/// The shape that two broadcast to, if they do.
pub(crate) fn common_shape(a: &[usize], b: &[usize]) -> Axes {
    let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Axes::from(longer);
    for (size, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *size == 1 {
            *size = other;
        }
    }
    shape
}

/// The elements of a shape, or the most that a `usize` holds.
pub(crate) fn count(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

/// The bytes of a library's result, which is dense.
pub(crate) fn bytes_of<T: Element>(result: Result<TensorBuffer<T>>) -> Result<Buffer<u8>> {
    result?.into_buffer().cast()
}

impl Tensor {
    /// A dense tensor of the bytes that `work` gives.
    pub(crate) fn new(
        device: Device,
        shape: &[usize],
        dtype: DType,
        work: impl FnOnce(&Client) -> Result<Buffer<u8>>,
    ) -> Self {
        let bytes = device.open().and_then(|open| work(&open.client));
        Self::holding(device, shape, dtype, bytes)
    }

    /// A dense tensor of these bytes, or a failed one.
    pub(crate) fn holding(
        device: Device,
        shape: &[usize],
        dtype: DType,
        bytes: Result<Buffer<u8>>,
    ) -> Self {
        let bytes = bytes.map_err(|error| {
            let error = Arc::new(error);
            if let Ok(open) = device.open() {
                open.failure.lock().get_or_insert_with(|| error.clone());
            }
            error
        });
        Self {
            device,
            dtype,
            shape: shape.into(),
            strides: dense_strides(shape),
            bytes,
            scales: None,
            packing: Arc::default(),
        }
    }

    /// As [`new`](Self::new), with this one's device and type.
    pub(crate) fn derive(
        &self,
        shape: &[usize],
        work: impl FnOnce(&Client) -> Result<Buffer<u8>>,
    ) -> Self {
        Self::new(self.device, shape, self.dtype, work)
    }

    /// A failed tensor with this one's device and type.
    pub(crate) fn refuse(&self, shape: &[usize], why: String) -> Self {
        self.derive(shape, |_| Err(Error::Invalid(why)))
    }

    /// Its values are arbitrary.
    pub(crate) fn empty(device: Device, shape: &[usize], dtype: DType) -> Self {
        Self::new(device, shape, dtype, |client| {
            client.empty(count(shape).saturating_mul(dtype.size()))
        })
    }

    pub(crate) fn buffer(&self) -> Result<&Buffer<u8>> {
        self.bytes.as_ref().map_err(|error| (**error).clone())
    }

    /// Its elements as `T`, which has their size.
    pub(crate) fn typed<T: Element>(&self) -> Result<TensorBuffer<T>> {
        TensorBuffer::new(self.buffer()?.cast()?, &self.shape, &self.strides)
    }

    pub(crate) fn len(&self) -> usize {
        count(&self.shape)
    }

    pub(crate) fn is_dense(&self) -> bool {
        let axes = self.shape.iter().zip(&self.strides);
        (axes.zip(dense_strides(&self.shape)))
            .all(|((&size, &own), dense)| size == 1 || own == dense)
    }

    /// Whether a result of its shape and type may take its memory.
    pub(crate) fn is_reusable(&self) -> bool {
        self.can_mut() && self.is_dense()
    }
}

impl TensorMetadata for Tensor {
    type Device = Device;

    fn dtype(&self) -> DType {
        (self.scales.as_ref()).map_or(self.dtype, |scales| DType::QFloat(scales.scheme))
    }

    fn shape(&self) -> Shape {
        self.shape.iter().copied().into()
    }

    fn rank(&self) -> usize {
        self.shape.len()
    }

    fn device(&self) -> Device {
        self.device
    }

    fn can_mut(&self) -> bool {
        self.bytes.as_ref().is_ok_and(Buffer::can_mut)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dtype, shape, device) = (self.dtype(), &self.shape, self.device);
        write!(f, "{dtype:?} tensor of shape {shape:?} on {device}")
    }
}

/// Evaluates a library's call with `$T` as the type that goes with a pattern, and gives the result's bytes.
/// The library is compiled once for each type, so each macro below has as few as its users need.
macro_rules! by_type {
    ($value:expr, { $($pattern:pat => $type:ty),* }, $T:ident => $call:expr) => {
        match $value {
            $($pattern => {
                type $T = $type;
                $crate::tensor::bytes_of($call)
            })*
        }
    };
}

/// For operations that only move elements.
macro_rules! by_size {
    ($x:expr, $T:ident => $call:expr) => {
        $crate::tensor::by_type!($x.dtype.size(), { 1 => u8, 2 => u16, 4 => u32, _ => u64 }, $T => $call)
    };
}

macro_rules! by_float {
    ($x:expr, $T:ident => $call:expr) => {{
        use burn_backend::DType::{BF16, F16, F64};
        $crate::tensor::by_type!(
            $x.dtype, { F16 => gridlane::prelude::f16, BF16 => gridlane::prelude::bf16, F64 => f64, _ => f32 }, $T => $call
        )
    }};
}

/// For a float that has been [widened](Tensor::widened).
macro_rules! by_wide_float {
    ($x:expr, $T:ident => $call:expr) => {
        $crate::tensor::by_type!($x.dtype.size(), { 8 => f64, _ => f32 }, $T => $call)
    };
}

/// For any number that has been [widened](Tensor::widened).
macro_rules! by_wide {
    ($x:expr, $T:ident => $call:expr) => {{
        use burn_backend::DType::{F64, I32, I64, U32, U64};
        $crate::tensor::by_type!(
            $x.dtype, { I32 => i32, U32 => u32, I64 => i64, U64 => u64, F64 => f64, _ => f32 }, $T => $call
        )
    }};
}

pub(crate) use {by_float, by_size, by_type, by_wide, by_wide_float};
