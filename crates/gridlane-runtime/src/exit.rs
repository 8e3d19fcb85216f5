//! Gets the back ends' exit handlers run before the destructors of the libraries that they drive.
//!
//! `exit` runs handlers newest first while other threads go on, and a library adds one whenever it
//! first uses a part of itself. So ours is registered again and again, to stay the newest. One
//! registration serves all back ends, or a destructor added while one waits would precede the next.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Each takes a little memory for good. After so many, a library has nothing left to add.
const MAX_REGISTRATIONS: u32 = 16_384;

static LEFT_FOR_RENEWALS: AtomicU32 = AtomicU32::new(MAX_REGISTRATIONS);
/// Apart, so that a program with many short threads keeps its renewals.
static LEFT_FOR_THREADS: AtomicU32 = AtomicU32::new(MAX_REGISTRATIONS);

/// A list that is read without a lock, which a forked child might find held.
static FIRST: OnceLock<&ExitHandler> = OnceLock::new();

thread_local!(static IS_EXITING: Cell<bool> = const { Cell::new(false) });

/// A function for `exit` to call, on Unix. Windows stops other threads before it unloads a library.
#[derive(Debug)]
pub struct ExitHandler {
    handler: fn(),
    next: OnceLock<&'static Self>,
}

impl ExitHandler {
    /// It is not registered yet.
    pub const fn new(handler: fn()) -> Self {
        Self {
            handler,
            next: OnceLock::new(),
        }
    }

    /// Has it run before all that is registered so far.
    pub fn renew(&'static self) {
        let mut last = *FIRST.get_or_init(|| self);
        while !std::ptr::eq(last, self) {
            last = last.next.get_or_init(|| self);
        }
        register(&LEFT_FOR_RENEWALS);
    }

    /// Has the handlers run first if this thread is the one that exits: that thread's own
    /// destructors come before every handler.
    pub fn watch_this_thread() {
        struct Watcher;
        impl Drop for Watcher {
            fn drop(&mut self) {
                register(&LEFT_FOR_THREADS);
            }
        }
        thread_local!(static WATCHER: Watcher = const { Watcher });
        let _ = WATCHER.try_with(|_| ());
    }

    /// Whether the caller is inside `exit`, where waiting for the process to end is futile.
    pub fn is_this_thread_exiting() -> bool {
        IS_EXITING.get()
    }
}

fn register(left: &AtomicU32) {
    // SAFETY: this is the C standard's signature, and any such function may be passed.
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    let take_one = |left: u32| left.checked_sub(1);
    if cfg!(unix) && left.fetch_update(Relaxed, Relaxed, take_one).is_ok() {
        atexit(run_handlers);
    }
}

extern "C" fn run_handlers() {
    if !IS_EXITING.replace(true) {
        std::iter::successors(FIRST.get(), |known| known.next.get())
            .for_each(|known| (known.handler)());
    }
}
