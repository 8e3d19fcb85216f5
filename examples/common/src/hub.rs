//! Finds a model's files: in a folder, or through the cache that Hugging Face's own tools use.

use std::path::{Path, PathBuf};

use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};
use indicatif::ProgressBar;

use crate::command::progress;
use crate::{Error, Result};

/// Where a model is.
pub enum Location {
    /// On this machine.
    Folder(PathBuf),
    /// On the hub, with this name.
    Hub(String),
}

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                self.0.set_length(*total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files
                    .iter()
                    .for_each(|file| self.0.set_position(file.bytes_completed));
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed, ..
            }) => {
                self.0.set_position(*bytes_completed);
            }
            _ => {}
        }
    }
}

fn is_hub_name(name: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|next| next.is_ascii_alphanumeric() || "-_.".contains(next))
    };
    name.split('/').count() <= 2 && name.split('/').all(is_word)
}

fn is_offline() -> bool {
    let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
    std::env::var("HF_HUB_OFFLINE").is_ok_and(is_on)
}

/// The cache's word on a file stands, even that the model lacks it, and the hub is not asked again.
fn fetch(name: &str, file: &str) -> std::result::Result<PathBuf, HFError> {
    let (owner, name) = hf_hub::split_id(name);
    let model = HFClientSync::new()?.model(owner, name);
    let cached = model
        .download_file()
        .filename(file)
        .local_files_only(true)
        .send();
    if matches!(cached, Ok(_) | Err(HFError::EntryNotFound { .. })) || is_offline() {
        return cached;
    }
    let bar = Progress::new(Bar(progress(format!("downloading {file}"))));
    model.download_file().filename(file).progress(bar).send()
}

impl Location {
    /// The model with this path or name.
    pub fn of(model: &Path) -> Result<Self> {
        match model
            .to_str()
            .filter(|name| is_hub_name(name) && !model.exists())
        {
            _ if model.is_dir() => Ok(Self::Folder(model.into())),
            Some(name) => Ok(Self::Hub(name.into())),
            None => Err(Error::new(format!(
                "`{}` is neither a folder nor a name on the hub, such as `openai-community/gpt2`",
                model.display()
            ))),
        }
    }

    /// The path of one of the model's files, which is downloaded if need be.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => Ok(folder.join(file)),
            Self::Hub(name) => fetch(name, file).map_err(|cause| failure(name, file, &cause)),
        }
    }

    /// As [`file`](Self::file), for one that a model may lack.
    pub fn optional_file(&self, file: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.exists())),
            Self::Hub(name) => match fetch(name, file) {
                Ok(path) => Ok(Some(path)),
                Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
                Err(cause) => Err(failure(name, file, &cause)),
            },
        }
    }
}

fn failure(name: &str, file: &str, cause: &HFError) -> Error {
    Error::new(match is_offline() {
        true => format!("`{file}` of `{name}` has not been downloaded, and HF_HUB_OFFLINE is set"),
        false => format!(
            "cannot download `{file}` of `{name}`: {cause}; check the name, or give a folder"
        ),
    })
}
