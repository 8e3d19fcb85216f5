//! The operations that work along an axis.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::Layout::{Dense, Gapped, Turned};
use super::{Host, Layout};
use crate::{self as ops, Order};

on_every_device!(
    sums_and_prefix_sums,
    other_reductions,
    the_first_extreme_is_found,
    softmax_and_layer_norm,
    halves_are_summed_wide,
    sorts_are_stable,
);

type Case = (&'static [usize], usize, Layout);

/// Between them they have every kind of team, with lines in one piece and in several.
const CASES: [Case; 12] = [
    (&[0, 5], 1, Dense),
    (&[3, 0], 1, Dense),
    (&[1], 0, Dense),
    (&[131, 3], 1, Dense),
    (&[9, 131], 1, Dense),
    (&[64, 3], 0, Turned),
    (&[133, 37], 0, Dense),
    (&[261, 131], 0, Dense),
    (&[2, 67], 1, Gapped),
    (&[3, 5, 7], 1, Gapped),
    (&[3, 1], 1, Gapped),
    (&[2, 32_801], 1, Dense),
];

fn running<T: ops::Number>(line: &[T], add: fn(T, T) -> T) -> Vec<T> {
    let next = |sum: &mut T, &value| {
        *sum = add(*sum, value);
        Some(*sum)
    };
    line.iter().scan(T::ZERO, next).collect()
}

fn sums_and_prefix_sums(client: &Client) -> Result<()> {
    for case @ (shape, axis, layout) in CASES {
        let host = Host::<i32>::random(shape, i32::MAX, 1);
        let x = host.upload(client, layout)?;
        let sums = host.reduced(axis, |line| {
            line.iter().fold(0i32, |a, &b| a.wrapping_add(b))
        });
        sums.check(client, &ops::sum(client, &x, axis)?, case)?;
        let prefixes = host.mapped(axis, |line| running(line, i32::wrapping_add));
        prefixes.check(client, &ops::prefix_sum(client, &x, axis)?, case)?;
        // Its identity is not 0, and no term is lost in it.
        let join = device_fn!(|a: i32, b: i32| !(a ^ b));
        let wanted = host.mapped(axis, |line| {
            let flips = (0..).map(|at| -(at & 1));
            Vec::from_iter(
                running(line, |a, b| a ^ b)
                    .into_iter()
                    .zip(flips)
                    .map(|(x, flip)| x ^ flip),
            )
        });
        wanted.check(client, &ops::scan(client, &x, axis, -1, join)?, case)?;
    }
    for case @ (shape, axis, layout) in [CASES[1], CASES[6], CASES[11]] {
        let host = Host::<i32>::random(shape, 99, 2);
        let before = |line: &[i32]| {
            (0..)
                .zip(running(line, |a, b| a + b))
                .map(|(at, sum): (usize, i32)| sum - line[at])
                .collect()
        };
        let got = ops::exclusive_prefix_sum(client, &host.upload(client, layout)?, axis)?;
        host.mapped(axis, before).check(client, &got, case)?;
    }
    Ok(())
}

fn other_reductions(client: &Client) -> Result<()> {
    let mut host = Host::<f32>::random(&[5, 131], 999, 3);
    let x = host.upload(client, Dense)?;
    let means = host.reduced(1, |line| line.iter().sum::<f32>() / 131.0);
    means.check_within(client, &ops::mean(client, &x, 1)?, 1e-6, "mean")?;
    let none = ops::mean(client, &ops::empty::<f32>(client, &[0])?, 0)?;
    Host::new(&[], [f32::NAN]).check(client, &none, "mean of none")?;
    let largest = ops::reduce(
        client,
        &x,
        1,
        0.0,
        device_fn!(|a: f32, b: f32| a.abs().max(b.abs())),
    )?;
    let wanted = host.reduced(1, |line| line.iter().fold(0.0, |a: f32, b| a.max(b.abs())));
    wanted.check(client, &largest, "a closure")?;

    host.data
        .iter_mut()
        .step_by(7)
        .for_each(|value| *value = f32::NAN);
    host.data[..131]
        .iter_mut()
        .for_each(|value| *value = -value.abs() - 1.0);
    host.data[131..262].fill(f32::NAN);
    let x = host.upload(client, Dense)?;
    let least = host.reduced(1, |line| line.iter().copied().fold(f32::INFINITY, f32::min));
    least.check(client, &ops::min(client, &x, 1)?, "min")?;
    let most = host.reduced(1, |line| {
        line.iter().copied().fold(f32::NEG_INFINITY, f32::max)
    });
    most.check(client, &ops::max(client, &x, 1)?, "max")?;

    for shape in [[5, 9], [0, 9]] {
        let host = Host::<i32>::random(&shape, 999, 4);
        let products = host.reduced(0, |line| line.iter().fold(1i32, |a, &b| a.wrapping_mul(b)));
        products.check(
            client,
            &ops::product(client, &host.upload(client, Gapped)?, 0)?,
            shape,
        )?;
    }
    Ok(())
}

fn first_of(line: &[f32], pick: fn(f32, f32) -> f32) -> u32 {
    let extreme = line.iter().copied().fold(f32::NAN, pick);
    line.iter().position(|&value| value == extreme).unwrap_or(0) as u32
}

fn the_first_extreme_is_found(client: &Client) -> Result<()> {
    for case @ (shape, axis, layout) in CASES.into_iter().filter(|case| case.0[case.1] > 0) {
        // Few values give ties, and many put the winner in a late piece.
        for most in [2, 1 << 20] {
            let mut host = Host::<f32>::random(shape, most, 5);
            host.data
                .iter_mut()
                .step_by(11)
                .for_each(|value| *value = f32::NAN);
            let got = ops::argmax(client, &host.upload(client, layout)?, axis)?;
            host.reduced(axis, |line| first_of(line, f32::max))
                .check(client, &got, case)?;
        }
    }
    // Lines of NaN alone, and of NaN in every piece but the last.
    let mut host = Host::new(&[140, 64], vec![f32::NAN; 140 * 64]);
    host.data[138 * 64 + 1..139 * 64].fill(f32::INFINITY);
    host.data[139 * 64 + 2] = 5.0;
    let got = ops::argmin(client, &host.upload(client, Dense)?, 0)?;
    host.reduced(0, |line| first_of(line, f32::min))
        .check(client, &got, "argmin")
}

fn softmax<T: ops::Real>(line: &[T]) -> Vec<T> {
    let most = line
        .iter()
        .map(|x| x.to_f64())
        .fold(f64::NEG_INFINITY, f64::max);
    let powers = line.iter().map(|x| (x.to_f64() - most).exp());
    let sum: f64 = powers.clone().sum();
    powers.map(|power| T::from_f64(power / sum)).collect()
}

fn softmax_and_layer_norm(client: &Client) -> Result<()> {
    for case @ (shape, axis, layout) in CASES {
        // Far from zero, where a plain exponential overflows and a one-pass variance cancels.
        let mut host = Host::<f32>::random(shape, 20, 6);
        host.data.iter_mut().for_each(|value| *value += 1000.0);
        let x = host.upload(client, layout)?;
        host.mapped(axis, softmax).check_within(
            client,
            &ops::softmax(client, &x, axis)?,
            1e-6,
            case,
        )?;

        let last = shape.len() - 1;
        let [weight, bias] = [7, 8].map(|seed| Host::<f32>::random(&shape[last..], 3, seed));
        let normalised = host.mapped(last, |line| {
            let mean = line.iter().map(|&x| f64::from(x)).sum::<f64>() / line.len() as f64;
            let centred = line.iter().map(|&x| f64::from(x) - mean);
            let variance = centred.clone().map(|x| x * x).sum::<f64>() / line.len() as f64;
            let scaled = centred.map(|x| (x / (variance + 0.5).sqrt()) as f32);
            scaled
                .enumerate()
                .map(|(at, x)| x * weight.data[at] + bias.data[at])
                .collect()
        });
        let (weight, bias) = (weight.upload(client, layout)?, bias.upload(client, Dense)?);
        normalised.check_within(
            client,
            &ops::layer_norm(client, &x, &weight, &bias, 0.5)?,
            2e-4,
            case,
        )?;
    }
    let low = f32::NEG_INFINITY;
    let host = Host::new(&[4, 2], [low, 3.0, low, low, f32::NAN, 1.0, -low, 1.0]);
    let got = ops::softmax(client, &host.upload(client, Dense)?, 1)?;
    host.mapped(1, softmax)
        .check_within(client, &got, 1e-6, "extremes")
}

fn halves_are_summed_wide(client: &Client) -> Result<()> {
    // In `f16`, 2048 + 1 is 2048, and each of these pieces would round as well.
    let host = Host::new(&[3001, 33], vec![f16::ONE; 3001 * 33]);
    let sums = ops::sum(client, &host.upload(client, Dense)?.slice(0, 1..)?, 0)?;
    Host::new(&[33], [f16::from_f32(3000.0); 33]).check(client, &sums, "sum")?;

    let host = Host::<f16>::random(&[3, 71], 6, 9);
    let got = ops::softmax(client, &host.upload(client, Dense)?, 1)?;
    host.mapped(1, softmax)
        .check_within(client, &got, 1e-4, "softmax")
}

fn sorts_are_stable(client: &Client) -> Result<()> {
    let cases = [
        CASES[0],
        CASES[1],
        CASES[2],
        CASES[3],
        CASES[5],
        CASES[8],
        CASES[9],
        (&[4099], 0, Dense),
    ];
    for (case @ (shape, axis, layout), order) in cases
        .into_iter()
        .zip([Order::Descending, Order::Ascending].into_iter().cycle())
    {
        let mut host = Host::<f32>::random(shape, 40, 10);
        for (value, odd) in host.data.iter_mut().step_by(5).zip(
            [f32::NAN, -f32::NAN, -0.0, f32::INFINITY, f32::NEG_INFINITY]
                .iter()
                .cycle(),
        ) {
            *value = *odd;
        }
        let ranks = |line: &[f32]| {
            let by_value = |a: f32, b: f32| match order {
                _ if a.is_nan() || b.is_nan() => a.is_nan().cmp(&b.is_nan()),
                Order::Ascending => a.total_cmp(&b),
                Order::Descending => b.total_cmp(&a),
            };
            let mut indices: Vec<u32> = (0..line.len() as u32).collect();
            indices.sort_by(|&a, &b| by_value(line[a as usize], line[b as usize]));
            indices
        };
        let x = host.upload(client, layout)?;
        host.mapped(axis, ranks).check(
            client,
            &ops::argsort(client, &x, axis, order)?,
            (case, order),
        )?;
        if shape.len() < 3 {
            let sorted = host.mapped(axis, |line| {
                ranks(line).iter().map(|&at| line[at as usize]).collect()
            });
            sorted.check(client, &ops::sort(client, &x, axis, order)?, (case, order))?;
        }
    }
    // The values that integers are padded with.
    let x = client.create_tensor(&[5], &[i32::MAX, 0, i32::MIN, i32::MAX, i32::MIN])?;
    assert_eq!(
        client.read_tensor(&ops::argsort(client, &x, 0, Order::Ascending)?)?,
        [2, 4, 1, 0, 3]
    );
    assert_eq!(
        client.read_tensor(&ops::argsort(client, &x, 0, Order::Descending)?)?,
        [0, 3, 1, 2, 4]
    );
    let x = client.create_tensor(&[5], &[-1i64, 1 << 40, i64::MIN, 0, i64::MAX])?;
    let sorted = ops::sort(client, &x, 0, Order::Descending)?;
    assert_eq!(
        client.read_tensor(&sorted)?,
        [i64::MAX, 1 << 40, 0, -1, i64::MIN]
    );
    Ok(())
}
