//! Records where the toolchain that builds this crate lives, since it usually ships an LLVM, and
//! hashes the source, for the keys of the kernel cache.

use std::process::Command;
use std::{env, io};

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
    gridlane_source_hash::export()
}
