//! Keeps two open devices, or a process and its forked child, from recording their traces over each other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::process::Mutex;
use crate::process::fork::generation;

struct Claim {
    generation: u32,
    is_open: bool,
}

static CLAIMS: Mutex<BTreeMap<PathBuf, Claim>> = Mutex::new(BTreeMap::new());

/// A path that no other open device is writing to.
pub(crate) struct TraceFile(pub(crate) PathBuf);

fn numbered(path: &Path, number: u32) -> PathBuf {
    path.with_added_extension(number.to_string())
}

impl TraceFile {
    /// Takes `wanted` or, if another device has it, `wanted.2`, `wanted.3` and so on. In place of a path of its
    /// parent's, a forked child wants `wanted.PID`.
    pub(crate) fn claim(wanted: &Path) -> Self {
        let (mut claims, generation) = (CLAIMS.lock(), generation());
        let wanted = match claims.get(wanted) {
            Some(claim) if claim.generation != generation => numbered(wanted, std::process::id()),
            _ => wanted.to_owned(),
        };
        let (mut path, mut number) = (wanted.clone(), 1);
        while claims.get(&path).is_some_and(|claim| claim.is_open) {
            number += 1;
            path = numbered(&wanted, number);
        }
        let is_open = true;
        claims.insert(
            path.clone(),
            Claim {
                generation,
                is_open,
            },
        );
        Self(path)
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        if let Some(claim) = CLAIMS.lock().get_mut(&self.0) {
            claim.is_open = false;
        }
    }
}
