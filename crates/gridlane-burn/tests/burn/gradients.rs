use burn_autodiff::Autodiff;
use burn_backend::ops::{ActivationOps, ConvOptions, FloatTensorOps, ModuleOps};
use burn_backend::tensor::FloatTensor;
use burn_backend::{AutodiffBackend, Backend, FloatDType, Slice};

use crate::case::{Case, shape_of};

crate::against_flex!(a_network: 2);

/// Convolution, pooling, attention by hand, a layer norm and a loss.
fn a_network<B: Backend>(case: &mut Case<B>) {
    type A<B> = Autodiff<B>;
    case.float = case.pick(&[FloatDType::F32, FloatDType::F64]);
    let ([batch, channels], width) = (case.sizes(2..5), case.rng.usize(6..20));
    let shapes: [&[usize]; 8] = [
        &[batch, 2, 6, 8],
        &[channels, 2, 3, 3],
        &[channels],
        &[12, width],
        &[width],
        &[width],
        &[width],
        &[7, width],
    ];
    let leaves: [FloatTensor<A<B>>; 8] = shapes.map(|shape| {
        // Without this, a pool would meet equal values, and could choose either.
        let jitter = (0..shape.iter().product())
            .map(|_| case.rng.f64() / 16.0)
            .collect();
        let jitter = burn_backend::TensorData::new::<f64, _>(jitter, shape_of(shape))
            .convert_dtype(case.float.into());
        let x = B::float_add(
            case.floats_in(shape, -1.0..1.0),
            B::float_from_data(jitter, &case.device),
        );
        A::<B>::float_set_require_grad(A::<B>::from_inner(x), true)
    });
    let [x, filters, shifts, weights, bias, scale, offset, table] = leaves.clone();
    let x = A::<B>::conv2d(
        x,
        filters,
        Some(shifts),
        ConvOptions::new([1; 2], [1; 2], [1; 2], 1),
    );
    let x = A::<B>::max_pool2d(A::<B>::relu(x), [2; 2], [2; 2], [0; 2], [1; 2], false);
    let x = A::<B>::linear(
        A::<B>::float_reshape(x, shape_of(&[batch, channels, 12])),
        weights,
        Some(bias),
    );
    let x = A::<B>::layer_norm(A::<B>::float_tanh(x), scale, Some(offset), 1e-2);
    let x = A::<B>::float_add(
        x,
        A::<B>::embedding(table, case.ints_in(&[batch, channels], 0..7)),
    );
    let scores = A::<B>::softmax(
        A::<B>::float_matmul(x.clone(), A::<B>::float_transpose(x.clone())),
        2,
    );
    let x = A::<B>::float_cat(
        vec![A::<B>::float_matmul(scores, x.clone()), A::<B>::sigmoid(x)],
        1,
    );
    let x = A::<B>::log_softmax(
        A::<B>::float_slice(x, &[Slice::full(), Slice::new(1, None, 1), Slice::full()]),
        2,
    );
    let targets = case.ints_in(&[batch, 2 * channels - 1, 1], 0..width as i64);
    let loss = A::<B>::float_mean(A::<B>::float_gather(2, x, targets));
    let gradients = A::<B>::backward(loss.clone());
    case.float_result("the loss", A::<B>::inner(loss));
    for (nth, leaf) in leaves.iter().enumerate() {
        case.float_result(
            &format!("gradient {nth}"),
            A::<B>::grad(leaf, &gradients).unwrap(),
        );
    }
}
