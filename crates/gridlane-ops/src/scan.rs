//! Prefix sums, and other scans, along an axis.
//!
//! A long line is cut into pieces. Their sums are scanned first, and each piece then starts from
//! the sum of those before it. No cube waits for another, which not every device allows.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Result};

use crate::Number;
use crate::reduce::Reduction;
use crate::team::{BLOCK, Cut, Plan, Sharing, is_cpu, plane_dim};
use crate::view::{empty, lines, size_of_axis, start};

/// With this many lines for each core, the CPU is busy without reading them twice.
const LINES_FOR_A_CORE: usize = 4;

/// The units in a cube of several planes, on a GPU.
const UNITS: usize = 128;

/// An identity, and the function that combines.
type Monoid<A> = (A, DeviceFn<fn(A, A) -> A>);

#[derive(Clone, Copy, PartialEq, Eq, Hash, DeviceType)]
struct Kind {
    is_exclusive: bool,
    /// A plane has instructions of its own for sums. Other scans are inclusive.
    is_sum: bool,
}

/// The values of a plane's units, combined up to and including each.
#[device]
fn through_plane<A: Number>(mut value: A, combine: impl Fn(A, A) -> A) -> A {
    #[unroll]
    for level in 0..comptime!(device_properties().plane_dim.ilog2()) {
        let joined = combine(plane_shuffle_up(value, 1 << level), value);
        value = if UNIT_POS_PLANE >= 1 << level {
            joined
        } else {
            value
        };
    }
    value
}

/// A team that works together is one plane. If a cube has several, along Y, each takes one of all the lines'
/// pieces. `sums` has the inclusive sums of a line's pieces.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn scan_pieces<T: Number, A: Number>(
    x: &Tensor<T>,
    sums: &Tensor<A>,
    out: &mut Tensor<T>,
    cut: Cut,
    identity: A,
    combine: impl Fn(A, A) -> A,
    #[comptime] kind: Kind,
    #[comptime] sharing: Sharing,
) {
    let (mut team, mut piece) = (sharing.team(cut.lines), CUBE_POS_Y);
    if CUBE_DIM_Y > 1 {
        let (nth, pieces) = (
            CUBE_POS_X * CUBE_DIM_Y + UNIT_POS_Y,
            cut.len.div_ceil(cut.piece),
        );
        (team.line, piece) = (nth / pieces, nth % pieces);
        if team.line >= cut.lines {
            return;
        }
    }
    let (first, from_step, to_step) = (piece * cut.piece, team.step(x), team.step(out));
    let len = cut.piece.min(cut.len - first);
    let from = start(x, team.line, 1) + first * from_step;
    let to = start(out, team.line, 1) + first * to_step;
    // What lies before an element is kept in three parts, so that none is a long chain of additions.
    let (mut earlier, mut of_blocks) = (identity, identity);
    if piece > 0 && team.has_line {
        earlier = sums[[team.line, piece - 1]];
    }
    let block_len = BLOCK * team.size;
    for block in 0..len.div_ceil(block_len) {
        let (first, base, mut carry) = (block * block_len, combine(earlier, of_blocks), identity);
        let (from, to) = (from + first * from_step, to + first * to_step);
        team.each(block_len.min(len - first), |at| {
            let value = x[from + at * from_step].cast::<A>();
            let (before, through, total) = if sharing.together {
                let (before, through) = match kind.is_sum {
                    true => (plane_exclusive_sum(value), plane_inclusive_sum(value)),
                    false => (identity, through_plane(value, &combine)),
                };
                (before, through, plane_broadcast(through, CUBE_DIM_X - 1))
            } else {
                (identity, value, value)
            };
            let within = combine(carry, if kind.is_exclusive { before } else { through });
            out[to + at * to_step] = combine(base, within).cast::<T>();
            carry = combine(carry, total);
        });
        of_blocks = combine(of_blocks, carry);
        if block % BLOCK == BLOCK - 1 {
            (earlier, of_blocks) = (combine(earlier, of_blocks), identity);
        }
    }
}

fn scan_lines<T: Number, A: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    out: &mut TensorBuffer<T>,
    (identity, combine): Monoid<A>,
    kind: Kind,
    is_first: bool,
) -> Result<()> {
    let mut plan = Plan::new(client, x);
    let busy = LINES_FOR_A_CORE * client.properties().compute_units as usize;
    if plan.sharing.together && is_cpu(client) && plan.cut.lines >= busy {
        plan = plan.uncut_if_short();
    }
    let mut sums = plan.partials::<A>(client)?;
    if plan.goes_on(client, is_first) {
        let partials = plan.partials::<A>(client)?;
        Reduction::<T, A, A>::with_casts(identity, combine).pieces(
            client,
            &plan,
            x,
            &partials,
            &mut client.empty(0)?,
        )?;
        let kind = Kind {
            is_exclusive: false,
            ..kind
        };
        scan_lines::<A, A>(
            client,
            &partials,
            &mut sums,
            (identity, combine),
            kind,
            false,
        )?;
    }
    plan.with(out).each(client, |plan| {
        let (Plan { cut, sharing, .. }, plane) = (plan, plane_dim(client));
        let planes = UNITS.div_ceil(plane);
        let grid = match sharing.together {
            true if is_cpu(client) || planes == 1 => Plan {
                units: plane,
                ..plan
            }
            .grid(),
            true => Grid::new(
                (cut.lines * plan.pieces()).div_ceil(planes),
                (plane, planes),
            ),
            false => plan.grid(),
        };
        scan_pieces::launch(
            client, grid, x, &sums, out, cut, identity, combine, kind, sharing,
        )
    })
}

fn scan_axis<T: Number, A: Number>(
    client: &Client,
    (x, axis): (&TensorBuffer<T>, usize),
    how: Monoid<A>,
    kind: Kind,
) -> Result<TensorBuffer<T>> {
    size_of_axis(x, axis)?;
    let out = empty(client, x.shape())?;
    if !out.is_empty() {
        scan_lines(
            client,
            &lines(x, axis)?,
            &mut lines(&out, axis)?,
            how,
            kind,
            true,
        )?;
    }
    Ok(out)
}

fn sums<T: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
    is_exclusive: bool,
) -> Result<TensorBuffer<T>> {
    let (plus, is_sum) = (device_fn!(|a: T::Wide, b: T::Wide| a + b), true);
    scan_axis(
        client,
        (x, axis),
        (T::Wide::ZERO, plus),
        Kind {
            is_exclusive,
            is_sum,
        },
    )
}

/// For each element, those along an axis up to and including it, combined as in [`reduce`](crate::reduce).
#[track_caller]
pub fn scan<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    identity: T,
    combine: DeviceFn<fn(T, T) -> T>,
) -> Result<TensorBuffer<T>> {
    let (_call, is_exclusive, is_sum) = (CallSite::enter(), false, false);
    scan_axis(
        client,
        (&x.as_tensor(), axis),
        (identity, combine),
        Kind {
            is_exclusive,
            is_sum,
        },
    )
}

/// For each element, the sum along an axis up to and including it. Integers wrap.
#[track_caller]
pub fn prefix_sum<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    sums(client, x, axis, false)
}

/// For each element, the sum along an axis of those before it. Integers wrap.
#[track_caller]
pub fn exclusive_prefix_sum<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    sums(client, x, axis, true)
}
