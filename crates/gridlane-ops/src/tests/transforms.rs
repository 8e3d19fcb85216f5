//! Sparse products, Fourier transforms, the top of a line, and what is built on reductions.

use std::f64::consts::TAU;

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, open};

use super::products::product;
use super::{Host, LAYOUTS, assert_refused};
use crate::{self as ops, Csr, Order};

on_every_device!(
    sparse_matrices_multiply,
    fourier_transforms_of_any_length,
    the_top_is_the_start_of_the_order,
    lines_are_reduced_and_normalised
);

fn sparse_matrices_multiply(client: &Client) -> Result<()> {
    let (mut rng, mut dense) = (
        fastrand::Rng::with_seed(1),
        Host::<f32>::tabulate(&[6, 11], |_| 0.0),
    );
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    // One row takes three levels.
    for (row, entries) in [3, 0, 17_000, 128, 129, 1].into_iter().enumerate() {
        for _ in 0..entries {
            let (column, value) = (rng.u32(..11), rng.i32(-3..4) as f32);
            *dense.at_mut(&[row, column as usize]) += value;
            columns.push(column);
            values.push(value);
        }
        offsets.push(columns.len() as u32);
    }
    let a = Csr::new(client, [6, 11], &offsets, &columns, &values)?;
    for (shape, layout) in [[1, 11, 1], [5, 11, 3], [1, 11, 13]]
        .into_iter()
        .zip(LAYOUTS)
    {
        let b = Host::<f32>::random(&shape, 9, 2);
        product(&dense, &b)?.check(
            client,
            &ops::sparse_matmul(client, &a, &b.upload(client, layout)?)?,
            shape,
        )?;
    }
    assert_eq!(
        ops::sparse_matmul(client, &a, &client.zeros(11)?)?.shape(),
        [6]
    );
    assert_refused(ops::sparse_matmul(client, &a, &client.zeros(6)?), "not [6]");
    let new =
        |offsets: &[u32], columns: &[u32]| Csr::new(client, [2, 2], offsets, columns, &[1.0f32]);
    assert_refused(new(&[0, 1], &[0]), "an offset for each row and one more");
    assert_refused(new(&[0, 2, 1], &[0]), "never fall");
    assert_refused(new(&[0, 1, 1], &[2]), "no column 2");
    assert_refused(new(&[0, 0, 0], &[]), "0 columns for 1 values");
    Ok(())
}

fn check_fourier(client: &Client, [lines, len]: [usize; 2], axis: usize) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    let data = Vec::from_iter((0..lines * len).map(|_| [rng.f32() - 0.5, rng.f32() - 0.5]));
    let turn = |x: TensorBuffer<[f32; 2]>| if axis == 0 { x.permute(&[1, 0]) } else { Ok(x) };
    let spectrum = ops::fft(
        client,
        &turn(client.create_tensor(&[lines, len], &data)?)?,
        axis,
    )?;
    let (back, got) = (
        client.read(&turn(ops::inverse_fft(client, &spectrum, axis)?)?)?,
        client.read(&turn(spectrum)?)?,
    );
    let close = |a: [f32; 2], b: [f64; 2], size: f64| {
        (f64::from(a[0]) - b[0]).hypot(f64::from(a[1]) - b[1]) < 3e-6 * size
    };
    for at in (0..lines * len).step_by(1 + len / 50) {
        let wanted =
            data[at / len * len..][..len]
                .iter()
                .enumerate()
                .fold([0.0; 2], |sum, (nth, x)| {
                    let ((sin, cos), [a, b]) = (
                        (-TAU * (nth * (at % len) % len) as f64 / len as f64).sin_cos(),
                        x.map(f64::from),
                    );
                    [sum[0] + a * cos - b * sin, sum[1] + a * sin + b * cos]
                });
        assert!(
            close(got[at], wanted, (len as f64).sqrt()),
            "{len}, {at}: {:?} is not {wanted:?}",
            got[at]
        );
        assert!(
            close(back[at], data[at].map(f64::from), 1.0),
            "{len}, {at}: {:?} came back",
            back[at]
        );
    }
    Ok(())
}

fn fourier_transforms_of_any_length(client: &Client) -> Result<()> {
    [([3, 1], 1), ([2, 128], 1), ([5, 8], 0), ([2, 21], 1)]
        .into_iter()
        .try_for_each(|(shape, axis)| check_fourier(client, shape, axis))
}

#[test]
fn long_transforms_are_accurate_on_the_cpu() -> Result<()> {
    let client = open("cpu");
    [2, 3, 100, 1 << 16, 30_011]
        .into_iter()
        .try_for_each(|len| check_fourier(&client, [1, len], 1))
}

fn the_top_is_the_start_of_the_order(client: &Client) -> Result<()> {
    // Long enough for several pieces, with many ties. Then with too few elements to select among.
    for (nth, (shape, axis, k)) in [
        ([2, 4500], 1, 70),
        ([40, 3], 0, 3),
        ([3, 9], 1, 9),
        ([3, 50], 1, 0),
    ]
    .into_iter()
    .enumerate()
    {
        let (mut x, order) = (
            Host::<f32>::random(&shape, 60, 1),
            [Order::Descending, Order::Ascending][nth % 2],
        );
        x.data[4] = f32::NAN;
        let places = |line: &[f32]| {
            let key = |at: &u32| {
                Some(line[*at as usize])
                    .filter(|x| !x.is_nan())
                    .map_or(99, |x| [-x, x][nth % 2] as i32)
            };
            let mut places = Vec::from_iter(0..line.len() as u32);
            places.sort_by_key(key);
            places[..k].to_vec()
        };
        let (values, indices) =
            ops::top_k(client, &x.upload(client, LAYOUTS[nth % 3])?, axis, k, order)?;
        x.along(axis, k, places).check(client, &indices, shape)?;
        x.along(axis, k, |line| {
            places(line).iter().map(|&at| line[at as usize]).collect()
        })
        .check(client, &values, shape)?;
    }
    assert_refused(
        ops::top_k(client, &client.zeros::<f32>(2)?, 0, 3, Order::Ascending),
        "the top 3",
    );
    Ok(())
}

fn lines_are_reduced_and_normalised(client: &Client) -> Result<()> {
    for (shape, layout) in [[3, 70], [5, 7]].into_iter().zip([LAYOUTS[0], LAYOUTS[2]]) {
        let (x, row) = (
            Host::<f32>::random(&shape, 99, 1),
            Host::<f32>::random(&shape[1..], 9, 2),
        );
        let (own, own_row) = (x.upload(client, layout)?, row.upload(client, layout)?);
        let dot =
            |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
        x.reduced(1, |line| dot(line, &row.data) as f32).check(
            client,
            &ops::dot(client, &own, &own_row, 1)?,
            shape,
        )?;
        let (is_positive, add) = (
            device_fn!(|x: f32| u32::from(x > 0.0)),
            device_fn!(|a: u32, b: u32| a + b),
        );
        let wanted = x.reduced(1, |line| line.iter().filter(|&&x| x > 0.0).count() as u32);
        wanted.check(
            client,
            &ops::map_reduce(client, &own, 1, is_positive, 0, add)?,
            shape,
        )?;

        let wanted = x.mapped(1, |line| {
            let log = line.iter().map(|&x| f64::from(x).exp()).sum::<f64>().ln();
            line.iter().map(|&x| (f64::from(x) - log) as f32).collect()
        });
        wanted.check_within(client, &ops::log_softmax(client, &own, 1)?, 1e-5, shape)?;
        let wanted = x.mapped(1, |line| {
            let scale = (dot(line, line) / line.len() as f64 + 50.0).sqrt().recip();
            line.iter()
                .zip(&row.data)
                .map(|(x, gain)| (f64::from(x * gain) * scale) as f32)
                .collect()
        });
        wanted.check_within(
            client,
            &ops::rms_norm(client, &own, &own_row, 50.0)?,
            1e-5,
            shape,
        )?;
    }
    Ok(())
}
