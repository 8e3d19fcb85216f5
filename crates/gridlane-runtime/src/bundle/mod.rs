//! Kernels that were compiled ahead of time, for any number of targets, in one file.

mod file;
mod format;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::hash::Hash;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use crate::settings::{CPU_TARGETS, cuda_architecture};
pub use file::read;
pub use format::{Contents, Flaw, Label};

use crate::diagnostic::warn;
use crate::digest::Digest;
use crate::{Error, Result, Settings};

/// A hash that stands for `value` in a [`Label`].
pub fn digest(value: &(impl Hash + ?Sized)) -> u128 {
    Digest::of(value)
}

/// What a back end tells of itself.
#[derive(Clone, Copy)]
pub struct Family {
    /// Whether a target is one of its own.
    pub owns: fn(&str) -> bool,
    /// A [`digest`] of its source, if its binaries depend on more than their keys.
    pub build: u128,
}

impl Family {
    /// Refuses the entries that another build of this back end has made.
    pub fn check(&self, contents: &Contents) -> Result<(), Flaw> {
        let mut labels = contents.entries.iter().map(|(label, _)| label);
        match labels.any(|it| (self.owns)(&it.target) && it.build != self.build) {
            true => Err(Flaw::OtherRelease(format!(
                "{}, from other source code",
                format::RELEASE
            ))),
            false => Ok(()),
        }
    }
}

/// One back end's part of the bundle that the settings name, as it was when the device opened.
pub struct Bundle {
    /// For messages.
    name: String,
    bytes: Cow<'static, [u8]>,
    contents: Contents,
    /// Its file, if that is to gain what it lacks.
    writable: Option<PathBuf>,
    wanted: Vec<String>,
    is_strict: bool,
    has_warned: AtomicBool,
}

impl Bundle {
    /// `None` if the settings name none. One that cannot be used is an error in strict mode, and else a warning.
    pub fn open(settings: &Settings, family: Family) -> Result<Option<Self>> {
        let (name, bytes) = match (&settings.bundle, settings.embedded_bundle.0) {
            (Some(path), _) => {
                let bytes = read(path).or_else(|error| match error.kind() {
                    ErrorKind::NotFound if !settings.bundle_strict => Ok(Vec::new()),
                    _ => Err(error),
                });
                let name = format!("the bundle `{}`", path.display());
                (name, bytes.map(Cow::Owned))
            }
            (None, Some(bytes)) => ("the embedded bundle".into(), Ok(Cow::Borrowed(bytes))),
            (None, None) if settings.bundle_strict => {
                let expected =
                    "`0` unless GRIDLANE_BUNDLE names a bundle, or the program embeds one";
                return Err(Error::setting("GRIDLANE_BUNDLE_STRICT", 1, expected));
            }
            (None, None) => return Ok(None),
        };
        let checked = bytes.and_then(|bytes| {
            let contents = Contents::read(&bytes).and_then(|it| family.check(&it).map(|()| it));
            Ok((bytes, contents.map_err(io::Error::other)?))
        });
        let (bytes, mut contents) = match checked {
            Ok(found) => found,
            Err(why) if settings.bundle_strict => {
                return Err(Error::Invalid(format!("{name} cannot be used: {why}")));
            }
            Err(why) => {
                warn(&format!(
                    "{name} is not used, and is left as it is: {why}; remove it to make a new one"
                ));
                return Ok(None);
            }
        };
        (contents.entries).retain(|(label, _)| (family.owns)(&label.target));
        let mut bundle = Self {
            name,
            bytes,
            contents,
            writable: settings.bundle.clone().filter(|_| !settings.bundle_strict),
            wanted: settings.bundle_targets.clone(),
            is_strict: settings.bundle_strict,
            has_warned: AtomicBool::new(false),
        };
        bundle.check_writable();
        bundle.wanted.retain(|target| (family.owns)(target));
        Ok(Some(bundle))
    }

    /// A shipped bundle is often read-only, which is worth a word only to someone who is making one.
    fn check_writable(&mut self) {
        if let Some(Err(error)) = self.writable.as_deref().map(file::open_to_add) {
            self.writable = None;
            if self.bytes.is_empty() || !self.wanted.is_empty() {
                self.warn_of(&error);
            }
        }
    }

    /// Says, once, why something was not added.
    pub fn warn_of(&self, error: &dyn std::fmt::Display) {
        if !self.has_warned.swap(true, Relaxed) {
            warn(&format!(
                "{} does not gain all that it lacks: {error}",
                self.name
            ));
        }
    }

    /// Those of its entries, oldest first.
    pub fn labels(&self) -> impl Iterator<Item = &Label> {
        self.contents.entries.iter().map(|(label, _)| label)
    }

    /// The targets that the settings ask to be made.
    pub fn wanted(&self) -> &[String] {
        &self.wanted
    }

    /// Whether a kernel that it lacks is an error.
    pub const fn is_strict(&self) -> bool {
        self.is_strict
    }

    /// The targets that it is to have of each kernel that runs on `own`.
    pub fn targets_to_make<'a>(&'a self, own: &'a str) -> Vec<&'a str> {
        match &self.wanted[..] {
            _ if self.writable.is_none() => Vec::new(),
            [] => vec![own],
            wanted => wanted.iter().map(String::as_str).collect(),
        }
    }

    /// The newest binary with this key.
    pub fn find(&self, target: &str, key: u128) -> Option<(&Label, &[u8])> {
        let mut entries = self.contents.entries.iter();
        let (label, place) = entries.rfind(|(it, _)| it.key == key && it.target == target)?;
        Some((label, &self.bytes[place.clone()]))
    }

    /// The error for a kernel that it lacks, in strict mode.
    pub fn lacks(&self, kernel: &str, target: &str) -> Error {
        let reason = format!(
            "{} lacks it for {target}, and strict mode (GRIDLANE_BUNDLE_STRICT) compiles nothing; \
             make the bundle again with a run that launches it",
            self.name
        );
        Error::compile(kernel, reason)
    }

    /// Writes a binary to the file, for later processes.
    pub fn add(&self, label: &Label, binary: &[u8]) {
        if let Some(Err(error)) = (self.writable.as_ref()).map(|it| file::add(it, label, binary)) {
            self.warn_of(&error);
        }
    }
}
