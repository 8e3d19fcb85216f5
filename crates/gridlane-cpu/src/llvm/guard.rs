//! Keeps LLVM from taking the process down: by a fatal error, by deep recursion on a caller's small
//! stack, by running out of memory, or by working on while `exit` destroys its globals.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;

use gridlane_runtime::process::room::{self, Claim};
use gridlane_runtime::process::{Gate, Pass};

use super::api::Api;
use super::{LlvmError, Result};

const STACK_BYTES: usize = 32 << 20;

/// Stands before every call of LLVM.
pub(super) static GATE: Gate = Gate::for_compiler();

type Reporter = Box<dyn FnOnce(String)>;

thread_local! {
    /// Set on the threads of [`isolated`].
    static REPORTER: Cell<Option<Reporter>> = const { Cell::new(None) };
}

pub(super) fn enter() -> Result<Pass> {
    GATE.enter().map_err(LlvmError::shortage)
}

/// Keeps room for LLVM, which aborts if an allocation or a mapping fails.
pub(super) fn claim(bytes: u64) -> Result<Claim> {
    let claim = Claim::new(bytes).map_err(|_| LlvmError::NoRoom(bytes))?;
    let lack = "the process has used up its memory mappings; free some, or raise vm.max_map_count";
    (room::has_mappings().then_some(claim)).ok_or_else(|| LlvmError::shortage(lack))
}

/// Runs `work`, which allocates up to `bytes`, on a thread of its own. If LLVM meets a fatal error
/// there, the thread is abandoned, with whatever it owns, and the error is returned.
pub(super) fn isolated<T: Send + 'static>(
    bytes: u64,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (tell, hear) = mpsc::channel();
    let work = move || {
        // The heap that a new thread gets may have taken the room.
        let has_room = room::has_heap() && room::has_beside_claims(bytes);
        let no_room = || Err(LlvmError::NoRoom(bytes + room::HEAP_BYTES));
        let _ = tell.send(if has_room { work() } else { no_room() });
    };
    run_apart(bytes, Box::new(work))?;
    (hear.try_recv()).unwrap_or_else(|_| Err(LlvmError::failed("finish", "its thread panicked")))
}

/// Returns when `work` has ended or panicked, or LLVM has met a fatal error in it.
fn run_apart(bytes: u64, work: Box<dyn FnOnce() + Send>) -> Result<()> {
    // The pass goes with the work, so that a signal handler on this thread can wait for it.
    let pass = enter()?.detached();
    let _room = claim(STACK_BYTES as u64 + bytes)?;
    let (tell, fatal_error) = mpsc::channel();
    let thread = thread::Builder::new()
        .name("gridlane-llvm".to_owned())
        .stack_size(STACK_BYTES)
        .spawn(move || {
            REPORTER.set(Some(Box::new(move |message| {
                drop(pass);
                let _ = tell.send(message);
            })));
            let _ = catch_unwind(AssertUnwindSafe(work));
            REPORTER.take();
        })
        .map_err(|error| LlvmError::shortage(format!("cannot start a thread: {error}")))?;
    if let Ok(message) = fatal_error.recv() {
        return Err(LlvmError::failed("generate code", message));
    }
    // The next thread can then have its stack and its heap.
    let _ = thread.join();
    Ok(())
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
