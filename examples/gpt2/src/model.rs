//! The network: its weights, and the pass from tokens to the next token's logits.

use std::path::Path;

use gridlane::prelude::*;
use gridlane_ops::{self as ops, Attention, KeyValueCache, Weights};

use crate::weights::Tensors;
use crate::{Config, Result};

/// The token table is kept in parts of up to this many elements, 32 MiB. Whole, it is larger than
/// some GPUs allow a buffer to be, and than a small budget.
const TABLE_PART: usize = 8 << 20;
/// A long prompt is fed in this many tokens at a time, which bounds what is between the layers.
const TOKENS_AT_ONCE: usize = 256;

type Floats = TensorBuffer<f32>;
type Cache = KeyValueCache<f32>;

#[device]
fn gelu(x: f32) -> f32 {
    const ROOT_OF_TWO_OVER_PI: f32 = 0.797_884_6;
    0.5 * x * (1.0 + (ROOT_OF_TWO_OVER_PI * (x + 0.044715 * x * x * x)).tanh())
}

/// The weight and the bias of a linear layer or of a normalisation.
struct Affine<W> {
    weight: W,
    bias: Floats,
}

impl Affine<Floats> {
    fn load(tensors: &mut Tensors, name: &str, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            weight: tensors.tensor(&format!("{name}.weight"), shape)?,
            bias: tensors.tensor(&format!("{name}.bias"), &shape[shape.len() - 1..])?,
        })
    }

    /// The file has a row of weights for each input.
    fn packed(self, client: &Client) -> Result<Affine<Weights>> {
        let weight = Weights::pack(client, &self.weight.permute(&[1, 0])?)?;
        Ok(Affine {
            weight,
            bias: self.bias,
        })
    }
}

impl Affine<Weights> {
    /// `finish` of each product and its bias.
    fn apply(
        &self,
        client: &Client,
        x: &Floats,
        finish: DeviceFn<fn(f32, [f32; 1]) -> f32>,
    ) -> Result<Floats> {
        Ok(ops::linear_then(
            client,
            x,
            &self.weight,
            [&self.bias],
            finish,
        )?)
    }

    /// `residual` plus the layer's output.
    fn add_to(&self, client: &Client, x: &Floats, residual: &Floats) -> Result<Floats> {
        let add = device_fn!(|product: f32, others: [f32; 2]| product + others[0] + others[1]);
        Ok(ops::linear_then(
            client,
            x,
            &self.weight,
            [&self.bias, residual],
            add,
        )?)
    }
}

struct Block {
    attention_norm: Affine<Floats>,
    attention_in: Affine<Weights>,
    attention_out: Affine<Weights>,
    perceptron_norm: Affine<Floats>,
    perceptron_in: Affine<Weights>,
    perceptron_out: Affine<Weights>,
}

impl Block {
    fn load(client: &Client, tensors: &mut Tensors, config: &Config, nth: usize) -> Result<Self> {
        let (width, inner) = (config.width, config.inner_width());
        let mut load =
            |name: &str, shape: &[usize]| Affine::load(tensors, &format!("h.{nth}.{name}"), shape);
        Ok(Self {
            attention_norm: load("ln_1", &[width])?,
            attention_in: load("attn.c_attn", &[width, 3 * width])?.packed(client)?,
            attention_out: load("attn.c_proj", &[width, width])?.packed(client)?,
            perceptron_norm: load("ln_2", &[width])?,
            perceptron_in: load("mlp.c_fc", &[width, inner])?.packed(client)?,
            perceptron_out: load("mlp.c_proj", &[inner, width])?.packed(client)?,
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
    final_norm: Affine<Floats>,
}

impl Model {
    /// Loads a `model.safetensors`. `progress` is told the bytes loaded so far, and
    /// those in the file.
    pub fn load(
        client: &Client,
        path: &Path,
        config: Config,
        progress: &dyn Fn(u64, u64),
    ) -> Result<Self> {
        let Config {
            vocabulary, width, ..
        } = config;
        let mut weights = Tensors::open(client, path, progress)?;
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
    pub fn sequence(&self) -> Sequence<'_> {
        let caches = self.blocks.iter().map(|_| Cache::default()).collect();
        Sequence {
            model: self,
            caches,
            len: 0,
        }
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
        Ok(ops::map2(
            client,
            &embeddings,
            &positions,
            device_fn!(|a: f32, b: f32| a + b),
        )?)
    }

    fn normalise(&self, x: &Floats, by: &Affine<Floats>) -> Result<Floats> {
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
    fn attend(&self, mixed: &Floats, cache: &mut Cache) -> Result<Floats> {
        let (client, Config { heads, width, .. }) = (&self.client, &self.config);
        let (tokens, heads, features) = (mixed.shape()[0], *heads, width / heads);
        let by_head = ops::reshape(mixed, &[tokens, 3 * heads, features])?.permute(&[1, 0, 2])?;
        let third = |nth: usize| by_head.slice(0, nth * heads..(nth + 1) * heads);
        let [keys, values] = cache.append(client, &third(1)?, &third(2)?)?;
        let out = ops::attention(client, &third(0)?, &keys, &values, &Attention::causal())?;
        let out = ops::transpose(client, &out, 0, 1)?;
        Ok(ops::reshape(&out, &[tokens, *width])?)
    }

    /// The last token's state after all the blocks.
    fn transform(&self, tokens: &[u32], caches: &mut [Cache], past: usize) -> Result<Floats> {
        let client = &self.client;
        let activate = device_fn!(|product: f32, bias: [f32; 1]| gelu(product + bias[0]));
        let add = device_fn!(|product: f32, bias: [f32; 1]| product + bias[0]);
        let mut x = self.embed(tokens, past)?;
        for (block, cache) in self.blocks.iter().zip(caches) {
            cache.truncate(past);
            let mixed = block.attention_in.apply(
                client,
                &self.normalise(&x, &block.attention_norm)?,
                add,
            )?;
            x = block
                .attention_out
                .add_to(client, &self.attend(&mixed, cache)?, &x)?;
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

/// A text that a model is reading.
pub struct Sequence<'a> {
    pub(crate) model: &'a Model,
    /// The keys and the values of each block.
    caches: Vec<Cache>,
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
