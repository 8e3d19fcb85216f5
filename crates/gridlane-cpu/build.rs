//! Records where the toolchain that builds this crate lives, since it usually ships an LLVM, and
//! hashes the source, so that kernels which were cached by other code are never used.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let sysroot = Command::new(rustc)
        .args(["--print", "sysroot"])
        .output()
        .ok()
        .and_then(|output| String::from_utf8(output.stdout).ok())
        .unwrap_or_default();
    let sysroot = sysroot.lines().next().unwrap_or_default();
    println!("cargo::rustc-env=GRIDLANE_BUILD_SYSROOT={sysroot}");

    println!("cargo::rerun-if-changed=src");
    let mut hasher = DefaultHasher::new();
    hash_files(Path::new("src"), &mut hasher)?;
    println!(
        "cargo::rustc-env=GRIDLANE_SOURCE_HASH={:016x}",
        hasher.finish()
    );
    Ok(())
}

/// Hashes the names and contents of all files beneath `folder`.
fn hash_files(folder: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        entry.file_name().hash(hasher);
        if entry.path().is_dir() {
            hash_files(&entry.path(), hasher)?;
        } else if entry.path().is_file() {
            fs::read(entry.path())?.hash(hasher);
        }
    }
    Ok(())
}
