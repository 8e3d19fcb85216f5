//! Dense and sparse products, and attention.

use gridlane_ops::{self as ops, Attention, Csr};

use super::Sweep;
use super::elements::by_rows;
use crate::Result;

/// The batch, `m`, `k` and `n`.
const SHAPES: [[usize; 4]; 16] = [
    [200_000, 3, 3, 3],
    [100_000, 4, 4, 4],
    [200_000, 3, 3, 1],
    [20_000, 8, 8, 8],
    [4000, 16, 16, 16],
    [500, 33, 33, 33],
    [96, 128, 32, 128],
    [5000, 1, 64, 64],
    [1, 250_000, 3, 3],
    [1, 50_000, 16, 16],
    [1, 50_000, 64, 7],
    [1, 3, 3, 250_000],
    [1, 4, 250_000, 4],
    [1, 1000, 1, 1000],
    [1, 1, 2000, 2000],
    [1, 12, 384, 1536],
];

fn add_scaled(out: &mut [f32], row: &[f32], factor: f32) {
    out.iter_mut()
        .zip(row)
        .for_each(|(out, x)| *out += factor * x);
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn dense(sweep: &Sweep, [batch, m, k, n]: [usize; 4]) -> Result {
    let (client, (a, left), (b, right)) = (
        sweep.client,
        sweep.input(&[batch, m, k])?,
        sweep.input(&[batch, k, n])?,
    );
    let name = format!("matmul {batch} of {m} x {k} x {n}");
    sweep.case(
        name.clone(),
        || ops::matmul(client, &a, &b),
        |out| {
            by_rows(out, n, |row, out| {
                out.fill(0.0);
                let terms = left[row * k..][..k]
                    .iter()
                    .zip(right[row / m * k * n..].chunks(n));
                terms.for_each(|(&factor, line)| add_scaled(out, line, factor));
            });
        },
    )?;
    let turned = ops::reshape(&b, &[batch, n, k])?.permute(&[0, 2, 1])?;
    sweep.case(
        name + ", turned",
        || ops::matmul(client, &a, &turned),
        |out| {
            by_rows(out, n, |row, out| {
                let columns = out.iter_mut().zip(right[row / m * k * n..].chunks(k));
                columns.for_each(|(out, column)| *out = dot(&left[row * k..][..k], column));
            });
        },
    )
}

fn sparse(sweep: &Sweep, [side, each, n]: [usize; 3]) -> Result {
    let (client, (b, right)) = (sweep.client, sweep.input(&[side, n])?);
    let (columns, values) = (
        sweep.indices(&[side * each], side)?.1,
        sweep.input(&[side * each])?.1,
    );
    let offsets = Vec::from_iter((0..=side).map(|row| (row * each) as u32));
    let a = Csr::new(client, [side; 2], &offsets, &columns, &values)?;
    sweep.case(
        format!("sparse {side} rows of {each}, by {n} columns"),
        || ops::sparse_matmul(client, &a, &b),
        |out| {
            by_rows(out, n, |row, out| {
                let entries = offsets[row] as usize..offsets[row + 1] as usize;
                let entries = columns[entries.clone()].iter().zip(&values[entries]);
                if let [out] = out {
                    *out = entries
                        .map(|(&column, value)| value * right[column as usize])
                        .sum();
                } else {
                    out.fill(0.0);
                    entries.for_each(|(&column, &value)| {
                        add_scaled(out, &right[column as usize * n..], value)
                    });
                }
            });
        },
    )
}

fn attention(sweep: &Sweep, shape @ [heads, queries, keys, width]: [usize; 4]) -> Result {
    let (q, qs) = sweep.input(&[heads, queries, width])?;
    let ((k, ks), (v, vs)) = (
        sweep.input(&[heads, keys, width])?,
        sweep.input(&[heads, keys, width])?,
    );
    let ours = || ops::attention(sweep.client, &q, &k, &v, &Attention::default());
    sweep.case(format!("attention {shape:?}"), ours, |out| {
        by_rows(out, width, |row, out| {
            let own = row / queries * keys * width..(row / queries + 1) * keys * width;
            let score = |key| dot(&qs[row * width..][..width], key) / (width as f32).sqrt();
            let scores = Vec::from_iter(ks[own.clone()].chunks(width).map(score));
            let most = scores.iter().copied().fold(f32::MIN, f32::max);
            let powers = Vec::from_iter(scores.iter().map(|score| (score - most).exp()));
            let total: f32 = powers.iter().sum();
            out.fill(0.0);
            powers
                .iter()
                .zip(vs[own].chunks(width))
                .for_each(|(power, value)| add_scaled(out, value, power / total));
        });
    })
}

pub(super) fn run(sweep: &Sweep) -> Result {
    SHAPES
        .into_iter()
        .try_for_each(|shape| dense(sweep, shape))?;
    for shape in [
        [100_000, 5, 1],
        [10_000, 60, 1],
        [2000, 500, 1],
        [30_000, 8, 4],
        [10_000, 10, 64],
    ] {
        sparse(sweep, shape)?;
    }
    let shapes = [
        [12, 128, 128, 64],
        [384, 12, 12, 32],
        [16, 1, 2000, 64],
        [2000, 4, 4, 8],
    ];
    shapes
        .into_iter()
        .try_for_each(|shape| attention(sweep, shape))
}
