//! Whole kernels: their results, and the IR that devices get.

use gridlane::__private::Options;
use gridlane::prelude::*;

use crate::client;
use crate::sum_squares::sum_squares;

#[kernel]
fn matmul(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    let mut ta = Shared::<[f32; 16]>::new(16);
    let mut tb = Shared::<[f32; 16]>::new(16);
    let (x, y, col, row) = (UNIT_POS_X, UNIT_POS_Y, ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    let mut sum = 0.0;
    for base in (0..n).step_by(16) {
        ta[y][x] = a[row * n + base + x];
        tb[y][x] = b[(base + y) * n + col];
        sync_cube();
        for k in 0..16 {
            sum = ta[y][k].mul_add(tb[k][x], sum);
        }
        sync_cube();
    }
    c[row * n + col] = sum;
}

#[kernel]
fn mandelbrot(out: &mut [u32], n: usize) {
    let cx = -2.0 + 3.0 * ABSOLUTE_POS_X as f32 / n as f32;
    let cy = -1.5 + 3.0 * ABSOLUTE_POS_Y as f32 / n as f32;
    let (mut x, mut y, mut i) = (0.0, 0.0, 0);
    while i < 256 && x * x + y * y <= 4.0 {
        (x, y) = (x * x - y * y + cx, 2.0 * x * y + cy);
        i += 1;
    }
    out[ABSOLUTE_POS_Y * n + ABSOLUTE_POS_X] = i;
}

#[kernel]
fn histogram(x: &[u32], bins: &[Atomic<u32>]) {
    let counts = Shared::<Atomic<u32>>::new(256);
    counts[UNIT_POS].store(0);
    sync_cube();
    for k in 0..16 {
        counts[(x[CUBE_POS * 4096 + k * 256 + UNIT_POS] & 255) as usize].fetch_add(1);
    }
    sync_cube();
    bins[UNIT_POS].fetch_add(counts[UNIT_POS].load());
}

#[kernel]
fn row_maximum(x: &[f32], out: &mut [f32], cols: usize) {
    let mut top = f32::NEG_INFINITY;
    for value in &x[ABSOLUTE_POS * cols..][..cols] {
        top = f32::max(top, *value);
    }
    out[ABSOLUTE_POS] = top;
}

#[test]
fn a_generic_reduction_runs_in_each_float_type() {
    fn run<F: Float>() {
        let client = client();
        let (x, mut partial) = (
            client.create(&[F::ONE; 1000]).unwrap(),
            client.empty::<F>(4).unwrap(),
        );
        sum_squares::launch(&client, Grid::new(4, 256), &x, &mut partial, 256).unwrap();
        assert_eq!(
            client.read(&partial).unwrap(),
            [256, 256, 256, 232].map(F::from_u32)
        );
    }
    run::<f32>();
    run::<f64>();
    run::<f16>();
    run::<bf16>();
}

#[test]
fn a_tiled_product_matches_the_plain_one() {
    let (client, n) = (client(), 32);
    let values: Vec<f32> = (0..n * n).map(|i| (i % 7) as f32).collect();
    let (a, mut c) = (
        client.create(&values).unwrap(),
        client.empty(n * n).unwrap(),
    );
    matmul::launch(&client, Grid::new((2, 2), (16, 16)), &a, &a, &mut c, n).unwrap();
    let entry = |i: usize| {
        (0..n)
            .map(|k| values[i / n * n + k] * values[k * n + i % n])
            .sum()
    };
    assert_eq!(
        client.read(&c).unwrap(),
        (0..n * n).map(entry).collect::<Vec<f32>>()
    );
}

#[test]
fn atomics_count_every_value() {
    let client = client();
    let x = client.create((0..8192).collect::<Vec<u32>>()).unwrap();
    let mut bins = client.zeros(256).unwrap();
    histogram::launch(&client, Grid::new(2, 256), &x, &mut bins).unwrap();
    assert_eq!(client.read(&bins).unwrap(), [32; 256]);
}

#[test]
fn the_ir_of_whole_kernels_is_plain() {
    let cube = |x, y| Options {
        cube_dim: [x, y, 1],
        checked: true,
        fuse: false,
    };
    insta::assert_snapshot!(
        "sum_squares",
        sum_squares::trace::<f32>(cube(256, 1), 256).unwrap()
    );
    insta::assert_snapshot!("matmul", matmul::trace(cube(16, 16)).unwrap());
    insta::assert_snapshot!("mandelbrot", mandelbrot::trace(cube(16, 16)).unwrap());
    insta::assert_snapshot!("histogram", histogram::trace(cube(256, 1)).unwrap());
    insta::assert_snapshot!("row_maximum", row_maximum::trace(cube(64, 1)).unwrap());
}
