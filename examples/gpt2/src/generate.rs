//! Greedy decoding.

use gridlane_ops as ops;

use crate::{Model, Result, Sequence};

/// The tokens that follow a prompt, each the likeliest. It ends early after the end of a text, or
/// after an error.
pub struct Generation<'a> {
    sequence: Sequence<'a>,
    unread: Vec<u32>,
    left: usize,
}

impl Model {
    /// Continues a prompt by up to `count` tokens.
    pub fn generate(&self, prompt: &[u32], count: usize) -> Result<Generation<'_>> {
        self.config().check_tokens(prompt, count)?;
        Ok(Generation {
            sequence: self.sequence(),
            unread: prompt.to_vec(),
            left: count,
        })
    }
}

impl Generation<'_> {
    fn likeliest(&mut self) -> Result<u32> {
        let (logits, client) = (
            self.sequence.feed(&self.unread)?,
            &self.sequence.model.client,
        );
        let (best, sum) = (
            ops::argmax(client, &logits, 0)?,
            ops::sum(client, &logits, 0)?,
        );
        let (best, sum) = client.read_many((&best, &sum))?;
        examples_common::check_logits(sum[0])?;
        self.unread = best;
        Ok(self.unread[0])
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let (token, end) = (self.likeliest(), self.sequence.model.config().end_of_text);
        if !token.as_ref().is_ok_and(|&token| Some(token) != end) {
            self.left = 0;
        }
        Some(token)
    }
}
