//! Keeps `exit` from destroying NVRTC's globals under a compilation on another thread, which crashes.

use std::sync::Once;
use std::time::Duration;

use gridlane_runtime::ExitHandler;
use parking_lot::RwLock;

/// How long `exit` waits for compilations, and how long a later one waits for the process to end.
const PATIENCE: Duration = Duration::from_secs(5);

/// Compilations share it, and `exit` takes it for good.
static GATE: RwLock<()> = RwLock::new(());
static AT_EXIT: ExitHandler = ExitHandler::new(close_gate);

fn close_gate() {
    static CLOSED: Once = Once::new();
    CLOSED.call_once(|| std::mem::forget(GATE.try_write_for(PATIENCE)));
}

/// Runs a compilation, unless the process is exiting. It may hand the work to another thread.
pub(super) fn holding_back<T>(compile: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    let open = if ExitHandler::is_this_thread_exiting() {
        None
    } else {
        GATE.try_read_for(PATIENCE)
    };
    let _open = open.ok_or("the process is exiting")?;
    ExitHandler::watch_this_thread();
    AT_EXIT.renew();
    let outcome = compile();
    AT_EXIT.renew();
    outcome
}
