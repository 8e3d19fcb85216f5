//! Lending a buffer's memory to other code.

use std::fmt;
use std::ptr::NonNull;

use super::{Client, all_settled};
use crate::backend::{Native, Span, Waiting};
use crate::device::recording;
use crate::server::{Region, Server, Ticks};
use crate::{Buffer, Element, Result};

/// Keeps a buffer alive and in place, so that other code can use its memory.
///
/// The work queued before the guard was made has finished. Work that is queued later is not ordered
/// with what you do through the guard.
pub struct Resource<T> {
    buffer: Buffer<T>,
    /// Both are `None` if the buffer is empty.
    pub(super) span: Option<Span>,
    native: Option<Native>,
}

impl Client {
    /// Waits for all work on `buffer`, and pins it until the guard is dropped: relocation and spill
    /// leave it where it is. If its bytes are spoiled, this gives the cause, as a read would.
    pub fn resource<T: Element>(&self, buffer: &Buffer<T>) -> Result<Resource<T>> {
        let channel = &self.device().channel;
        channel.check_wait(Waiting::MayWork, "resource", "`resource_async`")?;
        let (pinned, users) = self.pin(buffer)?;
        channel.wait_all(users, Waiting::MayWork)?;
        pinned.lend()
    }

    /// As [`resource`](Self::resource), for the work queued before it is first polled, without blocking.
    pub async fn resource_async<T: Element>(&self, buffer: &Buffer<T>) -> Result<Resource<T>> {
        let (pinned, users) = self.pin(buffer)?;
        all_settled(self.device(), users).await?;
        pinned.lend()
    }

    /// A guard that has not been lent yet, and the fences of the work on its buffer.
    fn pin<T: Element>(&self, buffer: &Buffer<T>) -> Result<(Resource<T>, Ticks)> {
        recording::forbid()?;
        let (device, buffer) = (self.device(), buffer.clone());
        let pin = |region: Region| {
            device.with_resident(self.stream_id(), &[region.read()], |server, spans| {
                (spans[0], server.pin(region))
            })
        };
        let (span, users) = buffer.view.region_on(device)?.map(pin).transpose()?.unzip();
        // From here on, dropping the guard takes the pin away.
        let guard = Resource {
            buffer,
            span,
            native: None,
        };
        let Some(span) = span.filter(|_| !device.may_wait()) else {
            return Ok((guard, users.unwrap_or_default()));
        };
        // Any command has the device get its page.
        if device.backend.check_native(span).is_err() {
            let bytes = Buffer::<u8>::of_bytes(guard.buffer.view.clone());
            drop(self.read_async(&bytes.slice(..1)?));
        }
        // It may have been moved by copies that nobody has waited for.
        Ok((guard, device.channel.call(Server::flush_all)))
    }
}

impl<T> Resource<T> {
    fn lend(mut self) -> Result<Self> {
        let view = &self.buffer.view;
        if let Some((region, span)) = view.region().zip(self.span) {
            view.device().check_copies()?;
            view.device().channel.call(|server| server.lend(region))?;
            view.device().backend.check_native(span)?;
            self.native = Some(view.device().backend.native(span));
        }
        Ok(self)
    }

    /// The elements, if the host can address them. The pointer is good while the guard lives.
    pub fn as_ptr(&self) -> Option<NonNull<[T]>> {
        let first = match self.native {
            Some(Native::Host(first)) => NonNull::new(first.cast())?,
            Some(_) => return None,
            None => NonNull::dangling(),
        };
        Some(NonNull::slice_from_raw_parts(first, self.buffer.len()))
    }

    /// Where the bytes are in the terms of the device's own API, unless there are none.
    pub fn native(&self) -> Option<&Native> {
        self.native.as_ref()
    }
}

impl<T> Drop for Resource<T> {
    fn drop(&mut self) {
        if let Some(region) = self.buffer.view.region() {
            self.buffer
                .view
                .device()
                .channel
                .call(|server| server.pool.unpin(region.buffer.slot));
        }
    }
}

impl<T> fmt::Debug for Resource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resource")
            .field("buffer", &self.buffer)
            .field("native", &self.native)
            .finish()
    }
}
