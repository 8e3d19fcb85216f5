//! Identities of real numbers that NaN, the infinities, the two zeros or overflow break. They run with
//! fusing on, as it is by default, so a product that a sum uses gets only inputs that keep it exact.

use gridlane::prelude::*;
use gridlane_conformance::{has_loose_floats, on_every_device, reopen};

use super::floats::flags;
use super::harness::Outcome;

on_every_device!(of_f32);

fn triples<F: Float>(sizes: &[F]) -> Vec<[F; 3]> {
    let signed = Vec::from_iter(sizes.iter().flat_map(|&x| [x, -x]));
    let mut all = Vec::new();
    for &a in &signed {
        for &b in &signed {
            all.extend(signed.iter().map(|&c| [a, b, c]));
        }
    }
    all
}

fn check<F: Float + Outcome>(client: &Client) {
    let client = reopen(client, |settings| settings.with_fuse(true));
    let tame = [F::ZERO, F::ONE, F::from_f32(4.0), F::INFINITY, F::NAN];
    let ulps = if has_loose_floats(&client) { 16 } else { 0 };
    products::group::<F>().check(&client, &triples(&tame), ulps);
    let wild = [tame.as_slice(), &[F::MAX]].concat();
    sums::group::<F>().check(&client, &triples(&wild), 0);
}

fn of_f32(client: &Client) {
    check::<f32>(client);
}

/// Only wgpu's drivers fold these, and the kernels are costly to compile.
macro_rules! on_wgpu {
    ($($test:ident: $float:ty),*) => {$(
        #[cfg(feature = "wgpu")]
        fn $test(client: &Client) {
            check::<$float>(client);
        }

        mod $test {
            gridlane_conformance::wgpu_tests!($test);
        }
    )*};
}

on_wgpu!(of_f64: f64, of_f16: f16, of_bf16: bf16);

/// `x`, which a compiler finds out only by unrolling a loop.
#[device]
fn again<F: Float>(x: F) -> F {
    let mut held = [F::ONE; 2];
    for at in 0..2 {
        held[at] = x;
    }
    held[1]
}

mod sums {
    use super::*;

    functions! {
        fn<F: Float>(a, b, c: F) -> F;

        minus_itself { a - a }
        minus_a_copy { a - again(a) }
        plus_its_negation { a + -a }
        plus_a_copys_negation { -again(a) + a }
        minus_the_same_sum { (a + b) - (b + a) }
        added_and_taken { (a + b) - b }
        a_copy_added_and_taken { (a + b) - again(b) }
        taken_and_added { (a - b) + again(b) }
        regrouped { (a + b) + c }
        constants_regrouped { (a + F::MAX) + F::MIN }
        negated_difference { -(a - b) }
        plus_zero { a + F::ZERO }
        minus_negative_zero { a - -F::ZERO }
        zero_minus { F::ZERO - a }
        plus_a_late_zero { a + (again(F::ONE) - F::ONE) }
        plus_a_counter { let mut x = a; for at in 0..1 { x += F::from_u32(at); } x }
        doubled_and_halved { a * F::from_f32(2.0) * F::from_f32(0.5) }
        root_of_a_square { (a * a).sqrt().is_finite().then_some(b).unwrap_or(c) }
        comparisons { flags([a == b, a != b, a < b, a <= b, a > b, a >= b]) }
        negated_comparisons { flags([!(a == b), !(a != b), !(a < b), !(a <= b), !(a > b), !(a >= b)]) }
        compared_with_a_copy { let d = again(a); flags([a == d, a != d, a < d, a <= d, !(a > d), a >= d]) }
        compared_with_a_sum { flags([a + b < a, a + b >= a, a + b == a, a + b != a, a - b == F::ZERO, a - b >= F::ZERO]) }
        compared_with_the_ends { flags([a < F::INFINITY, a <= F::INFINITY, a > F::MAX, a >= F::NEG_INFINITY, a == F::NAN, a != F::NAN]) }
        never_negative { flags([a.abs() >= F::ZERO, a * a >= F::ZERO, !(a.abs() < F::ZERO), -a.abs() <= F::ZERO, a.abs() > F::ZERO]) }
        either_way { flags([a < b || a >= b, a < b || b < a, a <= b && b <= a, a < b && a < c, a < b || a < c]) }
        compared_with_the_least { flags([a.min(b) <= a, a.max(b) >= a, a.min(b) < c, a.max(b) < c]) }
        classified { let d = a - b; flags([d.is_nan(), d.is_finite(), d.is_infinite(), (a * b).is_nan(), a.sqrt().is_nan()]) }
        smaller { if a < b { a } else { b } }
        not_larger { if a >= b { b } else { a } }
        larger { if a > b { a } else { b } }
        made_positive { if a < F::ZERO { -a } else { a } }
        rectified { if a > F::ZERO { a } else { F::ZERO } }
        replaced_if_equal { if a == b { b } else { a } }
        saturated { a.clamp(F::ZERO, F::ONE) }
        // Rust does not say which of two zeros these give.
        least_and_greatest { a.min(b).max(c) + F::ZERO }
        saturated_by_hand { a.max(F::ZERO).min(F::ONE) + F::ZERO }
        counted_up_to { let mut n = 0; while n < 3 && !(F::from_u32(n) >= a) { n += 1; } F::from_u32(n) }
    }
}

mod products {
    use super::*;

    functions! {
        fn<F: Float>(a, b, c: F) -> F;

        times_zero { a * F::ZERO }
        times_a_late_zero { a * (again(F::ONE) - F::ONE) }
        times_zero_bits { let mut x = a; for at in 0..1 { x *= F::from_bits(at.cast()); } x }
        times_a_flag { a * F::from_u32(u32::from(b < c)) }
        times_a_choice { a * if b < c { F::ONE } else { F::ZERO } }
        weighted_by_a_counter { let mut sum = b; for at in 0..2 { sum += a * F::from_u32(at); } sum }
        zero_times_and_plus { F::ZERO.mul_add(a, b) }
        over_itself { a / a }
        over_a_copy { a / again(a) }
        over_its_size { a / a.abs() }
        zero_over { F::ZERO / a }
        over_a_late_zero { a / (again(F::ONE) - F::ONE) }
        multiplied_and_divided { a * b / again(b) }
        divided_and_multiplied { a / b * again(b) }
        times_its_reciprocal { a * a.recip() }
        square_of_a_root { a.sqrt() * a.sqrt() }
        over_its_root { a / a.sqrt() }
        common_factor { a * b + a * c }
        common_factor_taken { a * b - again(a) * c }
        common_factor_in_a_loop { let (all, mut sum) = ([b, c], -F::ZERO); for at in 0..2 { sum += a * all[at]; } sum }
        constant_factors { a * F::from_f32(2.0) + a * -F::ONE }
        less_a_half { a + a * F::from_f32(-0.5) }
        distributed { (a + F::ONE) * (b - c) }
        interpolated { a + c * (b - a) }
        blended { a * (F::ONE - c) + b * c }
        product_added_and_taken { (a * b + c) - c }
        sum_of_products_taken { let sum = a * b + c; sum - again(sum) }
        fraction { a - a.floor() }
        not_a_number_throughout { (a.exp() - again(a).exp()).abs() }
    }
}
