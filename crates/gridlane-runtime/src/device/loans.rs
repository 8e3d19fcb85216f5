//! Memory that the runtime takes for itself, and that gives way to the program's buffers.
//!
//! A tuner's copies and a launch's scratch are allocated and freed within one *loan*, which runs
//! none of the user's code. A request that finds no room *recalls* them: it waits for the loans under
//! way, keeps new ones from starting, and tries again. A thread inside a loan never waits for
//! another's end, so no two wait for each other.

use std::any::Any;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::device::recording;
use crate::server::{Access, Thread};
use crate::sync::{Mutex, RwLock};
use crate::{Error, Result};

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is in a loan or a recall.
pub(crate) fn is_inside() -> bool {
    IS_INSIDE.get()
}

/// Calls `work` under a lock, unless this thread has one already.
fn inside<G, R>(lock: impl FnOnce() -> G, work: impl FnOnce() -> R) -> R {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_INSIDE.set(false);
        }
    }
    let _busy = recording::busy();
    let _inside = (!IS_INSIDE.replace(true)).then(|| (Leave, lock()));
    work()
}

#[derive(Default)]
pub(crate) struct Loans {
    /// Shared by loans, and held alone by a recall.
    open: RwLock<()>,
    has_lent: AtomicBool,
    /// What is kept from one loan for the next, by a number of its owner's. A recall drops it.
    kept: Mutex<Vec<(u64, Box<dyn Any + Send>)>>,
    /// The program's own buffers on which a tuner is trying a candidate, and the tuner's thread.
    taken: Mutex<Option<(Thread, Vec<u64>)>>,
    has_taken: AtomicBool,
    /// Held for as long as there are any.
    taking: Mutex<()>,
}

impl Loans {
    /// Calls `work`, which frees or [keeps](Self::keep) all that it allocates.
    pub(crate) fn lend<R>(&self, work: impl FnOnce() -> R) -> R {
        // The server's lock shows this to any request that the loan has left with no room.
        self.has_lent.store(true, Ordering::Relaxed);
        inside(|| self.open.read(), work)
    }

    /// Calls `work` with no memory lent but to this thread.
    pub(crate) fn recall<R>(&self, work: impl FnOnce() -> R) -> R {
        let without_kept = || {
            let kept = std::mem::take(&mut *self.kept.lock());
            drop(kept);
            work()
        };
        inside(|| self.open.write(), without_kept)
    }

    /// Makes a request for memory, and repeats it in a recall if there is no room.
    pub(crate) fn insist<T>(&self, request: impl Fn() -> Result<T>) -> Result<T> {
        match request() {
            Err(Error::OutOfMemory { .. }) if self.has_lent.load(Ordering::Relaxed) => {
                self.recall(request)
            }
            outcome => outcome,
        }
    }

    pub(crate) fn keep(&self, owner: u64, value: impl Any + Send) {
        self.kept.lock().push((owner, Box::new(value)));
    }

    /// What was kept, unless it has been recalled.
    pub(crate) fn take_back<T: Any>(&self, owner: u64) -> Option<Box<T>> {
        let mut kept = self.kept.lock();
        let index = kept.iter().position(|it| it.0 == owner)?;
        kept.swap_remove(index).1.downcast().ok()
    }

    /// Calls `work` while no other thread can queue anything on the buffers with these serials.
    pub(crate) fn take_over<R>(&self, buffers: Vec<u64>, work: impl FnOnce() -> R) -> R {
        struct HandBack<'a>(&'a Loans);
        impl Drop for HandBack<'_> {
            fn drop(&mut self) {
                *self.0.taken.lock() = None;
                self.0.has_taken.store(false, Ordering::Relaxed);
            }
        }
        let _taking = self.taking.lock();
        *self.taken.lock() = Some((Thread::current(), buffers));
        self.has_taken.store(true, Ordering::Relaxed);
        let _hand_back = HandBack(self);
        work()
    }

    /// Whether a tuner is trying a candidate on some of the program's own buffers.
    pub(super) fn has_taken_over(&self) -> bool {
        self.has_taken.load(Ordering::Relaxed)
    }

    /// Whether another thread has taken over one of these buffers. Asked under the server's lock, so
    /// a command is queued either before all of that thread's or after them.
    #[inline]
    pub(super) fn is_taken(&self, accesses: &[Access]) -> bool {
        self.has_taken.load(Ordering::Relaxed) && self.has_taken_any(accesses)
    }

    #[cold]
    fn has_taken_any(&self, accesses: &[Access]) -> bool {
        self.taken.lock().as_ref().is_some_and(|(by, buffers)| {
            let is_taken = |access: &Access| buffers.contains(&access.region.buffer.serial);
            *by != Thread::current() && accesses.iter().any(is_taken)
        })
    }

    pub(super) fn wait_if_taken(&self, accesses: &[Access]) {
        if self.is_taken(accesses) {
            drop(self.taking.lock());
        }
    }
}
