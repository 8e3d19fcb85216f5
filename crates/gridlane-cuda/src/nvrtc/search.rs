//! Where NVRTC may be. Never the working directory, and no program is run to find out.

use std::env;
use std::path::{Path, PathBuf};

/// Newest first.
const NAMES: [&str; 2] = ["libnvrtc.so.13", "libnvrtc.so.12"];

/// Inside a toolkit or a conda environment.
const TOOLKIT_FOLDERS: [&str; 5] = ["lib64", "lib", "bin", "bin/x64", "Library/bin"];

/// The entries of a folder whose names start so, highest first.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    found.sort_unstable_by(|a, b| b.cmp(a));
    found
}

fn is_nvrtc(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if cfg!(windows) {
        name.starts_with("nvrtc64_") && name.ends_with("_0.dll")
    } else {
        name.starts_with("libnvrtc.so")
    }
}

/// The libraries in a folder of them, a toolkit, a Python environment or pip's `--target`.
fn below(root: &Path) -> Vec<PathBuf> {
    let mut sites = vec![root.to_owned(), root.join("Lib/site-packages")];
    for python in children(&root.join("lib"), "python3") {
        sites.extend(["site-packages", "dist-packages"].map(|site| python.join(site)));
    }
    // CUDA 13's package has `nvidia/cu13`, and the earlier ones `nvidia/cuda_nvrtc`.
    let packages = sites
        .iter()
        .flat_map(|site| children(&site.join("nvidia"), "cu"));
    let mut folders = vec![root.to_owned()];
    folders.extend(TOOLKIT_FOLDERS.map(|folder| root.join(folder)));
    folders.extend(
        packages
            .flat_map(|package| ["lib", "bin", "bin/x86_64"].map(|folder| package.join(folder))),
    );
    folders
        .iter()
        .flat_map(|folder| children(folder, ""))
        .filter(|path| is_nvrtc(path))
        .collect()
}

/// The folder of CUDA's headers that goes with a library.
pub(super) fn headers(library: &Path) -> Option<PathBuf> {
    let roots: Vec<&Path> = if library.is_absolute() {
        library.ancestors().skip(2).take(2).collect()
    } else {
        vec![Path::new("/usr/local/cuda"), Path::new("/usr")]
    };
    // CUDA 12's pip packages each have a folder of their own.
    let folders = roots
        .into_iter()
        .flat_map(|root| ["include", "cuda_runtime/include"].map(|folder| root.join(folder)));
    folders
        .filter(|folder| folder.is_absolute())
        .find(|folder| folder.join("cuda_fp16.h").is_file())
}

/// The libraries to try, best first. A bare name is left to the system's loader.
pub(super) fn candidates(named: Option<&Path>) -> Vec<PathBuf> {
    if let Some(path) = named {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        return if path.is_dir() {
            below(&path)
        } else {
            vec![path]
        };
    }
    let variable = |name: &str| env::var_os(name).map(PathBuf::from);
    let search = |roots: Vec<PathBuf>| {
        roots
            .into_iter()
            .filter(|root| root.is_absolute())
            .flat_map(|root| below(&root))
    };
    let chosen = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(variable);

    let mut usual = children(Path::new("/usr/local"), "cuda");
    usual.extend(["/opt/cuda", "/usr/local", "/usr"].map(PathBuf::from));
    usual.extend(variable("HOME").map(|home| home.join(".local")));
    // A Python or a toolkit on the path has its libraries beside its `bin`.
    let path = env::var_os("PATH").unwrap_or_default();
    usual.extend(env::split_paths(&path).filter_map(|bin| Some(bin.parent()?.to_owned())));

    // Windows would look for a bare name in the working directory.
    let bare = NAMES
        .into_iter()
        .filter(|_| !cfg!(windows))
        .map(PathBuf::from);
    let mut seen = rustc_hash::FxHashSet::default();
    let all = search(chosen.collect()).chain(bare).chain(search(usual));
    all.filter(|path| {
        seen.insert(
            path.canonicalize()
                .ok()
                .filter(|_| path.is_absolute())
                .unwrap_or_else(|| path.clone()),
        )
    })
    .collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn toolkits_and_pip_packages_are_found_and_their_other_files_are_not() {
        let root = tempfile::tempdir().unwrap();
        let libraries = [
            "lib64/libnvrtc.so.12",
            "nvidia/cu13/lib/libnvrtc.so.13",
            "lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        ];
        let others = [
            "lib64/libnvrtc-builtins.so.12.9",
            "lib64/libnvrtc.alt.so.12",
            "lib64/stubs/libnvrtc.so",
            "include/cuda_fp16.h",
            "lib/python3.11/site-packages/nvidia/cuda_runtime/include/cuda_fp16.h",
        ];
        for file in libraries
            .iter()
            .chain(&others)
            .map(|file| root.path().join(file))
        {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        assert_eq!(
            candidates(Some(root.path())),
            libraries.map(|file| root.path().join(file))
        );
        let folder = |header: &str| Some(root.path().join(header).parent()?.to_owned());
        assert_eq!(
            libraries.map(|file| headers(&root.path().join(file))),
            [folder(others[3]), None, folder(others[4])]
        );
    }
}
