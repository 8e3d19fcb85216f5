//! Compiles kernels before they are needed, on every core.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use gridlane_lower::Sizes;

use crate::device::recording::{self, Purpose, Traced};
use crate::device::{Device, Executable, Program};
use crate::{Client, Result};

/// Compilers recurse, and a new thread's stack is smaller than the main one's.
const STACK_BYTES: usize = 8 << 20;

impl Client {
    /// Compiles, side by side, each kernel that `work` launches, and runs none of them.
    ///
    /// Only what a kernel is specialised on matters, so `work` may pass buffers with no elements.
    /// No later launch of these kernels waits for a compile, whatever its sizes.
    /// It cannot read or wait, or have other threads launch for it. Those that have work of their own
    /// go on using the device while the kernels compile.
    pub fn warm(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _span = tracing::info_span!("warm").entered();
        let (traced, mut recording) = recording::record(
            self.device(),
            self.stream_id(),
            Purpose::Warm,
            &mut Vec::new(),
            work,
        );
        recording.discard();
        traced?;
        compile_together(
            self.device(),
            std::mem::take(&mut recording.kernels),
            Purpose::Warm,
        )
    }

    /// Whether this thread is inside the closure of [`warm`](Self::warm). Code that picks a kernel by its
    /// sizes should then launch each one that it could pick.
    pub fn is_warming(&self) -> bool {
        recording::purpose() == Some(Purpose::Warm)
    }
}

impl Traced {
    fn compile(&self, device: &Device, purpose: Purpose) -> Result<()> {
        let program = self.entry.finish(device)?;
        let is_whole =
            (self.buffers.len(), self.scalars.len()) == (program.buffers.len(), program.scalars);
        let sizes = Sizes {
            cubes: self.cubes,
            buffers: &self.buffers,
            scalars: &self.scalars,
        };
        match &program.executable {
            Executable::Variants(all) if is_whole && purpose == Purpose::Warm => {
                all.warm(device, sizes)
            }
            Executable::Variants(all) if is_whole => all.pick(device, sizes).map(drop),
            _ => Ok(()),
        }
    }

    fn may_need_compiling(&self) -> bool {
        let is_only = |program: &Program| matches!(program.executable, Executable::Only(_));
        !self
            .entry
            .outcome()
            .is_some_and(|outcome| outcome.is_ok_and(is_only))
    }
}

/// Compiles for all these launches, and gives the error of the first that fails.
pub(crate) fn compile_together(
    device: &Device,
    launches: Vec<Traced>,
    purpose: Purpose,
) -> Result<()> {
    // Each kernel's first launch, so that threads do not queue for one kernel.
    let mut seen = rustc_hash::FxHashSet::default();
    let is_new = |it: &&Traced| seen.insert(Arc::as_ptr(&it.entry)) && it.may_need_compiling();
    let kernels = Vec::from_iter(launches.iter().filter(is_new));
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    let take_turns = || {
        while let Some(launch) = kernels.get(next.fetch_add(1, Ordering::Relaxed)) {
            let _ = launch.compile(device, purpose);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads.min(kernels.len()) {
            let builder = thread::Builder::new().name("gridlane-compile".into());
            // This thread does the share of any that cannot start.
            let _ = (builder.stack_size(STACK_BYTES)).spawn_scoped(scope, take_turns);
        }
        take_turns();
    });
    (launches.iter()).try_for_each(|launch| launch.compile(device, purpose))
}
