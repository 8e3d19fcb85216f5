//! The ten kernels of `gridlane bench` in plain CUDA C++, launched straight through the driver.

mod gpu;
#[path = "../../../crates/gridlane-cli/src/suite/reference.rs"]
mod reference;
#[path = "../../../crates/gridlane-cli/src/suite/sizes.rs"]
mod sizes;
mod suite;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use clap::Parser;
use serde_json::{Value, json};

use sizes::Sizes;

type Outcome<T = ()> = Result<T, String>;

/// Each way of launching ours, and the most time that it should take, with plain CUDA's as 1.
const TARGETS: [(&str, f64); 2] = [("unchecked", 1.05), ("checked", 1.10)];
/// Timings drift, so the programs take turns, and the best median of each counts.
const ROUNDS: usize = 3;

/// Times the benchmark suite in plain CUDA C++, and checks every result.
#[derive(Parser)]
struct Arguments {
    /// Also run `bench` of this `gridlane` command, and print the ratios
    #[arg(long, value_name = "GRIDLANE")]
    beside: Option<PathBuf>,
    /// The index of the GPU
    #[arg(long, default_value_t = 0)]
    gpu: u16,
    /// Use tiny inputs and one round: a quick check, not a benchmark
    #[arg(long)]
    small: bool,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
}

fn bench(gridlane: &Path, arguments: &Arguments, mode: &str) -> Outcome<Value> {
    let failed = |why: &dyn std::fmt::Display| format!("`{} bench`: {why}", gridlane.display());
    let output = Command::new(gridlane)
        .args(["bench", "--json", "--device"])
        .arg(format!("cuda:{}", arguments.gpu))
        .args(arguments.small.then_some("--small"))
        .args((mode == "unchecked").then_some("--unchecked"))
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| failed(&error))?;
    if !output.status.success() {
        return Err(failed(&output.status));
    }
    serde_json::from_slice(&output.stdout).map_err(|error| failed(&error))
}

/// The least of one figure over all rounds.
fn best(rounds: &[Value], pointer: &str) -> Outcome<f64> {
    rounds.iter().try_fold(f64::INFINITY, |least, round| {
        let figure = round.pointer(pointer).and_then(Value::as_f64);
        Ok(least.min(figure.ok_or_else(|| format!("a run has no {pointer}"))?))
    })
}

fn table(plain: &[Value], ours: &[Vec<Value>; 2]) -> Outcome<String> {
    let kernels = plain[0]["kernels"].as_object().into_iter().flatten();
    let rows = kernels.map(|(name, _)| (name.as_str(), format!("/kernels/{name}/median"), 1e3));
    let compared = || {
        TARGETS
            .iter()
            .zip(ours)
            .filter(|(_, runs)| !runs.is_empty())
    };
    let mut text = format!("{:12}{:>14}", "kernel", "plain, µs");
    // Writing to a `String` cannot fail.
    for ((mode, most), _) in compared() {
        let _ = write!(
            text,
            "{:>16}{:>16}",
            format!("{mode}, µs"),
            format!("at most {most:.2}")
        );
    }
    for (name, pointer, scale) in rows.chain([("one launch", "/launch_us".into(), 1.0)]) {
        let theirs = best(plain, &pointer)?;
        let _ = write!(text, "\n{name:12}{:14.1}", theirs * scale);
        for ((_, most), runs) in compared() {
            let time = best(runs, &pointer)?;
            let mark = if time > theirs * most { "over " } else { "" };
            let _ = write!(
                text,
                "{:16.1}{:>16}",
                time * scale,
                format!("{mark}{:.2}", time / theirs)
            );
        }
    }
    Ok(text)
}

fn run(arguments: &Arguments) -> Outcome<String> {
    let gpu = gpu::Gpu::open(arguments.gpu)?;
    let (sizes, rounds) = if arguments.small {
        (Sizes::SMALL, 1)
    } else {
        (Sizes::FULL, ROUNDS)
    };
    let (mut plain, mut ours) = (Vec::new(), [Vec::new(), Vec::new()]);
    for _ in 0..rounds {
        plain.push(suite::run(&gpu, &sizes)?);
        if let Some(gridlane) = &arguments.beside {
            for ((mode, _), runs) in TARGETS.iter().zip(&mut ours) {
                runs.push(bench(gridlane, arguments, mode)?);
            }
        }
    }
    if arguments.json {
        Ok(json!({"plain": plain, "unchecked": ours[0], "checked": ours[1]}).to_string())
    } else {
        table(&plain, &ours)
    }
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(report) => {
            println!("{report}");
            ExitCode::SUCCESS
        }
        Err(reason) => {
            eprintln!("error: {reason}");
            ExitCode::FAILURE
        }
    }
}
