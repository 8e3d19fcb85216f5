//! Finds a model's files: in a folder, in Hugging Face's own cache, or by downloading them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gpt2::{Error, Result};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::progress;

/// The smallest first, so that a wrong name fails early.
const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// How long the hub may be silent.
const PATIENCE: Duration = Duration::from_secs(120);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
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

fn home() -> Result<PathBuf> {
    let caches = variable("XDG_CACHE_HOME").map(PathBuf::from);
    let caches = caches.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = variable("HF_HOME").map(PathBuf::from);
    home.or_else(|| Some(caches?.join("huggingface")))
        .ok_or_else(|| Error::new("there is no home folder to download to; set HF_HOME"))
}

/// What Hugging Face's own tools have downloaded, if it is all there.
fn snapshot(home: &Path, name: &str) -> Option<PathBuf> {
    let cache = variable("HF_HUB_CACHE").map_or(home.join("hub"), PathBuf::from);
    let model = cache.join(format!("models--{}", name.replace('/', "--")));
    let commit = fs::read_to_string(model.join("refs/main")).ok()?;
    let folder = model.join("snapshots").join(commit.trim());
    FILES
        .iter()
        .all(|file| folder.join(file).is_file())
        .then_some(folder)
}

/// The folder that holds the model with this path or name.
pub fn locate(model: &Path) -> Result<PathBuf> {
    if model.is_dir() {
        return Ok(model.into());
    }
    let Some(name) = model
        .to_str()
        .filter(|name| is_hub_name(name) && !model.exists())
    else {
        return Err(Error::new(format!(
            "`{}` is neither a folder nor a name on the hub, such as `openai-community/gpt2`",
            model.display()
        )));
    };
    let home = home()?;
    if let Some(folder) = snapshot(&home, name) {
        return Ok(folder);
    }
    let folder = home.join("gridlane").join(name);
    let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    for file in FILES
        .into_iter()
        .filter(|file| !folder.join(file).is_file())
    {
        let url = format!(
            "{}/{name}/resolve/main/{file}",
            endpoint.trim_end_matches('/')
        );
        download(&url, &folder, file).map_err(|cause| {
            Error::new(format!(
                "cannot download `{url}`: {cause}; check the name, or give a folder"
            ))
        })?;
    }
    Ok(folder)
}

#[allow(
    deprecated,
    reason = "the other provider is a large C library to build"
)]
fn agent() -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder().tls_config(tls.build());
    let config = config
        .timeout_connect(Some(PATIENCE))
        .timeout_per_read(Some(PATIENCE));
    config.build().into()
}

/// The file gets its name only when it is whole, so a broken download is never taken for a model.
fn download(url: &str, folder: &Path, file: &str) -> io::Result<()> {
    let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
    if variable("HF_HUB_OFFLINE").is_some_and(is_on) {
        return Err(io::Error::other("HF_HUB_OFFLINE is set"));
    }
    let mut request = agent().get(url);
    if let Some(token) = variable("HF_TOKEN") {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let body = request.call().map_err(io::Error::other)?.into_body();
    let bar = progress(format!("downloading {file}"));
    bar.set_length(body.content_length().unwrap_or(0));

    fs::create_dir_all(folder)?;
    let partial = folder.join(format!("{file}.{}.partial", std::process::id()));
    let mut out = io::BufWriter::with_capacity(1 << 20, File::create(&partial)?);
    io::copy(&mut bar.wrap_read(body.into_reader()), &mut out)
        .and_then(|_| out.into_inner()?.sync_all())
        .and_then(|()| fs::rename(&partial, folder.join(file)))
        .inspect_err(|_| drop(fs::remove_file(&partial)))
}
