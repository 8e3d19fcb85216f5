use burn_backend::ops::{
    ConvOptions, ConvTransposeOptions, DeformConvOptions, GridSampleOptions, GridSamplePaddingMode,
    InterpolateMode, InterpolateOptions, UnfoldOptions,
};
use burn_backend::{Backend, FloatDType, IntDType, TensorMetadata};

use crate::case::{Case, shape_of};

crate::against_flex!(convolutions: 4, pools: 8, samples: 4);

fn convolutions<B: Backend>(case: &mut Case<B>) {
    macro_rules! on_axes {
        ($axes:literal: $conv:ident $by_x:ident $by_weights:ident $by_bias:ident $transposed:ident) => {{
            let [batch, groups, inputs, outputs] = case.sizes(1..4);
            let (size, taps) = (case.sizes::<$axes>(5..9), case.sizes::<$axes>(1..4));
            let (stride, padding, dilation) = (
                case.sizes::<$axes>(1..3),
                case.sizes::<$axes>(0..2),
                case.sizes(1..3),
            );
            let x = case.floats(&[&[batch, groups * inputs], &size[..]].concat());
            let weights = case.floats(&[&[groups * outputs, inputs], &taps[..]].concat());
            let (bias, options) = (
                case.floats(&[groups * outputs]),
                ConvOptions::new(stride, padding, dilation, groups),
            );
            let y = B::$conv(
                x.clone(),
                weights.clone(),
                Some(bias.clone()),
                options.clone(),
            );
            let gradient = case.floats(&y.shape());
            case.float_result(stringify!($conv), y);
            case.float_result(
                stringify!($by_x),
                B::$by_x(
                    x.clone(),
                    weights.clone(),
                    gradient.clone(),
                    options.clone(),
                ),
            );
            case.float_result(
                stringify!($by_weights),
                B::$by_weights(x.clone(), weights.clone(), gradient.clone(), options),
            );
            case.float_result(stringify!($by_bias), B::$by_bias(x, bias, gradient.clone()));
            let options =
                ConvTransposeOptions::new(stride, [0; $axes], case.sizes(0..2), dilation, groups);
            let bias = case.floats(&[groups * inputs]);
            case.float_result(
                stringify!($transposed),
                B::$transposed(gradient, weights, Some(bias), options),
            );
        }};
    }
    on_axes!(1: conv1d conv1d_x_backward conv1d_weight_backward conv1d_bias_backward conv_transpose1d);
    on_axes!(2: conv2d conv2d_x_backward conv2d_weight_backward conv2d_bias_backward conv_transpose2d);
    on_axes!(3: conv3d conv3d_x_backward conv3d_weight_backward conv3d_bias_backward conv_transpose3d);
    let (x, options) = (
        case.floats(&[2, 2, 5, 6]),
        UnfoldOptions::new([1, 2], [1, 0], [1, 1]),
    );
    let columns = B::unfold4d(x, [2, 3], options.clone());
    case.float_result("unfold4d", columns.clone());
    case.float_result("fold4d", B::fold4d(columns, [5, 6], [2, 3], options));

    let (x, weights, bias) = (
        case.floats(&[2, 2, 5, 6]),
        case.floats(&[4, 2, 3, 3]),
        case.floats(&[4]),
    );
    let y = B::conv2d(
        x,
        weights,
        Some(bias),
        ConvOptions::new([1; 2], [1; 2], [1; 2], 1),
    );
    case.float_result(
        "means of groups",
        B::float_mean_dim(B::float_reshape(y, shape_of(&[2, 2, 60])), 2),
    );

    // With a batch norm, a residual and an activation, which fuse into it.
    let shape = [case.rng.usize(1..3), 12, 9, 8];
    let (x, weights, bias) = (
        case.floats(&shape),
        case.floats(&[12, 12, 3, 3]),
        case.floats(&[12]),
    );
    let [scale, shift, mean, variance] = [(); 4].map(|()| case.floats_in(&[12], 0.5..2.0));
    let y = B::conv2d(
        x.clone(),
        weights,
        case.rng.bool().then_some(bias),
        ConvOptions::new([1; 2], [1; 2], [1; 2], 1),
    );
    case.float_result(
        "a block",
        B::relu(B::float_add(
            B::batch_norm(y, scale, shift, mean, variance, 1e-3),
            x,
        )),
    );
}

fn pools<B: Backend>(case: &mut Case<B>) {
    let shape = [
        case.rng.usize(1..3),
        case.rng.usize(1..12),
        case.rng.usize(5..12),
        case.rng.usize(5..24),
    ];
    let (size, stride, padding, dilation) = (
        case.sizes(2..4),
        case.sizes(1..4),
        case.sizes(0..2),
        case.sizes(1..3),
    );
    let (rounds_up, counts_padding, x) = (case.rng.bool(), case.rng.bool(), case.floats(&shape));
    let y = B::avg_pool2d(x.clone(), size, stride, padding, counts_padding, rounds_up);
    let gradient = case.floats(&y.shape());
    case.float_result("avg_pool2d", y);
    let by_x = B::avg_pool2d_backward(
        x.clone(),
        gradient,
        size,
        stride,
        padding,
        counts_padding,
        rounds_up,
    );
    case.float_result("avg_pool2d_backward", by_x);

    let to: [usize; 2] = case.sizes(1..14);
    let gradient = case.floats(&[shape[0], shape[1], to[0], to[1]]);
    case.float_result("adaptive_avg_pool2d", B::adaptive_avg_pool2d(x.clone(), to));
    case.float_result(
        "its gradient",
        B::adaptive_avg_pool2d_backward(x.clone(), gradient.clone()),
    );
    let (volume, small) = (case.floats(&[1, 2, 5, 4, 6]), case.floats(&[1, 2, 2, 3, 4]));
    case.float_result(
        "adaptive_avg_pool3d",
        B::adaptive_avg_pool3d(volume.clone(), [2, 3, 4]),
    );
    case.float_result(
        "its gradient",
        B::adaptive_avg_pool3d_backward(volume, small),
    );
    use InterpolateMode::{Bicubic, Bilinear, Lanczos3, Nearest};
    for (name, mode) in [
        ("nearest", Nearest),
        ("bilinear", Bilinear),
        ("bicubic", Bicubic),
        ("lanczos", Lanczos3),
    ] {
        let options = InterpolateOptions::new(mode).with_align_corners(case.rng.bool());
        case.float_result(name, B::interpolate(x.clone(), to, options.clone()));
        if name != "lanczos" {
            case.float_result(
                &format!("the gradient of {name}"),
                B::interpolate_backward(x.clone(), gradient.clone(), to, options),
            );
        }
    }

    case.has_specials = true;
    let x = case.floats(&shape);
    case.has_specials = false;
    case.float_result(
        "max_pool2d",
        B::max_pool2d(x.clone(), size, stride, padding, dilation, rounds_up),
    );
    let found = B::max_pool2d_with_indices(
        x.clone(),
        size,
        stride,
        padding,
        dilation,
        rounds_up,
        IntDType::I64,
    );
    let gradient = case.floats(&found.output.shape());
    case.float_result("max_pool2d_with_indices", found.output);
    case.int_result("its indices", found.indices.clone());
    let by_x = B::max_pool2d_with_indices_backward(
        x,
        size,
        stride,
        padding,
        dilation,
        rounds_up,
        gradient,
        found.indices,
    );
    case.float_result("its gradient", by_x.x_grad);
    let line = case.floats(&[2, 3, 11]);
    case.float_result(
        "max_pool1d",
        B::max_pool1d(line.clone(), 3, 2, 1, 1, rounds_up),
    );
    case.float_result(
        "avg_pool1d",
        B::avg_pool1d(line, 3, 2, 1, counts_padding, rounds_up),
    );
}

fn samples<B: Backend>(case: &mut Case<B>) {
    use GridSamplePaddingMode::{Border, Reflection, Zeros};
    let (x, grid) = (case.floats(&[2, 4, 6, 5]), case.floats(&[2, 3, 7, 2]));
    for padding in [Zeros, Border, Reflection] {
        let mode = if case.rng.bool() {
            InterpolateMode::Nearest
        } else {
            InterpolateMode::Bilinear
        };
        let options = GridSampleOptions::new(mode)
            .with_padding_mode(padding)
            .with_align_corners(case.rng.bool());
        case.float_result(
            &format!("{options:?}"),
            B::float_grid_sample_2d(x.clone(), grid.clone(), options.clone()),
        );
    }

    // Flex's gradient takes only this type.
    case.float = FloatDType::F32;
    let ([groups, offset_groups], has_mask) = (case.sizes(1..3), case.rng.bool());
    let options = DeformConvOptions::new([1, 2], [1, 0], [2, 1], groups, offset_groups);
    let (x, weights, bias) = (
        case.floats(&[2, 4, 6, 5]),
        case.floats(&[6, 4 / groups, 2, 3]),
        case.floats(&[6]),
    );
    // The slope is not defined at a whole offset.
    let offsets = B::float_add_scalar(case.floats(&[2, 12 * offset_groups, 6, 2]), 0.03.into());
    let mask = has_mask.then(|| case.floats(&[2, 6 * offset_groups, 6, 2]));
    let y = B::deform_conv2d(
        x.clone(),
        offsets.clone(),
        weights.clone(),
        mask.clone(),
        Some(bias.clone()),
        options.clone(),
    );
    let gradient = case.floats(&y.shape());
    case.float_result("deform_conv2d", y);
    let by = B::deform_conv2d_backward(x, offsets, weights, mask, Some(bias), gradient, options);
    let all = [
        Some(by.x_grad),
        Some(by.offset_grad),
        Some(by.weight_grad),
        by.mask_grad,
        by.bias_grad,
    ];
    for (name, gradient) in ["by x", "by offsets", "by weights", "by mask", "by bias"]
        .into_iter()
        .zip(all)
    {
        if let Some(gradient) = gradient {
            case.float_result(name, gradient);
        }
    }
}
