//! GPT-2's greedy decoding, beside the same network in `candle`, which has no GPT-2 of its own.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use candle_core::{D, Device, Module, Tensor};
use candle_nn::kv_cache::KvCache;
use candle_nn::{LayerNorm, Linear};
use gpt2::{Config, Model};
use gridlane::Client;

use crate::Result;
use crate::race::REST;

/// "The river had frozen overnight, and".
const PROMPT: [u32; 7] = [464, 7850, 550, 12912, 13417, 11, 290];
const TOKENS: usize = 40;
const ROUNDS: usize = 3;

struct Block {
    norms: [LayerNorm; 2],
    /// Into and out of the attention, then into and out of the perceptron.
    linears: [Linear; 4],
}

struct Network {
    table: Tensor,
    positions: Tensor,
    blocks: Vec<Block>,
    final_norm: LayerNorm,
    heads: usize,
}

impl Network {
    /// `turned` copies the weights into the layout that `Linear` usually has, as our model does.
    fn new(tensors: &HashMap<String, Tensor>, config: &Config, turned: bool) -> Result<Self> {
        let get = |name: String| {
            tensors
                .get(&name)
                .cloned()
                .ok_or(format!("no tensor `{name}`"))
        };
        let affine = |name: &str| -> Result<_> {
            Ok((get(format!("{name}.weight"))?, get(format!("{name}.bias"))?))
        };
        let norm = |name: &str| {
            affine(name).map(|(weight, bias)| LayerNorm::new(weight, bias, config.epsilon))
        };
        let block = |nth: usize| -> Result<Block> {
            let linear = |name: &str| -> Result<Linear> {
                let (weight, bias) = affine(&format!("h.{nth}.{name}"))?;
                Ok(Linear::new(
                    if turned {
                        weight.t()?.contiguous()?
                    } else {
                        weight.t()?
                    },
                    Some(bias),
                ))
            };
            Ok(Block {
                norms: [
                    norm(&format!("h.{nth}.ln_1"))?,
                    norm(&format!("h.{nth}.ln_2"))?,
                ],
                linears: [
                    linear("attn.c_attn")?,
                    linear("attn.c_proj")?,
                    linear("mlp.c_fc")?,
                    linear("mlp.c_proj")?,
                ],
            })
        };
        Ok(Self {
            table: get("wte.weight".into())?,
            positions: get("wpe.weight".into())?,
            blocks: (0..config.layers).map(block).collect::<Result<_>>()?,
            final_norm: norm("ln_f")?,
            heads: config.heads,
        })
    }

    fn attend(&self, mixed: &Tensor, cache: &mut KvCache) -> Result<Tensor> {
        let (tokens, width) = (mixed.dim(0)?, mixed.dim(1)? / 3);
        let by_head = mixed
            .reshape((tokens, 3 * self.heads, ()))?
            .transpose(0, 1)?;
        let third = |nth: usize| {
            by_head
                .narrow(0, nth * self.heads, self.heads)?
                .contiguous()
        };
        let (keys, values) = cache.append(&third(1)?, &third(2)?)?;
        let mut scores = (third(0)?.matmul(&keys.t()?)? / ((width / self.heads) as f64).sqrt())?;
        if tokens > 1 {
            let hide = |at: usize| {
                if at % tokens > at / tokens {
                    f32::NEG_INFINITY
                } else {
                    0.0
                }
            };
            let mask = Tensor::from_iter((0..tokens * tokens).map(hide), &Device::Cpu)?;
            scores = scores.broadcast_add(&mask.reshape((tokens, tokens))?)?;
        }
        let mixed = candle_nn::ops::softmax_last_dim(&scores)?.matmul(&values)?;
        Ok(mixed.transpose(0, 1)?.reshape((tokens, width))?)
    }

    fn likeliest(&self, tokens: &[u32], caches: &mut [KvCache]) -> Result<u32> {
        let positions = self
            .positions
            .narrow(0, caches[0].current_seq_len(), tokens.len())?;
        let mut x = (self
            .table
            .index_select(&Tensor::new(tokens, &Device::Cpu)?, 0)?
            + positions)?;
        for (Block { norms, linears }, cache) in self.blocks.iter().zip(caches) {
            let attended = self.attend(&linears[0].forward(&norms[0].forward(&x)?)?, cache)?;
            x = (x + linears[1].forward(&attended)?)?;
            let inner = linears[2].forward(&norms[1].forward(&x)?)?.gelu()?;
            x = (x + linears[3].forward(&inner)?)?;
        }
        let state = self
            .final_norm
            .forward(&x.narrow(0, tokens.len() - 1, 1)?)?;
        Ok(state
            .matmul(&self.table.t()?)?
            .argmax(D::Minus1)?
            .to_vec1::<u32>()?[0])
    }

    fn generate(&self) -> impl Iterator<Item = Result<u32>> {
        let mut caches = vec![KvCache::new(1, PROMPT.len() + TOKENS); self.blocks.len()];
        let mut unread = PROMPT.to_vec();
        (0..TOKENS).map(move |_| {
            unread = vec![self.likeliest(&unread, &mut caches)?];
            Ok(unread[0])
        })
    }
}

/// The tokens, the seconds that the first took, and those that each of the others did.
fn time(mut tokens: impl Iterator<Item = Result<u32>>) -> Result<(Vec<u32>, [f64; 2])> {
    std::thread::sleep(REST);
    let start = Instant::now();
    let first = tokens.next();
    let prompt = start.elapsed().as_secs_f64();
    let tokens: Vec<u32> = first.into_iter().chain(tokens).collect::<Result<_>>()?;
    let each = (start.elapsed().as_secs_f64() - prompt) / (tokens.len() - 1) as f64;
    Ok((tokens, [prompt, each]))
}

pub fn run(client: &Client, folder: &Path) -> Result {
    let ours = Model::load(
        client,
        &folder.join("model.safetensors"),
        Config::read(&folder.join("config.json"))?,
        &|_, _| {},
    )?;
    let tensors = candle_core::safetensors::load(folder.join("model.safetensors"), &Device::Cpu)?;
    let peers = [
        Network::new(&tensors, ours.config(), false)?,
        Network::new(&tensors, ours.config(), true)?,
    ];
    let mut best = [[f64::INFINITY; 2]; 3];
    for _ in 0..ROUNDS {
        let runs = [
            time(ours.generate(&PROMPT, TOKENS)?.map(|token| Ok(token?)))?,
            time(peers[0].generate())?,
            time(peers[1].generate())?,
        ];
        for (best, (tokens, times)) in best.iter_mut().zip(&runs) {
            if *tokens != runs[0].0 {
                return Err("candle and Gridlane disagree".into());
            }
            *best = [0, 1].map(|which| best[which].min(times[which]));
        }
    }
    let names = [
        "gridlane",
        "candle, weights as stored",
        "candle, weights transposed",
    ];
    for (name, [prompt, each]) in names.into_iter().zip(best) {
        println!(
            "gpt2: {name:28}prompt {:6.1} ms   {:5.1} tokens a second",
            prompt * 1e3,
            each.recip()
        );
    }
    let ratio = |which: usize| best[1][which].min(best[2][which]) / best[0][which];
    println!(
        "gpt2: ratio {:.2} for the prompt, {:.2} for decoding",
        ratio(0),
        ratio(1)
    );
    Ok(())
}
