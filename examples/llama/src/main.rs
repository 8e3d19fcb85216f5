//! The `llama` command: chats, continues a prompt, or measures a model.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use examples_common::command::{Continuation, Device, exit, loading, show};
use gridlane::Client;
use gridlane_ops::Quantisation;
use llama::{Checkpoint, Config, Error, Message, Model, Result, Sampler, Text};
use serde_json::json;

/// The tokens of the benchmark's prompt, those that it generates, and its timed runs of each.
const BENCH_PROMPT: usize = 128;
const BENCH_TOKENS: usize = 64;
const BENCH_RUNS: usize = 5;
/// A generated model's table of tokens is the same part of it as in SmolLM2-135M.
const GENERATED_TOKENS_A_LAYER: usize = 1640;
/// Rounding the inputs of quantised weights makes this much of a small difference between devices.
const MOST_ERROR: f32 = 0.03;
/// The most tokens to add to a prompt, and in one reply, unless `--tokens` is given.
const CONTINUATION_TOKENS: usize = 40;
const REPLY_TOKENS: usize = 512;

/// Chats with a Llama model, one line of standard input at a time, or continues a prompt.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The text to continue, as it is
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Take the prompt as a message, and reply to it
    #[arg(long)]
    chat: bool,
    /// The instructions that a chat starts with [default: the model's own]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// The most tokens to add [default: 40, or 512 for each reply]
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,
    /// How freely tokens are drawn. At 0, the likeliest is taken
    #[arg(long, value_name = "T", default_value_t = 0.0, value_parser = temperature)]
    temperature: f64,
    /// The seed of those draws [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A GGUF file, a model on the Hugging Face hub, or a folder with its files
    #[arg(
        long,
        value_name = "MODEL",
        default_value = "HuggingFaceTB/SmolLM2-135M-Instruct"
    )]
    model: PathBuf,
    /// Quantise weights that are floats as they are loaded: q8_0, q4_0, q4_k or q6_k
    #[arg(long, alias = "quantize", value_name = "FORMAT", value_parser = quantisation)]
    quantise: Option<Quantisation>,
    #[command(flatten)]
    device: Device,
    /// Measure the speed of reading 128 tokens, and of generating 64
    #[arg(long, conflicts_with_all = ["prompt", "chat", "system", "tokens"])]
    bench: bool,
    /// Measure so many layers of random weights in SmolLM2-135M's shape, which has 30, and check them on the CPU
    #[arg(
        long,
        value_name = "LAYERS",
        requires = "bench",
        conflicts_with = "model"
    )]
    generated: Option<usize>,
    /// Give the model's perplexity on the prompt, and add nothing
    #[arg(long, requires = "prompt", conflicts_with_all = ["chat", "system", "tokens"])]
    perplexity: bool,
    /// Print one JSON value in place of the text, or one for each reply
    #[arg(long)]
    json: bool,
}

fn temperature(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text
        .parse()
        .ok()
        .filter(|number| (0.0..f64::INFINITY).contains(number));
    number.ok_or("expected a number that is 0 or more")
}

fn quantisation(text: &str) -> std::result::Result<Quantisation, &'static str> {
    let all = [
        Quantisation::Q8_0,
        Quantisation::Q4_0,
        Quantisation::Q4_K,
        Quantisation::Q6_K,
    ];
    let named = all
        .into_iter()
        .find(|it| format!("{it:?}").eq_ignore_ascii_case(text));
    named.ok_or("expected q8_0, q4_0, q4_k or q6_k")
}

struct Program<'a> {
    arguments: &'a Arguments,
    client: Client,
    config: Config,
    model: Model,
    text: Text,
    sampler: Sampler,
}

/// Prints the JSON or the sentence.
fn print(arguments: &Arguments, report: serde_json::Value, sentence: String) -> Result<()> {
    show(
        &(if arguments.json {
            report.to_string()
        } else {
            sentence
        } + "\n"),
    )
    .map(drop)
}

/// As `llama-bench`: random tokens from an empty context, and the mean of several runs after one to warm up.
fn bench(arguments: &Arguments, client: &Client, config: &Config, model: &Model) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut speed = |count: usize, at_once: usize| {
        let mut speeds = Vec::new();
        for _ in 0..=BENCH_RUNS {
            let tokens = Vec::from_iter((0..count).map(|_| random.u32(..config.vocabulary as u32)));
            let (mut sequence, start) = (model.sequence(), Instant::now());
            for part in tokens.chunks(at_once) {
                client.read(&sequence.feed(part)?)?;
            }
            speeds.push(count as f64 / start.elapsed().as_secs_f64());
        }
        Ok::<_, Error>(speeds[1..].iter().sum::<f64>() / BENCH_RUNS as f64)
    };
    let (prompt, generation) = (speed(BENCH_PROMPT, BENCH_PROMPT)?, speed(BENCH_TOKENS, 1)?);
    print(
        arguments,
        json!({"prompt_tokens_per_second": prompt, "tokens_per_second": generation}),
        format!("prompt: {prompt:.1} tokens a second\ngeneration: {generation:.1} tokens a second"),
    )
}

/// The logits after a prompt, and after two more tokens.
fn sample_logits(client: &Client, model: &Model) -> Result<Vec<f32>> {
    let (mut sequence, prompt) = (model.sequence(), Vec::from_iter(0..20));
    let mut all = Vec::new();
    for tokens in [&prompt[..], &[7], &[3]] {
        all.extend(client.read(&sequence.feed(tokens)?)?);
    }
    Ok(all)
}

fn bench_generated(arguments: &Arguments, client: &Client, layers: usize) -> Result<()> {
    let load = |client: &Client| {
        let checkpoint = Checkpoint::generated(layers, GENERATED_TOKENS_A_LAYER * layers)?;
        let config = checkpoint.config.clone();
        Ok::<_, Error>((
            Model::load(client, checkpoint, arguments.quantise, &|_, _| {})?,
            config,
        ))
    };
    let (cpu, (model, config)) = (Client::open("cpu")?, load(client)?);
    let (got, wanted) = (
        sample_logits(client, &model)?,
        sample_logits(&cpu, &load(&cpu)?.0)?,
    );
    let size = |all: &mut dyn Iterator<Item = f32>| all.map(|it| it * it).sum::<f32>().sqrt();
    let error = size(&mut got.iter().zip(&wanted).map(|(got, wanted)| got - wanted))
        / size(&mut wanted.iter().copied());
    if error.is_nan() || error > MOST_ERROR {
        return Err(Error::new(format!(
            "the logits differ from the CPU's by {error} of their size"
        )));
    }
    bench(arguments, client, &config, &model)
}

impl Program<'_> {
    fn perplexity(&self, prompt: &str) -> Result<()> {
        let ids = self.text.prompt(prompt)?;
        let perplexity = self.model.sequence().perplexity(&ids)?;
        let sentence = format!("a perplexity of {perplexity:.3} on {} tokens", ids.len());
        print(
            self.arguments,
            json!({"perplexity": perplexity, "prompt_ids": ids}),
            sentence,
        )
    }

    fn complete(&mut self, prompt: &str) -> Result<()> {
        let (ids, streams) = (self.text.prompt(prompt)?, !self.arguments.json);
        let (mut sequence, count) = (
            self.model.sequence(),
            self.arguments.tokens.unwrap_or(CONTINUATION_TOKENS),
        );
        let tokens = sequence.generate(&ids, count, &self.text.ends, &mut self.sampler)?;
        if streams && !show(prompt)? {
            return Ok(());
        }
        let added = Continuation::of(tokens, &self.text.tokenizer, ids.last().copied(), streams)?;
        match streams {
            true => added.sum_up(&self.client),
            false => show(&format!("{}\n", self.report(&added, &ids))).map(drop),
        }
    }

    fn report(&self, added: &Continuation, prompt: &[u32]) -> serde_json::Value {
        let mut report = added.report(&self.client);
        (report["prompt_ids"], report["text"]) = (json!(prompt), json!(added.text));
        report
    }

    fn chat(&mut self, lines: impl Iterator<Item = io::Result<String>>) -> Result<()> {
        let system = self.arguments.system.clone().map(|content| Message {
            role: "system",
            content,
        });
        let (mut messages, mut sequence) = (Vec::from_iter(system), self.model.sequence());
        for line in lines {
            let line =
                line.map_err(|cause| Error::new(format!("cannot read standard input: {cause}")))?;
            let content = line.trim_start_matches('\u{feff}').trim().to_owned();
            if content.is_empty() {
                continue;
            }
            messages.push(Message {
                role: "user",
                content,
            });
            let ids = self.text.conversation(&messages)?;
            let room = self.config.positions.saturating_sub(ids.len()).max(1);
            let count = self.arguments.tokens.unwrap_or(REPLY_TOKENS.min(room));
            let tokens = sequence.generate(&ids, count, &self.text.ends, &mut self.sampler)?;
            let reply = Continuation::of(tokens, &self.text.tokenizer, None, !self.arguments.json)?;
            let report = if self.arguments.json {
                self.report(&reply, &ids).to_string()
            } else {
                String::new()
            };
            if !show(&(report + "\n"))? {
                break;
            }
            messages.push(Message {
                role: "assistant",
                content: reply.text,
            });
        }
        Ok(())
    }
}

/// The lines of standard input, each asked for if that is a terminal.
fn typed_lines() -> impl Iterator<Item = io::Result<String>> {
    let mut lines = io::stdin().lines();
    std::iter::from_fn(move || {
        if io::stdin().is_terminal() {
            let _ = write!(io::stderr(), "\n> ");
        }
        lines.next()
    })
}

fn run(arguments: &Arguments) -> Result<()> {
    let is_chat = arguments.chat
        || arguments.system.is_some()
        || arguments.prompt.is_none() && !arguments.bench;
    let client = arguments.device.open()?;
    if let Some(layers) = arguments.generated {
        return bench_generated(arguments, &client, layers);
    }
    let (checkpoint, text) = Checkpoint::open(&arguments.model)?;
    if is_chat {
        text.template()?;
    }
    let config = checkpoint.config.clone();
    let model = Model::load(&client, checkpoint, arguments.quantise, &loading(&client))?;
    model.warm()?;
    let sampler = Sampler::new(
        arguments.temperature,
        arguments.seed.unwrap_or_else(|| fastrand::u64(..)),
    );
    let mut program = Program {
        arguments,
        client,
        config,
        model,
        text,
        sampler,
    };
    match &arguments.prompt {
        None if is_chat => program.chat(typed_lines()),
        None => bench(arguments, &program.client, &program.config, &program.model),
        Some(message) if is_chat => program.chat([Ok(message.clone())].into_iter()),
        Some(prompt) if arguments.perplexity => program.perplexity(prompt),
        Some(prompt) => program.complete(prompt),
    }
}

fn main() -> ExitCode {
    exit(run(&Arguments::parse()))
}
