//! Pooling and resizing.

use burn_backend::DType;
use burn_backend::ops::conv::calculate_pool_output_size;
use burn_backend::tensor::IndexingUpdateOp;
use gridlane::prelude::*;
use gridlane_ops::{self as ops, Interpolation, Padding, Real, Window};

use crate::Tensor;
use crate::formula::map_many;
use crate::tensor::{by_wide_float, count};

const UNITS: usize = 64;
/// The channels that share a unit's arithmetic on places.
const CHANNELS_AT_ONCE: usize = 8;

/// A window's way along one axis.
#[derive(Clone, Copy, DeviceType)]
struct Slide {
    len: u32,
    taps: u32,
    stride: u32,
    before: u32,
    dilation: u32,
    count: u32,
}

/// Finds each window's maximum, and if it `finds` them its place in the channel. The last NaN wins, or else
/// the first of the greatest. A window of only padding has the place -1.
#[kernel]
fn pool_maxima<T: Real>(
    x: &[T],
    maxima: &mut [T],
    winners: &mut [i32],
    [down, across]: [Slide; 2],
    channels: usize,
    #[comptime] finds: bool,
) {
    let (len, places) = (
        (down.len * across.len) as usize,
        (down.count * across.count) as usize,
    );
    if ABSOLUTE_POS_X >= places {
        return;
    }
    let place = ABSOLUTE_POS_X as u32;
    let (top, left) = (
        place / across.count * down.stride,
        place % across.count * across.stride,
    );
    let first = CUBE_POS_Y * CHANNELS_AT_ONCE;
    for channel in first..channels.min(first + CHANNELS_AT_ONCE) {
        let (own, mut most, mut winner) = (&x[channel * len..][..len], T::LEAST, -1i32);
        for row in 0..down.taps {
            // Before the start of an axis, these wrap to beyond its end.
            let y = top + row * down.dilation - down.before;
            for step in 0..across.taps {
                let along = left + step * across.dilation - across.before;
                let is_inside = (y < down.len) & (along < across.len);
                let offset = if is_inside { y * across.len + along } else { 0 };
                let value = own[offset as usize];
                let wins = is_inside & ((value > most) | value.is_nan() | (finds & (winner < 0)));
                (most, winner) = if wins {
                    (value, offset as i32)
                } else {
                    (most, winner)
                };
            }
        }
        maxima[channel * places + ABSOLUTE_POS_X] = most;
        if finds {
            winners[channel * places + ABSOLUTE_POS_X] = winner;
        }
    }
}

/// How a window slides over two axes.
#[derive(Clone, Copy)]
pub(crate) struct Pooling {
    pub(crate) size: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) padding: [usize; 2],
    pub(crate) dilation: [usize; 2],
    /// Whether a last window may reach past the padding.
    pub(crate) rounds_up: bool,
}

impl Pooling {
    fn shape(&self, x: &[usize]) -> [usize; 4] {
        let [height, width] = [0, 1].map(|axis| {
            let (size, stride, dilation) =
                (self.size[axis], self.stride[axis], self.dilation[axis]);
            calculate_pool_output_size(
                size,
                stride,
                self.padding[axis],
                dilation,
                x[2 + axis],
                self.rounds_up,
            )
        });
        [x[0], x[1], height, width]
    }

    /// The maxima, and their places in the channel, of which there are none unless it `finds` them.
    pub(crate) fn maxima(self, x: Tensor, finds: bool) -> (Tensor, Tensor) {
        let (shape, dtype, x) = (self.shape(&x.shape), x.dtype, x.widened().dense());
        let winners = Tensor::empty(x.device, if finds { &shape } else { &[0] }, DType::I32);
        let maxima = x.derive(&shape, |client| {
            let reach = |axis: usize| x.shape[2 + axis] + 2 * self.padding[axis] + self.stride[axis];
            if count(&[reach(0), reach(1)]) > i32::MAX as usize {
                let why = format!("max pooling takes channels of under 2³¹ elements, not {:?}", x.shape);
                return Err(gridlane::Error::Invalid(why));
            }
            let slides = [0, 1].map(|axis| Slide {
                len: x.shape[2 + axis] as u32,
                taps: self.size[axis] as u32,
                stride: self.stride[axis] as u32,
                before: self.padding[axis] as u32,
                dilation: self.dilation[axis] as u32,
                count: shape[2 + axis] as u32,
            });
            let (channels, places) = (shape[0] * shape[1], shape[2] * shape[3]);
            let grid = Grid::new((places.div_ceil(UNITS), channels.div_ceil(CHANNELS_AT_ONCE)), UNITS);
            let winners = &mut winners.buffer()?.cast()?;
            by_wide_float!(x, T => {
                let (x, mut maxima) = (x.buffer()?.cast::<T>()?, ops::empty::<T>(client, &shape)?);
                pool_maxima::launch(client, grid, &x, &mut maxima, winners, slides, channels, finds).map(|()| maxima)
            })
        });
        let bytes = maxima.bytes.clone().and(winners.bytes);
        (maxima.cast(dtype), Tensor { bytes, ..winners })
    }

    /// The gradient by an input of this shape, given the places that [`maxima`](Self::maxima) found.
    pub(crate) fn maxima_gradient(shape: &[usize], gradient: Tensor, winners: Tensor) -> Tensor {
        let channels = shape[0] * shape[1];
        let lines = [channels, count(&gradient.shape[2..])];
        let zeros = gradient.filled_like(&[channels, count(&shape[2..])], 0.0);
        let dtypes = [gradient.dtype, winners.dtype];
        let [gradient, winners] = map_many([gradient, winners], dtypes, |[gradient, winner]| {
            let is_nowhere = winner.cast(DType::I32).below(0.0);
            [
                gradient.unless(is_nowhere, 0.0),
                winner.unless(is_nowhere, 0.0),
            ]
        });
        (zeros.scatter(
            1,
            winners.reshape(&lines),
            gradient.reshape(&lines),
            IndexingUpdateOp::Add,
        ))
        .reshape(shape)
    }

    /// The library's window for an average, and the zeros that must first be put around the input. Those are
    /// needed if padding counts but what a last window has beyond it does not.
    fn window(&self, x: &[usize], counts_padding: bool) -> (Window<2>, Option<[usize; 2]>) {
        let shape = self.shape(x);
        let beyond = [0, 1].map(|axis| {
            let end = (shape[2 + axis] - 1) * self.stride[axis] + self.size[axis];
            end.saturating_sub(x[2 + axis] + 2 * self.padding[axis])
        });
        let zeros = (counts_padding && beyond != [0; 2]).then_some(self.padding);
        let own = if zeros.is_some() {
            [0; 2]
        } else {
            self.padding
        };
        let padding = [0, 1].map(|axis| [own[axis], own[axis] + beyond[axis]]);
        (
            Window {
                stride: self.stride,
                padding,
                dilation: [1; 2],
            },
            zeros,
        )
    }

    pub(crate) fn average(self, x: Tensor, counts_padding: bool) -> Tensor {
        let (dtype, x) = (x.dtype, x.widened());
        let (window, zeros) = self.window(&x.shape, counts_padding);
        let means = x.derive(&self.shape(&x.shape), |client| {
            by_wide_float!(x, T => {
                let mut x = x.typed::<T>()?;
                if let Some(zeros) = zeros {
                    x = ops::pad(client, &x, &zeros.map(|it| [it; 2]), Padding::Constant(0.0))?;
                }
                ops::average_pool(client, &x, self.size, window, counts_padding && zeros.is_none())
            })
        });
        means.cast(dtype)
    }

    pub(crate) fn average_gradient(
        self,
        shape: &[usize],
        gradient: Tensor,
        counts_padding: bool,
    ) -> Tensor {
        let (dtype, gradient) = (gradient.dtype, gradient.widened());
        let (window, zeros) = self.window(shape, counts_padding);
        let (counts_padding, [above, left]) =
            (counts_padding && zeros.is_none(), zeros.unwrap_or([0; 2]));
        let padded = [
            shape[0],
            shape[1],
            shape[2] + 2 * above,
            shape[3] + 2 * left,
        ];
        let spread = gradient.derive(&padded, |client| {
            by_wide_float!(gradient, T => {
                ops::average_pool_gradient(client, &gradient.typed::<T>()?, &padded, self.size, window, counts_padding)
            })
        });
        spread
            .narrow(2, above, shape[2])
            .narrow(3, left, shape[3])
            .cast(dtype)
    }
}

/// `x` with its spatial axes resized.
pub(crate) fn resize<const D: usize>(x: Tensor, size: [usize; D], how: Interpolation) -> Tensor {
    let (dtype, x) = (x.dtype, x.widened());
    let resized = x.derive(
        &[&x.shape[..2], &size].concat(),
        |client| by_wide_float!(x, T => ops::interpolate(client, &x.typed::<T>()?, size, how)),
    );
    resized.cast(dtype)
}

/// The gradient of [`resize`] by an input of this shape.
pub(crate) fn resize_gradient<const D: usize>(
    shape: &[usize],
    gradient: Tensor,
    how: Interpolation,
) -> Tensor {
    let (dtype, gradient) = (gradient.dtype, gradient.widened());
    let size: [usize; D] = std::array::from_fn(|axis| shape[2 + axis]);
    let spread = gradient.derive(shape, |client| {
        by_wide_float!(gradient, T => ops::interpolate_gradient(client, &gradient.typed::<T>()?, size, how))
    });
    spread.cast(dtype)
}
