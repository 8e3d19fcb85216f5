//! The keys and values of the tokens so far.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use super::Cursor;
use crate::Real;
use crate::map::cast_into;
use crate::view::{empty, merged, resized, start};

/// The tokens that there is room for at first.
const LEAST_ROOM: usize = 64;

/// The keys and values of one layer's earlier tokens, stored as `C`. It grows as needed.
#[derive(Debug)]
pub struct KeyValueCache<C> {
    /// Each has room for more tokens than it holds.
    stored: Option<[TensorBuffer<C>; 2]>,
    len: usize,
    /// The tokens that `reserve` has left written, since the cache last moved.
    reserved: usize,
}

/// X counts the elements of a token, and Y the heads.
#[kernel]
fn store_token<T: Real, C: Real>(from: &Tensor<T>, to: &mut Tensor<C>, cursor: &[u32]) {
    let (at, [own, other]) = (ABSOLUTE_POS_X, [from.rank() - 1, to.rank() - 1]);
    if at < from.shape(own) {
        // The cursor is within its span. Saying so spares the launch a check, and a graph a wait for its outcome.
        let position = (cursor[0] as usize).min(to.shape(other - 1) - 1);
        let place = start(to, CUBE_POS_Y, 2) + position * to.stride(other - 1) + at;
        to[place] = from[start(from, CUBE_POS_Y, 2) + at * from.stride(own)].cast::<C>();
    }
}

impl<C> Default for KeyValueCache<C> {
    fn default() -> Self {
        Self {
            stored: None,
            len: 0,
            reserved: 0,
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
            _ => self.larger(client, shapes, end)?,
        };
        for (new, stored) in new.iter().zip(&stored) {
            client.overwrite_tensor(&mut stored.slice(axis, self.len..end)?, |to| {
                cast_into(client, new, to)
            })?;
        }
        let views = [stored[0].slice(axis, ..end)?, stored[1].slice(axis, ..end)?];
        if !client.is_warming() {
            let has_moved = self
                .stored
                .as_ref()
                .is_none_or(|old| old[0].shape() != stored[0].shape());
            self.reserved *= usize::from(!has_moved);
            (self.stored, self.len) = (Some(stored), end);
        }
        Ok(views)
    }

    /// A copy with room for at least so many tokens, of these shapes.
    fn larger(
        &self,
        client: &Client,
        shapes: [&[usize]; 2],
        tokens: usize,
    ) -> Result<[TensorBuffer<C>; 2]> {
        let (axis, room) = (
            shapes[0].len() - 2,
            tokens.max(2 * self.len).max(LEAST_ROOM),
        );
        let [keys, values] = shapes.map(|shape| empty(client, &resized(shape, axis, room)));
        let larger = [keys?, values?];
        for (old, new) in self.stored.iter().flatten().zip(&larger) {
            cast_into(
                client,
                &old.slice(axis, ..self.len)?,
                &new.slice(axis, ..self.len)?,
            )?;
        }
        if client.is_warming() {
            cast_into(client, &larger[0], &empty::<C>(client, larger[0].shape())?)?;
        }
        Ok(larger)
    }

    /// Makes room for a cursor's whole span, ahead of recording [`store_at`](Self::store_at). Keys and values
    /// are shaped as in [`append`](Self::append), with any number of tokens.
    ///
    /// The graph stays right until the next `append` or `reserve`, which may move the cache.
    #[track_caller]
    pub fn reserve<M: Real>(
        &mut self,
        client: &Client,
        [keys, values]: [&[usize]; 2],
        cursor: &Cursor<M>,
    ) -> Result<()> {
        let _call = CallSite::enter();
        let none = |shape: &[usize]| match shape.len().checked_sub(2) {
            Some(axis) => empty::<C>(client, &resized(shape, axis, 0)),
            None => empty(client, shape),
        };
        // This checks the shapes.
        self.append(client, &none(keys)?, &none(values)?)?;
        let (axis, span) = (keys.len() - 2, cursor.span().max(self.len));
        let stored = match &self.stored {
            Some(stored) if stored[0].shape()[axis] >= span => stored.clone(),
            _ => self.larger(client, [keys, values], span)?,
        };
        // Hidden keys are read too, and a weight of 0 would not hide a NaN.
        for stored in &stored {
            crate::copy(
                client,
                &client.zeros::<C>(1)?,
                &mut stored.slice(axis, self.len..span)?,
            )?;
        }
        (self.stored, self.reserved) = (Some(stored), span);
        Ok(())
    }

    /// Stores one token at wherever the cursor is when the work runs, and gives views of the cursor's whole span.
    /// After each run, call [`advance`](Self::advance).
    #[track_caller]
    pub fn store_at<T: Real, M: Real>(
        &self,
        client: &Client,
        keys: &impl AsTensor<T>,
        values: &impl AsTensor<T>,
        cursor: &Cursor<M>,
    ) -> Result<[TensorBuffer<C>; 2]> {
        let _call = CallSite::enter();
        let store = |nth: usize, new: &TensorBuffer<T>| {
            let axis = new.shape().len().saturating_sub(2);
            let fits = |it: &&TensorBuffer<C>| {
                it.shape().len() == new.shape().len()
                    && resized(it.shape(), axis, 1) == new.shape()
                    && self.reserved >= cursor.span()
            };
            let Some(stored) = self.stored.as_ref().map(|it| &it[nth]).filter(fits) else {
                return Err(Error::Invalid(format!(
                    "cannot store {:?} at a cursor: it must be one token, of a shape that `reserve` was given with this cursor",
                    new.shape()
                )));
            };
            let (all, width) = (stored.slice(axis, ..cursor.span())?, new.shape()[axis + 1]);
            if !new.is_empty() {
                let grid = Grid::new((width.div_ceil(64), new.len() / width), 64);
                store_token::launch(
                    client,
                    grid,
                    &merged(new, 2)?,
                    &mut merged(&all, 2)?,
                    &cursor.position,
                )?;
            }
            Ok(all)
        };
        Ok([store(0, &keys.as_tensor())?, store(1, &values.as_tensor())?])
    }

    /// Counts the token that a graph has stored after the last, if there is room for one.
    pub fn advance(&mut self) {
        let room = self
            .stored
            .as_ref()
            .map_or(0, |[keys, _]| keys.shape()[keys.shape().len() - 2]);
        self.len = room.min(self.len + 1);
    }
}
