//! A typical call of each of the library's operations, by name.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_ops::{
    self as ops, Attention, Csr, Interpolation, Number, Order, Padding, Pairing, Quantisation,
    Real, Rotary, Weights, Window,
};

/// A name such as `ops.matmul.f16`, and a call.
pub type Operation = (String, fn(&Client) -> Result<()>);

const SIDE: usize = 4096;
const SQUARE: &[usize] = &[SIDE, SIDE];
const IMAGES: &[usize] = &[32, 128, 56, 56];
const FILTERS: &[usize] = &[128, 128, 3, 3];
const HEADS: &[usize] = &[4, 32, 2048, 128];

fn any<T: Element>(client: &Client, shape: &[usize]) -> Result<TensorBuffer<T>> {
    ops::empty(client, shape)
}

/// Each call has the client, and a dense tensor of the shape that is named.
macro_rules! operations {
    ($type:ty, $($name:literal: ($client:ident, $x:ident = $shape:expr) => $call:expr;)*) => {
        vec![$((
            format!("ops.{}.{}", $name, std::any::type_name::<$type>().rsplit("::").next().unwrap_or_default()),
            (|$client: &Client| {
                let $x = &any::<$type>($client, $shape)?;
                $call.map(drop)
            }) as fn(&Client) -> Result<()>,
        )),*]
    };
}

fn products<T: Number, O: Number>() -> Vec<Operation> {
    operations! { T,
        "matmul": (client, x = SQUARE) => ops::matmul_mixed::<O, T, T>(client, x, x);
        "matmul_transposed": (client, x = SQUARE) => ops::matmul_mixed::<O, T, T>(client, &x.permute(&[1, 0])?, &x.permute(&[1, 0])?);
        "matmul_deep": (client, x = &[128, 16 * SIDE]) => ops::matmul_mixed::<O, T, T>(client, x, &x.permute(&[1, 0])?);
        "matvec": (client, x = &[768, 768]) => ops::matmul_mixed::<O, T, T>(client, x, &any(client, &[768, 1])?);
        "vecmat": (client, x = SQUARE) => ops::matmul_mixed::<O, T, T>(client, &any(client, &[1, SIDE])?, x);
    }
}

fn window() -> Window<2> {
    Window::default().with_padding(1)
}

fn on_floats<T: Real>() -> Vec<Operation> {
    let mut all = products::<T, T>();
    all.extend(operations! { T,
        "map": (client, x = SQUARE) => ops::map2(client, x, x, device_fn!(|a: T, b: T| a + b));
        "broadcast": (client, x = SQUARE) => ops::map2(client, x, &any(client, &[SIDE])?, device_fn!(|a: T, b: T| a + b));
        "transpose": (client, x = SQUARE) => ops::transpose(client, x, 0, 1);
        "sum": (client, x = SQUARE) => ops::sum(client, x, 1);
        "sum_columns": (client, x = SQUARE) => ops::sum(client, x, 0);
        "softmax": (client, x = SQUARE) => ops::softmax(client, x, 1);
        "layer_norm": (client, x = SQUARE) => any::<T>(client, &[SIDE]).and_then(|row| ops::layer_norm(client, x, &row, &row, 1e-5));
        "rms_norm": (client, x = SQUARE) => ops::rms_norm(client, x, &any::<T>(client, &[SIDE])?, 1e-5);
        "attention": (client, x = HEADS) => ops::attention(client, x, x, x, &Attention::causal());
        "attention_decoding": (client, x = HEADS) => ops::attention(client, &x.slice(2, ..1)?, x, x, &Attention::causal());
        "conv": (client, x = IMAGES) => ops::conv(client, x, &any(client, FILTERS)?, None, window(), 1);
    });
    all
}

/// These differ little from one type to another.
fn on_f32() -> Vec<Operation> {
    fn ids(client: &Client) -> Result<TensorBuffer<u32>> {
        any(client, &[SIDE])
    }
    fn linear(
        client: &Client,
        x: &TensorBuffer<f32>,
        how: Quantisation,
        bytes_for_256: usize,
    ) -> Result<TensorBuffer<f32>> {
        ops::linear(
            client,
            x,
            &Weights::quantised(
                client,
                how,
                [32, SIDE],
                &vec![0; 32 * SIDE / 256 * bytes_for_256],
            )?,
        )
    }
    operations! { f32,
        "linear_q8_0": (client, x = &[1, SIDE]) => linear(client, x, Quantisation::Q8_0, 272);
        "linear_q4_k": (client, x = &[64, SIDE]) => linear(client, x, Quantisation::Q4_K, 144);
        "rotary": (client, x = HEADS) => Rotary::new(client, 128, 10_000.0, Pairing::Halves)?.apply(client, x, 0);
        "argmax": (client, x = SQUARE) => ops::argmax(client, x, 1);
        "prefix_sum": (client, x = SQUARE) => ops::prefix_sum(client, x, 1);
        "sort": (client, x = SQUARE) => ops::sort(client, x, 1, Order::Ascending);
        "sort_long": (client, x = &[SIDE * SIDE]) => ops::sort(client, x, 0, Order::Ascending);
        "top_k": (client, x = SQUARE) => ops::top_k(client, x, 1, 8, Order::Descending);
        "gather": (client, x = SQUARE) => ops::gather(client, x, 0, &ids(client)?);
        "index_add": (client, x = SQUARE) => ops::index_add(client, x, 0, &ids(client)?, x);
        "scatter_add": (client, x = SQUARE) => ops::scatter_add(client, x, 0, &any::<u32>(client, SQUARE)?, x);
        "pad": (client, x = SQUARE) => ops::pad(client, x, &[[1, 1]], Padding::Constant(0.0));
        "sparse_matmul": (client, x = SQUARE) => ops::sparse_matmul(client, &Csr::new(client, [1, SIDE], &[0, 1], &[0], &[1.0])?, x);
        "uniform": (client, x = SQUARE) => ops::Random::new(0).uniform::<f32>(client, x.shape());
        "fft": (client, x = SQUARE) => ops::fft(client, &any::<[f32; 2]>(client, x.shape())?, 1);
        "conv_depthwise": (client, x = IMAGES) => ops::conv(client, x, &any(client, &[128, 1, 3, 3])?, None, window(), 128);
        "conv_input_gradient": (client, x = IMAGES) => ops::conv_input_gradient(client, x, &any(client, FILTERS)?, IMAGES, window(), 1);
        "conv_weight_gradient": (client, x = IMAGES) => ops::conv_weight_gradient(client, x, x, FILTERS, window(), 1);
        "max_pool": (client, x = IMAGES) => ops::max_pool(client, x, [3, 3], window());
        "interpolate": (client, x = IMAGES) => ops::interpolate(client, x, [112, 112], Interpolation::Area);
    }
}

pub fn all() -> Vec<Operation> {
    [
        on_floats::<f32>(),
        on_floats::<f16>(),
        on_f32(),
        products::<bf16, bf16>(),
        products::<i8, i32>(),
    ]
    .concat()
}
