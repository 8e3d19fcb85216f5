//! The resamplings that are simple enough to make in one pass, with no matrix.

use gridlane::Result;
use gridlane::prelude::*;

use super::taps::{CHANNELS_AT_ONCE, Channels, coordinates, each_tap};
use super::{Slide, on_three_axes};
use crate::Real;
use crate::map::dense_as;
use crate::view::empty;

#[kernel]
fn pool_means<T: Float, A: Float>(
    x: &[T],
    out: &mut [T],
    slides: [Slide; 3],
    channels: Channels,
    counts_padding: bool,
) {
    let ((first, count), place) = (channels.own(), ABSOLUTE_POS_X);
    if place >= channels.places {
        return;
    }
    let (mut sums, mut terms) = ([A::ZERO; CHANNELS_AT_ONCE], 0u32);
    each_tap(slides, place, true, |tap| {
        terms += u32::from(tap.is_inside | counts_padding);
        for (nth, sum) in sums[..count].iter_mut().enumerate() {
            *sum += tap
                .load(x, (first + nth) * channels.len, T::ZERO)
                .cast::<A>();
        }
    });
    let terms = terms.max(1).cast::<A>();
    for (nth, &sum) in sums[..count].iter().enumerate() {
        out[(first + nth) * channels.places + place] = (sum / terms).cast::<T>();
    }
}

#[kernel]
fn pick_nearest<T: Copy>(
    x: &[T],
    out: &mut [T],
    [lens, sizes]: [[usize; 3]; 2],
    channels: Channels,
) {
    let ((first, count), place) = (channels.own(), ABSOLUTE_POS_X);
    if place >= channels.places {
        return;
    }
    let (at, mut offset) = (coordinates(place, sizes), 0);
    #[unroll]
    for axis in 0..3 {
        let (len, size) = (lens[axis] as u64, sizes[axis] as u64);
        // A CPU has no vector instructions for the wider division.
        let nearest = match (len * size) >> 32 {
            0 => at[axis] * len as u32 / size as u32,
            _ => (u64::from(at[axis]) * len / size) as u32,
        };
        offset = offset * len as u32 + nearest;
    }
    for channel in first..first + count {
        out[channel * channels.places + place] = x[channel * channels.len + offset as usize];
    }
}

/// A result with these spatial axes, which `launch` has filled from the dense `x`.
fn made<T: Real>(
    client: &Client,
    x: &TensorBuffer<T>,
    (size, taps): (&[usize], usize),
    launch: impl FnOnce(Grid, &TensorBuffer<T>, &mut TensorBuffer<T>, Channels) -> Result<()>,
) -> Result<TensorBuffer<T>> {
    let mut out = empty(client, &[&x.shape()[..2], size].concat())?;
    if !out.is_empty() {
        let (channels, grid) = Channels::new([x.shape(), out.shape()], taps);
        launch(grid, &dense_as(client, x)?, &mut out, channels)?;
    }
    Ok(out)
}

pub(super) fn average<T: Real>(
    client: &Client,
    x: &TensorBuffer<T>,
    own: &[Slide],
    counts_padding: bool,
) -> Result<TensorBuffer<T>> {
    let slides = on_three_axes(own, Slide::NONE);
    let size = Vec::from_iter(own.iter().map(|slide| slide.count));
    let taps = own
        .iter()
        .map(|slide| slide.taps)
        .fold(1, usize::saturating_mul);
    made(client, x, (&size, taps), |grid, x, out, channels| {
        pool_means::launch::<T, T::Wide>(client, grid, x, out, slides, channels, counts_padding)
    })
}

pub(super) fn nearest<T: Real>(
    client: &Client,
    x: &TensorBuffer<T>,
    size: &[usize],
) -> Result<TensorBuffer<T>> {
    let sizes = [&x.shape()[2..], size].map(|own| on_three_axes(own, 1));
    made(client, x, (size, 1), |grid, x, out, channels| {
        pick_nearest::launch(client, grid, x, out, sizes, channels)
    })
}
