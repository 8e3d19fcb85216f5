//! Runs a test again in a child, to see what it prints or how it ends.

use std::process::{Command, Output};
use std::thread;

const CHILD: &str = "GRIDLANE_TEST_CHILD";

/// Whether this process was started to run just the current test.
pub fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// Runs the current test again in a process of its own, and gives its standard error.
#[track_caller]
pub fn run_child(variables: &[(&str, &str)]) -> String {
    let [_, stderr] = child_output(variables);
    stderr
}

/// As [`run_child`], but gives its standard output too.
#[track_caller]
pub fn child_output(variables: &[(&str, &str)]) -> [String; 2] {
    let test = thread::current()
        .name()
        .expect("tests run on named threads")
        .to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&test, "--exact", "--nocapture", "--test-threads=2"]);
    let Output {
        status,
        stdout,
        stderr,
    } = command
        .env(CHILD, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(
        status.success() && stdout.contains("running 1 test"),
        "{status}\n{stdout}\n{stderr}"
    );
    [stdout, stderr]
}
