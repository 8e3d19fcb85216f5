//! The keys and values of the tokens so far.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::Real;
use crate::map::cast_into;
use crate::view::{empty, resized};

/// The tokens that there is room for at first.
const LEAST_ROOM: usize = 64;

/// The keys and values of one layer's earlier tokens, stored as `C`. It grows as needed.
#[derive(Debug)]
pub struct KeyValueCache<C> {
    /// Each has room for more tokens than it holds.
    stored: Option<[TensorBuffer<C>; 2]>,
    len: usize,
}

impl<C> Default for KeyValueCache<C> {
    fn default() -> Self {
        Self {
            stored: None,
            len: 0,
        }
    }
}

impl<C: Real> KeyValueCache<C> {
    /// The tokens that it holds.
    pub const fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no token.
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Forgets all but the first `len` tokens. Views that [`append`](Self::append) gave earlier may then
    /// be overwritten.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Adds tokens, and gives views of all the keys and all the values, for [`attention`](crate::attention).
    /// The last axis but one counts tokens, and the others must be the same in each call.
    ///
    /// While the client is warming, the cache stays as it is.
    #[track_caller]
    pub fn append<T: Real>(
        &mut self,
        client: &Client,
        keys: &impl AsTensor<T>,
        values: &impl AsTensor<T>,
    ) -> Result<[TensorBuffer<C>; 2]> {
        let (_call, new) = (CallSite::enter(), [keys.as_tensor(), values.as_tensor()]);
        let shapes = [new[0].shape(), new[1].shape()];
        let refuse = |why: String| {
            let [keys, values] = shapes;
            Err(Error::Invalid(format!(
                "cannot cache keys {keys:?} and values {values:?}: {why}"
            )))
        };
        let ([outer @ .., count, _], [others @ .., _]) = (shapes[0], shapes[1]) else {
            return refuse("each needs at least two axes".into());
        };
        let (axis, end) = (outer.len(), self.len.saturating_add(*count));
        if others != &shapes[0][..=axis] {
            return refuse("only their last axes may differ".into());
        }
        let fits = |old: &TensorBuffer<C>, shape: &[usize]| {
            old.shape().len() == shape.len() && resized(old.shape(), axis, *count) == shape
        };
        let stored = match &self.stored {
            Some([keys, values]) if !fits(keys, shapes[0]) || !fits(values, shapes[1]) => {
                let [keys, values] =
                    [keys, values].map(|it| resized(it.shape(), it.shape().len() - 2, self.len));
                return refuse(format!("it holds keys {keys:?} and values {values:?}"));
            }
            Some(stored) if stored[0].shape()[axis] >= end && !client.is_warming() => {
                stored.clone()
            }
            stored => {
                let room = end.max(2 * self.len).max(LEAST_ROOM);
                let [keys, values] = shapes.map(|shape| empty(client, &resized(shape, axis, room)));
                let larger = [keys?, values?];
                for (old, new) in stored.iter().flatten().zip(&larger) {
                    cast_into(
                        client,
                        &old.slice(axis, ..self.len)?,
                        &new.slice(axis, ..self.len)?,
                    )?;
                }
                if client.is_warming() {
                    cast_into(client, &larger[0], &empty::<C>(client, larger[0].shape())?)?;
                }
                larger
            }
        };
        for (new, stored) in new.iter().zip(&stored) {
            client.overwrite_tensor(&mut stored.slice(axis, self.len..end)?, |to| {
                cast_into(client, new, to)
            })?;
        }
        let views = [stored[0].slice(axis, ..end)?, stored[1].slice(axis, ..end)?];
        if !client.is_warming() {
            (self.stored, self.len) = (Some(stored), end);
        }
        Ok(views)
    }
}
