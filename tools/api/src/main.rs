//! Compares the public interface of the published crates with the listings under `api/`.
//!
//! `cargo run -p gridlane-api` fails if they differ, and `-- --update` rewrites the listings.

#![forbid(unsafe_code)]

mod listing;

use std::collections::BTreeSet;
use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The published libraries. A test of `gridlane-cli` keeps the command's listing.
const CRATES: [&str; 16] = [
    "gridlane",
    "gridlane-burn",
    "gridlane-cpu",
    "gridlane-cuda",
    "gridlane-interpreter",
    "gridlane-ir",
    "gridlane-lanes",
    "gridlane-lower",
    "gridlane-macros",
    "gridlane-mpi",
    "gridlane-ops",
    "gridlane-runtime",
    "gridlane-source-hash",
    "gridlane-syntax",
    "gridlane-wgpu",
    "gridlane-wgsl",
];
/// Rustdoc's JSON, and the paths that it gives for the standard library, change between releases.
const RUST: &str = env!("CARGO_PKG_RUST_VERSION");
/// Set when cargo calls this program in place of rustdoc.
const AS_RUSTDOC: &str = "GRIDLANE_API_AS_RUSTDOC";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let outcome = match &arguments[..] {
        // JSON is unstable. To unlock it for cargo as a whole would rebuild every dependency.
        _ if env::var_os(AS_RUSTDOC).is_some() => run(Command::new("rustdoc")
            .args(&arguments)
            .env("RUSTC_BOOTSTRAP", "1")),
        [] => compare(false),
        [flag] if flag == "--update" => compare(true),
        _ => Err("the only argument is `--update`".into()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(command: &mut Command) -> Result<()> {
    match command.status()? {
        status if status.success() => Ok(()),
        status => Err(format!("{:?} ended with {status}", command.get_program()).into()),
    }
}

fn check_toolchain() -> Result<()> {
    let found = Command::new("rustdoc").arg("--version").output()?.stdout;
    let found = String::from_utf8_lossy(&found);
    if found.starts_with(&format!("rustdoc {RUST}.")) {
        return Ok(());
    }
    Err(format!(
        "the listings are made with Rust {RUST}, and this is {}; run `rustup toolchain install \
         {RUST}`, then `cargo +{RUST} run -p gridlane-api`",
        found.trim()
    )
    .into())
}

fn compare(update: bool) -> Result<()> {
    check_toolchain()?;
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let target = env::var_os("CARGO_TARGET_DIR").map_or(root.join("target"), Into::into);
    run(Command::new("cargo")
        .args(["doc", "--quiet", "--locked", "--no-deps", "--lib"])
        // As in CI's `cargo doc`, so that the dependencies are those that it has checked.
        .args(["--workspace", "--all-features", "--example", "compile"])
        .arg("--target-dir")
        .arg(&target)
        .arg("--manifest-path")
        .arg(root.join("Cargo.toml"))
        .env("RUSTDOC", env::current_exe()?)
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json")
        .env(AS_RUSTDOC, "1"))?;

    let mut listings = vec![
        ("environment", variables(&root)?),
        ("features", features(&root)?),
    ];
    for name in CRATES {
        let library = name.replace('-', "_");
        let json = target.join(format!("doc/{library}.json"));
        listings.push((name, listing::of(&json, &library)?));
    }
    let mut has_changed = false;
    for (name, new) in listings {
        let file = root.join(format!("api/{name}.txt"));
        let old = fs::read_to_string(&file).unwrap_or_default();
        if update {
            fs::write(file, new)?;
        } else if !old.lines().eq(new.lines()) {
            has_changed = true;
            println!("api/{name}.txt:");
            print_missing('-', &old, &new);
            print_missing('+', &new, &old);
        }
    }
    if has_changed {
        return Err(
            "the public interface has changed. If that is meant, and breaks no promise in \
                    docs/stability.md, run `cargo run -p gridlane-api -- --update`"
                .into(),
        );
    }
    Ok(())
}

/// The environment variables that the settings read. The manual must have a row for each.
fn variables(root: &Path) -> Result<String> {
    let source = fs::read_to_string(root.join("crates/gridlane-runtime/src/settings.rs"))?;
    let manual = fs::read_to_string(root.join("docs/configuration.md"))?;
    let is_name = |text: &&str| text.starts_with("GRIDLANE_") && !text.contains(' ');
    let names: BTreeSet<_> = source.split('"').filter(is_name).collect();
    match (names.iter()).find(|name| !manual.contains(&format!("\n| `{name}` |"))) {
        Some(name) => Err(format!("docs/configuration.md has no row for {name}").into()),
        None => Ok(names.iter().map(|name| format!("{name}\n")).collect()),
    }
}

/// The Cargo features of the published crates, with those that each turns on by default.
fn features(root: &Path) -> Result<String> {
    let output = Command::new("cargo")
        .args(["metadata", "--no-deps", "--format-version=1"])
        .current_dir(root)
        .output()?;
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let mut lines = BTreeSet::new();
    for package in packages.filter(|package| package["publish"].is_null()) {
        let name = package["name"].as_str().unwrap_or_default();
        for (feature, turns_on) in package["features"].as_object().into_iter().flatten() {
            lines.insert(match feature.as_str() {
                "default" => format!("{name}/default = {turns_on}\n"),
                _ => format!("{name}/{feature}\n"),
            });
        }
    }
    Ok(lines.into_iter().collect())
}

/// Prints the lines of `text` that `other` lacks.
fn print_missing(mark: char, text: &str, other: &str) {
    for line in text.lines() {
        if !other.lines().any(|found| found == line) {
            println!("{mark} {line}");
        }
    }
}
