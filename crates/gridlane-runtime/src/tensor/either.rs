//! What lets a buffer stand for a tensor, and a tensor for a buffer.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use super::{Layout, TensorBuffer};
use crate::client::check_lengths;
use crate::{Buffer, Client, Element, Error, HostData, Pending, Result};

/// A [`Buffer`], a [`TensorBuffer`], or a pointer to either. A buffer is a tensor of one axis, and a
/// dense tensor is a buffer of its elements.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer or a tensor of `{T}`",
    note = "pass a `Buffer<{T}>` or a `TensorBuffer<{T}>`, such as `client.create(..)` gives"
)]
pub trait AsTensor<T> {
    /// The same elements, with a shape.
    fn as_tensor(&self) -> Cow<'_, TensorBuffer<T>>;

    /// The same elements with no shape. It is an error if they do not lie side by side, in order.
    fn as_buffer(&self) -> Result<Cow<'_, Buffer<T>>>;
}

/// As [`AsTensor`], for what is to be written.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer or a tensor of `{T}` that can be written",
    note = "pass `&mut` of a `Buffer<{T}>` or a `TensorBuffer<{T}>`"
)]
pub trait AsTensorMut<T>: AsTensor<T> {
    /// The buffer itself, if it holds just these elements, in order.
    #[doc(hidden)]
    fn __whole(&mut self) -> Option<&mut Buffer<T>>;
}

impl<T> AsTensor<T> for Buffer<T> {
    fn as_tensor(&self) -> Cow<'_, TensorBuffer<T>> {
        let (buffer, layout) = (self.clone(), Layout::line(self.len()));
        Cow::Owned(TensorBuffer { buffer, layout })
    }

    #[inline]
    fn as_buffer(&self) -> Result<Cow<'_, Self>> {
        Ok(Cow::Borrowed(self))
    }
}

impl<T> AsTensorMut<T> for Buffer<T> {
    #[inline]
    fn __whole(&mut self) -> Option<&mut Self> {
        Some(self)
    }
}

#[cold]
fn not_dense(layout: &Layout) -> Error {
    Error::Invalid(format!(
        "a tensor of shape {:?} and strides {:?} is not dense, so it cannot stand for a buffer; take \
         it as a `Tensor`, or make a dense copy",
        layout.shape(),
        layout.strides()
    ))
}

impl<T> AsTensor<T> for TensorBuffer<T> {
    #[inline]
    fn as_tensor(&self) -> Cow<'_, Self> {
        Cow::Borrowed(self)
    }

    fn as_buffer(&self) -> Result<Cow<'_, Buffer<T>>> {
        match self.is_dense() {
            true if self.len() == self.buffer.len() => Ok(Cow::Borrowed(&self.buffer)),
            true => self.buffer.slice(..self.len()).map(Cow::Owned),
            false => Err(not_dense(&self.layout)),
        }
    }
}

impl<T> AsTensorMut<T> for TensorBuffer<T> {
    fn __whole(&mut self) -> Option<&mut Buffer<T>> {
        (self.is_dense() && self.len() == self.buffer.len()).then_some(&mut self.buffer)
    }
}

#[diagnostic::do_not_recommend]
impl<T, P: Deref<Target: AsTensor<T>>> AsTensor<T> for P {
    #[inline]
    fn as_tensor(&self) -> Cow<'_, TensorBuffer<T>> {
        P::Target::as_tensor(self)
    }

    #[inline]
    fn as_buffer(&self) -> Result<Cow<'_, Buffer<T>>> {
        P::Target::as_buffer(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T, P: DerefMut<Target: AsTensorMut<T>>> AsTensorMut<T> for P {
    #[inline]
    fn __whole(&mut self) -> Option<&mut Buffer<T>> {
        P::Target::__whole(self)
    }
}

impl Client {
    /// Waits for the work that writes a buffer or a tensor, and gives its elements in order. If that
    /// work failed, or work that it was computed from, this gives the root cause.
    pub fn read<T: Element>(&self, source: &impl AsTensor<T>) -> Result<Vec<T>> {
        self.read_async(source).wait_as("read", "`read_async`")
    }

    /// Queues a [`read`](Self::read) now, and gives its result later.
    pub fn read_async<T: Element>(&self, source: &impl AsTensor<T>) -> Pending<Vec<T>> {
        match source.as_buffer() {
            Ok(buffer) => self.read_many_async(&*buffer),
            Err(_) => self.read_many_async(&*source.as_tensor()),
        }
    }

    /// Replaces every element of a buffer or a tensor, and clears any failure that had spoiled them. To
    /// replace some, write to a [`slice`](Buffer::slice). A tensor with gaps takes one command for each
    /// run of neighbouring elements.
    pub fn write<T: Element>(
        &self,
        to: &mut impl AsTensorMut<T>,
        data: impl HostData<T>,
    ) -> Result<()> {
        if let Some(buffer) = to.__whole() {
            return self.write_buffer(buffer, data);
        }
        let (to, mut rest, mut outcome) = (to.as_tensor(), data.elements(), Ok(()));
        check_lengths(rest.len(), to.len())?;
        to.layout.for_each_run(|run| {
            let part = rest.split_off(..run.len()).unwrap_or_default();
            if outcome.is_ok() {
                let write = |mut run| self.write_buffer(&mut run, part);
                outcome = to.buffer.slice(run).and_then(write);
            }
        });
        outcome
    }
}
