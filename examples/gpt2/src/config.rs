//! A model's `config.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, Result};

/// The most of any size, so that products of two fit.
const LARGEST: usize = 1 << 24;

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
    /// Reads the `config.json` in a model's folder.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("config.json");
        let text = std::fs::read(&path).map_err(|cause| Error::in_file(&path, cause))?;
        Self::parse(&text).map_err(|cause| Error::in_file(&path, cause))
    }

    fn parse(text: &[u8]) -> Result<Self> {
        let fields: Value = serde_json::from_slice(text).map_err(Error::new)?;
        // Any other value of these would need other arithmetic.
        let fixed = [
            ("model_type", json!("gpt2")),
            ("activation_function", json!("gelu_new")),
            ("scale_attn_weights", json!(true)),
            ("scale_attn_by_inverse_layer_idx", json!(false)),
            ("tie_word_embeddings", json!(true)),
        ];
        for (name, wanted) in fixed {
            if let Some(found) = fields.get(name).filter(|&found| *found != wanted) {
                return Err(Error::new(format!(
                    "its `{name}` is {found}, and only {wanted} is supported"
                )));
            }
        }
        let config = Self::deserialize(fields).map_err(Error::new)?;
        let sizes = [
            ("vocab_size", config.vocabulary),
            ("n_positions", config.positions),
            ("n_embd", config.width),
            ("n_head", config.heads),
            ("n_layer", config.layers),
            ("n_inner", config.n_inner.unwrap_or(1)),
        ];
        if let Some((name, size)) = sizes.iter().find(|(_, size)| !(1..=LARGEST).contains(size)) {
            return Err(Error::new(format!(
                "its `{name}` is {size}, not from 1 to {LARGEST}"
            )));
        }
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
        if tokens.is_empty() {
            return Err(Error::new("the prompt has no tokens; give it some text"));
        }
        if let Some(token) = tokens
            .iter()
            .find(|&&token| token as usize >= self.vocabulary)
        {
            return Err(Error::new(format!(
                "the prompt has token {token}, but the model knows only {}; use the model's own tokenizer",
                self.vocabulary
            )));
        }
        if tokens.len().saturating_add(others) > self.positions {
            return Err(Error::new(format!(
                "a prompt of {} tokens and {others} more do not fit the model's {} positions; shorten \
                 the prompt, or ask for fewer tokens",
                tokens.len(),
                self.positions
            )));
        }
        Ok(())
    }
}
