use std::fs;

use serde_json::{Value, json};

use crate::{finish, gridlane};

const VERSION_1: &str = include_str!("profile-version-1.json");

fn summarise(trace: &str, flags: &str, status: i32) -> (String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, trace).unwrap();
    finish(
        gridlane(&format!("profile {flags}")).arg(file.path()),
        status,
    )
}

#[test]
fn the_trace_of_a_cpu_run_is_summed_up() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut bench = gridlane("bench --device cpu --small saxpy");
    finish(bench.env("GRIDLANE_PROFILE", file.path()), 0);
    let trace = fs::read_to_string(&file).unwrap();
    let (table, _) = summarise(&trace, "", 0);
    for kind in ["launch", "compile"] {
        let is_it = |line: &str| line.split_whitespace().take(2).eq([kind, "saxpy"]);
        assert!(table.lines().any(is_it), "{table}");
    }
    // Listing the devices leaves the trace alone.
    finish(gridlane("devices").env("GRIDLANE_PROFILE", file.path()), 0);
    assert_eq!(fs::read_to_string(&file).unwrap(), trace);
}

#[test]
fn version_1_is_still_read() {
    let report: Value = serde_json::from_str(&summarise(VERSION_1, "--json", 0).0).unwrap();
    let first = json!({
        "kind": "launch", "name": "say \"hi\"", "count": 2,
        "total_us": 4.0, "min_us": 1.5, "max_us": 2.5,
    });
    assert_eq!(report["rows"][0], first);
    assert_eq!(report["rows"][1]["kind"], "compile");
}

#[test]
fn a_trace_that_cannot_be_read_is_refused_with_the_reason() {
    let future = VERSION_1.replace("\"version\":1", "\"version\":2");
    for (trace, reason) in [
        (&*future, "version 2"),
        (&VERSION_1[..200], "EOF"),
        ("{}", "otherData"),
    ] {
        let (out, err) = summarise(trace, "", 1);
        assert!(out.is_empty() && err.contains(reason), "{err}");
    }
}
