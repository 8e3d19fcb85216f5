//! The circular functions and their inverses.

use std::f64::consts::FRAC_2_PI;

use super::constants::{ASIN, ATAN, COS, HALF_PI, SIN, TAN, TWO_OVER_PI};
use super::number::{Number, power_of_two};
use gridlane_ir::Ty;

/// An angle of `quarters` right angles (modulo 4) and `rest` radians, at most about π/4.
struct Angle<'a> {
    quarters: Number<'a>,
    rest: Number<'a>,
}

impl<'a> Angle<'a> {
    fn of(size: Number<'a>) -> Self {
        let near = Self::of_modest(size);
        let limit = power_of_two(size.pick(17, 40));
        let huge = size.gt(limit) & size.lt(f64::INFINITY);
        let (quarters, rest) = size.with_builder(|builder| {
            let quarters = builder.variable_from(near.quarters.value());
            let rest = builder.variable_from(near.rest.value());
            builder.begin_if(huge.value());
            (quarters, rest)
        });
        let far = Self::of_huge(size);
        size.with_builder(|builder| {
            builder.set(quarters, far.quarters.value());
            builder.set(rest, far.rest.value());
            builder.end_if();
        });
        Self {
            quarters: size.build(|builder| builder.get(quarters)),
            rest: size.build(|builder| builder.get(rest)),
        }
    }

    /// Subtracts a multiple of π/2, held in three floats.
    fn of_modest(size: Number<'a>) -> Self {
        let half_pi = size.table(&HALF_PI);
        let k = size.round_times(FRAC_2_PI);
        Self {
            quarters: k.modulo_four(),
            rest: half_pi
                .iter()
                .fold(size, |rest, &term| k.whole.fma(-term, rest)),
        }
    }

    /// Multiplies by 2/π in integers, as Payne and Hanek did. Bits of 2/π that would only add whole
    /// turns are skipped, so a short window of it is enough.
    fn of_huge(size: Number<'a>) -> Self {
        let fraction_bits = size.fraction_bits();
        let bits = size.bits().cast(Ty::U64);
        let mantissa = (bits & ((1 << fraction_bits) - 1)) | (1 << fraction_bits);
        // `size` is `mantissa * 2^e`, and the window starts at the bit worth `2^(1 - e)`.
        let offset = size.max_exponent() as u64 + fraction_bits - 62;
        let window = window_of_two_over_pi((bits >> fraction_bits) - offset, size.pick(2, 16));

        // Turns, as a fraction of 128 bits.
        let middle = mantissa * window[1];
        let low = middle + size.pick(bits.constant(0), high_product(mantissa, window[2]));
        let carry = low.lt(middle).cast(Ty::U64);
        let high = mantissa * window[0] + high_product(mantissa, window[1]) + carry;
        let quarters = (high + (1 << 61)) >> 62;

        // What is left, as a signed fraction of a right angle, in three pieces that convert exactly.
        let (high, low) = ((high << 2) | (low >> 62), low << 2);
        let float = |piece: Number<'a>, last_bit| {
            piece.bitcast(Ty::I64).cast(Ty::F64) * power_of_two(last_bit)
        };
        let second = ((high & 0x7ff) << 42) | (low >> 22);
        let sum = float(high & !0x7ff, -64).wide_add(float(second, -106));
        let small = sum.low + float(low & ((1 << 22) - 1), -128);
        let half_pi = HALF_PI.double;
        let rest = sum
            .high
            .fma(half_pi[0], sum.high.fma(half_pi[1], small * half_pi[0]));
        Self {
            quarters: quarters.cast(size.bits().ty()),
            rest: rest.cast(size.ty()),
        }
    }

    /// The sine of this angle plus `more` right angles.
    fn sine(&self, more: u64) -> Number<'a> {
        let (quarters, square) = (self.quarters + more, self.rest * self.rest);
        let cosine = square.fma(square.polynomial(&COS), 1.0);
        let value = self
            .rest
            .odd_polynomial(&SIN)
            .unless((quarters & 1).ne(0), cosine);
        let sign = quarters << u64::from(quarters.ty().bits() - 2);
        value.times_sign_of(sign.bitcast(value.ty()))
    }
}

/// Three words of 2/π from bit `start`, whose word is at most `last_word`. A table in memory would
/// need a gather, so the words are chosen by one bit of their index at a time.
fn window_of_two_over_pi(start: Number, last_word: usize) -> [Number; 3] {
    let table = &TWO_OVER_PI[..last_word + 4];
    let mut words: Vec<_> = table.iter().map(|&word| start.constant(word)).collect();
    for step in (0..=last_word.ilog2()).rev().map(|bit| 1 << bit) {
        let skip = (start & (64 * step as u64)).ne(0);
        for at in 0..(words.len() - step).min(step + 3) {
            words[at] = words[at].unless(skip, words[at + step]);
        }
    }
    let shift = start & 63;
    std::array::from_fn(|at| (words[at] << shift) | (words[at + 1] >> 1 >> (shift ^ 63)))
}

/// The upper half of the product of two `U64`s.
fn high_product<'a>(a: Number<'a>, b: Number<'a>) -> Number<'a> {
    const LOW: u64 = 0xffff_ffff;
    let (a_high, a_low, b_high, b_low) = (a >> 32, a & LOW, b >> 32, b & LOW);
    let first = a_high * b_low + ((a_low * b_low) >> 32);
    let second = a_low * b_high + (first & LOW);
    a_high * b_high + (first >> 32) + (second >> 32)
}

pub(super) fn sin(x: Number) -> Number {
    Angle::of(x.abs()).sine(0).times_sign_of(x)
}

pub(super) fn cos(x: Number) -> Number {
    Angle::of(x.abs()).sine(1)
}

pub(super) fn tan(x: Number) -> Number {
    let angle = Angle::of(x.abs());
    let tangent = angle.rest.odd_polynomial(&TAN);
    tangent
        .unless((angle.quarters & 1).ne(0), -1.0 / tangent)
        .times_sign_of(x)
}

/// `quarters` right angles less `angle`.
fn complement(quarters: f64, angle: Number) -> Number {
    let half_pi = angle.table(&HALF_PI);
    quarters * half_pi[0] - (angle - quarters * half_pi[1])
}

/// Whether `size` is over ½. If so `acos(size) / 2`, and if not `asin(size)`.
fn arc(size: Number) -> (Number, Number) {
    let steep = size.gt(0.5);
    let square = (size * size).unless(steep, size.fma(-0.5, 0.5));
    let sine = size.unless(steep, square.sqrt());
    (steep, (sine * square).fma(square.polynomial(&ASIN), sine))
}

pub(super) fn asin(x: Number) -> Number {
    let (steep, arc) = arc(x.abs());
    arc.unless(steep, complement(1.0, arc * 2.0))
        .times_sign_of(x)
}

pub(super) fn acos(x: Number) -> Number {
    let (steep, arc) = arc(x.abs());
    let near_an_end = (arc * 2.0).unless(x.lt(0.0), complement(2.0, arc * 2.0));
    complement(1.0, arc.times_sign_of(x)).unless(steep, near_an_end)
}

pub(super) fn atan(x: Number) -> Number {
    let size = x.abs();
    let steep = size.gt(1.0);
    let angle = size.unless(steep, 1.0 / size).odd_polynomial(&ATAN);
    angle.unless(steep, complement(1.0, angle)).times_sign_of(x)
}

pub(super) fn atan2<'a>(y: Number<'a>, x: Number<'a>) -> Number<'a> {
    let (rise, run) = (y.abs(), x.abs());
    let steep = rise.gt(run);
    let slope = rise.unless(steep, run) / run.unless(steep, rise);
    // Two infinities make a diagonal, and two zeros lie flat.
    let slope = slope.unless(rise.eq(run), x.constant(1.0).unless(rise.eq(0.0), 0.0));
    let angle = slope.odd_polynomial(&ATAN);
    let flat = angle.unless(x.is_sign_negative(), complement(2.0, angle));
    flat.unless(steep, complement(1.0, angle.times_sign_of(x)))
        .times_sign_of(y)
}
