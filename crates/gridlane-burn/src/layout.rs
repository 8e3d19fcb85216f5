//! Views, and the copies that only rearrange elements.

use burn_backend::{DType, Slice};
use gridlane::{Buffer, Client, Result};
use gridlane_ops as ops;

use crate::Tensor;
use crate::tensor::{Axes, by_size, by_type, count, dense_strides, resized};

impl Tensor {
    fn with_layout(self, shape: Axes, strides: Axes) -> Self {
        Self {
            shape,
            strides,
            ..self
        }
    }

    fn copied(&self) -> Self {
        self.derive(
            &self.shape,
            |client| by_size!(self, T => ops::to_dense(client, &self.typed::<T>()?)),
        )
    }

    /// Itself if it is dense, and otherwise a copy.
    pub(crate) fn dense(self) -> Self {
        if self.is_dense() { self } else { self.copied() }
    }

    /// The strides of a view with this shape, if there is one.
    fn viewed_as(&self, shape: &[usize]) -> Option<Axes> {
        if self.is_dense() || self.len() == 0 {
            return Some(dense_strides(shape));
        }
        // Bytes have the strides that elements of any size would.
        Some(
            ops::view(&self.typed::<u8>().ok()?, shape)
                .ok()?
                .strides()
                .into(),
        )
    }

    pub(crate) fn reshape(self, shape: &[usize]) -> Self {
        if *self.shape == *shape {
            return self;
        }
        if count(shape) != self.len() {
            return self.refuse(
                shape,
                format!("cannot reshape {:?} to {shape:?}", self.shape),
            );
        }
        match self.viewed_as(shape) {
            Some(strides) => self.with_layout(shape.into(), strides),
            None => self
                .copied()
                .with_layout(shape.into(), dense_strides(shape)),
        }
    }

    pub(crate) fn permute(self, axes: &[usize]) -> Self {
        let [shape, strides] =
            [&self.shape, &self.strides].map(|old| axes.iter().map(|&axis| old[axis]).collect());
        self.with_layout(shape, strides)
    }

    pub(crate) fn swap_axes(mut self, first: usize, second: usize) -> Self {
        self.shape.swap(first, second);
        self.strides.swap(first, second);
        self
    }

    /// A view that repeats it to fill `shape`.
    pub(crate) fn expand(self, shape: &[usize]) -> Self {
        if *self.shape == *shape {
            return self;
        }
        let mut pairs = self.shape.iter().rev().zip(shape.iter().rev());
        if self.shape.len() > shape.len() || pairs.any(|(&own, &size)| own != size && own != 1) {
            return self.refuse(
                shape,
                format!("cannot broadcast {:?} to {shape:?}", self.shape),
            );
        }
        let own = self.shape.iter().zip(&self.strides);
        let strides = std::iter::repeat_n(0, shape.len() - self.shape.len())
            .chain(own.map(|(&size, &stride)| if size == 1 { 0 } else { stride }))
            .collect();
        self.with_layout(shape.into(), strides)
    }

    /// A view of `len` elements of an axis, from `first`.
    pub(crate) fn narrow(mut self, axis: usize, first: usize, len: usize) -> Self {
        self.shape[axis] = len;
        let skipped = match self.len() {
            0 => 0,
            _ => first * self.strides[axis] * self.dtype.size(),
        };
        self.bytes = (self.bytes).and_then(|bytes| Ok(bytes.slice(skipped..)?));
        self
    }

    /// A view of the slices' elements in ascending order, and the axes that the slices reverse.
    fn ascending(mut self, slices: &[Slice]) -> (Self, Axes) {
        let mut reversed = Axes::new();
        for (axis, slice) in slices.iter().enumerate().take(self.shape.len()) {
            let (range, step) = (slice.to_range(self.shape[axis]), slice.step.unsigned_abs());
            let (len, mut first) = (range.len().div_ceil(step), range.start);
            if slice.is_reversed() && len > 0 {
                first = range.end - 1 - (len - 1) * step;
                reversed.push(axis);
            }
            self = self.narrow(axis, first, len);
            self.strides[axis] *= if len > 1 { step } else { 1 };
        }
        (self, reversed)
    }

    pub(crate) fn slice(self, slices: &[Slice]) -> Self {
        let (view, reversed) = self.ascending(slices);
        view.flip(&reversed)
    }

    /// A stride cannot be negative, so this copies.
    pub(crate) fn flip(self, axes: &[usize]) -> Self {
        axes.iter().fold(self, |x, &axis| match x.shape[axis] {
            0 | 1 => x,
            len => {
                let places = Self::arange(x.device, len as i64 - 1, -1, len, DType::U32);
                x.select(axis, places)
            }
        })
    }

    /// A view of the windows along an axis. Their elements are a new last axis.
    pub(crate) fn unfold(mut self, axis: usize, size: usize, step: usize) -> Self {
        let windows = (self.shape[axis].checked_sub(size)).map_or(0, |spare| spare / step + 1);
        self.shape[axis] = windows;
        self.shape.push(size);
        self.strides.push(self.strides[axis]);
        self.strides[axis] *= if windows > 1 { step } else { 1 };
        self
    }

    /// Copies it into `to`, which is a view of memory that nothing else can see yet.
    fn write(&self, client: &Client, to: &Self) -> Result<()> {
        let written: Result<Buffer<u8>> = by_type!(
            to.dtype.size(), { 1 => u8, 2 => u16, 4 => u32, _ => u64 }, T => {
                let mut to = to.typed::<T>()?;
                ops::copy(client, &self.typed::<T>()?, &mut to).map(|()| to)
            }
        );
        written.map(drop)
    }

    pub(crate) fn slice_assign(self, slices: &[Slice], value: Self) -> Self {
        let whole = if self.is_reusable() {
            self
        } else {
            self.copied()
        };
        let (part, reversed) = whole.clone().ascending(slices);
        let value = value.cast(whole.dtype).expand(&part.shape).flip(&reversed);
        whole.derive(&whole.shape, |client| {
            value.write(client, &part)?;
            whole.buffer().cloned()
        })
    }

    pub(crate) fn concatenate(parts: Vec<Self>, axis: usize) -> Self {
        let len = parts.iter().map(|part| part.shape[axis]).sum();
        let shape = resized(&parts[0].shape, axis, len);
        let (whole, mut first) = (Self::empty(parts[0].device, &shape, parts[0].dtype), 0);
        whole.derive(&shape, |client| {
            for part in parts {
                let len = part.shape[axis];
                (part.cast(whole.dtype)).write(client, &whole.clone().narrow(axis, first, len))?;
                first += len;
            }
            whole.buffer().cloned()
        })
    }

    pub(crate) fn repeat(mut self, axis: usize, times: usize) -> Self {
        let shape = resized(&self.shape, axis, self.shape[axis].saturating_mul(times));
        self.shape.insert(axis, times);
        self.strides.insert(axis, 0);
        self.reshape(&shape)
    }
}
