mod format;
mod model;
mod rig;
mod scenarios;
mod traces;
mod workloads;

use std::path::PathBuf;

fn trace_path(name: &str) -> PathBuf {
    [
        env!("CARGO_MANIFEST_DIR"),
        "tests",
        "traces",
        &format!("{name}.trace"),
    ]
    .iter()
    .collect()
}
