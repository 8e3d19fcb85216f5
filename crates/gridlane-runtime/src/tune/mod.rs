//! Picks the fastest of several ways to do one thing, and remembers the choice.
//!
//! A candidate's work is always recorded before any of it is queued. That is what tells its code,
//! lets it be timed on copies of what it writes, and makes a refusal leave no trace.

mod contest;
mod results;
mod shadow;
mod table;

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use contest::{Check, Contest};
use results::{Outcome, Reason, Results, Standing};
use serde::Serialize;
pub(crate) use table::Choices;

use crate::device::Entry;
use crate::digest::Digest;
use crate::graph::compile_together;
use crate::graph::recorder::{self, Purpose, Recording};
use crate::json::{self, Quoted};
use crate::{Buffer, Client, Element, Error, Result};

const MAX_CANDIDATES: usize = 1024;
const MAX_KEY_BYTES: usize = 4096;

/// Rounds a size up to a power of two, so that similar sizes share an autotune key. 0 stays 0.
pub const fn bucket(size: usize) -> usize {
    match size.checked_next_power_of_two() {
        _ if size == 0 => 0,
        Some(power) => power,
        None => usize::MAX,
    }
}

/// Runs whichever of several candidates is fastest on a device.
///
/// A candidate is a value, such as a tile size or a variant of an enum, and its `Debug` text is its
/// name. A tuner holds no state and costs nothing to make: the device remembers the results.
pub struct Tuner<'a, C> {
    name: &'a str,
    candidates: &'a [C],
    checks: Vec<Check<'a>>,
}

impl<'a, C: fmt::Debug + Hash> Tuner<'a, C> {
    /// A tuner of 1 to 1,024 candidates. Put the safest first: where nothing can be timed, they are
    /// tried in this order. `name` keeps its keys apart from those of other tuners.
    pub fn new(name: &'a str, candidates: &'a [C]) -> Self {
        Self {
            name,
            candidates,
            checks: Vec::new(),
        }
    }

    /// Makes tuning fail unless each element that a candidate leaves in `output` agrees with the
    /// one that the first working candidate leaves there.
    #[must_use]
    pub fn with_check<T: Element>(
        mut self,
        output: &Buffer<T>,
        agree: impl Fn(T, T) -> bool + 'a,
    ) -> Self {
        self.checks.push(Check::new(output, agree));
        self
    }

    /// Queues the work of the best candidate for `key`, exactly once, and gives what `work`
    /// returned for it.
    ///
    /// `work` queues one candidate's launches and copies. It may allocate and use other tuners,
    /// but cannot read or wait. It is called many times, so it should change nothing on the host.
    /// By returning an error it refuses the input: none of its work runs, and the next best is
    /// tried. `key` holds all that decides which is fastest, such as element types and
    /// [`bucket`]s of sizes.
    ///
    /// The first call for a key waits while the candidates are timed, on copies of the buffers
    /// that they write, unless an earlier process has left a result for the same code.
    pub fn run<R>(
        &self,
        client: &Client,
        key: impl Serialize,
        mut work: impl FnMut(&C) -> Result<R>,
    ) -> Result<R> {
        let field = Field {
            client,
            name: self.name,
            count: self.candidates.len(),
            candidate_name: &|index| format!("{:?}", self.candidates[index]),
            checks: &self.checks,
        };
        let mut id = Digest::default();
        (self.name, self.candidates, self.checks.len()).hash(&mut id);
        json::write(&mut id, &key).map_err(|error| field.bad_key(&error))?;
        let key_text = || {
            let mut text = String::new();
            json::write(&mut text, &key).map_err(|error| field.bad_key(&error))?;
            match text.len() {
                ..=MAX_KEY_BYTES => Ok(text),
                _ => Err(field.bad_key(&format!("it is longer than {MAX_KEY_BYTES} bytes"))),
            }
        };

        let mut result = None;
        field.run(id.value(), &key_text, &mut |index, keep| {
            let returned = work(&self.candidates[index])?;
            result = keep.then_some(returned);
            Ok(())
        })?;
        Ok(result.expect("the candidate that ran has left its result"))
    }
}

impl<C: fmt::Debug> fmt::Debug for Tuner<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tuner")
            .field("name", &self.name)
            .field("candidates", &self.candidates)
            .finish_non_exhaustive()
    }
}

/// Calls the user's closure for one candidate. The flag says whether to keep what it returns.
type Work<'a> = dyn FnMut(usize, bool) -> Result<()> + 'a;

/// A tuner without its types.
struct Field<'a> {
    client: &'a Client,
    name: &'a str,
    count: usize,
    candidate_name: &'a dyn Fn(usize) -> String,
    checks: &'a [Check<'a>],
}

impl Field<'_> {
    fn bad_key(&self, error: &dyn fmt::Display) -> Error {
        let name = self.name;
        Error::Invalid(format!(
            "the key of tuner `{name}` cannot be stored: {error}"
        ))
    }

    fn run(&self, id: u128, key: &dyn Fn() -> Result<String>, work: &mut Work<'_>) -> Result<()> {
        if !(1..=MAX_CANDIDATES).contains(&self.count) {
            return Err(Error::Invalid(format!(
                "tuner `{}` has {} candidates, and takes from 1 to {MAX_CANDIDATES}",
                self.name, self.count
            )));
        }
        let purpose = recorder::purpose();
        if purpose == Some(Purpose::Survey) {
            // An outer candidate's code must not depend on what has been tuned so far.
            return self.trace_all(work);
        }
        let choice = self.client.device().choices.get(id);
        if purpose == Some(Purpose::Warm) {
            let known = match choice.order() {
                Some(order) => Some(order.to_vec()),
                None => self.look_up(&key()?, work).2,
            };
            return match known {
                Some(order) => first_to_accept(&order, |index| work(index, true)),
                None => self.trace_all(work),
            };
        }
        let in_given_order;
        let order = match choice.decide(|| self.decide(&key()?, work)) {
            Some(order) => order.inspect_err(|cause| self.refuse_outputs(cause, work))?,
            None => {
                in_given_order = Vec::from_iter(0..self.count);
                &in_given_order
            }
        };
        let mut accepted = None;
        first_to_accept(order, |index| {
            let (outcome, recording) = self.record(Purpose::Candidate, index, true, work);
            let outcome = outcome.and_then(|()| recording.rehearse(self.client));
            outcome.inspect_err(|_| recording.discard())?;
            accepted = Some(recording);
            Ok(())
        })?;
        accepted.map_or(Ok(()), |mut recording| recording.run(self.client))
    }

    fn record(
        &self,
        purpose: Purpose,
        index: usize,
        keep: bool,
        work: &mut Work<'_>,
    ) -> (Result<()>, Box<Recording>) {
        recorder::record(self.client.device(), purpose, || work(index, keep))
    }

    /// Inside a recording that only traces: shows it the kernels of every candidate.
    fn trace_all(&self, work: &mut Work<'_>) -> Result<()> {
        let mut outcomes: Vec<_> = (0..self.count).map(|index| work(index, true)).collect();
        if outcomes.iter().any(Result::is_ok) {
            return Ok(());
        }
        outcomes.swap_remove(0)
    }

    /// Traces each candidate, and looks for a result about the same code.
    fn look_up(&self, key: &str, work: &mut Work<'_>) -> (Results, Survey, Option<Vec<usize>>) {
        let mut survey = Survey::default();
        for index in 0..self.count {
            let (outcome, mut recording) = self.record(Purpose::Survey, index, false, work);
            recording.discard();
            survey.standings.push(Standing {
                name: (self.candidate_name)(index),
                code: outcome.is_ok().then(|| Digest::of(&recording.codes)),
                outcome: match outcome {
                    Ok(()) => Outcome::Untimed,
                    Err(cause) => Outcome::Refused(Reason::of(&cause)),
                },
            });
            survey.kernels.append(&mut recording.kernels);
        }
        let results = Results::new(self.client, self.name, key, self.checks.len());
        let stored = results.find(&survey.standings);
        (results, survey, stored.as_deref().map(results::order))
    }

    /// The order in which to try the candidates.
    fn decide(&self, key: &str, work: &mut Work<'_>) -> Result<Vec<usize>> {
        let device = self.client.device();
        let mut in_given_order = Vec::from_iter(0..self.count);
        if self.count == 1 {
            return Ok(in_given_order);
        }
        let (results, mut survey, stored) = self.look_up(key, work);
        if let Some(order) = stored {
            device.counters.keys_loaded.bump();
            return Ok(order);
        }
        if !device.settings.autotune {
            return Ok(in_given_order);
        }
        let _span = tracing::info_span!("tune", tuner = self.name, key).entered();
        let start = Instant::now();
        // A kernel that does not compile is its candidate's refusal.
        let _ = compile_together(device, survey.kernels);
        let standings = &mut survey.standings;
        let had_room = Contest::hold(self, standings, work)?;
        let order = results::order(standings);
        let winner = &standings[order[0]];
        if let Outcome::Timed(time) = winner.outcome {
            tracing::info!(winner = winner.name, ?time, "tuned");
            // A later process may have the memory to time them all.
            if had_room {
                results.store(standings);
            }
        } else if !had_room {
            tracing::debug!("there is no memory to tune in");
            in_given_order.retain(|&index| !matches!(standings[index].outcome, Outcome::Failed(_)));
            return Ok(in_given_order);
        }
        device.counters.keys_tuned.bump();
        let winner = Quoted(&winner.name);
        let details = format_args!(r#"{{"key":{key},"winner":{winner}}}"#);
        (device.profiler).host_work(("tune", self.name), start, details);
        Ok(order)
    }

    /// Sees to it that an output which now stays unwritten cannot be read as if it were a result.
    fn refuse_outputs(&self, cause: &Error, work: &mut Work<'_>) {
        for index in 0..self.count {
            let (_, recording) = self.record(Purpose::Candidate, index, false, work);
            let written = recorder::written(&recording.steps);
            recorder::refuse(self.client.device(), written, cause);
        }
    }
}

#[derive(Default)]
struct Survey {
    standings: Vec<Standing>,
    kernels: Vec<Arc<Entry>>,
}

/// If every candidate refuses, the error is that of the first.
fn first_to_accept(order: &[usize], mut attempt: impl FnMut(usize) -> Result<()>) -> Result<()> {
    let mut first_refusal = None;
    for &index in order {
        match attempt(index) {
            Ok(()) => return Ok(()),
            Err(cause) => first_refusal.get_or_insert(cause),
        };
    }
    Err(first_refusal.expect("an order has a candidate"))
}
