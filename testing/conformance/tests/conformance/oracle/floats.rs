//! The operators and methods of every float type. `gridlane-accuracy` measures the maths functions
//! closely; here they only have to be the right ones.

use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::harness::{Outcome, pairs};
use super::tolerances;

on_every_device!(of_f32, of_f64, of_f16, of_bf16);

fn edges<F: Float>() -> Vec<F> {
    let plain = [0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 3.0, 100.25].map(F::from_f64);
    let subnormal = F::MIN_POSITIVE * F::EPSILON * F::from_f32(3.0);
    let below_half = F::from_f32(0.5) - F::EPSILON / F::from_f32(4.0);
    let last_odd = F::EPSILON.recip() + F::ONE;
    let special = [
        subnormal,
        F::MIN_POSITIVE,
        below_half,
        last_odd,
        F::MAX,
        F::INFINITY,
    ];
    let both_signs = plain.into_iter().chain(special).flat_map(|x| [x, -x]);
    both_signs.chain([F::NAN]).collect()
}

fn check<F: Float + Outcome>(client: &Client, ulps: u64) {
    let mut exact = exact::group::<F>();
    exact.is_tolerable = tolerances::of_arithmetic;
    if client.properties().id.starts_with("wgpu") {
        // The product inside `mul_add` may count as zero if it is subnormal.
        exact.is_unspecified = |name, [a, b, _]| {
            name == "mul_add" && a != F::ZERO && b != F::ZERO && (a * b).abs() < F::MIN_POSITIVE
        };
    }
    exact.check(client, &pairs(&edges()), 0);
    // The tracer turns these into `f32`'s, which are costly to compile, so one device is enough.
    if size_of::<F>() == 2 && client.properties().id != "interpreter" {
        return;
    }
    let tame = [
        0.0,
        -0.0,
        0.1,
        -0.3,
        0.75,
        1.0,
        -1.0,
        2.0,
        -2.5,
        7.0,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ];
    rounded::group::<F>().check(client, &pairs(&tame.map(F::from_f64)), ulps);
}

fn of_f32(client: &Client) {
    check::<f32>(client, 16);
}

fn of_f64(client: &Client) {
    check::<f64>(client, 16);
}

fn of_f16(client: &Client) {
    check::<f16>(client, 1);
}

fn of_bf16(client: &Client) {
    check::<bf16>(client, 1);
}

#[device]
pub fn flags<F: Float, const N: usize>(flags: [bool; N]) -> F {
    F::from_u32(flags.iter().fold(0, |all, &flag| all * 2 + flag as u32))
}

mod exact {
    use super::*;

    functions! {
        fn<F: Float>(a, b, c: F) -> F;

        add { a + b }
        subtract { a - b }
        multiply { a * b }
        divide { a / b }
        remainder { a % b }
        negate { -a }
        no_reordering { (a + b) + c - a }
        plus_zero { a + F::ZERO }
        zero_minus { F::ZERO - a }
        times_zero { a * F::ZERO }
        minus_itself { a - a }
        divide_by_a_constant { a / F::from_f32(3.0) }
        assign { let mut x = a; x += b; x /= c; x -= a; x *= b; x }
        compare { flags([a == b, a != b, a < b, a <= b, a > b, a >= b]) }
        negated_comparisons { flags([!(a < b), !(a >= b), !(a == a), a <= a]) }
        compare_tuples { flags([(a, b) < (a, c), (a, b) >= (b, c), [a, b] == [a, b], Some(a) != Some(b)]) }
        select_the_smaller { if a < b { a } else { b } }
        classify { flags([a.is_nan(), a.is_infinite(), a.is_finite(), a.is_normal(), a.is_sign_positive(), a.is_sign_negative()]) }
        // Rust does not say which of two zeros these give.
        least { a.min(b) + F::ZERO }
        greatest { a.max(b) + F::ZERO }
        clamp { c.clamp(a, b) }
        abs { a.abs() }
        signum { a.signum() }
        copysign { a.copysign(b) }
        floor { a.floor() }
        ceil { a.ceil() }
        round { a.round() }
        round_ties_even { a.round_ties_even() }
        trunc { a.trunc() }
        fract { a.fract() }
        recip { a.recip() }
        sqrt { a.sqrt() }
        rsqrt { a.rsqrt() }
        mul_add { a.mul_add(b, c) }
        div_euclid { a.div_euclid(b) }
        rem_euclid { a.rem_euclid(b) }
        to_degrees { a.to_degrees() }
        to_radians { a.to_radians() }
        bits { F::from_bits(a.to_bits() ^ b.to_bits() >> 3u32) }
        constants { [F::PI, F::E, F::EPSILON, F::MIN_POSITIVE, F::MIN, F::NAN, F::NEG_INFINITY][a.abs().to_u32() as usize % 7] }
        sum { [a, b, c].iter().sum() }
        sum_of_nothing { [a, b][..usize::from(a < b)].iter().sum() }
        product { [a, b, c].into_iter().product() }
    }
}

mod rounded {
    use super::*;

    functions! {
        fn<F: Float>(a, b, c: F) -> F;

        powi { a.powi(b.to_i32().clamp(-8, 8)) }
        powi_by_a_constant { a.powi(-3) }
        powf { a.powf(b) }
        cbrt { a.cbrt() }
        exp { a.exp() }
        exp2 { a.exp2() }
        exp_m1 { a.exp_m1() }
        ln { a.ln() }
        ln_1p { a.ln_1p() }
        log_to_a_base { a.log(b) }
        log2 { a.log2() }
        log10 { a.log10() }
        hypot { a.hypot(b) }
        sin { a.sin() }
        cos { a.cos() }
        tan { a.tan() }
        sin_cos { let (sin, cos) = a.sin_cos(); if b < c { sin } else { cos } }
        asin { a.asin() }
        acos { a.acos() }
        atan { a.atan() }
        atan2 { a.atan2(b) }
        sinh { a.sinh() }
        cosh { a.cosh() }
        tanh { a.tanh() }
        asinh { a.asinh() }
        acosh { a.acosh() }
        atanh { a.atanh() }
        error_function { erf(a) }
    }
}
