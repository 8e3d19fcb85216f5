//! Autotune results on disk: one line of JSON for each, with the newest last.
//!
//! Lines stand alone and are only ever appended, so processes need no lock, and a line that is
//! damaged or of another version costs no other. A result can only choose among the candidates
//! that the program has, so a file from elsewhere is safe to read.

use std::fmt::Write as _;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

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
        let search = |path: &Path| {
            let text = read_end(path, MAX_READ_BYTES).ok()?;
            let lines = text.lines().rev();
            let mut stored = lines.filter_map(|line| self.parse(line.trim_start(), now));
            stored.find(|stored| applies(stored, now))
        };
        self.shipped.as_deref().and_then(search).or_else(|| {
            let cached = search(&self.cache.as_ref()?.tuning())?;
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

    /// Reads what [`line`](Self::line) has written for candidates with the names in `now`.
    fn parse(&self, line: &str, now: &[Standing]) -> Option<Vec<Standing>> {
        let (mut rest, mut stored) = (line.strip_prefix(&self.prefix)?, Vec::new());
        for Standing { name, .. } in now {
            let comma = if stored.is_empty() { "" } else { "," };
            rest = rest.strip_prefix(&format!(r#"{comma}{{"name":{},"#, Quoted(name)))?;
            let (label, value) = rest.split_once(':')?;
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
            stored.push(Standing {
                name: name.clone(),
                code: u128::from_str_radix(code.trim_matches('"'), 16).ok(),
                outcome,
            });
        }
        (rest == suffix(&stored)).then_some(stored)
    }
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

/// The whole lines in the last `most` bytes of a file.
fn read_end(path: &Path, most: u64) -> io::Result<String> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let skipped = file.metadata()?.len().saturating_sub(most);
    file.seek(SeekFrom::Start(skipped))?;
    file.take(most).read_to_end(&mut bytes)?;
    let is_cut = |byte: &&u8| skipped > 0 && **byte != b'\n';
    let start = bytes.iter().take_while(is_cut).count();
    Ok(String::from_utf8_lossy(&bytes[start..]).into_owned())
}

/// Adds a line with one write, and gives the file's length.
fn append(mut options: OpenOptions, path: &Path, line: &str) -> io::Result<u64> {
    let mut file = options.read(true).append(true).create(true).open(path)?;
    let (length, mut last) = (file.seek(SeekFrom::End(0))?, [b'\n']);
    if length > 0 {
        file.seek(SeekFrom::Start(length - 1))?;
        file.read_exact(&mut last)?;
    }
    // A writer that was killed may have left half a line.
    let gap = if last == [b'\n'] { "" } else { "\n" };
    file.write_all(format!("{gap}{line}").as_bytes())?;
    Ok(length + line.len() as u64)
}
