use crate::functions;
use crate::real::Real;

fn assert_bounds<F: Real>() {
    let client = gridlane::Client::open("cpu").unwrap();
    for function in functions::all::<F>() {
        let worst = function.sample(&client, 20_000).unwrap();
        assert!(
            worst.ulps <= function.bound,
            "{} ULP: {}",
            worst.ulps,
            worst.place
        );

        // Where zeros, ones, infinities and NaNs give one of their own kind, they give it exactly.
        let special = |x: f64| x.is_nan() || [0.0, 1.0, f64::INFINITY].contains(&x.abs());
        let mut points = function.edges();
        points.retain(|&(x, y)| {
            special(x.widen()) || (function.arguments == 2 && special(y.widen()))
        });
        for (&(x, y), got) in points
            .iter()
            .zip(function.evaluate(&client, &points).unwrap())
        {
            let wanted = function.wanted((x, y));
            let exact = !special(wanted) || got.error(wanted) == 0.0;
            assert!(exact, "{}({x:e}, {y:e}) gave {got:e}", function.name);
        }
    }
}

#[test]
fn f32_functions_keep_their_bounds() {
    assert_bounds::<f32>();
}

#[test]
fn f64_functions_keep_their_bounds() {
    assert_bounds::<f64>();
}

fn assert_exact_cases<F: Real>() {
    let (client, all) = (
        gridlane::Client::open("cpu").unwrap(),
        functions::all::<F>(),
    );
    let check = |name, cases: &mut dyn Iterator<Item = (f64, f64, f64)>| {
        let function = all.iter().find(|function| function.name == name).unwrap();
        let (points, wanted): (Vec<_>, Vec<_>) = cases
            .map(|(x, y, wanted)| ((F::nearest(x), F::nearest(y)), wanted))
            .unzip();
        let got = function.evaluate(&client, &points).unwrap();
        assert_eq!(
            got.into_iter().map(F::widen).collect::<Vec<_>>(),
            wanted,
            "{name}"
        );
    };
    let powers = |base: f64, count: u8| {
        let values = std::iter::successors(Some(1.0), move |power| Some(power * base));
        (0..count).map(f64::from).zip(values)
    };
    let wholes = || (1..=255).map(f64::from);
    check(
        "exp2",
        &mut powers(2.0, 128).map(|(n, power)| (n, 0.0, power)),
    );
    check(
        "log2",
        &mut powers(0.5, 150).map(|(n, power)| (power, 0.0, -n)),
    );
    check(
        "log10",
        &mut powers(10.0, 11).map(|(n, power)| (power, 0.0, n)),
    );
    check(
        "powf",
        &mut powers(-10.0, 11).map(|(n, power)| (-10.0, n, power)),
    );
    check("powf", &mut wholes().map(|n| (n, 3.0, n * n * n)));
    check("powf", &mut wholes().map(|n| (n * n, 0.5, n)));
    check("cbrt", &mut wholes().map(|n| (-n * n * n, 0.0, -n)));
    check("hypot", &mut wholes().map(|n| (3.0 * n, 4.0 * n, 5.0 * n)));
    check(
        "tanh",
        &mut [44.0, 100.0, -100.0, 1e30]
            .into_iter()
            .map(|x: f64| (x, 0.0, x.signum())),
    );
}

#[test]
fn whole_number_results_are_exact() {
    assert_exact_cases::<f32>();
    assert_exact_cases::<f64>();
}

#[test]
fn bounded_functions_never_pass_one() {
    let client = gridlane::Client::open("cpu").unwrap();
    let points: Vec<_> = (-200_000..200_000)
        .map(|n| (n as f32 / 16_384.0, 0.0))
        .collect();
    for function in functions::all::<f32>() {
        if ["tanh", "erf", "sin", "cos"].contains(&function.name) {
            let results = function.evaluate(&client, &points).unwrap();
            assert!(results.iter().all(|y| y.abs() <= 1.0), "{}", function.name);
        }
    }
}
