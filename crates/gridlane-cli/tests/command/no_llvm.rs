//! What a program does with no usable LLVM, and when it leaves LLVM unloaded.

use std::process::Command;

use gridlane::prelude::*;

use crate::{finish, gridlane};

use example::sum_squares;

#[path = "../../../gridlane/tests/language/sum_squares.rs"]
mod example;

/// Other tests run this one in a process of its own. It takes the bytes of the file `EMBEDDED` as its bundle.
#[test]
fn program() -> gridlane::Result<()> {
    let mut settings = gridlane::Settings::from_env()?.with_device("cpu");
    if let Some(file) = std::env::var_os("EMBEDDED") {
        settings = settings.with_embedded_bundle(std::fs::read(file).unwrap().leak());
    }
    for _ in 0..2 {
        let client = Client::open_with(&settings)?;
        let x = client.create(&[1.0f32; 1000])?;
        let mut partial = client.empty::<f32>(4)?;
        sum_squares::launch(&client, Grid::new(4, 256), &x, &mut partial, 256)?;
        assert_eq!(client.read(&partial)?, [256.0, 256.0, 256.0, 232.0]);
        let (device, compiled) = (client.properties(), client.cache_stats().kernels_compiled);
        println!(
            "ran on {}, plane {}, compiled {compiled}.",
            device.engine, device.plane_dim
        );
    }
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    assert!(!maps.contains(" rwx"), "{maps}");
    println!("LLVM loaded: {}.", maps.contains("libLLVM"));
    Ok(())
}

pub fn child() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "no_llvm::program", "--nocapture"])
        .env("GRIDLANE_CACHE", "off")
        .env_remove("GRIDLANE_CPU_ENGINE")
        .env_remove("GRIDLANE_CPU_TARGET");
    command
}

pub const MISSING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/no-such-libLLVM.so");
const NOT_A_LIBRARY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
const FOLDER_WITHOUT_ONE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_program_runs_on_cranelift_and_warns_once_of_the_llvm_that_was_named() {
    for path in [MISSING, NOT_A_LIBRARY, FOLDER_WITHOUT_ONE] {
        let (out, err) = finish(child().env("GRIDLANE_LLVM", path), 0);
        assert_eq!(out.matches("ran on cranelift").count(), 2, "{out}");
        assert_eq!(err.lines().count(), 1, "{err}");
        for part in ["warning", "no usable LLVM", path, "install", "Cranelift"] {
            assert!(err.contains(part), "{part}: {err}");
        }
    }
}

#[test]
fn with_llvm_the_program_is_compiled_and_silent() {
    let (out, err) = finish(&mut child(), 0);
    assert_eq!(out.matches("ran on llvm").count(), 2, "{out}");
    assert_eq!(err, "");
}

#[test]
fn an_engine_that_is_forced_is_the_only_one() {
    let (out, err) = finish(child().env("GRIDLANE_CPU_ENGINE", "cranelift"), 0);
    assert!(
        out.contains("ran on cranelift") && out.contains("LLVM loaded: false"),
        "{out}"
    );
    assert_eq!(err, "");
    let mut command = gridlane("bench --small --device cpu");
    command.envs([("GRIDLANE_CPU_ENGINE", "llvm"), ("GRIDLANE_LLVM", MISSING)]);
    assert!(finish(&mut command, 1).1.contains("no usable LLVM"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_warm_cache_needs_no_llvm() {
    let cache = tempfile::tempdir().unwrap();
    let run = |more: &[(&str, &str)]| {
        finish(
            child()
                .env("GRIDLANE_CACHE", cache.path())
                .envs(more.iter().copied()),
            0,
        )
        .0
    };
    let cold = run(&[]);
    assert!(
        cold.contains("compiled 1") && cold.contains("LLVM loaded: true"),
        "{cold}"
    );
    for (more, engine) in [
        (&[][..], "ran on llvm"),
        (&[("GRIDLANE_LLVM", MISSING)], "ran on cranelift"),
    ] {
        let warm = run(more);
        assert!(
            warm.contains(engine) && !warm.contains("compiled 1"),
            "{warm}"
        );
        assert!(warm.contains("LLVM loaded: false"), "{warm}");
    }
    // Whoever asks for Cranelift gets its code.
    assert!(run(&[("GRIDLANE_CPU_ENGINE", "cranelift")]).contains("compiled 1"));
}

#[test]
fn the_command_does_what_it_can() {
    let run = |arguments| {
        let mut command = gridlane(arguments);
        finish(
            command
                .env("GRIDLANE_LLVM", MISSING)
                .env_remove("GRIDLANE_CPU_ENGINE"),
            0,
        )
    };
    let (out, err) = run("devices --json");
    assert!(out.contains(r#""engine":"cranelift 0."#), "{out}");
    assert_eq!(err.matches("no usable LLVM").count(), 1, "{err}");
    assert!(run("emit saxpy --target ir").0.starts_with("kernel"));
    assert!(run("emit saxpy --target llvm").0.contains("define "));
    assert!(run("emit saxpy --target asm").0.contains("gridlane_entry:"));
}
