//! Makes each page of the manual the documentation of an empty module, so that rustdoc tests it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let crate_folder = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let root = crate_folder.ancestors().nth(2).unwrap_or(&crate_folder);
    let (readme, docs) = (root.join("README.md"), root.join("docs"));
    println!("cargo::rerun-if-changed={}", readme.display());
    println!("cargo::rerun-if-changed={}", docs.display());

    let mut pages = vec![readme];
    for entry in fs::read_dir(docs)? {
        pages.push(entry?.path());
    }
    pages.retain(|page| page.is_file() && page.extension().is_some_and(|ending| ending == "md"));
    // Its code needs the patch, so `examples/burn` tests it.
    pages.retain(|page| !page.ends_with("burn.md"));
    pages.sort();

    let modules: String = pages.iter().map(|page| module(page)).collect();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("pages.rs"), modules)
}

fn module(page: &Path) -> String {
    let stem = page.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.replace(|mark: char| !mark.is_ascii_alphanumeric(), "_");
    format!(
        "#[doc = include_str!({page:?})]\nmod page_{} {{}}\n",
        name.to_lowercase()
    )
}
