//! Autotune results on disk: one line of JSON for each, with the newest last.
//!
//! Lines stand alone and are only ever appended, so processes need no lock, and a line that is
//! damaged or of another version costs no other. A result can only choose among the candidates
//! that the program has, so a file from elsewhere is safe to read.

mod file;

use std::fmt::Write as _;
use std::fs::OpenOptions;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use crate::process::Mutex;
use file::{append, objects, read_end};

use crate::cache::{CacheFolder, files};
use crate::digest::Digest;
use crate::json::{Quoted, split_string};
use crate::sort::sort_by_number;
use crate::{Client, Error};

const VERSION: u64 = 1;
/// Beyond this, the cache's file loses its older half.
const MAX_CACHED_BYTES: u64 = 4 << 20;
/// Only so much of a file's end is read.
const MAX_READ_BYTES: u64 = 64 << 20;
const MAX_REASON_CHARS: usize = 200;

/// An error's message as a JSON string. Only people read it.
pub(super) struct Reason(String);

impl Reason {
    pub(super) fn of(cause: &Error) -> Self {
        let message: String = cause.to_string().chars().take(MAX_REASON_CHARS).collect();
        Self(Quoted(&message).to_string())
    }
}

pub(super) enum Outcome {
    Timed(Duration),
    /// It works, but the clock gave no time for it.
    Untimed,
    /// It did not take this input, and may take another.
    Refused(Reason),
    /// It went wrong on the device, and is never run.
    Failed(Reason),
}

/// How one candidate did.
pub(super) struct Standing {
    pub(super) name: String,
    /// A digest of the kernels that it launches, unless it refused to show them.
    pub(super) code: Option<u128>,
    pub(super) outcome: Outcome,
}

/// The candidates that may run, best first.
pub(super) fn order(standings: &[Standing]) -> Vec<usize> {
    let rank = |&index: &usize| match standings[index].outcome {
        Outcome::Timed(time) => Some(time.as_nanos()),
        Outcome::Untimed => Some(u128::MAX - 1),
        Outcome::Refused(_) => Some(u128::MAX),
        Outcome::Failed(_) => None,
    };
    let mut order: Vec<_> = (0..standings.len())
        .filter(|index| rank(index).is_some())
        .collect();
    sort_by_number(&mut order, |index| rank(index).unwrap_or_default());
    order
}

/// The results for one key of one tuner on one device.
pub(super) struct Results {
    /// How each of their lines starts.
    prefix: String,
    shipped: Option<PathBuf>,
    cache: Option<CacheFolder>,
}

impl Results {
    pub(super) fn new(client: &Client, tuner: &str, key: &str, checks: usize) -> Self {
        let (properties, settings) = (client.properties(), client.settings());
        let mut device = format!(
            "{}, {}, {} compute units, planes of {}",
            properties.name, properties.engine, properties.compute_units, properties.plane_dim
        );
        if let Some(target) = &settings.cpu_target {
            device += &format!(", {target}");
        }
        Self {
            prefix: prefix(&device, tuner, key, checks),
            shipped: settings.tuning_file.clone(),
            cache: settings.cache.clone().map(CacheFolder::new),
        }
    }

    /// The newest result for candidates with these names and this code.
    pub(super) fn find(&self, now: &[Standing]) -> Option<Vec<Standing>> {
        let search = |text: String| {
            let records = text.lines().rev().flat_map(|line| {
                let records: Vec<_> = objects(line).flatten().collect();
                records.into_iter().rev()
            });
            let own = records.filter(|record| record.starts_with(&self.prefix));
            own.filter_map(|record| parse(&record[self.prefix.len()..], now))
                .find(|stored| applies(stored, now))
        };
        let shipped = self.shipped.as_deref().and_then(read_shipped);
        shipped.and_then(search).or_else(|| {
            let cached = search(read_end(&self.cache.as_ref()?.tuning(), MAX_READ_BYTES).ok()?)?;
            // A file that is being made for shipping must not lack what the cache happens to have.
            self.ship(&cached);
            Some(cached)
        })
    }

    /// Where a result cannot be written, the key is just tuned again by the next process.
    pub(super) fn store(&self, standings: &[Standing]) {
        self.ship(standings);
        let stored = self.cache.as_ref().map(|folder| {
            folder.create()?;
            let path = folder.tuning();
            if append(files::private(), &path, &self.line(standings))? > MAX_CACHED_BYTES {
                let newer = read_end(&path, MAX_CACHED_BYTES / 2)?;
                folder.publish(&path, &[newer.as_bytes()])?;
            }
            io::Result::Ok(())
        });
        if let Some(Err(error)) = stored {
            tracing::debug!(%error, "an autotune result was not cached");
        }
    }

    fn ship(&self, standings: &[Standing]) {
        if let Some(path) = &self.shipped
            && let Err(error) = append(OpenOptions::new(), path, &self.line(standings))
        {
            // An installed application's file may well be read-only, but not missing.
            tracing::debug!(%error, "an autotune result was not added to the tuning file");
            if !path.is_file() {
                static WARNED: Once = Once::new();
                let error = Error::file("GRIDLANE_TUNING_FILE", path, &error);
                WARNED
                    .call_once(|| crate::warn(&format!("{error}; it gives and keeps no results")));
            }
        }
    }

    fn line(&self, standings: &[Standing]) -> String {
        let candidate = |standing: &Standing| {
            let outcome = match &standing.outcome {
                Outcome::Timed(time) => format!(r#""nanos":{}"#, time.as_nanos()),
                Outcome::Untimed => r#""nanos":null"#.into(),
                Outcome::Refused(Reason(reason)) => format!(r#""refused":{reason}"#),
                Outcome::Failed(Reason(reason)) => format!(r#""failed":{reason}"#),
            };
            let code = standing.code.map_or("null".into(), hex);
            let name = Quoted(&standing.name);
            format!(r#"{{"name":{name},{outcome},"code":{code}}}"#)
        };
        let candidates: Vec<_> = standings.iter().map(candidate).collect();
        let (prefix, candidates) = (&self.prefix, candidates.join(","));
        format!("{prefix}{candidates}{}\n", suffix(standings))
    }
}

/// Reads what [`Results::line`] has written after the prefix. The names stay quoted.
fn parse_candidates(mut rest: &str) -> Option<Vec<Standing>> {
    let mut stored = Vec::new();
    while !rest.starts_with(']') {
        rest = rest.strip_prefix(if stored.is_empty() { "" } else { "," })?;
        let (name, after) = split_string(rest.strip_prefix(r#"{"name":"#)?)?;
        let (label, value) = after.strip_prefix(',')?.split_once(':')?;
        let (value, after) =
            split_string(value).or_else(|| value.split_at_checked(value.find(',')?))?;
        let outcome = match (label, value) {
            (r#""nanos""#, "null") => Outcome::Untimed,
            (r#""nanos""#, _) => Outcome::Timed(Duration::from_nanos(value.parse().ok()?)),
            (r#""refused""#, _) => Outcome::Refused(Reason(value.into())),
            (r#""failed""#, _) => Outcome::Failed(Reason(value.into())),
            _ => return None,
        };
        let code;
        (code, rest) = after.strip_prefix(r#","code":"#)?.split_once('}')?;
        let code = match code {
            "null" => None,
            _ => Some(u128::from_str_radix(code.trim_matches('"'), 16).ok()?),
        };
        stored.push(Standing {
            name: name.into(),
            code,
            outcome,
        });
    }
    (rest == suffix(&stored)).then_some(stored)
}

/// As [`parse_candidates`], if they have the names in `now`.
fn parse(rest: &str, now: &[Standing]) -> Option<Vec<Standing>> {
    let mut stored = parse_candidates(rest).filter(|stored| stored.len() == now.len())?;
    for (old, new) in stored.iter_mut().zip(now) {
        (old.name == Quoted(&new.name).to_string()).then_some(())?;
        old.name.clone_from(&new.name);
    }
    Some(stored)
}

/// Whether an object is a result that some tuner could use.
fn is_result(record: &str) -> bool {
    let check = || {
        let (head, candidates) = record.rsplit_once(r#","candidates":["#)?;
        let (head, checks) = head.rsplit_once(r#","checks":"#)?;
        let (head, device) = head.rsplit_once(r#","device":"#)?;
        let tuner = head.strip_prefix(&format!(r#"{{"version":{VERSION},"tuner":"#))?;
        split_string(tuner)?.1.strip_prefix(r#","key":"#)?;
        split_string(device).filter(|(_, after)| after.is_empty())?;
        checks.parse::<usize>().ok()?;
        parse_candidates(candidates)
    };
    // That character stands for bytes which were not text.
    check().is_some() && !record.contains(char::REPLACEMENT_CHARACTER)
}

/// The text of a shipped file. Somebody relies on it, so what is of no use gets a warning, once.
fn read_shipped(path: &Path) -> Option<String> {
    static CHECKED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    // One that is missing is about to be made, or else reported then.
    let text = path.is_file().then(|| read_end(path, MAX_READ_BYTES))?;
    let mut checked = CHECKED.lock();
    if checked.iter().any(|known| known == path) {
        return text.ok();
    }
    checked.push(path.into());
    drop(checked);
    let text = text.inspect_err(|error| {
        let error = Error::file("GRIDLANE_TUNING_FILE", path, error);
        crate::warn(&format!("{error}; it gives no results"));
    });
    let text = text.ok()?;
    let is_bad = |line| objects(line).any(|record| !record.is_some_and(|it| is_result(&it)));
    let mut bad = (1..).zip(text.lines()).filter(|&(_, line)| is_bad(line));
    if let Some((first, _)) = bad.next() {
        let lines = match bad.count() {
            0 => format!("line {first} is"),
            more => format!("line {first} and {more} more are"),
        };
        crate::warn(&format!(
            "in the tuning file `{}`, {lines} damaged or of another version, so those keys are \
             tuned again; delete such lines, or make the file anew",
            path.display()
        ));
    }
    Some(text)
}

fn prefix(device: &str, tuner: &str, key: &str, checks: usize) -> String {
    let (device, tuner) = (Quoted(device), Quoted(tuner));
    format!(
        "{{\"version\":{VERSION},\"tuner\":{tuner},\"key\":{key},\"device\":{device},\
         \"checks\":{checks},\"candidates\":["
    )
}

fn suffix(standings: &[Standing]) -> String {
    format!(r#"],"sum":{}}}"#, hex(sum(standings)))
}

fn hex(digest: u128) -> String {
    format!(r#""{digest:032x}""#)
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

/// A candidate that refuses this input shows no code, and cannot run it whatever the result says.
fn applies(stored: &[Standing], now: &[Standing]) -> bool {
    let pairs = || stored.iter().zip(now);
    pairs().all(|(old, new)| new.code.is_none() || old.code == new.code)
        && pairs().any(|(old, new)| matches!(old.outcome, Outcome::Timed(_)) && new.code.is_some())
}
