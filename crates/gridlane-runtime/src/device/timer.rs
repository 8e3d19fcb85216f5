//! Submits work that the server has held back in a burst of launches, should nothing else do so.
//!
//! The server has an `armed` flag. Whoever sets it calls [`Timer::arm`], and only the timer's thread
//! clears it, just before it parks. An unpark that comes early is kept for that park, so work that
//! is held back always has the thread coming for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use web_time::Instant;

use super::Channel;
use crate::backend::QueueId;
use crate::server::Server;
use crate::sync::{Mutex, thread};

/// About the longest that work which is due is held back.
const TICK: Duration = Duration::from_micros(500);

/// The server's clock.
pub(super) fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// For a device that nobody may wait for. Its timer is the end of the work that it has.
#[cold]
pub(super) fn arm_by_work(channel: &Arc<Channel>) {
    let (fence, own) = (
        channel.call(|server| server.last_submitted(QueueId(0))),
        Arc::clone(channel),
    );
    channel.then(fence, move || while own.call(Server::flush_held_back) {});
}

/// Its thread starts with the first long burst, and is parked between bursts.
#[derive(Default)]
pub(super) struct Timer {
    thread: Mutex<Option<thread::JoinHandle<()>>>,
    closed: Arc<AtomicBool>,
}

impl Timer {
    /// For a forked child, which does not have it.
    pub(super) fn forget_its_thread(&self) {
        std::mem::forget(self.thread.lock().take());
    }

    #[cold]
    pub(super) fn arm(&self, channel: &Arc<Channel>) {
        let mut thread = self.thread.lock();
        if thread.is_none() {
            let (channel, closed) = (Arc::clone(channel), Arc::clone(&self.closed));
            let builder = thread::Builder::new().name("gridlane-timer".into());
            *thread = builder
                .spawn(move || tick_until_closed(&channel, &closed))
                .ok();
        }
        match &*thread {
            Some(handle) => handle.thread().unpark(),
            None => while channel.call(Server::flush_held_back) {},
        }
    }
}

fn tick_until_closed(channel: &Channel, closed: &AtomicBool) {
    let mut armed = false;
    while !closed.load(Ordering::Acquire) {
        if armed {
            thread::sleep(TICK);
            armed = channel.call(Server::flush_held_back);
        } else {
            thread::park();
            armed = true;
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::Release);
        let handle = self.thread.lock().take();
        if let Some(handle) = handle {
            handle.thread().unpark();
            let _ = handle.join();
        }
    }
}
