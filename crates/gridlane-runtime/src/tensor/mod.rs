//! Buffers with a shape and strides.

mod either;
mod layout;
mod overwrite;
mod parts;
mod read;

use std::fmt;
use std::ops::RangeBounds;

pub use either::{AsTensor, AsTensorMut};
use layout::Axes;
pub(crate) use layout::Layout;
use parts::Parts;

use crate::buffer::resolve;
use crate::{Buffer, Client, Element, Error, HostData, Pending, Result};

/// A [`Buffer`] seen as an array of up to 32 axes. The element at an index is at the sum of each
/// coordinate times its axis's stride, counted in elements. Clones and views share the bytes.
pub struct TensorBuffer<T> {
    buffer: Buffer<T>,
    layout: Layout,
}

impl<T> TensorBuffer<T> {
    /// Sees `buffer` with any strides that stay inside it. A stride of 0 repeats an axis.
    pub fn new(buffer: Buffer<T>, shape: &[usize], strides: &[usize]) -> Result<Self> {
        let layout = Layout::new(shape, strides)?;
        if layout.span() > buffer.len() {
            return Err(Error::Invalid(format!(
                "a tensor of shape {shape:?} and strides {strides:?} needs {} elements, but its \
                 buffer has {}",
                layout.span(),
                buffer.len()
            )));
        }
        Ok(Self { buffer, layout })
    }

    /// The buffer, whose first element is the tensor's.
    pub fn buffer(&self) -> &Buffer<T> {
        &self.buffer
    }

    /// Gives up the shape and the strides.
    pub fn into_buffer(self) -> Buffer<T> {
        self.buffer
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The elements from one index to the next, on each axis.
    pub fn strides(&self) -> &[usize] {
        self.layout.strides()
    }

    /// How many elements it has: the product of its shape.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether an axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether its elements lie side by side, last axis fastest.
    pub fn is_dense(&self) -> bool {
        self.layout.is_dense()
    }

    /// As [`Buffer::can_mut`].
    pub fn can_mut(&self) -> bool {
        self.buffer.can_mut()
    }

    /// A view of a range of one axis.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let mut shape = Axes::from(self.shape());
        let rank = shape.len();
        let size = shape.get_mut(axis).ok_or_else(|| {
            Error::Invalid(format!(
                "there is no axis {axis} in a tensor of {rank} axes"
            ))
        })?;
        let (start, end) = resolve(&range, *size)?;
        *size = end - start;
        let layout = Layout::new(&shape, self.strides())?;
        let first = if layout.len() == 0 {
            0
        } else {
            start * self.strides()[axis]
        };
        Ok(Self {
            buffer: self.buffer.slice(first..first + layout.span())?,
            layout,
        })
    }

    /// A view whose axis `i` is this tensor's axis `axes[i]`.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape().len();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return Err(Error::Invalid(format!(
                "{axes:?} does not name each axis of a tensor of {rank} axes once"
            )));
        }
        let pick = |from: &[usize]| axes.iter().map(|&axis| from[axis]).collect::<Axes>();
        Self::new(
            self.buffer.clone(),
            &pick(self.shape()),
            &pick(self.strides()),
        )
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }
}

impl Client {
    /// A tensor whose values are arbitrary until they are written. The last axis has stride 1, and
    /// rows are padded if the device gains by it.
    pub fn empty_tensor<T: Element>(&self, shape: &[usize]) -> Result<TensorBuffer<T>> {
        let layout = Layout::pitched(shape, size_of::<T>(), self.properties().row_alignment)?;
        Ok(TensorBuffer {
            buffer: self.empty(layout.span())?,
            layout,
        })
    }

    /// A tensor laid out as by [`empty_tensor`](Self::empty_tensor) that holds `data`, which is
    /// dense, last axis fastest.
    pub fn create_tensor<T: Element>(
        &self,
        shape: &[usize],
        data: impl HostData<T>,
    ) -> Result<TensorBuffer<T>> {
        let layout = Layout::pitched(shape, size_of::<T>(), self.properties().row_alignment)?;
        let elements = data.elements();
        if elements.len() != layout.len() {
            return Err(Error::Invalid(format!(
                "a tensor of shape {shape:?} has {} elements, but {} were given",
                layout.len(),
                elements.len()
            )));
        }
        let mut buffer = self.empty(layout.span())?;
        if layout.is_dense() {
            self.initialise(&mut buffer, data)?;
        } else {
            // SAFETY: any bits are an element.
            let zero = unsafe { std::mem::zeroed() };
            self.initialise(&mut buffer, layout.scatter(elements, zero)?)?;
        }
        Ok(TensorBuffer { buffer, layout })
    }

    /// A tensor's elements, dense and last axis fastest, whatever its strides. It copies little
    /// more than those, and a failure in the bytes between them does not count.
    /// [`read_many`](Self::read_many) reads several at once.
    pub fn read_tensor<T: Element>(&self, tensor: &impl AsTensor<T>) -> Result<Vec<T>> {
        (self.read_many_async(&*tensor.as_tensor())).wait_as("read_tensor", "`read_tensor_async`")
    }

    /// Queues a [`read_tensor`](Self::read_tensor) now, and gives its result later.
    pub fn read_tensor_async<T: Element>(&self, tensor: &impl AsTensor<T>) -> Pending<Vec<T>> {
        self.read_many_async(&*tensor.as_tensor())
    }
}

impl<T> Clone for TensorBuffer<T> {
    fn clone(&self) -> Self {
        Self {
            buffer: self.buffer.clone(),
            layout: self.layout.clone(),
        }
    }
}

impl<T> fmt::Debug for TensorBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} by {:?} in a {:?}",
            self.shape(),
            self.strides(),
            self.buffer
        )
    }
}
