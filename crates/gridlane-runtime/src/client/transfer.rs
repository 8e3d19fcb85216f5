//! Copying a buffer from one device to another.
//!
//! No device can wait for another's fence, so the caller carries the data: it reads chunks on the
//! source's device and queues each as a write on this one. Both are ordinary commands, which is
//! what orders them with the work on each side.

use std::collections::VecDeque;
use std::sync::Arc;

use super::write::check_lengths;
use super::{Client, Pending};
use crate::backend::Waiting;
use crate::device::recording;
use crate::server::{Effect, Work};
use crate::{Buffer, Element, Error, Result};

/// Large enough for a bus's full speed, and small enough for the second device to start early.
const CHUNK: usize = 4 << 20;
/// Reads that are queued ahead, so that the source never waits for the caller.
const READS_AHEAD: usize = 3;

impl Client {
    /// A new buffer on this device, with the elements of one on any device. See
    /// [`transfer`](Self::transfer).
    pub fn fetch<T: Element>(&self, from: &Buffer<T>) -> Result<Buffer<T>> {
        let mut to = self.empty(from.len())?;
        self.transfer(from, &mut to)?;
        Ok(to)
    }

    /// Copies `from`, on any device, to `to`, on this one. They have the same length.
    ///
    /// The copy comes after the work queued on either buffer before the call, and before the work
    /// queued after it. Between two devices, the call blocks until all of `from` has been read,
    /// and so cannot be part of a graph.
    ///
    /// As with [`copy`](Self::copy), a failure that has spoiled `from` goes on to `to`.
    pub fn transfer<T: Element>(&self, from: &Buffer<T>, to: &mut Buffer<T>) -> Result<()> {
        if Arc::ptr_eq(from.view.device(), self.device()) {
            return self.copy(from, to);
        }
        recording::forbid()?;
        (from.view.device().channel).check_wait(
            Waiting::MayWork,
            "transfer` or `fetch",
            "`read_async`, and `write` what it gives",
        )?;
        check_lengths(from.len(), to.len())?;
        if to.view.region_on(self.device())?.is_none() {
            return Ok(());
        }
        // A stream of its own keeps the reads from queueing behind unrelated work.
        let source = Self::on(Arc::clone(from.view.device()));
        let (from, to) = (from.cast::<u8>()?, to.cast::<u8>()?);
        self.copy_from_peer(&source, &from, &to)
            .unwrap_or_else(|| self.copy_through_host(&source, &from, &to))
    }

    /// `None` if the devices have no link, or a buffer cannot be pinned. The way through the host
    /// then meets the same error, or carries or clears the failure that has spoiled the buffer.
    fn copy_from_peer(
        &self,
        source: &Self,
        from: &Buffer<u8>,
        to: &Buffer<u8>,
    ) -> Option<Result<()>> {
        let link = (self.device().backend).peer_link(&*source.device().backend)?;
        let pins = (source.resource(from).ok()?, self.resource(to).ok()?);
        // SAFETY: the buffers have one length, and the guards have waited for their work and keep
        // them in place.
        let copied = unsafe { link.copy(pins.0.span?, pins.1.span?) };
        Some(copied.or_else(|cause| self.spoil(to, cause.clone()).and(Err(cause))))
    }

    fn copy_through_host(&self, source: &Self, from: &Buffer<u8>, to: &Buffer<u8>) -> Result<()> {
        let chunk = |of: &Buffer<u8>, start: usize| of.slice(start..of.len().min(start + CHUNK));
        let mut unread = (0..from.len()).step_by(CHUNK);
        let mut reads = VecDeque::<Pending<Vec<u8>>>::new();
        let starts = unread.clone();
        let mut carry = |start: usize| {
            for ahead in unread.by_ref().take(READS_AHEAD - reads.len()) {
                reads.push_back(source.queue_read(&chunk(from, ahead)?)?);
            }
            let mut target = chunk(to, start)?;
            match reads.pop_front().expect("this chunk was queued").wait() {
                Ok(bytes) => self.write(&mut target, bytes),
                Err(cause) => self.spoil(&target, cause),
            }
        };
        for start in starts {
            if let Err(error) = carry(start) {
                // A buffer that is half old and half new must not pass for either.
                if start > 0 {
                    self.spoil(to, error.clone())?;
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// Queues a command after which reading `buffer` gives `cause`.
    fn spoil(&self, buffer: &Buffer<u8>, cause: Error) -> Result<()> {
        let Some(region) = buffer.view.region() else {
            return Ok(());
        };
        let accesses = &[region.written()];
        let work = Work {
            accesses,
            ..self.work(Effect::Overwrite, 0)
        };
        self.device()
            .with_resident(self.stream_id(), accesses, |server, spans| {
                server.record_failure(work, spans[0], cause);
            })
    }
}
