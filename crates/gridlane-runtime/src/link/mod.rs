//! The way to one device's server, and what the pool's manager needs of it. It is the top of the core.

mod channel;
mod copies;
#[cfg(test)]
mod tests;
mod unwaited;

use alloc::sync::Arc;

pub(crate) use channel::{Channel, Spawn, Ticket};
use copies::Copies;
use unwaited::Unwaited;

use crate::Result;
use crate::backend::{Backend, Waiting};
use crate::memory::{self, CopyQueue, Pool, Storage};
use crate::server::{Now, Server};

/// What the core takes from outside, beside its lock. It works with neither, on a device that has a `poll`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Services {
    pub(crate) clock: Option<Now>,
    pub(crate) spawn: Option<Spawn>,
}

pub(crate) struct Link {
    backend: Arc<dyn Backend>,
    pub(crate) channel: Arc<Channel>,
    /// Set if nobody may wait for the device.
    unwaited: Option<Unwaited>,
}

impl Link {
    pub(crate) fn new(
        backend: Arc<dyn Backend>,
        pool: Pool,
        Services { clock, spawn }: Services,
    ) -> Self {
        let may_wait = backend.may_wait(Waiting::Asleep);
        // Without waits there is no timer to go with a clock.
        let server = Server::new(Arc::clone(&backend), pool, clock.filter(|_| may_wait));
        let channel = Arc::new(Channel::new(Arc::clone(&backend), server, spawn));
        let unwaited = (!may_wait).then(|| Unwaited::new(&backend, &channel));
        Self {
            backend,
            channel,
            unwaited,
        }
    }

    /// Whether the runtime may wait for the device when it likes.
    pub(crate) const fn may_wait(&self) -> bool {
        self.unwaited.is_none()
    }

    /// Comes before any result is handed out.
    #[inline]
    pub(crate) fn check_copies(&self) -> Result<()> {
        self.unwaited.as_ref().map_or(Ok(()), Unwaited::check)
    }

    /// Comes after the last result, so that a failed copy does not keep the pool from being freed.
    pub(crate) fn forget_copies(&self) {
        self.unwaited.iter().for_each(Unwaited::forget_copies);
    }

    /// Blocks until all commands that have been recorded have ended or, if nobody may wait, are ahead of all later ones.
    pub(crate) fn drain(&self) -> Result<()> {
        self.channel.check()?;
        let fences = self.channel.call(Server::flush_all);
        if let Some(unwaited) = &self.unwaited {
            // So that the server, which owns the host memory of its commands, outlives them.
            unwaited.after_queued_work(|_| ());
            return unwaited.check();
        }
        self.channel.wait_all(fences, Waiting::Asleep)?;
        self.backend.wait_for_outside_work()
    }

    /// `drain` does what [`drain`](Self::drain) does, and waits for any writes that are no commands.
    pub(crate) fn copies<'a>(&'a self, drain: &'a dyn Fn() -> Result<()>) -> impl CopyQueue + 'a {
        Copies::new(self, drain)
    }
}

impl memory::Device for Link {
    fn with_pool<R>(&self, f: impl FnOnce(&mut Pool) -> R) -> R {
        self.channel.call(|server| f(&mut server.pool))
    }

    fn storage(&self) -> &dyn Storage {
        match &self.unwaited {
            Some(unwaited) => unwaited,
            None => self.backend.storage(),
        }
    }

    fn with_copy_queue<R>(&self, f: impl FnOnce(&mut dyn CopyQueue) -> R) -> R {
        f(&mut self.copies(&|| self.drain()))
    }

    fn poll(&self) {
        self.channel.call(Server::poll);
    }

    fn warn(&self, message: &str) {
        crate::warn(message);
    }
}
