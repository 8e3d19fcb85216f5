//! Hashes a crate's source, so that kernels which were cached by other code are never used.
//!
//! It serves Gridlane's build scripts. Nothing here is a stable interface.

#![forbid(unsafe_code)]

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

/// Sets `GRIDLANE_SOURCE_HASH` for the crate that is being built, to a hash of its `src` folder.
pub fn export() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let mut hasher = DefaultHasher::new();
    hash_files(Path::new("src"), &mut hasher)?;
    println!(
        "cargo::rustc-env=GRIDLANE_SOURCE_HASH={:016x}",
        hasher.finish()
    );
    Ok(())
}

/// Hashes the names and contents of all files beneath `folder`, alike on every system, since bundles travel.
fn hash_files(folder: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        entry.file_name().to_string_lossy().hash(hasher);
        if entry.path().is_dir() {
            hash_files(&entry.path(), hasher)?;
        } else if entry.path().is_file() {
            let mut bytes = fs::read(entry.path())?;
            bytes.retain(|&byte| byte != b'\r');
            bytes.hash(hasher);
        }
    }
    Ok(())
}
