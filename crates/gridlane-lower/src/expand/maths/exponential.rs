//! `exp` and the functions built on it. Each writes its argument as `k ln(2) + r`, with `k` whole
//! and `r` small, so that the result is `2^k` times a polynomial in `r`.

use std::f64::consts;

use super::constants::{ERF, ERF_TAIL, EXP_OF_HALF, EXPM1, LN_2};
use super::logarithm::wide_ln;
use super::number::{Number, Wide};
use gridlane_ir::Ty;

/// Beyond this, either way, `2^x` is zero or infinite.
fn exp2_limit(x: Number) -> f64 {
    x.max_exponent() + x.fraction_bits() as f64 + 4.0
}

pub(super) fn exp_limit(x: Number) -> f64 {
    exp2_limit(x) * consts::LN_2
}

pub(super) fn exp(x: Number) -> Number {
    if x.ty() == Ty::F32 {
        return exp_by_squaring(x);
    }
    let high = x.clamp(-exp_limit(x), exp_limit(x));
    let (mantissa, exponent) = exp_parts(high, None);
    mantissa.scale(exponent)
}

/// The square of `exp(x / 2)`, whose exponent always fits. The last multiplication overflows and
/// underflows just as it should, which saves four instructions and costs about one ULP.
fn exp_by_squaring(x: Number) -> Number {
    let ln_2 = x.table(&LN_2);
    // At the lower limit the power of two is 0, so no lane pays for a subnormal on its way there.
    let x = x.clamp(-2.0 * x.max_exponent() * consts::LN_2, exp_limit(x));
    let k = x.round_times(0.5 * consts::LOG2_E);
    let r = k.whole.fma(-2.0 * ln_2[1], k.whole.fma(-2.0 * ln_2[0], x));
    let root = r.polynomial(&EXP_OF_HALF).fma(r, 1.0) * k.exp2();
    root * root
}

/// `exp(x + correction)` as a mantissa near 1 and an exponent, for `|x|` up to [`exp_limit`].
pub(super) fn exp_parts<'a>(
    x: Number<'a>,
    correction: Option<Number<'a>>,
) -> (Number<'a>, Number<'a>) {
    let ln_2 = x.table(&LN_2);
    let k = x.round_times(consts::LOG2_E).whole;
    // Exact, since the product cancels the leading bits of `x`.
    let high = k.fma(-ln_2[0], x);
    let low = correction.map_or_else(|| k * -ln_2[1], |extra| k.fma(-ln_2[1], extra));
    (exp_near_zero(Wide { high, low }), k)
}

/// Only the last addition makes a rounding error that matters.
fn exp_near_zero(r: Wide) -> Number {
    let head = r.high.constant(1.0).wide_add(r.high);
    let tail = (r.high * r.high).fma(r.high.polynomial(&EXPM1), head.low);
    head.high + r.low.fma(head.high + tail, tail)
}

pub(super) fn exp2(x: Number) -> Number {
    let ln_2 = x.table(&LN_2);
    let x = x.clamp(-exp2_limit(x), exp2_limit(x));
    let k = x.round_times(1.0).whole;
    let fraction = x - k;
    let Wide { high, low } = fraction.wide_mul(ln_2[0]);
    let low = fraction.fma(ln_2[1], low);
    exp_near_zero(Wide { high, low }).scale(k)
}

pub(super) fn exp_m1(x: Number) -> Number {
    let ln_2 = x.table(&LN_2);
    let rounds_to_minus_one = -(x.fraction_bits() as f64 + 3.0) * consts::LN_2;
    let overflows = (x.max_exponent() + 1.25) * consts::LN_2;
    let clamped = x.clamp(rounds_to_minus_one, overflows);
    let k = clamped.round_times(consts::LOG2_E).whole;
    let r = k.fma(-ln_2[1], k.fma(-ln_2[0], clamped));
    let small = (r * r).fma(r.polynomial(&EXPM1), r);
    // Halved, because `2^k` itself may overflow.
    let half_power = (k - 1.0).exp2_of_whole();
    let large = small.fma(half_power, half_power - 0.5) * 2.0;
    large.unless(k.eq(0.0), small).unless(x.eq(0.0), x)
}

/// `exp(y ln|x|)`. The exponential magnifies the logarithm's error hundreds of times, so that is
/// computed wide.
pub(super) fn powf<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    let (base, limit) = (x.abs(), exp_limit(x));
    let ln = wide_ln(base);
    let product = y.wide_mul(ln.high);
    let correction = y.fma(ln.low, product.low);
    let correction = correction.unless(product.high.abs().gt(limit), 0.0);
    let (mantissa, exponent) = exp_parts(product.high.clamp(-limit, limit), Some(correction));

    let whole = y.floor().eq(y);
    let odd = whole & (y * 0.5).floor().ne(y * 0.5);
    let is_one = y.eq(0.0) | x.eq(1.0) | (base.eq(1.0) & whole);
    let size = mantissa.scale(exponent).unless(is_one, 1.0);
    size.unless(odd, size.times_sign_of(x))
        .unless(x.lt(0.0) & base.lt(f64::INFINITY) & !whole, f64::NAN)
}

pub(super) fn erf(x: Number) -> Number {
    let size = x.abs().at_most(x.pick(4.0, 6.0));
    let near = size.fma((size * size).polynomial(&ERF), size);
    let far = 1.0 - exp((size - 1.0).polynomial(&ERF_TAIL));
    near.unless(size.gt(1.0), far).times_sign_of(x)
}
