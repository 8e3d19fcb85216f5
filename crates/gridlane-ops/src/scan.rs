//! Prefix sums along an axis.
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

/// A team that works together is one plane. `sums` has the inclusive sums of a line's pieces.
#[kernel]
fn scan_pieces<T: Number, A: Number>(
    x: &Tensor<T>,
    sums: &Tensor<A>,
    out: &mut Tensor<T>,
    cut: Cut,
    #[comptime] exclusive: bool,
    #[comptime] sharing: Sharing,
) {
    let team = sharing.team(cut.lines);
    let ((first, len), from_step, to_step) = (cut.own_piece(), team.step(x), team.step(out));
    let from = start(x, team.line, 1) + first * from_step;
    let to = start(out, team.line, 1) + first * to_step;
    // What lies before an element is kept in three parts, so that none is a long chain of additions.
    let (mut earlier, mut of_blocks) = (A::ZERO, A::ZERO);
    if CUBE_POS_Y > 0 && team.has_line {
        earlier = sums[[team.line, CUBE_POS_Y - 1]];
    }
    let block_len = BLOCK * team.size;
    for block in 0..len.div_ceil(block_len) {
        let (first, base, mut carry) = (block * block_len, earlier + of_blocks, A::ZERO);
        let (from, to) = (from + first * from_step, to + first * to_step);
        team.each(block_len.min(len - first), |at| {
            let value = x[from + at * from_step].cast::<A>();
            let (before, through, total) = if sharing.together {
                let through = plane_inclusive_sum(value);
                (
                    plane_exclusive_sum(value),
                    through,
                    plane_broadcast(through, CUBE_DIM - 1),
                )
            } else {
                (A::ZERO, value, value)
            };
            let within = carry + if exclusive { before } else { through };
            out[to + at * to_step] = (base + within).cast::<T>();
            carry += total;
        });
        of_blocks += carry;
        if block % BLOCK == BLOCK - 1 {
            (earlier, of_blocks) = (earlier + of_blocks, A::ZERO);
        }
    }
}

fn scan_lines<T: Number, A: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    out: &mut TensorBuffer<T>,
    exclusive: bool,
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
        Reduction::<T, A, A>::sum().pieces(client, &plan, x, &partials, &mut client.empty(0)?)?;
        scan_lines::<A, A>(client, &partials, &mut sums, false, false)?;
    }
    plan.with(out).each(client, |mut plan| {
        if plan.sharing.together {
            plan.units = plane_dim(client);
        }
        let (grid, Plan { cut, sharing, .. }) = (plan.grid(), plan);
        scan_pieces::launch(client, grid, x, &sums, out, cut, exclusive, sharing)
    })
}

fn scan<T: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
    exclusive: bool,
) -> Result<TensorBuffer<T>> {
    size_of_axis(x, axis)?;
    let out = empty(client, x.shape())?;
    if !out.is_empty() {
        scan_lines::<T, T::Wide>(
            client,
            &lines(x, axis)?,
            &mut lines(&out, axis)?,
            exclusive,
            true,
        )?;
    }
    Ok(out)
}

/// For each element, the sum along an axis up to and including it. Integers wrap.
#[track_caller]
pub fn prefix_sum<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    scan(client, x, axis, false)
}

/// For each element, the sum along an axis of those before it. Integers wrap.
#[track_caller]
pub fn exclusive_prefix_sum<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    scan(client, x, axis, true)
}
