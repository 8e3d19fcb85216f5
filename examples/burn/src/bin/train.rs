//! Trains a small convolutional network to tell shapes apart.

use std::error::Error;
use std::process::ExitCode;

use burn::optim::AdamConfig;
use burn::prelude::*;
use burn_examples::cnn::{Cnn, learn};
use burn_examples::shapes;
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

const SIDE: usize = 28;
const TESTS: usize = 512;

/// Trains a small convolutional network on generated images. GRIDLANE_DEVICE chooses the device.
#[derive(Parser)]
struct Options {
    /// The batches to train on
    #[arg(long, default_value_t = 300)]
    steps: u64,
    /// The images in a batch
    #[arg(long, default_value = "64")]
    batch: std::num::NonZeroU16,
    /// Chooses the images and the first weights
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn train(options: &Options) -> Result<(), Box<dyn Error>> {
    let (device, rng) = (
        Device::flex().autodiff(),
        &mut fastrand::Rng::with_seed(options.seed),
    );
    device.sync()?;
    device.seed(options.seed);
    println!("training on {:?}", Device::flex());
    let mut model = Cnn::new(SIDE, [16, 32], shapes::NAMES.len(), &device);
    let mut optimiser = AdamConfig::new().init();
    let bar = ProgressBar::new(options.steps).with_style(ProgressStyle::with_template(
        "{bar:30} {pos}/{len} {per_sec}",
    )?);
    for step in 1..=options.steps {
        let (images, labels) = shapes::batch(rng, options.batch.get().into(), SIDE, &device);
        let (scores, loss);
        scores = model.forward(images);
        (model, loss) = learn(model, &mut optimiser, scores, labels);
        let loss: f32 = loss.try_into_scalar()?;
        if step == 1 || step % 50 == 0 {
            bar.suspend(|| println!("step {step}: loss {loss:.3}"));
        }
        bar.inc(1);
    }
    bar.finish_and_clear();

    let (images, labels) = shapes::batch(rng, TESTS, SIDE, &Device::flex());
    let guesses = model.valid().forward(images).argmax(1).squeeze_dim::<1>(1);
    let right: i64 = guesses.equal(labels).int().sum().try_into_scalar()?;
    println!("{right} of {TESTS} new images are right");
    Ok(())
}

fn main() -> ExitCode {
    train(&Options::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
