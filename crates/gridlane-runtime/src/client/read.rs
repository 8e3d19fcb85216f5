//! Reading buffers back to the host.
//!
//! A read is a command like any other, so it sees what was queued before it and nothing after,
//! however late its future is polled.

use std::sync::Arc;

use super::data::Room;
use super::pending::Finish;
use super::{Client, Pending};
use crate::process::Mutex;
use crate::server::{Effect, Receipt, Work};
use crate::{Buffer, Element, Result};

/// What [`Client::read_many`] takes: a reference to a [`Buffer`] or a [`TensorBuffer`](crate::TensorBuffer), which gives a
/// `Vec`, or a tuple, array or `Vec` of such, which gives the same of their results.
pub trait Readable: sealed::Sealed<<Self as Readable>::Output> {
    /// The data on the host.
    type Output: 'static;
}

mod sealed {
    pub trait Sealed<Output> {
        /// Records the reads. What it gives may be called once they have settled.
        fn start(self, client: &crate::Client) -> crate::Result<super::Finish<Output>>;
    }
}
pub(crate) use sealed::Sealed;

impl Client {
    /// Host memory for a read of `len` elements.
    pub(crate) fn destination<T: Element>(&self, len: usize) -> Result<Destination<T>> {
        let room = self.device().with_host_room(|| Room::new(len))?;
        Ok(Receipt::new(Mutex::lasting(room)))
    }

    /// Reads several buffers or tensors with one wait, as in `read_many((&values, &indices))`.
    pub fn read_many<R: Readable>(&self, sources: R) -> Result<R::Output> {
        self.read_many_async(sources)
            .wait_as("read_many", "`read_many_async`")
    }

    /// Queues a [`read_many`](Self::read_many) now, and gives its result later.
    pub fn read_many_async<R: Readable>(&self, sources: R) -> Pending<R::Output> {
        self.after_queued_work(sources.start(self))
    }

    /// As [`read_async`](Self::read_async), but a read that cannot be queued is an error at once.
    pub(crate) fn queue_read(&self, buffer: &Buffer<u8>) -> Result<Pending<Vec<u8>>> {
        let finish = buffer.start(self)?;
        Ok(self.after_queued_work(Ok(finish)))
    }

    /// Records a read of a buffer of this device.
    ///
    /// # Safety
    ///
    /// The receipt's vector has room for the buffer at `to`, which no other read uses.
    pub(crate) unsafe fn read_into<T: Element>(
        &self,
        buffer: &Buffer<T>,
        receipt: &Destination<T>,
        to: *mut T,
    ) -> Result<()> {
        let Some(region) = buffer.view.region() else {
            return Ok(());
        };
        let accesses = &[region.read()];
        let work = Work {
            accesses,
            receipt: Some((receipt.clone() as _, region.bytes.len())),
            ..self.work(Effect::Observe, 0)
        };
        // Not `enqueue`, which may wait for a backlog: the caller may be an asynchronous task.
        (self.device()).with_resident(self.stream_id(), accesses, |server, spans| {
            // SAFETY: the caller promises the room. The server keeps the receipt until the read has
            // settled, and nothing looks at the vector before then.
            server.record(work, |batch| unsafe {
                batch.push_read(spans[0], to.cast())
            })
        })
    }
}

impl<T: Element> Readable for &Buffer<T> {
    type Output = Vec<T>;
}

impl<T: Element> Sealed<Vec<T>> for &Buffer<T> {
    fn start(self, client: &Client) -> Result<Finish<Vec<T>>> {
        self.view.region_on(client.device())?;
        let receipt = client.destination::<T>(self.len())?;
        let to = receipt.payload.lock().as_mut_ptr();
        // SAFETY: the vector has room for the buffer, which fills it.
        unsafe {
            client.read_into(self, &receipt, to)?;
            Ok(delivery(receipt, self.len()))
        }
    }
}

/// The receipt of one or more reads, with the vector that they fill.
pub(crate) type Destination<T> = Arc<Receipt<Mutex<Room<T>>>>;

/// Gives the vector, once its reads have settled.
///
/// # Safety
///
/// The reads that have this receipt cover the vector's first `len` elements.
pub(crate) unsafe fn delivery<T: Element>(receipt: Destination<T>, len: usize) -> Finish<Vec<T>> {
    Box::new(move || {
        receipt.check()?;
        let mut elements = receipt.payload.lock().take();
        // SAFETY: the reads have settled with no failure, so they wrote every byte of `len`
        // elements, and any bytes are an element.
        unsafe { elements.set_len(len) };
        Ok(elements)
    })
}

impl<R: Readable> Readable for Vec<R> {
    type Output = Vec<R::Output>;
}

impl<R: Readable> Sealed<Vec<R::Output>> for Vec<R> {
    fn start(self, client: &Client) -> Result<Finish<Vec<R::Output>>> {
        let parts = self
            .into_iter()
            .map(|part| part.start(client))
            .collect::<Result<Vec<_>>>()?;
        Ok(Box::new(|| {
            parts.into_iter().map(|finish| finish()).collect()
        }))
    }
}

impl<R: Readable, const N: usize> Readable for [R; N] {
    type Output = [R::Output; N];
}

impl<R: Readable, const N: usize> Sealed<[R::Output; N]> for [R; N] {
    fn start(self, client: &Client) -> Result<Finish<[R::Output; N]>> {
        let finish = Vec::from(self).start(client)?;
        Ok(Box::new(|| {
            let mut parts = finish()?.into_iter();
            Ok(std::array::from_fn(|_| {
                parts.next().expect("there is a result for each source")
            }))
        }))
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Readable),*> Readable for ($($part,)*) {
            type Output = ($($part::Output,)*);
        }

        impl<$($part: Readable),*> Sealed<($($part::Output,)*)> for ($($part,)*) {
            fn start(self, client: &Client) -> Result<Finish<($($part::Output,)*)>> {
                let parts = ($(self.$index.start(client)?,)*);
                Ok(Box::new(|| Ok(($(parts.$index()?,)*))))
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
