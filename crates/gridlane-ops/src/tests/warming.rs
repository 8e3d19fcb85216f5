//! After `warm` at one size, no other size compiles.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::open;

use crate::{
    self as ops, Attention, Interpolation, KeyValueCache, Order, Padding, Quantisation, Weights,
    Window,
};

/// The operations of a transformer and of a small network for images, on `[batch, tokens, width]`.
fn request(
    client: &Client,
    weights: &[Weights],
    shape @ [batch, tokens, width]: [usize; 3],
) -> Result<()> {
    let any = |shape: &[usize]| ops::reshape(&client.zeros::<f32>(shape.iter().product())?, shape);
    let (x, row, ids) = (any(&shape)?, any(&[width])?, client.zeros::<u32>(tokens)?);
    ops::map2(client, &x, &row, device_fn!(|a: f32, b: f32| a + b))?;
    ops::gather(client, &x, 1, &ids)?;
    ops::index_add(client, &x, 1, &ids, &x)?;
    ops::layer_norm(client, &x, &row, &row, 1e-5)?;
    ops::softmax(client, &x, 1)?;
    ops::argmax(client, &x, 1)?;
    ops::prefix_sum(client, &x, 1)?;
    ops::top_k(client, &x, 1, tokens.min(3), Order::Descending)?;
    ops::transpose(client, &x, 1, 2)?;
    ops::pad(client, &x, &[[1, 1]], Padding::Constant(0.0))?;
    ops::matmul(client, &x, &any(&[width, 20])?)?;
    ops::matmul(client, &any(&[batch, 3, tokens])?, &x)?;
    ops::matmul(client, &x, &any(&[batch, 5, width])?.permute(&[0, 2, 1])?)?;
    for weights in weights {
        ops::linear(client, &any(&[batch, tokens, 32])?, weights)?;
    }
    let (heads, mut cache) = (
        any(&[batch, 1, tokens.min(70), 4])?,
        KeyValueCache::<f32>::default(),
    );
    cache.append(client, &heads, &heads)?;
    let [keys, values] = cache.append(client, &heads, &heads)?;
    ops::attention(client, &heads, &keys, &values, &Attention::causal())?;
    let (image, window) = (
        any(&[batch, 2, tokens])?,
        Window::<1>::default().with_padding(1),
    );
    ops::conv(client, &image, &any(&[3, 2, 3])?, None, window, 1)?;
    ops::max_pool(client, &image, [1], Window::default())?;
    ops::interpolate(client, &image, [width], Interpolation::Area)?;
    ops::fft(client, &client.zeros::<[f32; 2]>(width)?, 0).map(drop)
}

fn check(client: &Client, shapes: &[[usize; 3]]) -> Result<()> {
    let floats = Weights::pack(client, &ops::reshape(&client.zeros::<f16>(64)?, &[2, 32])?)?;
    let weights = [
        floats,
        Weights::quantised(client, Quantisation::Q4_0, [2, 32], &[0; 36])?,
    ];
    client.warm(|| request(client, &weights, [2, 5, 24]))?;
    let compiled = client.cache_stats().kernels_compiled;
    assert!(compiled > 50, "{compiled}");
    for &shape in shapes {
        request(client, &weights, shape)?;
        client.sync()?;
        assert_eq!(client.cache_stats().kernels_compiled, compiled, "{shape:?}");
    }
    Ok(())
}

const SHAPES: [[usize; 3]; 5] = [
    [1, 1, 1],
    [1, 12, 64],
    [40, 2, 3],
    [2, 40, 130],
    [1, 1100, 2],
];

#[test]
fn with_the_kernels_of_a_gpu() -> Result<()> {
    check(&open("interpreter"), &SHAPES)
}

#[test]
fn with_the_kernels_of_the_host() -> Result<()> {
    check(
        &open("cpu"),
        &[
            &SHAPES[..],
            &[[1, 70_000, 3], [1, 3, 40_000], [32, 128, 96]],
        ]
        .concat(),
    )
}
