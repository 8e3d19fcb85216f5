//! The network: its weights, and the pass from tokens to logits.

use examples_common::{Format, Stored};
use gridlane::prelude::*;
use gridlane::{DeviceKind, Graph};
use gridlane_ops::{self as ops, Attention, Cursor, KeyValueCache, Quantisation, Rotary, Weights};

use crate::checkpoint::{Name, Tensors};
use crate::{Checkpoint, Config, Error, Result};

/// A long prompt is fed in this many tokens at a time, which bounds what is between the layers.
const TOKENS_AT_ONCE: usize = 256;

/// One graph decodes up to so many tokens. Each reads the keys of all of them, so more would cost time.
const TOKENS_A_GRAPH: usize = 128;

type Floats = TensorBuffer<f32>;
type Cache = KeyValueCache<f16>;

struct Loader<'a> {
    client: &'a Client,
    tensors: Box<dyn Tensors>,
    quantisation: Option<Quantisation>,
    loaded: u64,
    progress: &'a dyn Fn(u64, u64),
}

impl Loader<'_> {
    fn read(&mut self, name: &Name, shape: &[usize]) -> Result<Stored> {
        let stored = self.tensors.read(name, shape)?;
        self.loaded += stored.bytes.len() as u64;
        (self.progress)(self.loaded, self.tensors.data_len());
        Ok(stored)
    }

    fn vector(&mut self, name: &Name, len: usize) -> Result<Floats> {
        self.read(name, &[len])?.tensor(self.client, &[len])
    }

    /// Rows that are no whole number of the format's blocks take Q8_0 if they can, and else stay floats.
    fn quantised(
        &self,
        stored: Stored,
        inputs: usize,
        wanted: Option<Quantisation>,
    ) -> Result<Stored> {
        let mut formats = wanted.into_iter().flat_map(|it| [it, Quantisation::Q8_0]);
        match (
            stored.format,
            formats.find(|it| inputs.is_multiple_of(it.block_len())),
        ) {
            (Format::Quantised(_), _) | (_, None) => Ok(stored),
            (_, Some(format)) => Ok(Stored {
                format: Format::Quantised(format),
                bytes: format.encode(&stored.floats()?)?,
            }),
        }
    }

    /// Matrices of one input, each with its outputs. Neighbours of one format become one matrix.
    fn stacked(&mut self, parts: &[(Name, usize)], inputs: usize) -> Result<Vec<Weights>> {
        let mut stacks: Vec<(Stored, usize)> = Vec::new();
        for (name, outputs) in parts {
            let stored = self.read(name, &[*outputs, inputs])?;
            match (
                self.quantised(stored, inputs, self.quantisation)?,
                stacks.last_mut(),
            ) {
                (stored, Some((stack, rows))) if stack.format == stored.format => {
                    stack.bytes.extend(stored.bytes);
                    *rows += outputs;
                }
                (stored, _) => stacks.push((stored, *outputs)),
            }
        }
        stacks
            .iter()
            .map(|(stored, outputs)| stored.weights(self.client, [*outputs, inputs]))
            .collect()
    }

    fn matrix(&mut self, name: Name, [outputs, inputs]: [usize; 2]) -> Result<Weights> {
        Ok(self.stacked(&[(name, outputs)], inputs)?.remove(0))
    }

    /// Each logit rests on one row alone, so a table of tokens keeps eight bits.
    fn table(&mut self, name: &Name, shape: [usize; 2]) -> Result<Weights> {
        let stored = self.read(name, &shape)?;
        let wanted = self.quantisation.map(|_| Quantisation::Q8_0);
        self.quantised(stored, shape[1], wanted)?
            .weights(self.client, shape)
    }
}

struct Block {
    attention_norm: Floats,
    /// They give the queries, the keys and the values, one after another.
    attention_in: Vec<Weights>,
    attention_out: Weights,
    perceptron_norm: Floats,
    gate: Weights,
    up: Weights,
    down: Weights,
}

impl Block {
    fn load(loader: &mut Loader<'_>, config: &Config, nth: usize) -> Result<Self> {
        let (
            &Config {
                width,
                inner_width,
                head_width,
                ..
            },
            name,
        ) = (config, |a, b| Name::in_block(nth, a, b));
        let (queries, keys) = (config.heads * head_width, config.groups * head_width);
        let attention_in = [
            (name("attn_q", "self_attn.q_proj"), queries),
            (name("attn_k", "self_attn.k_proj"), keys),
            (name("attn_v", "self_attn.v_proj"), keys),
        ];
        Ok(Self {
            attention_norm: loader.vector(&name("attn_norm", "input_layernorm"), width)?,
            attention_in: loader.stacked(&attention_in, width)?,
            attention_out: loader
                .matrix(name("attn_output", "self_attn.o_proj"), [width, queries])?,
            perceptron_norm: loader.vector(&name("ffn_norm", "post_attention_layernorm"), width)?,
            gate: loader.matrix(name("ffn_gate", "mlp.gate_proj"), [inner_width, width])?,
            up: loader.matrix(name("ffn_up", "mlp.up_proj"), [inner_width, width])?,
            down: loader.matrix(name("ffn_down", "mlp.down_proj"), [width, inner_width])?,
        })
    }
}

/// A model whose weights are on a device.
pub struct Model {
    pub(crate) client: Client,
    pub(crate) config: Config,
    embeddings: Weights,
    blocks: Vec<Block>,
    final_norm: Floats,
    output: Weights,
    rotary: Rotary,
}

impl Model {
    /// Loads a model, and compiles its kernels. Weights that are floats are given `quantisation`, if there
    /// is one. `progress` is told the bytes loaded so far, and those in all.
    pub fn load(
        client: &Client,
        Checkpoint { config, tensors }: Checkpoint,
        quantisation: Option<Quantisation>,
        progress: &dyn Fn(u64, u64),
    ) -> Result<Self> {
        let loader = &mut Loader {
            client,
            tensors,
            quantisation,
            loaded: 0,
            progress,
        };
        let (table, output) = (
            [config.vocabulary, config.width],
            Name::new("output", "lm_head"),
        );
        if loader.tensors.has(&Name::in_block(
            config.layers,
            "attn_norm",
            "input_layernorm",
        )) {
            return Err(Error::new(format!(
                "the model has more blocks than the {} that it declares",
                config.layers
            )));
        }
        let embeddings = loader.table(&Name::new("token_embd", "model.embed_tokens"), table)?;
        let model = Self {
            blocks: (0..config.layers)
                .map(|nth| Block::load(loader, &config, nth))
                .collect::<Result<_>>()?,
            final_norm: loader.vector(&Name::new("output_norm", "model.norm"), config.width)?,
            output: if loader.tensors.has(&output) {
                loader.table(&output, table)?
            } else {
                embeddings.clone()
            },
            rotary: Rotary::from_angles(client, &config.angles(), config.pairing)?,
            client: client.clone(),
            embeddings,
            config,
        };
        client.sync()?;
        Ok(model)
    }

    /// Compiles every kernel that a pass of any length needs, side by side.
    pub fn warm(&self) -> Result<()> {
        let mut caches = self.sequence().caches;
        let (client, two) = (&self.client, self.client.zeros(2)?);
        Ok(client.warm(|| {
            self.logits(&two, &mut caches, None, 1)?;
            if self.decodes_by_graph() {
                let cursor = self.cursor(&mut caches, 0)?;
                ops::to_dense(
                    client,
                    &self.logits(&two.slice(..1)?, &mut caches, Some(&cursor), 1)?,
                )?;
            }
            Ok(())
        })?)
    }

    /// On a GPU, launching a token's few hundred kernels one by one takes longer than running them.
    fn decodes_by_graph(&self) -> bool {
        self.client.properties().kind != DeviceKind::Cpu
    }

    /// A cursor that reaches beyond `position`, with room for it in the caches.
    fn cursor(&self, caches: &mut [Cache], position: usize) -> gridlane::Result<Cursor<f32>> {
        let span = (position + 1).next_multiple_of(TOKENS_A_GRAPH);
        let (cursor, token) = (
            Cursor::new(&self.client, span as u32)?,
            [self.config.groups, 1, self.config.head_width],
        );
        caches
            .iter_mut()
            .try_for_each(|cache| cache.reserve(&self.client, [&token; 2], &cursor))?;
        Ok(cursor)
    }

    /// Starts a text.
    pub fn sequence(&self) -> Sequence<'_> {
        let caches = self.blocks.iter().map(|_| Cache::default()).collect();
        Sequence {
            model: self,
            caches,
            tokens: Vec::new(),
            step: None,
        }
    }

    /// Mixes the values of all tokens so far, for each of the last `kept`.
    fn attend(
        &self,
        block: &Block,
        x: &Floats,
        (cache, cursor): (&mut Cache, Option<&Cursor<f32>>),
        kept: usize,
    ) -> gridlane::Result<Floats> {
        let (
            client,
            &Config {
                heads,
                groups,
                head_width,
                ..
            },
        ) = (&self.client, &self.config);
        let (x, tokens) = (
            ops::rms_norm(client, x, &block.attention_norm, self.config.epsilon)?,
            x.shape()[0],
        );
        let parts = block
            .attention_in
            .iter()
            .map(|weights| ops::linear(client, &x, weights));
        let mixed = match &parts.collect::<gridlane::Result<Vec<_>>>()?[..] {
            [whole] => whole.clone(),
            parts => ops::concatenate(client, parts, 1)?,
        };
        let by_head =
            ops::reshape(&mixed, &[tokens, heads + 2 * groups, head_width])?.permute(&[1, 0, 2])?;
        let (unturned, values) = (
            by_head.slice(0, ..heads + groups)?,
            by_head.slice(0, heads + groups..)?,
        );
        let turned = match cursor {
            Some(cursor) => self.rotary.apply_at(client, &unturned, cursor)?,
            None => self.rotary.apply(client, &unturned, cache.len())?,
        };
        let keys = turned.slice(0, heads..)?;
        let ([keys, values], options) = match cursor {
            Some(cursor) => (
                cache.store_at(client, &keys, &values, cursor)?,
                cursor.attention(),
            ),
            None => (cache.append(client, &keys, &values)?, Attention::causal()),
        };
        let queries = turned.slice(0, ..heads)?.slice(1, tokens - kept..)?;
        let mut out =
            ops::attention(client, &queries, &keys, &values, &options)?.permute(&[1, 0, 2])?;
        if !out.is_dense() || client.is_warming() {
            out = ops::to_dense(client, &out)?;
        }
        ops::reshape(&out, &[kept, heads * head_width])
    }

    /// The logits that follow each of the last `wanted` tokens. With a cursor, there is one token.
    fn logits(
        &self,
        tokens: &Buffer<u32>,
        caches: &mut [Cache],
        cursor: Option<&Cursor<f32>>,
        wanted: usize,
    ) -> gridlane::Result<Floats> {
        let (client, epsilon) = (&self.client, self.config.epsilon);
        let add = device_fn!(|sum: f32, residual: [f32; 1]| sum + residual[0]);
        let gated = device_fn!(|up: f32, gate: [f32; 1]| up * gate[0] / (1.0 + (-gate[0]).exp()));
        let mut x = self.embeddings.rows(client, tokens)?;
        for (nth, (block, cache)) in self.blocks.iter().zip(caches).enumerate() {
            // After the last block's keys and values, only the wanted tokens matter.
            let kept = if nth + 1 == self.blocks.len() {
                wanted
            } else {
                tokens.len()
            };
            let (mixed, residual) = (
                self.attend(block, &x, (cache, cursor), kept)?,
                x.slice(0, tokens.len() - kept..)?,
            );
            x = ops::linear_then(client, &mixed, &block.attention_out, [&residual], add)?;
            let normal = ops::rms_norm(client, &x, &block.perceptron_norm, epsilon)?;
            let gate = ops::linear(client, &normal, &block.gate)?;
            let inner = ops::linear_then(client, &normal, &block.up, [&gate], gated)?;
            x = ops::linear_then(client, &inner, &block.down, [&x], add)?;
        }
        ops::linear(
            client,
            &ops::rms_norm(client, &x, &self.final_norm, epsilon)?,
            &self.output,
        )
    }
}

/// The pass for one token, wherever its cursor is.
struct Step {
    token: Buffer<u32>,
    cursor: Cursor<f32>,
    graph: Graph<Floats>,
}

/// A text that a model is reading.
pub struct Sequence<'a> {
    pub(crate) model: &'a Model,
    caches: Vec<Cache>,
    tokens: Vec<u32>,
    step: Option<Step>,
}

impl Sequence<'_> {
    fn pass(&mut self, tokens: &[u32], wanted: usize) -> Result<Floats> {
        // A pass that failed may have added to some of the caches.
        self.caches
            .iter_mut()
            .for_each(|cache| cache.truncate(self.tokens.len()));
        let logits = if tokens.len() == wanted && wanted == 1 && self.model.decodes_by_graph() {
            self.replay(tokens)?
        } else {
            self.step = None;
            self.model.logits(
                &self.model.client.create(tokens)?,
                &mut self.caches,
                None,
                wanted,
            )?
        };
        self.tokens.extend(tokens);
        Ok(logits)
    }

    fn replay(&mut self, token: &[u32]) -> gridlane::Result<Floats> {
        let (model, position) = (self.model, self.tokens.len());
        let client = &model.client;
        let mut step = match self
            .step
            .take()
            .filter(|step| position < step.cursor.span())
        {
            Some(step) => step,
            None => {
                let (token, cursor) = (client.empty(1)?, model.cursor(&mut self.caches, position)?);
                let graph =
                    client.record(|| model.logits(&token, &mut self.caches, Some(&cursor), 1))?;
                Step {
                    token,
                    cursor,
                    graph,
                }
            }
        };
        client.write(&mut step.token, token)?;
        step.cursor.move_to(client, position)?;
        client.replay(&step.graph)?;
        self.caches.iter_mut().for_each(Cache::advance);
        // The next replay overwrites the graph's own.
        ops::to_dense(client, self.step.insert(step).graph.output())
    }

    /// Appends tokens, and gives the logit of each token that could come next.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<Floats> {
        self.model.config.check_tokens(tokens, self.tokens.len())?;
        let (earlier, last) = tokens.split_at((tokens.len() - 1) / TOKENS_AT_ONCE * TOKENS_AT_ONCE);
        for part in earlier.chunks(TOKENS_AT_ONCE) {
            self.pass(part, 0)?;
        }
        Ok(ops::reshape(
            &self.pass(last, 1)?,
            &[self.model.config.vocabulary],
        )?)
    }

    /// Forgets the text from where it differs from `tokens`, and gives those that are left to feed. That
    /// includes at least the last.
    pub fn rewind<'t>(&mut self, tokens: &'t [u32]) -> &'t [u32] {
        let alike = self
            .tokens
            .iter()
            .zip(tokens)
            .take_while(|(old, new)| old == new)
            .count();
        self.tokens
            .truncate(alike.min(tokens.len().saturating_sub(1)));
        &tokens[self.tokens.len()..]
    }

    /// Appends tokens, and gives the model's perplexity on all but the first of them.
    pub fn perplexity(&mut self, tokens: &[u32]) -> Result<f64> {
        self.model.config.check_tokens(tokens, self.tokens.len())?;
        if tokens.len() < 2 {
            return Err(Error::new(
                "a perplexity needs a text of at least two tokens",
            ));
        }
        let (client, mut total) = (&self.model.client, 0.0);
        for (part, next) in tokens
            .chunks(TOKENS_AT_ONCE)
            .zip(tokens[1..].chunks(TOKENS_AT_ONCE))
        {
            let logs = ops::log_softmax(
                client,
                &self.pass(part, part.len())?.slice(0, ..next.len())?,
                1,
            )?;
            let chosen = ops::gather_elements(
                client,
                &logs,
                1,
                &client.create_tensor(&[next.len(), 1], next)?,
            )?;
            total += client
                .read(&chosen)?
                .into_iter()
                .map(f64::from)
                .sum::<f64>();
        }
        examples_common::check_logits(total as f32)?;
        Ok((-total / (tokens.len() - 1) as f64).exp())
    }
}
