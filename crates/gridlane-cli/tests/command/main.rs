//! Runs the `gridlane` command as a user would.

mod bench;
mod bundle;
mod cache;
#[cfg(feature = "cuda")]
mod cuda;
mod devices;
mod emit;
mod examples;
mod no_llvm;
mod profile;
mod replay;
mod run;
mod surface;
mod usage;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::process::Command;

fn gridlane(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gridlane"));
    command.args(arguments.split_whitespace());
    command.env("GRIDLANE_CACHE", "off");
    command
}

/// Runs it to the end, checks its exit status, and gives its standard output and standard error.
fn finish(command: &mut Command, status: i32) -> (String, String) {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(
        output.status.code(),
        Some(status),
        "{command:?}\n{out}\n{err}"
    );
    (out, err)
}

/// The standard output of a run that succeeds and has nothing else to say.
fn text(arguments: &str) -> String {
    let (out, err) = finish(&mut gridlane(arguments), 0);
    assert_eq!(err, "");
    out
}

fn json(arguments: &str) -> serde_json::Value {
    serde_json::from_str(&text(&format!("{arguments} --json"))).unwrap()
}

const SUITE: [&str; 10] = [
    "saxpy",
    "gelu",
    "reduce",
    "matmul",
    "mandelbrot",
    "stencil",
    "histogram",
    "softmax",
    "nbody",
    "transpose",
];
