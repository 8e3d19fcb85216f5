//! The operations of Burn's modules.

use burn_backend::IntDType;
use burn_backend::ops::{
    AttentionModuleOptions, ConvOptions, ConvTransposeOptions, DeformConv2dBackward,
    DeformConvOptions, InterpolateMode, InterpolateOptions, MaxPool2dBackward,
    MaxPool2dWithIndices, ModuleOps,
};
use gridlane_ops::Interpolation;

use crate::image::{Convolution, Deformation, Pooling, conv_transpose, resize, resize_gradient};
use crate::norm::{BatchNorm, Norm};
use crate::{Gridlane, Tensor};

macro_rules! convolutions {
    ($($axes:literal: $conv:ident, $by_input:ident, $by_weights:ident, $transposed:ident;)*) => {$(
        fn $conv(x: Tensor, weights: Tensor, bias: Option<Tensor>, options: ConvOptions<$axes>) -> Tensor {
            Convolution::from(options).apply(x, weights, bias)
        }

        fn $by_input(x: Tensor, weights: Tensor, gradient: Tensor, options: ConvOptions<$axes>) -> Tensor {
            Convolution::from(options).input_gradient(x, weights, gradient)
        }

        fn $by_weights(x: Tensor, weights: Tensor, gradient: Tensor, options: ConvOptions<$axes>) -> Tensor {
            Convolution::from(options).weight_gradient(x, weights, gradient)
        }

        fn $transposed(x: Tensor, weights: Tensor, bias: Option<Tensor>, options: ConvTransposeOptions<$axes>) -> Tensor {
            conv_transpose(x, weights, bias, options)
        }
    )*};
}

type Pair = [usize; 2];

fn pooling([size, stride, padding, dilation]: [Pair; 4], rounds_up: bool) -> Pooling {
    Pooling {
        size,
        stride,
        padding,
        dilation,
        rounds_up,
    }
}

fn interpolation(
    InterpolateOptions {
        mode,
        align_corners,
        ..
    }: InterpolateOptions,
) -> Interpolation {
    match mode {
        InterpolateMode::Nearest => Interpolation::Nearest,
        InterpolateMode::NearestExact => Interpolation::NearestExact,
        InterpolateMode::Bilinear => Interpolation::Linear { align_corners },
        InterpolateMode::Bicubic => Interpolation::Cubic { align_corners },
        InterpolateMode::Lanczos3 => Interpolation::Lanczos { align_corners },
    }
}

impl ModuleOps<Self> for Gridlane {
    convolutions! {
        1: conv1d, conv1d_x_backward, conv1d_weight_backward, conv_transpose1d;
        2: conv2d, conv2d_x_backward, conv2d_weight_backward, conv_transpose2d;
        3: conv3d, conv3d_x_backward, conv3d_weight_backward, conv_transpose3d;
    }

    fn deform_conv2d(
        x: Tensor,
        offsets: Tensor,
        weights: Tensor,
        mask: Option<Tensor>,
        bias: Option<Tensor>,
        options: DeformConvOptions<2>,
    ) -> Tensor {
        Deformation::new([x, offsets, weights], mask, options).convolve(bias)
    }

    fn deform_conv2d_backward(
        x: Tensor,
        offsets: Tensor,
        weights: Tensor,
        mask: Option<Tensor>,
        bias: Option<Tensor>,
        gradient: Tensor,
        options: DeformConvOptions<2>,
    ) -> DeformConv2dBackward<Self> {
        Deformation::new([x, offsets, weights], mask, options).gradients(gradient, bias.is_some())
    }

    fn avg_pool2d(
        x: Tensor,
        size: Pair,
        stride: Pair,
        padding: Pair,
        counts_padding: bool,
        rounds_up: bool,
    ) -> Tensor {
        pooling([size, stride, padding, [1; 2]], rounds_up).average(x, counts_padding)
    }

    fn avg_pool2d_backward(
        x: Tensor,
        gradient: Tensor,
        size: Pair,
        stride: Pair,
        padding: Pair,
        counts_padding: bool,
        rounds_up: bool,
    ) -> Tensor {
        pooling([size, stride, padding, [1; 2]], rounds_up).average_gradient(
            &x.shape,
            gradient,
            counts_padding,
        )
    }

    fn adaptive_avg_pool2d(x: Tensor, size: Pair) -> Tensor {
        resize(x, size, Interpolation::Area)
    }

    fn adaptive_avg_pool2d_backward(x: Tensor, gradient: Tensor) -> Tensor {
        resize_gradient::<2>(&x.shape, gradient, Interpolation::Area)
    }

    fn adaptive_avg_pool3d(x: Tensor, size: [usize; 3]) -> Tensor {
        resize(x, size, Interpolation::Area)
    }

    fn adaptive_avg_pool3d_backward(x: Tensor, gradient: Tensor) -> Tensor {
        resize_gradient::<3>(&x.shape, gradient, Interpolation::Area)
    }

    fn max_pool2d(
        x: Tensor,
        size: Pair,
        stride: Pair,
        padding: Pair,
        dilation: Pair,
        rounds_up: bool,
    ) -> Tensor {
        let [maxima, _] = pooling([size, stride, padding, dilation], rounds_up).maxima(x);
        maxima
    }

    fn max_pool2d_with_indices(
        x: Tensor,
        size: Pair,
        stride: Pair,
        padding: Pair,
        dilation: Pair,
        rounds_up: bool,
        dtype: IntDType,
    ) -> MaxPool2dWithIndices<Self> {
        let [output, winners] = pooling([size, stride, padding, dilation], rounds_up).maxima(x);
        MaxPool2dWithIndices {
            output,
            indices: winners.cast(dtype.into()),
        }
    }

    fn max_pool2d_with_indices_backward(
        x: Tensor,
        _size: Pair,
        _stride: Pair,
        _padding: Pair,
        _dilation: Pair,
        _rounds_up: bool,
        gradient: Tensor,
        winners: Tensor,
    ) -> MaxPool2dBackward<Self> {
        MaxPool2dBackward {
            x_grad: Pooling::maxima_gradient(&x.shape, gradient, winners),
        }
    }

    fn interpolate(x: Tensor, size: Pair, options: InterpolateOptions) -> Tensor {
        resize(x, size, interpolation(options))
    }

    fn interpolate_backward(
        x: Tensor,
        gradient: Tensor,
        _size: Pair,
        options: InterpolateOptions,
    ) -> Tensor {
        resize_gradient::<2>(&x.shape, gradient, interpolation(options))
    }

    fn attention(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        hidden: Option<Tensor>,
        bias: Option<Tensor>,
        options: AttentionModuleOptions,
    ) -> Tensor {
        crate::product::attention([q, k, v], hidden, bias, options)
    }

    fn layer_norm(x: Tensor, weight: Tensor, bias: Option<Tensor>, epsilon: f64) -> Tensor {
        let axis = x.shape.len() - 1;
        Norm::Layer(epsilon.into()).apply(x, axis, [Some(weight), bias])
    }

    fn batch_norm(
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        variance: Tensor,
        epsilon: f64,
    ) -> Tensor {
        BatchNorm::new(
            [weight, bias, mean, variance],
            epsilon.into(),
            x.shape.len(),
        )
        .apply(x)
    }
}
