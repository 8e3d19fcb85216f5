//! Keeps threads out of the driver while the process exits.
//!
//! `exit` runs the destructors of drivers and their layers while other threads go on, and a thread
//! that is in a driver then crashes. So every use of wgpu is a [`Visit`]. At exit, a handler that runs
//! before those destructors waits for the visits to end, and later ones never start.

use std::time::Duration;

use gridlane_runtime::ExitHandler;
use parking_lot::{Condvar, Mutex};

/// A kernel that runs for longer does not hold the exit up.
const PATIENCE: Duration = Duration::from_secs(5);

struct Gate {
    visits: usize,
    is_closed: bool,
}

static GATE: Mutex<Gate> = Mutex::new(Gate {
    visits: 0,
    is_closed: false,
});
static CHANGED: Condvar = Condvar::new();

pub(crate) static AT_EXIT: ExitHandler = ExitHandler::new(close);

fn close() {
    let mut gate = GATE.lock();
    gate.is_closed = true;
    CHANGED.wait_while_for(&mut gate, |gate| gate.visits > 0, PATIENCE);
}

/// Call it before waiting for the queue's threads, so that a later exit handler that still uses a
/// device does not hang.
pub(crate) fn reopen_if_exiting() {
    if ExitHandler::is_this_thread_exiting() {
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
