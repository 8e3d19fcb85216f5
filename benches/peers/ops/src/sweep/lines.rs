//! Operations along one axis.

use gridlane_ops::{self as ops, Order, Pairing, Rotary};
use rayon::prelude::*;

use super::elements::by_rows;
use super::{ELEMENTS, Sweep, WIDTHS};
use crate::Result;

fn reductions(sweep: &Sweep, width: usize) -> Result {
    let (client, rows) = (sweep.client, ELEMENTS / width);
    let ((x, xs), (gain, gains)) = (sweep.input(&[rows, width])?, sweep.input(&[width])?);
    let (line, shape) = (
        |row: usize| &xs[row * width..][..width],
        format!("[{rows}, {width}]"),
    );
    sweep.case(
        format!("sum {shape} axis 1"),
        || ops::sum(client, &x, 1),
        |out| {
            out.par_iter_mut()
                .zip(xs.par_chunks(width))
                .for_each(|(out, line)| *out = line.iter().sum());
        },
    )?;
    sweep.case(
        format!("sum {shape} axis 0"),
        || ops::sum(client, &x, 0),
        |out| {
            let add = |mut sums: Vec<f32>, row: &[f32]| {
                sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x);
                sums
            };
            let parts = xs.par_chunks(width).fold(|| vec![0.0; width], add);
            out.copy_from_slice(&parts.reduce(|| vec![0.0; width], |a, b| add(a, &b)));
        },
    )?;
    sweep.case(
        format!("dot {shape} axis 1"),
        || ops::dot(client, &x, &gain, 1),
        |out| {
            by_rows(out, 1, |row, out| {
                out[0] = line(row).iter().zip(&gains).map(|(a, b)| a * b).sum()
            });
        },
    )?;
    sweep.case(
        format!("argmax {shape} axis 1"),
        || ops::argmax(client, &x, 1),
        |out| {
            let better =
                |best: (u32, f32), next: (u32, f32)| if next.1 > best.1 { next } else { best };
            by_rows(out, 1, |row, out| {
                out[0] = (0..)
                    .zip(line(row).iter().copied())
                    .fold((0, -1.0), better)
                    .0
            });
        },
    )?;
    let scan = |sum: f32, (out, x): (&mut f32, &f32)| {
        *out = sum + x;
        *out
    };
    sweep.case(
        format!("prefix_sum {shape} axis 1"),
        || ops::prefix_sum(client, &x, 1),
        |out| {
            by_rows(out, width, |row, out| {
                _ = out.iter_mut().zip(line(row)).fold(0.0, scan)
            });
        },
    )?;
    sweep.case(
        format!("prefix_sum {shape} axis 0"),
        || ops::prefix_sum(client, &x, 0),
        |out| {
            out[..width].copy_from_slice(line(0));
            for row in 1..rows {
                let (before, rest) = out[(row - 1) * width..].split_at_mut(width);
                rest.iter_mut()
                    .zip(&*before)
                    .zip(line(row))
                    .for_each(|((out, sum), x)| *out = sum + x);
            }
        },
    )?;
    sweep.case(
        format!("softmax {shape} axis 1"),
        || ops::softmax(client, &x, 1),
        |out| {
            by_rows(out, width, |row, out| {
                let most = line(row).iter().copied().fold(f32::MIN, f32::max);
                out.iter_mut()
                    .zip(line(row))
                    .for_each(|(out, x)| *out = (x - most).exp());
                let sum: f32 = out.iter().sum();
                out.iter_mut().for_each(|out| *out /= sum);
            });
        },
    )?;
    sweep.case(
        format!("rms_norm {shape}"),
        || ops::rms_norm(client, &x, &gain, 1e-5),
        |out| {
            by_rows(out, width, |row, out| {
                let scale = (line(row).iter().map(|x| x * x).sum::<f32>() / width as f32 + 1e-5)
                    .sqrt()
                    .recip();
                out.iter_mut()
                    .zip(line(row))
                    .zip(&gains)
                    .for_each(|((out, x), gain)| *out = x * scale * gain);
            });
        },
    )?;
    sweep.case(
        format!("layer_norm {shape}"),
        || ops::layer_norm(client, &x, &gain, &gain, 1e-2),
        |out| {
            by_rows(out, width, |row, out| {
                let mean = line(row).iter().sum::<f32>() / width as f32;
                let variance = line(row)
                    .iter()
                    .map(|x| (x - mean) * (x - mean))
                    .sum::<f32>()
                    / width as f32;
                let scale = (variance + 1e-2).sqrt().recip();
                out.iter_mut()
                    .zip(line(row))
                    .zip(&gains)
                    .for_each(|((out, x), gain)| *out = (x - mean) * scale * gain + gain);
            });
        },
    )
}

fn orders(sweep: &Sweep, rows: usize, width: usize) -> Result {
    let (client, (x, xs), shape) = (
        sweep.client,
        sweep.input(&[rows, width])?,
        format!("[{rows}, {width}]"),
    );
    let line = |row: usize| &xs[row * width..][..width];
    sweep.case(
        format!("sort {shape}"),
        || ops::sort(client, &x, 1, Order::Ascending),
        |out| {
            out.copy_from_slice(&xs);
            match rows {
                1 => out.par_sort_unstable_by(f32::total_cmp),
                _ => by_rows(out, width, |_, out| out.sort_unstable_by(f32::total_cmp)),
            }
        },
    )?;
    sweep.case(
        format!("argsort {shape}"),
        || ops::argsort(client, &x, 1, Order::Ascending),
        |out| {
            by_rows(out, width, |row, out| {
                out.iter_mut().zip(0..).for_each(|(out, at)| *out = at);
                let order =
                    |a: &u32, b: &u32| line(row)[*a as usize].total_cmp(&line(row)[*b as usize]);
                if rows == 1 {
                    out.par_sort_by(order)
                } else {
                    out.sort_by(order)
                }
            });
        },
    )?;
    for k in [2, 40, 200].into_iter().filter(|&k| 2 * k < width) {
        sweep.case(
            format!("top_k {k} of {shape}"),
            || Ok(ops::top_k(client, &x, 1, k, Order::Ascending)?.0),
            |out| {
                by_rows(out, k, |row, out| {
                    let mut all = line(row).to_vec();
                    out.copy_from_slice(all.select_nth_unstable_by(k, f32::total_cmp).0);
                    out.sort_unstable_by(f32::total_cmp);
                });
            },
        )?;
    }
    Ok(())
}

fn fourier(sweep: &Sweep, len: usize) -> Result {
    let (client, rows) = (sweep.client, (1 << 18) / len);
    let (x, xs) = sweep.input(&[rows, 2 * len])?;
    let complex = ops::reshape(&x.buffer().cast::<[f32; 2]>()?, &[rows, len])?;
    let ours = || {
        ops::reshape(
            &ops::fft(client, &complex, 1)?.buffer().cast::<f32>()?,
            x.shape(),
        )
    };
    let roots = Vec::from_iter(
        (0..len / 2).map(|at| (-std::f32::consts::TAU * at as f32 / len as f32).sin_cos()),
    );
    sweep.case(format!("fft [{rows}, {len}]"), ours, |out| {
        by_rows(out, 2 * len, |row, out| {
            let (out, line) = (
                out.as_chunks_mut::<2>().0,
                xs[row * 2 * len..].as_chunks::<2>().0,
            );
            for (at, out) in out.iter_mut().enumerate() {
                *out = line[at.reverse_bits() >> (usize::BITS - len.ilog2())];
            }
            for half in (0..len.ilog2()).map(|level| 1 << level) {
                for (low, high) in out.chunks_mut(2 * half).map(|both| both.split_at_mut(half)) {
                    for ((a, b), (sin, cos)) in low
                        .iter_mut()
                        .zip(high)
                        .zip(roots.iter().step_by(len / 2 / half))
                    {
                        let turned = [b[0] * cos - b[1] * sin, b[0] * sin + b[1] * cos];
                        (*a, *b) = (
                            [a[0] + turned[0], a[1] + turned[1]],
                            [a[0] - turned[0], a[1] - turned[1]],
                        );
                    }
                }
            }
        });
    })
}

fn rotary(sweep: &Sweep, shape @ [_, tokens, width]: [usize; 3]) -> Result {
    let (client, (x, xs), half) = (sweep.client, sweep.input(&shape)?, width / 2);
    let rotary = Rotary::new(client, width, 1e4, Pairing::Halves)?;
    let angle = |at: usize| (at / half) as f64 * 1e4f64.powf(-((at % half) as f64) / half as f64);
    let table = Vec::from_iter(
        (0..tokens * half).map(|at| (angle(at).sin() as f32, angle(at).cos() as f32)),
    );
    sweep.case(
        format!("rotary {shape:?}"),
        || rotary.apply(client, &x, 0),
        |out| {
            by_rows(out, width, |row, out| {
                let line = &xs[row * width..][..width];
                for (pair, (sin, cos)) in table[row % tokens * half..][..half].iter().enumerate() {
                    out[pair] = line[pair] * cos - line[half + pair] * sin;
                    out[half + pair] = line[pair] * sin + line[half + pair] * cos;
                }
            });
        },
    )
}

pub(super) fn run(sweep: &Sweep) -> Result {
    WIDTHS
        .into_iter()
        .try_for_each(|width| reductions(sweep, width))?;
    for width in [3, 17, 100, 513, 5000] {
        orders(sweep, (1 << 18) / width, width)?;
    }
    orders(sweep, 1, (1 << 20) + 1)?;
    [8, 256, 4096, 1 << 18]
        .into_iter()
        .try_for_each(|len| fourier(sweep, len))?;
    [[32, 256, 64], [8, 2048, 16]]
        .into_iter()
        .try_for_each(|shape| rotary(sweep, shape))
}
