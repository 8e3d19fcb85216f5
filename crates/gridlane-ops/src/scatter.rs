//! Writes or adds elements at their indices along an axis.
//!
//! One unit has a whole line, and takes its indices in order. So no atomics are needed, and the result is
//! the same in every run.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::Number;
use crate::matmul::lost_in;
use crate::team::{BLOCK, is_cpu};
use crate::variants::either;
use crate::view::{broadcast, lines, resized, size_of_axis, start};

/// The most indices of a line in one launch, on a device that may limit its loops.
const LONGEST_SHARE: usize = 16_384;
/// Lines that share their indices are walked side by side if there are this many.
const WIDE: usize = 8;
const WIDE_UNITS: usize = 128;

/// The indices that a launch takes, of each of the lines.
#[derive(Clone, Copy, DeviceType)]
struct Share {
    lines: usize,
    first: usize,
    end: usize,
    /// The elements of the dense output from one place on the axis to the next, and those places.
    run: usize,
    size: usize,
}

#[device]
pub(crate) fn checked(index: u32, size: usize) -> usize {
    let index = index as usize;
    assert!(
        index < size,
        "an index to scatter to is beyond the end of its axis: {index} is not below {size}"
    );
    index
}

/// `sum + term`, and what rounding takes from that.
#[device]
pub(crate) fn compensated<T: Number, A: Number>(sum: T, term: A) -> (T, A) {
    let rounded = (sum.cast::<A>() + term).cast::<T>();
    (rounded, lost_in(sum.cast::<A>(), term, rounded.cast::<A>()))
}

#[device]
impl Share {
    /// Calls `visit` with the place in the output and the place in `values` of each index of this unit's line.
    fn visit<T>(
        self,
        indices: &Tensor<u32>,
        values: &Tensor<T>,
        #[comptime] is_wide: bool,
        mut visit: impl FnMut(usize, usize),
    ) {
        let (outer, within) = match is_wide {
            true => (CUBE_POS_Y, ABSOLUTE_POS_X),
            false if self.run == 1 => (ABSOLUTE_POS_X, 0),
            false => (ABSOLUTE_POS_X / self.run, ABSOLUTE_POS_X % self.run),
        };
        let (line, to, axis) = (
            outer * self.run + within,
            outer * self.size * self.run + within,
            values.rank() - 1,
        );
        let (from, places) = (
            start(values, line, 1),
            if is_wide { 0 } else { start(indices, line, 1) },
        );
        let sweep = if is_wide { BLOCK } else { LONGEST_SHARE };
        for first in (self.first..self.end).step_by(sweep) {
            if if is_wide {
                within < self.run
            } else {
                line < self.lines
            } {
                let mut along = |[run, of_indices, of_values]: [usize; 3]| {
                    for at in first..self.end.min(first + sweep) {
                        let index = checked(indices[places + at * of_indices], self.size);
                        visit(to + index * run, from + at * of_values);
                    }
                };
                let steps = [self.run, indices.stride(axis), values.stride(axis)];
                if !is_wide && steps == [1; 3] {
                    along([1; 3])
                } else {
                    along(steps)
                }
            }
            // On the CPU, this makes the planes read along rows, and not down whole columns.
            if is_wide {
                sync_cube();
            }
        }
    }
}

#[kernel]
fn write_elements<T: Copy>(
    indices: &Tensor<u32>,
    values: &Tensor<T>,
    out: &mut [T],
    share: Share,
    #[comptime] is_wide: bool,
) {
    share.visit(indices, values, is_wide, |to, from| out[to] = values[from]);
}

#[kernel]
fn combine_elements<T: Copy>(
    indices: &Tensor<u32>,
    values: &Tensor<T>,
    out: &mut [T],
    share: Share,
    combine: impl Fn(T, T) -> T,
    #[comptime] is_wide: bool,
) {
    share.visit(indices, values, is_wide, |to, from| {
        out[to] = combine(out[to], values[from])
    });
}

/// `lost` has what rounding has taken from each sum so far, and is empty for integers.
#[kernel]
fn add_elements<T: Number, A: Number>(
    indices: &Tensor<u32>,
    values: &Tensor<T>,
    out: &mut [T],
    lost: &mut [A],
    share: Share,
    #[comptime] is_wide: bool,
) {
    share.visit(indices, values, is_wide, |to, from| {
        if T::DIGITS == 0 {
            out[to] += values[from];
        } else {
            (out[to], lost[to]) = compensated(out[to], values[from].cast::<A>() + lost[to]);
        }
    });
}

#[kernel]
fn clear_elements<T, A: Number>(
    indices: &Tensor<u32>,
    values: &Tensor<T>,
    lost: &mut [A],
    share: Share,
    #[comptime] is_wide: bool,
) {
    share.visit(indices, values, is_wide, |to, _| lost[to] = A::ZERO);
}

/// A copy of a tensor, and what is to be scattered into it, as lines.
struct Scatter<T> {
    out: TensorBuffer<T>,
    indices: TensorBuffer<u32>,
    values: TensorBuffer<T>,
    share: Share,
}

impl<T: Element + DeviceType> Scatter<T> {
    /// Calls `run` unless there is nothing to scatter.
    fn run(
        client: &Client,
        (x, axis): (&TensorBuffer<T>, usize),
        indices: &TensorBuffer<u32>,
        values: &TensorBuffer<T>,
        run: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<TensorBuffer<T>> {
        let size = size_of_axis(x, axis)?;
        if indices.shape().len() != x.shape().len() {
            return Err(Error::Invalid(format!(
                "to scatter into shape {:?}, the indices need as many axes, not the shape {:?}",
                x.shape(),
                indices.shape()
            )));
        }
        let shape = resized(x.shape(), axis, indices.shape()[axis]);
        let (indices, values) = (broadcast(indices, &shape)?, broadcast(values, &shape)?);
        let out = crate::to_dense(client, x)?;
        if !values.is_empty() {
            let (end, run_len) = (shape[axis], shape[axis + 1..].iter().product());
            run(&Self {
                out: out.clone(),
                indices: lines(&indices, axis)?,
                values: lines(&values, axis)?,
                share: Share {
                    lines: values.len() / end,
                    first: 0,
                    end,
                    run: run_len,
                    size,
                },
            })?;
        }
        Ok(out)
    }

    fn launch(
        &self,
        client: &Client,
        mut kernel: impl FnMut(Grid, Share, bool) -> Result<()>,
    ) -> Result<()> {
        let (whole, strides) = (self.share, self.indices.strides());
        let is_shared = strides[..strides.len() - 1]
            .iter()
            .all(|&stride| stride == 0);
        either(client, is_shared && whole.run >= WIDE, |is_wide| {
            let units = if is_cpu(client) && !is_wide {
                1
            } else {
                WIDE_UNITS
            };
            let (across, down) = if is_wide {
                (whole.run, whole.lines / whole.run)
            } else {
                (whole.lines, 1)
            };
            let grid = Grid::new((across.div_ceil(units), down), units);
            (0..whole.end).step_by(LONGEST_SHARE).try_for_each(|first| {
                let end = whole.end.min(first + LONGEST_SHARE);
                kernel(
                    grid,
                    Share {
                        first,
                        end,
                        ..whole
                    },
                    is_wide,
                )
            })
        })
    }
}

/// A copy of `x` in which each of `values` has replaced the element that has its index along an axis,
/// and its place on the others. Of those with one index, the last wins.
///
/// `indices` has as many axes as `x`. It and `values` are [broadcast] on the other axes. An index beyond
/// the axis is a fault, which reading the result reports.
#[track_caller]
pub fn scatter<T: Element + DeviceType>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    indices: &impl AsTensor<u32>,
    values: &impl AsTensor<T>,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    Scatter::run(
        client,
        (&x, axis),
        &indices.as_tensor(),
        &values.as_tensor(),
        |it| {
            it.launch(client, |grid, share, is_wide| {
                write_elements::launch(
                    client,
                    grid,
                    &it.indices,
                    &it.values,
                    &mut it.out.clone(),
                    share,
                    is_wide,
                )
            })
        },
    )
}

/// As [`scatter`], but each element becomes `combine` of itself and the value, in the order of the indices.
#[track_caller]
pub fn scatter_with<T: Element + DeviceType>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    indices: &impl AsTensor<u32>,
    values: &impl AsTensor<T>,
    combine: DeviceFn<fn(T, T) -> T>,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    let (indices, values) = (indices.as_tensor(), values.as_tensor());
    Scatter::run(client, (&x, axis), &indices, &values, |it| {
        let (
            Scatter {
                indices, values, ..
            },
            out,
        ) = (it, &mut it.out.clone());
        it.launch(client, |grid, share, is_wide| {
            combine_elements::launch(client, grid, indices, values, out, share, combine, is_wide)
        })
    })
}

/// As [`scatter`], but each value is added to its element. Integers wrap.
#[track_caller]
pub fn scatter_add<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    indices: &impl AsTensor<u32>,
    values: &impl AsTensor<T>,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    Scatter::run(
        client,
        (&x, axis),
        &indices.as_tensor(),
        &values.as_tensor(),
        |it| {
            let Scatter {
                out,
                indices,
                values,
                ..
            } = it;
            let lost = &mut client.empty::<T::Wide>(if T::DIGITS == 0 { 0 } else { out.len() })?;
            either(
                client,
                4 * values.len() < lost.len(),
                |is_sparse| match is_sparse {
                    true => it.launch(client, |grid, share, is_wide| {
                        clear_elements::launch(client, grid, indices, values, lost, share, is_wide)
                    }),
                    false => client.write_zeros(lost),
                },
            )?;
            it.launch(client, |grid, share, is_wide| {
                add_elements::launch(
                    client,
                    grid,
                    indices,
                    values,
                    &mut out.clone(),
                    lost,
                    share,
                    is_wide,
                )
            })
        },
    )
}
