//! The discrete Fourier transform, of any length.
//!
//! A power of two takes Stockham's passes, each of which joins four transforms into one and needs no
//! reordering afterwards. Any other length becomes a convolution with a chirp, as Bluestein showed.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::copy::map_into;
use crate::variants::{each, either};
use crate::view::{empty, reshape, size_of_axis, with_last};
use crate::{Number, Real, map2_in_place};

/// Positions within a line are squared in 64 bits, after being doubled twice.
const LONGEST: usize = 1 << 30;

#[device]
fn times<A: Float>(a: [A; 2], b: [A; 2]) -> [A; 2] {
    [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]
}

/// The point of the unit circle that is this many turns clockwise, which is at most a half either way.
#[device]
fn turned<A: Float>(turns: A) -> [A; 2] {
    let (sin, cos) = (turns * (A::PI + A::PI)).sin_cos();
    [cos, -sin]
}

/// Lines of `2^bits` elements, whose transforms so far have `2^done` elements.
#[derive(Clone, Copy, DeviceType)]
struct Pass {
    bits: usize,
    done: usize,
}

#[kernel]
fn join_transforms<A: Float, const RADIX: usize>(
    x: &[[A; 2]],
    out: &mut [[A; 2]],
    pass: Pass,
    turn: A,
) {
    if ABSOLUTE_POS < x.len() / RADIX {
        let (part, joined) = ((1 << pass.bits) / RADIX, 1 << pass.done);
        let (within, place) = (ABSOLUTE_POS & (part - 1), ABSOLUTE_POS & (joined - 1));
        let mut terms: [[A; 2]; RADIX] =
            std::array::from_fn(|nth| x[(ABSOLUTE_POS - within) * RADIX + within + nth * part]);
        let plus = |a: [A; 2], b: [A; 2]| [a[0] + b[0], a[1] + b[1]];
        let minus = |a: [A; 2], b: [A; 2]| [a[0] - b[0], a[1] - b[1]];
        if pass.done > 0 {
            let root = turned(A::from_u32(place as u32) * turn);
            let mut power = root;
            #[unroll]
            for term in terms.iter_mut().skip(1) {
                (*term, power) = (times(*term, power), times(power, root));
            }
        }
        let first = (ABSOLUTE_POS - place) * RADIX + place;
        if RADIX == 2 {
            (out[first], out[first + joined]) =
                (plus(terms[0], terms[1]), minus(terms[0], terms[1]));
        } else {
            let (even, odd) = (plus(terms[0], terms[2]), plus(terms[1], terms[3]));
            let (low, high) = (minus(terms[0], terms[2]), minus(terms[1], terms[3]));
            let high = [high[1], -high[0]];
            out[first] = plus(even, odd);
            out[first + joined] = plus(low, high);
            out[first + 2 * joined] = minus(even, odd);
            out[first + 3 * joined] = minus(low, high);
        }
    }
}

/// Transforms dense lines of `len` elements, which is a power of two. It leaves `x` as it is.
fn of_powers<A: Number + Float>(
    client: &Client,
    x: &TensorBuffer<[A; 2]>,
    len: usize,
) -> Result<TensorBuffer<[A; 2]>> {
    let (mut x, mut pass) = (
        x.clone(),
        Pass {
            bits: len.ilog2() as usize,
            done: 0,
        },
    );
    while pass.done < pass.bits || client.is_warming() && pass.done == 0 {
        let (mut out, step) = (
            empty(client, x.shape())?,
            if pass.bits - pass.done == 1 { 1 } else { 2 },
        );
        each(client, step, &[1, 2], |step| {
            let kernel = if step == 1 {
                join_transforms::launch::<A, 2>
            } else {
                join_transforms::launch::<A, 4>
            };
            let turn = A::from_f64(0.5f64.powi((pass.done + step) as i32));
            kernel(
                client,
                Grid::cover(x.len() >> step),
                &x,
                &mut out,
                pass,
                turn,
            )
        })?;
        (x, pass.done) = (out, pass.done + step);
    }
    Ok(x)
}

/// Fills `out` with `exp(-iπ j² / len)`, for `j` from 0 up at its start and down at its end, and 0 between.
#[kernel]
fn make_chirp<A: Float>(out: &mut [[A; 2]], len: usize) {
    if ABSOLUTE_POS < out.len() {
        let at = ABSOLUTE_POS.min(out.len() - ABSOLUTE_POS) as u64;
        let halves = ((at * at + len as u64) % (2 * len as u64)) as i64 - len as i64;
        let point = turned(A::from_i32(halves as i32) / A::from_usize(2 * len));
        out[ABSOLUTE_POS] = if at < len as u64 { point } else { [A::ZERO; 2] };
    }
}

fn by_chirp<A: Number + Float>(
    client: &Client,
    x: &TensorBuffer<[A; 2]>,
    len: usize,
) -> Result<TensorBuffer<[A; 2]>> {
    let (padded, lines) = ((2 * len - 1).next_power_of_two(), x.len() / len);
    let mut chirp = empty::<[A; 2]>(client, &[padded])?;
    make_chirp::launch(client, Grid::cover(padded), &mut chirp, len)?;
    let (factors, product) = (
        chirp.slice(0, ..len)?,
        device_fn!(|a: [A; 2], b: [A; 2]| times(a, b)),
    );
    let conjugate = crate::map(client, &chirp, device_fn!(|a: [A; 2]| [a[0], -a[1]]))?;

    let signal = reshape(
        &client.zeros(lines.saturating_mul(padded))?,
        &[lines, padded],
    )?;
    let mut start = signal.slice(1, ..len)?;
    crate::copy(client, &reshape(x, &[lines, len])?, &mut start)?;
    map2_in_place(client, &mut start, &factors, product)?;
    // The inverse of a transform is the conjugate of the transform of the conjugate.
    let (mut spectrum, share) = (
        of_powers(client, &signal, padded)?,
        A::from_usize(padded).recip(),
    );
    let filter =
        device_fn!(|a: [A; 2], b: [A; 2]| times([a[0], -a[1]], [b[0] * share, -b[1] * share]));
    map2_in_place(
        client,
        &mut spectrum,
        &of_powers(client, &conjugate, padded)?,
        filter,
    )?;
    let convolved = of_powers(client, &spectrum, padded)?.slice(1, ..len)?;
    let finish = device_fn!(|a: [A; 2], b: [A; 2]| times([a[0], -a[1]], b));
    reshape(
        &crate::map2(client, &convolved, &factors, finish)?,
        x.shape(),
    )
}

fn transform<T: Real>(
    client: &Client,
    x: &TensorBuffer<[T; 2]>,
    axis: usize,
    is_inverse: bool,
) -> Result<TensorBuffer<[T; 2]>> {
    let len = size_of_axis(x, axis)?;
    if len > LONGEST {
        return Err(Error::Invalid(format!(
            "a Fourier transform takes at most {LONGEST} elements, not {len}"
        )));
    }
    let mut out = empty(client, x.shape())?;
    if out.is_empty() {
        return Ok(out);
    }
    let (sign, scale) = if is_inverse {
        (-1.0, 1.0 / len as f64)
    } else {
        (1.0, 1.0)
    };
    let [sign, scale] = [sign, scale].map(T::Wide::from_f64);
    let x = with_last(x, &[axis])?;
    // A copy is needed to turn, widen or conjugate, and so is one to undo that.
    let is_ready = !is_inverse
        && len > 1
        && axis == x.shape().len() - 1
        && x.is_dense()
        && !client.is_warming();
    let same = (&x as &dyn std::any::Any)
        .downcast_ref()
        .filter(|_| is_ready)
        .cloned();
    let enter = device_fn!(|a: [T; 2]| [a[0].cast::<T::Wide>(), a[1].cast::<T::Wide>() * sign]);
    let lines = same.map_or_else(|| crate::map(client, &x, enter), Ok)?;
    either(client, len.is_power_of_two(), |is_power| {
        let spectrum = if is_power {
            of_powers(client, &lines, len)
        } else {
            by_chirp(client, &lines, len)
        }?;
        if let Some(same) = (&spectrum as &dyn std::any::Any)
            .downcast_ref()
            .filter(|_| is_ready)
        {
            out.clone_from(same);
            return Ok(());
        }
        let leave = device_fn!(|a: [T::Wide; 2]| [
            (a[0] * scale).cast::<T>(),
            (a[1] * scale * sign).cast::<T>()
        ]);
        map_into(client, &spectrum, &with_last(&out, &[axis])?, leave)
    })?;
    Ok(out)
}

/// The discrete Fourier transform of each line along an axis, which has up to 2³⁰ elements. An element is
/// a real and an imaginary part. Lengths that are powers of two are the fastest.
#[track_caller]
pub fn fft<T: Real>(
    client: &Client,
    x: &impl AsTensor<[T; 2]>,
    axis: usize,
) -> Result<TensorBuffer<[T; 2]>> {
    let _call = CallSite::enter();
    transform(client, &x.as_tensor(), axis, false)
}

/// Undoes [`fft`]. It divides by the length.
#[track_caller]
pub fn inverse_fft<T: Real>(
    client: &Client,
    x: &impl AsTensor<[T; 2]>,
    axis: usize,
) -> Result<TensorBuffer<[T; 2]>> {
    let _call = CallSite::enter();
    transform(client, &x.as_tensor(), axis, true)
}
