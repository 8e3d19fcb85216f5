//! The options, the output and the exit status that the programs have in common.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use gridlane::{Client, Settings};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::{Error, Result, read_text};

/// The options that choose a device.
#[derive(clap::Args)]
pub struct Device {
    /// The device, such as `cpu`, `wgpu:0` or `cuda:0` [default: the best one]
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    /// The most device memory to use, such as `300MiB`. The rest is spilled to the host
    #[arg(long, value_name = "SIZE", value_parser = size)]
    budget: Option<u64>,
}

fn size(text: &str) -> std::result::Result<u64, &'static str> {
    gridlane::parse_size(text).ok_or("expected a size such as `300MiB` or `1.5GB`")
}

impl Device {
    /// Opens the device.
    pub fn open(&self) -> Result<Client> {
        let mut settings = Settings::from_env()?;
        if let Some(id) = &self.device {
            settings = settings.with_device(id);
        }
        if let Some(budget) = self.budget {
            settings = settings.with_memory_budget(budget).with_spill(true);
        }
        Ok(Client::open_with(&settings)?)
    }
}

/// A bar of bytes on standard error. It shows only on a terminal, and goes when dropped.
pub fn progress(message: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {msg}");
    ProgressBar::new(0)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(message)
        .with_finish(ProgressFinish::AndClear)
}

/// What to tell the bytes of a model that are loaded, and those in all.
pub fn loading(client: &Client) -> impl Fn(u64, u64) + use<> {
    let bar = progress(format!("loading on {}", client.properties().id));
    move |loaded, total| {
        bar.set_length(total);
        bar.set_position(loaded);
    }
}

/// Writes at once, and says whether anyone is still reading.
pub fn show(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::new(format!(
            "cannot write to standard output: {error}"
        ))),
    }
}

/// Reads a `tokenizer.json`.
pub fn read_tokenizer(path: &Path) -> Result<Tokenizer> {
    parse_tokenizer(&read_text(path)?).map_err(|cause| Error::in_file(path, cause))
}

/// The tokenizer that this text of a `tokenizer.json` describes.
pub fn parse_tokenizer(text: &str) -> tokenizers::Result<Tokenizer> {
    // The `tokenizers` crate panics on a merge that is longer than every token.
    let model = &serde_json::from_str::<Value>(text)?["model"];
    let prefix = model["continuing_subword_prefix"].as_str().unwrap_or("");
    for merge in model["merges"].as_array().into_iter().flatten() {
        let halves =
            (merge[0].as_str().zip(merge[1].as_str())).or_else(|| merge.as_str()?.split_once(' '));
        let joined =
            halves.and_then(|(first, second)| Some([first, second.strip_prefix(prefix)?].concat()));
        let is_header = merge
            .as_str()
            .is_some_and(|line| line.starts_with("#version"));
        if !is_header && joined.is_none_or(|token| model["vocab"].get(token).is_none()) {
            return Err(format!("its merge {merge} makes no token").into());
        }
    }
    let mut tokenizer: Tokenizer = text.parse()?;
    // The file may ask for a prompt to be cut short or padded, with no word to the user.
    tokenizer.with_padding(None).with_truncation(None)?;
    Ok(tokenizer)
}

/// The tokens that a model has added.
#[derive(Default)]
pub struct Continuation {
    ids: Vec<u32>,
    times: Vec<Duration>,
    /// Their text.
    pub text: String,
    /// Whether standard output was closed before the end.
    pub is_unread: bool,
}

impl Continuation {
    /// Takes the tokens, and writes their text as it comes if it `streams`. `before` is the token that
    /// they follow, which decides whether the first starts with a space.
    pub fn of(
        mut tokens: impl Iterator<Item = Result<u32>>,
        tokenizer: &Tokenizer,
        before: Option<u32>,
        streams: bool,
    ) -> Result<Self> {
        let decode = |ids: &[u32]| tokenizer.decode(ids, true).map_err(Error::new);
        let is_whole = |text: &str| !text.ends_with(char::REPLACEMENT_CHARACTER);
        let before = before.filter(|&token| decode(&[token]).is_ok_and(|text| is_whole(&text)));
        let (mut all, mut window) = (Self::default(), Vec::from_iter(before));
        let mut shown = window.len();
        while !all.is_unread {
            let since = Instant::now();
            let token = tokens.next().transpose()?;
            all.times.extend(token.map(|_| since.elapsed()));
            all.ids.extend(token);
            window.extend(token);
            let text = decode(&window)?;
            // A token may end in the middle of a character.
            if is_whole(&text) || token.is_none() {
                let new = text
                    .strip_prefix(&decode(&window[..shown])?)
                    .unwrap_or(&text);
                all.text += new;
                all.is_unread = streams && !show(new)?;
                window.drain(..shown);
                shown = window.len();
            }
            if token.is_none() {
                break;
            }
        }
        Ok(all)
    }

    /// The first token's time is that of reading the prompt, so it counts only if it is alone.
    fn tokens_per_second(&self) -> f64 {
        match &self.times[..] {
            [] => 0.0,
            [only] => only.as_secs_f64().recip(),
            [_, rest @ ..] => rest.len() as f64 / rest.iter().sum::<Duration>().as_secs_f64(),
        }
    }

    /// The tokens, the speed and the memory figures, for `--json`.
    pub fn report(&self, client: &Client) -> Value {
        let memory = client.memory_usage();
        json!({
            "new_ids": self.ids,
            "tokens_per_second": self.tokens_per_second(),
            "moved": memory.moved_bytes,
            "spilled": memory.total_spilled_bytes,
        })
    }

    /// Ends the streamed text, and writes the same figures to standard error.
    pub fn sum_up(&self, client: &Client) -> Result<()> {
        if self.is_unread || !show("\n")? {
            return Ok(());
        }
        let (speed, memory) = (self.tokens_per_second(), client.memory_usage());
        let _ = writeln!(
            io::stderr(),
            "\n{} tokens on {} at {speed:.1} a second\nmemory: at most {} live and {} reserved; {} moved, {} spilled",
            self.ids.len(),
            client.properties().id,
            HumanBytes(memory.peak_live_bytes),
            HumanBytes(memory.peak_reserved_bytes),
            HumanBytes(memory.moved_bytes),
            HumanBytes(memory.total_spilled_bytes),
        );
        Ok(())
    }
}

/// The exit status for a program's outcome, whose error it prints.
pub fn exit(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}
