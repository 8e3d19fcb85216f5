//! Making a bundle, listing it, and running from it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::no_llvm::{MISSING, child};
use crate::{finish, gridlane};

const ALL: &str = "sse2,avx2,avx512,neon";

fn fresh() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.kernels");
    (folder, file)
}

fn with(file: &Path, more: &[(&str, &str)]) -> Command {
    let mut command = child();
    command
        .env("GRIDLANE_BUNDLE", file)
        .envs(more.iter().copied());
    command
}

pub fn list(file: &Path) -> Value {
    serde_json::from_str(&finish(gridlane("bundle --json").arg(file), 0).0).unwrap()
}

#[test]
fn one_run_makes_every_target_and_later_ones_compile_nothing() {
    let (_folder, file) = fresh();
    finish(&mut with(&file, &[("GRIDLANE_BUNDLE_TARGETS", ALL)]), 0);
    let listed = list(&file);
    assert_eq!(
        listed["targets"],
        json!({"avx2": 1, "avx512": 1, "neon": 1, "sse2": 1})
    );
    assert_eq!(listed["kernels"][0]["name"], "sum_squares");
    let table = finish(gridlane("bundle").arg(&file), 0).0;
    assert!(table.contains("sum_squares  neon    llvm "), "{table}");

    let made = fs::read(&file).unwrap();
    let oldest = if cfg!(target_arch = "x86_64") {
        "sse2"
    } else {
        "neon"
    };
    for (more, engine) in [
        (&[][..], "llvm"),
        (&[("GRIDLANE_CPU_TARGET", oldest)], "llvm"),
        (&[("GRIDLANE_CPU_ENGINE", "cranelift")], "cranelift"),
        (
            &[("GRIDLANE_BUNDLE_STRICT", "1"), ("GRIDLANE_LLVM", MISSING)],
            "bundle",
        ),
    ] {
        let (out, err) = finish(&mut with(&file, more), 0);
        assert!(out.contains(&format!("ran on {engine}")), "{out}");
        assert_eq!(out.matches("plane 16, compiled 0").count(), 2, "{out}");
        assert!(
            out.contains("LLVM loaded: false") && err.is_empty(),
            "{out}{err}"
        );
    }
    let mut embedding = child();
    embedding
        .env("EMBEDDED", &file)
        .env("GRIDLANE_BUNDLE_STRICT", "1");
    assert!(finish(&mut embedding, 0).0.contains("ran on bundle"));
    assert_eq!(fs::read(&file).unwrap(), made);
}

#[test]
fn a_missing_kernel_is_added_or_in_strict_mode_refused() {
    let (_folder, file) = fresh();
    let bench = |strict, status| {
        let mut command = gridlane("bench --small --device cpu saxpy");
        finish(
            command
                .env("GRIDLANE_BUNDLE", &file)
                .env("GRIDLANE_BUNDLE_STRICT", strict),
            status,
        )
        .1
    };
    assert!(bench("1", 1).contains("app.kernels` cannot be used"));
    finish(&mut with(&file, &[]), 0);
    let refusal = bench("1", 1);
    assert!(
        refusal.contains("`saxpy`") && refusal.contains("lacks it"),
        "{refusal}"
    );
    assert_eq!(bench("0", 0), "");
    assert_eq!(bench("1", 0), "");
}

#[test]
fn a_cached_kernel_is_added_too_and_llvm_replaces_cranelift() {
    let (folder, file) = fresh();
    let cache = ("GRIDLANE_CACHE", folder.path().to_str().unwrap());
    let compiler = || {
        list(&file)["kernels"][0]["compiler"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    for _ in 0..2 {
        let _ = fs::remove_file(&file);
        finish(
            &mut with(&file, &[cache, ("GRIDLANE_CPU_ENGINE", "cranelift")]),
            0,
        );
        assert!(compiler().starts_with("cranelift"));
    }
    finish(&mut with(&file, &[cache]), 0);
    assert!(compiler().starts_with("llvm"));
    assert_eq!(list(&file)["kernels"].as_array().unwrap().len(), 1);
}

#[test]
fn a_damaged_bundle_is_never_run_and_says_so() {
    let (_folder, file) = fresh();
    finish(&mut with(&file, &[]), 0);
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&file, &bytes).unwrap();
    let (out, err) = finish(&mut with(&file, &[]), 0);
    assert_eq!(out.matches("compiled 1").count(), 2, "{out}");
    assert!(
        err.contains("app.kernels` is not used") && err.contains("damaged"),
        "{err}"
    );
    assert!(
        finish(&mut with(&file, &[("GRIDLANE_BUNDLE_STRICT", "1")]), 101)
            .1
            .contains("damaged")
    );
    assert!(
        finish(gridlane("bundle").arg(&file), 1)
            .1
            .contains("damaged")
    );
    assert_eq!(fs::read(&file).unwrap(), bytes);
}

#[test]
fn a_bundle_that_cannot_be_made_says_so() {
    let (folder, _) = fresh();
    for file in [folder.path().join("no/such.kernels"), folder.path().into()] {
        let (out, err) = finish(&mut with(&file, &[]), 0);
        assert!(
            out.contains("compiled 1") && err.contains("warning"),
            "{out}{err}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_library_that_only_looks_like_llvm_is_found_out_when_a_kernel_needs_it() {
    let (folder, file) = fresh();
    let library = folder.path().join("libLLVM.so");
    fs::write(&library, [0; 8192]).unwrap();
    finish(&mut with(&file, &[]), 0);
    let (out, err) = finish(with(&file, &[]).env("GRIDLANE_LLVM", &library), 0);
    assert!(out.contains("ran on llvm,") && err.is_empty(), "{out}{err}");
    for compiled in [r#""loaded":0"#, r#""compiled":0"#] {
        let mut command = gridlane("bench --small --json --device cpu saxpy");
        command
            .env("GRIDLANE_BUNDLE", &file)
            .env("GRIDLANE_LLVM", &library);
        let (out, err) = finish(command.env_remove("GRIDLANE_CPU_ENGINE"), 0);
        assert!(
            out.contains(compiled) && err.contains("libLLVM.so is unusable"),
            "{out}{err}"
        );
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_target_that_cannot_be_made_is_a_warning_and_an_older_one_serves() {
    let (_folder, file) = fresh();
    let more = [
        ("GRIDLANE_CPU_ENGINE", "cranelift"),
        ("GRIDLANE_BUNDLE_TARGETS", "neon,sse2"),
    ];
    assert!(
        finish(&mut with(&file, &more), 0)
            .1
            .contains("none for neon")
    );
    let mut command = gridlane("bench --small --device cpu saxpy");
    finish(
        command
            .env("GRIDLANE_BUNDLE", &file)
            .env("GRIDLANE_BUNDLE_TARGETS", "avx2"),
        0,
    );
    finish(&mut with(&file, &[("GRIDLANE_BUNDLE_STRICT", "1")]), 0);
}
