//! Where LLVM is looked for. Only absolute folders are searched, so never the working directory.

use std::cmp::Reverse;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use super::OLDEST;
use crate::error::{CodeError, Result};

const REMEDY: &str = if cfg!(target_os = "macos") {
    "Install it with `brew install llvm`, or set GRIDLANE_LLVM to the path of a libLLVM.dylib"
} else if cfg!(windows) {
    "Install it with `winget install LLVM.LLVM`, or set GRIDLANE_LLVM to the path of an LLVM-C.dll"
} else {
    "Install a Rust toolchain with rustup or your system's LLVM library (`apt install libllvm15` \
     or later, `dnf install llvm-libs`), or set GRIDLANE_LLVM to the path of a libLLVM.so"
};
const EXPLICIT_REMEDY: &str = "Set GRIDLANE_LLVM to the path of an LLVM shared library (install \
     one with rustup or your package manager), or unset it to search the usual places";

/// The first candidate that `open` accepts. Nothing but `explicit` is tried when it is given.
pub(super) fn first_usable<T>(
    explicit: Option<&Path>,
    open: impl Fn(&Path) -> Result<T, String>,
) -> Result<T> {
    let Some(path) = explicit else {
        let folders = usual_folders();
        let libraries = folders.iter().flat_map(|folder| libraries_in(folder));
        return first_of(libraries, open).map_err(|mut refusals| {
            let folders: Vec<_> = folders.iter().map(|f| f.display().to_string()).collect();
            refusals.insert(0, format!("looked in [{}]", folders.join(", ")));
            CodeError::NoLlvm {
                tried: refusals.join("; "),
                remedy: REMEDY,
            }
        });
    };
    explicit_candidates(path)
        .and_then(|libraries| first_of(libraries, open).map_err(|refusals| refusals.join("; ")))
        .map_err(|reason| CodeError::NoLlvm {
            tried: format!("GRIDLANE_LLVM is set, and {reason}"),
            remedy: EXPLICIT_REMEDY,
        })
}

fn first_of<T>(
    libraries: impl IntoIterator<Item = PathBuf>,
    open: impl Fn(&Path) -> Result<T, String>,
) -> Result<T, Vec<String>> {
    let (mut seen, mut refusals) = (Vec::new(), Vec::new());
    for library in libraries {
        let file = fs::canonicalize(&library).unwrap_or_else(|_| library.clone());
        if seen.contains(&file) {
            continue;
        }
        seen.push(file);
        match open(&library) {
            Ok(opened) => return Ok(opened),
            Err(reason) => refusals.push(format!("{} is unusable: {reason}", library.display())),
        }
    }
    Err(refusals)
}

fn explicit_candidates(path: &Path) -> Result<Vec<PathBuf>, String> {
    let shown = path.display();
    if path.is_relative() && path.components().count() == 1 {
        return Err(format!("{shown} is a bare name, not a path"));
    }
    let path = std::path::absolute(path).map_err(|error| format!("{shown}: {error}"))?;
    let metadata = fs::metadata(&path).map_err(|error| format!("{shown}: {error}"))?;
    if metadata.is_file() {
        return Ok(vec![path]);
    }
    let folders = [path.join("lib"), path.join("bin"), path];
    let found: Vec<_> = folders.iter().flat_map(|f| libraries_in(f)).collect();
    if found.is_empty() {
        return Err(format!("{shown} holds no such library"));
    }
    Ok(found)
}

/// The folders that exist, best first.
fn usual_folders() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let rustup = variable("RUSTUP_HOME").or_else(|| Some(env::home_dir()?.join(".rustup")));
    let mut prefixes = vec![PathBuf::from(env!("GRIDLANE_BUILD_SYSROOT"))];
    if let Some(rustup) = rustup {
        prefixes.extend(newest_first(&rustup.join("toolchains"), ""));
    }
    let (library_folder, search_path) = match env::consts::OS {
        "windows" => ("bin", "PATH"),
        "macos" => ("lib", "DYLD_LIBRARY_PATH"),
        _ => ("lib", "LD_LIBRARY_PATH"),
    };
    let program = env::current_exe().ok();
    let mut folders = Vec::from_iter(program.and_then(|it| Some(it.parent()?.to_owned())));
    folders.extend(prefixes.iter().map(|p| p.join(library_folder)));
    folders.extend(env::var_os(search_path).iter().flat_map(env::split_paths));

    if cfg!(windows) {
        let programs = ["ProgramW6432", "ProgramFiles"].into_iter();
        folders.extend(programs.filter_map(|name| Some(variable(name)?.join(r"LLVM\bin"))));
    } else {
        folders.push(format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into());
        folders.extend(["/usr/lib64", "/usr/lib", "/usr/local/lib"].map(PathBuf::from));
        // Side-by-side installs: Debian, Fedora, Alpine, Arch, the BSDs, Homebrew and MacPorts.
        for parent in [
            "/usr/lib",
            "/usr/lib64",
            "/usr/local",
            "/opt/homebrew/opt",
            "/usr/local/opt",
            "/opt/local/libexec",
        ] {
            for prefix in newest_first(Path::new(parent), "llvm") {
                folders.extend([prefix.join("lib"), prefix.join("lib64")]);
            }
        }
    }
    let mut distinct = Vec::new();
    for folder in folders {
        if folder.is_absolute() && folder.is_dir() && !distinct.contains(&folder) {
            distinct.push(folder);
        }
    }
    distinct
}

/// The LLVM libraries in `folder` whose names do not show them to be too old, newest first.
pub(super) fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    let stem = if cfg!(target_env = "msvc") {
        "LLVM-C"
    } else {
        "libLLVM"
    };
    let mut found = newest_first(folder, stem);
    if cfg!(all(windows, not(target_env = "msvc"))) {
        found.extend(newest_first(folder, "LLVM-C"));
    }
    found.retain(|path| is_library(path));
    found
}

/// Whether a file is named as a recent LLVM's shared library is.
pub(super) fn is_library(path: &Path) -> bool {
    let name = file_name(path);
    // Not `libLLVMCore.so` and the other single components.
    let whole = match name.strip_prefix("libLLVM") {
        Some(rest) => rest.starts_with(['.', '-']),
        None => name.starts_with("LLVM-C"),
    };
    let shared = name.contains(env::consts::DLL_SUFFIX);
    // rustup puts a linker script of a few bytes beside the library.
    let real = fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 4096);
    whole && shared && real && version_of(path).is_none_or(|version| version >= OLDEST)
}

/// The entries of `folder` whose names start with `prefix`: those with no number in their name (the
/// system's default) first, then by falling number.
fn newest_first(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    if !folder.is_absolute() {
        return Vec::new();
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    paths.sort_by_cached_key(|path| {
        let name = file_name(path);
        Reverse((version_in(&name).unwrap_or(u32::MAX), name))
    });
    paths
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// The release that a library's name tells.
pub(super) fn version_of(library: &Path) -> Option<u32> {
    version_in(&file_name(library))
}

fn version_in(name: &str) -> Option<u32> {
    let mut numbers = name.split(|c: char| !c.is_ascii_digit());
    numbers.find(|digits| !digits.is_empty())?.parse().ok()
}
