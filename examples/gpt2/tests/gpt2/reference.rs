//! A tiny random model, its files, and GPT-2 in plain Rust to run it with.

use std::collections::BTreeMap;
use std::path::Path;

use gridlane::f16;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const VOCABULARY: usize = 27;
pub const POSITIONS: usize = 300;
const WIDTH: usize = 15;
const HEADS: usize = 3;
const INNER: usize = 35;
const LAYERS: usize = 2;

pub struct Tiny {
    pub config: Value,
    /// Each tensor's shape and elements, which are exact in `f16`.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Tiny {
    pub fn new() -> Self {
        let mut shapes = vec![
            ("wte.weight".to_owned(), vec![VOCABULARY, WIDTH]),
            ("wpe.weight".to_owned(), vec![POSITIONS, WIDTH]),
        ];
        let mut affine = |name: String, shape: &[usize]| {
            shapes.push((format!("{name}.weight"), shape.to_vec()));
            shapes.push((format!("{name}.bias"), shape[shape.len() - 1..].to_vec()));
        };
        affine("ln_f".into(), &[WIDTH]);
        for nth in 0..LAYERS {
            affine(format!("h.{nth}.ln_1"), &[WIDTH]);
            affine(format!("h.{nth}.attn.c_attn"), &[WIDTH, 3 * WIDTH]);
            affine(format!("h.{nth}.attn.c_proj"), &[WIDTH, WIDTH]);
            affine(format!("h.{nth}.ln_2"), &[WIDTH]);
            affine(format!("h.{nth}.mlp.c_fc"), &[WIDTH, INNER]);
            affine(format!("h.{nth}.mlp.c_proj"), &[INNER, WIDTH]);
        }
        let mut rng = fastrand::Rng::with_seed(7);
        let fill = |(name, shape): (String, Vec<usize>)| {
            let data = (0..shape.iter().product()).map(|_: usize| rng.i32(-64..=64) as f32 / 64.0);
            (name, (shape, data.collect()))
        };
        let config = json!({
            "model_type": "gpt2", "vocab_size": VOCABULARY, "n_positions": POSITIONS, "n_embd": WIDTH,
            "n_head": HEADS, "n_inner": INNER, "n_layer": LAYERS, "layer_norm_epsilon": 1e-5,
        });
        Self {
            config,
            tensors: shapes.into_iter().map(fill).collect(),
        }
    }

    pub fn weights_file(&self, dtype: Dtype, prefix: &str) -> Vec<u8> {
        let encode = |&value: &f32| match dtype {
            Dtype::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        };
        let bytes: Vec<Vec<u8>> = self
            .tensors
            .values()
            .map(|(_, data)| data.iter().flat_map(encode).collect())
            .collect();
        let views = self
            .tensors
            .iter()
            .zip(&bytes)
            .map(|((name, (shape, _)), bytes)| {
                (
                    format!("{prefix}{name}"),
                    TensorView::new(dtype, shape.clone(), bytes).unwrap(),
                )
            });
        safetensors::serialize(views, None).unwrap()
    }

    /// Its tokens are the letters, and `!` as the last.
    pub fn write_to(&self, folder: &Path) {
        let vocabulary: BTreeMap<char, u32> = ('a'..='z').chain(['!']).zip(0..).collect();
        let tokenizer = json!({
            "version": "1.0",
            "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0},
            "decoder": {"type": "Fuse"},
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        });
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(folder.join("tokenizer.json"), tokenizer.to_string()).unwrap();
        std::fs::write(folder.join("config.json"), self.config.to_string()).unwrap();
        std::fs::write(
            folder.join("model.safetensors"),
            self.weights_file(Dtype::F32, ""),
        )
        .unwrap();
    }

    pub fn folder(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        self.write_to(folder.path());
        folder
    }

    fn rows(&self, name: &str) -> Vec<Vec<f64>> {
        let (shape, data) = &self.tensors[name];
        let rows = data.chunks(shape[shape.len() - 1]);
        rows.map(|row| row.iter().map(|&x| f64::from(x)).collect())
            .collect()
    }

    fn linear(&self, name: &str, xs: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let (weight, bias) = (
            self.rows(&format!("{name}.weight")),
            self.rows(&format!("{name}.bias")),
        );
        xs.iter().map(|x| add(&mix(x, &weight), &bias[0])).collect()
    }

    fn normalise(&self, name: &str, xs: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let (weight, bias) = (
            self.rows(&format!("{name}.weight")),
            self.rows(&format!("{name}.bias")),
        );
        let each = |x: &Vec<f64>| {
            let mean = x.iter().sum::<f64>() / WIDTH as f64;
            let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / WIDTH as f64;
            (0..WIDTH)
                .map(|at| (x[at] - mean) / (variance + 1e-5).sqrt() * weight[0][at] + bias[0][at])
                .collect()
        };
        xs.iter().map(each).collect()
    }

    /// The logits after each of these tokens, with no cache.
    pub fn logits(&self, tokens: &[u32]) -> Vec<Vec<f64>> {
        let (table, positions) = (self.rows("wte.weight"), self.rows("wpe.weight"));
        let mut xs: Vec<_> = tokens
            .iter()
            .zip(&positions)
            .map(|(&token, position)| add(&table[token as usize], position))
            .collect();
        let add_all = |xs: &[Vec<f64>], ys: Vec<Vec<f64>>| {
            xs.iter()
                .zip(ys)
                .map(|(x, y)| add(x, &y))
                .collect::<Vec<_>>()
        };
        for nth in 0..LAYERS {
            let name = |part| format!("h.{nth}.{part}");
            let mixed = self.linear(&name("attn.c_attn"), &self.normalise(&name("ln_1"), &xs));
            let attended: Vec<_> = (1..=xs.len()).map(|seen| attend(&mixed[..seen])).collect();
            xs = add_all(&xs, self.linear(&name("attn.c_proj"), &attended));
            let mut inner = self.linear(&name("mlp.c_fc"), &self.normalise(&name("ln_2"), &xs));
            for x in inner.iter_mut().flatten() {
                *x *= 0.5
                    + 0.5
                        * ((2.0 / std::f64::consts::PI).sqrt() * (*x + 0.044715 * x.powi(3)))
                            .tanh();
            }
            xs = add_all(&xs, self.linear(&name("mlp.c_proj"), &inner));
        }
        let logits = |x: &Vec<f64>| table.iter().map(|row| dot(row, x)).collect();
        self.normalise("ln_f", &xs).iter().map(logits).collect()
    }

    pub fn greedy(&self, prompt: &[u32], count: usize) -> Vec<u32> {
        let mut tokens = prompt.to_vec();
        for _ in 0..count {
            let logits = self.logits(&tokens).pop().unwrap();
            tokens.push(
                (0..VOCABULARY)
                    .max_by(|&a, &b| logits[a].total_cmp(&logits[b]))
                    .unwrap() as u32,
            );
        }
        tokens.split_off(prompt.len())
    }
}

fn add(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The sum of the rows, each times its share.
fn mix(shares: &[f64], rows: &[impl AsRef<[f64]>]) -> Vec<f64> {
    let column = |at: usize| {
        shares
            .iter()
            .zip(rows)
            .map(|(share, row)| share * row.as_ref()[at])
            .sum()
    };
    (0..rows[0].as_ref().len()).map(column).collect()
}

/// What the last token takes from all of them.
fn attend(mixed: &[Vec<f64>]) -> Vec<f64> {
    let features = WIDTH / HEADS;
    let head = |head: usize| {
        let part = |third: usize| {
            mixed
                .iter()
                .map(move |row| &row[third * WIDTH + head * features..][..features])
        };
        let query = part(0).next_back().unwrap();
        let powers: Vec<f64> = part(1)
            .map(|key| (dot(query, key) / (features as f64).sqrt()).exp())
            .collect();
        let sum: f64 = powers.iter().sum();
        mix(&powers, &part(2).collect::<Vec<_>>())
            .into_iter()
            .map(move |x| x / sum)
    };
    (0..HEADS).flat_map(head).collect()
}
