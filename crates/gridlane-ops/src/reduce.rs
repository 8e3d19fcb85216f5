//! Reductions along an axis.

use gridlane::prelude::*;
use gridlane::{CallSite, Error, Result};

use crate::team::{Cut, Plan, Sharing};
use crate::view::{empty, lines, size_of_axis, start, with_axis};
use crate::{Number, Real, scaled};

/// Combines each piece of each line of `x` into one element of that line of `out`.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn reduce_pieces<I: Copy, A: DeviceType + Copy, O>(
    x: &Tensor<I>,
    out: &mut Tensor<O>,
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
    team.store(out, leave(total));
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
    fn with_casts(identity: A, combine: DeviceFn<fn(A, A) -> A>) -> Self {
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
    /// Gives each line of `out` an element for each piece.
    pub(crate) fn pieces(
        self,
        client: &Client,
        plan: &Plan,
        x: &TensorBuffer<I>,
        out: &mut TensorBuffer<O>,
    ) -> Result<()> {
        let Self {
            identity,
            enter,
            combine,
            leave,
        } = self;
        let (grid, Plan { cut, sharing, .. }) = (plan.grid(), *plan);
        reduce_pieces::launch(
            client, grid, x, out, cut, identity, enter, combine, leave, sharing,
        )
    }

    /// Reduces an axis of `x` into `out`, which has its other axes and is not empty.
    pub(crate) fn axis_into(
        self,
        client: &Client,
        x: &TensorBuffer<I>,
        axis: usize,
        out: &TensorBuffer<O>,
    ) -> Result<()> {
        let x = lines(x, axis)?;
        let plan = Plan::new(client, &x);
        if plan.pieces() == 1 {
            return self.pieces(client, &plan, &x, &mut single_elements(out)?);
        }
        let (
            Self {
                identity,
                enter,
                combine,
                leave,
            },
            same,
        ) = (self, unchanged());
        let mut partials = plan.partials::<A>(client)?;
        let first = Reduction {
            identity,
            enter,
            combine,
            leave: same,
        };
        first.pieces(client, &plan, &x, &mut partials)?;
        let rest = Reduction {
            identity,
            enter: same,
            combine,
            leave,
        };
        rest.axis_into(client, &partials, 1, out)
    }

    fn axis(self, client: &Client, x: &TensorBuffer<I>, axis: usize) -> Result<TensorBuffer<O>> {
        let out = without_axis(client, x, axis)?;
        if !out.is_empty() {
            self.axis_into(client, x, axis, &out)?;
        }
        Ok(out)
    }
}

/// `out` as lines of one element each.
fn single_elements<T>(out: &TensorBuffer<T>) -> Result<TensorBuffer<T>> {
    let rank = out.shape().len();
    lines(&with_axis(out, rank)?, rank)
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
    x: &TensorBuffer<T>,
    axis: usize,
    identity: T,
    combine: DeviceFn<fn(T, T) -> T>,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    Reduction::new(identity, combine).axis(client, x, axis)
}

/// The sums along an axis, which the result lacks. Integers wrap.
#[track_caller]
pub fn sum<T: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    Reduction::<T, T::Wide, T>::sum().axis(client, x, axis)
}

/// The products along an axis, which the result lacks. Integers wrap. Floats overflow or underflow
/// only if the whole product does.
#[track_caller]
pub fn product<T: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    if T::DIGITS > 0 {
        return scaled::product().axis(client, x, axis);
    }
    let identity = T::Wide::ONE;
    let combine = device_fn!(|a: T::Wide, b: T::Wide| a * b);
    Reduction::with_casts(identity, combine).axis(client, x, axis)
}

/// The means along an axis, which the result lacks. That of no elements is NaN.
#[track_caller]
pub fn mean<T: Real>(client: &Client, x: &TensorBuffer<T>, axis: usize) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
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
    x: &TensorBuffer<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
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
    x: &TensorBuffer<T>,
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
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
