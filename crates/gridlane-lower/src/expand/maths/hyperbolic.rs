//! The hyperbolic functions and their inverses.

use std::f64::consts;

use super::constants::{LN_2, SINH, TANH};
use super::exponential::{exp_limit, exp_parts};
use super::logarithm::ln_1p_doubled_if;
use super::number::{Number, power_of_two};
use gridlane_ir::Ty;

/// `exp(size) / 2`, which is finite for a little longer than `exp(size)`.
fn half_exp(size: Number) -> Number {
    let (mantissa, exponent) = exp_parts(size.at_most(exp_limit(size)), None);
    mantissa.scale(exponent - 1.0)
}

pub(super) fn sinh(x: Number) -> Number {
    let size = x.abs();
    let half = half_exp(size);
    let far = half - 0.25 / half;
    far.unless(size.lt(1.0), size.odd_polynomial(&SINH))
        .times_sign_of(x)
}

pub(super) fn cosh(x: Number) -> Number {
    let half = half_exp(x.abs());
    half + 0.25 / half
}

/// With `x = k ln(2) / 2 + r`, the first term's tangent is `(2^k - 1) / (2^k + 1)`, and the formula
/// for a sum joins it to `tanh(r)`. One path serves both signs and every size.
pub(super) fn tanh(x: Number) -> Number {
    let ln_2 = x.table(&LN_2);
    let rounds_to_one = (x.fraction_bits() as f64 + 4.0) * consts::LN_2 / 2.0;
    let x = x.clamp(-rounds_to_one, rounds_to_one);
    let k = x.round_times(2.0 * consts::LOG2_E);
    let mut r = k.whole.fma(-0.5 * ln_2[0], x);
    if x.ty() == Ty::F64 {
        // An `F32` can do without: `tanh` flattens faster than this term grows.
        r = r - k.whole * (0.5 * ln_2[1]);
    }
    let square = r * r;
    let small = r * square.polynomial(&TANH).fma(square, 1.0);
    // Negating `1 - 2^k` gives -0 when `k` is 0, which keeps the sign of a zero `x`.
    let (less, more) = (-(1.0 - k.exp2()), k.exp2() + 1.0);
    more.fma(small, less) / less.fma(small, more)
}

/// Where adding 1 changes nothing, so that both `asinh` and `acosh` are `ln(2x)`.
fn is_huge(x: Number) -> Number {
    x.gt(power_of_two(x.fraction_bits() as i32 + 2))
}

pub(super) fn asinh(x: Number) -> Number {
    let size = x.abs();
    let excess = size.fma(size / (1.0 + size.fma(size, 1.0).sqrt()), size);
    let huge = is_huge(size);
    ln_1p_doubled_if(excess.unless(huge, size), Some(huge)).times_sign_of(x)
}

pub(super) fn acosh(x: Number) -> Number {
    let above_one = x - 1.0;
    let excess = above_one + above_one.fma(above_one, above_one * 2.0).sqrt();
    let huge = is_huge(x);
    ln_1p_doubled_if(excess.unless(huge, x), Some(huge)).unless(x.lt(1.0), f64::NAN)
}

pub(super) fn atanh(x: Number) -> Number {
    let size = x.abs();
    let ratio = size / (1.0 - size);
    let excess = (size * 2.0)
        .fma(ratio, size * 2.0)
        .unless(size.gt(1.0), f64::NAN);
    (ln_1p_doubled_if(excess, None) * 0.5).times_sign_of(x)
}
