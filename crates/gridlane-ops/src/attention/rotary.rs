//! Rotary position embedding.

use std::f64::consts::TAU;

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use super::Cursor;
use crate::Real;
use crate::view::{empty, merged, start};

/// The heads that share a unit's sine and cosine.
const HEADS_AT_ONCE: usize = 16;
const UNITS: usize = 32;

/// Which two elements of a head turn together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pairing {
    /// Each of the first half, with its like in the second. Models on the Hugging Face hub mostly do this.
    Halves,
    /// Each even one, with the next. Llama's weights in a GGUF file are ordered for this.
    Neighbours,
}

/// A rotary position embedding, which turns each pair of a head's elements by its own angle for each position.
#[derive(Clone, Debug)]
pub struct Rotary {
    /// In 2⁻⁶⁴ of a turn, so that multiplying by a position loses nothing.
    steps: Buffer<u64>,
    pairing: Pairing,
}

/// X counts the pairs, Y the positions and Z the runs of heads. Positions count from `cursor`, unless it is empty.
#[kernel]
fn rotate_pairs<T: Float, A: Float>(
    x: &Tensor<T>,
    steps: &[u64],
    out: &mut [T],
    heads: usize,
    first_position: u64,
    cursor: &[u32],
    #[comptime] pairing: Pairing,
) {
    let (pair, pairs, rank) = (ABSOLUTE_POS_X, steps.len(), x.rank());
    if pair >= pairs {
        return;
    }
    let first_position = cursor.first().map_or(first_position, |&at| at as u64);
    let phase = steps[pair] * (first_position + CUBE_POS_Y as u64);
    let turns = match size_of::<A>() {
        4 => A::from_i32((phase >> 32) as i32),
        _ => A::from_i64(phase as i64) * A::from_f32(1.0 / 4_294_967_296.0),
    };
    let (sin, cos) = (turns * (A::PI * A::from_f32(1.0 / 2_147_483_648.0))).sin_cos();
    let places = match pairing {
        Pairing::Halves => [pair, pairs + pair],
        Pairing::Neighbours => [2 * pair, 2 * pair + 1],
    };
    for head in CUBE_POS_Z * HEADS_AT_ONCE..heads.min((CUBE_POS_Z + 1) * HEADS_AT_ONCE) {
        let from = start(x, head, 2) + CUBE_POS_Y * x.stride(rank - 2);
        let [a, b] = match x.stride(rank - 1) {
            1 => places.map(|at| x[from + at].cast::<A>()),
            step => places.map(|at| x[from + at * step].cast::<A>()),
        };
        let to = (head * CUBE_COUNT_Y + CUBE_POS_Y) * 2 * pairs;
        out[to + places[0]] = (a * cos - b * sin).cast::<T>();
        out[to + places[1]] = (a * sin + b * cos).cast::<T>();
    }
}

impl Rotary {
    /// The usual embedding for heads of `width` elements: pair `i` turns by `base^(-2i / width)` radians.
    #[track_caller]
    pub fn new(client: &Client, width: usize, base: f64, pairing: Pairing) -> Result<Self> {
        if !width.is_multiple_of(2) || width > 1 << 16 {
            let message =
                format!("a rotary embedding needs an even width of up to 65,536, not {width}");
            return Err(Error::Invalid(message));
        }
        let angles = (0..width / 2).map(|pair| base.powf(-2.0 * pair as f64 / width as f64));
        Self::from_angles(client, &Vec::from_iter(angles), pairing)
    }

    /// An embedding in which each pair turns by its angle, in radians, from one position to the next.
    #[track_caller]
    pub fn from_angles(client: &Client, angles: &[f64], pairing: Pairing) -> Result<Self> {
        let _call = CallSite::enter();
        if let Some(angle) = angles.iter().find(|angle| !angle.is_finite()) {
            return Err(Error::Invalid(format!(
                "a rotary embedding cannot turn by {angle}"
            )));
        }
        let step = |angle: &f64| ((angle / TAU).fract() * 2f64.powi(64)) as i128 as u64;
        Ok(Self {
            steps: client.create(Vec::from_iter(angles.iter().map(step)))?,
            pairing,
        })
    }

    /// Turns `[.., tokens, width]`, whose first token has this position.
    #[track_caller]
    pub fn apply<T: Real>(
        &self,
        client: &Client,
        x: &impl AsTensor<T>,
        first_position: usize,
    ) -> Result<TensorBuffer<T>> {
        let _call = CallSite::enter();
        self.turn(
            client,
            &x.as_tensor(),
            first_position,
            &self.steps.slice(..0)?.cast()?,
        )
    }

    /// The same, from wherever the cursor is when the work runs.
    #[track_caller]
    pub fn apply_at<T: Real, M>(
        &self,
        client: &Client,
        x: &impl AsTensor<T>,
        cursor: &Cursor<M>,
    ) -> Result<TensorBuffer<T>> {
        let _call = CallSite::enter();
        self.turn(client, &x.as_tensor(), 0, &cursor.position)
    }

    fn turn<T: Real>(
        &self,
        client: &Client,
        x: &TensorBuffer<T>,
        first_position: usize,
        cursor: &Buffer<u32>,
    ) -> Result<TensorBuffer<T>> {
        let pairs = self.steps.len();
        let Some(&[tokens, width]) = x.shape().last_chunk().filter(|last| last[1] == 2 * pairs)
        else {
            let (width, shape) = (2 * pairs, x.shape());
            let message = format!(
                "this rotary embedding takes the shape [.., tokens, {width}], not {shape:?}"
            );
            return Err(Error::Invalid(message));
        };
        let mut out = empty(client, x.shape())?;
        if !out.is_empty() {
            let (heads, x, first) = (
                x.len() / (tokens * width),
                merged(x, 2)?,
                first_position as u64,
            );
            let grid = Grid::new(
                (pairs.div_ceil(UNITS), tokens, heads.div_ceil(HEADS_AT_ONCE)),
                UNITS,
            );
            rotate_pairs::launch::<T, T::Wide>(
                client,
                grid,
                &x,
                &self.steps,
                &mut out,
                heads,
                first,
                cursor,
                self.pairing,
            )?;
        }
        Ok(out)
    }
}
