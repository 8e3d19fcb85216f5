//! `f32` products of row-major matrices, beside OpenBLAS and the `gemm` crate.

use gridlane::Client;
use gridlane_ops::{self as ops, Random};

use crate::Result;
use crate::race::{Peer, race};

/// `m`, `k` and `n`.
const SHAPES: [[usize; 3]; 11] = [
    [64, 64, 64],
    [100, 100, 100],
    [128, 128, 128],
    [256, 256, 256],
    [512, 512, 512],
    [1024, 1024, 1024],
    [2048, 2048, 2048],
    [1001, 999, 1003],
    [8, 768, 3072],
    [1, 4096, 4096],
    [4096, 4096, 1],
];

#[cfg(feature = "openblas")]
fn openblas([m, k, n]: [usize; 3], a: &[f32], b: &[f32], c: &mut [f32]) {
    #[rustfmt::skip]
    #[link(name = "openblas")]
    unsafe extern "C" {
        fn cblas_sgemm(
            order: i32, turn_a: i32, turn_b: i32, m: i32, n: i32, k: i32, alpha: f32, a: *const f32,
            a_pitch: i32, b: *const f32, b_pitch: i32, beta: f32, c: *mut f32, c_pitch: i32,
        );
        fn cblas_sgemv(
            order: i32, turn: i32, m: i32, n: i32, alpha: f32, a: *const f32, pitch: i32,
            x: *const f32, x_step: i32, beta: f32, y: *mut f32, y_step: i32,
        );
    }
    const ROW_MAJOR: i32 = 101;
    const PLAIN: i32 = 111;
    const TURNED: i32 = 112;
    assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
    let ([m, k, n], a, b, c) = (
        [m, k, n].map(|size| size as i32),
        a.as_ptr(),
        b.as_ptr(),
        c.as_mut_ptr(),
    );
    // SAFETY: the slices have the sizes that the calls describe.
    unsafe {
        match (m, n) {
            (1, _) => cblas_sgemv(ROW_MAJOR, TURNED, k, n, 1.0, b, n, a, 1, 0.0, c, 1),
            (_, 1) => cblas_sgemv(ROW_MAJOR, PLAIN, m, k, 1.0, a, k, b, 1, 0.0, c, 1),
            _ => cblas_sgemm(ROW_MAJOR, PLAIN, PLAIN, m, n, k, 1.0, a, k, b, n, 0.0, c, n),
        }
    }
}

#[cfg(feature = "gemm")]
fn gemm([m, k, n]: [usize; 3], a: &[f32], b: &[f32], c: &mut [f32]) {
    assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
    let (a, b, c, threads) = (
        a.as_ptr(),
        b.as_ptr(),
        c.as_mut_ptr(),
        gemm::Parallelism::Rayon(0),
    );
    let (deep, wide) = (k as isize, n as isize);
    // SAFETY: the slices have the sizes that the call describes.
    unsafe {
        gemm::gemm(
            m, n, k, c, 1, wide, false, a, 1, deep, b, 1, wide, 0.0, 1.0, false, false, false,
            threads,
        );
    }
}

type Multiply = fn([usize; 3], &[f32], &[f32], &mut [f32]);

const LIBRARIES: &[(&str, Multiply)] = &[
    #[cfg(feature = "openblas")]
    ("openblas", openblas),
    #[cfg(feature = "gemm")]
    ("gemm", gemm),
];

pub fn run(client: &Client) -> Result {
    let mut random = Random::new(1);
    for shape @ [m, k, n] in SHAPES {
        let (a, b) = (
            random.uniform::<f32>(client, &[m, k])?,
            random.uniform::<f32>(client, &[k, n])?,
        );
        let (left, right) = &client.read_many((&a, &b))?;
        let bind = |&(name, multiply): &(&'static str, Multiply)| {
            (name, move |c: &mut [f32]| multiply(shape, left, right, c))
        };
        let bound: Vec<_> = LIBRARIES.iter().map(bind).collect();
        let peers: Vec<Peer> = bound
            .iter()
            .map(|(name, run)| (*name, run as &dyn Fn(&mut [f32])))
            .collect();
        let name = format!("matmul {m} x {k} x {n}");
        race(
            client,
            &name,
            Some(2 * m * k * n),
            &|| ops::matmul(client, &a, &b),
            &peers,
        )?;
    }
    Ok(())
}
