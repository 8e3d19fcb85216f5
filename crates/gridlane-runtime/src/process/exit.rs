//! Gets other threads out of compilers and drivers before `exit` destroys those libraries' globals.
//!
//! `exit` runs the calling thread's own destructors, and then the handlers, newest first, while other
//! threads go on. A library adds a handler whenever it first uses a part of itself, so no handler of
//! ours can be sure to come first. With glibc, the [gates](super::Gate) are therefore closed earlier:
//!
//! - on the main thread by a thread-local destructor, registered before `main` and so run last;
//! - on any other by a weak symbol `exit`, which then calls the C library's.
//!
//! A handler remains, and is registered again after each use of a library. It marks the point from
//! which the library may be partly destroyed. It also closes the gates where neither way above works:
//! on other systems, and when a program exits that has loaded us as a shared library.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use super::gate::{self, Kind};
use super::{fork, glibc};

/// A compile ends by itself, unless a signal handler has interrupted a thread that it needs.
const COMPILER_PATIENCE: Duration = Duration::from_secs(60);
/// A kernel that runs for longer does not hold the exit up.
const DRIVER_PATIENCE: Duration = Duration::from_secs(5);
/// Each takes a little memory for good. After so many, a library has nothing left to add.
const MAX_REGISTRATIONS: u32 = 16_384;

static LEFT_FOR_RENEWALS: AtomicU32 = AtomicU32::new(MAX_REGISTRATIONS);
/// Apart, so that a program with many short threads keeps its renewals.
static LEFT_FOR_THREADS: AtomicU32 = AtomicU32::new(MAX_REGISTRATIONS);

const RUNNING: u8 = 0;
const CLOSING: u8 = 1;
const CLOSED: u8 = 2;
/// The exiting thread is waiting for a device, whose threads must get to the driver.
const LENT: u8 = 3;

static STAGE: AtomicU8 = AtomicU8::new(RUNNING);
static IS_DESTROYING: AtomicBool = AtomicBool::new(false);
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_EXITING: Cell<bool> = const { Cell::new(false) });

/// Whether the caller is inside `exit`.
pub fn is_this_thread_exiting() -> bool {
    IS_EXITING.get()
}

/// Whether the libraries' destructors may have begun to run, after which nothing can be compiled.
pub fn is_destroying() -> bool {
    IS_DESTROYING.load(SeqCst)
}

pub(super) fn admits(kind: Kind) -> bool {
    match (STAGE.load(SeqCst), kind) {
        (RUNNING, _) | (LENT, Kind::Driver) => true,
        (_, Kind::Driver) => is_this_thread_exiting(),
        (_, Kind::Compiler) => is_this_thread_exiting() && !is_destroying(),
    }
}

pub(super) fn has_closed_the_gates() -> bool {
    STAGE.load(SeqCst) >= CLOSED
}

/// Runs `wait`, which needs other threads to use a driver. If an exit handler is the caller, they
/// may do so meanwhile.
pub fn while_drivers_run<R>(wait: impl FnOnce() -> R) -> R {
    if !is_this_thread_exiting() {
        return wait();
    }
    STAGE.store(LENT, SeqCst);
    let result = wait();
    close_the_gates();
    result
}

pub(super) fn close_the_gates() {
    IS_EXITING.set(true);
    STAGE.store(CLOSING, SeqCst);
    if !HAS_GIVEN_UP.load(SeqCst) {
        let compilers = gate::drain(Kind::Compiler, COMPILER_PATIENCE);
        if !(gate::drain(Kind::Driver, DRIVER_PATIENCE) && compilers) {
            HAS_GIVEN_UP.store(true, SeqCst);
            #[cfg(unix)]
            halt_threads_that_crash();
        }
    }
    STAGE.store(CLOSED, SeqCst);
}

/// A thread that is still inside a library may trip over its remains. That must not change how the
/// process ends.
#[cfg(unix)]
fn halt_threads_that_crash() {
    extern "C" fn halt(signal: c_int) {
        // SAFETY: all three functions may be called from a signal handler.
        unsafe {
            if is_this_thread_exiting() {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
                return;
            }
            loop {
                libc::pause();
            }
        }
    }
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT] {
        // SAFETY: the handler is a plain function that lives as long as the process.
        unsafe { libc::signal(signal, halt as extern "C" fn(c_int) as libc::sighandler_t) };
    }
}

/// In a forked child, which is not exiting if it was another thread that did.
pub(super) fn inherit(has_torn_libraries: bool) {
    if !is_this_thread_exiting() {
        STAGE.store(RUNNING, SeqCst);
    }
    if has_torn_libraries {
        glibc::skip_inherited_destructors();
    }
}

/// Has our handler run before all that are registered so far.
pub fn renew() {
    register(&LEFT_FOR_RENEWALS);
}

/// Renews the handler when this thread ends, which is just before the handlers run if it is the
/// one that exits.
pub fn watch_this_thread() {
    struct Watcher;
    impl Drop for Watcher {
        fn drop(&mut self) {
            if !is_this_thread_exiting() {
                register(&LEFT_FOR_THREADS);
            }
        }
    }
    thread_local!(static WATCHER: Watcher = const { Watcher });
    let _ = WATCHER.try_with(|_| ());
}

/// Only on Unix. Windows stops other threads before it unloads a library.
fn register(left: &AtomicU32) {
    // SAFETY: this is the C standard's signature, and any such function may be passed.
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    extern "C" fn before_the_destructors() {
        if !is_this_thread_exiting() {
            close_the_gates();
        }
        IS_DESTROYING.store(true, SeqCst);
    }
    let take_one = |left: u32| left.checked_sub(1);
    if cfg!(unix) && left.fetch_update(SeqCst, SeqCst, take_one).is_ok() {
        // A child that inherited the list locked could never exit.
        fork::without_forks(|| atexit(before_the_destructors));
    }
}
