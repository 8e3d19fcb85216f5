//! The recorder: turns a batch's commands into submissions.

use std::mem;
use std::pin::pin;
use std::sync::Arc;

use futures_channel::mpsc::UnboundedSender;
use futures_channel::oneshot;
use gridlane_runtime::backend::{Batch, Command, Span};
use gridlane_runtime::{DeviceProperties, Error, Result};
use wgpu::{BufferUsages, MapMode};

use super::Timeline;
use super::clock::Clock;
use super::confirm::Marks;
use super::finish::{Completion, Submission};
use super::launch::{Bound, MAX_REPORTS, PARAMS_BYTES, REPORT_BYTES};
use super::staging::{CHUNK_BYTES, MARKS_START, STAMPS_START, Staging};
use super::transfer::{part, pieces};
use crate::exit::{Guarded, Visit};
use crate::gpu::{Failure, Gpu, describe};
use crate::pages::Pages;
use crate::pipeline::Pipeline;
use crate::tasks::{IS_BROWSER, caught};

/// In one submission. Metal takes three command buffers for each, and wgpu gives the device up once
/// 4,096 are waiting to be submitted (<https://github.com/gfx-rs/wgpu/issues/8047>).
pub(super) const MAX_PASSES: usize = 128;

/// Of a long write or read, so much is recorded between two waits for staging memory.
const MOVED_AT_ONCE: u64 = 2 * CHUNK_BYTES;

pub(super) const PLACEHOLDERS: u64 = 64;
pub(super) const PLACEHOLDER_BYTES: u64 = 256;

pub(super) struct Recorder {
    pub gpu: Arc<Gpu>,
    pub pages: Arc<Pages>,
    pub properties: DeviceProperties,
    pub uploads: Staging,
    pub downloads: Staging,
    /// Its parts are bound in the places of empty buffers.
    pub placeholder: Span,
    pub scratch: Option<Span>,
    pub copier: Option<Arc<Pipeline>>,
    pub clock: Option<Clock>,
    /// Each submission uses these two from their starts, and leaves `reports` as zeros.
    pub reports: wgpu::Buffer,
    pub params: wgpu::Buffer,
    marks: Option<Marks>,
    finisher: UnboundedSender<Submission>,
    timeline: Arc<Timeline>,
    /// The tick of the last batch with a launch that may yet turn out to have faulted.
    pub doubtful: u64,
    /// The bytes of the pages that were made for single launches, since the last wait.
    pub set_aside: u64,

    pub batch: Arc<Batch>,
    /// The command being recorded.
    pub command: usize,
    /// What the finisher will get.
    pub open: Submission,
    /// What must be in `params` for it.
    pub open_params: Vec<u8>,
    /// How many passes it has.
    pub passes: usize,
    pass: Option<(wgpu::ComputePass<'static>, Bound)>,
    encoder: Option<wgpu::CommandEncoder>,
}

impl Recorder {
    pub(super) fn new(
        gpu: Arc<Gpu>,
        pages: Arc<Pages>,
        properties: DeviceProperties,
        (finisher, timeline): (UnboundedSender<Submission>, Arc<Timeline>),
        confirms: bool,
    ) -> Result<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let reports = gpu.buffer("gridlane faults", MAX_REPORTS as u64 * REPORT_BYTES, usage)?;
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let params = gpu.buffer("gridlane parameters", PARAMS_BYTES as u64, usage)?;
        Ok(Self {
            placeholder: pages.add(PLACEHOLDERS * PLACEHOLDER_BYTES)?,
            marks: confirms.then(|| Marks::new(&gpu)).transpose()?,
            gpu,
            pages,
            properties,
            uploads: Staging::new(MapMode::Write),
            downloads: Staging::new(MapMode::Read),
            scratch: None,
            copier: None,
            clock: None,
            reports,
            params,
            finisher,
            timeline,
            doubtful: 0,
            set_aside: 0,
            batch: Arc::default(),
            command: 0,
            open: Submission::default(),
            open_params: Vec::new(),
            passes: 0,
            pass: None,
            encoder: None,
        })
    }

    pub(super) async fn run(&mut self, batch: Arc<Batch>) {
        for fence in batch.after() {
            self.timeline.reach(fence.tick).await;
        }
        let visit = match Visit::start_anew() {
            Ok(visit) => visit,
            Err(refusal) => return self.refuse(batch, Failure::from(refusal).into()),
        };
        let idle = mem::replace(&mut self.batch, Arc::clone(&batch));
        self.open.commands = 0..0;
        for (index, command) in batch.commands().enumerate() {
            self.command = index;
            self.open.commands.end = index + 1;
            let recorded = caught(pin!(self.record(command))).await;
            if let Err(error) =
                recorded.unwrap_or_else(|panic| Err(Error::Device(describe(&*panic))))
            {
                batch.fail(index, error);
            }
            if IS_BROWSER {
                self.uploads.shrink().await;
                self.downloads.shrink().await;
            }
        }
        // The finisher's must be the last hold on the batch, or the server cannot use it again.
        let mut last = self.close(Completion::PassFence);
        (last.batch, last.visit) = (Some(batch), Some(visit));
        self.batch = idle;
        let _ = self.finisher.unbounded_send(last);
    }

    /// Lets the finisher end too, even if wgpu's objects must be leaked.
    pub(super) fn end(mut self) {
        self.finisher.disconnect();
        drop(Guarded::new(self));
    }

    /// Fails a batch with no use of wgpu.
    fn refuse(&self, batch: Arc<Batch>, cause: Error) {
        batch.fail_all(&cause);
        let mut last = Submission::default();
        (last.batch, last.completion) = (Some(batch), Completion::PassFence);
        let _ = self.finisher.unbounded_send(last);
    }

    async fn record(&mut self, command: Command<'_>) -> Result<()> {
        self.gpu.check()?;
        if IS_BROWSER && !self.fulfil(command).await? {
            return self.run_on_host(command).await;
        }
        match command {
            Command::Write { from, to } => {
                for (start, bytes) in pieces(to.bytes, MOVED_AT_ONCE) {
                    self.write(
                        &from[start as usize..][..bytes as usize],
                        part(to, start, bytes),
                    )?;
                    self.uploads.shrink().await;
                }
                Ok(())
            }
            Command::Read { from, to } => {
                for (start, bytes) in pieces(from.bytes, MOVED_AT_ONCE) {
                    self.read(part(from, start, bytes), to.wrapping_add(start as usize))?;
                    self.downloads.shrink().await;
                }
                Ok(())
            }
            Command::Copy { from, to } => self.copy(from, to),
            Command::Zero(span) => self.zero(span),
            Command::Launch(launch) => self.launch(&launch).await,
            Command::Timestamp => self.timestamp().await,
            Command::Discard(_) => Ok(()),
            _ => Err(Error::Device(
                "the wgpu back end does not know this command".to_owned(),
            )),
        }
    }

    /// The encoder, with no pass open.
    pub(super) fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.end_pass();
        self.encoder
            .get_or_insert_with(|| self.gpu.device.create_command_encoder(&Default::default()))
    }

    /// The open compute pass, and what is set in it.
    pub(super) fn pass(&mut self) -> &mut (wgpu::ComputePass<'static>, Bound) {
        let encoder = self
            .encoder
            .get_or_insert_with(|| self.gpu.device.create_command_encoder(&Default::default()));
        self.pass.get_or_insert_with(|| {
            if let Some(marks) = &self.marks {
                marks.end_copies(encoder, self.passes);
            }
            self.passes += 1;
            (
                encoder
                    .begin_compute_pass(&Default::default())
                    .forget_lifetime(),
                Bound::default(),
            )
        })
    }

    fn end_pass(&mut self) {
        if let (Some((mut pass, _)), Some(marks)) = (self.pass.take(), &self.marks) {
            marks.end_pass(&mut pass);
        }
    }

    /// Whether the open submission can take a dispatch.
    pub(super) fn has_room_for_pass(&self) -> bool {
        self.pass.is_some() || self.passes < MAX_PASSES
    }

    /// Waits until each launch so far has been reported if it has faulted.
    pub(super) async fn await_faults(&mut self) {
        if self.doubtful > self.timeline.passed() {
            self.flush_and_wait().await;
        }
    }

    /// Submits what has been recorded, though the batch goes on.
    pub(super) fn flush(&mut self, completion: Completion) {
        let mut submission = self.close(completion);
        submission.batch = Some(Arc::clone(&self.batch));
        let _ = self.finisher.unbounded_send(submission);
    }

    /// Submits what has been recorded, and says whether it ended well.
    pub(super) async fn flush_and_wait(&mut self) -> bool {
        let (tell, hear) = oneshot::channel();
        self.flush(Completion::Tell(tell));
        (self.doubtful, self.set_aside) = (0, 0);
        hear.await == Ok(true)
    }

    fn close(&mut self, completion: Completion) -> Submission {
        let submitted = self.submit();
        self.open_params.clear();
        let mut submission = mem::take(&mut self.open);
        self.open.commands = self.command..self.command + 1;
        submission.completion = completion;
        submission.verdicts = self.gpu.take_verdicts();
        if submitted.is_err() {
            // Its commands fail only once the finisher has come to it.
            self.doubtful = self.batch.fence().tick;
        }
        match submitted {
            Ok(index) => submission.index = index,
            Err(failure) => submission.failure = Some(failure),
        }
        submission
    }

    fn submit(&mut self) -> Result<Option<wgpu::SubmissionIndex>> {
        self.end_pass();
        let passes = mem::take(&mut self.passes);
        let Some(mut encoder) = self.encoder.take() else {
            return Ok(None);
        };
        // To a lost device a browser objects only when it is asked for a mapping.
        if self.marks.is_some() || (IS_BROWSER && self.open.upload.is_none()) {
            self.download(0)?;
        }
        let (gpu, open) = (&self.gpu, &mut self.open);
        let submit = || {
            if let (Some(download), reports @ 1..) = (&open.download, open.launches.len() as u64) {
                encoder.copy_buffer_to_buffer(
                    &self.reports,
                    0,
                    &download.buffer,
                    0,
                    reports * REPORT_BYTES,
                );
                encoder.clear_buffer(&self.reports, 0, Some(reports * REPORT_BYTES));
            }
            if let (Some(download), Some(clock), count @ 1..) =
                (&open.download, &self.clock, open.stamps.len())
            {
                clock.collect(&mut encoder, count, &download.buffer, STAMPS_START);
            }
            if let (Some(download), Some(marks)) = (&open.download, &mut self.marks) {
                let target = (&download.buffer, MARKS_START);
                open.marks = Some(marks.collect(gpu, &mut encoder, passes, target));
            }
            if !self.open_params.is_empty() {
                gpu.queue.write_buffer(&self.params, 0, &self.open_params);
            }
            open.upload.iter().for_each(|chunk| chunk.buffer.unmap());
            let index = gpu.queue.submit([encoder.finish()]);
            (index.is_some() || IS_BROWSER).then(|| open.ask_for_answers(gpu))?;
            Some(index)
        };
        Ok(gpu.attempt(submit)?)
    }
}

#[cfg(test)]
impl Recorder {
    /// Leaves out the rest of the open pass, as a system does when it kills a kernel.
    pub(super) fn kill_pass(&mut self) {
        self.pass = None;
    }
}
