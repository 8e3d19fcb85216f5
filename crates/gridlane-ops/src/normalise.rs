//! Softmax and normalisations. Each makes two passes that sum up a line, and one that writes it.
//!
//! One team makes all three while the line is in cache. A line that is too long for that is cut into
//! pieces, and each pass is then a launch, with a reduction of the pieces' results after it.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::Real;
use crate::reduce::{Reduction, greater};
use crate::team::{Cut, Plan, Sharing, Team};
use crate::view::{empty, lines, size_of_axis, start};

/// Which passes a launch makes.
#[derive(Clone, Copy, PartialEq, DeviceType)]
enum Pass {
    All,
    First,
    Second,
    Last,
}

/// What an earlier launch has found for this team's line: in the first pass if `nth` is 0.
#[device]
fn recall<V: Copy>(found: &[V], nth: usize, team: Team, cut: Cut) -> V {
    found[nth * cut.lines + team.line.min(cut.lines - 1)]
}

/// Calls `launch` with each pass that `plan` needs, what has been found, and room for the results of
/// the pieces, which are combined by `reductions`.
fn make_passes<V: Element + DeviceType>(
    client: &Client,
    plan: &Plan,
    reductions: [Reduction<V, V, V>; 2],
    mut launch: impl FnMut(Pass, &Buffer<V>, &mut Buffer<V>) -> Result<()>,
) -> Result<()> {
    if !plan.goes_on(client, true) {
        let nothing = client.empty(0)?;
        return launch(Pass::All, &nothing, &mut nothing.clone());
    }
    let (found, partials) = (empty(client, &[2, plan.cut.lines])?, plan.partials(client)?);
    let room = &mut partials.buffer().clone();
    for (nth, pass) in [Pass::First, Pass::Second].into_iter().enumerate() {
        launch(pass, found.buffer(), room)?;
        reductions[nth].axis_into(client, &partials, 1, found.slice(0, nth..=nth)?.buffer())?;
    }
    launch(Pass::Last, found.buffer(), room)
}

#[kernel]
#[allow(clippy::too_many_arguments)]
fn softmax_lines<T: Float, A: Float>(
    x: &Tensor<T>,
    out: &mut Tensor<T>,
    found: &[A],
    partials: &mut [A],
    cut: Cut,
    pass: Pass,
    #[comptime] logarithm: bool,
    #[comptime] sharing: Sharing,
) {
    let (team, (first, len)) = (sharing.team(cut.lines), cut.own_piece());
    let (from_step, to_step) = (team.step(x), team.step(out));
    let from = start(x, team.line, 1) + first * from_step;
    let to = start(out, team.line, 1) + first * to_step;
    let value = |at: usize| x[from + at * from_step].cast::<A>();
    let most = match pass {
        Pass::All | Pass::First => {
            team.fold(len, [A::NEG_INFINITY; 4], value, |a: A, b: A| greater(a, b))
        }
        _ => recall(found, 0, team, cut),
    };
    if pass == Pass::First {
        return team.store(partials, cut, most);
    }

    // A narrower output would round the powers twice, so those are computed again.
    let keeps = size_of::<T>() == size_of::<A>() && !logarithm;
    let power = |at: usize| {
        let power = (value(at) - most).exp();
        if keeps {
            out[to + at * to_step] = power.cast::<T>();
        }
        power
    };
    let sum = match pass {
        Pass::Last => recall(found, 1, team, cut),
        _ => team.fold(len, [A::ZERO], power, |a: A, b: A| a + b),
    };
    if pass == Pass::Second {
        return team.store(partials, cut, sum);
    }

    if logarithm {
        let log = sum.ln();
        return team.each(len, |at| {
            out[to + at * to_step] = (value(at) - most - log).cast::<T>()
        });
    }
    let scale = sum.recip();
    team.each(len, |at| {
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
#[track_caller]
pub fn softmax<T: Real>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    exponentials(client, &x.as_tensor(), axis, false)
}

/// The logarithm of [`softmax`], which stays finite where that is too small for a float.
#[track_caller]
pub fn log_softmax<T: Real>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    exponentials(client, &x.as_tensor(), axis, true)
}

fn exponentials<T: Real>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
    logarithm: bool,
) -> Result<TensorBuffer<T>> {
    size_of_axis(x, axis)?;
    let out = empty(client, x.shape())?;
    if !out.is_empty() {
        let (x, mut to) = (lines(x, axis)?, lines(&out, axis)?);
        let plan = Plan::new(client, &x).with(&to).uncut_if_short();
        let greatest = device_fn!(|a: T::Wide, b: T::Wide| greater(a, b));
        let reductions = [
            Reduction::new(T::Wide::NEG_INFINITY, greatest),
            Reduction::sum(),
        ];
        // The kernel reads the powers back, which in a graph would bring an old failure back too.
        client.overwrite_tensor(&mut to, |to| {
            make_passes(client, &plan, reductions, |pass, found, partials| {
                plan.each(client, |plan| {
                    let (grid, Plan { cut, sharing, .. }) = (plan.grid(), plan);
                    softmax_lines::launch(
                        client, grid, &x, to, found, partials, cut, pass, logarithm, sharing,
                    )
                })
            })
        })?;
    }
    Ok(out)
}

#[device]
fn sum_and_greater<A: Float>(a: [A; 2], b: [A; 2]) -> [A; 2] {
    [a[0] + b[0], greater(a[1], b[1])]
}

#[device]
fn both_sums<A: Float>(a: [A; 2], b: [A; 2]) -> [A; 2] {
    [a[0] + b[0], a[1] + b[1]]
}

/// Only differences between elements are ever summed, so a mean that dwarfs the spread costs nothing.
/// The first pass finds about the float that is nearest to the mean. No element is nearer, so what is
/// left of the mean is no larger than the deviation, and the variance does not cancel.
///
/// Unless it `centres`, the mean is taken to be 0, and there is no bias.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn normalise_lines<T: Float, A: Float>(
    x: &Tensor<T>,
    weight: &Tensor<T>,
    bias: &Tensor<T>,
    out: &mut [T],
    found: &[[A; 2]],
    partials: &mut [[A; 2]],
    cut: Cut,
    constants: [A; 3],
    pass: Pass,
    #[comptime] centres: bool,
    #[comptime] sharing: Sharing,
) {
    let (team, (first, len)) = (sharing.team(cut.lines), cut.own_piece());
    let [share, epsilon, least_reach] = constants;
    let (line, step) = (start(x, team.line, 1), team.step(x));
    let from = line + first * step;
    let value = |at: usize| x[from + at * step].cast::<A>();
    let origin = if centres && team.has_line {
        x[line].cast::<A>()
    } else {
        A::ZERO
    };
    let offset = |at: usize| {
        let offset = value(at) - origin;
        [if centres { offset * share } else { A::ZERO }, offset.abs()]
    };
    let zeros = [[A::ZERO; 2]; 2];
    let [mean_offset, reach] = match pass {
        Pass::All | Pass::First => team.fold(len, zeros, offset, |a: [A; 2], b: [A; 2]| {
            sum_and_greater(a, b)
        }),
        _ => recall(found, 0, team, cut),
    };
    if pass == Pass::First {
        return team.store(partials, cut, [mean_offset, reach]);
    }

    // With the line's reach as the unit, squares neither overflow nor vanish.
    let centre = origin + mean_offset;
    let unit = greater(reach, least_reach)
        .min(A::MIN_POSITIVE.recip())
        .recip();
    let deviation = |at: usize| (value(at) - centre) * unit;
    let powers = |at: usize| {
        let deviation = deviation(at);
        [
            if centres { deviation } else { A::ZERO },
            deviation * deviation,
        ]
    };
    let [sum, squares] = match pass {
        Pass::Last => recall(found, 1, team, cut),
        _ => team.fold(len, zeros, powers, |a: [A; 2], b: [A; 2]| both_sums(a, b)),
    };
    if pass == Pass::Second {
        return team.store(partials, cut, [sum, squares]);
    }

    let rest = sum * share;
    let scale = (squares * share - rest * rest + epsilon * unit * unit).rsqrt();
    let to = team.line * cut.len + first;
    team.each(len, |at| {
        let gain = weight[(first + at) * team.step(weight)].cast::<A>();
        let shift = if centres {
            bias[(first + at) * team.step(bias)].cast::<A>()
        } else {
            A::ZERO
        };
        out[to + at] = ((deviation(at) - rest) * scale * gain + shift).cast::<T>();
    });
}

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, with the mean and the biased variance
/// taken along the last axis. `weight` and `bias` have that one axis.
#[track_caller]
pub fn layer_norm<T: Real>(
    client: &Client,
    x: &impl AsTensor<T>,
    weight: &impl AsTensor<T>,
    bias: &impl AsTensor<T>,
    epsilon: f64,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    let (x, weight) = (x.as_tensor(), weight.as_tensor());
    normalise(client, &x, &weight, Some(&bias.as_tensor()), epsilon)
}

/// `x / sqrt(mean(x²) + epsilon) * weight`, with the mean taken along the last axis. `weight` has that
/// one axis.
#[track_caller]
pub fn rms_norm<T: Real>(
    client: &Client,
    x: &impl AsTensor<T>,
    weight: &impl AsTensor<T>,
    epsilon: f64,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    normalise(client, &x.as_tensor(), &weight.as_tensor(), None, epsilon)
}

fn normalise<T: Real>(
    client: &Client,
    x: &TensorBuffer<T>,
    weight: &TensorBuffer<T>,
    bias: Option<&TensorBuffer<T>>,
    epsilon: f64,
) -> Result<TensorBuffer<T>> {
    let axis = x.shape().len().saturating_sub(1);
    let (len, centres, bias) = (
        size_of_axis(x, axis)?,
        bias.is_some(),
        bias.unwrap_or(weight),
    );
    if weight.shape() != [len] || bias.shape() != [len] {
        let (shape, weight, bias) = (x.shape(), weight.shape(), bias.shape());
        return Err(Error::Invalid(match centres {
            true => format!(
                "`layer_norm` of shape {shape:?} needs a weight and a bias of shape [{len}], not {weight:?} and {bias:?}"
            ),
            false => format!(
                "`rms_norm` of shape {shape:?} needs a weight of shape [{len}], not {weight:?}"
            ),
        }));
    }
    let out = empty(client, x.shape())?;
    if !out.is_empty() {
        let (x, flat) = (lines(x, axis)?, &mut out.buffer().clone());
        let plan = Plan::new(client, &x)
            .with(weight)
            .with(bias)
            .uncut_if_short();
        let least_reach = epsilon.abs().sqrt().max(T::Wide::MIN_POSITIVE.to_f64());
        let constants = [1.0 / len as f64, epsilon, least_reach].map(T::Wide::from_f64);
        let reductions = [
            device_fn!(|a: [T::Wide; 2], b: [T::Wide; 2]| sum_and_greater(a, b)),
            device_fn!(|a: [T::Wide; 2], b: [T::Wide; 2]| both_sums(a, b)),
        ];
        let reductions = reductions.map(|combine| Reduction::new([T::Wide::ZERO; 2], combine));
        make_passes(client, &plan, reductions, |pass, found, partials| {
            plan.each(client, |plan| {
                let (grid, Plan { cut, sharing, .. }) = (plan.grid(), plan);
                normalise_lines::launch(
                    client, grid, &x, weight, bias, flat, found, partials, cut, constants, pass,
                    centres, sharing,
                )
            })
        })?;
    }
    Ok(out)
}
