//! Runs a candidate once, and leaves the program's buffers as they were.
//!
//! The memory that this takes is a loan, and so gives way to other threads' buffers.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::saved::Saved;
use super::shadow::{Shadow, at_stake};
use super::unattended::{self, Finding, Findings};
use super::{Field, Work};
use crate::backend::Waiting;
use crate::buffer::View;
use crate::device::recording::{self, Purpose, Recording};
use crate::server::{Bytes, Region};
use crate::{Buffer, Client, Error, Result};

/// Why a trial gave no time.
#[derive(Clone)]
pub(super) enum Setback {
    Refused(Error),
    Failed(Error),
    /// There is no memory for the copies beside the candidate's own buffers.
    NoRoom(Error),
    /// No candidate is to blame, and none can be tried.
    Fatal(Error),
}

pub(super) fn is_lack_of_memory(error: &Error) -> bool {
    matches!(
        error,
        Error::OutOfMemory { .. } | Error::OutOfHostMemory { .. }
    )
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        match is_lack_of_memory(&error) {
            true => Self::NoRoom(error),
            false => Self::Failed(error),
        }
    }
}

#[derive(Clone)]
pub(super) struct Trial {
    pub(super) time: Option<Duration>,
    /// What it left in each checked buffer.
    pub(super) outputs: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// On copies of what it writes.
    Timed,
    /// The same, and its outputs are read.
    Checked,
    /// On the real buffers, which are saved and restored.
    CheckedInPlace,
}

/// Where one tuner's trials run.
pub(super) struct Track<'a> {
    field: &'a Field<'a>,
    /// A stream of its own keeps trials and their failures away from the caller's work.
    stream: Client,
    /// On a device that nobody may wait for, what stands for its trials.
    findings: Option<Findings>,
    /// Set by a trial that has been queued, and has no result yet.
    started: Cell<Option<Finding>>,
}

impl Drop for Track<'_> {
    fn drop(&mut self) {
        (self.stream.device().loans).lend(|| drop(self.take_foreseen()));
    }
}

impl<'a> Track<'a> {
    /// For trials of these candidates. If nobody may wait for those, it is an error until they have ended.
    pub(super) fn open(
        field: &'a Field<'a>,
        candidates: &[usize],
        work: &mut Work<'_>,
    ) -> Result<Self> {
        let (client, device) = (field.client, field.client.device());
        let queued = device
            .channel
            .call(|server| server.flush(client.stream_id().queue));
        if device.may_wait() {
            device.channel.wait(queued, Waiting::MayWork)?;
        }
        let stream = client.stream();
        device
            .channel
            .call(|server| server.add_trial_stream(client.stream_id(), stream.stream_id()));
        let mut track = Self {
            field,
            stream,
            findings: None,
            started: Cell::new(None),
        };
        if !device.may_wait() {
            let mut findings = std::mem::take(&mut *field.choice.findings.lock());
            // A tuner with checks runs nothing meanwhile, so it must come to an end.
            let is_retrying = &field.choice.is_retrying;
            if unattended::have_all_failed(&findings)
                && (field.checks.is_empty() || !is_retrying.swap(true, Relaxed))
            {
                findings.clear();
            }
            if findings.is_empty() {
                for &index in candidates {
                    let queued = track.trial(index, Way::Checked, work);
                    findings.insert(
                        index,
                        track
                            .started
                            .take()
                            .unwrap_or_else(|| Arc::new(queued.into())),
                    );
                }
            }
            if unattended::are_awaited(&findings) {
                *field.choice.findings.lock() = findings;
                return Err(super::AWAITED);
            }
            is_retrying.store(false, Relaxed);
            track.findings = Some(findings);
        }
        Ok(track)
    }

    pub(super) fn time(&self, index: usize, work: &mut Work<'_>) -> Result<Trial, Setback> {
        self.trial(index, Way::Timed, work)
    }

    /// As [`time`](Self::time), but gives the outputs too, even if there is no room for copies.
    pub(super) fn check(&self, index: usize, work: &mut Work<'_>) -> Result<Trial, Setback> {
        match self.trial(index, Way::Checked, work) {
            Err(Setback::NoRoom(_)) if !self.field.checks.is_empty() && self.findings.is_none() => {
                self.trial(index, Way::CheckedInPlace, work)
            }
            trial => trial,
        }
    }

    /// What the buffers will hold once the recordings around the caller have run this far, if that is
    /// still there from the last trial.
    fn take_foreseen(&self) -> Option<Box<Shadow>> {
        (self.stream.device().loans).take_back(self.stream.stream_id().serial)
    }

    fn trial(&self, index: usize, way: Way, work: &mut Work<'_>) -> Result<Trial, Setback> {
        if let Some(findings) = &self.findings {
            let found = findings.get(&index).and_then(|it| it.get().cloned());
            return found.unwrap_or(Err(Setback::Refused(super::AWAITED)));
        }
        let device = self.stream.device();
        let (outcome, recording) = self.field.record(Purpose::Trial, index, false, work);
        if let Err(cause) = outcome {
            recording.discard();
            self.field.was_alone().map_err(Setback::Fatal)?;
            return Err(Setback::Refused(cause));
        }
        let run = move |outer: Option<&Recording>| {
            // Its buffers are freed within the loan too.
            let mut recording = recording;
            let foreseen = match self.take_foreseen() {
                Some(foreseen) => Ok(*foreseen),
                None => foresee(&self.stream, outer),
            };
            let trial = match &foreseen {
                Ok(foreseen) => self.run(&mut recording, foreseen, way),
                Err(cause) if is_lack_of_memory(cause) => Err(Setback::NoRoom(cause.clone())),
                Err(cause) => Err(Setback::Fatal(cause.clone())),
            };
            recording.discard();
            if let Ok(foreseen) = foreseen {
                device.loans.keep(self.stream.stream_id().serial, foreseen);
            }
            trial
        };
        let trial = recording::suspend(|outer| {
            let _stopwatch = device.attached::<super::Choices>().stopwatch.lock();
            device.loans.lend(|| run(outer))
        });
        trial.map_err(|setback| match setback {
            // The program has asked for this, and it says nothing of the candidate.
            Setback::Failed(cause @ Error::Cancelled { .. })
            | Setback::Fatal(cause @ Error::Cancelled { .. }) => Setback::Fatal(cause),
            Setback::Fatal(cause) => Setback::Fatal(blame_inputs(self.field, cause)),
            setback => setback,
        })
    }

    fn run(
        &self,
        recording: &mut Recording,
        foreseen: &Shadow,
        way: Way,
    ) -> Result<Trial, Setback> {
        let (stream, device) = (&self.stream, self.stream.device());
        foreseen.redirect(&mut recording.steps);
        let checks = self.field.checks.iter().filter(|_| way != Way::Timed);
        let outputs: Vec<_> = checks.map(|it| foreseen.view(&it.output)).collect();

        let own = recording.allocated.iter().filter_map(View::region);
        let own: FxHashSet<u64> = own.map(|region| region.buffer.serial).collect();
        let accesses = recording.steps.iter().flat_map(|step| &step.accesses);
        let mut accesses: Vec<_> = accesses.copied().collect();
        accesses.retain(|access| !own.contains(&access.region.buffer.serial));
        for output in &outputs {
            accesses.extend(output.region_on(device)?.map(Region::written));
        }
        let regions = at_stake(accesses);

        let refusal = |has_copies: bool| {
            move |cause: Error| match has_copies && is_lack_of_memory(&cause) {
                // Its buffers may well fit once the copies are gone.
                true => Setback::NoRoom(cause),
                false => Setback::Refused(cause),
            }
        };
        let has_foreseen = !foreseen.is_empty();
        recording.rehearse(stream).map_err(refusal(has_foreseen))?;
        if way != Way::CheckedInPlace {
            let shadow = Shadow::of(stream, &regions)?;
            shadow.redirect(&mut recording.steps);
            recording.rehearse(stream)?;
            let outputs: Vec<_> = outputs.iter().map(|it| shadow.view(it)).collect();
            return self.measure(
                recording,
                &outputs,
                refusal(has_foreseen || !shadow.is_empty()),
            );
        }
        let buffers = regions.iter().map(|region| region.buffer.serial);
        device.loans.take_over(buffers.collect(), || {
            let saved = Saved::of(stream, &regions).map_err(Setback::NoRoom)?;
            let trial = (saved.zero_unwritten(stream).map_err(Setback::from))
                .and_then(|()| self.measure(recording, &outputs, refusal(has_foreseen)));
            saved.restore(stream).map_err(Setback::Fatal)?;
            trial
        })
    }

    fn measure(
        &self,
        recording: &Recording,
        outputs: &[View],
        refusal: impl FnOnce(Error) -> Setback,
    ) -> Result<Trial, Setback> {
        let (stream, device) = (&self.stream, self.stream.device());
        if !device.may_wait() {
            self.started.set(Some(
                unattended::start(stream, recording, outputs).map_err(refusal)?,
            ));
            return Err(Setback::Refused(super::AWAITED));
        }
        let start = stream.start_profile();
        let queued = recording.queue(stream);
        let profile = stream.end_profile(start);
        let synced = stream.sync();
        // Its buffers may not fit on the device together.
        queued.map_err(refusal)?;
        synced.map_err(Setback::Failed)?;
        // Work on spoiled inputs reports no failure, and its time means nothing.
        for step in &recording.steps {
            (device.channel.call(|server| server.check_outputs(step))).map_err(Setback::Failed)?;
        }
        let read = |output: &View| stream.read(&Buffer::<u8>::of_bytes(output.clone()));
        Ok(Trial {
            time: (profile.ok().map(|it| it.duration)).filter(|time| !time.is_zero()),
            outputs: outputs.iter().map(read).collect::<Result<_>>()?,
        })
    }
}

/// Nobody expects a graph to look at its inputs before it is replayed.
pub(super) fn blame_inputs(field: &Field<'_>, cause: Error) -> Error {
    if !recording::suspend(|outer| outer.is_some_and(Recording::may_repeat)) {
        return cause;
    }
    Error::Invalid(format!(
        "tuner `{}` times its candidates on what the graph's inputs hold now, so fill those before \
         `record`: {cause}",
        field.name
    ))
}

/// Runs what has been recorded around the caller so far, on copies, since that makes its inputs.
fn foresee(stream: &Client, innermost: Option<&Recording>) -> Result<Shadow> {
    let chain = innermost.into_iter().flat_map(Recording::chain);
    let chain: Vec<_> = chain.filter(|it| it.is_for(stream.device())).collect();
    let mut steps: Vec<_> = (chain.iter().rev())
        .flat_map(|recording| recording.steps.iter().cloned())
        .collect();
    let written: FxHashSet<_> = (recording::written(&steps).map(|it| it.buffer.serial)).collect();
    // A candidate may use any part of such a buffer.
    let whole = (chain.iter().flat_map(|it| &it.holds)).filter_map(|hold| {
        let buffer = hold.buffer().filter(|it| written.contains(&it.serial))?;
        let bytes = Bytes::new(0, hold.bytes());
        (hold.bytes() > 0).then(|| Region { buffer, bytes }.written())
    });
    let shadow = Shadow::of(stream, &at_stake(whole.collect()))?;
    shadow.redirect(&mut steps);
    stream.run_steps(&steps)?;
    if stream.device().may_wait() {
        stream.sync()?;
    }
    Ok(shadow)
}
