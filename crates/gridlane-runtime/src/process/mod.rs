//! What happens to a whole process: it exits, it forks, or it meets its limits on memory.

pub mod exit;
pub(crate) mod fork;
mod gate;
#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static"),
    not(miri)
))]
mod glibc;
#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static"),
    not(miri)
)))]
mod glibc {
    pub(super) fn skip_inherited_destructors() {}
}
pub(crate) mod heritage;
mod locks;
pub mod room;
mod trace_file;

pub use fork::check_threads;
pub use gate::{Gate, Pass, Refusal};
pub use locks::Mutex;
pub(crate) use locks::RwLock;
pub(crate) use trace_file::TraceFile;
