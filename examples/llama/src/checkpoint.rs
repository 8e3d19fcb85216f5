//! A model's files, in either format.

use std::path::Path;

use examples_common::hub::Location;
use examples_common::{Stored, check_sizes, check_tokens};
use gridlane_ops::Pairing;

use crate::{Error, Result, Text, gguf, transformers};

/// The sizes of a model.
#[derive(Clone, Debug)]
pub struct Config {
    /// How many different tokens there are.
    pub vocabulary: usize,
    /// The most tokens in a text.
    pub positions: usize,
    pub(crate) width: usize,
    /// The width inside a block's perceptron.
    pub(crate) inner_width: usize,
    pub(crate) layers: usize,
    pub(crate) heads: usize,
    /// The heads that have keys and values.
    pub(crate) groups: usize,
    pub(crate) head_width: usize,
    pub(crate) epsilon: f64,
    pub(crate) rotary_base: f64,
    /// What each of the rotary embedding's angles is divided by, if they are.
    pub(crate) rotary_divisors: Vec<f64>,
    pub(crate) pairing: Pairing,
}

impl Config {
    pub(crate) fn check(&self) -> Result<()> {
        check_sizes(&[
            ("vocabulary", self.vocabulary),
            ("context length", self.positions),
            ("width", self.width),
            ("feed-forward width", self.inner_width),
            ("number of layers", self.layers),
            ("number of heads", self.heads),
            ("number of key-value heads", self.groups),
            ("head size", self.head_width),
        ])?;
        if !self.heads.is_multiple_of(self.groups) || !self.head_width.is_multiple_of(2) {
            return Err(Error::new(
                "its heads must have an even size, and be a multiple of its key-value heads",
            ));
        }
        Ok(())
    }

    /// The radians that each pair of a head turns by from one position to the next.
    pub(crate) fn angles(&self) -> Vec<f64> {
        let angle = |pair: usize| {
            let plain = self
                .rotary_base
                .powf(-2.0 * pair as f64 / self.head_width as f64);
            plain / self.rotary_divisors.get(pair).unwrap_or(&1.0)
        };
        (0..self.head_width / 2).map(angle).collect()
    }

    /// Checks that the model knows these tokens, and has room for `others` beside them.
    pub fn check_tokens(&self, tokens: &[u32], others: usize) -> Result<()> {
        check_tokens(tokens, others, self.vocabulary, self.positions)
    }
}

/// A tensor, by its name in a GGUF file and its name in the `transformers` library.
pub(crate) struct Name {
    pub(crate) gguf: String,
    pub(crate) transformers: String,
}

impl Name {
    pub(crate) fn new(gguf: &str, transformers: &str) -> Self {
        let [gguf, transformers] = [gguf, transformers].map(|name| format!("{name}.weight"));
        Self { gguf, transformers }
    }

    pub(crate) fn in_block(nth: usize, gguf: &str, transformers: &str) -> Self {
        Self::new(
            &format!("blk.{nth}.{gguf}"),
            &format!("model.layers.{nth}.{transformers}"),
        )
    }
}

pub(crate) trait Tensors {
    /// The bytes of all of them.
    fn data_len(&self) -> u64;

    fn has(&self, name: &Name) -> bool;

    fn read(&mut self, name: &Name, shape: &[usize]) -> Result<Stored>;
}

/// A model whose files have been opened and checked, and whose weights have not been read.
pub struct Checkpoint {
    /// Its sizes.
    pub config: Config,
    pub(crate) tensors: Box<dyn Tensors>,
}

impl Checkpoint {
    /// Opens a GGUF file, a folder of safetensors, or a model of that kind on the Hugging Face hub.
    pub fn open(model: &Path) -> Result<(Self, Text)> {
        if model.is_file() || model.extension().is_some_and(|it| it == "gguf") && !model.is_dir() {
            gguf::open(model)
        } else {
            transformers::open(&Location::of(model)?)
        }
    }
}
