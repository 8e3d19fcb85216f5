//! The ticks that have passed, and those who wait for later ones.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Timeline {
    passed: AtomicU64,
    /// Each with its tick.
    wakers: Mutex<Vec<(u64, Waker)>>,
    sleepers: Condvar,
}

impl Timeline {
    pub(crate) fn passed(&self) -> u64 {
        self.passed.load(Ordering::Acquire)
    }

    pub(crate) fn wait(&self, tick: u64) {
        (self.sleepers).wait_while(&mut self.wakers.lock(), |_| self.passed() < tick);
    }

    pub(crate) fn poll(&self, tick: u64, waker: &Waker) -> Poll<()> {
        let mut wakers = self.wakers.lock();
        if self.passed() >= tick {
            return Poll::Ready(());
        }
        wakers.push((tick, waker.clone()));
        Poll::Pending
    }

    pub(super) async fn reach(&self, tick: u64) {
        poll_fn(|context| self.poll(tick, context.waker())).await;
    }

    pub(super) fn pass(&self, tick: u64) {
        self.passed.store(tick, Ordering::Release);
        let due = Vec::from_iter(self.wakers.lock().extract_if(.., |it| it.0 <= tick));
        self.sleepers.notify_all();
        due.into_iter().for_each(|(_, waker)| waker.wake());
    }
}
