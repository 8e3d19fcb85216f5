//! All that the thread pool knows of threads and time. Its model tests supply their own version of this module.

pub(super) use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
pub(super) use std::thread;

use std::sync::PoisonError;
use std::time::Duration;

use web_time::Instant;

#[derive(Clone, Copy)]
pub(super) struct Stopwatch(Instant);

impl Stopwatch {
    pub(super) fn start() -> Stopwatch {
        Stopwatch(Instant::now())
    }

    pub(super) fn nanos(self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }

    /// Spins until `done`, or until this watch shows `nanos`; says whether it was the former.
    pub(super) fn spin(self, nanos: u64, done: impl Fn() -> bool) -> bool {
        while self.nanos() < nanos {
            for _ in 0..8 {
                if done() {
                    return true;
                }
                std::hint::spin_loop();
            }
        }
        false
    }

    /// As [`spin`](Self::spin), but soon offers the core to the threads that make the work.
    pub(super) fn spin_politely(self, nanos: u64, done: impl Fn() -> bool) -> bool {
        const BETWEEN_OFFERS: u64 = 5_000;
        while !self.spin(nanos.min(self.nanos() + BETWEEN_OFFERS), &done) {
            if self.nanos() >= nanos {
                return false;
            }
            std::thread::yield_now();
        }
        true
    }
}

/// Waits for `signal`, but for no longer than `nanos`.
pub(super) fn nap<'a, T>(
    signal: &Condvar,
    _: &'a Mutex<T>,
    guard: MutexGuard<'a, T>,
    nanos: u64,
) -> MutexGuard<'a, T> {
    signal
        .wait_timeout(guard, Duration::from_nanos(nanos))
        .unwrap_or_else(PoisonError::into_inner)
        .0
}
