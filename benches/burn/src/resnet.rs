//! ResNet-50, with the names of `timm`'s weights.

use std::path::Path;

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::pool::{AdaptiveAvgPool2dConfig, MaxPool2dConfig};
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::store::{ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore, SafetensorsStoreError};
use burn::tensor::activation::relu;

fn padding(size: usize) -> PaddingConfig2d {
    PaddingConfig2d::Explicit(size / 2, size / 2, size / 2, size / 2)
}

/// A convolution and its batch norm.
#[derive(Module, Debug)]
struct Layer {
    conv: Conv2d,
    bn: BatchNorm,
}

impl Layer {
    fn new(channels: [usize; 2], size: usize, stride: usize, device: &Device) -> Self {
        let conv = Conv2dConfig::new(channels, [size; 2])
            .with_stride([stride; 2])
            .with_padding(padding(size));
        Self {
            conv: conv.with_bias(false).init(device),
            bn: BatchNormConfig::new(channels[1]).init(device),
        }
    }

    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        self.bn.forward(self.conv.forward(x))
    }
}

#[derive(Module, Debug)]
struct Block {
    step1: Layer,
    step2: Layer,
    step3: Layer,
    downsample: Option<Layer>,
}

impl Block {
    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        let y = relu(self.step2.forward(relu(self.step1.forward(x.clone()))));
        let y = self.step3.forward(y);
        relu(y + self.downsample.iter().fold(x, |x, layer| layer.forward(x)))
    }
}

#[derive(Module, Debug)]
pub struct ResNet {
    step1: Layer,
    layer1: Vec<Block>,
    layer2: Vec<Block>,
    layer3: Vec<Block>,
    layer4: Vec<Block>,
    fc: Linear,
}

impl ResNet {
    pub fn load(file: &Path, device: &Device) -> Result<Self, SafetensorsStoreError> {
        let stage = |blocks: usize, inputs: usize, width: usize, stride: usize| {
            let block = |nth: usize| {
                let (inputs, stride) = if nth == 0 {
                    (inputs, stride)
                } else {
                    (4 * width, 1)
                };
                Block {
                    step1: Layer::new([inputs, width], 1, 1, device),
                    step2: Layer::new([width, width], 3, stride, device),
                    step3: Layer::new([width, 4 * width], 1, 1, device),
                    downsample: (nth == 0)
                        .then(|| Layer::new([inputs, 4 * width], 1, stride, device)),
                }
            };
            (0..blocks).map(block).collect()
        };
        let mut model = Self {
            step1: Layer::new([3, 64], 7, 2, device),
            layer1: stage(3, 64, 64, 1),
            layer2: stage(4, 256, 128, 2),
            layer3: stage(6, 512, 256, 2),
            layer4: stage(3, 1024, 512, 2),
            fc: LinearConfig::new(2048, 1000).init(device),
        };
        let mut store = SafetensorsStore::from_file(file)
            .with_from_adapter(PyTorchToBurnAdapter)
            .with_key_remapping(r"(conv|bn)(\d)", "step$2.$1")
            .with_key_remapping(r"downsample\.0", "downsample.conv")
            .with_key_remapping(r"downsample\.1", "downsample.bn");
        model.load_from(&mut store)?;
        Ok(model)
    }

    pub fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        let pool = MaxPool2dConfig::new([3, 3])
            .with_strides([2, 2])
            .with_padding(padding(3))
            .init();
        let x = pool.forward(relu(self.step1.forward(images)));
        let blocks = [&self.layer1, &self.layer2, &self.layer3, &self.layer4]
            .into_iter()
            .flatten();
        let x = AdaptiveAvgPool2dConfig::new([1, 1])
            .init()
            .forward(blocks.fold(x, |x, block| block.forward(x)));
        self.fc.forward(x.flatten(1, 3))
    }
}
