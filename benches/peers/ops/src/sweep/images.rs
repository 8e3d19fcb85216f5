//! Convolution, pooling and interpolation of square images.

use gridlane_ops::{self as ops, Interpolation, Window};

use super::Sweep;
use super::elements::by_rows;
use crate::Result;

/// The batch, the input's and the output's channels, the groups, the side, the window's side and the stride.
const CONVOLUTIONS: [[usize; 7]; 8] = [
    [32, 1, 8, 1, 28, 3, 1],
    [32, 8, 16, 1, 14, 3, 1],
    [1, 3, 32, 1, 224, 7, 2],
    [1, 64, 64, 1, 56, 3, 1],
    [4, 128, 128, 1, 7, 3, 1],
    [4, 64, 128, 1, 28, 1, 1],
    [4, 96, 96, 96, 56, 3, 1],
    [1, 1, 1, 1, 1000, 3, 1],
];

fn convolution(
    sweep: &Sweep,
    case @ [batch, inputs, outputs, groups, side, taps, stride]: [usize; 7],
) -> Result {
    let (client, each, window) = (
        sweep.client,
        inputs / groups,
        Window::<2>::default()
            .with_stride(stride)
            .with_padding(taps / 2),
    );
    let count = (side - 1) / stride + 1;
    let ((x, xs), (w, ws)) = (
        sweep.input(&[batch, inputs, side, side])?,
        sweep.input(&[outputs, each, taps, taps])?,
    );
    let (y, ys) = sweep.input(&[batch, outputs, count, count])?;
    // Calls `visit` with each output's place in a channel, and the input's that a tap gives it.
    #[inline(always)]
    fn places(
        [side, count, stride, taps]: [usize; 4],
        tap: usize,
        mut visit: impl FnMut(usize, usize),
    ) {
        let tapped = |at: usize, tap: usize| {
            (at * stride + tap)
                .checked_sub(taps / 2)
                .filter(|&at| at < side)
        };
        for (row, down) in (0..count).filter_map(|row| Some((row, tapped(row, tap / taps)?))) {
            for (column, across) in
                (0..count).filter_map(|column| Some((column, tapped(column, tap % taps)?)))
            {
                visit(row * count + column, down * side + across);
            }
        }
    }
    let (sizes, area, own) = ([side, count, stride, taps], taps * taps, outputs / groups);
    let input = |image: usize, output: usize, nth: usize| {
        &xs[(image * inputs + output / own * each + nth) * side * side..]
    };
    let gradient = |image: usize, output: usize| &ys[(image * outputs + output) * count * count..];
    sweep.case(
        format!("conv {case:?}"),
        || ops::conv(client, &x, &w, None, window, groups),
        |out| {
            by_rows(out, count * count, |channel, out| {
                out.fill(0.0);
                for (term, weight) in ws[channel % outputs * each * area..][..each * area]
                    .iter()
                    .enumerate()
                {
                    let x = input(channel / outputs, channel % outputs, term / area);
                    places(sizes, term % area, |to, from| out[to] += weight * x[from]);
                }
            });
        },
    )?;
    let ours = || ops::conv_input_gradient(client, &y, &w, x.shape(), window, groups);
    sweep.case(format!("conv_input_gradient {case:?}"), ours, |out| {
        by_rows(out, side * side, |channel, out| {
            out.fill(0.0);
            for term in 0..own * area {
                let output = channel % inputs / each * own + term / area;
                let (y, weight) = (
                    gradient(channel / inputs, output),
                    ws[(output * each + channel % each) * area + term % area],
                );
                places(sizes, term % area, |from, to| out[to] += weight * y[from]);
            }
        });
    })?;
    let ours = || ops::conv_weight_gradient(client, &x, &y, w.shape(), window, groups);
    sweep.case(format!("conv_weight_gradient {case:?}"), ours, |out| {
        by_rows(out, 1, |at, out| {
            let (output, mut sum) = (at / area / each, 0.0);
            for image in 0..batch {
                let (x, y) = (
                    input(image, output, at / area % each),
                    gradient(image, output),
                );
                places(sizes, at % area, |to, from| {
                    sum += f64::from(y[to] * x[from])
                });
            }
            out[0] = sum as f32;
        });
    })
}

fn resampling(sweep: &Sweep, [channels, side]: [usize; 2]) -> Result {
    let (client, (x, xs), half) = (
        sweep.client,
        sweep.input(&[1, channels, side, side])?,
        side / 2,
    );
    let (shape, window) = (
        format!("[{channels}, {side}, {side}]"),
        Window::default().with_stride(2),
    );
    let square = |channel: usize, row: usize, column: usize| {
        [0, 1, side, side + 1].map(|at| (channel * side + 2 * row) * side + 2 * column + at)
    };
    fn each_place(out: &mut [f32], side: usize, value: impl Fn(usize, usize, usize) -> f32 + Sync) {
        by_rows(out, side * side, |channel, out| {
            for (row, out) in out.chunks_mut(side).enumerate() {
                out.iter_mut()
                    .enumerate()
                    .for_each(|(column, out)| *out = value(channel, row, column));
            }
        });
    }
    sweep.case(
        format!("max_pool {shape}"),
        || ops::max_pool(client, &x, [2, 2], window),
        |out| {
            each_place(out, half, |channel, row, column| {
                square(channel, row, column)
                    .iter()
                    .fold(0.0, |most, &at| xs[at].max(most))
            });
        },
    )?;
    sweep.case(
        format!("average_pool {shape}"),
        || ops::average_pool(client, &x, [2, 2], window, true),
        |out| {
            each_place(out, half, |channel, row, column| {
                square(channel, row, column)
                    .iter()
                    .map(|&at| xs[at] / 4.0)
                    .sum()
            });
        },
    )?;
    let (y, ys) = sweep.input(&[1, channels, half, half])?;
    sweep.case(
        format!("max_pool_gradient {shape}"),
        || ops::max_pool_gradient(client, &x, &y, [2, 2], window),
        |out| {
            by_rows(out, side * side, |channel, out| {
                out.fill(0.0);
                for (row, gradients) in ys[channel * half * half..][..half * half]
                    .chunks(half)
                    .enumerate()
                {
                    for (column, gradient) in gradients.iter().enumerate() {
                        let best = square(channel, row, column)
                            .into_iter()
                            .reduce(|best, at| if xs[at] > xs[best] { at } else { best });
                        out[best.unwrap_or(0) - channel * side * side] += gradient;
                    }
                }
            });
        },
    )?;
    sweep.case(
        format!("global average {shape}"),
        || ops::interpolate(client, &x, [1, 1], Interpolation::Area),
        |out| {
            by_rows(out, 1, |channel, out| {
                out[0] = xs[channel * side * side..][..side * side]
                    .iter()
                    .sum::<f32>()
                    / (side * side) as f32
            });
        },
    )?;
    let linear = Interpolation::Linear {
        align_corners: true,
    };
    sweep.case(
        format!("interpolate to {shape}"),
        || ops::interpolate(client, &y, [side; 2], linear),
        |out| {
            let scale = (half - 1) as f32 / (side - 1) as f32;
            let near = |at: usize| {
                let (place, low) = (at as f32 * scale, (at as f32 * scale) as usize);
                (low, (low + 1).min(half - 1), place - low as f32)
            };
            each_place(out, side, |channel, row, column| {
                let ((up, down, lower), (left, right, further)) = (near(row), near(column));
                let across = |row: usize| {
                    ys[(channel * half + row) * half + left] * (1.0 - further)
                        + ys[(channel * half + row) * half + right] * further
                };
                across(up) * (1.0 - lower) + across(down) * lower
            });
        },
    )
}

pub(super) fn run(sweep: &Sweep) -> Result {
    CONVOLUTIONS
        .into_iter()
        .try_for_each(|case| convolution(sweep, case))?;
    [[64, 112], [1000, 28], [8000, 8]]
        .into_iter()
        .try_for_each(|case| resampling(sweep, case))
}
