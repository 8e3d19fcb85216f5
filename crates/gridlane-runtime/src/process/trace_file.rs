//! Keeps two open devices, or a process and its forked child, from recording their traces over each other.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::Mutex;
use super::fork::generation;

struct Claim {
    generation: u32,
    is_open: bool,
    appends: bool,
}

static CLAIMS: Mutex<BTreeMap<PathBuf, Claim>> = Mutex::new(BTreeMap::new());

/// A file that no other open device is writing to.
#[derive(Default)]
pub(crate) struct TraceFile {
    path: PathBuf,
    generation: u32,
    file: Option<File>,
}

fn numbered(path: &Path, number: u32) -> PathBuf {
    path.with_added_extension(number.to_string())
}

impl TraceFile {
    /// Takes `wanted` or, if another device has it, `wanted.2`, `wanted.3` and so on. In place of a path of its
    /// parent's, a forked child wants `wanted.PID`.
    ///
    /// The file is emptied, unless `appends` is set now and was when this process last opened it.
    pub(crate) fn open(wanted: &Path, appends: bool) -> io::Result<Self> {
        let (mut claims, generation) = (CLAIMS.lock(), generation());
        let first = match claims.get(wanted) {
            Some(claim) if claim.generation != generation => numbered(wanted, std::process::id()),
            _ => wanted.to_owned(),
        };
        let (mut path, mut number) = (first.clone(), 1);
        while claims.get(&path).is_some_and(|claim| claim.is_open) {
            number += 1;
            path = numbered(&first, number);
        }
        let file = match appends && claims.get(&path).is_some_and(|claim| claim.appends) {
            true => File::options().append(true).create(true).open(&path),
            false => File::create(&path),
        };
        let file = file.map_err(|error| match path == wanted {
            true => error,
            false => io::Error::new(error.kind(), format!("as {}: {error}", path.display())),
        })?;
        let claim = Claim {
            generation,
            is_open: true,
            appends,
        };
        claims.insert(path.clone(), claim);
        Ok(Self {
            path,
            generation,
            file: Some(file),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// `None` once it has been given up, and in a forked child, which leaves it to its parent.
    pub(crate) fn file(&mut self) -> Option<&mut File> {
        self.file.take_if(|_| self.generation != generation());
        self.file.as_mut()
    }

    /// Ends the trace. The path stays taken.
    pub(crate) fn give_up(&mut self) -> Option<File> {
        self.file.take()
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        if let Some(claim) = CLAIMS.lock().get_mut(&self.path) {
            claim.is_open = false;
        }
    }
}
