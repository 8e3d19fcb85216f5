//! The future that reads and syncs give.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::backend::{Fence, Waiting};
use crate::device::{Device, Ticket};
use crate::server::Ticks;
use crate::{Error, Result};

/// Makes a result from commands that have settled.
pub type Finish<T> = Box<dyn FnOnce() -> Result<T> + Send + Sync>;

/// The result of work that is already on its way: await it on any executor, or [`wait`](Self::wait).
///
/// Polling never blocks. Dropping it gives up the result, and disturbs nothing else.
#[must_use = "the result, and any error, is lost unless this is awaited"]
pub struct Pending<T> {
    device: Arc<Device>,
    fence: Fence,
    ticket: Option<Ticket>,
    finish: Option<Finish<T>>,
}

impl<T> Pending<T> {
    /// `fence` has been submitted. If `finish` is an error, that is the result at once.
    pub(crate) fn new(device: Arc<Device>, fence: Fence, finish: Result<Finish<T>>) -> Self {
        let (fence, finish) = match finish {
            Ok(finish) => (fence, finish),
            Err(error) => (Fence::default(), Box::new(|| Err(error)) as Finish<T>),
        };
        Self {
            device,
            fence,
            ticket: None,
            finish: Some(finish),
        }
    }

    /// Blocks until the result is there. On a CPU device, this thread helps with the work. In a browser it is an error.
    pub fn wait(self) -> Result<T> {
        self.wait_as("wait", "the future")
    }

    /// The same for `call`, whose other form is `instead`.
    pub(crate) fn wait_as(mut self, call: &'static str, instead: &'static str) -> Result<T> {
        self.device
            .channel
            .check_wait(Waiting::MayWork, call, instead)?;
        let waited = self.device.channel.wait(self.fence, Waiting::MayWork);
        self.device.call_and_collect(|_| ());
        self.finish(waited)
    }

    pub(crate) const fn fence(&self) -> Fence {
        self.fence
    }

    fn finish(&mut self, waited: Result<()>) -> Result<T> {
        self.device.timeline.save(&self.device.channel);
        let finish = self.finish.take();
        waited?;
        self.device.check_copies()?;
        finish.ok_or_else(|| Error::Invalid("this future has already given its result".into()))?()
    }
}

/// Waits for submitted fences without blocking.
pub(crate) async fn all_settled(device: &Arc<Device>, fences: Ticks) -> Result<()> {
    for fence in Vec::from_iter(fences.fences()) {
        Pending::new(Arc::clone(device), fence, Ok(Box::new(|| Ok(())))).await?;
    }
    Ok(())
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let this = self.get_mut();
        let waited = ready!(this.device.channel.poll(
            this.fence,
            &mut this.ticket,
            context.waker()
        ));
        Poll::Ready(this.finish(waited))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.device.channel.forget(self.fence.queue, ticket);
        }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending")
            .field("fence", &self.fence)
            .finish_non_exhaustive()
    }
}
