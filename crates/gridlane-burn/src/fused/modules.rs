//! The operations of Burn's modules, and activations.

use burn_backend::ops::{
    ActivationOps, AttentionModuleOptions, ConvOptions, ConvTransposeOptions, DeformConv2dBackward,
    DeformConvOptions, InterpolateOptions, MaxPool2dBackward, MaxPool2dWithIndices, ModuleOps,
};
use burn_backend::{IntDType, TensorMetadata};
use burn_ir::{
    ActivationOperationIr as Activation, BatchNormOpIr, BinaryOpIr, DimOpIr, LayerNormOpIr,
    LinearOpIr, ModuleOperationIr as Module, OperationIr, ScalarIr, UnaryOpIr,
};

use super::queue::{queue, queue_like};
use super::{Fused, FusedTensor, FusedTensor as T, Inner, forward};
use crate::Gridlane;

type Pair = [usize; 2];

macro_rules! convolutions {
    ($($axes:literal: $conv:ident $by_input:ident $by_weights:ident $by_bias:ident $transposed:ident;)*) => {$(
        forward! {
            (x: T, weights: T, bias: Option<T>, how: ConvOptions<$axes>) => (x.0, weights.0, bias.map(|it| it.0), how):
                $conv;
            (x: T, weights: T, gradient: T, how: ConvOptions<$axes>) => (x.0, weights.0, gradient.0, how):
                $by_input $by_weights;
            (x: T, bias: T, gradient: T) => (x.0, bias.0, gradient.0): $by_bias;
            (x: T, weights: T, bias: Option<T>, how: ConvTransposeOptions<$axes>)
                => (x.0, weights.0, bias.map(|it| it.0), how): $transposed;
        }
    )*};
}

impl ModuleOps<Self> for Fused {
    convolutions! {
        1: conv1d conv1d_x_backward conv1d_weight_backward conv1d_bias_backward conv_transpose1d;
        2: conv2d conv2d_x_backward conv2d_weight_backward conv2d_bias_backward conv_transpose2d;
        3: conv3d conv3d_x_backward conv3d_weight_backward conv3d_bias_backward conv_transpose3d;
    }

    forward! {
        (x: T, offsets: T, weights: T, mask: Option<T>, bias: Option<T>, how: DeformConvOptions<2>)
            => (x.0, offsets.0, weights.0, mask.map(|it| it.0), bias.map(|it| it.0), how): deform_conv2d;
        (x: T, size: Pair, stride: Pair, padding: Pair, counts_padding: bool, rounds_up: bool)
            => (x.0, size, stride, padding, counts_padding, rounds_up): avg_pool2d;
        (x: T, gradient: T, size: Pair, stride: Pair, padding: Pair, counts_padding: bool, rounds_up: bool)
            => (x.0, gradient.0, size, stride, padding, counts_padding, rounds_up): avg_pool2d_backward;
        (x: T, size: Pair, stride: Pair, padding: Pair, dilation: Pair, rounds_up: bool)
            => (x.0, size, stride, padding, dilation, rounds_up): max_pool2d;
        (x: T, size: Pair) => (x.0, size): adaptive_avg_pool2d;
        (x: T, size: [usize; 3]) => (x.0, size): adaptive_avg_pool3d;
        (x: T, gradient: T) => (x.0, gradient.0): adaptive_avg_pool2d_backward adaptive_avg_pool3d_backward;
        (x: T, size: Pair, how: InterpolateOptions) => (x.0, size, how): interpolate;
        (x: T, gradient: T, size: Pair, how: InterpolateOptions) => (x.0, gradient.0, size, how): interpolate_backward;
        (q: T, k: T, v: T, hidden: Option<T>, bias: Option<T>, how: AttentionModuleOptions)
            => (q.0, k.0, v.0, hidden.map(|it| it.0), bias.map(|it| it.0), how): attention;
    }

    fn deform_conv2d_backward(
        x: T,
        offsets: T,
        weights: T,
        mask: Option<T>,
        bias: Option<T>,
        gradient: T,
        how: DeformConvOptions<2>,
    ) -> DeformConv2dBackward<Self> {
        let [mask, bias] = [mask, bias].map(|x| x.map(|x| x.0));
        let by =
            Inner::deform_conv2d_backward(x.0, offsets.0, weights.0, mask, bias, gradient.0, how);
        DeformConv2dBackward {
            x_grad: T(by.x_grad),
            offset_grad: T(by.offset_grad),
            weight_grad: T(by.weight_grad),
            mask_grad: by.mask_grad.map(T),
            bias_grad: by.bias_grad.map(T),
        }
    }

    fn max_pool2d_with_indices(
        x: T,
        size: Pair,
        stride: Pair,
        padding: Pair,
        dilation: Pair,
        rounds_up: bool,
        dtype: IntDType,
    ) -> MaxPool2dWithIndices<Self> {
        let found =
            Inner::max_pool2d_with_indices(x.0, size, stride, padding, dilation, rounds_up, dtype);
        MaxPool2dWithIndices::new(T(found.output), T(found.indices))
    }

    fn max_pool2d_with_indices_backward(
        x: T,
        size: Pair,
        stride: Pair,
        padding: Pair,
        dilation: Pair,
        rounds_up: bool,
        gradient: T,
        winners: T,
    ) -> MaxPool2dBackward<Self> {
        let by = Inner::max_pool2d_with_indices_backward(
            x.0, size, stride, padding, dilation, rounds_up, gradient.0, winners.0,
        );
        MaxPool2dBackward::new(T(by.x_grad))
    }

    fn linear(x: T, weights: T, bias: Option<T>) -> T {
        if x.rank() < 2 || weights.rank() != 2 || bias.as_ref().is_some_and(|bias| bias.rank() != 1)
        {
            return T(Inner::linear(x.0, weights.0, bias.map(|it| it.0)));
        }
        let like = (
            crate::product::product_shape(&x.0.shape, &weights.0.shape)
                .into_iter()
                .into(),
            [x.dtype()],
        );
        let [result] = queue(
            ([x, weights], bias),
            like,
            |[x, weight], bias, [out]| {
                OperationIr::Module(Module::Linear(LinearOpIr {
                    x,
                    weight,
                    bias,
                    out,
                }))
            },
            |[x, weights], bias| [Gridlane::linear(x, weights, bias)],
        );
        result
    }

    fn layer_norm(x: T, weight: T, bias: Option<T>, epsilon: f64) -> T {
        let like = (x.shape(), [x.dtype()]);
        let [result] = queue(
            ([x, weight], bias),
            like,
            |[input, gamma], beta, [out]| {
                let epsilon = ScalarIr::Float(epsilon);
                OperationIr::Module(Module::LayerNorm(LayerNormOpIr {
                    input,
                    gamma,
                    beta,
                    epsilon,
                    out,
                }))
            },
            move |[x, weight], bias| [Gridlane::layer_norm(x, weight, bias, epsilon)],
        );
        result
    }

    fn batch_norm(x: T, weight: T, bias: T, mean: T, variance: T, epsilon: f64) -> T {
        queue_like(
            [x, weight, bias, mean, variance],
            |[x, gamma, beta, mean, variance], out| {
                let epsilon = ScalarIr::Float(epsilon);
                OperationIr::Module(Module::BatchNorm(BatchNormOpIr {
                    x,
                    gamma,
                    beta,
                    mean,
                    variance,
                    epsilon,
                    out,
                }))
            },
            move |[x, weight, bias, mean, variance]| {
                Gridlane::batch_norm(x, weight, bias, mean, variance, epsilon)
            },
        )
    }
}

macro_rules! activations {
    (each: $($one:ident $One:ident),*; gradients: $($two:ident $Two:ident),*; lines: $($line:ident $Line:ident),*) => {
        $(fn $one(x: T) -> T {
            let describe = |[input]: [_; 1], out| OperationIr::Activation(Activation::$One(UnaryOpIr { input, out }));
            queue_like([x], describe, |[x]| Gridlane::$one(x))
        })*

        $(fn $two(x: T, gradient: T) -> T {
            let describe = |[lhs, rhs]: [_; 2], out| OperationIr::Activation(Activation::$Two(BinaryOpIr { lhs, rhs, out }));
            queue_like([x, gradient], describe, |[x, gradient]| Gridlane::$two(x, gradient))
        })*

        $(fn $line(x: T, axis: usize) -> T {
            let describe = |[input]: [_; 1], out| OperationIr::Activation(Activation::$Line(DimOpIr { input, out, axis }));
            queue_like([x], describe, move |[x]| Gridlane::$line(x, axis))
        })*
    };
}

impl ActivationOps<Self> for Fused {
    activations! {
        each: relu Relu, gelu Gelu, sigmoid Sigmoid;
        gradients: relu_backward ReluBackward, gelu_backward GeluBackward;
        lines: softmax Softmax, log_softmax LogSoftmax
    }
}
