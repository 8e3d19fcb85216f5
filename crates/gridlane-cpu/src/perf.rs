//! Names compiled kernels for Linux's `perf`, which looks for them in `/tmp/perf-PID.map`.

use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Once;

use gridlane_runtime::open_private_log;

/// Names the code at these addresses.
pub(crate) fn name(kernel: &str, code: Range<usize>) {
    if !cfg!(target_os = "linux") {
        return;
    }
    let name = kernel.replace(char::is_control, " ");
    let (start, bytes) = (code.start, code.end - code.start);
    let line = format!("{start:x} {bytes:x} gridlane::{name}\n");
    let path = PathBuf::from(format!("/tmp/perf-{}.map", std::process::id()));
    let written = open_private_log(&path).and_then(|mut file| file.write_all(line.as_bytes()));
    if let Err(error) = written {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            let path = path.display();
            gridlane_runtime::warn(&format!(
                "cannot write `{path}`, as GRIDLANE_PERF_MAP asks: {error}"
            ));
        });
    }
}
