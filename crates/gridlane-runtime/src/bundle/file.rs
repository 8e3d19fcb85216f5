//! A bundle's file. Processes share it under a lock, and an entry counts only once the header covers it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::format::{self, Contents, Flaw, HEADER_BYTES, Label, MAX_BYTES};

/// Opening a pipe would wait for its other end.
fn require_plain(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a plain file")),
        Ok(found) if found.len() > MAX_BYTES => Err(io::Error::other(Flaw::TooLarge)),
        _ => Ok(()),
    }
}

/// All the bytes of a bundle's file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    require_plain(path)?;
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    // Where there are no locks, nothing can have been added either.
    let _ = file.lock_shared();
    let read = file.read_to_end(&mut bytes);
    let _ = file.unlock();
    read.map(|_| bytes)
}

/// Opens a bundle's file for [`add`], and creates it if it is missing.
pub(super) fn open_to_add(path: &Path) -> io::Result<File> {
    require_plain(path)?;
    let mut options = File::options();
    options.read(true).write(true).create(true).open(path)
}

/// Adds an entry, unless another process has.
pub(super) fn add(path: &Path, label: &Label, binary: &[u8]) -> io::Result<()> {
    let mut file = open_to_add(path)?;
    file.lock()?;
    let added = add_locked(&mut file, label, binary);
    // A forked child may hold the file open, and with it the lock.
    file.unlock().and(added)
}

fn add_locked(file: &mut File, label: &Label, binary: &[u8]) -> io::Result<()> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let contents = Contents::read(&bytes).map_err(io::Error::other)?;
    if contents.entries.iter().any(|(known, _)| known == label) {
        return Ok(());
    }
    bytes.truncate(contents.end);
    if bytes.is_empty() {
        bytes = format::empty();
        file.write_all(&bytes)?;
    }
    let end = bytes.len();
    format::append(&mut bytes, label, binary);
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(Flaw::TooLarge));
    }
    file.seek(SeekFrom::Start(end as u64))?;
    file.write_all(&bytes[end..])?;
    file.set_len(bytes.len() as u64)?;
    file.sync_data()?;
    file.rewind()?;
    file.write_all(&bytes[..HEADER_BYTES])
}
