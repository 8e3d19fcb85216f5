//! The cube root, the hypotenuse and the remainder.

use super::constants::CBRT;
use super::number::{Number, power_of_two};
use gridlane_ir::UnaryOp;

/// A polynomial guess, then one step of Newton's method.
pub(super) fn cbrt(x: Number) -> Number {
    const CBRT_2: f64 = 1.259_921_049_894_873;
    let size = x.abs();
    let (mantissa, exponent) = size.split();
    let third = exponent.round_times(1.0 / 3.0);
    let left = third.whole.fma(-3.0, exponent);
    let factor = x
        .constant(1.0)
        .unless(left.gt(0.0), CBRT_2)
        .unless(left.lt(0.0), 1.0 / CBRT_2);
    let guess = (mantissa - 1.0).polynomial(&CBRT) * factor;
    let square = guess.wide_mul(guess);
    let excess = square.high.fma(guess, -(mantissa * left.exp2_of_whole()));
    let root = guess - square.low.fma(guess, excess) / (square.high * 3.0);
    let root = (root * third.exp2()).times_sign_of(x);
    x.unless(size.gt(0.0) & size.lt(f64::INFINITY), root)
}

pub(super) fn hypot<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    let (x, y) = (x.abs(), y.abs());
    let swap = y.gt(x);
    let (large, small) = (x.unless(swap, y), y.unless(swap, x));
    // Sides beyond `2^±safe` are scaled by `2^∓shift`, so that their squares are normal numbers.
    let (safe, shift) = x.pick((50, 90), (400, 720));
    let (huge, tiny) = (large.gt(power_of_two(safe)), large.lt(power_of_two(-safe)));
    let factor = |shift: i32| {
        x.constant(1.0)
            .unless(huge, power_of_two(-shift))
            .unless(tiny, power_of_two(shift))
    };
    let (large, small) = (large * factor(shift), small * factor(shift));
    let length = large.fma(large, small * small).sqrt() * factor(-shift);
    length.unless(x.eq(f64::INFINITY) | y.eq(f64::INFINITY), f64::INFINITY)
}

/// Long division, nearly a mantissa's worth of quotient a round. Every step is exact.
pub(super) fn rem<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    let divisor = y.abs();
    let (mantissa, least_exponent) = divisor.split();
    let defined = x.abs().lt(f64::INFINITY) & divisor.gt(0.0);
    let start = x.abs().unless(!defined, f64::NAN);
    let (variable, label) =
        x.with_builder(|builder| (builder.variable_from(start.value()), builder.begin_loop()));

    let left = x.build(|builder| builder.get(variable));
    let done = !left.ge(divisor);
    x.with_builder(|builder| builder.break_if(done.value(), label));
    let exponent = left.split().1 - (x.fraction_bits() - 2) as f64;
    let multiple = mantissa
        .scale(exponent)
        .unless(exponent.le(least_exponent), divisor);
    let left = (left / multiple).unary(UnaryOp::Trunc).fma(-multiple, left);
    // The quotient may have been rounded up to a whole number.
    let left = left.unless(left.lt(0.0), left + multiple);
    x.with_builder(|builder| {
        builder.set(variable, left.value());
        builder.end_loop();
    });
    x.build(|builder| builder.get(variable)).times_sign_of(x)
}
