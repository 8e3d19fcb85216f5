//! A token's position as data, so that one graph serves for token after token.

use gridlane::prelude::*;
use gridlane::{CallSite, Error, Result};

use super::Attention;
use crate::Real;
use crate::view::empty;

/// The position of the token that is being decoded, kept on the device. A graph fixes its scalars and its
/// shapes, so its operations take a cursor in their place, and always see [`span`](Self::span) keys.
#[derive(Clone, Debug)]
pub struct Cursor<T> {
    pub(super) position: Buffer<u32>,
    /// Hides the keys after the position.
    mask: TensorBuffer<T>,
}

#[kernel]
fn move_cursor<T: Float>(position: &mut [u32], mask: &mut [T], to: u32) {
    if ABSOLUTE_POS < mask.len() {
        mask[ABSOLUTE_POS] = if ABSOLUTE_POS > to as usize {
            T::NEG_INFINITY
        } else {
            T::ZERO
        };
    }
    if ABSOLUTE_POS == 0 {
        position[0] = to;
    }
}

impl<T: Real> Cursor<T> {
    /// A cursor at 0, for the positions below `span`.
    #[track_caller]
    pub fn new(client: &Client, span: u32) -> Result<Self> {
        let (position, mask) = (client.empty(1)?, empty(client, &[span as usize])?);
        let mut cursor = Self { position, mask };
        cursor.move_to(client, 0).map(|()| cursor)
    }

    /// The positions that it can have.
    pub fn span(&self) -> usize {
        self.mask.len()
    }

    /// Sets the position for the work that is queued from now on. Call it between a graph's replays.
    #[track_caller]
    pub fn move_to(&mut self, client: &Client, position: usize) -> Result<()> {
        let (_call, span) = (CallSite::enter(), self.span());
        if position >= span {
            return Err(Error::Invalid(format!(
                "a cursor with a span of {span} has no position {position}"
            )));
        }
        move_cursor::launch(
            client,
            Grid::cover(span),
            &mut self.position,
            &mut self.mask,
            position as u32,
        )
    }

    /// The options with which a query sees the keys up to the position, and that one.
    pub fn attention(&self) -> Attention<T> {
        Attention::default().with_mask(&self.mask)
    }
}
