//! The keys or the values of the tokens so far, for one block.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_ops as ops;

const FIRST_CAPACITY: usize = 16;

/// A tensor of heads × tokens × features, whose room for tokens doubles when it runs out.
pub(crate) struct Cache {
    room: TensorBuffer<f32>,
}

impl Cache {
    pub(crate) fn new(client: &Client, heads: usize, features: usize) -> Result<Self> {
        let room = ops::empty(client, &[heads, FIRST_CAPACITY, features])?;
        Ok(Self { room })
    }

    /// Puts `new` after the first `past` tokens, and gives a view of them all.
    pub(crate) fn append(
        &mut self,
        client: &Client,
        past: usize,
        new: &TensorBuffer<f32>,
    ) -> Result<TensorBuffer<f32>> {
        let (mut shape, len) = (self.room.shape().to_vec(), past + new.shape()[1]);
        if len > shape[1] {
            shape[1] = len.next_power_of_two();
            let larger = ops::empty(client, &shape)?;
            ops::copy(
                client,
                &self.room.slice(1, ..past)?,
                &mut larger.slice(1, ..past)?,
            )?;
            self.room = larger;
        }
        ops::copy(client, new, &mut self.room.slice(1, past..len)?)?;
        self.room.slice(1, ..len)
    }
}
