//! Reductions, scans, softmax, transposition and sorting, beside plain `rayon`.

use gridlane::Client;
use gridlane_ops::{self as ops, Order, Random};
use rayon::prelude::*;

use crate::Result;
use crate::race::race;

const CHUNK: usize = 16_384;

/// Runs `work` compiled for AVX-512, or else AVX2 and FMA, where the processor has them.
#[inline(always)]
fn for_host<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        #[target_feature(enable = "avx512f")]
        fn widest<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has it.
        return unsafe { widest(work) };
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn wide<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has both.
        return unsafe { wide(work) };
    }
    work()
}

/// In 32 lanes, since the compiler may not reorder floats to vectorise a plain fold.
#[inline(always)]
fn fold(line: &[f32], identity: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let ((whole, rest), mut lanes) = (line.as_chunks::<32>(), [identity; 32]);
    for chunk in whole {
        for (lane, &x) in lanes.iter_mut().zip(chunk) {
            *lane = combine(*lane, x);
        }
    }
    lanes
        .iter()
        .chain(rest)
        .fold(identity, |a, &b| combine(a, b))
}

fn sum(line: &[f32]) -> f32 {
    for_host(
        #[inline(always)]
        || fold(line, 0.0, |a, b| a + b),
    )
}

fn add_to(sums: &mut [f32], row: &[f32]) {
    for_host(
        #[inline(always)]
        || sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x),
    );
}

fn scan(line: &[f32], out: &mut [f32], before: f32) {
    for_host(
        #[inline(always)]
        || {
            let mut sum = 0.0;
            for (out, x) in out.iter_mut().zip(line) {
                sum += x;
                *out = before + sum;
            }
        },
    );
}

fn scan_all(x: &[f32], out: &mut [f32]) {
    let sums: Vec<f32> = x.par_chunks(CHUNK).map(sum).collect();
    let mut before = vec![0.0; sums.len() + 1];
    scan(&sums, &mut before[1..], 0.0);
    let chunks = (x.par_chunks(CHUNK), out.par_chunks_mut(CHUNK), before);
    chunks
        .into_par_iter()
        .for_each(|(line, out, before)| scan(line, out, before));
}

fn softmax(line: &[f32], out: &mut [f32]) {
    for_host(
        #[inline(always)]
        || {
            let most = fold(line, f32::NEG_INFINITY, f32::max);
            out.iter_mut()
                .zip(line)
                .for_each(|(out, x)| *out = (x - most).exp());
            let scale = sum(out).recip();
            out.iter_mut().for_each(|out| *out *= scale);
        },
    );
}

fn transpose(x: &[f32], out: &mut [f32], side: usize) {
    const BAND: usize = 16;
    out.par_chunks_mut(BAND * side)
        .enumerate()
        .for_each(|(band, out)| {
            for top in (0..side).step_by(BAND) {
                let tile: [&[f32]; BAND] =
                    std::array::from_fn(|row| &x[(top + row) * side + band * BAND..][..BAND]);
                for (column, out) in out.chunks_mut(side).enumerate() {
                    out[top..top + BAND].copy_from_slice(&tile.map(|row| row[column]));
                }
            }
        });
}

pub fn run(client: &Client) -> Result {
    // One size fits the last cache, and the other does not.
    for side in [1024, 4096] {
        let matrix = Random::new(2).uniform::<f32>(client, &[side, side])?;
        let (flat, x) = (
            ops::reshape(&matrix, &[side * side])?,
            &*client.read_tensor(&matrix)?,
        );
        let compare = |name: &str, ours: &dyn Fn() -> _, peer: &dyn Fn(&mut [f32])| {
            race(
                client,
                &format!("{name}, {side} x {side}"),
                None,
                ours,
                &[("rayon", peer)],
            )
        };
        let each_row = |out: &mut [f32], run: fn(&[f32], &mut [f32])| {
            x.par_chunks(side)
                .zip(out.par_chunks_mut(side))
                .for_each(|(line, out)| run(line, out));
        };
        compare("sum of all", &|| ops::sum(client, &flat, 0), &|out| {
            out[0] = x.par_chunks(CHUNK).map(sum).sum()
        })?;
        compare("sums of rows", &|| ops::sum(client, &matrix, 1), &|out| {
            x.par_chunks(side)
                .zip(out)
                .for_each(|(line, out)| *out = sum(line));
        })?;
        compare(
            "sums of columns",
            &|| ops::sum(client, &matrix, 0),
            &|out| {
                let add = |mut sums: Vec<f32>, row: &[f32]| {
                    add_to(&mut sums, row);
                    sums
                };
                let parts = x.par_chunks(side).fold(|| vec![0.0; side], add);
                out.copy_from_slice(&parts.reduce(|| vec![0.0; side], |a, b| add(a, &b)));
            },
        )?;
        compare(
            "scan of all",
            &|| ops::prefix_sum(client, &flat, 0),
            &|out| scan_all(x, out),
        )?;
        compare(
            "scans of rows",
            &|| ops::prefix_sum(client, &matrix, 1),
            &|out| each_row(out, |line, out| scan(line, out, 0.0)),
        )?;
        compare(
            "softmax of rows",
            &|| ops::softmax(client, &matrix, 1),
            &|out| each_row(out, softmax),
        )?;
        compare(
            "transpose",
            &|| ops::transpose(client, &matrix, 0, 1),
            &|out| transpose(x, out, side),
        )?;
        if side == 1024 {
            compare(
                "sort of all",
                &|| ops::sort(client, &flat, 0, Order::Ascending),
                &|out| {
                    out.copy_from_slice(x);
                    out.par_sort_unstable_by(f32::total_cmp);
                },
            )?;
        }
    }
    Ok(())
}
