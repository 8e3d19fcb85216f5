//! Choosing one token after another.

use examples_common::check_logits;
use gridlane::prelude::*;
use gridlane_ops::{self as ops, Order};

use crate::{Result, Sequence};

/// A token is drawn from this many of the likeliest.
const CANDIDATES: usize = 40;

/// A way to choose a token by its logit.
pub struct Sampler {
    temperature: f64,
    random: fastrand::Rng,
}

impl Sampler {
    /// At a temperature of 0 it takes the likeliest token.
    pub fn new(temperature: f64, seed: u64) -> Self {
        Self {
            temperature,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    fn choose(&mut self, client: &Client, logits: &TensorBuffer<f32>) -> Result<u32> {
        let sum = ops::sum(client, logits, 0)?;
        if self.temperature == 0.0 {
            let (best, sum) = client.read_many((&ops::argmax(client, logits, 0)?, &sum))?;
            return check_logits(sum[0]).map(|()| best[0]);
        }
        let (best, tokens) = ops::top_k(
            client,
            logits,
            0,
            CANDIDATES.min(logits.len()),
            Order::Descending,
        )?;
        let (best, tokens, sum) = client.read_many((&best, &tokens, &sum))?;
        check_logits(sum[0])?;
        let odds = best
            .iter()
            .map(|logit| (f64::from(logit - best[0]) / self.temperature).exp());
        let mut left = self.random.f64() * odds.clone().sum::<f64>();
        let is_drawn = |odds: f64| {
            left -= odds;
            left < 0.0
        };
        Ok(tokens[odds.clone().position(is_drawn).unwrap_or(0)])
    }
}

impl Sequence<'_> {
    /// Makes `prompt` the whole text, and continues it by up to `count` tokens. It ends early after one of
    /// `ends`, or after an error. What the text had in common with `prompt` is not read again.
    pub fn generate<'s>(
        &'s mut self,
        prompt: &[u32],
        count: usize,
        ends: &'s [u32],
        sampler: &'s mut Sampler,
    ) -> Result<impl Iterator<Item = Result<u32>> + 's> {
        self.model.config.check_tokens(prompt, count)?;
        let mut unread = Some(self.rewind(prompt).to_vec());
        Ok((0..count).map_while(move |_| {
            let logits = self.feed(&unread.take()?);
            let token = logits.and_then(|logits| sampler.choose(&self.model.client, &logits));
            unread = token
                .as_ref()
                .ok()
                .filter(|token| !ends.contains(token))
                .map(|&token| vec![token]);
            Some(token)
        }))
    }
}
