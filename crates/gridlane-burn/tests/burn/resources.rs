//! Launches, memory, compiles and failures.

use burn_backend::ops::{ActivationOps, ConvOptions, FloatTensorOps, IntTensorOps, ModuleOps};
use burn_backend::tensor::FloatTensor;
use burn_backend::{
    Backend, Distribution, FloatDType, IntDType, Slice, TensorData, TensorMetadata,
};
use gridlane::Client;
use gridlane_burn::{Device, Fused, Gridlane};
use pollster::block_on;

use crate::case::shape_of;

fn private() -> (Client, Device) {
    let client = gridlane_conformance::open("cpu");
    (client.clone(), Device::new(&client).unwrap())
}

fn normal<B: Backend>(shape: &[usize], device: &B::Device) -> FloatTensor<B> {
    B::float_random(
        shape_of(shape),
        Distribution::Normal(0.0, 1.0),
        device,
        FloatDType::F32,
    )
}

fn read<B: Backend>(x: FloatTensor<B>) -> Vec<f64> {
    block_on(B::float_into_data(x)).unwrap().iter().collect()
}

/// The names of the kernels that `work` launches, once for each launch.
fn launches<T>(client: &Client, device: &Device, work: impl FnOnce() -> T) -> Vec<String> {
    Fused::sync(device).unwrap();
    let profiled = client.profile_kernels(|| {
        let kept = work();
        Fused::sync(device).unwrap();
        Ok(kept)
    });
    let kernels = profiled.unwrap().1.kernels;
    kernels
        .iter()
        .flat_map(|it| vec![it.name.to_string(); it.launches as usize])
        .collect()
}

type F = Fused;

/// The new parameter and moments.
fn adam(
    [parameter, first, second]: [FloatTensor<F>; 3],
    gradient: FloatTensor<F>,
    step: i32,
) -> [FloatTensor<F>; 3] {
    let mix = |old, new, kept: f64| {
        F::float_add(
            F::float_mul_scalar(old, kept.into()),
            F::float_mul_scalar(new, (1.0 - kept).into()),
        )
    };
    let first = mix(first, gradient.clone(), 0.9);
    let second = mix(second, F::float_powi_scalar(gradient, 2.into()), 0.999);
    let spread = F::float_sqrt(F::float_div_scalar(
        second.clone(),
        (1.0 - 0.999f64.powi(step)).into(),
    ));
    let change = F::float_div(first.clone(), F::float_add_scalar(spread, 1e-8.into()));
    [
        F::float_sub(parameter, F::float_mul_scalar(change, 1e-3.into())),
        first,
        second,
    ]
}

#[test]
fn chains_are_one_kernel_on_the_cpu() {
    let (client, device) = private();
    let [a, b, c, x] = [(); 4].map(|()| normal::<F>(&[24, 40], &device));
    let (weights, bias) = (normal::<F>(&[40, 40], &device), normal::<F>(&[40], &device));
    let count = |work: &dyn Fn() -> FloatTensor<F>| launches(&client, &device, work);
    assert_eq!(
        count(&|| F::softmax(F::float_mul_scalar(x.clone(), 0.5.into()), 1)),
        ["burn_reduce"]
    );
    assert_eq!(
        count(&|| F::layer_norm(F::float_add(x.clone(), a.clone()), bias.clone(), None, 1e-5)),
        ["burn_reduce"]
    );
    assert_eq!(
        count(&|| F::float_sqrt(F::float_sum(F::float_mul(x.clone(), x.clone())))),
        ["burn_reduce"]
    );
    let product = count(&|| F::float_matmul(x.clone(), weights.clone())).len();
    assert_eq!(
        count(&|| F::gelu(F::linear(x.clone(), weights.clone(), Some(bias.clone())))).len(),
        product
    );
    // A run that nothing goes on from must not keep the later ones from fusing.
    let layer = |x, _| F::relu(F::linear(x, weights.clone(), Some(bias.clone())));
    let beside = || (F::float_exp(a.clone()), (0..9).fold(x.clone(), layer));
    assert_eq!(launches(&client, &device, beside).len(), 1 + 9 * product);

    let (image, filters) = (
        normal::<F>(&[2, 8, 9, 9], &device),
        normal::<F>(&[8, 8, 3, 3], &device),
    );
    let conv = || {
        F::conv2d(
            image.clone(),
            filters.clone(),
            None,
            ConvOptions::new([1; 2], [1; 2], [1; 2], 1),
        )
    };
    assert_eq!(
        count(&|| F::relu(F::float_add(conv(), image.clone()))).len(),
        count(&conv).len()
    );
    assert_eq!(
        launches(&client, &device, || adam([a, b, c], x, 1)),
        ["burn_map"]
    );
    let states = Vec::from_iter((2..30).map(|len| [(); 4].map(|()| normal::<F>(&[len], &device))));
    let steps = || Vec::from_iter(states.into_iter().map(|[a, b, c, x]| adam([a, b, c], x, 1)));
    assert_eq!(launches(&client, &device, steps).len(), 28);
}

#[test]
fn views_copy_nothing_and_results_reuse_their_inputs_on_the_cpu() {
    let (client, device) = private();
    let x = normal::<Gridlane>(&[64, 64], &device);
    let before = client.memory_usage().allocations;
    let part = Gridlane::float_slice(
        Gridlane::float_transpose(x.clone()),
        &[Slice::new(8, None, 2), Slice::full()],
    );
    let windows = Gridlane::float_unfold(
        Gridlane::float_reshape(part, shape_of(&[28, 8, 8])),
        2,
        4,
        2,
    );
    assert!(!x.can_mut());
    drop(Gridlane::float_expand(windows, shape_of(&[3, 28, 8, 3, 4])));
    assert!(x.can_mut());
    let weights = Gridlane::softmax(Gridlane::float_exp(x), 1);
    assert_eq!(client.memory_usage().allocations, before);
    assert!((read::<Gridlane>(weights).iter().sum::<f64>() - 64.0).abs() < 1e-3);
}

#[test]
fn new_sizes_and_scalars_stop_compiling_on_the_cpu() {
    let (client, device) = private();
    let run = |rows: usize, columns: usize| {
        let state = [(); 3].map(|()| F::float_abs(normal::<F>(&[rows, columns], &device)));
        let [x, ..] = adam(state, normal::<F>(&[rows, columns], &device), rows as i32);
        read::<F>(F::layer_norm(
            x,
            normal::<F>(&[columns], &device),
            None,
            1e-5,
        ));
        client.cache_stats().kernels_compiled
    };
    let compiles = run(20, 64);
    assert!(compiles > 0);
    for rows in 21..60 {
        assert_eq!(run(rows, 3 * rows + 7), compiles);
    }
}

#[test]
fn failures_are_errors_with_their_causes_on_the_cpu() {
    let client = gridlane_conformance::reopen(&private().0, |it| {
        it.with_memory_budget(1 << 20).with_spill(false)
    });
    let device = Device::new(&client).unwrap();
    let huge = F::float_zeros(shape_of(&[1024, 1024]), &device, FloatDType::F32);
    let total = F::float_sum(F::float_matmul(huge.clone(), huge));
    let error = block_on(F::float_into_data(total)).unwrap_err();
    assert!(error.to_string().contains("budget"), "{error}");
    F::sync(&device).unwrap();

    let lost = F::float_ones(shape_of(&[1024, 1024]), &device, FloatDType::F32);
    assert!(F::sync(&device).unwrap_err().to_string().contains("budget"));
    drop(lost);

    for index in [4i64, -1, 1 << 32] {
        let index = F::int_from_data(TensorData::from([index]), &device);
        let picked = F::float_exp(F::float_select(normal::<F>(&[4], &device), 0, index));
        let error = block_on(F::float_into_data(picked)).unwrap_err();
        assert!(error.to_string().contains("index"), "{error}");
    }
    let zero = F::int_zeros(shape_of(&[1]), &device, IntDType::I32);
    let error = block_on(F::int_into_data(F::int_div(zero.clone(), zero))).unwrap_err();
    assert!(error.to_string().contains("zero"), "{error}");
    assert_eq!(
        read::<F>(F::float_ones(shape_of(&[2]), &device, FloatDType::F32)),
        [1.0; 2]
    );
}

#[test]
fn random_tensors_follow_their_seeds_and_distributions_on_the_cpu() {
    let device = *crate::CPU;
    let other = private().1;
    let draw = |distribution| {
        F::seed(&other, 7);
        let x = F::float_random(shape_of(&[20_000]), distribution, &other, FloatDType::F32);
        read::<F>(F::float_to_device(x, &device))
    };
    for (distribution, mean, variance) in [
        (Distribution::Default, 0.5, 1.0 / 12.0),
        (Distribution::Uniform(-1.0, 5.0), 2.0, 3.0),
        (Distribution::Normal(3.0, 2.0), 3.0, 4.0),
        (Distribution::Bernoulli(0.25), 0.25, 0.1875),
    ] {
        let values = draw(distribution);
        assert_eq!(values, draw(distribution));
        let moment = |power| values.iter().map(|x| (x - mean).powi(power)).sum::<f64>() / 20_000.0;
        assert!(
            moment(1).abs() < 0.05 && (moment(2) / variance - 1.0).abs() < 0.05,
            "{distribution:?}"
        );
    }
    let ints = F::int_random(
        shape_of(&[500]),
        Distribution::Uniform(-2.0, 3.0),
        &other,
        IntDType::I8,
    );
    let seen: std::collections::BTreeSet<i64> =
        block_on(F::int_into_data(ints)).unwrap().iter().collect();
    assert_eq!(Vec::from_iter(seen), [-2, -1, 0, 1, 2]);
}

#[test]
fn transforms_of_real_signals_are_flexs_on_the_cpu() {
    use burn_flex::{Flex, FlexDevice, ops::fft};
    let mut rng = fastrand::Rng::with_seed(1);
    let data = TensorData::new(
        (0..3 * 16 * 8).map(|_| rng.f32()).collect(),
        shape_of(&[3, 16, 8]),
    );
    let close = |got, wanted| {
        let (got, wanted) = (read::<F>(got), read::<Flex>(wanted));
        assert!(
            got.len() == wanted.len() && got.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < 1e-4)
        );
    };
    for (axis, len) in [
        (1, None),
        (2, None),
        (1, Some(8)),
        (2, Some(32)),
        (0, Some(1)),
    ] {
        let wanted = fft::rfft_f32(Flex::float_from_data(data.clone(), &FlexDevice), axis, len);
        let got = gridlane_burn::rfft(F::float_from_data(data.clone(), &crate::CPU), axis, len);
        close(got.0.clone(), wanted.0.clone());
        close(got.1.clone(), wanted.1.clone());
        close(
            gridlane_burn::irfft(got.0, got.1, axis, len),
            fft::irfft_f32(wanted.0, wanted.1, axis, len),
        );
    }
}

#[test]
#[should_panic = "an empty axis has no least or greatest element"]
fn an_empty_axis_has_no_maximum_on_the_cpu() {
    F::float_max_dim(normal::<F>(&[3, 0], &crate::CPU), 1);
}

#[test]
fn fusion_neither_copies_a_broadcast_nor_takes_too_many_tensors_on_the_cpu() {
    let (client, device) = private();
    let (column, row) = (
        normal::<F>(&[512, 1], &device),
        normal::<F>(&[1, 512], &device),
    );
    read::<F>(F::float_sum(F::float_abs(F::float_sub(column, row))));
    assert!(client.memory_usage().peak_live_bytes < 3 * 512 * 512 * 4 / 2);

    let pairs = Vec::from_iter((0..100).map(|_| [(); 2].map(|()| normal::<F>(&[8], &device))));
    let sums = || Vec::from_iter(pairs.iter().cloned().map(|[a, b]| F::float_add(a, b)));
    assert!((10..=100).contains(&launches(&client, &device, sums).len()));
}

#[test]
fn threads_share_tensors_on_the_cpu() {
    let counts = F::float_from_data(TensorData::from([1.0f32, 2.0, 3.0]), &crate::CPU);
    let doubled = F::float_mul_scalar(counts, 2.into());
    let work = |nth: i32| {
        let (mut x, step) = (doubled.clone(), doubled.clone());
        std::thread::spawn(move || {
            for _ in 0..20 * nth {
                x = F::relu(F::float_add(x, step.clone()));
            }
            x
        })
    };
    for (thread, times) in [1, 2, 3].map(work).into_iter().zip([21.0, 41.0, 61.0]) {
        assert_eq!(
            read::<F>(thread.join().unwrap()),
            [2.0, 4.0, 6.0].map(|x| x * times)
        );
    }
    assert_eq!(read::<F>(doubled), [2.0, 4.0, 6.0]);
}

#[test]
fn weights_are_packed_once_and_never_stale_on_the_cpu() {
    let (client, device) = private();
    let filled = |rows, value: f64| {
        F::float_full(
            shape_of(&[rows, 200]),
            value.into(),
            &device,
            FloatDType::F32,
        )
    };
    let (x, mut weights) = (filled(20, 1.0), filled(200, 0.0));
    for step in 1..4 {
        weights = F::float_add_scalar(weights, 1.into());
        // This is how Burn's own `linear` reaches a back end.
        let layer = || {
            let weights = F::float_reshape(weights.clone(), shape_of(&[1, 200, 200]));
            read::<F>(F::relu(F::float_matmul(
                F::float_reshape(x.clone(), shape_of(&[1, 20, 200])),
                weights,
            )))
        };
        for _ in 0..3 {
            assert_eq!(layer(), [200.0 * f64::from(step); 4000]);
        }
        assert_eq!(launches(&client, &device, layer), ["multiply_rows"]);
    }
    drop((x, weights));
    assert_eq!(F::memory_pool_usage(&device).unwrap().bytes_in_use, 0);
}
