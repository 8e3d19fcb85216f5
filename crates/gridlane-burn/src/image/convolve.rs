//! Convolutions. All get three spatial axes, so that the library is compiled for that number alone.

use burn_backend::ops::{ConvOptions, ConvTransposeOptions};
use gridlane::{AsTensor, Client, DeviceFn, Element, Result, TensorBuffer};
use gridlane_ops::{self as ops, Window};

use crate::Tensor;
use crate::tensor::{Axes, by_float};

/// The values of the spatial axes, after `absent` for each one that is lacking.
fn on_three_axes<V: Copy>(own: &[V], absent: V) -> [V; 3] {
    let mut all = [absent; 3];
    all[3 - own.len()..].copy_from_slice(own);
    all
}

fn five_axes(shape: &[usize]) -> Vec<usize> {
    [&shape[..2], &on_three_axes(&shape[2..], 1)].concat()
}

fn volume<T: Element>(x: &Tensor) -> Result<TensorBuffer<T>> {
    ops::view(&x.typed::<T>()?, &five_axes(&x.shape))
}

fn typed_bias<T: Element>(bias: &Option<Tensor>) -> Result<Option<TensorBuffer<T>>> {
    bias.as_ref().map(Tensor::typed).transpose()
}

/// How a convolution slides.
#[derive(Clone, Copy)]
pub(crate) struct Convolution {
    window: Window<3>,
    groups: usize,
}

impl<const D: usize> From<ConvOptions<D>> for Convolution {
    fn from(options: ConvOptions<D>) -> Self {
        let window = Window {
            stride: on_three_axes(&options.stride, 1),
            padding: on_three_axes(&options.padding.map(Into::into), [0; 2]),
            dilation: on_three_axes(&options.dilation, 1),
        };
        Self {
            window,
            groups: options.groups,
        }
    }
}

impl Convolution {
    /// A result's shape, given the size of a spatial axis from its number, its length and the window's reach.
    fn shape(
        &self,
        x: &Tensor,
        weights: &Tensor,
        channels: usize,
        size: impl Fn(usize, usize, usize) -> usize,
    ) -> Axes {
        let spatial = (2..x.shape.len()).map(|own| {
            let axis = own + 3 - x.shape.len();
            let reach = weights.shape[own].saturating_sub(1) * self.window.dilation[axis] + 1;
            size(axis, x.shape[own], reach)
        });
        [x.shape[0], channels].into_iter().chain(spatial).collect()
    }

    pub(crate) fn result_shape(&self, x: &Tensor, weights: &Tensor) -> Axes {
        self.shape(x, weights, weights.shape[0], |axis, len, reach| {
            let ([before, after], stride) = (self.window.padding[axis], self.window.stride[axis]);
            (before + len + after)
                .checked_sub(reach)
                .map_or(0, |spare| spare / stride.max(1) + 1)
        })
    }

    pub(crate) fn apply(self, x: Tensor, weights: Tensor, bias: Option<Tensor>) -> Tensor {
        let (weights, bias) = (weights.cast(x.dtype), bias.map(|bias| bias.cast(x.dtype)));
        x.derive(&self.result_shape(&x, &weights), |client| {
            by_float!(x, T => {
                let bias = typed_bias::<T>(&bias)?;
                let bias = bias.as_ref().map(|bias| bias as &dyn AsTensor<T>);
                ops::conv(client, &volume(&x)?, &volume(&weights)?, bias, self.window, self.groups)
            })
        })
    }

    /// Passes each sum through a function. The operands have as many axes as the input.
    pub(crate) fn then<const N: usize>(
        self,
        client: &Client,
        [x, weights]: &[Tensor; 2],
        operands: [&dyn AsTensor<f32>; N],
        function: DeviceFn<fn(f32, [f32; N]) -> f32>,
    ) -> Result<TensorBuffer<f32>> {
        let view =
            |x: &dyn AsTensor<f32>| ops::view(&*x.as_tensor(), &five_axes(x.as_tensor().shape()));
        let operands = operands.into_iter().map(view).collect::<Result<Vec<_>>>()?;
        let operands = std::array::from_fn(|nth| &operands[nth] as &dyn AsTensor<f32>);
        ops::conv_then(
            client,
            &volume(x)?,
            &volume(weights)?,
            self.window,
            self.groups,
            operands,
            function,
        )
    }

    pub(crate) fn input_gradient(self, x: Tensor, weights: Tensor, gradient: Tensor) -> Tensor {
        let (weights, shape) = (weights.cast(gradient.dtype), five_axes(&x.shape));
        gradient.derive(&x.shape, |client| {
            by_float!(gradient, T => {
                let (gradient, weights) = (volume::<T>(&gradient)?, volume(&weights)?);
                ops::conv_input_gradient(client, &gradient, &weights, &shape, self.window, self.groups)
            })
        })
    }

    pub(crate) fn weight_gradient(self, x: Tensor, weights: Tensor, gradient: Tensor) -> Tensor {
        let (x, shape) = (x.cast(gradient.dtype), five_axes(&weights.shape));
        gradient.derive(&weights.shape, |client| {
            by_float!(gradient, T => {
                let (x, gradient) = (volume::<T>(&x)?, volume(&gradient)?);
                ops::conv_weight_gradient(client, &x, &gradient, &shape, self.window, self.groups)
            })
        })
    }
}

pub(crate) fn conv_transpose<const D: usize>(
    x: Tensor,
    weights: Tensor,
    bias: Option<Tensor>,
    options: ConvTransposeOptions<D>,
) -> Tensor {
    let ConvTransposeOptions {
        stride,
        padding,
        padding_out,
        dilation,
        groups,
    } = options;
    let padding = padding.map(|it| (it, it));
    let forward = Convolution::from(ConvOptions {
        stride,
        padding,
        dilation,
        groups,
    });
    let (window, more) = (forward.window, on_three_axes(&padding_out, 0));
    let shape = forward.shape(
        &x,
        &weights,
        weights.shape[1] * groups,
        |axis, len, reach| {
            let whole = len.saturating_sub(1) * window.stride[axis] + reach + more[axis];
            whole.saturating_sub(2 * window.padding[axis][0])
        },
    );
    // Burn allows more padding after the result than a stride, where the library wants windows of zeros.
    let x = (0..D).fold(x, |x, axis| match padding_out[axis] / stride[axis].max(1) {
        0 => x,
        windows => {
            let zeros = x.filled_like(&crate::tensor::resized(&x.shape, 2 + axis, windows), 0.0);
            Tensor::concatenate(vec![x, zeros], 2 + axis)
        }
    });
    let more = std::array::from_fn(|axis| more[axis] % window.stride[axis].max(1));
    let (weights, bias) = (weights.cast(x.dtype), bias.map(|bias| bias.cast(x.dtype)));
    x.derive(&shape, |client| {
        by_float!(x, T => {
            let bias = typed_bias::<T>(&bias)?;
            let bias = bias.as_ref().map(|bias| bias as &dyn AsTensor<T>);
            ops::conv_transpose(client, &volume(&x)?, &volume(&weights)?, bias, window, more, groups)
        })
    })
}
