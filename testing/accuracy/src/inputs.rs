//! The arguments that functions are tried on.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, SQRT_2};

use fastrand::Rng;

use crate::real::Real;

/// Where functions change their method or their kind of result, with each one's neighbours.
pub fn edges<T: Real>() -> Vec<T> {
    let (least, most) = (f64::from(T::MIN_EXP), f64::from(T::MAX_EXP));
    let exponents = [least - 1.0, least - f64::from(T::DIGITS), most, most + 1.0];
    let mut points = vec![0.0, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 1e30, f64::INFINITY];
    points.extend([
        FRAC_1_SQRT_2,
        SQRT_2,
        FRAC_PI_2,
        LN_2 / 2.0,
        (least - 1.0).exp2(),
    ]);
    points.extend(exponents.iter().flat_map(|&e| [e, e * LN_2]));
    points.extend([17, 40, T::DIGITS, T::DIGITS + 1].map(|e| f64::from(e).exp2()));
    // The f32 and the f64 that lie nearest to a multiple of π/2.
    points.extend([
        16_367_173.0 * 72f64.exp2(),
        6_381_956_970_095_103.0 * 797f64.exp2(),
    ]);
    let signed = points.into_iter().flat_map(|x| [x, -x]);
    signed
        .flat_map(|x| [-1, 0, 1].map(|places| T::nearest(x).step(places)))
        .collect()
}

/// Any bit pattern a third of the time; else a number of everyday size, or one beside a trap.
pub fn random<T: Real>(rng: &mut Rng) -> T {
    let sign = if rng.bool() { 1.0 } else { -1.0 };
    let mut spread = |low: f64, high: f64| (low + rng.f64() * (high - low)).exp2();
    let (everyday, small, large) = (spread(-6.0, 10.0), spread(-54.0, 0.0), spread(0.0, 44.0));
    match rng.u8(..9) {
        0..3 => T::from_pattern(rng.u64(..)),
        3..6 => T::nearest(sign * everyday),
        6 => T::nearest(sign * (1.0 + small * (rng.f64() - 0.5))),
        7 => T::nearest(sign * large.round() * FRAC_PI_2),
        _ => T::nearest(sign * small),
    }
}

/// A second argument for `x`: unrelated, whole, of like size, or an exponent that keeps `x^y` finite.
pub fn partner<T: Real>(x: T, rng: &mut Rng) -> T {
    let centred = rng.f64() * 2.0 - 1.0;
    match rng.u8(..4) {
        0 => random(rng),
        1 => T::nearest((centred * 20.0).round()),
        2 => T::nearest(x.widen() * centred * 3.0),
        _ => T::nearest(centred * f64::from(T::MAX_EXP + T::DIGITS) / x.widen().abs().log2()),
    }
}
