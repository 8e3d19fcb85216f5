//! With no usable LLVM, a program runs on the interpreter and warns once.

use std::process::Command;

use gridlane::prelude::*;

use crate::{finish, gridlane};

use example::sum_squares;

#[path = "../../../gridlane/tests/language/sum_squares.rs"]
mod example;

/// The tests below also run this one, in a process of its own.
#[test]
fn program() -> gridlane::Result<()> {
    for client in [
        Client::open_default()?,
        Client::open("cpu")?,
        Client::open("cpu")?,
    ] {
        let x = client.create(&[1.0f32; 1000])?;
        let mut partial = client.empty::<f32>(4)?;
        sum_squares::launch(&client, Grid::new(4, 256), &x, &mut partial, 256)?;
        assert_eq!(client.read(&partial)?, [256.0, 256.0, 256.0, 232.0]);
        println!("ran on {}.", client.properties().engine);
    }
    Ok(())
}

fn child() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "no_llvm::program", "--nocapture"])
        .env("GRIDLANE_DEVICE", "cpu");
    command
}

const MISSING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/no-such-libLLVM.so");
const NOT_A_LIBRARY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
const FOLDER_WITHOUT_ONE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_program_runs_on_the_interpreter_and_warns_once() {
    for path in [MISSING, NOT_A_LIBRARY, FOLDER_WITHOUT_ONE] {
        let (out, err) = finish(child().env("GRIDLANE_LLVM", path), 0);
        assert_eq!(out.matches("ran on interpreter").count(), 3, "{out}");
        assert_eq!(err.lines().count(), 1, "{err}");
        for part in ["warning", "no usable LLVM", path, "install", "interpreter"] {
            assert!(err.contains(part), "{part}: {err}");
        }
    }
}

#[test]
fn with_llvm_the_program_is_compiled_and_silent() {
    let (out, err) = finish(&mut child(), 0);
    assert_eq!(out.matches("ran on llvm").count(), 3, "{out}");
    assert_eq!(err, "");
}

#[test]
fn the_command_does_what_it_can() {
    let run = |arguments, status| finish(gridlane(arguments).env("GRIDLANE_LLVM", MISSING), status);
    let (out, err) = run("devices --json", 0);
    assert!(
        out.contains(r#""id":"cpu""#) && !out.contains(r#""engine":"llvm"#),
        "{out}"
    );
    assert_eq!(err.matches("no usable LLVM").count(), 1, "{err}");
    assert!(run("emit saxpy --target ir", 0).0.starts_with("kernel"));
    assert!(
        run("emit saxpy --target asm", 1)
            .1
            .contains("no usable LLVM")
    );
}
