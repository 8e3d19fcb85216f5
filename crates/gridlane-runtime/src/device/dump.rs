//! Writes kernels to the folder that `GRIDLANE_DUMP` names.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use gridlane_ir::Kernel;

use crate::{Error, Result};

const VARIABLE: &str = "GRIDLANE_DUMP";
const MAX_NAME_CHARS: usize = 80;

pub(super) fn prepare(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|error| Error::file(VARIABLE, folder, &error))
}

/// The files of one kernel. They are named for it and for a hash of its IR, which is the same in every
/// run. Variants after the first also have their number.
pub(super) struct Dump {
    stem: PathBuf,
}

impl Dump {
    /// Writes the IR, so that it is there even if compiling then fails.
    pub(super) fn start(folder: &Path, kernel: &Kernel, variant: usize) -> Self {
        let listing = kernel.to_string();
        let mut hasher = DefaultHasher::new();
        (&listing, kernel.options).hash(&mut hasher);
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let name: String = kernel
            .name
            .chars()
            .map(plain)
            .take(MAX_NAME_CHARS)
            .collect();
        let number = match variant {
            0 => String::new(),
            _ => format!("-{variant}"),
        };
        let dump = Self {
            stem: folder.join(format!("{name}-{:016x}{number}", hasher.finish())),
        };
        dump.write("ir", &listing);
        dump
    }

    /// A file that cannot be written is worth a warning, but not a failed launch.
    pub(super) fn write(&self, extension: &str, text: &str) {
        let path = self.stem.with_extension(extension);
        if let Err(error) = fs::write(&path, text) {
            crate::warn(&Error::file(VARIABLE, &path, &error).to_string());
        }
    }
}
