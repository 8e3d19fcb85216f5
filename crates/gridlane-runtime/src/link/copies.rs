//! The copy queue that relocation and spill use: the back end's own if it has one, and otherwise
//! ordinary commands on one of its queues.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::sync::Arc;

use super::Link;
use crate::Error;
use crate::backend::{Batch, Span, Waiting};
use crate::memory::{CopyQueue, Location, Page, Place, StorageError, Transfer, WithinPage};
use crate::server::{Effect, Receipt, StreamId, Work};

pub(super) struct Copies<'a> {
    link: &'a Link,
    drain: &'a dyn Fn() -> crate::Result<()>,
    own: Option<Box<dyn CopyQueue + 'a>>,
    /// Where the batch is going, once it has a copy. All its copies share the receipt.
    batch: Option<(StreamId, Arc<Receipt<()>>)>,
}

impl<'a> Copies<'a> {
    pub(super) fn new(link: &'a Link, drain: &'a dyn Fn() -> crate::Result<()>) -> Self {
        Self {
            link,
            drain,
            own: (link.unwaited.is_none())
                .then(|| link.backend.copy_queue())
                .flatten(),
            batch: None,
        }
    }
}

fn failed(error: Error) -> StorageError {
    match error {
        Error::DeviceLost(cause) => StorageError::Lost(cause),
        Error::Device(message) => StorageError::Failed(message),
        other => StorageError::Failed(other.to_string()),
    }
}

impl CopyQueue for Copies<'_> {
    fn within_page(&self) -> WithinPage {
        match &self.own {
            Some(own) => own.within_page(),
            None if self.link.backend.properties().copies_within_page => WithinPage::Disjoint,
            None => WithinPage::Refused,
        }
    }

    fn wait_for_device(&mut self) -> Result<(), StorageError> {
        (self.drain)().map_err(failed)?;
        self.batch = None;
        self.own
            .as_mut()
            .map_or(Ok(()), |own| own.wait_for_device())
    }

    unsafe fn copy(&mut self, transfer: Transfer) -> Result<(), StorageError> {
        if let Some(own) = &mut self.own {
            // SAFETY: the caller's promise.
            return unsafe { own.copy(transfer) };
        }
        let span = |at: Location| Span {
            page: at.page,
            offset: at.offset,
            bytes: transfer.bytes,
        };
        let host =
            |page: Page| core::ptr::with_exposed_provenance_mut::<u8>(page.handle() as usize);
        let push = |batch: &mut Batch| match (transfer.from, transfer.to) {
            (Place::Device(from), Place::Device(to)) => batch.push_copy(span(from), span(to)),
            // SAFETY: the caller leaves both ends alone until a wait has succeeded.
            (Place::Device(from), Place::Host(to)) => unsafe {
                batch.push_read(span(from), host(to))
            },
            // SAFETY: as above.
            (Place::Host(from), Place::Device(to)) => unsafe {
                batch.push_write(host(from), span(to))
            },
            (Place::Host(_), Place::Host(_)) => unreachable!("a transfer has an end on the device"),
        };
        self.link.channel.call(|server| {
            let (stream, receipt) = self
                .batch
                .get_or_insert_with(|| (server.side_stream(), Receipt::new(())));
            let receipt = Some((Arc::clone(receipt) as Arc<Receipt>, 0));
            let work = Work {
                stream: *stream,
                accesses: &[],
                confined: &[],
                effect: Effect::Observe,
                nanos: 0,
                receipt,
                kernel: None,
            };
            // The bytes may still be on their way to the host.
            let is_early = self.link.unwaited.is_some() && matches!(transfer.from, Place::Host(_));
            let earlier = server.last_submitted(stream.queue);
            server.record(work, |batch| {
                if is_early {
                    batch.add_after(earlier);
                }
                push(batch);
            });
        });
        Ok(())
    }

    fn wait_for_batch(&mut self) -> Result<(), StorageError> {
        if let Some(own) = &mut self.own {
            return own.wait_for_batch();
        }
        let Some((stream, receipt)) = self.batch.take() else {
            return Ok(());
        };
        let channel = &self.link.channel;
        let fence = channel.call(|server| server.flush(stream.queue));
        if let Some(unwaited) = &self.link.unwaited {
            unwaited.expect(receipt);
            return Ok(());
        }
        channel
            .wait(fence, Waiting::Asleep)
            .and_then(|()| receipt.check())
            .map_err(failed)
    }
}
