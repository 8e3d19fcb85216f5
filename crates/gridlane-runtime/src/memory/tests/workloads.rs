//! Synthetic traces in the shape of common workloads, so that the pool's policy is not judged only
//! on the recorded ones.

use std::collections::VecDeque;
use std::fmt::Write;

use fastrand::Rng;

use crate::memory::Trace;

pub type Family = fn(&mut Script);

pub const FAMILIES: [(&str, Family); 6] = [
    ("transformer", |script| transformer(script, false)),
    ("checkpointed", |script| transformer(script, true)),
    ("variable-images", variable_images),
    ("unet", unet),
    ("decode", |script| serve(script, 1)),
    ("serving", |script| serve(script, 6)),
];

pub fn generate(family: Family, seed: u64) -> Trace {
    let mut script = Script {
        text: String::new(),
        ids: 0,
        rng: Rng::with_seed(seed),
    };
    family(&mut script);
    Trace::read(script.text.as_bytes()).unwrap()
}

pub struct Script {
    text: String,
    ids: u64,
    rng: Rng,
}

#[derive(Clone, Copy)]
struct Tensor {
    id: u64,
    bytes: u64,
}

impl Script {
    fn tensor(&mut self, bytes: u64) -> Tensor {
        self.ids += 1;
        writeln!(self.text, "a {} {bytes}", self.ids).unwrap();
        Tensor {
            id: self.ids,
            bytes,
        }
    }

    fn tensors(&mut self, sizes: impl IntoIterator<Item = u64>) -> Vec<Tensor> {
        sizes.into_iter().map(|bytes| self.tensor(bytes)).collect()
    }

    fn free(&mut self, tensors: impl IntoIterator<Item = Tensor>) {
        for tensor in tensors {
            writeln!(self.text, "f {}", tensor.id).unwrap();
        }
    }

    /// An operator whose input dies.
    fn map(&mut self, input: Tensor, bytes: u64) -> Tensor {
        let output = self.tensor(bytes);
        self.free([input]);
        output
    }

    fn pick(&mut self, choices: &[u64]) -> u64 {
        choices[self.rng.usize(..choices.len())]
    }

    /// Spread evenly over the logarithms of a range.
    fn spread(&mut self, low: u64, high: u64) -> u64 {
        (low as f64 * (high as f64 / low as f64).powf(self.rng.f64())) as u64
    }

    /// The backward pass of one layer: frees its activations, and adds its weights' gradients.
    fn backward(
        &mut self,
        mut flow: Tensor,
        saved: Vec<Tensor>,
        weights: &[u64],
        grads: &mut Vec<Tensor>,
    ) -> Tensor {
        let mut weights = weights.iter().rev();
        for activation in saved.into_iter().rev() {
            flow = self.map(flow, activation.bytes);
            grads.extend(self.tensors(weights.next().copied()));
            self.free([activation]);
        }
        grads.extend(self.tensors(weights.copied()));
        flow
    }

    /// An optimizer that makes `moments` states a weight on its first step, and temporaries on each.
    fn step(&mut self, grads: Vec<Tensor>, first: bool, moments: usize) {
        for grad in grads.iter().filter(|_| first) {
            self.tensors(vec![grad.bytes; moments]);
        }
        let norms = self.tensors(grads.iter().map(|_| 4));
        self.free(norms);
        let updates = self.tensors(grads.iter().map(|grad| grad.bytes));
        self.free(updates);
        self.free(grads);
    }
}

fn transformer(s: &mut Script, checkpoint: bool) {
    let (d, layers) = (s.pick(&[512, 768, 1024, 1280]), s.pick(&[6, 12, 16]));
    let (batch, vocabulary) = (s.pick(&[8, 16, 32]), s.pick(&[2, 8000, 32000, 50257]));
    let layer = [
        3 * d * d,
        3 * d,
        d * d,
        d,
        d,
        4 * d * d,
        4 * d,
        4 * d * d,
        d,
        d,
    ]
    .map(|n| 4 * n);
    let embedding = s.tensor(4 * d * vocabulary.max(30000));
    for _ in 0..layers {
        s.tensors(layer);
    }
    for step in 0..20 {
        let length = s.spread(48, 512);
        let (tokens, scores) = (batch * length, batch * (d / 64) * length * length * 4);
        let x = tokens * d * 4;
        let forward = |s: &mut Script| {
            let mut saved = s.tensors([x, tokens * 4, 3 * x]);
            let raw = s.tensor(scores);
            saved.push(s.map(raw, scores));
            for size in [x, x, 4 * x, 4 * x, x] {
                let before = s.tensor(size);
                saved.push(s.map(before, size));
            }
            saved
        };
        let mut kept = Vec::new();
        for _ in 0..layers {
            let mut saved = forward(s);
            if checkpoint {
                s.free(saved.drain(..saved.len() - 1));
            }
            kept.push(saved);
        }
        let logits = s.tensor(tokens * vocabulary * 4);
        let softmax = s.map(logits, logits.bytes);
        let mut grads = Vec::new();
        let seed = s.tensor(4);
        let mut flow = s.backward(seed, vec![softmax], &[], &mut grads);
        while let Some(mut saved) = kept.pop() {
            if checkpoint {
                saved.extend(forward(s));
            }
            flow = s.backward(flow, saved, &layer, &mut grads);
        }
        grads.push(s.map(flow, embedding.bytes));
        s.step(grads, step == 0, 2);
    }
}

fn variable_images(s: &mut Script) {
    let (width, batch) = (s.pick(&[32, 48, 64, 96]), s.pick(&[4, 8, 16, 32]));
    let stages = [2, 3, s.pick(&[4, 6, 9]), 3];
    let blocks = (0..4).flat_map(|stage| (0..stages[stage]).map(move |_| stage));
    let weights = |stage: usize| {
        let c = width << stage;
        [4 * c * c, c, 9 * c * c, c, 4 * c * c, 4 * c].map(|n| 4 * n)
    };
    for stage in blocks.clone() {
        s.tensors(weights(stage));
    }
    for step in 0..24 {
        let pixels = batch * s.spread(160, 512) * s.spread(160, 512);
        let input = s.tensor(pixels * 12);
        let mut kept = Vec::new();
        for stage in blocks.clone() {
            let (c, area) = (width << stage, pixels >> (4 + 2 * stage));
            let sizes = [c, c, 4 * c]
                .into_iter()
                .flat_map(|c| [c * area * 4, c * 4, c * area * 4]);
            kept.push((stage, s.tensors(sizes)));
        }
        let mut grads = Vec::new();
        let mut flow = s.tensor(4);
        while let Some((stage, saved)) = kept.pop() {
            flow = s.backward(flow, saved, &weights(stage), &mut grads);
        }
        s.free([flow, input]);
        s.step(grads, step == 0, 1);
    }
}

fn unet(s: &mut Script) {
    let (width, batch) = (s.pick(&[64, 128, 192]), s.pick(&[2, 4, 8]));
    for level in (0..4).chain((0..4).rev()) {
        let c = width << level;
        s.tensors(
            [9 * c * c, c, c, 9 * c * c, c, 4 * c * c]
                .repeat(2)
                .iter()
                .map(|n| 4 * n),
        );
    }
    let mut results = VecDeque::new();
    for _ in 0..12 {
        let pixels = batch * s.spread(96, 320) * s.spread(96, 320);
        let mut x = s.tensor(pixels * 16);
        for _ in 0..8 {
            let mut skips = Vec::new();
            for (level, down) in (0..4)
                .map(|l| (l, true))
                .chain((0..4).rev().map(|l| (l, false)))
            {
                let size = (width << level) * (pixels >> (2 * level)) * 4;
                if !down {
                    x = s.map(x, 2 * size);
                    s.free(skips.pop());
                }
                for _ in 0..2 {
                    let mut branch = s.tensor(x.bytes);
                    for _ in 0..4 {
                        let statistics = s.tensor(batch * 128);
                        branch = s.map(branch, size);
                        s.free([statistics]);
                    }
                    x = s.map(x, size);
                    s.free([branch]);
                }
                if down {
                    skips.push(s.tensor(size));
                }
            }
            x = s.map(x, pixels * 16);
        }
        results.push_back(x);
        if results.len() > 4 {
            s.free(results.pop_front());
        }
    }
}

/// Generation with a cache that is copied to grow, for `at_once` requests in turn.
fn serve(s: &mut Script, at_once: usize) {
    struct Request {
        cache: Vec<Tensor>,
        rows: u64,
        new: u64,
        left: u64,
    }
    let (d, layers) = (s.pick(&[576, 768, 1024, 2048]), s.pick(&[8, 12, 22]));
    let vocabulary = s.pick(&[32000, 49152, 128256]);
    s.tensor(2 * d * vocabulary);
    for _ in 0..layers {
        s.tensors(
            [
                d * d,
                d * d / 4,
                d * d / 4,
                d * d,
                3 * d * d,
                3 * d * d,
                3 * d * d,
                d,
                d,
            ]
            .map(|n| 2 * n),
        );
    }
    let mut active = VecDeque::new();
    for _ in 0..110 {
        if active.is_empty() || (active.len() < at_once && s.rng.u8(..3) == 0) {
            let (rows, new, left) = (s.pick(&[1, 2, 4, 8]), s.spread(16, 1500), s.spread(4, 16));
            active.push_back(Request {
                cache: Vec::new(),
                rows,
                new,
                left,
            });
        }
        let mut request = active.pop_front().unwrap();
        let size = request.rows * request.new * d * 2;
        let mut x = s.tensor(size);
        for layer in 0..layers as usize {
            let qkv = s.tensors([size; 4]);
            for index in [2 * layer, 2 * layer + 1] {
                match request.cache.get(index).copied() {
                    Some(old) => request.cache[index] = s.map(old, old.bytes + size),
                    None => request.cache.push(s.tensor(size)),
                }
            }
            x = s.map(x, size);
            s.free(qkv);
            let gates = s.tensors([3 * size; 3]);
            x = s.map(x, size);
            s.free(gates);
        }
        let logits = s.map(x, request.rows * vocabulary * 4);
        s.free([logits]);
        (request.new, request.left) = (1, request.left - 1);
        if request.left == 0 {
            s.free(request.cache);
        } else {
            active.push_back(request);
        }
    }
}
