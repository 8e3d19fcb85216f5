//! A tiny random model, and Llama in plain Rust to run it with.

use std::collections::BTreeMap;

pub const VOCABULARY: usize = 12;
pub const WIDTH: usize = 32;
pub const INNER: usize = 40;
pub const HEADS: usize = 4;
pub const GROUPS: usize = 2;
pub const HEAD: usize = 6;
pub const LAYERS: usize = 2;
pub const BASE: f64 = 500.0;
pub const EPSILON: f64 = 0.01;

pub struct Tiny {
    /// Each tensor's shape and elements, by its name in GGUF. Rotary pairs are a half head apart.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Tiny {
    pub fn new() -> Self {
        let whole = [
            ("token_embd", vec![VOCABULARY, WIDTH]),
            ("output_norm", vec![WIDTH]),
            ("output", vec![VOCABULARY, WIDTH]),
        ];
        let block = [
            ("attn_norm", vec![WIDTH]),
            ("attn_q", vec![HEADS * HEAD, WIDTH]),
            ("attn_k", vec![GROUPS * HEAD, WIDTH]),
            ("attn_v", vec![GROUPS * HEAD, WIDTH]),
            ("attn_output", vec![WIDTH, HEADS * HEAD]),
            ("ffn_norm", vec![WIDTH]),
            ("ffn_gate", vec![INNER, WIDTH]),
            ("ffn_up", vec![INNER, WIDTH]),
            ("ffn_down", vec![WIDTH, INNER]),
        ];
        let blocks = (0..LAYERS).flat_map(|nth| {
            block
                .clone()
                .map(|(name, shape)| (format!("blk.{nth}.{name}"), shape))
        });
        let mut rng = fastrand::Rng::with_seed(3);
        let tensors = whole
            .map(|(name, shape)| (name.to_owned(), shape))
            .into_iter()
            .chain(blocks)
            .map(|(name, shape)| {
                let centre = if shape.len() == 1 { 1.0 } else { 0.0 };
                let data = (0..shape.iter().product())
                    .map(|_: usize| centre + (rng.f32() - 0.5) * 0.7)
                    .collect();
                (name, (shape, data))
            });
        Self {
            tensors: tensors.collect(),
        }
    }

    fn rows(&self, name: &str) -> Vec<Vec<f64>> {
        let (shape, data) = &self.tensors[name];
        data.chunks(shape[shape.len() - 1])
            .map(|row| row.iter().map(|&x| x.into()).collect())
            .collect()
    }

    fn times(&self, name: &str, x: &[f64]) -> Vec<f64> {
        self.rows(name).iter().map(|row| dot(row, x)).collect()
    }

    fn normalised(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let scale = (dot(x, x) / WIDTH as f64 + EPSILON).sqrt().recip();
        x.iter()
            .zip(&self.rows(name)[0])
            .map(|(x, gain)| x * scale * gain)
            .collect()
    }

    /// The logits after each token.
    pub fn logits(&self, tokens: &[u32]) -> Vec<Vec<f64>> {
        let mut caches = vec![Vec::new(); LAYERS];
        let after = |(position, &token): (usize, &u32)| {
            let turned = |mut x: Vec<f64>| {
                for (head, pair) in (0..x.len())
                    .step_by(HEAD)
                    .flat_map(|head| (0..HEAD / 2).map(move |pair| (head, pair)))
                {
                    let (sin, cos) =
                        (position as f64 / BASE.powf(2.0 * pair as f64 / HEAD as f64)).sin_cos();
                    let (a, b) = (head + pair, head + pair + HEAD / 2);
                    (x[a], x[b]) = (x[a] * cos - x[b] * sin, x[a] * sin + x[b] * cos);
                }
                x
            };
            let mut x = self.rows("token_embd").swap_remove(token as usize);
            for (nth, cache) in caches.iter_mut().enumerate() {
                let name = |name: &str| format!("blk.{nth}.{name}");
                let normal = self.normalised(&name("attn_norm"), &x);
                let [q, k, v] =
                    ["attn_q", "attn_k", "attn_v"].map(|it| self.times(&name(it), &normal));
                cache.push((turned(k), v));
                let mut mixed = Vec::new();
                for (head, query) in turned(q).chunks(HEAD).enumerate() {
                    let group = head / (HEADS / GROUPS) * HEAD;
                    let powers =
                        Vec::from_iter(cache.iter().map(|(key, _)| {
                            (dot(query, &key[group..]) / (HEAD as f64).sqrt()).exp()
                        }));
                    let column = |at: usize| {
                        Vec::from_iter(
                            cache
                                .iter()
                                .map(|(_, value): &(_, Vec<f64>)| value[group + at]),
                        )
                    };
                    mixed.extend(
                        (0..HEAD).map(|at| dot(&powers, &column(at)) / powers.iter().sum::<f64>()),
                    );
                }
                x.iter_mut()
                    .zip(self.times(&name("attn_output"), &mixed))
                    .for_each(|(x, more)| *x += more);
                let normal = self.normalised(&name("ffn_norm"), &x);
                let [gate, up] = ["ffn_gate", "ffn_up"].map(|it| self.times(&name(it), &normal));
                let inner = Vec::from_iter(
                    gate.iter()
                        .zip(up)
                        .map(|(gate, up)| up * gate / (1.0 + (-gate).exp())),
                );
                x.iter_mut()
                    .zip(self.times(&name("ffn_down"), &inner))
                    .for_each(|(x, more)| *x += more);
            }
            self.times("output", &self.normalised("output_norm", &x))
        };
        tokens.iter().enumerate().map(after).collect()
    }
}
