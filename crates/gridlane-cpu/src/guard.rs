//! Keeps a code generator from taking the process down: by a fatal error, by deep recursion on a caller's small
//! stack, by running out of memory, or by working on while `exit` destroys LLVM's globals.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;

use gridlane_runtime::process::room::{self, Claim};
use gridlane_runtime::process::{Gate, Pass};

use crate::error::{CodeError, Result};

const STACK_BYTES: usize = 32 << 20;

pub(crate) const NO_MAPPINGS: &str =
    "the process has used up its memory mappings; free some, or raise vm.max_map_count";

/// Stands before every call of a code generator.
static GATE: Gate = Gate::for_compiler();

type Reporter = Box<dyn FnOnce(CodeError)>;

thread_local! {
    /// Set on the threads of [`isolated`].
    static REPORTER: Cell<Option<Reporter>> = const { Cell::new(None) };
}

pub(crate) fn enter() -> Result<Pass> {
    GATE.enter().map_err(CodeError::shortage)
}

/// Keeps room for a generator, which aborts if an allocation or a mapping fails.
fn claim(bytes: u64) -> Result<Claim> {
    let claim = Claim::new(bytes).map_err(|_| CodeError::NoRoom(bytes))?;
    (room::has_mappings().then_some(claim)).ok_or_else(|| CodeError::shortage(NO_MAPPINGS))
}

/// Runs `work`, which allocates up to `bytes`, on a thread of its own. If LLVM meets a fatal error
/// there, the thread is abandoned, with whatever it owns, and the error is returned.
pub(crate) fn isolated<T: Send + 'static>(
    bytes: u64,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (tell, hear) = mpsc::channel();
    let work = move || {
        // The heap that a new thread gets may have taken the room.
        let has_room = room::has_heap() && room::has_beside_claims(bytes);
        let no_room = || Err(CodeError::NoRoom(bytes + room::HEAP_BYTES));
        let _ = tell.send(if has_room { work() } else { no_room() });
    };
    run_apart(bytes, Box::new(work))?;
    (hear.try_recv()).unwrap_or_else(|_| {
        Err(CodeError::failed(
            "the code generator failed",
            "it panicked",
        ))
    })
}

/// Returns when `work` has ended or panicked, or LLVM has met a fatal error in it.
fn run_apart(bytes: u64, work: Box<dyn FnOnce() + Send>) -> Result<()> {
    // The pass goes with the work, so that a signal handler on this thread can wait for it.
    let pass = enter()?.detached();
    let _room = claim(STACK_BYTES as u64 + bytes)?;
    let (tell, fatal_error) = mpsc::channel();
    let thread = thread::Builder::new()
        .name("gridlane-compile".to_owned())
        .stack_size(STACK_BYTES)
        .spawn(move || {
            REPORTER.set(Some(Box::new(move |error| {
                drop(pass);
                let _ = tell.send(error);
            })));
            let _ = catch_unwind(AssertUnwindSafe(work));
            REPORTER.take();
        })
        .map_err(|error| CodeError::shortage(format!("cannot start a thread: {error}")))?;
    if let Ok(error) = fatal_error.recv() {
        return Err(error);
    }
    // The next thread can then have its stack and its heap.
    let _ = thread.join();
    Ok(())
}

/// On a thread of [`isolated`], ends its work with this error and never returns. On any other, it does nothing.
pub(crate) fn abandon(error: CodeError) {
    if let Ok(Some(report)) = REPORTER.try_with(Cell::take) {
        report(error);
        // Returning would end the process, and LLVM's frames cannot be unwound.
        loop {
            thread::park();
        }
    }
}
