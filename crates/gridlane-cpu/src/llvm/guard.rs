//! Keeps LLVM from taking the process down: by a fatal error, by deep recursion on a caller's small
//! stack, or by working on while `exit` destroys its globals.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use gridlane_runtime::ExitHandler;
use parking_lot::{Condvar, Mutex};

use super::api::Api;
use super::{LlvmError, Result};

const STACK_BYTES: usize = 32 << 20;
/// How long `exit` waits for work in progress, and how long later work waits for the process to end.
pub(super) const EXIT_PATIENCE: Duration = Duration::from_secs(5);

type Reporter = Box<dyn FnOnce(String)>;

thread_local! {
    /// Set on the threads of [`isolated`].
    static REPORTER: Cell<Option<Reporter>> = const { Cell::new(None) };
}

/// Runs `work` on a thread of its own. If LLVM meets a fatal error there, the thread is abandoned,
/// with whatever it owns, and the error is returned.
pub(super) fn isolated<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let _busy = enter()?;
    let result = Arc::new(Mutex::new(None));
    let filled = Arc::clone(&result);
    run_apart(Box::new(move || {
        let done = work();
        AT_EXIT.renew();
        *filled.lock() = Some(done);
    }))?;
    let done = result.lock().take();
    done.unwrap_or_else(|| Err(LlvmError::failed("finish", "its thread panicked")))
}

/// Returns when `work` has ended or panicked, or LLVM has met a fatal error in it.
fn run_apart(work: Box<dyn FnOnce() + Send>) -> Result<()> {
    let fatal_error = Arc::new(OnceLock::new());
    let (on_end, on_fatal_error) = (Arc::clone(&fatal_error), Arc::clone(&fatal_error));
    thread::Builder::new()
        .name("gridlane-llvm".to_owned())
        .stack_size(STACK_BYTES)
        .spawn(move || {
            REPORTER.set(Some(Box::new(move |message| {
                let _ = on_fatal_error.set(Some(message));
            })));
            let _ = catch_unwind(AssertUnwindSafe(work));
            let _ = on_end.set(None);
        })
        .map_err(|error| LlvmError::failed("get a thread", error.to_string()))?;
    match fatal_error.wait() {
        Some(message) => Err(LlvmError::failed("generate code", message.clone())),
        None => Ok(()),
    }
}

pub(super) fn catch_fatal_errors(api: &Api) {
    unsafe extern "C" fn handler(reason: *const c_char) {
        // SAFETY: LLVM passes a C string.
        let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
        let Ok(Some(report)) = REPORTER.try_with(Cell::take) else {
            // Another user of the same library: behave as LLVM does without a handler.
            let _ = writeln!(std::io::stderr(), "LLVM ERROR: {reason}");
            return;
        };
        report(reason.into_owned());
        // Returning would end the process, and LLVM's frames cannot be unwound.
        loop {
            thread::park();
        }
    }
    // SAFETY: the handler is a plain function that lives as long as the process.
    unsafe { (api.LLVMInstallFatalErrorHandler)(handler) };
}

struct Activity {
    calls: usize,
    exiting: bool,
}

static ACTIVITY: Mutex<Activity> = Mutex::new(Activity {
    calls: 0,
    exiting: false,
});
static IDLE: Condvar = Condvar::new();

/// Holds back `exit` while it lives.
pub(super) struct Busy(());

impl Drop for Busy {
    fn drop(&mut self) {
        ACTIVITY.lock().calls -= 1;
        IDLE.notify_all();
    }
}

/// Permission to call LLVM, unless the process is exiting.
pub(super) fn try_enter() -> Option<Busy> {
    let mut activity = ACTIVITY.lock();
    if activity.exiting {
        return None;
    }
    activity.calls += 1;
    Some(Busy(()))
}

/// As [`try_enter`], but lets the process end first, since nobody is left to act on the error.
pub(super) fn enter() -> Result<Busy> {
    ExitHandler::watch_this_thread();
    try_enter().ok_or_else(|| {
        if !ExitHandler::is_this_thread_exiting() {
            thread::sleep(EXIT_PATIENCE);
        }
        LlvmError::failed("start", "the process is exiting")
    })
}

/// Makes `exit` wait for calls in progress before it runs LLVM's destructors.
pub(super) static AT_EXIT: ExitHandler = ExitHandler::new(wait_for_calls);

fn wait_for_calls() {
    let mut activity = ACTIVITY.lock();
    activity.exiting = true;
    IDLE.wait_while_for(&mut activity, |now| now.calls > 0, EXIT_PATIENCE);
}
