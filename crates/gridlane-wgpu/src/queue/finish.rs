//! The finisher: waits for each submission, and hands over what came of it.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use gridlane_runtime::Error;
use gridlane_runtime::backend::{Batch, Command};
use wgpu::MapMode;

use super::Timeline;
use super::clock::TickScale;
use super::confirm::Expected;
use super::launch::REPORT_BYTES;
use super::staging::{Chunk, MARKS_START, STAMPS_START};
use crate::exit::Visit;
use crate::gpu::{Failure, Gpu};
use crate::program::Program;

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
    /// `None` if there was nothing to submit, or if it failed.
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
    /// Gets an answer for each chunk.
    maps: Option<Receiver<bool>>,
    /// In a batch's last submission, the visit that began with its first.
    pub visit: Option<Visit>,
}

pub(super) fn run(gpu: &Gpu, timeline: &Timeline, submissions: &Receiver<Submission>) {
    let (start, mut scale) = (Instant::now(), TickScale::new(gpu));
    for mut submission in submissions {
        let Some(batch) = submission.batch.take() else {
            continue;
        };
        let failure = submission.failure.take();
        let failure = failure.or_else(|| {
            submission
                .finish(gpu, &batch, &mut scale)
                .err()
                .map(Error::from)
        });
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
    pub(super) fn ask_for_maps(&mut self) {
        if self.upload.is_none() && self.download.is_none() {
            return;
        }
        let (answer, answers) = channel();
        self.maps = Some(answers);
        let callback = || {
            let answer = answer.clone();
            move |outcome: Result<(), _>| answer.send(outcome.is_ok()).unwrap_or(())
        };
        if let Some(chunk) = &self.upload {
            chunk.buffer.map_async(MapMode::Write, .., callback());
        }
        if let Some(chunk) = &self.download {
            chunk
                .buffer
                .map_async(MapMode::Read, ..chunk.used, callback());
        }
    }

    fn finish(&mut self, gpu: &Gpu, batch: &Batch, scale: &mut TickScale) -> Result<(), Failure> {
        let Some(index) = &self.index else {
            return Ok(());
        };
        gpu.wait(Some(index.clone()))?;
        let Some(maps) = &self.maps else {
            return Ok(());
        };
        for _ in self.upload.iter().chain(&self.download) {
            // An application's own poll may have taken the callback, and not have run it yet.
            loop {
                match maps.recv_timeout(Duration::from_millis(1)) {
                    Ok(true) => break,
                    Err(RecvTimeoutError::Timeout) => gpu.wait(Some(index.clone()))?,
                    _ => return gpu.attempt(|| None),
                }
            }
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
