//! Reductions along an axis.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::team::{Cut, Plan, Sharing, Team};
use crate::view::{broadcast, common_shape, empty, lines, size_of_axis, start};
use crate::{Number, Real, scaled};

/// Stores a piece's total: in `out` if that is the whole line's, and else among the partials.
#[device]
fn deliver<A, O>(
    (team, cut): (Team, Cut),
    partials: &mut [A],
    out: &mut [O],
    total: A,
    leave: impl Fn(A) -> O,
) {
    if !partials.is_empty() {
        team.store(partials, cut, total);
    } else if team.leads() {
        out[team.line] = leave(total);
    }
}

#[kernel]
#[allow(clippy::too_many_arguments)]
fn reduce_pieces<I: Copy, A: DeviceType + Copy, O>(
    x: &Tensor<I>,
    partials: &mut [A],
    out: &mut [O],
    cut: Cut,
    identity: A,
    enter: impl Fn(I) -> A,
    combine: impl Fn(A, A) -> A,
    leave: impl Fn(A) -> O,
    #[comptime] sharing: Sharing,
) {
    let team = sharing.team(cut.lines);
    let ((first, len), step) = (cut.own_piece(), team.step(x));
    let first = start(x, team.line, 1) + first * step;
    let total = team.fold(
        len,
        [identity; 4],
        |at| enter(x[first + at * step]),
        combine,
    );
    deliver((team, cut), partials, out, total, leave);
}

#[kernel]
fn dot_pieces<T: Number, A: Number>(
    a: &Tensor<T>,
    b: &Tensor<T>,
    partials: &mut [A],
    out: &mut [T],
    cut: Cut,
    #[comptime] sharing: Sharing,
) {
    let (team, (first, len)) = (sharing.team(cut.lines), cut.own_piece());
    let (steps, starts) = (
        [team.step(a), team.step(b)],
        [start(a, team.line, 1), start(b, team.line, 1)],
    );
    let term = |at: usize| {
        let place = |side: usize| starts[side] + (first + at) * steps[side];
        a[place(0)].cast::<A>() * b[place(1)].cast::<A>()
    };
    let total = team.fold(len, [A::ZERO; 4], term, |a: A, b: A| a + b);
    deliver((team, cut), partials, out, total, |total: A| {
        total.cast::<T>()
    });
}

/// Elements of `I` become terms of `A`, which are combined, and the result becomes an `O`.
#[derive(Clone, Copy)]
pub(crate) struct Reduction<I, A, O> {
    pub(crate) identity: A,
    pub(crate) enter: DeviceFn<fn(I) -> A>,
    pub(crate) combine: DeviceFn<fn(A, A) -> A>,
    pub(crate) leave: DeviceFn<fn(A) -> O>,
}

fn unchanged<A: DeviceType + Copy>() -> DeviceFn<fn(A) -> A> {
    device_fn!(|a: A| a)
}

impl<A: DeviceType + Copy> Reduction<A, A, A> {
    pub(crate) fn new(identity: A, combine: DeviceFn<fn(A, A) -> A>) -> Self {
        let (enter, leave) = (unchanged(), unchanged());
        Self {
            identity,
            enter,
            combine,
            leave,
        }
    }
}

impl<I: Number, A: Number, O: Number> Reduction<I, A, O> {
    pub(crate) fn with_casts(identity: A, combine: DeviceFn<fn(A, A) -> A>) -> Self {
        let enter = device_fn!(|x: I| x.cast::<A>());
        let leave = device_fn!(|total: A| total.cast::<O>());
        Self {
            identity,
            enter,
            combine,
            leave,
        }
    }

    pub(crate) fn sum() -> Self {
        Self::with_casts(A::ZERO, device_fn!(|a: A, b: A| a + b))
    }
}

impl<I: Element + DeviceType, A: Element + DeviceType, O: Element + DeviceType> Reduction<I, A, O> {
    /// Reduces each piece of each line: into `partials` if there are any, and else into `out`.
    pub(crate) fn pieces(
        self,
        client: &Client,
        plan: &Plan,
        x: &TensorBuffer<I>,
        partials: &TensorBuffer<A>,
        out: &mut Buffer<O>,
    ) -> Result<()> {
        let Self {
            identity,
            enter,
            combine,
            leave,
        } = self;
        let partials = &mut partials.buffer().clone();
        plan.each(client, |plan| {
            let (grid, Plan { cut, sharing, .. }) = (plan.grid(), plan);
            reduce_pieces::launch(
                client, grid, x, partials, out, cut, identity, enter, combine, leave, sharing,
            )
        })
    }

    /// Reduces the partials that a first pass by `plan` has left, if it has left any.
    fn finish(
        self,
        client: &Client,
        plan: &Plan,
        mut partials: TensorBuffer<A>,
        out: &mut Buffer<O>,
    ) -> Result<()> {
        let rest = Reduction {
            identity: self.identity,
            enter: unchanged(),
            combine: self.combine,
            leave: self.leave,
        };
        let mut goes_on = plan.goes_on(client, true);
        while goes_on {
            let plan = Plan::new(client, &partials);
            let fewer = plan.partials(client)?;
            rest.pieces(client, &plan, &partials, &fewer, out)?;
            (partials, goes_on) = (fewer, plan.goes_on(client, false));
        }
        Ok(())
    }

    /// Reduces an axis of `x` into `out`, which has an element for each line, and is not empty.
    pub(crate) fn axis_into(
        self,
        client: &Client,
        x: &TensorBuffer<I>,
        axis: usize,
        out: &Buffer<O>,
    ) -> Result<()> {
        let (x, out) = (lines(x, axis)?, &mut out.clone());
        let plan = Plan::new(client, &x);
        let partials = plan.partials(client)?;
        self.pieces(client, &plan, &x, &partials, out)?;
        self.finish(client, &plan, partials, out)
    }

    fn axis(self, client: &Client, x: &TensorBuffer<I>, axis: usize) -> Result<TensorBuffer<O>> {
        let out = without_axis(client, x, axis)?;
        if !out.is_empty() {
            self.axis_into(client, x, axis, out.buffer())?;
        }
        Ok(out)
    }
}

/// A new tensor with the other axes of `x`.
pub(crate) fn without_axis<I, O: Element>(
    client: &Client,
    x: &TensorBuffer<I>,
    axis: usize,
) -> Result<TensorBuffer<O>> {
    size_of_axis(x, axis)?;
    empty(
        client,
        &[&x.shape()[..axis], &x.shape()[axis + 1..]].concat(),
    )
}

/// The size of an axis of which `operation` needs at least one element.
pub(crate) fn occupied<T>(operation: &str, x: &TensorBuffer<T>, axis: usize) -> Result<usize> {
    match size_of_axis(x, axis)? {
        0 => Err(Error::Invalid(format!(
            "`{operation}` needs at least one element, but axis {axis} of shape {:?} is empty",
            x.shape()
        ))),
        size => Ok(size),
    }
}

/// Combines the elements along an axis, which the result lacks. They are taken in any order and
/// grouping, so `combine` should be associative and commutative, and `identity` change nothing.
#[track_caller]
pub fn reduce<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    identity: T,
    combine: DeviceFn<fn(T, T) -> T>,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    Reduction::new(identity, combine).axis(client, x, axis)
}

/// As [`reduce`], of `function` of each element, which is never stored.
#[track_caller]
pub fn map_reduce<T: Element + DeviceType, A: Element + DeviceType>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    function: DeviceFn<fn(T) -> A>,
    identity: A,
    combine: DeviceFn<fn(A, A) -> A>,
) -> Result<TensorBuffer<A>> {
    let _call = CallSite::enter();
    let reduction = Reduction {
        identity,
        enter: function,
        combine,
        leave: unchanged(),
    };
    reduction.axis(client, &x.as_tensor(), axis)
}

/// The sums of the products of `a` and `b` along an axis, which the result lacks. They are first
/// [broadcast] to one shape, of which that is an axis. Integers wrap.
#[track_caller]
pub fn dot<T: Number>(
    client: &Client,
    a: &impl AsTensor<T>,
    b: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    let shape = common_shape(&[a.as_tensor().shape(), b.as_tensor().shape()])?;
    let (a, b) = (broadcast(a, &shape)?, broadcast(b, &shape)?);
    let out = without_axis(client, &a, axis)?;
    if !out.is_empty() {
        let (a, b, flat) = (
            lines(&a, axis)?,
            lines(&b, axis)?,
            &mut out.buffer().clone(),
        );
        let plan = Plan::new(client, &a).with(&b);
        let partials = plan.partials::<T::Wide>(client)?;
        plan.each(client, |plan| {
            let (grid, partials) = (plan.grid(), &mut partials.buffer().clone());
            dot_pieces::launch(client, grid, &a, &b, partials, flat, plan.cut, plan.sharing)
        })?;
        Reduction::<T, T::Wide, T>::sum().finish(client, &plan, partials, flat)?;
    }
    Ok(out)
}

/// The sums along an axis, which the result lacks. Integers wrap.
#[track_caller]
pub fn sum<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    Reduction::<T, T::Wide, T>::sum().axis(client, x, axis)
}

/// The products along an axis, which the result lacks. Integers wrap. Floats overflow or underflow
/// only if the whole product does.
#[track_caller]
pub fn product<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    if T::DIGITS > 0 {
        return scaled::product().axis(client, x, axis);
    }
    let identity = T::Wide::ONE;
    let combine = device_fn!(|a: T::Wide, b: T::Wide| a * b);
    Reduction::with_casts(identity, combine).axis(client, x, axis)
}

/// The means along an axis, which the result lacks. That of no elements is NaN.
#[track_caller]
pub fn mean<T: Real>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    let count = T::Wide::from_usize(size_of_axis(x, axis)?);
    let leave = device_fn!(|sum: T::Wide| (sum / count).cast::<T>());
    Reduction {
        leave,
        ..Reduction::sum()
    }
    .axis(client, x, axis)
}

/// The least elements along an axis, which must not be empty and which the result lacks. NaNs are
/// skipped; a line of nothing else gives ∞.
#[track_caller]
pub fn min<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    occupied("min", x, axis)?;
    let identity = T::Wide::GREATEST;
    let combine =
        device_fn!(|least: T::Wide, next: T::Wide| if next < least { next } else { least });
    Reduction::with_casts(identity, combine).axis(client, x, axis)
}

/// The greatest elements along an axis, which must not be empty and which the result lacks. NaNs
/// are skipped; a line of nothing else gives -∞.
#[track_caller]
pub fn max<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    occupied("max", x, axis)?;
    let identity = T::Wide::LEAST;
    let combine = device_fn!(|most: T::Wide, next: T::Wide| greater(most, next));
    Reduction::with_casts(identity, combine).axis(client, x, axis)
}

/// The greater, given that `most` is not NaN. It is one instruction where `max` is three.
#[device]
pub(crate) fn greater<A: Numeric>(most: A, next: A) -> A {
    if next > most { next } else { most }
}
