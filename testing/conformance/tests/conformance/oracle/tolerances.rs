//! What a GPU may give on wgpu, where Rust has one right result: the table in `docs/devices.md`.

use gridlane::prelude::*;

use super::harness::{Function, Outcome};

/// WGSL's 2.5 ULP from the true quotient, counted from the rounded one.
const QUOTIENT_ULPS: i64 = 3;
/// A quotient of `inverseSqrt`, whose 2 ULP may be 4 of the result's.
pub const ROOT_ULPS: i64 = 7;

/// The least normal number of the type that computes `F`.
fn least_normal<F: Float>() -> f64 {
    match size_of::<F>() {
        8 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    }
}

fn or_flushed<F: Float>(x: F) -> Vec<F> {
    match x != F::ZERO && x.to_f64().abs() < least_normal::<F>() {
        true => vec![x, F::ZERO, -F::ZERO],
        false => vec![x],
    }
}

/// `x` and its neighbours. The 16-bit types compute in `f32`, so only their last rounding can differ.
fn around<F: Float>(x: F, ulps: i64) -> Vec<F> {
    if x == F::ZERO || !x.is_finite() {
        return vec![x];
    }
    let ulps = if size_of::<F>() == 2 { 1 } else { ulps };
    let [bits, most] = [x.abs(), F::INFINITY].map(|it| it.to_bits().to_i64());
    let near = (bits - ulps).max(0)..=(bits + ulps).min(most);
    near.map(|bits| F::from_bits(bits.cast()).copysign(x))
        .collect()
}

/// Every value that an expression may have, or `None` if it may have any.
#[derive(Clone)]
struct Allowed<F>(Option<Vec<F>>);

impl<F: Float> Allowed<F> {
    fn of(x: F) -> Self {
        Self(Some(or_flushed(x)))
    }

    fn combine(&self, other: &Self, results: impl Fn(F, F) -> Option<Vec<F>>) -> Self {
        let all = || {
            let mut all = Vec::new();
            for &a in self.0.as_ref()? {
                for &b in other.0.as_ref()? {
                    all.extend(results(a, b)?.into_iter().flat_map(or_flushed));
                }
            }
            Some(all)
        };
        Self(all())
    }

    /// An operation that is rounded as Rust's is.
    fn with(&self, other: &Self, operation: impl Fn(F, F) -> F) -> Self {
        self.combine(other, |a, b| Some(vec![operation(a, b)]))
    }

    fn over(&self, divisor: &Self) -> Self {
        let bounded = least_normal::<F>()..=f64::MIN_POSITIVE.recip();
        self.combine(divisor, |a, b| {
            let is_bounded = b == F::ZERO || !b.is_finite() || bounded.contains(&b.to_f64().abs());
            is_bounded.then(|| around(a / b, QUOTIENT_ULPS))
        })
    }

    fn root(&self) -> Self {
        self.combine(&Self::of(F::ONE), |a, _| Some(around(a.sqrt(), ROOT_ULPS)))
    }
}

/// Whether the function of `floats::exact` with this name may give `found`.
pub fn of_arithmetic<F: Float + Outcome>(
    name: &str,
    function: Function<F, F>,
    input: [F; 3],
    found: F,
) -> bool {
    let ([a, b, c], one) = (input.map(Allowed::of), Allowed::of(F::ONE));
    let (add, subtract, multiply) = (F::add, F::sub, F::mul);
    let allowed = match name {
        "divide" => a.over(&b),
        "divide_by_a_constant" => a.over(&Allowed::of(F::from_f32(3.0))),
        "recip" => one.over(&a),
        "sqrt" => a.root(),
        "rsqrt" => one.over(&a.root()),
        "assign" => (a.with(&b, add).over(&c).with(&a, subtract)).with(&b, multiply),
        "no_reordering" => a.with(&b, add).with(&c, add).with(&a, subtract),
        "sum" => a.with(&b, add).with(&c, add),
        "product" => a.with(&b, multiply).with(&c, multiply),
        "div_euclid" => {
            let step = a.with(&b, F::rem).with(&b, |rest, b| match rest < F::ZERO {
                true => b.signum(),
                false => F::ZERO,
            });
            a.over(&b).with(&step, |it, step| it.trunc() - step)
        }
        "rem_euclid" => {
            let rest = a.with(&b, F::rem);
            let lifted = rest.with(
                &b,
                |rest, b| if rest < F::ZERO { rest + b.abs() } else { rest },
            );
            // A subnormal may be negative in the comparison, and zero in the sum.
            let is_tiny = |it: &F| *it < F::ZERO && or_flushed(*it).len() > 1;
            let whole = rest.0.iter().flatten().any(is_tiny).then(|| input[1].abs());
            Allowed(lifted.0.map(|all| all.into_iter().chain(whole).collect()))
        }
        // The others round at most once.
        _ => {
            let each = |c| a.with(&b, |a, b| function(a, b, c)).0.unwrap_or_default();
            Allowed(c.0.map(|c| c.into_iter().flat_map(each).collect()))
        }
    };
    // A subnormal may count as zero in a comparison, and then be passed on as it is.
    let found = match input.iter().any(|&it| or_flushed(it).len() > 1) {
        true => or_flushed(found),
        false => vec![found],
    };
    let is_found = |&it: &F| found.iter().any(|found| found.agrees(it, 0));
    allowed.0.is_none_or(|all| all.iter().any(is_found))
}

/// Whether each cast of a float is right, but for one that is a subnormal `f32` counting as zero.
pub fn of_casts<F: Float, const N: usize>(
    _: &str,
    function: Function<F, [i64; N]>,
    [a, b, c]: [F; 3],
    found: [i64; N],
) -> bool {
    let allowed = [a, F::ZERO, -F::ZERO].map(|a| function(a, b, c));
    a != F::ZERO
        && a.to_f64().abs() < least_normal::<f32>()
        && (0..N).all(|at| allowed.iter().any(|it| it[at] == found[at]))
}

#[test]
fn a_gpu_may_flush_and_approximate_and_no_more() {
    let allows = |name, a, b, found| {
        let function: Function<f32, f32> = |a, b, _| a * b;
        of_arithmetic(name, function, [a, b, 4.0], found)
    };
    let off = |x: f32, ulps: i32| f32::from_bits(x.to_bits().wrapping_add_signed(ulps));
    let (least, third) = (f32::MIN_POSITIVE, 1.0 / 3.0);
    for sign in [1, -1] {
        assert!(allows("divide", 1.0, 3.0, off(third, 3 * sign)));
        assert!(!allows("divide", 1.0, 3.0, off(third, 4 * sign)));
        assert!(allows("sqrt", 9.0, 0.0, off(3.0, 7 * sign)));
        assert!(!allows("sqrt", 9.0, 0.0, off(3.0, 8 * sign)));
        assert!(!allows("multiply", 3.0, 3.0, off(9.0, sign)));
    }
    assert!(!allows("divide", f32::MAX, f32::MAX, 0.0) && !allows("divide", 1.0, 0.0, 0.0));
    assert!(allows("multiply", least, 0.5, 0.0) && allows("multiply", least / 2.0, 4.0, 0.0));
    assert!(allows("product", least, 0.5, 0.0) && !allows("product", least, 1.0, 0.0));
    assert!(allows("div_euclid", 3.0, 3.0, 0.0) && !allows("div_euclid", 4.0, 3.0, 0.0));

    let bits: Function<f32, [i64; 1]> = |a, _, _| [a.to_bits().into()];
    assert!(of_casts("", bits, [least / 2.0; 3], [0]) && !of_casts("", bits, [least; 3], [0]));
}
