//! Autotune results on disk: one line of JSON for each, with the newest last.
//!
//! Lines stand alone and are only ever appended, so processes need no lock, and a line that is
//! damaged or of another version costs no other. A result can only choose among the candidates
//! that the program has, so a file from elsewhere is safe to read.

mod file;
mod record;

use std::fs::OpenOptions;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use crate::process::Mutex;
use file::{append, read_end, values};
use record::Subject;

use crate::cache::{CacheFolder, files};
use crate::sort::sort_by_number;
use crate::{Client, Error};

/// Beyond this, the cache's file loses its older half.
const MAX_CACHED_BYTES: u64 = 4 << 20;
/// Only so much of a file's end is read.
const MAX_READ_BYTES: u64 = 64 << 20;
const MAX_REASON_CHARS: usize = 200;

/// The start of an error's message. Only people read it.
pub(super) struct Reason(String);

impl Reason {
    pub(super) fn of(cause: &Error) -> Self {
        Self(cause.to_string().chars().take(MAX_REASON_CHARS).collect())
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
    subject: Subject,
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
            subject: Subject {
                tuner: tuner.into(),
                key: key.into(),
                device,
                checks,
            },
            shipped: settings.tuning_file.clone(),
            cache: settings.cache.clone().map(CacheFolder::new),
        }
    }

    /// The newest result for candidates with these names and this code.
    pub(super) fn find(&self, now: &[Standing]) -> Option<Vec<Standing>> {
        let search = |text: String| {
            let records = text.lines().rev().flat_map(|line| {
                let records: Vec<_> = values(line).flatten().collect();
                records.into_iter().rev()
            });
            (records.filter_map(|record| self.subject.standings_in(&record)))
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
            if append(files::private(), &path, &self.subject.line(standings))? > MAX_CACHED_BYTES {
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
            && let Err(error) = append(OpenOptions::new(), path, &self.subject.line(standings))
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
    // That character stands for bytes which were not text.
    let is_bad = |line: &str| {
        line.contains(char::REPLACEMENT_CHARACTER)
            || values(line).any(|value| value.is_none_or(|it| record::read(&it).is_none()))
    };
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

/// A candidate that refuses this input shows no code, and cannot run it whatever the result says.
fn applies(stored: &[Standing], now: &[Standing]) -> bool {
    let pairs = || stored.iter().zip(now);
    stored.len() == now.len()
        && pairs()
            .all(|(old, new)| old.name == new.name && (new.code.is_none() || old.code == new.code))
        && pairs().any(|(old, new)| matches!(old.outcome, Outcome::Timed(_)) && new.code.is_some())
}
