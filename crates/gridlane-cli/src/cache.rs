//! `gridlane cache`.

use gridlane::Settings;
use gridlane_runtime::{CacheFolder, CacheUsage};
use serde_json::json;

use crate::output::{Failure, Output};

#[derive(clap::Args)]
#[command(after_help = "GRIDLANE_CACHE moves the folder.")]
pub struct Arguments {
    action: Action,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Show where the cache is, and what it holds
    Info,
    /// Remove Gridlane's files from it, and no others
    Clear,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result<(), Failure> {
    let settings = Settings::from_env()?;
    let Some(path) = settings.cache else {
        let json = json!({"path": null, "entries": 0, "bytes": 0});
        return output.report(
            &json,
            "There is no cache; GRIDLANE_CACHE names a folder for one.",
        );
    };
    let folder = CacheFolder::new(path.clone());
    let removed = match arguments.action {
        Action::Info => None,
        Action::Clear => Some(folder.clear()?),
    };
    let (usage, path) = (folder.usage()?, path.display().to_string());
    let mut json = json!({
        "path": path,
        "entries": usage.entries,
        "bytes": usage.bytes,
        "limit": settings.cache_limit,
    });
    let text = match removed {
        Some(removed) => {
            json["removed"] = json!({"entries": removed.entries, "bytes": removed.bytes});
            format!("{path}: removed {}", in_words(removed))
        }
        None => {
            let limit = mebibytes(settings.cache_limit);
            format!("{path}: {} of at most {limit}", in_words(usage))
        }
    };
    output.report(&json, &text)
}

fn in_words(CacheUsage { entries, bytes }: CacheUsage) -> String {
    let plural = if entries == 1 { "" } else { "s" };
    format!("{entries} kernel{plural}, {}", mebibytes(bytes))
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.2} MiB", bytes as f64 / f64::from(1 << 20))
}
