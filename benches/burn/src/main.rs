//! Times one model on whichever back end `Device::flex()` is, and prints JSON.
//!
//!     burn-bench CASE SECONDS [WEIGHTS INPUT OUTPUT]
//!
//! The input and the output are raw little-endian arrays.

mod resnet;

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use burn::nn::transformer::TransformerEncoderInput;
use burn::nn::{Linear, LinearConfig};
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::tensor::{DType, Distribution};
use burn_examples::cnn::{Cnn, learn};
use burn_examples::mini_lm::{self, MiniLm};

const BATCH: usize = 64;
const TOKENS: usize = 128;

/// One run, which gives what it has computed.
type Run = Box<dyn FnMut() -> TensorData>;

#[derive(Module, Debug)]
struct Mlp {
    layers: [Linear; 3],
}

impl Mlp {
    fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        let [first, second, last] = &self.layers;
        last.forward(relu(
            second.forward(relu(first.forward(images.flatten(1, 3)))),
        ))
    }
}

/// A step of Adam, on a new batch each time so that the gradients do not fade away.
fn training<M: Module + 'static>(
    model: M,
    forward: fn(&M, Tensor<4>) -> Tensor<2>,
    device: &Device,
) -> Run {
    let batch = |_| {
        let labels = Tensor::<1, Int>::random([BATCH], Distribution::Uniform(0.0, 10.0), device);
        (
            Tensor::<4>::random([BATCH, 1, 28, 28], Distribution::Default, device),
            labels,
        )
    };
    let (images, labels): (Vec<_>, Vec<_>) = (0..61).map(batch).unzip();
    let (mut model, mut optimiser, mut rng) = (
        Some(model),
        AdamConfig::new().init(),
        fastrand::Rng::with_seed(1),
    );
    Box::new(move || {
        let old = model.take().expect("each step leaves one");
        let scores = forward(&old, images[rng.usize(..images.len())].clone());
        let (new, loss) = learn(
            old,
            &mut optimiser,
            scores,
            labels[rng.usize(..labels.len())].clone(),
        );
        model = Some(new);
        loss.into_data()
    })
}

fn prepare(case: &str, files: &[String]) -> Result<Run, Box<dyn Error>> {
    let (device, learning) = (Device::flex(), Device::flex().autodiff());
    let (name, batch) = case.split_once('-').unwrap_or((case, "1"));
    let batch: usize = batch.parse()?;
    Ok(match (name, files) {
        ("mlp", []) => {
            let layers = [(784, 512), (512, 512), (512, 10)]
                .map(|(from, to)| LinearConfig::new(from, to).init(&learning));
            training(Mlp { layers }, Mlp::forward, &learning)
        }
        ("cnn", []) => training(
            Cnn::new(28, [32, 64], 10, &learning),
            Cnn::forward,
            &learning,
        ),
        ("encoder", []) => {
            let model = mini_lm::encoder(&device);
            let x = Tensor::<3>::random(
                [batch, TOKENS, mini_lm::WIDTH],
                Distribution::Normal(0.0, 1.0),
                &device,
            );
            Box::new(move || {
                model
                    .forward(TransformerEncoderInput::new(x.clone()))
                    .into_data()
            })
        }
        ("minilm", [weights, input, _]) => {
            let model = MiniLm::load(Path::new(weights), &device)?;
            let ids =
                TensorData::from_bytes_vec(std::fs::read(input)?, [batch, TOKENS], DType::I32);
            Box::new(move || {
                let ids = Tensor::<2, Int>::from_data(ids.clone(), &device);
                model.forward(ids.clone(), ids.equal_elem(0)).into_data()
            })
        }
        ("resnet", [weights, input, _]) => {
            let model = resnet::ResNet::load(Path::new(weights), &device)?;
            let images =
                TensorData::from_bytes_vec(std::fs::read(input)?, [batch, 3, 224, 224], DType::F32);
            Box::new(move || {
                model
                    .forward(Tensor::from_data(images.clone(), &device))
                    .into_data()
            })
        }
        _ => {
            return Err(
                format!("there is no case `{case}` that takes {} files", files.len()).into(),
            );
        }
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [case, seconds, files @ ..] = &arguments[..] else {
        return Err("usage: burn-bench CASE SECONDS [WEIGHTS INPUT OUTPUT]".into());
    };
    let (mut run, seconds) = (prepare(case, files)?, seconds.parse::<f64>()?);
    let mut timed = || {
        let start = Instant::now();
        let result = run();
        Device::flex()
            .sync()
            .map(|()| (start.elapsed().as_secs_f64(), result))
    };
    timed()?;
    let (_, result) = timed()?;
    let mut times = Vec::new();
    while times.len() < 3 || times.iter().sum::<f64>() < seconds {
        times.push(timed()?.0);
    }
    times.sort_by(f64::total_cmp);
    if let [.., output] = files {
        std::fs::write(output, result.as_bytes())?;
    }
    println!(
        r#"{{"device": "{:?}", "ms": {}}}"#,
        Device::flex(),
        1e3 * times[times.len() / 2]
    );
    Ok(())
}
