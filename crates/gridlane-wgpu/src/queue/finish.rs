//! The finisher: waits for each submission, and hands over what came of it.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_channel::mpsc::UnboundedReceiver;
use futures_channel::oneshot::{Receiver, Sender, channel};
use gridlane_runtime::Error;
use gridlane_runtime::backend::{Batch, Command};
use web_time::Instant;
use wgpu::MapMode;

use super::Timeline;
use super::clock::TickScale;
use super::confirm::Expected;
use super::launch::REPORT_BYTES;
use super::staging::{Chunk, MARKS_START, STAMPS_START};
use crate::exit::Visit;
use crate::gpu::{Failure, GONE, Gpu, Verdicts};
use crate::program::Program;
use crate::tasks::IS_BROWSER;

/// Bytes on their way from a submission's download chunk to the host.
pub(super) struct Delivery {
    pub from: Range<usize>,
    pub to: *mut u8,
}

// SAFETY: nothing else uses the memory at `to` until the submission has been finished.
unsafe impl Send for Delivery {}

/// What follows a submission.
#[derive(Default)]
pub(super) enum Completion {
    #[default]
    Nothing,
    /// Noting the time, for the command with this index.
    Stamp(usize),
    /// Telling the recorder whether all went well.
    Tell(Sender<bool>),
    PassFence,
}

#[derive(Default)]
pub(super) struct Submission {
    pub batch: Option<Arc<Batch>>,
    /// The commands that have a part in it.
    pub commands: Range<usize>,
    /// `None` if there was nothing to submit, if it failed, and always in a browser.
    pub index: Option<wgpu::SubmissionIndex>,
    pub failure: Option<Error>,
    pub upload: Option<Chunk>,
    /// Has a report for each of `launches`, and a reading for each of `stamps`.
    pub download: Option<Chunk>,
    /// The commands that can fault.
    pub launches: Vec<usize>,
    /// The commands that read the device's clock.
    pub stamps: Vec<usize>,
    /// What must be in `download` if the GPU has run all of it.
    pub marks: Option<Expected>,
    pub deliveries: Vec<Delivery>,
    pub completion: Completion,
    /// On it, and on all calls since the last.
    pub verdicts: Verdicts,
    /// Pages that nothing needs after it.
    pub garbage: Vec<wgpu::Buffer>,
    /// Whether each chunk has been mapped. A browser also answers when the work is done.
    answers: Vec<Receiver<bool>>,
    /// In a batch's last submission, the visit that began with its first.
    pub visit: Option<Visit>,
}

pub(super) async fn run(
    gpu: Arc<Gpu>,
    timeline: Arc<Timeline>,
    mut scale: TickScale,
    mut submissions: UnboundedReceiver<Submission>,
) {
    let start = Instant::now();
    while let Ok(mut submission) = submissions.recv().await {
        let Some(batch) = submission.batch.take() else {
            continue;
        };
        let failure = match submission.failure.take() {
            None => submission
                .finish(&gpu, &batch, &mut scale)
                .await
                .err()
                .map(Error::from),
            failure => failure,
        };
        submission.garbage.iter().for_each(wgpu::Buffer::destroy);
        if let Some(error) = &failure {
            submission
                .commands
                .clone()
                .for_each(|index| batch.fail(index, error.clone()));
        }
        let completion = std::mem::take(&mut submission.completion);
        drop(submission);
        match completion {
            Completion::Nothing => {}
            Completion::Stamp(index) => batch.stamp(index, start.elapsed()),
            Completion::Tell(recorder) => recorder.send(failure.is_none()).unwrap_or(()),
            Completion::PassFence => {
                let tick = batch.fence().tick;
                drop(batch);
                timeline.pass(tick);
            }
        }
    }
}

impl Submission {
    /// Has the chunks mapped once the device is done with them.
    pub(super) fn ask_for_answers(&mut self, gpu: &Gpu) {
        let mut question = || {
            let (tell, hear) = channel();
            self.answers.push(hear);
            move |outcome: Result<(), wgpu::BufferAsyncError>| {
                tell.send(outcome.is_ok()).unwrap_or(())
            }
        };
        if let Some(chunk) = &self.upload {
            chunk.buffer.map_async(MapMode::Write, .., question());
        }
        if let Some(chunk) = &self.download {
            (chunk.buffer).map_async(MapMode::Read, ..chunk.used, question());
        }
        if IS_BROWSER {
            let tell = question();
            gpu.queue.on_submitted_work_done(|| tell(Ok(())));
        }
    }

    /// Until the device is done with it, and its chunks are mapped.
    async fn wait(&mut self, gpu: &Gpu) -> Result<(), Failure> {
        let answers = std::mem::take(&mut self.answers);
        if IS_BROWSER {
            let mut are_mapped = true;
            for answer in answers {
                are_mapped &= answer.await == Ok(true);
            }
            return match std::mem::take(&mut self.verdicts).hear().await {
                // Not even the headroom is left, and work has used a buffer that does not exist.
                Err(Failure::OutOfMemory) => {
                    Err(gpu.lose("the browser has no more memory for it; set a lower budget"))
                }
                Ok(()) if !are_mapped => Err(gpu.lose(GONE)),
                verdict => verdict.and_then(|()| gpu.check()),
            };
        }
        let Some(index) = &self.index else {
            return Ok(());
        };
        gpu.wait(Some(index.clone()))?;
        for mut answer in answers {
            // An application's own poll may have taken the callback, and not have run it yet.
            loop {
                match answer.try_recv() {
                    Ok(Some(true)) => break,
                    Ok(None) => std::thread::sleep(Duration::from_micros(50)),
                    _ => return gpu.attempt(|| None),
                }
                gpu.wait(Some(index.clone()))?;
            }
        }
        Ok(())
    }

    async fn finish(
        &mut self,
        gpu: &Gpu,
        batch: &Batch,
        scale: &mut TickScale,
    ) -> Result<(), Failure> {
        let has_chunks_mapped = !self.answers.is_empty();
        self.wait(gpu).await?;
        if !has_chunks_mapped {
            return Ok(());
        }
        let mut has_run = true;
        if let Some(chunk) = &self.download {
            gpu.attempt(|| {
                let bytes = chunk.buffer.get_mapped_range(..chunk.used).ok()?;
                has_run = (self.marks.iter()).all(|it| it.is_in(&bytes[MARKS_START as usize..]));
                if has_run {
                    self.deliver(&bytes, batch, scale);
                }
                drop(bytes);
                chunk.buffer.unmap();
                Some(())
            })?;
        }
        self.upload
            .iter_mut()
            .chain(&mut self.download)
            .for_each(|chunk| chunk.is_ready = true);
        if !has_run {
            return Err(Failure::Refused(
                "the GPU did not finish some work, as when the system ends a kernel that runs too \
                 long; split long launches into shorter ones"
                    .to_owned(),
            ));
        }
        Ok(())
    }

    fn deliver(&self, bytes: &[u8], batch: &Batch, scale: &mut TickScale) {
        for (&index, report) in self
            .launches
            .iter()
            .zip(bytes.chunks(REPORT_BYTES as usize))
        {
            if let Command::Launch(launch) = batch.command(index)
                && let Some(program) = (&**launch.program as &dyn Any).downcast_ref::<Program>()
                && let Some(fault) = program.fault(report)
            {
                batch.fail(index, fault);
            }
        }
        let (readings, _) = bytes[STAMPS_START as usize..].as_chunks();
        for (&index, &ticks) in self.stamps.iter().zip(readings) {
            batch.stamp(index, scale.time(u64::from_le_bytes(ticks)));
        }
        for Delivery { from, to } in &self.deliveries {
            let from = &bytes[from.clone()];
            // SAFETY: whoever asked for the read keeps that much room at `to`, and leaves it alone,
            // until this submission's completion at the least.
            unsafe { to.copy_from_nonoverlapping(from.as_ptr(), from.len()) };
        }
    }
}
