//! Times candidates in rounds, and drops those that fall behind.
//!
//! Taking turns spreads the machine's changes of mood over all of them. A candidate's time is its
//! shortest, since noise only ever adds.

use std::time::Duration;

use web_time::Instant;

use super::check::Agreement;
use super::results::{Outcome, Reason, Standing};
use super::trial::{Setback, Track, Trial, blame_inputs};
use super::{Field, Work};
use crate::{Error, Result};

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

/// Fills in the outcomes, and says who agreed and whether there was memory for every trial. At least
/// one candidate may work, or else the error says why the first does not.
pub(super) fn hold(
    field: &Field<'_>,
    standings: &mut [Standing],
    work: &mut Work<'_>,
) -> Result<(Agreement, bool)> {
    let (mut running, mut first_error) = (Vec::from_iter(0..standings.len()), None);
    let track = Track::open(field, &running, work)?;
    let started = Instant::now();
    let (mut agreement, mut had_room) = (Agreement::default(), true);
    for round in 1..=MAX_ROUNDS {
        for index in std::mem::take(&mut running) {
            let outcome = &mut standings[index].outcome;
            let trial = match round {
                1 => track.check(index, work),
                _ => track.time(index, work),
            };
            let (cause, excuse): (_, fn(_) -> _) = match trial {
                Ok(Trial { time, outputs }) => {
                    *outcome = match (time, &*outcome) {
                        (Some(time), &Outcome::Timed(best)) => Outcome::Timed(time.min(best)),
                        (Some(time), _) => Outcome::Timed(time),
                        (None, &Outcome::Timed(best)) => Outcome::Timed(best),
                        (None, _) => Outcome::Untimed,
                    };
                    if round == 1 {
                        agreement.add(field, index, outputs)?;
                    }
                    running.push(index);
                    continue;
                }
                Err(Setback::NoRoom(_)) => {
                    had_room = false;
                    continue;
                }
                Err(Setback::Fatal(cause)) => return Err(cause),
                Err(Setback::Refused(cause)) => {
                    // A compile that lacked memory, a thread or a mapping says nothing of the candidate.
                    had_room &= !matches!(cause, Error::OutOfHostMemory { .. } | Error::Device(_));
                    (cause, Outcome::Refused)
                }
                Err(Setback::Failed(cause)) => (cause, Outcome::Failed),
            };
            *outcome = excuse(Reason::of(&cause));
            let cause = match outcome {
                Outcome::Failed(_) => blame_inputs(field, cause),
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
    match first_error {
        Some(cause) if !standings.iter().any(works) => Err(cause),
        _ => Ok((agreement, had_room)),
    }
}

pub(super) fn works(standing: &Standing) -> bool {
    matches!(standing.outcome, Outcome::Timed(_) | Outcome::Untimed)
}
