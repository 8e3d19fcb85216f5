//! Buffers, streams, memory and failures: all that the runtime does around a kernel.

mod browser;
mod buffers;
mod caching;
#[cfg(unix)]
mod exiting;
mod failures;
#[cfg(target_os = "linux")]
mod forking;
mod kernels;
#[cfg(target_os = "linux")]
mod limits;
mod memory;
mod model;
mod opening;
pub mod processes;
mod reads;
mod recovery;
mod scheduling;
mod scratch;
pub mod shuffled;
mod stopping;
mod strided;
mod threads;
mod transfers;

use std::fmt::Debug;
use std::path::PathBuf;

use gridlane::Result;

/// Checks that a call failed, with each of `parts` in its message.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.expect_err("the call should fail").to_string();
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}

/// A path that no other test uses, with nothing at it.
pub fn scratch_path() -> PathBuf {
    let test = std::thread::current()
        .name()
        .unwrap_or("main")
        .replace("::", "-");
    let folder =
        std::env::var_os("CARGO_TARGET_TMPDIR").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    let path = PathBuf::from(folder).join(test);
    let _ = std::fs::remove_dir_all(&path).or_else(|_| std::fs::remove_file(&path));
    path
}
