//! Softmax and layer normalisation. One team makes all the passes over a line, while it is in cache.

use gridlane::prelude::*;
use gridlane::{Error, Result};

use crate::Real;
use crate::reduce::greater;
use crate::team::{Cut, Plan, Sharing};
use crate::view::{empty, lines, size_of_axis, start};

#[kernel]
fn softmax_lines<T: Float, A: Float>(
    x: &Tensor<T>,
    out: &mut Tensor<T>,
    cut: Cut,
    #[comptime] sharing: Sharing,
) {
    let team = sharing.team(cut.lines);
    let (from, from_step) = (start(x, team.line, 1), team.step(x));
    let (to, to_step) = (start(out, team.line, 1), team.step(out));
    let value = |at: usize| x[from + at * from_step].cast::<A>();
    let most = team.fold(cut.len, [A::NEG_INFINITY; 4], value, |a: A, b: A| {
        greater(a, b)
    });
    // A narrower output would round the powers twice, so those are computed again.
    let keeps = size_of::<T>() == size_of::<A>();
    let power = |at: usize| {
        let power = (value(at) - most).exp();
        if keeps {
            out[to + at * to_step] = power.cast::<T>();
        }
        power
    };
    let scale = team
        .fold(cut.len, [A::ZERO], power, |a: A, b: A| a + b)
        .recip();
    team.each(cut.len, |at| {
        let power = if keeps {
            out[to + at * to_step].cast::<A>()
        } else {
            (value(at) - most).exp()
        };
        out[to + at * to_step] = (power * scale).cast::<T>();
    });
}

/// `exp(x)` divided by its sum along an axis, computed so that large values do not overflow. An
/// element of -∞ gives 0. A line with a NaN, with ∞, or with nothing but -∞ gives NaNs.
pub fn softmax<T: Real>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    size_of_axis(x, axis)?;
    let out = empty(client, x.shape())?;
    if !out.is_empty() {
        let (x, mut to) = (lines(x, axis)?, lines(&out, axis)?);
        let plan = Plan::new(client, &x).with(&to).uncut();
        softmax_lines::launch::<T, T::Wide>(
            client,
            plan.grid(),
            &x,
            &mut to,
            plan.cut,
            plan.sharing,
        )?;
    }
    Ok(out)
}

#[kernel]
fn layer_norm_lines<T: Float, A: Float>(
    x: &Tensor<T>,
    weight: &Tensor<T>,
    bias: &Tensor<T>,
    out: &mut [T],
    cut: Cut,
    epsilon: A,
    #[comptime] sharing: Sharing,
) {
    let team = sharing.team(cut.lines);
    let (from, step, count) = (start(x, team.line, 1), team.step(x), A::from_usize(cut.len));
    let value = |at: usize| x[from + at * step].cast::<A>();
    let add = |a: A, b: A| a + b;
    let mean = team.fold(cut.len, [A::ZERO; 4], value, add) / count;
    // The mean of the squares less the square of the mean would cancel.
    let square = |at: usize| (value(at) - mean) * (value(at) - mean);
    let variance = team.fold(cut.len, [A::ZERO; 4], square, add) / count;
    let scale = (variance + epsilon).rsqrt();
    team.each(cut.len, |at| {
        let gain = weight[at * team.step(weight)].cast::<A>();
        let shift = bias[at * team.step(bias)].cast::<A>();
        out[team.line * cut.len + at] = ((value(at) - mean) * scale * gain + shift).cast::<T>();
    });
}

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, with the mean and the biased variance
/// taken along the last axis. `weight` and `bias` have that one axis.
pub fn layer_norm<T: Real>(
    client: &Client,
    x: &TensorBuffer<T>,
    weight: &TensorBuffer<T>,
    bias: &TensorBuffer<T>,
    epsilon: f64,
) -> Result<TensorBuffer<T>> {
    let axis = x.shape().len().saturating_sub(1);
    let len = size_of_axis(x, axis)?;
    if weight.shape() != [len] || bias.shape() != [len] {
        return Err(Error::Invalid(format!(
            "`layer_norm` of shape {:?} needs a weight and a bias of shape [{len}], not {:?} and {:?}",
            x.shape(),
            weight.shape(),
            bias.shape()
        )));
    }
    let out = empty(client, x.shape())?;
    if !out.is_empty() {
        let (x, flat) = (lines(x, axis)?, &mut out.buffer().clone());
        let plan = Plan::new(client, &x).with(weight).with(bias).uncut();
        let (grid, epsilon) = (plan.grid(), T::Wide::from_f64(epsilon));
        layer_norm_lines::launch(
            client,
            grid,
            &x,
            weight,
            bias,
            flat,
            plan.cut,
            epsilon,
            plan.sharing,
        )?;
    }
    Ok(out)
}
