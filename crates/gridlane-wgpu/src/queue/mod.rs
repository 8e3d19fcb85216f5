//! Runs batches on wgpu's queue, with two [tasks](crate::tasks), so that no caller waits for the driver.
//!
//! The *recorder* turns each batch into one or more submissions; it compiles shaders and waits for
//! staging memory. The *finisher* waits for each submission in turn, hands over what was read, and
//! passes the batch's fence after its last.

mod aliases;
mod clock;
mod confirm;
mod finish;
mod launch;
mod promised;
mod record;
#[cfg(not(target_family = "wasm"))]
mod source;
mod staging;
#[cfg(test)]
mod tests;
mod timeline;
mod transfer;

use std::sync::Arc;

use futures_channel::mpsc::{UnboundedSender, unbounded};
use gridlane_runtime::backend::Batch;
use gridlane_runtime::process::exit;
use gridlane_runtime::{DeviceProperties, Error, Result};

use crate::gpu::Gpu;
use crate::pages::Pages;
use crate::tasks::{Task, spawn};
pub(crate) use clock::FEATURES as CLOCK_FEATURES;
use record::Recorder;
use timeline::Timeline;

/// Shader compilers recurse deeply. Only what is touched is ever committed.
const RECORDER_STACK_BYTES: usize = 256 << 20;

pub(crate) struct Queue {
    timeline: Arc<Timeline>,
    /// Closing it ends both tasks, once they have done their work.
    batches: Option<UnboundedSender<Arc<Batch>>>,
    tasks: Vec<Task>,
}

impl Queue {
    pub(crate) fn start(
        gpu: &Arc<Gpu>,
        pages: &Arc<Pages>,
        properties: DeviceProperties,
        confirms: bool,
    ) -> Result<Self> {
        let ((batches, mut to_record), (submissions, to_finish)) = (unbounded(), unbounded());
        let mut queue = Self {
            timeline: Arc::default(),
            batches: Some(batches),
            tasks: Vec::new(),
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
        let recording = spawn(
            "gridlane-record",
            Some(RECORDER_STACK_BYTES),
            move || async move {
                while let Ok(batch) = to_record.recv().await {
                    recorder.run(batch).await;
                }
                recorder.end();
            },
        );
        queue.tasks.push(recording.map_err(no_thread)?);
        // This asks the driver, which the finisher may do only within a batch's visit.
        let scale = clock::TickScale::new(&gpu);
        let finishing = spawn("gridlane-finish", None, || {
            finish::run(gpu, timeline, scale, to_finish)
        });
        queue.tasks.push(finishing.map_err(no_thread)?);
        Ok(queue)
    }

    pub(crate) fn submit(&self, batch: Arc<Batch>) {
        if let Some(batches) = &self.batches {
            // The recorder outlives the sender.
            let _ = batches.unbounded_send(batch);
        }
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        &self.timeline
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.batches = None;
        exit::while_drivers_run(|| self.tasks.clear());
        // This may be one of an exiting thread's last destructors.
        exit::renew();
    }
}
