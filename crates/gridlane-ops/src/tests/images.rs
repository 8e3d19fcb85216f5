//! Convolution, pooling and interpolation, on random shapes and strides.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, open};

use super::{Host, LAYOUTS, assert_refused, coordinates};
use crate::{self as ops, Interpolation, Window};

on_every_device!(
    convolutions_and_their_gradients,
    pools_and_their_gradients,
    interpolations_and_their_gradients
);

/// An input's sizes, a window's, the result's, and the window.
#[derive(Clone, Copy)]
struct Case<const D: usize> {
    lens: [usize; D],
    taps: [usize; D],
    counts: [usize; D],
    window: Window<D>,
}

impl<const D: usize> Case<D> {
    fn random(rng: &mut fastrand::Rng) -> Self {
        let mut pick = |most: usize| [(); D].map(|()| rng.usize(1..=most));
        let (taps, stride, dilation, before, after, spare) = (
            pick(3),
            pick(3),
            pick(2),
            pick(3),
            pick(3),
            pick([40, 9, 4][D - 1]),
        );
        let padding = std::array::from_fn(|axis| [before[axis] - 1, after[axis] - 1]);
        let lens = std::array::from_fn(|axis| (taps[axis] - 1) * dilation[axis] + spare[axis]);
        let counts = std::array::from_fn(|axis| {
            (spare[axis] + before[axis] + after[axis] - 3) / stride[axis] + 1
        });
        Self {
            lens,
            taps,
            counts,
            window: Window {
                stride,
                padding,
                dilation,
            },
        }
    }

    /// Each tap of the window at a place that is not in the padding, with the element that it has.
    fn tapped(&self, place: &[usize]) -> Vec<(Vec<usize>, Vec<usize>)> {
        let Window {
            stride,
            padding,
            dilation,
        } = self.window;
        let element = |tap: Vec<usize>| {
            let at = |axis: usize| {
                (place[axis] * stride[axis] + tap[axis] * dilation[axis])
                    .checked_sub(padding[axis][0])
            };
            let element = (0..D)
                .map(|axis| at(axis).filter(|&at| at < self.lens[axis]))
                .collect::<Option<_>>()?;
            Some((tap, element))
        };
        coordinates(&self.taps).filter_map(element).collect()
    }
}

fn joined(first: usize, second: usize, rest: &[usize]) -> Vec<usize> {
    [&[first, second], rest].concat()
}

fn check_convolution<const D: usize>(
    client: &Client,
    case: &Case<D>,
    [batch, groups, inputs, outputs]: [usize; 4],
    seed: u64,
) -> Result<()> {
    let x = Host::<f32>::random(&joined(batch, groups * inputs, &case.lens), 5, seed);
    let w = Host::<f32>::random(&joined(groups * outputs, inputs, &case.taps), 5, seed + 1);
    let dy = Host::<f32>::random(&joined(batch, groups * outputs, &case.counts), 5, seed + 2);
    let (bias, back_bias) = (
        Host::<f32>::random(&[groups * outputs], 5, 3),
        Host::<f32>::random(&[groups * inputs], 5, 4),
    );
    let mut y = Host::tabulate(&dy.shape, |index| bias.data[index[1]]);
    let [mut dx, mut dw] = [&x, &w].map(|it| Host::tabulate(&it.shape, |_| 0.0));
    for index in coordinates(&dy.shape) {
        for (tap, element) in case.tapped(&index[2..]) {
            for input in 0..inputs {
                let (of_x, of_w) = (
                    joined(index[0], index[1] / outputs * inputs + input, &element),
                    joined(index[1], input, &tap),
                );
                *y.at_mut(&index) += x.at(&of_x) * w.at(&of_w);
                *dx.at_mut(&of_x) += dy.at(&index) * w.at(&of_w);
                *dw.at_mut(&of_w) += dy.at(&index) * x.at(&of_x);
            }
        }
    }
    let upload = |x: &Host<f32>, nth: u64| x.upload(client, LAYOUTS[(seed + nth) as usize % 3]);
    let (own_x, own_w, own_dy, window) =
        (upload(&x, 0)?, upload(&w, 1)?, upload(&dy, 2)?, case.window);
    let name = (&x.shape, &w.shape, window);
    y.check(
        client,
        &ops::conv(
            client,
            &own_x,
            &own_w,
            Some(&upload(&bias, 0)?),
            window,
            groups,
        )?,
        name,
    )?;
    let per_channel = ops::reshape(&upload(&bias, 1)?, &[&bias.shape[..], &[1; D]].concat())?;
    let finish = device_fn!(|sum: f32, with: [f32; 3]| (sum + with[0]) * with[1] - with[2]);
    let got = ops::conv_then(
        client,
        &own_x,
        &own_w,
        window,
        groups,
        [&per_channel, &per_channel, &own_dy],
        finish,
    )?;
    Host::tabulate(&y.shape, |index| {
        y.at(index) * bias.data[index[1]] - dy.at(index)
    })
    .check(client, &got, name)?;
    dx.check(
        client,
        &ops::conv_input_gradient(client, &own_dy, &own_w, &x.shape, window, groups)?,
        name,
    )?;
    dw.check(
        client,
        &ops::conv_weight_gradient(client, &own_x, &own_dy, &w.shape, window, groups)?,
        name,
    )?;

    let padded = |axis: usize| case.lens[axis] + window.padding[axis].iter().sum::<usize>();
    let more = std::array::from_fn(|axis| {
        (padded(axis) - (case.taps[axis] - 1) * window.dilation[axis] - 1) % window.stride[axis]
    });
    let got = ops::conv_transpose(
        client,
        &own_dy,
        &own_w,
        Some(&upload(&back_bias, 0)?),
        window,
        more,
        groups,
    )?;
    Host::tabulate(&x.shape, |index| dx.at(index) + back_bias.data[index[1]])
        .check(client, &got, name)
}

fn check_convolutions<const D: usize>(client: &Client, seeds: std::ops::Range<u64>) -> Result<()> {
    seeds.into_iter().try_for_each(|seed| {
        let rng = &mut fastrand::Rng::with_seed(seed);
        check_convolution::<D>(
            client,
            &Case::random(rng),
            [2, 3, 3, 4].map(|most| rng.usize(1..=most)),
            seed,
        )
    })
}

fn convolutions_and_their_gradients(client: &Client) -> Result<()> {
    check_convolutions::<2>(client, 0..3)
}

#[test]
fn more_shapes_and_larger_parts_on_the_cpu() -> Result<()> {
    let client = &open("cpu");
    check_convolutions::<1>(client, 0..12)?;
    check_convolutions::<2>(client, 3..12)?;
    check_convolutions::<3>(client, 0..6)?;
    check_pools::<1>(client, 0..12)?;
    check_pools::<3>(client, 0..6)?;
    // Rows of every width, which a plane takes in one run, in several, or by a gather.
    for (width, stride) in [(3, 1), (7, 2), (14, 1), (29, 2), (40, 1), (33, 3)] {
        let (window, lens) = (
            Window::default()
                .with_stride(stride)
                .with_padding(width % 2),
            [9, width],
        );
        let counts = lens.map(|len| (len + width % 2 * 2 - 3) / stride + 1);
        check_convolution(
            client,
            &Case {
                lens,
                taps: [3, 3],
                counts,
                window,
            },
            [2, 1, 2, 19],
            0,
        )?;
    }
    // A slab of the depth ends inside a channel.
    let case = Case {
        lens: [45],
        taps: [7],
        counts: [39],
        window: Window::default(),
    };
    check_convolution(client, &case, [1, 1, 223, 9], 0)?;
    // With one core's room, an image is unfolded in several parts, and folded a few channels at a time.
    let client = &gridlane_conformance::reopen(client, |settings| settings.with_cpu_threads(1));
    let case = Case {
        lens: [3000],
        taps: [5],
        counts: [2996],
        window: Window::default(),
    };
    check_convolution(client, &case, [2, 2, 19, 1], 0)?;
    // And here a few taps at a time.
    let case = Case {
        lens: [4000],
        taps: [70],
        counts: [3931],
        window: Window::default(),
    };
    check_convolution(client, &case, [1, 1, 2, 1], 0)
}

fn check_pools<const D: usize>(client: &Client, seeds: std::ops::Range<u64>) -> Result<()> {
    for seed in seeds {
        let mut case = Case::<D>::random(&mut fastrand::Rng::with_seed(seed));
        if seed == 2 {
            (case.taps, case.counts, case.window) = (case.lens, [1; D], Window::default());
        }
        let (Case { taps, window, .. }, counts_padding) = (case, seed % 2 == 0);
        let (x, dy) = (
            Host::<f32>::random(&joined(2, 3, &case.lens), 4, seed),
            Host::<f32>::random(&joined(2, 3, &case.counts), 9, 1),
        );
        let [mut most, mut mean, mut of_most, mut of_mean] =
            [&dy, &dy, &x, &x].map(|it| Host::tabulate(&it.shape, |_| 0.0));
        let mut winners = Host::tabulate(&dy.shape, |_| 0);
        for index in coordinates(&dy.shape) {
            let inside = Vec::from_iter(
                case.tapped(&index[2..])
                    .iter()
                    .map(|(_, at)| joined(index[0], index[1], at)),
            );
            let winner = inside
                .iter()
                .reduce(|best, at| if x.at(at) > x.at(best) { at } else { best });
            *winners.at_mut(&index) =
                winner.map_or(u32::MAX, |at| x.offset(&joined(0, 0, &at[2..])) as u32);
            *most.at_mut(&index) = winner.map_or(f32::NEG_INFINITY, |at| x.at(at));
            winner
                .into_iter()
                .for_each(|at| *of_most.at_mut(at) += dy.at(&index));
            let count = if counts_padding {
                taps.iter().product()
            } else {
                inside.len()
            } as f32;
            for at in &inside {
                *mean.at_mut(&index) += x.at(at) / count;
                *of_mean.at_mut(at) += dy.at(&index) / count;
            }
        }
        let (layout, name) = (LAYOUTS[seed as usize % 3], (&x.shape, taps, window));
        let (own_x, own_dy) = (x.upload(client, layout)?, dy.upload(client, layout)?);
        most.check(client, &ops::max_pool(client, &own_x, taps, window)?, name)?;
        let found = ops::max_pool_with_indices(client, &own_x, taps, window)?;
        most.check(client, &found.0, name)?;
        winners.check(client, &found.1, name)?;
        of_most.check(
            client,
            &ops::max_pool_gradient(client, &own_x, &own_dy, taps, window)?,
            name,
        )?;
        mean.check_within(
            client,
            &ops::average_pool(client, &own_x, taps, window, counts_padding)?,
            1e-5,
            name,
        )?;
        let got =
            ops::average_pool_gradient(client, &own_dy, &x.shape, taps, window, counts_padding)?;
        of_mean.check_within(client, &got, 1e-5, name)?;
    }
    Ok(())
}

fn pools_and_their_gradients(client: &Client) -> Result<()> {
    check_pools::<2>(client, 0..4)
}

/// The weight of an old element in a new one.
fn weight(how: Interpolation, [len, new_len]: [usize; 2], [old, new]: [usize; 2]) -> f64 {
    let (ratio, at) = (len as f64 / new_len as f64, new as f64);
    let (curve, align_corners): (fn(f64) -> f64, _) = match how {
        Interpolation::Nearest => return f64::from(old == (at * ratio + 1e-9) as usize),
        Interpolation::NearestExact => {
            return f64::from(old == ((at + 0.5) * ratio + 1e-9) as usize);
        }
        Interpolation::Area => {
            let (first, end) = (
                (at * ratio + 1e-9).floor(),
                ((at + 1.0) * ratio - 1e-9).ceil(),
            );
            return f64::from((first..end).contains(&(old as f64))) / (end - first);
        }
        Interpolation::Linear { align_corners } => (|x| (1.0 - x).max(0.0), align_corners),
        Interpolation::Lanczos { align_corners } => {
            let curve = |x: f64| match x * std::f64::consts::PI {
                0.0 => 1.0,
                angle if x < 3.0 => 3.0 * angle.sin() * (angle / 3.0).sin() / (angle * angle),
                _ => 0.0,
            };
            (curve, align_corners)
        }
        Interpolation::Cubic { align_corners } => {
            let curve = |x: f64| match x {
                ..1.0 => 1.25 * x.powi(3) - 2.25 * x * x + 1.0,
                ..2.0 => -0.75 * (x - 1.0) * (x - 2.0).powi(2),
                _ => 0.0,
            };
            (curve, align_corners)
        }
    };
    let place = if align_corners {
        at * (len - 1) as f64 / (new_len - 1).max(1) as f64
    } else {
        (at + 0.5) * ratio - 0.5
    };
    if let Interpolation::Lanczos { .. } = how {
        let of = |near: usize| curve((near as f64 - place).abs());
        return of(old) / (0..len).map(of).sum::<f64>();
    }
    let copies = (-3..len as i32 + 3).filter(|&near| near.clamp(0, len as i32 - 1) as usize == old);
    copies
        .map(|near| curve((f64::from(near) - place).abs()))
        .sum()
}

fn interpolations_and_their_gradients(client: &Client) -> Result<()> {
    use Interpolation::{Area, Cubic, Lanczos, Linear, Nearest, NearestExact};
    let aligned = [true, false].into_iter().flat_map(|align_corners| {
        [
            Linear { align_corners },
            Cubic { align_corners },
            Lanczos { align_corners },
        ]
    });
    for (seed, how) in aligned.chain([Nearest, NearestExact, Area]).enumerate() {
        let rng = &mut fastrand::Rng::with_seed(seed as u64);
        let [lens, size] = [(); 2].map(|()| [rng.usize(1..7), rng.usize(1..20)]);
        let (x, dy) = (
            Host::<f32>::random(&joined(1, 2, &lens), 9, 1),
            Host::<f32>::random(&joined(1, 2, &size), 9, 2),
        );
        let share = |old: &[usize], new: &[usize]| {
            (0..2)
                .map(|axis| weight(how, [lens[axis], size[axis]], [old[axis], new[axis]]))
                .product::<f64>()
        };
        let y = Host::tabulate(&dy.shape, |new| {
            coordinates(&lens)
                .map(|old| share(&old, &new[2..]) * f64::from(x.at(&joined(0, new[1], &old))))
                .sum::<f64>() as f32
        });
        let dx = Host::tabulate(&x.shape, |old| {
            coordinates(&size)
                .map(|new| share(&old[2..], &new) * f64::from(dy.at(&joined(0, old[1], &new))))
                .sum::<f64>() as f32
        });
        let (own_x, own_dy) = (
            x.upload(client, LAYOUTS[seed % 3])?,
            dy.upload(client, LAYOUTS[seed % 3])?,
        );
        y.check_within(
            client,
            &ops::interpolate(client, &own_x, size, how)?,
            1e-5,
            (how, lens, size),
        )?;
        dx.check_within(
            client,
            &ops::interpolate_gradient(client, &own_dy, lens, how)?,
            2e-5,
            (how, lens, size),
        )?;
    }
    Ok(())
}

#[test]
fn empty_shapes_work_and_misfits_are_refused() -> Result<()> {
    let (client, window) = (&open("interpreter"), Window::<1>::default());
    let any = |shape: &[usize]| ops::reshape(&client.zeros::<f32>(shape.iter().product())?, shape);
    let conv = |x, w, window, groups| ops::conv(client, &any(x)?, &any(w)?, None, window, groups);
    assert_eq!(conv(&[0, 2, 5], &[3, 2, 2], window, 1)?.shape(), [0, 3, 4]);
    assert_eq!(
        client.read(&conv(&[1, 0, 3], &[1, 0, 2], window, 1)?)?,
        [0.0; 2]
    );
    assert_eq!(
        client.read(&conv(&[1, 1, 0], &[1, 1, 1], window.with_padding(1), 1)?)?,
        [0.0; 2]
    );
    assert_refused(
        conv(&[1, 2, 5], &[3, 1, 2], window, 2),
        "the groups must share out",
    );
    assert_refused(conv(&[1, 2, 5], &[3, 2, 2], window, 0), "in 0 groups");
    assert_refused(conv(&[2, 5], &[3, 2, 2], window, 1), "needs 3 axes");
    assert_refused(
        conv(&[1, 1, 5], &[1, 1, 6], window, 1),
        "larger than the padded input",
    );
    assert_refused(
        conv(&[1, 1, 5], &[1, 1, 1], window.with_stride(0), 1),
        "at least 1",
    );
    assert_refused(
        conv(&[1, 1, 5], &[1, 1, 1], window.with_padding(usize::MAX), 1),
        "an axis has up to",
    );
    let (x, w) = (any(&[1, 1, 5])?, any(&[1, 1, 2])?);
    assert_refused(
        ops::conv(client, &x, &w, Some(&w), window, 1),
        "a bias of shape [1]",
    );
    assert_refused(
        ops::conv_transpose(client, &x, &w, None, window, [1], 1),
        "less than the stride",
    );
    assert_refused(
        ops::max_pool_gradient(client, &x, &x, [2], window),
        "its gradient has [1, 1, 5]",
    );
    assert_refused(
        ops::interpolate(client, &x, [usize::MAX], Interpolation::Nearest),
        "more than",
    );
    Ok(())
}
