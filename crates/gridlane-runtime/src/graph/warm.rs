//! Compiles kernels before they are needed, on every core.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::recorder::{self, Purpose};
use crate::device::{Device, Entry};
use crate::{Client, Result};

/// Compilers recurse, and a new thread's stack is smaller than the main one's.
const STACK_BYTES: usize = 8 << 20;

impl Client {
    /// Compiles, side by side, each kernel that `work` launches, and runs none of them.
    ///
    /// Only what a kernel is specialised on matters, so `work` may pass buffers with no elements.
    /// It cannot read or wait, or have other threads launch for it. Those that have work of their own
    /// go on using the device while the kernels compile.
    pub fn warm(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _span = tracing::info_span!("warm").entered();
        let (traced, mut recording) = recorder::record(self, Purpose::Warm, &mut Vec::new(), work);
        recording.discard();
        traced?;
        compile_together(self.device(), std::mem::take(&mut recording.kernels))
    }
}

/// Compiles all these traced kernels, and gives the error of the first that fails.
pub(crate) fn compile_together(device: &Device, mut kernels: Vec<Arc<Entry>>) -> Result<()> {
    let mut seen = rustc_hash::FxHashSet::default();
    kernels.retain(|entry| seen.insert(Arc::as_ptr(entry)));
    let waiting = kernels.iter().filter(|it| it.outcome().is_none()).count();
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    let take_turns = || {
        while let Some(entry) = kernels.get(next.fetch_add(1, Ordering::Relaxed)) {
            let _ = entry.finish(device);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads.min(waiting) {
            let builder = thread::Builder::new().name("gridlane-compile".into());
            // This thread does the share of any that cannot start.
            let _ = (builder.stack_size(STACK_BYTES)).spawn_scoped(scope, take_turns);
        }
        take_turns();
    });
    (kernels.iter()).try_for_each(|entry| entry.finish(device).map(drop))
}
