//! One result as JSON, in version 1 of the format.

use std::fmt::Write as _;
use std::time::Duration;

use super::{Outcome, Reason, Standing};
use crate::digest::Digest;
use crate::json::{self, Event, field};

const VERSION: u64 = 1;

/// What a result is about.
#[derive(PartialEq)]
pub(super) struct Subject {
    pub(super) tuner: String,
    /// As [`json::write`] spells it.
    pub(super) key: String,
    pub(super) device: String,
    pub(super) checks: usize,
}

impl Subject {
    /// Those of a stored result, if it is about this.
    pub(super) fn standings_in(&self, record: &[Event<'_>]) -> Option<Vec<Standing>> {
        let (subject, standings) = read(record)?;
        (subject == *self).then_some(standings)
    }

    pub(super) fn line(&self, standings: &[Standing]) -> String {
        let name = |name: &'static str| Event::ObjectKey(name.into());
        let number = |number: u128| Event::Number(number.to_string().into());
        let hex = |digest: u128| Event::String(format!("{digest:032x}").into());
        let mut events = vec![Event::StartObject, name("version"), number(VERSION.into())];
        events.extend([
            name("tuner"),
            Event::String((&self.tuner).into()),
            name("key"),
        ]);
        events.extend(json::read(&self.key).map_or(vec![Event::Null], |(key, _)| key));
        events.extend([name("device"), Event::String((&self.device).into())]);
        events.extend([name("checks"), number(self.checks as u128)]);
        events.extend([name("candidates"), Event::StartArray]);
        for standing in standings {
            events.extend([
                Event::StartObject,
                name("name"),
                Event::String((&standing.name).into()),
            ]);
            events.extend(match &standing.outcome {
                Outcome::Timed(time) => [name("nanos"), number(time.as_nanos())],
                Outcome::Untimed => [name("nanos"), Event::Null],
                Outcome::Refused(Reason(why)) => [name("refused"), Event::String(why.into())],
                Outcome::Failed(Reason(why)) => [name("failed"), Event::String(why.into())],
            });
            events.extend([
                name("code"),
                standing.code.map_or(Event::Null, hex),
                Event::EndObject,
            ]);
        }
        events.extend([
            Event::EndArray,
            name("sum"),
            hex(sum(standings)),
            Event::EndObject,
        ]);
        json::write(events) + "\n"
    }
}

/// A result that some tuner could use.
pub(super) fn read(record: &[Event<'_>]) -> Option<(Subject, Vec<Standing>)> {
    (number(field(record, "version")?)? == VERSION).then_some(())?;
    let subject = Subject {
        tuner: text(field(record, "tuner")?)?,
        key: json::write(field(record, "key")?.iter().map(respelt)),
        device: text(field(record, "device")?)?,
        checks: number(field(record, "checks")?)?.try_into().ok()?,
    };
    let candidates = json::parts(field(record, "candidates")?);
    let standings: Vec<_> = candidates.map(standing).collect::<Option<_>>()?;
    (digest(field(record, "sum")?)? == sum(&standings)).then_some((subject, standings))
}

/// The name of a map's key is itself JSON, in which a character can be spelt in several ways.
fn respelt<'a>(event: &Event<'a>) -> Event<'a> {
    if let Event::ObjectKey(name) = event
        && let Some((value, "")) = json::read(name)
    {
        return Event::ObjectKey(json::write(value.iter().map(respelt)).into());
    }
    event.clone()
}

fn standing(candidate: &[Event<'_>]) -> Option<Standing> {
    let reason = |name| text(field(candidate, name)?).map(Reason);
    let outcome = match field(candidate, "nanos") {
        Some([Event::Null]) => Outcome::Untimed,
        Some(nanos) => Outcome::Timed(Duration::from_nanos(number(nanos)?)),
        None => {
            (reason("refused").map(Outcome::Refused)).or(reason("failed").map(Outcome::Failed))?
        }
    };
    Some(Standing {
        name: text(field(candidate, "name")?)?,
        code: match field(candidate, "code")? {
            [Event::Null] => None,
            code => Some(digest(code)?),
        },
        outcome,
    })
}

fn text(value: &[Event<'_>]) -> Option<String> {
    match value {
        [Event::String(text)] => Some(text.to_string()),
        _ => None,
    }
}

fn number(value: &[Event<'_>]) -> Option<u64> {
    match value {
        [Event::Number(digits)] => digits.parse().ok(),
        _ => None,
    }
}

fn digest(value: &[Event<'_>]) -> Option<u128> {
    u128::from_str_radix(&text(value)?, 16).ok()
}

/// Guards the outcomes. Damage to the rest of a line only keeps it from matching.
fn sum(standings: &[Standing]) -> u128 {
    let mut digest = Digest::default();
    for standing in standings {
        let _ = match &standing.outcome {
            Outcome::Timed(time) => write!(digest, "{},", time.as_nanos()),
            Outcome::Untimed => write!(digest, "untimed,"),
            Outcome::Refused(_) => write!(digest, "refused,"),
            Outcome::Failed(_) => write!(digest, "failed,"),
        };
    }
    digest.value()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_stored_key_matches_however_its_characters_are_spelt() {
        let line = format!(
            r#"{{"version":1,"tuner":"t","key":["\u000a",{{"\"\\u000a\"":1}}],"device":"d","checks":0,"candidates":[],"sum":"{:032x}"}}"#,
            sum(&[])
        );
        let (subject, _) = read(&json::read(&line).unwrap().0).unwrap();
        let key = ("\n", BTreeMap::from([("\n", 1)]));
        assert_eq!(subject.key, crate::tune::key::text(&key).unwrap());
    }
}
