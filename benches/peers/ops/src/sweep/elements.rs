//! Maps, copies, and picking or placing by index.

use gridlane::device_fn;
use gridlane_ops::{self as ops, Padding};
use rayon::prelude::*;

use super::{ELEMENTS, Sweep, WIDTHS};
use crate::Result;

/// Calls `fill` with each row's number and its place in `out`.
pub fn by_rows<T: Send>(out: &mut [T], width: usize, fill: impl Fn(usize, &mut [T]) + Sync) {
    out.par_chunks_mut(width)
        .enumerate()
        .for_each(|(row, out)| fill(row, out));
}

fn maps(sweep: &Sweep, width: usize) -> Result {
    let (client, rows, add) = (
        sweep.client,
        ELEMENTS / width,
        device_fn!(|a: f32, b: f32| a + b),
    );
    let ((x, xs), (row, of_row), (column, of_column)) = (
        sweep.input(&[rows, width])?,
        sweep.input(&[width])?,
        sweep.input(&[rows, 1])?,
    );
    let line = |row: usize| &xs[row * width..][..width];
    sweep.case(
        format!("add [{rows}, {width}] + [{width}]"),
        || ops::map2(client, &x, &row, add),
        |out| {
            by_rows(out, width, |row, out| {
                out.iter_mut()
                    .zip(line(row))
                    .zip(&of_row)
                    .for_each(|((out, a), b)| *out = a + b)
            });
        },
    )?;
    sweep.case(
        format!("add [{rows}, {width}] + [{rows}, 1]"),
        || ops::map2(client, &x, &column, add),
        |out| {
            by_rows(out, width, |row, out| {
                out.iter_mut()
                    .zip(line(row))
                    .for_each(|(out, a)| *out = a + of_column[row])
            });
        },
    )?;
    let (channels, of_channels) = sweep.input(&[6, 1])?;
    let images = ops::reshape(&x.slice(0, ..rows / 6 * 6)?, &[rows / 6, 6, width])?;
    sweep.case(
        format!("add [{}, 6, {width}] + [6, 1]", rows / 6),
        || ops::map2(client, &images, &channels, add),
        |out| {
            by_rows(out, width, |row, out| {
                out.iter_mut()
                    .zip(line(row))
                    .for_each(|(out, a)| *out = a + of_channels[row % 6])
            });
        },
    )?;
    let (part, kept) = (x.slice(1, 1..)?, width - 1);
    sweep.case(
        format!("copy [{rows}, {width}] without a column"),
        || ops::to_dense(client, &part),
        |out| {
            by_rows(out, kept, |row, out| out.copy_from_slice(&line(row)[1..]));
        },
    )?;
    sweep.case(
        format!("transpose [{rows}, {width}]"),
        || ops::transpose(client, &x, 0, 1),
        |out| {
            by_rows(out, rows, |column, out| {
                out.iter_mut()
                    .enumerate()
                    .for_each(|(row, out)| *out = xs[row * width + column])
            });
        },
    )?;
    sweep.case(
        format!("concatenate [{rows}, {width}] twice"),
        || ops::concatenate(client, &[&x, &x], 1),
        |out| {
            by_rows(out, 2 * width, |row, out| {
                out.chunks_mut(width)
                    .for_each(|out| out.copy_from_slice(line(row)))
            });
        },
    )?;
    sweep.case(
        format!("pad [{rows}, {width}] by 1"),
        || ops::pad(client, &x, &[[1, 1]], Padding::Constant(0.0)),
        |out| {
            by_rows(out, width + 2, |row, out| {
                (out[0], out[width + 1]) = (0.0, 0.0);
                out[1..=width].copy_from_slice(line(row));
            });
        },
    )
}

fn indexing(sweep: &Sweep, width: usize) -> Result {
    let (client, rows) = (sweep.client, ELEMENTS / width);
    let ((x, xs), (indices, ids)) = (sweep.input(&[rows, width])?, sweep.indices(&[rows], rows)?);
    sweep.case(
        format!("gather rows of [{rows}, {width}]"),
        || ops::gather(client, &x, 0, &indices),
        |out| {
            by_rows(out, width, |row, out| {
                out.copy_from_slice(&xs[ids[row] as usize * width..][..width])
            });
        },
    )?;
    sweep.case(
        format!("index_add rows of [{rows}, {width}]"),
        || ops::index_add(client, &x, 0, &indices, &x),
        |out| {
            out.copy_from_slice(&xs);
            for (&id, row) in ids.iter().zip(xs.chunks(width)) {
                out[id as usize * width..]
                    .iter_mut()
                    .zip(row)
                    .for_each(|(out, x)| *out += x);
            }
        },
    )?;
    let (indices, ids) = sweep.indices(&[rows, width], width)?;
    sweep.case(
        format!("gather_elements [{rows}, {width}]"),
        || ops::gather_elements(client, &x, 1, &indices),
        |out| {
            by_rows(out, width, |row, out| {
                out.iter_mut()
                    .zip(&ids[row * width..])
                    .for_each(|(out, &id)| *out = xs[row * width + id as usize]);
            });
        },
    )?;
    sweep.case(
        format!("scatter [{rows}, {width}]"),
        || ops::scatter(client, &x, 1, &indices, &x),
        |out| {
            by_rows(out, width, |row, out| {
                let line = &xs[row * width..][..width];
                out.copy_from_slice(line);
                line.iter()
                    .zip(&ids[row * width..])
                    .for_each(|(&x, &id)| out[id as usize] = x);
            });
        },
    )
}

pub(super) fn run(sweep: &Sweep) -> Result {
    let (x, xs) = sweep.input(&[ELEMENTS])?;
    sweep.case(
        format!("add [{ELEMENTS}] twice"),
        || ops::map2(sweep.client, &x, &x, device_fn!(|a: f32, b: f32| a + b)),
        |out| {
            out.par_iter_mut()
                .zip(&xs)
                .zip(&xs)
                .for_each(|((out, a), b)| *out = a + b);
        },
    )?;
    WIDTHS
        .into_iter()
        .try_for_each(|width| maps(sweep, width))?;
    [1, 3, 16, 50, 768]
        .into_iter()
        .try_for_each(|width| indexing(sweep, width))
}
