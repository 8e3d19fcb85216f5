//! Runs many threads against one tight budget for a long time, and checks every result.
//!
//! The run is cut into rounds. After each, every buffer is checked and dropped, the pools must be
//! empty, and the host's memory is sampled.

mod host_memory;
mod worker;

use std::error::Error;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::Parser;
use gridlane::{Client, Settings};

use crate::host_memory::Sample;
use crate::worker::{Shared, Worker};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Well under what the threads keep alive, so that relocation and spill never stop.
const BUDGET_PER_THREAD: u64 = 1 << 20;
const LEAST_BUDGET: u64 = 8 << 20;

/// Runs many threads against one tight budget, and checks every result. GRIDLANE_DEVICE and the
/// other settings apply
#[derive(Parser)]
struct Options {
    /// How long to run
    #[arg(long, default_value_t = 600)]
    seconds: u32,
    /// How often to stop and sample the host's memory
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(2..))]
    rounds: u32,
    /// How many threads queue work
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u64).range(1..=256))]
    threads: u64,
    /// Decides what each thread does, but not how they interleave
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn soak(options: &Options) -> Result<()> {
    let budget = LEAST_BUDGET.max(options.threads * BUDGET_PER_THREAD);
    let settings = Settings::from_env()?
        .with_memory_budget(budget)
        .with_spill(true);
    let shared = Shared {
        client: Client::open_with(&settings)?,
        second_device: Client::open_with(&settings)?,
        mailbox: Mutex::default(),
        pinning: Mutex::default(),
    };
    let mut seeds = fastrand::Rng::with_seed(options.seed);
    let mut workers =
        Vec::from_iter((0..options.threads).map(|_| Worker::new(&shared, seeds.fork())));
    let round_time = Duration::from_secs(options.seconds.into()) / options.rounds;

    println!(
        "{} threads on {}",
        options.threads,
        shared.client.properties().id
    );
    println!("round      steps  relocations  spilled MiB  heap KiB  resident KiB");
    let mut samples = Vec::new();
    for round in 1..=options.rounds {
        // Before any thread starts, so that the budget is exceeded however they are scheduled.
        for worker in &mut workers {
            worker.fill()?;
        }
        let end = Instant::now() + round_time;
        std::thread::scope(|scope| {
            let threads = Vec::from_iter(
                workers
                    .iter_mut()
                    .map(|it| scope.spawn(move || it.run(end))),
            );
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
        })?;
        shared.check_and_empty()?;
        let (sample, usage) = (Sample::now(), shared.client.memory_usage());
        samples.push(sample);
        println!(
            "{round:5} {:10} {:12} {:12} {:9} {:>13}",
            workers.iter().flat_map(|worker| worker.counts).sum::<u64>(),
            usage.relocations,
            usage.total_spilled_bytes >> 20,
            sample.heap >> 10,
            sample
                .resident
                .map_or("-".into(), |bytes| (bytes >> 10).to_string()),
        );
    }
    for (index, (name, ..)) in worker::STEPS.iter().enumerate() {
        let count: u64 = workers.iter().map(|worker| worker.counts[index]).sum();
        println!("{count:10} {name}");
    }
    host_memory::check_flat(&samples)?;
    println!("every result was right, and host memory was flat");
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = soak(&Options::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
