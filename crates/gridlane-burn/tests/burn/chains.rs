//! Random programs, whose operations fuse in every way.

use burn_backend::ops::ConvOptions;
use burn_backend::tensor::FloatTensor;
use burn_backend::{Backend, FloatDType, TensorMetadata};

use crate::case::{BOOL, Case, shape_of};

crate::against_flex!(programs: 12);

/// One more result from `x` and the earlier ones. Values stay small, and no step magnifies an error.
pub fn step<B: Backend>(
    case: &mut Case<B>,
    x: FloatTensor<B>,
    earlier: &[FloatTensor<B>],
) -> FloatTensor<B> {
    let shape = x.shape().to_vec();
    let (axis, last) = (case.axis(&shape), shape.len() - 1);
    let fits = |other: &&FloatTensor<B>| {
        other.rank() == shape.len()
            && other
                .shape()
                .iter()
                .zip(&shape)
                .all(|(&a, &b)| a == b || a == 1 || b == 1)
    };
    let fitting: Vec<_> = earlier.iter().filter(fits).collect();
    let other = match case.rng.usize(..fitting.len() + 1) {
        0 => {
            let small = case.smaller(&shape);
            case.floats(&small)
        }
        nth => fitting[nth - 1].clone(),
    };
    let number = (case.rng.f64() - 0.5).into();
    match case.rng.u8(..24) {
        0 | 1 => B::float_add(x, other),
        2 => B::float_sub(other, x),
        3 => B::float_mul(B::float_tanh(x), other),
        4 => B::float_mul_scalar(x, number),
        5 => B::float_add_scalar(x, number),
        6 => B::float_sin(x),
        7 => B::relu(x),
        8 => B::float_mask_fill(x.clone(), B::float_greater_elem(x, number, BOOL), number),
        9 => B::float_mean_dim(x, axis),
        10 => B::float_sub(x.clone(), B::float_max_dim(x, last)),
        11 => B::softmax(x, case.pick(&[axis, last])),
        12 => B::float_swap_dims(x, axis, last),
        13 => B::float_reshape(
            x,
            shape_of(&[
                shape[..axis].iter().product(),
                shape[axis..].iter().product(),
            ]),
        ),
        14 => B::float_reshape(
            x,
            shape_of(&[&shape[..axis], &[1], &shape[axis..]].concat()),
        ),
        15 if case.rng.bool() => B::float_mean(x),
        16 if last > 0 => {
            let (weights, bias) = (
                case.floats_in(&[shape[last], 5], -0.25..0.25),
                case.floats(&[5]),
            );
            B::linear(x, weights, Some(bias))
        }
        17 => {
            let [weight, bias] = [(); 2].map(|()| case.floats_in(&shape[last..], -1.0..1.0));
            B::layer_norm(x, weight, Some(bias), 0.5)
        }
        18 if last > 0 => {
            let [weight, bias, mean, variance] =
                [(); 4].map(|()| case.floats_in(&shape[1..2], 0.5..1.0));
            B::batch_norm(x, weight, bias, mean, variance, 0.5)
        }
        19..=21 if last == 2 => {
            let (weights, bias) = (
                case.floats_in(&[4, shape[1], 3], -0.25..0.25),
                case.floats(&[4]),
            );
            B::conv1d(x, weights, Some(bias), ConvOptions::new([1], [1], [1], 1))
        }
        _ if last > 0 => {
            let columns = case.pick(&[3, shape[last], 20]);
            let weights = case.floats_in(
                &[&vec![1; last - 1][..], &[shape[last], columns]].concat(),
                -0.25..0.25,
            );
            B::float_matmul(x, weights)
        }
        _ => B::float_abs(x),
    }
}

fn programs<B: Backend>(case: &mut Case<B>) {
    case.float = FloatDType::F32;
    let shape = case.shape();
    let mut live = vec![case.floats(&shape)];
    for _ in 0..30 {
        let nth = if case.rng.u8(..4) == 0 {
            case.rng.usize(..live.len())
        } else {
            live.len() - 1
        };
        let x = if case.rng.u8(..3) == 0 {
            live[nth].clone()
        } else {
            live.remove(nth)
        };
        let result = step(case, x, &live);
        if !live.is_empty() && case.rng.u8(..8) == 0 {
            live.remove(case.rng.usize(..live.len()));
        }
        live.push(result);
    }
    for x in live {
        case.float_result("a result", x);
    }
}
