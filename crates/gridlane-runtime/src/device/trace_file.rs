//! Keeps two open devices from recording their traces over each other.

use std::path::{Path, PathBuf};

use crate::process::Mutex;

static TAKEN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A path that no other open device is writing to.
pub(crate) struct TraceFile(pub(crate) PathBuf);

impl TraceFile {
    /// Takes `wanted` or, if another device has it, `wanted.2`, `wanted.3` and so on.
    pub(crate) fn claim(wanted: &Path) -> Self {
        let mut taken = TAKEN.lock();
        let (mut path, mut number) = (wanted.to_owned(), 1);
        while taken.contains(&path) {
            number += 1;
            let mut name = wanted.as_os_str().to_owned();
            name.push(format!(".{number}"));
            path = name.into();
        }
        taken.push(path.clone());
        Self(path)
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        TAKEN.lock().retain(|path| *path != self.0);
    }
}
