//! Scaled dot-product attention, and what goes with it in a transformer.

mod cache;
mod cursor;
mod fragments;
mod kernels;
mod rotary;

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

pub use cache::KeyValueCache;
pub use cursor::Cursor;
pub use rotary::{Pairing, Rotary};

use crate::Real;
use crate::view::{broadcast, empty, reshape, with_axis};

/// The most elements in a query, a key or a value.
const WIDEST_HEAD: usize = 512;

/// The options of [`attention`]. By default each query sees every key, and scores are divided by the
/// square root of a key's length.
#[derive(Clone, Debug)]
pub struct Attention<T> {
    is_causal: bool,
    scale: Option<f64>,
    mask: Option<TensorBuffer<T>>,
}

impl<T> Default for Attention<T> {
    fn default() -> Self {
        Self {
            is_causal: false,
            scale: None,
            mask: None,
        }
    }
}

impl<T> Attention<T> {
    /// The queries are those of the last keys, and each sees no key after its own.
    pub fn causal() -> Self {
        Self {
            is_causal: true,
            ..Self::default()
        }
    }

    /// Scores are multiplied by this.
    #[must_use]
    pub fn with_scale(self, scale: f64) -> Self {
        Self {
            scale: Some(scale),
            ..self
        }
    }

    /// This is [broadcast] to `[batch, heads, queries, keys]`, and added to the scaled scores. -∞ hides a key.
    #[must_use]
    pub fn with_mask(self, mask: &impl AsTensor<T>) -> Self {
        Self {
            mask: Some(mask.as_tensor().into_owned()),
            ..self
        }
    }
}

fn with_four_axes<T>(x: &TensorBuffer<T>) -> Result<TensorBuffer<T>> {
    (x.shape().len()..4).try_fold(x.clone(), |x, _| with_axis(&x, 0))
}

/// `softmax(scale × q × kᵀ + mask) × v`, without ever storing the scores.
///
/// `q` is `[batch, heads, queries, depth]`, `k` is `[batch, groups, keys, depth]` and `v` is
/// `[batch, groups, keys, width]`; the result is `[batch, heads, queries, width]`. All may lack the first
/// axis, or the first two. Each group serves a run of as many heads as the others. A query that sees no
/// key gives zeros.
#[track_caller]
pub fn attention<T: Real, C: Real>(
    client: &Client,
    q: &impl AsTensor<T>,
    k: &impl AsTensor<C>,
    v: &impl AsTensor<C>,
    options: &Attention<T>,
) -> Result<TensorBuffer<T>> {
    let (_call, q, k, v) = (
        CallSite::enter(),
        q.as_tensor(),
        k.as_tensor(),
        v.as_tensor(),
    );
    let shapes = [q.shape(), k.shape(), v.shape()];
    let refuse = |why: &str| {
        let [q, k, v] = shapes;
        Err(Error::Invalid(format!(
            "`attention` cannot take queries {q:?}, keys {k:?} and values {v:?}: {why}"
        )))
    };
    let rank = q.shape().len();
    if !(2..=4).contains(&rank) || shapes.iter().any(|shape| shape.len() != rank) {
        return refuse("all need the same number of axes, from two to four");
    }
    let (q, k, v) = (
        with_four_axes(&q)?,
        with_four_axes(&k)?,
        with_four_axes(&v)?,
    );
    let sizes = |shape: &[usize]| [shape[0], shape[1], shape[2], shape[3]];
    let ([batch, heads, queries, depth], [_, groups, keys, width]) =
        (sizes(q.shape()), sizes(v.shape()));
    if k.shape() != [batch, groups, keys, depth] || v.shape()[0] != batch {
        return refuse(
            "the batches must be equal, keys as long as queries, and values as many as keys",
        );
    }
    if !heads.is_multiple_of(groups) {
        return refuse("the queries' heads must be a multiple of the keys'");
    }
    if !(1..=WIDEST_HEAD).contains(&depth) || width > WIDEST_HEAD {
        return refuse(&format!("a head has from 1 to {WIDEST_HEAD} elements"));
    }
    let mask = options
        .mask
        .as_ref()
        .map(|mask| broadcast(mask, &[batch, heads, queries, keys]));
    let (mask, mut out) = (
        mask.transpose()?,
        empty(client, &[batch, heads, queries, width])?,
    );
    if !out.is_empty() {
        let scale = options.scale.unwrap_or((depth as f64).sqrt().recip());
        let inputs = kernels::Inputs {
            q,
            k,
            v,
            mask,
            scale,
            is_causal: options.is_causal,
        };
        inputs.attend(client, &mut out)?;
    }
    reshape(&out, &out.shape()[4 - rank..])
}
