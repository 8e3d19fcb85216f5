//! Average pooling and interpolation. Each multiplies every spatial axis by a sparse matrix, and its
//! gradient by the transposed one, unless there is a [`direct`] way.

use std::f64::consts::PI;

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use super::taps::LONGEST_CHAIN;
use super::{LONGEST_AXIS, Slide, Window, check_gradient, direct, spatial};
use crate::Real;
use crate::map::dense_as;
use crate::sparse::{Csr, rounded};
use crate::variants::either;
use crate::view::reshape;

/// The most entries in the matrix of one axis, which is made on the host.
const MOST_ENTRIES: usize = 1 << 28;

/// How [`interpolate`] finds the value between elements. The names are PyTorch's, and so are the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// The element at `floor(i × len / new_len)`.
    Nearest,
    /// The element at `floor((i + 0.5) × len / new_len)`.
    NearestExact,
    /// A line through two neighbours.
    Linear {
        /// Whether the first and last elements keep their places, and not the edges of the axis.
        align_corners: bool,
    },
    /// A cubic through four neighbours, with a parameter of -0.75.
    Cubic {
        /// As for `Linear`.
        align_corners: bool,
    },
    /// A windowed sinc through six neighbours, without those beyond the edges. PyTorch lacks it.
    Lanczos {
        /// As for `Linear`.
        align_corners: bool,
    },
    /// The mean of the elements that each new one covers. This is adaptive average pooling.
    Area,
}

/// What becomes of one axis.
#[derive(Clone, Copy)]
enum Resampling {
    Average {
        slide: Slide,
        counts_padding: bool,
    },
    Interpolate {
        len: usize,
        new_len: usize,
        how: Interpolation,
    },
}

fn cubic(distance: f64) -> f64 {
    const A: f64 = -0.75;
    match distance.abs() {
        x @ ..=1.0 => ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0,
        x => ((A * x - 5.0 * A) * x + 8.0 * A) * x - 4.0 * A,
    }
}

fn lanczos(distance: f64) -> f64 {
    let sinc = |x: f64| {
        if x == 0.0 {
            1.0
        } else {
            (PI * x).sin() / (PI * x)
        }
    };
    sinc(distance) * sinc(distance / 3.0)
}

impl Resampling {
    /// The new length, the old one, and no fewer than the matrix's entries.
    fn sizes(self) -> [usize; 3] {
        match self {
            Self::Average { slide, .. } => [
                slide.count,
                slide.len,
                slide.count.saturating_mul(slide.taps),
            ],
            Self::Interpolate { len, new_len, .. } => {
                [new_len, len, new_len.saturating_mul(6).saturating_add(len)]
            }
        }
    }

    fn is_whole_mean(self) -> bool {
        match self {
            Self::Average { slide, .. } => {
                [slide.taps, slide.count, slide.before, slide.dilation] == [slide.len, 1, 0, 1]
            }
            Self::Interpolate { new_len, how, .. } => new_len == 1 && how == Interpolation::Area,
        }
    }

    /// Calls `entry` with each element that makes up a new one, and its weight.
    fn row(self, row: usize, mut entry: impl FnMut(usize, f64)) {
        let (len, new_len, how) = match self {
            Self::Interpolate { len, new_len, how } => (len, new_len, how),
            Self::Average {
                slide,
                counts_padding,
            } => {
                let tapped = |tap: usize| {
                    (row * slide.stride + tap * slide.dilation).checked_sub(slide.before)
                };
                let inside = (0..slide.taps)
                    .filter_map(tapped)
                    .filter(|&at| at < slide.len);
                let count = if counts_padding {
                    slide.taps
                } else {
                    inside.clone().count()
                };
                return inside.for_each(|at| entry(at, (count as f64).recip()));
            }
        };
        let place = |align_corners: bool| match align_corners {
            true => (row * (len - 1)) as f64 / (new_len - 1).max(1) as f64,
            false => (row as f64 + 0.5) * len as f64 / new_len as f64 - 0.5,
        };
        let mut near = |place: f64, reach: i32, weight: fn(f64) -> f64| {
            let neighbours = (1 - reach..=reach).map(|step| place.floor() + f64::from(step));
            neighbours.for_each(|at| entry((at as usize).min(len - 1), weight(at - place)));
        };
        match how {
            Interpolation::Linear { align_corners } => {
                near(place(align_corners), 1, |x| 1.0 - x.abs())
            }
            Interpolation::Cubic { align_corners } => near(place(align_corners), 2, cubic),
            Interpolation::Lanczos { align_corners } => {
                let place = place(align_corners);
                let inside =
                    (place.floor() - 2.0) as usize..len.min((place.floor() + 4.0) as usize);
                let weight = |at: usize| lanczos(at as f64 - place);
                let total: f64 = inside.clone().map(weight).sum();
                inside.for_each(|at| entry(at, weight(at) / total));
            }
            Interpolation::NearestExact => entry((2 * row + 1) * len / (2 * new_len), 1.0),
            Interpolation::Nearest => entry(row * len / new_len, 1.0),
            Interpolation::Area => {
                let covered = row * len / new_len..((row + 1) * len).div_ceil(new_len);
                covered
                    .clone()
                    .for_each(|at| entry(at, (covered.len() as f64).recip()));
            }
        }
    }

    fn matrix<T: Real>(self, client: &Client, is_transposed: bool) -> Result<Csr<T>> {
        let [new_len, len, most] = self.sizes();
        if most.max(len) > MOST_ENTRIES {
            let message = format!(
                "resampling an axis from {len} to {new_len} takes more than {MOST_ENTRIES} weights"
            );
            return Err(Error::Invalid(message));
        }
        let shape = if is_transposed {
            [len, new_len]
        } else {
            [new_len, len]
        };
        let visit = |entry: &mut dyn FnMut(usize, usize, f64)| {
            for row in 0..new_len {
                self.row(row, |at, weight| {
                    if is_transposed {
                        entry(at, row, weight)
                    } else {
                        entry(row, at, weight)
                    }
                });
            }
        };
        let mut offsets = vec![0; shape[0] + 1];
        visit(&mut |row, _, _| offsets[row + 1] += 1);
        (0..shape[0]).for_each(|row| offsets[row + 1] += offsets[row]);
        let (entries, mut next) = (offsets[shape[0]] as usize, offsets.clone());
        let (mut columns, mut values) = (vec![0; entries], vec![T::Wide::ZERO; entries]);
        visit(&mut |row, column, weight| {
            let at = next[row] as usize;
            (columns[at], values[at], next[row]) =
                (column as u32, T::Wide::from_f64(weight), next[row] + 1);
        });
        Csr::from_wide(client, shape, offsets, columns, values)
    }
}

fn resample<T: Real, const D: usize>(
    client: &Client,
    x: &TensorBuffer<T>,
    axes: [Resampling; D],
    is_transposed: bool,
) -> Result<TensorBuffer<T>> {
    if !is_transposed && (axes.iter().all(|axis| axis.is_whole_mean()) || client.is_warming()) {
        let (leading, len) = (
            &x.shape()[..2],
            axes.iter().map(|axis| axis.sizes()[1]).product(),
        );
        let means = crate::mean(
            client,
            &reshape(&dense_as::<T, T>(client, x)?, &[leading, &[len]].concat())?,
            2,
        )?;
        if !client.is_warming() {
            return reshape(&means, &[leading, &[1; D]].concat());
        }
    }
    // The last axis is the slowest to resample, so it is done while the others are at their shortest.
    let grows = |axis: usize| (axes[axis].sizes()[0] > axes[axis].sizes()[1]) != is_transposed;
    let mut order: [usize; D] = std::array::from_fn(|axis| axis);
    order.sort_by_key(|&axis| {
        if axis == D - 1 {
            1
        } else {
            2 * usize::from(grows(axis))
        }
    });
    let along = |x, axis: usize| {
        axes[axis]
            .matrix::<T>(client, is_transposed)?
            .multiply(client, x, 2 + axis)
    };
    rounded(
        client,
        &order.into_iter().try_fold(dense_as(client, x)?, along)?,
    )
}

fn resample_back<T: Real, const D: usize>(
    client: &Client,
    gradient: &TensorBuffer<T>,
    input_shape: &[usize],
    axes: [Resampling; D],
) -> Result<TensorBuffer<T>> {
    check_gradient(
        gradient.shape(),
        &[&input_shape[..2], &axes.map(|axis| axis.sizes()[0])].concat(),
    )?;
    resample(client, gradient, axes, true)
}

fn averages<const D: usize>(
    shape: &[usize],
    size: [usize; D],
    window: Window<D>,
    counts_padding: bool,
) -> Result<[Resampling; D]> {
    let slides = window.slides(spatial("the input", shape)?, size)?;
    Ok(slides.map(|slide| Resampling::Average {
        slide,
        counts_padding,
    }))
}

fn interpolations<const D: usize>(
    shape: &[usize],
    size: [usize; D],
    how: Interpolation,
) -> Result<[Resampling; D]> {
    let lens = spatial::<D>("the input", shape)?;
    if lens.contains(&0) {
        return Err(Error::Invalid(format!(
            "cannot interpolate shape {shape:?}, which has an empty spatial axis"
        )));
    }
    Ok(std::array::from_fn(|axis| Resampling::Interpolate {
        len: lens[axis],
        new_len: size[axis],
        how,
    }))
}

/// Whether 32 bits count the elements of a channel, before and after.
fn has_small_channels<const D: usize>(axes: [Resampling; D]) -> bool {
    let all = |side: usize| {
        axes.iter()
            .map(|axis| axis.sizes()[side])
            .fold(1, usize::saturating_mul)
    };
    all(0).max(all(1)) <= LONGEST_AXIS
}

/// The mean of each window of this size. Padding is zeros if it `counts_padding`, and is otherwise left out.
#[track_caller]
pub fn average_pool<T: Real, const D: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    size: [usize; D],
    window: Window<D>,
    counts_padding: bool,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    let axes = averages(x.shape(), size, window, counts_padding)?;
    let slides = window.slides(spatial("the input", x.shape())?, size)?;
    let is_direct = size.into_iter().fold(1, usize::saturating_mul) <= LONGEST_CHAIN
        && !axes.iter().all(|axis| axis.is_whole_mean())
        && has_small_channels(axes);
    either(client, is_direct, |is_direct| match is_direct {
        true => direct::average(client, &x, &slides, counts_padding),
        false => resample(client, &x, axes, false),
    })
}

/// The gradient of [`average_pool`] by its input, which has the shape `input_shape`, given that by its result.
#[track_caller]
pub fn average_pool_gradient<T: Real, const D: usize>(
    client: &Client,
    gradient: &impl AsTensor<T>,
    input_shape: &[usize],
    size: [usize; D],
    window: Window<D>,
    counts_padding: bool,
) -> Result<TensorBuffer<T>> {
    let (_call, axes) = (
        CallSite::enter(),
        averages(input_shape, size, window, counts_padding)?,
    );
    resample_back(client, &gradient.as_tensor(), input_shape, axes)
}

/// `x` with its spatial axes resized to `size`.
#[track_caller]
pub fn interpolate<T: Real, const D: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    size: [usize; D],
    how: Interpolation,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    let axes = interpolations(x.shape(), size, how)?;
    match how {
        Interpolation::Nearest if has_small_channels(axes) => direct::nearest(client, &x, &size),
        _ => resample(client, &x, axes, false),
    }
}

/// The gradient of [`interpolate`] by its input, whose spatial axes are `input_size`, given that by its result.
#[track_caller]
pub fn interpolate_gradient<T: Real, const D: usize>(
    client: &Client,
    gradient: &impl AsTensor<T>,
    input_size: [usize; D],
    how: Interpolation,
) -> Result<TensorBuffer<T>> {
    let (_call, gradient) = (CallSite::enter(), gradient.as_tensor());
    let size = spatial::<D>("the gradient", gradient.shape())?;
    let shape = [&gradient.shape()[..2], &input_size].concat();
    resample_back(
        client,
        &gradient,
        &shape,
        interpolations(&shape, size, how)?,
    )
}
