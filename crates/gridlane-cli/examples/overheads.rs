//! What graphs, autotune, profiling and the kernel cache cost and save:
//! `cargo run --release --example overheads`.

use std::error::Error;
use std::time::Instant;

use gridlane::prelude::*;
use gridlane::{Result, Settings, Tuner};

const LAUNCHES: usize = 1000;
const ROUNDS: usize = 301;
const VARIANTS: u32 = 32;

#[kernel]
pub(crate) fn bump(x: &mut [u32]) {
    x[UNIT_POS] += 1;
}

#[kernel]
pub(crate) fn wave(x: &mut [f32], #[comptime] variant: u32) {
    if ABSOLUTE_POS < x.len() {
        x[ABSOLUTE_POS] = (x[ABSOLUTE_POS] * variant as f32).sin().exp();
    }
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

/// Times 1,000 dependent launches of one 32-unit cube and a wait, made in several ways. The ways
/// take turns, so that they see the same machine.
fn launches(client: &Client, traced: &Client) -> Result<()> {
    let one = |client: &Client, x: &mut Buffer<u32>| bump::launch(client, Grid::new(1, 32), x);
    let all = |client: &Client, x: &mut Buffer<u32>| (0..LAUNCHES).try_for_each(|_| one(client, x));
    let (mut x, mut y) = (client.zeros(32)?, traced.zeros(32)?);
    let graph = client.record(|| all(client, &mut x))?;
    let tuner = Tuner::new("bump", &[1, 2]);

    let names = [
        "one by one",
        "as a graph",
        "through a tuner",
        "with profile_kernels",
    ];
    let mut times = names.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (way, times) in times.iter_mut().enumerate() {
            times.push(seconds(|| {
                match way {
                    0 => all(client, &mut x)?,
                    1 => client.replay(&graph)?,
                    2 => (0..LAUNCHES)
                        .try_for_each(|_| tuner.run(client, 32, |_| one(client, &mut x)))?,
                    _ => drop(client.profile_kernels(|| all(client, &mut x))?),
                }
                client.sync()
            })?);
        }
    }
    assert_eq!(
        client.read(&x)?,
        [(names.len() * ROUNDS * LAUNCHES) as u32; 32]
    );
    let with_trace = (0..ROUNDS / 10).map(|_| seconds(|| all(traced, &mut y).and(traced.sync())));
    let with_trace = ("with a trace", with_trace.collect::<Result<_>>()?);

    println!("{LAUNCHES} tiny launches and a wait, median");
    let mut baseline = None;
    for (name, mut times) in names.into_iter().zip(times).chain([with_trace]) {
        times.sort_by(f64::total_cmp);
        let median = times[times.len() / 2];
        let ratio = median / *baseline.get_or_insert(median);
        println!("  {name:22}{:8.1} µs {ratio:6.2}", median * 1e6);
    }
    Ok(())
}

/// Times the first launches of many kernels, each time on a new server.
fn compiles(settings: &Settings) -> Result<()> {
    println!("the first launches of {VARIANTS} kernels");
    let uncached = settings.clone().without_cache();
    for (name, settings, warms) in [
        ("with no cache", &uncached, false),
        ("after warm", &uncached, true),
        ("with an empty cache", settings, false),
        ("from the cache", settings, false),
    ] {
        let client = &Client::open_with(settings)?;
        let mut x = client.zeros(1024)?;
        let mut all = || {
            (0..VARIANTS).try_for_each(|n| wave::launch(client, Grid::cover(1024), &mut x, n + 2))
        };
        let time = seconds(|| {
            if warms {
                client.warm(&mut all)?;
            }
            all().and(client.sync())
        })?;
        let compiled = client.cache_stats().kernels_compiled;
        println!("  {name:22}{:8.1} ms, {compiled} compiled", time * 1e3);
    }
    Ok(())
}

fn main() -> std::result::Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let settings = Settings::from_env()?.with_cache(folder.path());
    let client = Client::open_with(&settings)?;
    let traced = settings
        .clone()
        .with_profile(folder.path().join("trace.json"));
    let device = client.properties();
    println!("{}: {}, {}", device.id, device.name, device.engine);
    launches(&client, &Client::open_with(&traced)?)?;
    Ok(compiles(&settings)?)
}
