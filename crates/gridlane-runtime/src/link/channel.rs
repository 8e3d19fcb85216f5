//! How clients reach the server: a lock, held for one short operation at a time.
//!
//! Waiting never holds it. A thread that blocks waits in the back end and then settles what has
//! passed. A future cannot block, so it leaves a waker, and a *watcher* stands in for it: a waker that
//! the back end wakes or, for one that cannot do that, a thread that waits.
//!
//! No wake-up is lost: a queue's wakers and its `watched` flag change only under the lock, a future
//! checks its fence under that same lock before it leaves a waker, and a watcher clears the flag
//! only when it finds no wakers. The watcher always waits for the queue's oldest unsettled batch, so
//! a future that comes later with an earlier fence is not kept waiting. Wakers are other people's
//! code, so they are cloned, woken and dropped unlocked, and woken by watchers alone.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::task::Wake;
use alloc::vec::Vec;
use core::mem;
use core::task::{Poll, Waker};

use crate::maps::FxHashMap;

use crate::backend::{Backend, Fence, Held, MAX_QUEUES, QueueId, Waiting};
#[cfg(feature = "std")]
use crate::process::heritage::Heritage;
use crate::server::{Ledger, Server, Ticks};
use crate::sync::{Mutex, MutexGuard};
use crate::{Error, Result};

/// Runs a closure on a new thread, or says why it cannot.
pub(crate) type Spawn = fn(Box<dyn FnOnce() + Send>) -> Result<(), String>;

/// Names the waker that one future has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(u64);

#[derive(Default)]
struct Watch {
    watched: bool,
    wakers: FxHashMap<Ticket, (u64, Waker)>,
}

struct Locked {
    server: Server,
    watches: [Watch; MAX_QUEUES],
    /// Futures whose watcher's wait failed, until they are polled or dropped.
    failed_waits: FxHashMap<Ticket, Error>,
    next_ticket: u64,
}

pub(crate) struct Channel {
    backend: Arc<dyn Backend>,
    locked: Mutex<Locked>,
    /// The server's, which has a lock of its own.
    ledger: Arc<Ledger>,
    spawn: Option<Spawn>,
    #[cfg(feature = "std")]
    pub(crate) heritage: Heritage,
}

/// A waker that runs a closure, the first time that it is woken.
struct Once(Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Once {
    fn waker(action: impl FnOnce() + Send + 'static) -> Waker {
        Arc::new(Self(Mutex::new(Some(Box::new(action))))).into()
    }
}

impl Wake for Once {
    fn wake(self: Arc<Self>) {
        let action = self.0.lock().take();
        action.into_iter().for_each(|action| action());
    }
}

#[inline(never)]
fn unlock_and_drop_trash(mut locked: MutexGuard<'_, Locked>) {
    let trash = mem::take(&mut locked.server.trash);
    drop(locked);
    drop(trash);
}

impl Channel {
    pub(crate) fn new(backend: Arc<dyn Backend>, server: Server, spawn: Option<Spawn>) -> Self {
        let (watches, failed_waits) = Default::default();
        Self {
            backend,
            ledger: Arc::clone(&server.ledger),
            spawn,
            #[cfg(feature = "std")]
            heritage: Heritage::default(),
            locked: Mutex::lasting(Locked {
                server,
                watches,
                failed_waits,
                next_ticket: 0,
            }),
        }
    }

    #[inline]
    fn lock<R>(&self, operation: impl FnOnce(&mut Locked) -> R) -> R {
        let mut locked = self.locked.lock();
        let result = operation(&mut locked);
        if !locked.server.trash.is_empty() {
            unlock_and_drop_trash(locked);
        }
        result
    }

    /// Runs one operation on the server.
    #[inline]
    pub(crate) fn call<R>(&self, operation: impl FnOnce(&mut Server) -> R) -> R {
        self.lock(|locked| operation(&mut locked.server))
    }

    /// Refuses in a forked child that cannot use the device. It comes before any use of the back end.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        #[cfg(feature = "std")]
        self.heritage.check()?;
        Ok(())
    }

    /// Holds the server across a fork.
    pub(crate) fn hold(&self) -> Held<'_> {
        Box::new((self.locked.lock(), self.ledger.hold()))
    }

    /// In a forked child, the watchers are gone, and so are the executors that the wakers would wake.
    /// A future that is polled again leaves a new one.
    pub(crate) fn forget_its_threads(&self) {
        mem::forget(mem::take(&mut self.locked.lock().watches));
    }

    /// Refuses a call that would block on a device that does not allow that, and names what to await.
    #[inline]
    pub(crate) fn check_wait(
        &self,
        waiting: Waiting,
        call: &'static str,
        instead: &'static str,
    ) -> Result<()> {
        match self.backend.may_wait(waiting) {
            true => Ok(()),
            false => Err(Error::would_block(call, instead)),
        }
    }

    /// Blocks until a submitted fence has settled.
    pub(crate) fn wait(&self, fence: Fence, waiting: Waiting) -> Result<()> {
        self.check()?;
        if fence.tick > 0 && self.backend.completed(fence.queue) < fence.tick {
            self.check_wait(waiting, "wait", "it")?;
            self.backend.wait(fence, waiting)?;
        }
        self.call(|server| server.settle(fence));
        Ok(())
    }

    pub(crate) fn wait_all(&self, fences: Ticks, waiting: Waiting) -> Result<()> {
        fences
            .fences()
            .try_for_each(|fence| self.wait(fence, waiting))
    }

    /// Whether a submitted fence has settled. If not, `waker` is woken when that may have changed.
    pub(crate) fn poll(
        self: &Arc<Self>,
        fence: Fence,
        ticket: &mut Option<Ticket>,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        self.check()?;
        // In the end this holds the waker that is not needed, to be dropped unlocked.
        let mut spare = Some(waker.clone());
        let mut watched = None;
        let poll = self.lock(|locked| {
            locked.server.poll();
            if locked.server.is_settled(fence) {
                return Poll::Ready(Ok(()));
            }
            let ticket = *ticket.get_or_insert_with(|| {
                locked.next_ticket += 1;
                Ticket(locked.next_ticket)
            });
            if let Some(error) = locked.failed_waits.remove(&ticket) {
                return Poll::Ready(Err(error));
            }
            let watch = &mut locked.watches[fence.queue.index()];
            let old = spare
                .take()
                .and_then(|new| watch.wakers.insert(ticket, (fence.tick, new)));
            spare = old.map(|(_, waker)| waker);
            let is_first = !mem::replace(&mut watch.watched, true);
            watched = is_first.then(|| locked.server.next_to_settle(fence.queue));
            Poll::Pending
        });
        if let Some(next) = watched {
            self.watch(next);
        }
        poll
    }

    /// Runs `action`, unlocked, once a submitted fence has settled. For a device that has a `poll`.
    pub(crate) fn then(self: &Arc<Self>, fence: Fence, action: impl FnOnce() + Send + 'static) {
        let waker = Once::waker(action);
        if self.poll(fence, &mut None, &waker).is_ready() {
            waker.wake();
        }
    }

    /// Forgets a future that is done or dropped.
    pub(crate) fn forget(&self, queue: QueueId, ticket: Ticket) {
        let _waker = self.lock(|locked| {
            locked.failed_waits.remove(&ticket);
            locked.watches[queue.index()].wakers.remove(&ticket)
        });
    }

    /// Is a queue's watcher, from its oldest unsettled batch on.
    fn watch(self: &Arc<Self>, mut next: Fence) {
        loop {
            let (channel, fence) = (Arc::clone(self), next);
            let resume = Once::waker(move || {
                channel.pass(fence).inspect(|&next| channel.watch(next));
            });
            match self
                .backend
                .poll(fence, &resume)
                .map(|poll| poll.map(|()| self.pass(fence)))
            {
                None => return self.start_watcher(fence.queue),
                Some(Poll::Ready(Some(later))) => next = later,
                Some(_) => return,
            }
        }
    }

    /// As [`wake`](Self::wake), for a fence that has passed.
    fn pass(&self, fence: Fence) -> Option<Fence> {
        self.call(|server| server.settle(fence));
        self.wake(fence.queue, Ok(()))
    }

    fn start_watcher(self: &Arc<Self>, queue: QueueId) {
        let channel = Arc::clone(self);
        let spawn = self.spawn.unwrap_or(|_| Err("there are no threads".into()));
        let started = spawn(Box::new(move || {
            let mut outcome = Ok(());
            while let Some(fence) = channel.wake(queue, outcome) {
                outcome = channel.wait(fence, Waiting::Asleep);
            }
        }));
        if let Err(error) = started {
            self.wake(
                queue,
                Err(Error::Device(format!(
                    "cannot start a thread to wait: {error}"
                ))),
            );
        }
    }

    /// Wakes the futures that are ready or, after a failed wait, all of them. Gives the fence to
    /// wait for next; with none, the queue is no longer watched.
    fn wake(&self, queue: QueueId, outcome: Result<()>) -> Option<Fence> {
        let mut woken = Vec::new();
        let next = self.lock(|locked| {
            let next = locked.server.next_to_settle(queue);
            let watch = &mut locked.watches[queue.index()];
            let due =
                |_: &Ticket, (tick, _): &mut (u64, Waker)| outcome.is_err() || *tick < next.tick;
            for (ticket, (_, waker)) in watch.wakers.extract_if(due) {
                if let Err(error) = &outcome {
                    locked.failed_waits.insert(ticket, error.clone());
                }
                woken.push(waker);
            }
            watch.watched = !watch.wakers.is_empty();
            watch.watched.then_some(next)
        });
        for waker in woken {
            // One executor's panic must not strand the futures of another.
            #[cfg(feature = "std")]
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| waker.wake()));
            #[cfg(not(feature = "std"))]
            waker.wake();
        }
        next
    }
}
