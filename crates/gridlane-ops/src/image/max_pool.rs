//! Max pooling.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use super::taps::{CHANNELS_AT_ONCE, Channels, each_tap};
use super::{LONGEST_AXIS, MOST_TAPS, Slide, Window, check_gradient, on_three_axes, spatial};
use crate::Number;
use crate::variants::either;
use crate::view::{broadcast, empty, reshape};

/// The winner of a window that has only padding and NaNs.
const NOWHERE: u32 = u32::MAX;

/// What a launch stores.
#[derive(Clone, Copy, PartialEq, Eq, Hash, DeviceType)]
struct Wanted {
    maxima: bool,
    /// Each maximum's place in its channel. With both, a NaN wins.
    winners: bool,
}

#[kernel]
fn pool_maxima<T: Number>(
    x: &[T],
    out: &mut [T],
    winners: &mut [u32],
    slides: [Slide; 3],
    channels: Channels,
    #[comptime] wanted: Wanted,
) {
    let ((first, count), place) = (channels.own(), ABSOLUTE_POS_X);
    if place >= channels.places {
        return;
    }
    let (mut maxima, mut places) = ([T::LEAST; CHANNELS_AT_ONCE], [NOWHERE; CHANNELS_AT_ONCE]);
    each_tap(slides, place, true, |tap| {
        for nth in 0..count {
            let (value, most) = (
                tap.load(x, (first + nth) * channels.len, T::LEAST),
                maxima[nth],
            );
            let mut wins = (value > most) | (places[nth] == NOWHERE) & (value == most);
            if wanted.maxima && wanted.winners {
                wins |= value.partial_cmp(&value).is_none();
                maxima[nth] = if wins { value } else { most };
            } else {
                maxima[nth] = most.max(value);
            }
            if wanted.winners {
                places[nth] = if wins & tap.is_inside {
                    tap.offset
                } else {
                    places[nth]
                };
            }
        }
    });
    for nth in 0..count {
        let to = (first + nth) * channels.places + place;
        if wanted.winners {
            winners[to] = places[nth];
        }
        if wanted.maxima {
            out[to] = maxima[nth];
        }
    }
}

/// A tensor, and how windows slide over it.
struct Pooling<'a, T, const D: usize> {
    x: &'a TensorBuffer<T>,
    slides: [Slide; D],
    shape: Vec<usize>,
    /// The elements of a channel.
    len: usize,
    /// Whether one window has a whole channel and no more.
    is_global: bool,
}

impl<'a, T: Number, const D: usize> Pooling<'a, T, D> {
    /// Only if it `may_reduce` does a window of a whole channel count as global.
    fn new(
        x: &'a TensorBuffer<T>,
        size: [usize; D],
        window: Window<D>,
        may_reduce: bool,
    ) -> Result<Self> {
        let lens = spatial("the input", x.shape())?;
        let (slides, all) = (window.slides(lens, size)?, |sizes: [usize; D]| {
            sizes.into_iter().fold(1, usize::saturating_mul)
        });
        let is_global = may_reduce && size == lens && window.padding == [[0; 2]; D];
        if !is_global && all(size) > MOST_TAPS
            || all(lens).max(all(slides.map(|slide| slide.count))) > LONGEST_AXIS
        {
            return Err(Error::Invalid(format!(
                "cannot pool {lens:?} by {size:?}: a channel has up to {LONGEST_AXIS} elements, and a window \
                 up to {MOST_TAPS} unless `max_pool` has the whole channel"
            )));
        }
        let shape = [&x.shape()[..2], &slides.map(|slide| slide.count)].concat();
        Ok(Self {
            x,
            slides,
            shape,
            len: all(lens),
            is_global,
        })
    }

    /// Fills those of the two that are not empty. They have the result's shape.
    fn launch(
        &self,
        client: &Client,
        out: &TensorBuffer<T>,
        winners: &TensorBuffer<u32>,
    ) -> Result<()> {
        let x = self.channels(client)?;
        let wanted = Wanted {
            maxima: !out.is_empty(),
            winners: !winners.is_empty(),
        };
        let slides = on_three_axes(&self.slides, Slide::NONE);
        let taps = slides.iter().map(|slide| slide.taps).product();
        let (channels, grid) = Channels::new([x.shape(), &self.shape], taps);
        let (out, winners) = (&mut out.clone(), &mut winners.clone());
        pool_maxima::launch(client, grid, &x, out, winners, slides, channels, wanted)
    }

    /// `x` with its spatial axes as one.
    fn channels(&self, client: &Client) -> Result<TensorBuffer<T>> {
        reshape(
            &crate::map::dense_as::<T, T>(client, self.x)?,
            &[self.shape[0], self.shape[1], self.len],
        )
    }

    /// The result of `global` for whole channels, or else a new tensor that `fill` has filled.
    fn run<O: Number>(
        &self,
        client: &Client,
        global: impl Fn(&TensorBuffer<T>) -> Result<TensorBuffer<O>>,
        fill: impl Fn(&TensorBuffer<O>) -> Result<()>,
    ) -> Result<TensorBuffer<O>> {
        let mut out = empty(client, &self.shape)?;
        if !out.is_empty() {
            either(client, self.is_global, |is_global| match is_global {
                true if self.is_global => {
                    reshape(&global(&self.channels(client)?)?, &self.shape).map(|it| out = it)
                }
                true => global(&self.channels(client)?).map(drop),
                false => fill(&out),
            })?;
        }
        Ok(out)
    }
}

/// The greatest element in each window of this size. Padding and NaNs are skipped; a window of nothing else
/// gives the least value of the type.
#[track_caller]
pub fn max_pool<T: Number, const D: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    size: [usize; D],
    window: Window<D>,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    let pooling = Pooling::new(&x, size, window, true)?;
    pooling.run(
        client,
        |x| crate::max(client, x, 2),
        |out| pooling.launch(client, out, &empty(client, &[0])?),
    )
}

/// As [`max_pool`], with each maximum's flat index in its channel, or `u32::MAX` for a window of only padding.
/// As in PyTorch, a window's last NaN is its maximum. Otherwise the index is that of the first greatest element.
#[track_caller]
pub fn max_pool_with_indices<T: Number, const D: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    size: [usize; D],
    window: Window<D>,
) -> Result<(TensorBuffer<T>, TensorBuffer<u32>)> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    let pooling = Pooling::new(&x, size, window, false)?;
    let (out, winners) = (
        empty(client, &pooling.shape)?,
        empty(client, &pooling.shape)?,
    );
    if !out.is_empty() {
        pooling.launch(client, &out, &winners)?;
    }
    Ok((out, winners))
}

/// The gradient of [`max_pool`] by `x`, given that by its result. Each window's goes to its first maximum.
#[track_caller]
pub fn max_pool_gradient<T: Number, const D: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    gradient: &impl AsTensor<T>,
    size: [usize; D],
    window: Window<D>,
) -> Result<TensorBuffer<T>> {
    let (_call, x, gradient) = (CallSite::enter(), x.as_tensor(), gradient.as_tensor());
    let pooling = Pooling::new(&x, size, window, true)?;
    check_gradient(gradient.shape(), &pooling.shape)?;
    if x.is_empty() {
        return empty(client, x.shape());
    }
    let find = |winners: &_| pooling.launch(client, &empty(client, &[0])?, winners);
    let mut winners = pooling.run(client, |x| crate::argmax(client, x, 2), find)?;
    let if_found =
        device_fn!(|gradient: T, winner: u32| if winner == NOWHERE { T::ZERO } else { gradient });
    let gradient = crate::map2(client, &gradient, &winners, if_found)?;
    crate::map_in_place(
        client,
        &mut winners,
        device_fn!(|winner: u32| if winner == NOWHERE { 0 } else { winner }),
    )?;

    let channels = x.shape()[0] * x.shape()[1];
    let (zeros, lines) = (
        broadcast(&client.zeros(1)?, &[channels, pooling.len])?,
        [channels, winners.len() / channels],
    );
    let sums = crate::scatter_add(
        client,
        &zeros,
        1,
        &reshape(&winners, &lines)?,
        &reshape(&gradient, &lines)?,
    )?;
    reshape(&sums, x.shape())
}
