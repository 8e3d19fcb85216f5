//! Keeps `exit` from destroying NVRTC's globals under a compilation on another thread, which crashes.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::RwLock;

/// How long `exit` waits for compilations, and how long a later one waits for the process to end.
const PATIENCE: Duration = Duration::from_secs(5);
/// Handlers run newest first, and NVRTC adds some of its own in its first compilations.
const GUARDED_COMPILATIONS: usize = 8;

/// Compilations share it, and `exit` takes it for good.
static GATE: RwLock<()> = RwLock::new(());

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

extern "C" fn close_gate() {
    static CLOSED: Once = Once::new();
    CLOSED.call_once(|| std::mem::forget(GATE.try_write_for(PATIENCE)));
}

/// Runs a compilation, unless the process is exiting.
pub(super) fn holding_back<T>(compile: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    let _open = GATE
        .try_read_for(PATIENCE)
        .ok_or("the process is exiting")?;
    if STARTED.fetch_add(1, Ordering::Relaxed) >= GUARDED_COMPILATIONS {
        return compile();
    }
    atexit(close_gate);
    let outcome = compile();
    atexit(close_gate);
    outcome
}
