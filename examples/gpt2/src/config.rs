//! A model's `config.json`.

use std::path::Path;

use examples_common::{check_fixed, check_sizes, check_tokens, read_json};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, Result};

/// The sizes of a model.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Config {
    /// How many different tokens there are.
    #[serde(rename = "vocab_size")]
    pub vocabulary: usize,
    /// The most tokens in a text.
    #[serde(rename = "n_positions")]
    pub positions: usize,
    /// The numbers that stand for one token.
    #[serde(rename = "n_embd")]
    pub width: usize,
    /// The attention heads, which share the width equally.
    #[serde(rename = "n_head")]
    pub heads: usize,
    /// The transformer blocks.
    #[serde(rename = "n_layer")]
    pub layers: usize,
    /// What layer normalisation adds to the variance.
    #[serde(rename = "layer_norm_epsilon")]
    pub epsilon: f64,
    /// The token that an empty prompt stands for.
    #[serde(rename = "bos_token_id")]
    pub start_of_text: Option<u32>,
    /// The token that ends a text.
    #[serde(rename = "eos_token_id")]
    pub end_of_text: Option<u32>,
    n_inner: Option<usize>,
}

impl Config {
    /// Reads a `config.json`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(read_json(path)?).map_err(|cause| Error::in_file(path, cause))
    }

    fn parse(fields: Value) -> Result<Self> {
        // Any other value of these would need other arithmetic.
        let fixed = [
            ("model_type", json!("gpt2")),
            ("activation_function", json!("gelu_new")),
            ("scale_attn_weights", json!(true)),
            ("scale_attn_by_inverse_layer_idx", json!(false)),
            ("tie_word_embeddings", json!(true)),
        ];
        check_fixed(&fields, &fixed)?;
        let config = Self::deserialize(fields).map_err(Error::new)?;
        let sizes = [
            ("vocab_size", config.vocabulary),
            ("n_positions", config.positions),
            ("n_embd", config.width),
            ("n_head", config.heads),
            ("n_layer", config.layers),
            ("n_inner", config.n_inner.unwrap_or(1)),
        ];
        check_sizes(&sizes)?;
        if !config.width.is_multiple_of(config.heads) {
            return Err(Error::new("its `n_embd` is not a multiple of its `n_head`"));
        }
        Ok(config)
    }

    /// The width inside a block's perceptron.
    pub fn inner_width(&self) -> usize {
        self.n_inner.unwrap_or(4 * self.width)
    }

    /// Checks that the model knows these tokens, and has room for `others` beside them.
    pub fn check_tokens(&self, tokens: &[u32], others: usize) -> Result<()> {
        check_tokens(tokens, others, self.vocabulary, self.positions)
    }
}
