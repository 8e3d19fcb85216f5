//! The real model on the CPU, a tiny random one on every device, and the command's errors.

mod command;
mod hub;
mod real;
mod reference;
mod tiny;

use std::process::{Command, Output};

fn gpt2() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
    command.args(["--device", "cpu"]);
    command
}

#[track_caller]
fn succeeds(command: &mut Command) -> (String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(status.success(), "{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn report(command: &mut Command) -> serde_json::Value {
    serde_json::from_str(&succeeds(command.arg("--json")).0).unwrap()
}

#[track_caller]
fn fails(command: &mut Command, status: i32, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        message.contains(cause),
        "`{message}` does not say `{cause}`"
    );
    assert_eq!(output.status.code(), Some(status), "{message}");
}
