//! Runs batches on wgpu's queue, with two threads, so that no caller waits for the driver.
//!
//! The *recorder* turns each batch into one or more submissions; it compiles shaders and waits for
//! staging memory. The *finisher* waits for each submission in turn, hands over what was read, and
//! passes the batch's fence after its last.

mod clock;
mod confirm;
mod finish;
mod launch;
mod record;
mod staging;
#[cfg(test)]
mod tests;
mod transfer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread::{Builder, JoinHandle};

use gridlane_runtime::backend::Batch;
use gridlane_runtime::process::exit;
use gridlane_runtime::{DeviceProperties, Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::gpu::Gpu;
use crate::pages::Pages;
pub(crate) use clock::FEATURES as CLOCK_FEATURES;
use record::Recorder;

/// Shader compilers recurse deeply. Only what is touched is ever committed.
const RECORDER_STACK_BYTES: usize = 256 << 20;

/// The ticks that have passed.
#[derive(Default)]
pub(crate) struct Timeline {
    passed: AtomicU64,
    sleepers: Mutex<()>,
    wake: Condvar,
}

impl Timeline {
    pub(crate) fn passed(&self) -> u64 {
        self.passed.load(Ordering::Acquire)
    }

    pub(crate) fn wait(&self, tick: u64) {
        self.wake
            .wait_while(&mut self.sleepers.lock(), |()| self.passed() < tick);
    }

    fn pass(&self, tick: u64) {
        self.passed.store(tick, Ordering::Release);
        drop(self.sleepers.lock());
        self.wake.notify_all();
    }
}

pub(crate) struct Queue {
    timeline: Arc<Timeline>,
    /// Closing it ends both threads, once they have done their work.
    batches: Option<Sender<Arc<Batch>>>,
    threads: Vec<JoinHandle<()>>,
}

impl Queue {
    pub(crate) fn start(
        gpu: &Arc<Gpu>,
        pages: &Arc<Pages>,
        properties: DeviceProperties,
        confirms: bool,
    ) -> Result<Self> {
        let ((batches, to_record), (submissions, to_finish)) = (channel(), channel());
        let mut queue = Self {
            timeline: Arc::default(),
            batches: Some(batches),
            threads: Vec::new(),
        };
        let finisher = (submissions, Arc::clone(&queue.timeline));
        let mut recorder = Recorder::new(
            Arc::clone(gpu),
            Arc::clone(pages),
            properties,
            finisher,
            confirms,
        )?;
        let (gpu, timeline) = (Arc::clone(gpu), Arc::clone(&queue.timeline));

        let no_thread =
            |error| Error::unavailable("wgpu", format!("cannot start a thread: {error}"));
        let thread = Builder::new()
            .name("gridlane-record".into())
            .stack_size(RECORDER_STACK_BYTES);
        let recording = thread.spawn(move || {
            to_record.iter().for_each(|batch| recorder.run(batch));
            recorder.end();
        });
        queue.threads.push(recording.map_err(no_thread)?);
        let thread = Builder::new().name("gridlane-finish".into());
        let finishing = thread.spawn(move || finish::run(&gpu, &timeline, &to_finish));
        queue.threads.push(finishing.map_err(no_thread)?);
        Ok(queue)
    }

    pub(crate) fn submit(&self, batch: Arc<Batch>) {
        if let Some(batches) = &self.batches {
            // The recorder outlives the sender.
            let _ = batches.send(batch);
        }
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        &self.timeline
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.batches = None;
        exit::while_drivers_run(|| {
            for thread in self.threads.drain(..) {
                let _ = thread.join();
            }
        });
        // This may be one of an exiting thread's last destructors.
        exit::renew();
    }
}
