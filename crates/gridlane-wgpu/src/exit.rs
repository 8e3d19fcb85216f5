//! Keeps threads out of the driver while the process exits.
//!
//! `exit` runs the destructors of drivers and their layers while other threads go on, and a thread
//! that is in a driver then crashes. So every use of wgpu is a [`Visit`]. At exit, a handler that runs
//! before those destructors waits for the visits to end, and later ones never start.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// A kernel that runs for longer does not hold the exit up.
const PATIENCE: Duration = Duration::from_secs(5);
/// Each takes a little memory for good. After so many, the driver has nothing left to add.
const MAX_REGISTRATIONS: u32 = 4096;

struct Gate {
    visits: usize,
    is_closed: bool,
}

static GATE: Mutex<Gate> = Mutex::new(Gate {
    visits: 0,
    is_closed: false,
});
static CHANGED: Condvar = Condvar::new();

struct Farewell;

impl Drop for Farewell {
    fn drop(&mut self) {
        register();
    }
}

thread_local! {
    static IS_EXITING: Cell<bool> = const { Cell::new(false) };
    static FAREWELL: Farewell = const { Farewell };
}

/// Has the handler registered again when this thread ends.
///
/// Exit handlers run newest first, and a driver adds more whenever it first uses a part of itself.
/// Only the exiting thread's own destructors run before them all.
pub(crate) fn watch_this_thread() {
    let _ = FAREWELL.try_with(|_| ());
}

pub(crate) fn register() {
    extern "C" fn close() {
        if !IS_EXITING.replace(true) {
            let mut gate = GATE.lock();
            gate.is_closed = true;
            CHANGED.wait_while_for(&mut gate, |gate| gate.visits > 0, PATIENCE);
        }
    }
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    static LEFT: AtomicU32 = AtomicU32::new(MAX_REGISTRATIONS);
    // Windows stops other threads before it unloads a driver.
    if cfg!(unix)
        && LEFT
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .is_ok()
    {
        atexit(close);
    }
}

/// Call it before waiting for the queue's threads, so that a later exit handler that still uses a
/// device does not hang.
pub(crate) fn reopen_if_exiting() {
    if IS_EXITING.get() {
        GATE.lock().is_closed = false;
        CHANGED.notify_all();
    }
}

pub(crate) struct Visit(());

impl Visit {
    /// For what may be a part of another visit.
    pub(crate) fn start() -> Self {
        Self::unless(|gate| gate.is_closed && gate.visits == 0)
    }

    /// For what no other visit waits for.
    pub(crate) fn start_anew() -> Self {
        Self::unless(|gate| gate.is_closed)
    }

    fn unless(must_wait: fn(&mut Gate) -> bool) -> Self {
        reopen_if_exiting();
        let mut gate = GATE.lock();
        CHANGED.wait_while(&mut gate, must_wait);
        gate.visits += 1;
        Self(())
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let mut gate = GATE.lock();
        gate.visits -= 1;
        if gate.is_closed {
            CHANGED.notify_all();
        }
    }
}

/// One of wgpu's objects, whose drop is a visit.
pub(crate) struct Guarded<T>(Option<T>);

impl<T> Guarded<T> {
    pub(crate) fn new(object: T) -> Self {
        Self(Some(object))
    }
}

impl<T> std::ops::Deref for Guarded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only the drop takes it")
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        let _visit = Visit::start();
        self.0 = None;
    }
}
