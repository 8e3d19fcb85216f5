//! The network: its weights, and the pass from tokens to the next token's logits.

use std::path::Path;

use gridlane::prelude::*;
use gridlane_ops as ops;

use crate::cache::Cache;
use crate::weights::Weights;
use crate::{Config, Result};

/// The token table is kept in parts of up to this many elements, 32 MiB. Whole, it is larger than
/// some GPUs allow a buffer to be, and than a small budget.
const TABLE_PART: usize = 8 << 20;
/// A long prompt is fed in this many tokens at a time, which bounds the attention scores.
const TOKENS_AT_ONCE: usize = 256;

type Floats = TensorBuffer<f32>;

#[device]
fn gelu(x: f32) -> f32 {
    const ROOT_OF_TWO_OVER_PI: f32 = 0.797_884_6;
    0.5 * x * (1.0 + (ROOT_OF_TWO_OVER_PI * (x + 0.044715 * x * x * x)).tanh())
}

/// Scales scores of heads × queries × keys, and hides from each query the keys that come after it.
/// The queries are the last of the keys.
#[kernel]
fn scale_and_mask(scores: &mut Tensor<f32>, scale: f32) {
    let (key, query, head) = (ABSOLUTE_POS_X, CUBE_POS_Y, CUBE_POS_Z);
    if key < scores.shape(2) {
        let is_visible = key + scores.shape(1) <= query + scores.shape(2);
        let scaled = scores[[head, query, key]] * scale;
        scores[[head, query, key]] = if is_visible {
            scaled
        } else {
            f32::NEG_INFINITY
        };
    }
}

/// The weight and the bias of a linear layer or of a normalisation.
struct Affine {
    weight: Floats,
    bias: Floats,
}

impl Affine {
    fn load(weights: &mut Weights, name: &str, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            weight: weights.tensor(&format!("{name}.weight"), shape)?,
            bias: weights.tensor(&format!("{name}.bias"), &shape[shape.len() - 1..])?,
        })
    }

    /// Lays each output's weights side by side, which a single token reads fastest.
    fn turned(mut self, client: &Client) -> Result<Self> {
        self.weight = ops::transpose(client, &self.weight, 0, 1)?.permute(&[1, 0])?;
        Ok(self)
    }

    /// `finish` of each product and its bias.
    fn apply(
        &self,
        client: &Client,
        x: &Floats,
        finish: DeviceFn<fn(f32, f32) -> f32>,
    ) -> Result<Floats> {
        let product = ops::matmul(client, x, &self.weight)?;
        Ok(ops::map2(client, &product, &self.bias, finish)?)
    }

    /// `residual` plus the layer's output.
    fn add_to(&self, client: &Client, x: &Floats, residual: &Floats) -> Result<Floats> {
        let product = ops::matmul(client, x, &self.weight)?;
        let add = device_fn!(|product: f32, bias: f32, residual: f32| product + bias + residual);
        Ok(ops::map3(client, &product, &self.bias, residual, add)?)
    }
}

struct Block {
    attention_norm: Affine,
    attention_in: Affine,
    attention_out: Affine,
    perceptron_norm: Affine,
    perceptron_in: Affine,
    perceptron_out: Affine,
}

impl Block {
    fn load(client: &Client, weights: &mut Weights, config: &Config, nth: usize) -> Result<Self> {
        let (width, inner) = (config.width, config.inner_width());
        let mut load =
            |name: &str, shape: &[usize]| Affine::load(weights, &format!("h.{nth}.{name}"), shape);
        Ok(Self {
            attention_norm: load("ln_1", &[width])?,
            attention_in: load("attn.c_attn", &[width, 3 * width])?.turned(client)?,
            attention_out: load("attn.c_proj", &[width, width])?.turned(client)?,
            perceptron_norm: load("ln_2", &[width])?,
            perceptron_in: load("mlp.c_fc", &[width, inner])?.turned(client)?,
            perceptron_out: load("mlp.c_proj", &[inner, width])?.turned(client)?,
        })
    }
}

/// A model whose weights are on a device.
pub struct Model {
    pub(crate) client: Client,
    config: Config,
    /// Each token's embedding, which also gives its logit. All parts but the last are equally long.
    table: Vec<Floats>,
    positions: Floats,
    blocks: Vec<Block>,
    final_norm: Affine,
}

impl Model {
    /// Loads `model.safetensors` from a folder. `progress` is told the bytes loaded so far, and
    /// those in the file.
    pub fn load(
        client: &Client,
        folder: &Path,
        config: Config,
        progress: &dyn Fn(u64, u64),
    ) -> Result<Self> {
        let Config {
            vocabulary, width, ..
        } = config;
        let mut weights = Weights::open(client, folder, progress)?;
        let rows = (TABLE_PART / width).max(1);
        let part = |first: usize| {
            weights.rows(
                "wte.weight",
                &[vocabulary, width],
                first..vocabulary.min(first + rows),
            )
        };
        let table = (0..vocabulary)
            .step_by(rows)
            .map(part)
            .collect::<Result<_>>()?;
        let positions = weights.tensor("wpe.weight", &[config.positions, width])?;
        let block = |nth| Block::load(client, &mut weights, &config, nth);
        let blocks = (0..config.layers).map(block).collect::<Result<_>>()?;
        weights.check_blocks(config.layers)?;
        let final_norm = Affine::load(&mut weights, "ln_f", &[width])?;
        client.sync()?;
        let client = client.clone();
        Ok(Self {
            client,
            config,
            table,
            positions,
            blocks,
            final_norm,
        })
    }

    /// The model's sizes.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Starts a text.
    pub fn sequence(&self) -> Result<Sequence<'_>> {
        let cache = || {
            Cache::new(
                &self.client,
                self.config.heads,
                self.config.width / self.config.heads,
            )
        };
        let caches = self.blocks.iter().map(|_| Ok([cache()?, cache()?]));
        Ok(Sequence {
            model: self,
            caches: caches.collect::<Result<_>>()?,
            len: 0,
        })
    }

    fn embed(&self, tokens: &[u32], past: usize) -> Result<Floats> {
        let (client, rows) = (&self.client, self.table[0].shape()[0]);
        let embeddings = ops::empty(client, &[tokens.len(), self.config.width])?;
        for (at, &token) in tokens.iter().enumerate() {
            let (part, row) = (token as usize / rows, token as usize % rows);
            ops::copy(
                client,
                &self.table[part].slice(0, row..=row)?,
                &mut embeddings.slice(0, at..=at)?,
            )?;
        }
        let positions = self.positions.slice(0, past..past + tokens.len())?;
        Ok(ops::map2(client, &embeddings, &positions, add())?)
    }

    fn normalise(&self, x: &Floats, by: &Affine) -> Result<Floats> {
        Ok(ops::layer_norm(
            &self.client,
            x,
            &by.weight,
            &by.bias,
            self.config.epsilon,
        )?)
    }

    /// Mixes the values of all tokens so far for each new token. `mixed` is tokens × (queries, keys
    /// and values).
    fn attend(
        &self,
        mixed: &Floats,
        [keys, values]: &mut [Cache; 2],
        past: usize,
    ) -> Result<Floats> {
        const UNITS: usize = 64;
        let (client, Config { heads, width, .. }) = (&self.client, &self.config);
        let (tokens, heads, features) = (mixed.shape()[0], *heads, width / heads);
        let by_head = ops::reshape(mixed, &[tokens, 3 * heads, features])?.permute(&[1, 0, 2])?;
        let third = |nth: usize| by_head.slice(0, nth * heads..(nth + 1) * heads);
        let keys = keys.append(client, past, &third(1)?)?;
        let values = values.append(client, past, &third(2)?)?;

        let mut scores = ops::matmul(client, &third(0)?, &keys.permute(&[0, 2, 1])?)?;
        let grid = Grid::new(((past + tokens).div_ceil(UNITS), tokens, heads), UNITS);
        scale_and_mask::launch(client, grid, &mut scores, (features as f32).sqrt().recip())?;
        let shares = ops::softmax(client, &scores, 2)?;
        let out = ops::empty(client, &[tokens, heads, features])?;
        ops::matmul_into(client, &shares, &values, &mut out.permute(&[1, 0, 2])?)?;
        Ok(ops::reshape(&out, &[tokens, *width])?)
    }

    /// The last token's state after all the blocks.
    fn transform(&self, tokens: &[u32], caches: &mut [[Cache; 2]], past: usize) -> Result<Floats> {
        let client = &self.client;
        let activate = device_fn!(|product: f32, bias: f32| gelu(product + bias));
        let mut x = self.embed(tokens, past)?;
        for (block, caches) in self.blocks.iter().zip(caches) {
            let mixed = block.attention_in.apply(
                client,
                &self.normalise(&x, &block.attention_norm)?,
                add(),
            )?;
            x = block
                .attention_out
                .add_to(client, &self.attend(&mixed, caches, past)?, &x)?;
            let inner = block.perceptron_in.apply(
                client,
                &self.normalise(&x, &block.perceptron_norm)?,
                activate,
            )?;
            x = block.perceptron_out.add_to(client, &inner, &x)?;
        }
        Ok(x.slice(0, tokens.len() - 1..)?)
    }

    fn logits(&self, state: &Floats) -> Result<Floats> {
        let (client, state) = (&self.client, self.normalise(state, &self.final_norm)?);
        let (logits, mut first) = (ops::empty(client, &[1, self.config.vocabulary])?, 0);
        for part in &self.table {
            let end = first + part.shape()[0];
            ops::matmul_into(
                client,
                &state,
                &part.permute(&[1, 0])?,
                &mut logits.slice(1, first..end)?,
            )?;
            first = end;
        }
        Ok(ops::reshape(&logits, &[first])?)
    }
}

/// One closure for every plain sum, so that it is compiled once.
fn add() -> DeviceFn<fn(f32, f32) -> f32> {
    device_fn!(|a: f32, b: f32| a + b)
}

/// A text that a model is reading.
pub struct Sequence<'a> {
    pub(crate) model: &'a Model,
    /// The keys and the values of each block.
    caches: Vec<[Cache; 2]>,
    len: usize,
}

impl Sequence<'_> {
    /// Appends tokens, and gives the logit of each token that could come next.
    pub fn feed(&mut self, mut tokens: &[u32]) -> Result<TensorBuffer<f32>> {
        self.model.config.check_tokens(tokens, self.len)?;
        loop {
            let (now, later) = tokens.split_at(tokens.len().min(TOKENS_AT_ONCE));
            let state = self.model.transform(now, &mut self.caches, self.len)?;
            self.len += now.len();
            if later.is_empty() {
                return self.model.logits(&state);
            }
            tokens = later;
        }
    }
}
