//! Compiled kernels on disk, shared by all of one user's processes with no lock.
//!
//! An entry is written under a temporary name and then renamed, so a reader sees all of it or none.
//! It holds its own key and a checksum, so one that a crash or a person has damaged is a miss. No
//! failure here is ever an error: the kernel is just compiled again.

pub(crate) mod files;
mod folder;

use std::hash::Hash;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

pub use folder::{CacheFolder, CacheUsage};

use crate::Settings;
use crate::digest::{Digest, checksum};

const MAGIC: &[u8; 8] = b"gridlane";
const VERSION: u32 = 1;
/// The magic, the version, the key and the checksum.
const HEADER_BYTES: usize = 8 + 4 + 16 + 16;
const MAX_ENTRY_BYTES: u64 = 256 << 20;
/// An entry's time of change stands for its last use, to within this.
const TOUCH_INTERVAL: Duration = Duration::from_secs(600);

/// Where a back end keeps what its compiler made, for later processes.
///
/// It stores nothing if the settings name no [`cache`](Settings::cache).
#[derive(Clone, Debug)]
pub struct BinaryCache {
    folder: Option<CacheFolder>,
    limit: u64,
    compiler: u128,
}

impl BinaryCache {
    /// `compiler` is everything but the kernel that decides the binary: versions, target, options.
    pub fn new(settings: &Settings, compiler: &(impl Hash + ?Sized)) -> Self {
        Self {
            folder: settings.cache.clone().map(CacheFolder::new),
            limit: settings.cache_limit,
            compiler: Digest::of(compiler),
        }
    }

    /// The place of one kernel's binary. `kernel` is all that the compiler is given: IR, or source.
    pub fn entry(&self, kernel: &(impl Hash + ?Sized)) -> CacheEntry<'_> {
        let key = |_| Digest::of(&(self.compiler, kernel));
        CacheEntry {
            cache: self,
            key: self.folder.as_ref().map_or(0, key),
            is_note: false,
        }
    }

    /// The place of a few bytes that a back end has found out about `subject`. They do not count as a kernel.
    #[doc(hidden)]
    pub fn note(&self, subject: &(impl Hash + ?Sized)) -> CacheEntry<'_> {
        CacheEntry {
            is_note: true,
            ..self.entry(subject)
        }
    }
}

/// The place of one binary in a [`BinaryCache`].
#[derive(Debug)]
pub struct CacheEntry<'a> {
    cache: &'a BinaryCache,
    key: u128,
    is_note: bool,
}

impl CacheEntry<'_> {
    /// The very bytes that this user last stored here, if they are still there.
    pub fn load(&self) -> Option<Vec<u8>> {
        let path = self.path(self.cache.folder.as_ref()?);
        let (mut file, metadata) = files::open_own(&path).ok()?;
        if metadata.len() > MAX_ENTRY_BYTES {
            return None;
        }
        let (mut header, mut binary) = ([0; HEADER_BYTES], Vec::new());
        file.read_exact(&mut header).ok()?;
        file.read_to_end(&mut binary).ok()?;
        if header[..] != self.header(&binary) {
            return None;
        }
        if files::age(&metadata) > TOUCH_INTERVAL {
            let _ = file.set_modified(SystemTime::now());
        }
        Some(binary)
    }

    /// Keeps `binary`, if the cache can be written. Entries that have long gone unused make room.
    pub fn store(&self, binary: &[u8]) {
        if let Err(error) = self.write(binary) {
            tracing::debug!(%error, "a kernel was not cached");
        }
    }

    fn write(&self, binary: &[u8]) -> io::Result<()> {
        let Some(folder) = &self.cache.folder else {
            return Ok(());
        };
        let bytes = (HEADER_BYTES + binary.len()) as u64;
        if bytes > MAX_ENTRY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        match self.is_note {
            true => folder.create()?,
            false => folder.reserve(bytes, self.cache.limit)?,
        }
        folder.publish(&self.path(folder), &[&self.header(binary), binary])
    }

    fn path(&self, folder: &CacheFolder) -> PathBuf {
        match self.is_note {
            true => folder.note(self.key),
            false => folder.kernel(self.key),
        }
    }

    fn header(&self, binary: &[u8]) -> Vec<u8> {
        let (key, sum) = (self.key.to_le_bytes(), checksum(binary).to_le_bytes());
        [&MAGIC[..], &VERSION.to_le_bytes(), &key, &sum].concat()
    }
}

/// How much work a device's caches have saved since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// Kernels that the device compiled.
    pub kernels_compiled: u64,
    /// Kernels that it took from the cache on disk.
    pub kernels_loaded: u64,
    /// Autotune keys whose candidates it timed.
    pub keys_tuned: u64,
    /// Autotune keys whose results it took from a file.
    pub keys_loaded: u64,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn bump(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) kernels_compiled: Counter,
    pub(crate) kernels_loaded: Counter,
    pub(crate) keys_tuned: Counter,
    pub(crate) keys_loaded: Counter,
}

impl Counters {
    pub(crate) fn stats(&self) -> CacheStats {
        CacheStats {
            kernels_compiled: self.kernels_compiled.get(),
            kernels_loaded: self.kernels_loaded.get(),
            keys_tuned: self.keys_tuned.get(),
            keys_loaded: self.keys_loaded.get(),
        }
    }
}
