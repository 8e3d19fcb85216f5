//! Picks the fastest of several ways to do one thing, and remembers the choice.
//!
//! A candidate's work is always recorded before any of it is queued. That is what tells its code,
//! lets it be timed on copies of what it writes, and makes a refusal leave no trace.

mod check;
mod contest;
mod key;
mod results;
mod saved;
mod shadow;
mod table;
mod trial;
mod turns;
mod unattended;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::hash::Hash;

use web_time::Instant;

use check::Check;
use results::{Outcome, Reason, Results, Standing};
use serde::Serialize;
use table::{Choice, Choices, Rank};

use crate::client::all_settled;
use crate::device::recording::{self, Help, Purpose, Recording, Traced};
use crate::digest::Digest;
use crate::graph::compile_together;
use crate::json::quoted;
use crate::server::{BufferId, Server};
use crate::{Buffer, Client, Element, Error, Result};

const MAX_CANDIDATES: usize = 1024;
const MAX_KEY_BYTES: usize = 4096;
/// The trials are on their way, on a device that nobody may wait for.
const AWAITED: Error = Error::would_block("Tuner::run", "`run_async`, or leave out `with_check`");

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
    ///
    /// No candidate runs until it has agreed with another, unless it alone takes the input. That
    /// holds with autotune off too. If there is no memory to compare any two, `run` fails.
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
    /// but cannot read, wait, or have other threads queue work for it. It is called many times, so it
    /// should change nothing on the host.
    /// By returning an error it refuses the input: none of its work runs, and the next best is
    /// tried. `key` holds all that decides which is fastest, such as element types and
    /// [`bucket`]s of sizes.
    ///
    /// The first call for a key waits while the candidates are timed, on copies of the buffers
    /// that they write, unless an earlier process has left a result for the same code. In a browser no call
    /// waits: the candidates are tried in their order until the times are in. A tuner with checks fails until then.
    pub fn run<R>(
        &self,
        client: &Client,
        key: impl Serialize,
        mut work: impl FnMut(&C) -> Result<R>,
    ) -> Result<R> {
        let bad_key = |error: &dyn fmt::Display| {
            let name = self.name;
            Error::Invalid(format!(
                "the key of tuner `{name}` cannot be stored: {error}"
            ))
        };
        let mut id = Digest::default();
        (self.name, self.candidates, self.checks.len()).hash(&mut id);
        key::describe(&key, &mut |event| event.hash(&mut id)).map_err(|error| bad_key(&error))?;
        let field = Field {
            client,
            name: self.name,
            count: self.candidates.len(),
            candidate_name: &|index| format!("{:?}", self.candidates[index]),
            checks: &self.checks,
            choice: &client.device().attached::<Choices>().get(id.value()),
            was_helped: Cell::new(false),
            excused: RefCell::default(),
        };
        let key_text = || {
            let text = key::text(&key).map_err(|error| bad_key(&error))?;
            match text.len() {
                ..=MAX_KEY_BYTES => Ok(text),
                _ => Err(bad_key(&format!("it is longer than {MAX_KEY_BYTES} bytes"))),
            }
        };

        let mut result = None;
        field.run(&key_text, &mut |index, keep| {
            let returned = work(&self.candidates[index])?;
            result = keep.then_some(returned);
            Ok(())
        })?;
        Ok(result.expect("the candidate that ran has left its result"))
    }

    /// As [`run`](Self::run), but in a browser a tuner with checks waits for its trials.
    pub async fn run_async<R>(
        &self,
        client: &Client,
        key: impl Serialize,
        mut work: impl FnMut(&C) -> Result<R>,
    ) -> Result<R> {
        loop {
            match self.run(client, &key, &mut work) {
                Err(Error::WouldBlock {
                    call: "Tuner::run", ..
                }) => {
                    let device = client.device();
                    all_settled(device, device.channel.call(Server::flush_all)).await?;
                }
                outcome => return outcome,
            }
        }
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
    choice: &'a Choice,
    /// Set once other threads have worked for the closure. To call it again would repeat their work.
    was_helped: Cell<bool>,
    /// The buffers that other threads wrote while earlier calls stood still.
    excused: RefCell<Vec<BufferId>>,
}

impl Field<'_> {
    fn run(&self, key: &dyn Fn() -> Result<String>, work: &mut Work<'_>) -> Result<()> {
        if !(1..=MAX_CANDIDATES).contains(&self.count) {
            return Err(Error::Invalid(format!(
                "tuner `{}` has {} candidates, and takes from 1 to {MAX_CANDIDATES}",
                self.name, self.count
            )));
        }
        let purpose = recording::purpose();
        if purpose == Some(Purpose::Survey) {
            // An outer candidate's code must not depend on what has been tuned so far.
            return self.trace_all(work);
        }
        let choice = self.choice;
        if purpose == Some(Purpose::Warm) {
            let stored;
            let known = match choice.order() {
                Some(order) => Some(order),
                None => {
                    stored = self.look_up(&key()?, work)?.2;
                    stored.as_deref()
                }
            };
            return match known {
                Some(order) => first_to_accept(order, |rank| work(rank.index, true)),
                None => self.trace_all(work),
            };
        }
        let in_given_order;
        let order = match choice.decide(|| self.decide(&key()?, work)) {
            Some(Ok(order)) => order,
            Some(Err(cause))
                if !matches!(cause, Error::WouldBlock { .. }) || !self.checks.is_empty() =>
            {
                self.refuse_outputs(&cause, work);
                return Err(cause);
            }
            _ => {
                in_given_order = Rank::all(0..self.count, |_| false);
                &in_given_order
            }
        };
        self.run_best(order, work)
    }

    /// Queues the work of the first candidate that accepts this input, and has passed the checks.
    fn run_best(&self, order: &[Rank], work: &mut Work<'_>) -> Result<()> {
        let (mut refusals, mut first_refusal) = (None, None);
        for (place, rank) in order.iter().enumerate() {
            if !self.checks.is_empty()
                && order.len() > 1
                && !rank.has_agreed()
                && refusals.is_none()
            {
                let checked = self.check_now(order, work);
                refusals = Some(checked.inspect_err(|cause| self.refuse_outputs(cause, work))?);
            }
            if let Some(cause) = refusals.as_mut().and_then(|it| it[rank.index].take()) {
                first_refusal.get_or_insert(cause);
                continue;
            }
            let has_fallback = place + 1 < order.len();
            let purpose = Purpose::Candidate { has_fallback };
            let (outcome, mut recording) = self.record(purpose, rank.index, true, work);
            let Err(cause) = outcome.and_then(|()| recording.rehearse(self.client)) else {
                return recording.run(self.client);
            };
            recording.discard();
            self.was_alone()?;
            first_refusal.get_or_insert(cause);
        }
        Err(first_refusal.expect("an order has a candidate"))
    }

    fn was_alone(&self) -> Result<()> {
        match self.was_helped.get() {
            true => Err(recording::helped()),
            false => Ok(()),
        }
    }

    fn record(
        &self,
        purpose: Purpose,
        index: usize,
        keep: bool,
        work: &mut Work<'_>,
    ) -> (Result<()>, Box<Recording>) {
        let excused = &mut *self.excused.borrow_mut();
        let mut call = |purpose, keep, excused: &mut _| {
            let call = || self.was_alone().and_then(|()| work(index, keep));
            let (outcome, recording) = recording::record(
                self.client.device(),
                self.client.stream_id(),
                purpose,
                excused,
                call,
            );
            (self.was_helped).update(|was| was || recording.help != Help::None);
            (outcome, recording)
        };
        let known = excused.len();
        let (outcome, recording) = call(purpose, keep, excused);
        if excused.len() == known || matches!(purpose, Purpose::Candidate { .. }) {
            return (outcome, recording);
        }
        // A thread that only seemed to be at work of its own does the same again.
        call(Purpose::Survey, false, excused).1.discard();
        (self.was_alone().and(outcome), recording)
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
    fn look_up(
        &self,
        key: &str,
        work: &mut Work<'_>,
    ) -> Result<(Results, Survey, Option<Vec<Rank>>)> {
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
        self.was_alone()?;
        let results = Results::new(self.client, self.name, key, self.checks.len());
        let stored = results.find(&survey.standings);
        // A result is stored only if all the candidates that worked were compared.
        let order = stored.map(|stored| {
            let were_several = stored.iter().filter(|it| contest::works(it)).count() > 1;
            let has_agreed = |index| were_several && contest::works(&stored[index]);
            Rank::all(results::order(&stored), has_agreed)
        });
        Ok((results, survey, order))
    }

    /// The order in which to try the candidates.
    fn decide(&self, key: &str, work: &mut Work<'_>) -> Result<Vec<Rank>> {
        let device = self.client.device();
        let in_given_order = || Ok(Rank::all(0..self.count, |_| false));
        if self.count == 1 {
            return in_given_order();
        }
        if unattended::are_awaited(&self.choice.findings.lock()) {
            return Err(AWAITED);
        }
        let (results, mut survey, stored) = self.look_up(key, work)?;
        if let Some(order) = stored {
            device.counters.keys_loaded.bump();
            return Ok(order);
        }
        if !device.settings.autotune {
            return in_given_order();
        }
        let _span = tracing::info_span!("tune", tuner = self.name, key).entered();
        let start = Instant::now();
        // A kernel that does not compile is its candidate's refusal.
        let _ = compile_together(device, survey.kernels, Purpose::Survey);
        let standings = &mut survey.standings;
        let (agreement, had_room) = contest::hold(self, standings, work)?;
        let has_agreed = |index| agreement.vouches_for(index);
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
            let may_run = |index: &usize| order.contains(index);
            return Ok(Rank::all((0..self.count).filter(may_run), has_agreed));
        }
        device.counters.keys_tuned.bump();
        let winner = quoted(&winner.name);
        let details = format_args!(r#"{{"key":{key},"winner":{winner}}}"#);
        (device.timeline).host_work(("tune", self.name), start, details);
        Ok(Rank::all(order, has_agreed))
    }

    /// Sees to it that an output which now stays unwritten cannot be read as if it were a result.
    fn refuse_outputs(&self, cause: &Error, work: &mut Work<'_>) {
        for index in 0..self.count {
            let (_, recording) = self.record(Purpose::Trial, index, false, work);
            let written = recording::written(&recording.steps);
            recording::refuse(self.client.device(), written, cause);
        }
    }
}

#[derive(Default)]
struct Survey {
    standings: Vec<Standing>,
    kernels: Vec<Traced>,
}

/// If every candidate refuses, the error is that of the first.
fn first_to_accept(order: &[Rank], mut attempt: impl FnMut(&Rank) -> Result<()>) -> Result<()> {
    let mut first_refusal = None;
    for rank in order {
        match attempt(rank) {
            Ok(()) => return Ok(()),
            Err(cause) => first_refusal.get_or_insert(cause),
        };
    }
    Err(first_refusal.expect("an order has a candidate"))
}
