//! The pool's `sync` module, with threads that shuttle schedules and a clock that shows whatever it likes.

use shuttle::rand::{Rng, thread_rng};
pub(super) use shuttle::sync::atomic::{AtomicBool, AtomicU64, Ordering};
pub(super) use shuttle::sync::{Condvar, Mutex, MutexGuard};
pub(super) use shuttle::thread;

#[derive(Clone, Copy)]
pub(super) struct Stopwatch;

impl Stopwatch {
    pub(super) fn start() -> Stopwatch {
        Stopwatch
    }

    pub(super) fn nanos(self) -> u64 {
        1 << thread_rng().gen_range(0..24)
    }

    pub(super) fn spin_politely(self, nanos: u64, done: impl Fn() -> bool) -> bool {
        self.spin(nanos, done)
    }

    pub(super) fn spin(self, _nanos: u64, done: impl Fn() -> bool) -> bool {
        while thread_rng().gen_bool(0.6) {
            if done() {
                return true;
            }
        }
        false
    }
}

/// A nap whose time is up whenever this thread is next scheduled.
pub(super) fn nap<'a, T>(
    _: &Condvar,
    mutex: &'a Mutex<T>,
    guard: MutexGuard<'a, T>,
    _nanos: u64,
) -> MutexGuard<'a, T> {
    drop(guard);
    mutex.lock().unwrap()
}
