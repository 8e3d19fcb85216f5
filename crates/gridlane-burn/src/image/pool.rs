//! Pooling and resizing.

use burn_backend::DType;
use burn_backend::ops::conv::calculate_pool_output_size;
use burn_backend::tensor::IndexingUpdateOp;
use gridlane_ops::{self as ops, Interpolation, Padding, Window};

use crate::Tensor;
use crate::formula::map_many;
use crate::lines::Reduction;
use crate::tensor::{by_wide_float, bytes_of, count};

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

    /// How far a last window reaches past the padding.
    fn beyond(&self, x: &[usize]) -> [usize; 2] {
        let shape = self.shape(x);
        [0, 1].map(|axis| {
            let reach = self.size[axis].saturating_sub(1) * self.dilation[axis] + 1;
            let end = shape[2 + axis].saturating_sub(1) * self.stride[axis] + reach;
            end.saturating_sub(x[2 + axis] + 2 * self.padding[axis])
        })
    }

    fn padded(&self, x: &[usize], padding: [usize; 2]) -> Window<2> {
        Window {
            stride: self.stride,
            padding: [0, 1].map(|axis| [padding[axis], padding[axis] + self.beyond(x)[axis]]),
            dilation: self.dilation,
        }
    }

    /// The maxima, and their places in the channel. A window of only padding has the place -1.
    pub(crate) fn maxima(self, x: Tensor) -> [Tensor; 2] {
        let (shape, window) = (self.shape(&x.shape), self.padded(&x.shape, self.padding));
        if x.shape[2..] == self.size && window.padding == [[0; 2]; 2] {
            let lines = x.reshape(&[shape[0], shape[1], count(&self.size)]);
            let ways = [
                (Reduction::Max, None),
                (Reduction::ArgMax, Some(DType::I32)),
            ];
            return ways
                .map(|(way, dtype)| way.apply(lines.clone(), Some(2), dtype).reshape(&shape));
        }
        let (dtype, x, mut winners) = (x.dtype, x.widened(), None);
        let maxima = x.derive(&shape, |client| {
            by_wide_float!(x, T => {
                let found = ops::max_pool_with_indices(client, &x.typed::<T>()?, self.size, window)?;
                winners = Some(bytes_of(Ok(found.1))?);
                Ok(found.0)
            })
        });
        let bytes = winners.map_or_else(|| maxima.bytes.clone(), Ok);
        let winners = Tensor {
            bytes,
            dtype: DType::I32,
            ..maxima.clone()
        };
        [maxima.cast(dtype), winners]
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
        let zeros = (counts_padding && self.beyond(x) != [0; 2]).then_some(self.padding);
        (
            self.padded(x, zeros.map_or(self.padding, |_| [0; 2])),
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
