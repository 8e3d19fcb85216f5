//! Times Vello's and Lampshade's shaders on a Gridlane device and on wgpu's own driver, and compares their results.

mod native;
mod ours;
mod picture;
mod sort;
#[cfg(test)]
mod tests;
mod work;

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use gridlane::{Client, Settings};
use vello::AaConfig;

use native::Native;
use ours::Ours;
use sort::{Lampshade, random_words};
use work::{Cubes, Outcome, Result, Work};

const SIDE: u32 = 1024;
const SHAPES: usize = 20_000;
const ITEMS: usize = 1 << 21;

type Make<'a> = &'a dyn Fn() -> Result<Work>;

#[derive(Parser)]
struct Options {
    /// Only the work whose name has this in it
    #[arg(default_value = "")]
    only: String,
    #[arg(long, default_value = "cpu")]
    device: String,
    /// The runs of which each dispatch's best counts
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Where to save Vello's picture
    #[arg(long)]
    png: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (client, lampshade, words) = (
        Client::open(&options.device)?,
        Lampshade::find()?,
        random_words(ITEMS),
    );
    let unfused = open_unfused(&options.device)?;
    // Each with the start of the names of the shaders that it is here to time.
    let all: [(&str, &str, Make); 5] = [
        ("vello", "", &|| {
            Ok(picture::work(SIDE, SHAPES, AaConfig::Area))
        }),
        ("multisampled", "fine", &|| {
            Ok(picture::work(SIDE, SHAPES, AaConfig::Msaa16))
        }),
        ("prefix sum", "scan", &|| lampshade.prefix_sum(&words)),
        ("sort of keys", "keys", &|| lampshade.sort(&words, false)),
        ("sort of pairs", "pairs", &|| lampshade.sort(&words, true)),
    ];
    let mut ratios = Vec::new();
    for (name, prefix, make) in all.into_iter().filter(|it| it.0.contains(&options.only)) {
        let work = make()?;
        let (ours, native) = (Ours::compile(&client, &work)?, Native::compile(&work)?);
        let mut best = [ours.run()?, native.run()?];
        for _ in 1..options.runs {
            for (best, next) in best.iter_mut().zip([ours.run()?, native.run()?]) {
                best.times = best
                    .times
                    .iter()
                    .zip(next.times)
                    .map(|(&a, b)| a.min(b))
                    .collect();
            }
        }
        let unfused = Ours::compile(&unfused, &work)?.run()?;
        check(&work, &unfused.output, &best[1].output)
            .map_err(|error| format!("{name}: {error}"))?;
        println!(
            "{name}, in ms on {} and on {}",
            options.device,
            native.adapter()
        );
        ratios.extend(report(&work, prefix, &best));
        if let Some(path) = options.png.as_ref().filter(|_| name == "vello") {
            let mut png = png::Encoder::new(File::create(path)?, SIDE, SIDE);
            png.set_color(png::ColorType::Rgba);
            png.write_header()?.write_image_data(&best[0].output)?;
        }
    }
    let mean = (ratios.iter().map(|it| it.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!("geometric mean of {} shaders: {mean:.2}x", ratios.len());
    Ok(())
}

/// Prints each shader's time, and gives the ratios. A dispatch of one cube would time only its submission.
fn report(work: &Work, prefix: &str, outcomes: &[Outcome; 2]) -> Vec<f64> {
    let mut ratios = Vec::new();
    for (nth, text) in work
        .shaders
        .iter()
        .enumerate()
        .filter(|it| it.1.name.starts_with(prefix))
    {
        let [ours, native] = outcomes.each_ref().map(|outcome| {
            let own = work
                .dispatches
                .iter()
                .zip(&outcome.times)
                .filter(|(it, _)| it.shader == nth && it.cubes != Cubes::Counts([1; 3]));
            own.map(|(_, time)| time).sum::<Duration>().as_secs_f64() * 1e3
        });
        if ours > 0.0 {
            println!(
                "  {:<20}{ours:>10.3}{native:>10.3}{:>8.1}x",
                text.name,
                native / ours
            );
            ratios.push(native / ours);
        }
    }
    let [ours, native] = outcomes
        .each_ref()
        .map(|it| it.times.iter().sum::<Duration>().as_secs_f64() * 1e3);
    println!(
        "  {:<20}{ours:>10.3}{native:>10.3}{:>8.1}x",
        "every dispatch",
        native / ours
    );
    ratios
}

/// WGSL lets a multiply fuse with an add, and lavapipe does not. Vello's coverage of a steep edge shows the difference.
fn open_unfused(device: &str) -> gridlane::Result<Client> {
    Client::open_with(&Settings::default().with_device(device).with_fuse(false))
}

/// Integers must be equal. In a picture a channel may round the other way, and in rare pixels a sample or two of 16
/// may fall on the other side of an edge.
fn check(work: &Work, ours: &[u8], native: &[u8]) -> Result<()> {
    let (rounding, samples) = work.memories[work.output].size.map_or((0, 0), |_| (1, 32));
    let beyond = |most: u8| {
        ours.iter()
            .zip(native)
            .filter(|(a, b)| a.abs_diff(**b) > most)
            .count()
    };
    if ours.len() == native.len() && beyond(samples) == 0 && beyond(rounding) <= ours.len() / 1000 {
        return Ok(());
    }
    Err(format!(
        "{} of {} bytes differ from wgpu's",
        beyond(rounding),
        ours.len()
    )
    .into())
}
