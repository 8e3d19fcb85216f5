//! The kernels that a device has compiled, or has refused.
//!
//! Tracing and compiling hold no lock but that of their own entry, so they delay only the threads
//! that want the same kernel, and those do not compile it again.

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, Hash};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use web_time::Instant;

use gridlane_ir::analysis::Steering;
use gridlane_ir::{Access, Builder, Kernel, Options, with_stack_for};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Device;
use super::dump::Dump;
use super::variants::Variants;
use crate::backend::{Compiled, ScratchNeed};
use crate::digest::Digest;
use crate::process::room;
use crate::size::Size;
use crate::sort::sort_by_number;
use crate::sync::{Mutex, RwLock};
use crate::{Error, Result};

/// Beyond this, the half that was launched least recently is dropped. Each compiled kernel takes
/// memory mappings or driver objects, of which a process has a limited number.
const MAX_KERNELS: usize = 4096;

/// Ample for tracing or compiling a small kernel, before a back end's own compiler takes over,
const LEAST_ROOM: u64 = 4 << 20;
/// and for each further instruction.
const ROOM_AN_INSTRUCTION: u64 = 2 << 10;

/// A compiled kernel, and what a launch needs to know of it.
#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) name: Arc<str>,
    /// A digest of its IR or source.
    pub(crate) code: u128,
    pub(crate) executable: Executable,
    /// What it does to each of its buffers.
    pub(crate) buffers: Vec<Access>,
    /// For each, whether it writes the same bytes whatever the buffers hold. Empty if unknown.
    pub(crate) has_fixed_writes: Vec<bool>,
    pub(crate) scalars: usize,
    pub(crate) scratch: Option<ScratchNeed>,
}

#[derive(Clone)]
pub(crate) enum Executable {
    /// For every launch.
    Only(Arc<dyn Compiled>),
    Variants(Arc<Variants>),
}

pub(crate) struct Entry {
    key: Box<dyn Any + Send + Sync>,
    options: Options,
    /// The value of [`Table::clock`] when it was last asked for.
    used: AtomicU64,
    /// The IR and its digest, from when it is traced until it is compiled.
    building: Mutex<Option<(Arc<Kernel>, u128)>>,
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
            sort_by_number(&mut evicted, |(_, entry)| {
                entry.used.load(Ordering::Relaxed)
            });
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
            building: Mutex::new(None),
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
    #[inline(always)]
    pub(crate) fn outcome(&self) -> Option<Result<&Program>> {
        Some(self.outcome.get()?.as_ref().map_err(Error::clone))
    }

    /// Traces the kernel, unless that has been done, and gives a digest of its code.
    #[cold]
    pub(crate) fn prepare(
        &self,
        device: &Device,
        name: &str,
        body: &mut dyn FnMut(Builder) -> Builder,
    ) -> Result<u128> {
        let mut building = self.building.lock();
        if let Some(outcome) = self.outcome() {
            return outcome.map(|program| program.code);
        }
        if let Some((_, code)) = *building {
            return Ok(code);
        }
        device.make_room_to_compile(LEAST_ROOM)?;
        let span = tracing::debug_span!("trace", kernel = name);
        let start = Instant::now();
        let traced = span.in_scope(|| trace(name, self.options, body));
        let traced = match (traced, room::take_shortage()) {
            (Err(refusal @ Error::Kernel(_)), true) => return Err(refusal),
            (traced, _) => traced,
        };
        let kernel = traced
            .and_then(|kernel| admit(device, kernel))
            .inspect_err(|cause| self.remember(cause))?;
        let code = with_stack_for(kernel.body.depth(), || Digest::of(&kernel));
        *building = Some((Arc::new(kernel), code));
        (device.timeline).host_work(("trace", name), start, format_args!("{{}}"));
        Ok(code)
    }

    /// Compiles a kernel that has been [prepared](Self::prepare), unless that has been done.
    #[cold]
    pub(crate) fn finish(&self, device: &Device) -> Result<&Program> {
        let mut building = self.building.lock();
        if let Some(outcome) = self.outcome() {
            return outcome;
        }
        let (kernel, code) = building.as_ref().expect("the kernel has been prepared");
        let program = compile(device, kernel, *code).inspect_err(|cause| self.remember(cause))?;
        *building = None;
        let outcome = self.outcome.get_or_init(|| Ok(program));
        outcome.as_ref().map_err(Error::clone)
    }

    fn remember(&self, cause: &Error) {
        if cause.is_lasting() {
            self.outcome.get_or_init(|| Err(cause.clone()));
        }
    }
}

/// Runs the user's code to build a kernel's IR.
pub(crate) fn trace(
    name: &str,
    options: Options,
    body: impl FnOnce(Builder) -> Builder,
) -> Result<Kernel> {
    match catch_unwind(AssertUnwindSafe(|| body(Builder::new(name, options)))) {
        Ok(builder) => Ok(builder.finish()?),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            Err(Error::TracePanic {
                kernel: crate::intern::within_budget(name),
                message: text.unwrap_or("no message").to_owned(),
            })
        }
    }
}

/// Checks a kernel against the limits that every device has.
fn admit(device: &Device, kernel: Kernel) -> Result<Kernel> {
    let (units, plane_dim) = (kernel.units(), device.properties.plane_dim);
    if !units.is_multiple_of(plane_dim) && kernel.has_fragments() {
        let reason = format!(
            "it uses fragments, which whole planes of {plane_dim} units hold, but a cube has {units} units; \
             make that a multiple of `properties().plane_dim`"
        );
        return Err(Error::unsupported(&*kernel.name, reason));
    }
    let (shared, limit) = (kernel.shared_bytes(), device.properties.max_shared_bytes);
    if shared <= limit {
        return Ok(kernel);
    }
    let (shared, limit) = (Size(shared), Size(limit));
    let reason = format!(
        "it needs {shared} of shared memory, and a cube has {limit}; use smaller `Shared` arrays"
    );
    Err(Error::unsupported(&*kernel.name, reason))
}

fn compile(device: &Device, kernel: &Arc<Kernel>, code: u128) -> Result<Program> {
    let (scratch, executable) = match device.backend.capabilities() {
        Some(target) => {
            device.make_room_to_compile(room_for(kernel))?;
            let variants = Variants::new(kernel, &target)?;
            (None, Executable::Variants(Arc::new(variants)))
        }
        None => {
            let compiled = device.compile(kernel, 0, || device.backend.compile(kernel))?;
            (compiled.scratch(), Executable::Only(compiled))
        }
    };
    Ok(Program {
        name: Arc::clone(&kernel.name),
        code,
        scratch,
        executable,
        buffers: kernel.buffers().map(|(_, info)| info.access).collect(),
        has_fixed_writes: Steering::of(kernel).has_fixed_writes(),
        scalars: kernel.scalars().len(),
    })
}

fn room_for(kernel: &Kernel) -> u64 {
    LEAST_ROOM + kernel.body.walk().count() as u64 * ROOM_AN_INSTRUCTION
}

impl Device {
    /// Compiles the variant of a kernel that has this number, and dumps it if the settings say so.
    pub(super) fn compile(
        &self,
        kernel: &Kernel,
        variant: usize,
        compile: impl Fn() -> Result<Arc<dyn Compiled>>,
    ) -> Result<Arc<dyn Compiled>> {
        self.make_room_to_compile(room_for(kernel))?;
        let folder = self.settings.dump.as_deref();
        let dump = folder.map(|folder| Dump::start(folder, kernel, variant));
        let compiled = self.compiling(&kernel.name, variant == 0, compile)?;
        if let Some(dump) = dump {
            (compiled.listings().iter()).for_each(|(extension, text)| dump.write(extension, text));
        }
        Ok(compiled)
    }

    /// Runs the back end's compiler, and tells those who watch compiles or count new kernels.
    pub(crate) fn compiling(
        &self,
        kernel: &str,
        is_new: bool,
        compile: impl Fn() -> Result<Arc<dyn Compiled>>,
    ) -> Result<Arc<dyn Compiled>> {
        let start = Instant::now();
        self.channel.check()?;
        let (mut to_spill, _busy) = (0, crate::device::recording::busy());
        let compiled = loop {
            match tracing::info_span!("compile", kernel).in_scope(|| self.with_host_room(&compile))
            {
                Err(Error::OutOfMemory { .. })
                    if (self.loans).recall(|| self.manager.give_back(self, &mut to_spill))? => {}
                outcome => break outcome?,
            }
        };
        let cached = compiled.was_cached();
        match (is_new, cached) {
            (true, true) => self.counters.kernels_loaded.bump(),
            (true, false) => self.counters.kernels_compiled.bump(),
            (false, _) => {}
        }
        let details = format_args!(r#"{{"cached":{cached}}}"#);
        self.timeline.host_work(("compile", kernel), start, details);
        Ok(compiled)
    }
}
