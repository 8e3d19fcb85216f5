//! Logarithms. Each writes its argument as `2^e (1 + f)`, with `f` small.

use super::constants::{LN, LN_2, LN_TAIL, LOG2_E, LOG10_2, LOG10_E, TWO_THIRDS};
use super::number::{Number, Table, Wide};

/// `ln(x) = exponent ln(2) + f + rest`.
struct Parts<'a> {
    exponent: Number<'a>,
    f: Number<'a>,
    rest: Number<'a>,
}

impl<'a> Parts<'a> {
    fn of(x: Number<'a>) -> Self {
        let (mantissa, exponent) = x.split();
        let f = mantissa - 1.0;
        let rest = f * f * f.polynomial(&LN);
        Self { exponent, f, rest }
    }

    fn natural(self) -> Number<'a> {
        let ln_2 = self.f.table(&LN_2);
        let small = self.f + self.exponent.fma(ln_2[1], self.rest);
        self.exponent.fma(ln_2[0], small)
    }

    /// `(f + rest) * factor + addend`.
    fn mantissa_part(&self, factor: &Table, addend: Number<'a>) -> Number<'a> {
        let factor = self.f.table(factor);
        let small = self.rest.fma(factor[0], self.f.fma(factor[1], addend));
        self.f.fma(factor[0], small)
    }
}

/// `result`, unless `x` is not a positive finite number.
fn with_edges<'a>(result: Number<'a>, x: Number<'a>) -> Number<'a> {
    let edge = x
        .unless(x.lt(0.0), f64::NAN)
        .unless(x.eq(0.0), f64::NEG_INFINITY);
    edge.unless(x.gt(0.0) & x.lt(f64::INFINITY), result)
}

pub(super) fn ln(x: Number) -> Number {
    with_edges(Parts::of(x).natural(), x)
}

pub(super) fn log2(x: Number) -> Number {
    let parts = Parts::of(x);
    with_edges(
        parts.exponent + parts.mantissa_part(&LOG2_E, x.constant(0.0)),
        x,
    )
}

pub(super) fn log10(x: Number) -> Number {
    let (parts, log10_2) = (Parts::of(x), x.table(&LOG10_2));
    let small = parts.mantissa_part(&LOG10_E, parts.exponent * log10_2[1]);
    with_edges(parts.exponent.fma(log10_2[0], small), x)
}

pub(super) fn ln_1p(x: Number) -> Number {
    ln_1p_doubled_if(x, None).unless(x.eq(0.0), x)
}

/// `ln(1 + x)`, or `ln(2 (1 + x))` where `doubled` holds.
pub(super) fn ln_1p_doubled_if<'a>(x: Number<'a>, doubled: Option<Number<'a>>) -> Number<'a> {
    let sum = x.constant(1.0).wide_add(x);
    let mut parts = Parts::of(sum.high);
    parts.rest = parts.rest + sum.low / sum.high;
    if let Some(doubled) = doubled {
        parts.exponent = parts.exponent.unless(doubled, parts.exponent + 1.0);
    }
    with_edges(parts.natural(), sum.high)
}

/// `ln(x)` with about ten bits to spare, from `ln(m) = 2 atanh(s)` where `s = (m - 1) / (m + 1)`.
pub(super) fn wide_ln(x: Number) -> Wide {
    let (ln_2, two_thirds) = (x.table(&LN_2), x.table(&TWO_THIRDS));
    let (mantissa, exponent) = x.split();
    let f = mantissa - 1.0;
    let divisor = x.constant(2.0).wide_add(f);
    let inverse = 1.0 / divisor.high;
    let high = f * inverse;
    let low = (-high).fma(divisor.low, (-high).fma(divisor.high, f)) * inverse;
    let s = Wide { high, low };

    // 2 atanh(s) = 2s + s³ (2/3 + s² P(s²))
    let square = product(s, s);
    let tail = square.high.polynomial(&LN_TAIL);
    let high = square.high.fma(tail, two_thirds[0]);
    let low = square.high.fma(tail, two_thirds[0] - high) + square.low.fma(tail, two_thirds[1]);
    let cubic = product(product(square, s), Wide { high, low });
    let of_mantissa = (s.high * 2.0).wide_add(cubic.high);

    let of_exponent = exponent.wide_mul(ln_2[0]);
    let sum = of_exponent.high.wide_add(of_mantissa.high);
    let leftovers = s.low.fma(2.0, cubic.low) + of_mantissa.low;
    let leftovers = leftovers + (exponent.fma(ln_2[1], of_exponent.low) + sum.low);
    let Wide { high, low } = sum.high.wide_add(leftovers);
    let high = with_edges(high, x);
    Wide { high, low }
}

fn product<'a>(a: Wide<'a>, b: Wide<'a>) -> Wide<'a> {
    let Wide { high, low } = a.high.wide_mul(b.high);
    let low = a.high.fma(b.low, a.low.fma(b.high, low));
    Wide { high, low }
}
