//! The kernels that a device has compiled, or has refused.
//!
//! Tracing and compiling hold no lock but that of their own entry, so they delay only the threads
//! that want the same kernel, and those do not compile it again.

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, Hash};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gridlane_ir::{Access, Builder, Kernel, Options};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Device;
use super::dump::Dump;
use crate::backend::Compiled;
use crate::size::Size;
use crate::sync::{Mutex, RwLock};
use crate::{Error, Result};

/// Beyond this, the half that was launched least recently is dropped. Each compiled kernel takes
/// memory mappings or driver objects, of which a process has a limited number.
const MAX_KERNELS: usize = 4096;

/// A compiled kernel, and what a launch needs to know of it.
pub(crate) struct Program {
    pub(crate) compiled: Arc<dyn Compiled>,
    /// What it does to each of its buffers.
    pub(crate) buffers: Vec<Access>,
    pub(crate) scalars: usize,
}

pub(crate) struct Entry {
    key: Box<dyn Any + Send + Sync>,
    options: Options,
    /// The value of [`Table::clock`] when it was last asked for.
    used: AtomicU64,
    building: Mutex<()>,
    outcome: OnceLock<Result<Program>>,
}

#[derive(Default)]
struct Table {
    by_hash: FxHashMap<u64, SmallVec<[Arc<Entry>; 1]>>,
    len: usize,
    /// Counts insertions.
    clock: u64,
}

impl Table {
    #[inline]
    fn find<K: Eq + 'static>(&self, hash: u64, key: &K, options: Options) -> Option<Arc<Entry>> {
        let is_it = |it: &&Arc<Entry>| it.options == options && it.key.downcast_ref() == Some(key);
        let entry = self.by_hash.get(&hash)?.iter().find(is_it)?;
        entry.used.store(self.clock, Ordering::Relaxed);
        Some(Arc::clone(entry))
    }

    /// Gives the entries that made way, to be dropped unlocked.
    fn insert(&mut self, hash: u64, entry: Arc<Entry>) -> Vec<(u64, Arc<Entry>)> {
        let mut evicted = Vec::new();
        if self.len >= MAX_KERNELS {
            for (hash, entries) in self.by_hash.drain() {
                evicted.extend(entries.into_iter().map(|entry| (hash, entry)));
            }
            evicted.sort_by_cached_key(|(_, entry)| entry.used.load(Ordering::Relaxed));
            self.len = 0;
            evicted
                .drain(MAX_KERNELS / 2..)
                .for_each(|(hash, entry)| self.add(hash, entry));
        }
        self.clock += 1;
        entry.used.store(self.clock, Ordering::Relaxed);
        self.add(hash, entry);
        evicted
    }

    fn add(&mut self, hash: u64, entry: Arc<Entry>) {
        self.by_hash.entry(hash).or_default().push(entry);
        self.len += 1;
    }
}

#[derive(Default)]
pub(crate) struct Kernels {
    table: RwLock<Table>,
}

impl Kernels {
    /// The entry for a kernel, which may not have been built yet.
    #[inline]
    pub(crate) fn entry<K>(&self, key: &K, options: Options) -> Arc<Entry>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        let hash = FxBuildHasher.hash_one((TypeId::of::<K>(), key, options));
        if let Some(entry) = self.table.read().find(hash, key, options) {
            return entry;
        }
        let new = Arc::new(Entry {
            key: Box::new(key.clone()),
            options,
            used: AtomicU64::new(0),
            building: Mutex::new(()),
            outcome: OnceLock::new(),
        });
        let mut table = self.table.write();
        if let Some(entry) = table.find(hash, key, options) {
            drop(table);
            return entry;
        }
        let evicted = table.insert(hash, Arc::clone(&new));
        drop(table);
        drop(evicted);
        new
    }
}

impl Entry {
    /// The program, or why it was refused, if that is known.
    #[inline]
    pub(crate) fn outcome(&self) -> Option<Result<&Program>> {
        Some(self.outcome.get()?.as_ref().map_err(Error::clone))
    }

    /// Traces and compiles the kernel, unless another thread has just done so.
    #[cold]
    pub(crate) fn build(
        &self,
        device: &Device,
        name: &'static str,
        body: &mut dyn FnMut(Builder) -> Builder,
    ) -> Result<&Program> {
        let _building = self.building.lock();
        if let Some(outcome) = self.outcome() {
            return outcome;
        }
        match trace(name, self.options, body).and_then(|kernel| compile(device, kernel)) {
            // Only an error that follows from the kernel's code is sure to come again.
            lasting @ (Ok(_)
            | Err(
                Error::Kernel(_) | Error::Unsupported { .. } | Error::Compile { .. },
            )) => self
                .outcome
                .get_or_init(|| lasting)
                .as_ref()
                .map_err(Error::clone),
            Err(passing) => Err(passing),
        }
    }
}

/// Runs the user's code to build a kernel's IR.
pub(crate) fn trace(
    name: &'static str,
    options: Options,
    body: impl FnOnce(Builder) -> Builder,
) -> Result<Kernel> {
    match catch_unwind(AssertUnwindSafe(|| body(Builder::new(name, options)))) {
        Ok(builder) => Ok(builder.finish()?),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            Err(Error::TracePanic {
                kernel: name,
                message: text.unwrap_or("no message").to_owned(),
            })
        }
    }
}

fn compile(device: &Device, kernel: Kernel) -> Result<Program> {
    let dump = device
        .settings
        .dump
        .as_deref()
        .map(|folder| Dump::start(folder, &kernel));
    let (shared, limit) = (kernel.shared_bytes(), device.properties.max_shared_bytes);
    if shared > limit {
        let (shared, limit) = (Size(shared), Size(limit));
        let reason = format!(
            "it needs {shared} of shared memory, and a cube has {limit}; use smaller `Shared` arrays"
        );
        return Err(Error::unsupported(&*kernel.name, reason));
    }
    let buffers = kernel.buffers().map(|(_, info)| info.access).collect();
    let scalars = kernel.scalars().len();
    let compiled = device.backend.compile(&Arc::new(kernel))?;
    if let Some(dump) = dump {
        compiled
            .listings()
            .iter()
            .for_each(|(extension, text)| dump.write(extension, text));
    }
    Ok(Program {
        compiled,
        buffers,
        scalars,
    })
}
