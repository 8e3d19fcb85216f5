//! Random weights in the shape of SmolLM2-135M, for timing a machine that has no model's files.

use examples_common::{Format, Stored};
use gridlane::f16;
use gridlane_ops::Pairing;

use crate::checkpoint::{Name, Tensors};
use crate::{Checkpoint, Config, Result};

struct Random(fastrand::Rng);

impl Tensors for Random {
    fn data_len(&self) -> u64 {
        0
    }

    fn has(&self, _: &Name) -> bool {
        false
    }

    /// A row's elements are scaled so that sums keep their size from layer to layer.
    fn read(&mut self, _: &Name, shape: &[usize]) -> Result<Stored> {
        let scale = shape
            .get(1)
            .map_or(1.0, |&inputs| (inputs as f32).sqrt().recip());
        let element = |_: usize| f16::from_f32((2.0 * self.0.f32() - 1.0) * scale).to_le_bytes();
        let bytes = (0..shape.iter().product()).flat_map(element).collect();
        Ok(Stored {
            format: Format::F16,
            bytes,
        })
    }
}

impl Checkpoint {
    /// A model of so many layers, with the same weights each time. SmolLM2-135M has 30.
    pub fn generated(layers: usize, vocabulary: usize) -> Result<Self> {
        let config = Config {
            vocabulary,
            positions: 8192,
            width: 576,
            inner_width: 1536,
            layers,
            heads: 9,
            groups: 3,
            head_width: 64,
            epsilon: 1e-5,
            rotary_base: 100_000.0,
            rotary_divisors: Vec::new(),
            pairing: Pairing::Halves,
        };
        config.check()?;
        Ok(Self {
            config,
            tensors: Box::new(Random(fastrand::Rng::with_seed(1))),
        })
    }
}
