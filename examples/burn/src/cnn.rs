//! A small convolutional classifier.

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use burn::tensor::activation::relu;

/// Two convolutions of 3 × 3, each with a pool, and a linear layer.
#[derive(Module, Debug)]
pub struct Cnn {
    convolutions: [Conv2d; 2],
    pool: MaxPool2d,
    head: Linear,
}

impl Cnn {
    /// For grey images of this side, with so many channels after each convolution.
    pub fn new(side: usize, [first, second]: [usize; 2], classes: usize, device: &Device) -> Self {
        let convolution = |channels| {
            Conv2dConfig::new(channels, [3, 3])
                .with_padding(PaddingConfig2d::Same)
                .init(device)
        };
        Self {
            convolutions: [[1, first], [first, second]].map(convolution),
            pool: MaxPool2dConfig::new([2, 2]).with_strides([2, 2]).init(),
            head: LinearConfig::new(second * (side / 4).pow(2), classes).init(device),
        }
    }

    /// Each class's score for each of `[batch, 1, side, side]`.
    pub fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        let layer = |x, convolution: &Conv2d| self.pool.forward(relu(convolution.forward(x)));
        self.head
            .forward(self.convolutions.iter().fold(images, layer).flatten(1, 3))
    }
}

/// One step of training a classifier that gave these scores. It gives the new model and the loss.
pub fn learn<M: Module>(
    model: M,
    optimiser: &mut ModuleOptimizer,
    scores: Tensor<2>,
    labels: Tensor<1, Int>,
) -> (M, Tensor<1>) {
    let loss = CrossEntropyLossConfig::new()
        .init(&scores.device())
        .forward(scores, labels);
    let gradients = GradientsParams::from_grads(loss.backward(), &model);
    (optimiser.step(1e-3, model, gradients), loss.detach())
}
