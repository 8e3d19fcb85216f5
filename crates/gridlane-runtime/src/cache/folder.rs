//! The cache's folder: which files in it are ours, and how their size is bounded.
//!
//! Listing the folder for each new entry would be slow, so the *tally* file counts for it: its
//! length is the number of blocks in use. Appending is atomic, so processes need no lock. A writer
//! adds to it before it writes, and the folder is listed only when the tally passes the limit.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use super::files;
use crate::digest::Digest;
use crate::sort::sort_by_number;
use crate::{Error, Result};

const KERNEL_EXTENSION: &str = "gridlane-kernel";
const NOTE_EXTENSION: &str = "gridlane-note";
const PARTIAL_EXTENSION: &str = "gridlane-partial";
const TALLY: &str = "gridlane-tally";
const TUNING: &str = "gridlane-tuning.jsonl";
const BLOCK_BYTES: u64 = 4096;
/// A partial file of this age was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Kernel,
    Note,
    Partial,
    Tally,
    Tuning,
}

impl Kind {
    fn of(name: &OsStr) -> Option<Self> {
        let is_key = |stem: &str| stem.len() == 32 && stem.bytes().all(|b| b.is_ascii_hexdigit());
        match name.to_str()? {
            TALLY => Some(Self::Tally),
            TUNING => Some(Self::Tuning),
            name => match name.split_once('.').filter(|(stem, _)| is_key(stem))?.1 {
                KERNEL_EXTENSION => Some(Self::Kernel),
                NOTE_EXTENSION => Some(Self::Note),
                PARTIAL_EXTENSION => Some(Self::Partial),
                _ => None,
            },
        }
    }
}

/// Some of a cache's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheUsage {
    /// How many are compiled kernels.
    pub entries: u64,
    /// The size of all of them, autotune results included.
    pub bytes: u64,
}

impl CacheUsage {
    fn add(&mut self, kind: Kind, metadata: &Metadata) {
        self.entries += u64::from(kind == Kind::Kernel);
        self.bytes += metadata.len();
    }
}

/// A folder that holds a cache, and perhaps other people's files.
#[derive(Clone, Debug)]
pub struct CacheFolder(PathBuf);

impl CacheFolder {
    /// It need not exist.
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    /// What it holds.
    pub fn usage(&self) -> Result<CacheUsage> {
        let mut usage = CacheUsage::default();
        let files = self.list().map_err(|error| self.unreadable(&error))?;
        (files.iter()).for_each(|(kind, _, metadata)| usage.add(*kind, metadata));
        Ok(usage)
    }

    /// Removes our files and no others, and says what they were.
    pub fn clear(&self) -> Result<CacheUsage> {
        let mut removed = CacheUsage::default();
        for (kind, path, metadata) in self.list().map_err(|error| self.unreadable(&error))? {
            remove(&path).map_err(|error| Error::file("GRIDLANE_CACHE", &path, &error))?;
            removed.add(kind, &metadata);
        }
        Ok(removed)
    }

    fn unreadable(&self, error: &io::Error) -> Error {
        Error::Invalid(format!(
            "cannot list the cache folder `{}`: {error}; GRIDLANE_CACHE moves it",
            self.0.display()
        ))
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        files::create_folder(&self.0)
    }

    pub(super) fn kernel(&self, key: u128) -> PathBuf {
        self.0.join(format!("{key:032x}.{KERNEL_EXTENSION}"))
    }

    pub(super) fn note(&self, key: u128) -> PathBuf {
        self.0.join(format!("{key:032x}.{NOTE_EXTENSION}"))
    }

    pub(crate) fn tuning(&self) -> PathBuf {
        self.0.join(TUNING)
    }

    /// Makes `parts` the contents of `path`, all at once.
    pub(crate) fn publish(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        static WRITES: AtomicU64 = AtomicU64::new(0);
        // Containers that share a folder may also share a process id.
        let writer = (std::process::id(), SystemTime::now());
        let unique = Digest::of(&(writer, WRITES.fetch_add(1, Ordering::Relaxed)));
        let partial = self.0.join(format!("{unique:032x}.{PARTIAL_EXTENSION}"));
        let mut file = (files::private().write(true).create_new(true)).open(&partial)?;
        let written = parts.iter().try_for_each(|part| file.write_all(part));
        #[allow(clippy::drop_non_drop, reason = "only a browser has no file to close")]
        drop(file);
        let published = written.and_then(|()| fs::rename(&partial, path));
        published.inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    /// Counts a new kernel of `bytes`, and makes room for it.
    pub(super) fn reserve(&self, bytes: u64, limit: u64) -> io::Result<()> {
        let (blocks, most) = (bytes.div_ceil(BLOCK_BYTES), limit / BLOCK_BYTES);
        if blocks > most {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.create()?;
        let mut tally = self.open_tally()?;
        tally.write_all(&vec![0; blocks as usize])?;
        let counted = tally.metadata()?.len();
        // A new tally knows nothing of the files that are there.
        if counted > most || counted == blocks {
            let spare = if counted > most { most / 4 } else { 0 };
            let kept = self.evict((most - spare).saturating_sub(blocks))?;
            let added_since = tally.metadata()?.len().saturating_sub(counted);
            // Windows cannot shorten a file that is open for appending.
            let tally = files::private().write(true).open(self.0.join(TALLY))?;
            tally.set_len(kept + blocks + added_since)?;
        }
        Ok(())
    }

    fn open_tally(&self) -> io::Result<File> {
        let path = self.0.join(TALLY);
        let open = || files::open_private_log(&path);
        open().or_else(|_| remove(&path).and_then(|()| open()))
    }

    /// Keeps the most recently used kernels that fit in `most` blocks, and gives their blocks.
    fn evict(&self, most: u64) -> io::Result<u64> {
        let mut found = self.list()?;
        sort_by_number(&mut found, |(_, _, metadata)| {
            let since_epoch = metadata
                .modified()
                .ok()
                .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
            !since_epoch.unwrap_or_default().as_nanos()
        });
        let (mut seen, mut kept) = (0, 0);
        for (kind, path, metadata) in found {
            let blocks = metadata.len().div_ceil(BLOCK_BYTES);
            let is_due = match kind {
                Kind::Kernel => seen + blocks > most,
                Kind::Partial => files::age(&metadata) > ABANDONED,
                Kind::Note | Kind::Tally | Kind::Tuning => continue,
            };
            if !is_due || remove(&path).is_err() {
                kept += blocks;
            }
            if kind == Kind::Kernel || !is_due {
                seen += blocks;
            }
        }
        Ok(kept)
    }

    fn list(&self) -> io::Result<Vec<(Kind, PathBuf, Metadata)>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let ours = |entry: fs::DirEntry| {
            let kind = Kind::of(&entry.file_name())?;
            let metadata = entry.metadata().ok().filter(Metadata::is_file)?;
            Some((kind, entry.path(), metadata))
        };
        Ok(entries.filter_map(|entry| ours(entry.ok()?)).collect())
    }
}

/// Another process may have been there first.
fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
