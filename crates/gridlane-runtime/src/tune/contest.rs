//! Times candidates in rounds, and drops those that fall behind.
//!
//! Taking turns spreads the machine's changes of mood over all of them. A candidate's time is its
//! shortest, since noise only ever adds.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::results::{Outcome, Reason, Standing};
use super::shadow::Shadow;
use super::{Field, Work};
use crate::backend::Waiting;
use crate::buffer::View;
use crate::graph::recorder::{self, Purpose, Recording};
use crate::server::{Bytes, Region};
use crate::{Buffer, Client, Element, Error, Result};

const MAX_ROUNDS: usize = 15;
/// After two rounds, no further one starts once tuning has taken this long.
const PATIENCE: Duration = Duration::from_millis(500);

/// Whether a candidate has fallen too far behind after so many rounds. The first is cold, so it
/// ends only those that are hopeless and costly.
fn is_out(rounds: usize, time: Duration, best: Duration) -> bool {
    let ratio = time.as_secs_f64() / best.as_secs_f64();
    match rounds {
        1 => ratio > 8.0 && time > Duration::from_millis(50),
        2 => ratio > 4.0,
        3..6 => ratio > 2.0,
        _ => ratio > 1.25,
    }
}

/// Finds the first element on which two outputs disagree.
type Compare<'a> = dyn Fn(&[u8], &[u8]) -> Option<usize> + 'a;

pub(super) struct Check<'a> {
    output: View,
    compare: Box<Compare<'a>>,
}

impl<'a> Check<'a> {
    pub(super) fn new<T: Element>(output: &Buffer<T>, agree: impl Fn(T, T) -> bool + 'a) -> Self {
        // SAFETY: each chunk has the size of an element, and any bytes are one.
        let element = |bytes: &[u8]| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() };
        let size = size_of::<T>().max(1);
        let compare = move |a: &[u8], b: &[u8]| {
            let mut pairs = a.chunks_exact(size).zip(b.chunks_exact(size));
            pairs.position(|(a, b)| !agree(element(a), element(b)))
        };
        Self {
            output: output.view.clone(),
            compare: Box::new(compare),
        }
    }
}

/// Why a trial gave no time.
enum Setback {
    Refused(Error),
    Failed(Error),
    /// There is no memory for the copies beside the candidate's own buffers.
    NoRoom,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        match error {
            Error::OutOfMemory { .. } | Error::OutOfHostMemory { .. } => Self::NoRoom,
            error => Self::Failed(error),
        }
    }
}

struct Trial {
    time: Option<Duration>,
    /// What it left in each checked buffer.
    outputs: Vec<Vec<u8>>,
}

pub(super) struct Contest<'a> {
    field: &'a Field<'a>,
    /// A stream of its own keeps trials and their failures away from the caller's work.
    stream: Client,
    /// What the buffers will hold once the recordings around the caller have run this far.
    foreseen: Shadow,
}

impl<'a> Contest<'a> {
    /// Fills in the outcomes, and says whether there was memory for every trial. At least one
    /// candidate may work, or else the error says why the first does not.
    pub(super) fn hold(
        field: &'a Field<'a>,
        standings: &mut [Standing],
        work: &mut Work<'_>,
    ) -> Result<bool> {
        let client = field.client;
        let channel = &client.device().channel;
        let queued = channel.call(|server| server.flush(client.stream_id().queue));
        channel.wait(queued, Waiting::MayWork)?;
        let stream = client.stream();
        let foreseen =
            match recorder::suspend(|outer| foresee(&stream, outer)).map_err(Setback::from) {
                Ok(foreseen) => foreseen,
                Err(Setback::NoRoom) => return Ok(false),
                Err(Setback::Failed(cause) | Setback::Refused(cause)) => {
                    return Err(blame_inputs(field, cause));
                }
            };
        let contest = Self {
            field,
            stream,
            foreseen,
        };
        contest.rounds(standings, work)
    }

    fn rounds(&self, standings: &mut [Standing], work: &mut Work<'_>) -> Result<bool> {
        let started = Instant::now();
        let (mut running, mut first_error) = (Vec::from_iter(0..standings.len()), None);
        let (mut reference, mut had_room) = (None, true);
        for round in 1..=MAX_ROUNDS {
            for index in std::mem::take(&mut running) {
                let outcome = &mut standings[index].outcome;
                let (cause, excuse): (_, fn(_) -> _) = match self.trial(index, round == 1, work) {
                    Ok(Trial { time, outputs }) => {
                        *outcome = match (time, &*outcome) {
                            (Some(time), &Outcome::Timed(best)) => Outcome::Timed(time.min(best)),
                            (Some(time), _) => Outcome::Timed(time),
                            (None, &Outcome::Timed(best)) => Outcome::Timed(best),
                            (None, _) => Outcome::Untimed,
                        };
                        match &reference {
                            None => reference = Some((index, outputs)),
                            Some(reference) => self.compare(reference, index, &outputs)?,
                        }
                        running.push(index);
                        continue;
                    }
                    Err(Setback::NoRoom) => {
                        had_room = false;
                        continue;
                    }
                    Err(Setback::Refused(cause)) => (cause, Outcome::Refused),
                    Err(Setback::Failed(cause)) => (cause, Outcome::Failed),
                };
                *outcome = excuse(Reason::of(&cause));
                let cause = match outcome {
                    Outcome::Failed(_) => blame_inputs(self.field, cause),
                    _ => cause,
                };
                first_error.get_or_insert(cause);
            }
            let time = |index: &usize| match standings[*index].outcome {
                Outcome::Timed(time) => Some(time),
                _ => None,
            };
            let best = running.iter().filter_map(time).min();
            running.retain(|index| match time(index).zip(best) {
                Some((time, best)) => !is_out(round, time, best),
                None => round < 3,
            });
            if running.len() < 2 || (round >= 2 && started.elapsed() > PATIENCE) {
                break;
            }
        }
        let works = |it: &Standing| matches!(it.outcome, Outcome::Timed(_) | Outcome::Untimed);
        match first_error {
            Some(cause) if !standings.iter().any(works) => Err(cause),
            _ => Ok(had_room),
        }
    }

    /// Runs a candidate once, on fresh copies of what it writes.
    fn trial(&self, index: usize, checked: bool, work: &mut Work<'_>) -> Result<Trial, Setback> {
        let (outcome, mut recording) = self.field.record(Purpose::Candidate, index, false, work);
        let trial = outcome
            .map_err(Setback::Refused)
            .and_then(|()| recorder::suspend(|_| self.run(&mut recording, checked)));
        recording.discard();
        trial.map_err(|setback| match setback {
            // Its buffers may well fit once the copies are gone.
            Setback::Refused(Error::OutOfMemory { .. }) if !self.foreseen.is_empty() => {
                Setback::NoRoom
            }
            setback => setback,
        })
    }

    fn run(&self, recording: &mut Recording, checked: bool) -> Result<Trial, Setback> {
        let (stream, device) = (&self.stream, self.stream.device());
        self.foreseen.redirect(&mut recording.steps);
        let checks = self.field.checks.iter().filter(|_| checked);
        let outputs: Vec<_> = checks.map(|it| self.foreseen.view(&it.output)).collect();

        let own = recording.allocated.iter().filter_map(View::region);
        let own: FxHashSet<u64> = own.map(|region| region.buffer.serial).collect();
        let accesses = recording.steps.iter().flat_map(|step| &step.accesses);
        let mut accesses: Vec<_> = accesses.copied().collect();
        accesses.retain(|access| !own.contains(&access.region.buffer.serial));
        for output in &outputs {
            accesses.extend(output.region_on(device)?.map(Region::written));
        }

        recording.rehearse(stream).map_err(Setback::Refused)?;
        let stopwatch = device.choices.stopwatch.lock();
        let shadow = Shadow::of(stream, accesses)?;
        shadow.redirect(&mut recording.steps);
        recording.rehearse(stream)?;
        let start = stream.start_profile();
        let queued = recording.queue(stream);
        let profile = stream.end_profile(start);
        let synced = stream.sync();
        drop(stopwatch);
        // Its buffers may not fit on the device together.
        queued.map_err(Setback::Refused)?;
        synced.map_err(Setback::Failed)?;
        // Work on spoiled inputs reports no failure, and its time means nothing.
        for region in recorder::written(&recording.steps) {
            (device.channel.call(|server| server.lend(region))).map_err(Setback::Failed)?;
        }
        let read = |output| stream.read(&Buffer::<u8>::of_bytes(shadow.view(output)));
        Ok(Trial {
            time: (profile.ok().map(|it| it.duration)).filter(|time| !time.is_zero()),
            outputs: outputs.iter().map(read).collect::<Result<_>>()?,
        })
    }

    fn compare(
        &self,
        (first, expected): &(usize, Vec<Vec<u8>>),
        second: usize,
        found: &[Vec<u8>],
    ) -> Result<()> {
        let checks = self.field.checks.iter().zip(expected.iter().zip(found));
        for (number, (check, (expected, found))) in checks.enumerate() {
            if let Some(element) = (check.compare)(expected, found) {
                let [first, second] = [*first, second].map(self.field.candidate_name);
                return Err(Error::Invalid(format!(
                    "candidates `{first}` and `{second}` of tuner `{}` disagree on element \
                     {element} of checked buffer {number}; one is wrong, or the check too strict",
                    self.field.name
                )));
            }
        }
        Ok(())
    }
}

/// Nobody expects a graph to look at its inputs before it is replayed.
fn blame_inputs(field: &Field<'_>, cause: Error) -> Error {
    if !recorder::suspend(|outer| outer.is_some_and(Recording::may_repeat)) {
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
    let written: FxHashSet<_> = (recorder::written(&steps).map(|it| it.buffer.serial)).collect();
    // A candidate may use any part of such a buffer.
    let whole = (chain.iter().flat_map(|it| &it.holds)).filter_map(|hold| {
        let buffer = hold.buffer().filter(|it| written.contains(&it.serial))?;
        let bytes = Bytes::new(0, hold.bytes());
        (hold.bytes() > 0).then(|| Region { buffer, bytes }.written())
    });
    let shadow = Shadow::of(stream, whole.collect())?;
    shadow.redirect(&mut steps);
    recorder::run_steps(stream, &steps)?;
    stream.sync()?;
    Ok(shadow)
}
