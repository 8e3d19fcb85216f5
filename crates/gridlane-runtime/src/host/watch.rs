//! Stops launches that are running: when they are cancelled, at the time limit, and when the device
//! is being closed.
//!
//! A queue runs one launch at a time. One that could run for long is entered here while it does, and
//! its code looks at the queue's flag now and then. Cancelling marks the batch and then looks at the
//! entry; a launch makes its entry and then looks at the marks. So one of the two sees the other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use web_time::Instant;

use crate::backend::{Batch, MAX_QUEUES, QueueId};
use crate::process::Mutex;
use crate::{Error, Result};

/// How long one launch may go on once nobody can read its results.
const CLOSING_LIMIT: Duration = Duration::from_secs(1);
/// New streams keep away from a queue whose launch has run for this long.
const STALL: Duration = Duration::from_millis(100);
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
enum Reason {
    Cancelled,
    TimeLimit(Duration),
}

struct Running {
    tick: u64,
    index: usize,
    since: Instant,
    stopped: Option<Reason>,
}

#[derive(Default)]
#[repr(align(128))]
struct Watch {
    /// Cleared only as a launch is entered.
    stop: AtomicBool,
    running: Mutex<Option<Running>>,
}

impl Watch {
    fn stop_if(&self, reason: Reason, is_due: impl FnOnce(&Running) -> bool) -> bool {
        let mut running = self.running.lock();
        let Some(running) = running.as_mut().filter(|running| is_due(running)) else {
            return false;
        };
        running.stopped.get_or_insert(reason);
        self.stop.store(true, Relaxed);
        true
    }
}

#[derive(Default)]
pub(super) struct Watches {
    queues: Arc<[Watch; MAX_QUEUES]>,
    limit: Option<Duration>,
    /// Dropping it ends the thread that enforces the limit.
    timekeeper: Mutex<Option<mpsc::Sender<()>>>,
    /// Set once closing has had to stop a launch. No later one starts.
    has_given_up: AtomicBool,
}

impl Watches {
    pub(super) fn new(limit: Option<Duration>) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    fn of(&self, batch: &Batch) -> &Watch {
        &self.queues[batch.fence().queue.index()]
    }

    /// What the runs of an entered launch watch.
    pub(super) fn flag(&self, batch: &Batch) -> &AtomicBool {
        &self.of(batch).stop
    }

    /// Enters a launch that is about to start, unless it must not.
    pub(super) fn enter(&self, batch: &Batch, index: usize, kernel: &str) -> Result<()> {
        if let Some(limit) = self.limit {
            self.start_timekeeper(limit)?;
        }
        let watch = self.of(batch);
        let mut running = watch.running.lock();
        if batch.is_cancelled(index) || self.has_given_up.load(Relaxed) {
            return Err(Error::cancelled(kernel));
        }
        if watch.stop.load(Relaxed) {
            watch.stop.store(false, Relaxed);
        }
        *running = Some(Running {
            tick: batch.fence().tick,
            index,
            since: Instant::now(),
            stopped: None,
        });
        Ok(())
    }

    /// Ends an entered launch whose runs have all returned, and says whether it was left to finish.
    pub(super) fn leave(&self, batch: &Batch, kernel: &str) -> Result<()> {
        let running = self.of(batch).running.lock().take();
        match running.and_then(|running| running.stopped) {
            None => Ok(()),
            Some(Reason::Cancelled) => Err(Error::cancelled(kernel)),
            Some(Reason::TimeLimit(limit)) => Err(Error::TimeLimit {
                kernel: kernel.to_owned(),
                limit,
                is_old: false,
            }),
        }
    }

    /// Stops the launch of `batch` that is running, if it is marked as cancelled.
    pub(super) fn interrupt(&self, batch: &Batch) {
        self.of(batch).stop_if(Reason::Cancelled, |running| {
            running.tick == batch.fence().tick && batch.is_cancelled(running.index)
        });
    }

    pub(super) fn is_stalled(&self, queue: QueueId) -> bool {
        let running = self.queues[queue.index()].running.lock();
        running
            .as_ref()
            .is_some_and(|it| it.since.elapsed() > STALL)
    }

    /// Waits until `is_idle`, and gives all launches up once one has taken too long over it.
    pub(super) fn close(&self, is_idle: impl Fn() -> bool) {
        let start = Instant::now();
        while !is_idle() {
            std::thread::sleep((start.elapsed() / 8).min(CLOSING_LIMIT / 100));
            let is_due = |running: &Running| running.since.max(start).elapsed() > CLOSING_LIMIT;
            if (self.queues.iter()).any(|watch| watch.stop_if(Reason::Cancelled, is_due)) {
                self.give_up();
            }
        }
    }

    /// Stops whatever is running, and lets nothing start.
    pub(super) fn give_up(&self) {
        self.has_given_up.store(true, Relaxed);
        for watch in self.queues.iter() {
            watch.stop_if(Reason::Cancelled, |_| true);
        }
    }

    /// In a forked child, which has none of the threads.
    pub(super) fn inherit(&self) {
        std::mem::forget(self.timekeeper.lock().take());
        for watch in self.queues.iter() {
            *watch.running.lock() = None;
        }
    }

    fn start_timekeeper(&self, limit: Duration) -> Result<()> {
        let mut timekeeper = self.timekeeper.lock();
        if timekeeper.is_some() {
            return Ok(());
        }
        let ((alive, closed), queues) = (mpsc::channel(), Arc::clone(&self.queues));
        let keep_time = move || {
            // A launch that starts during the sleep is due after it, so nothing need cut it short.
            let mut sleep = Duration::ZERO;
            while closed.recv_timeout(sleep.max(SHORTEST_SLEEP)) == Err(RecvTimeoutError::Timeout) {
                sleep = limit;
                for watch in queues.iter() {
                    watch.stop_if(Reason::TimeLimit(limit), |running| {
                        let left = limit.checked_sub(running.since.elapsed());
                        sleep = sleep.min(left.unwrap_or(limit));
                        left.is_none()
                    });
                }
            }
        };
        let thread = std::thread::Builder::new().name("gridlane-limit".into());
        thread.spawn(keep_time).map_err(|error| {
            Error::Device(format!(
                "cannot start a thread to keep the time limit: {error}"
            ))
        })?;
        *timekeeper = Some(alive);
        Ok(())
    }
}
