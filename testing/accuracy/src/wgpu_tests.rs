use crate::functions;
use crate::real::Real;

fn assert_bounds<F: Real>() {
    let client = gridlane::Client::open("wgpu").unwrap();
    let mut over = Vec::new();
    for function in functions::all::<F>() {
        let worst = function.sample(&client, 20_000).unwrap();
        if worst.ulps > function.bound_on(&client) {
            over.push(format!("{} ULP: {}", worst.ulps, worst.place));
        }
    }
    assert!(over.is_empty(), "{over:#?}");
}

#[test]
fn f32_functions_keep_their_bounds() {
    assert_bounds::<f32>();
}

#[test]
fn f64_functions_keep_their_bounds() {
    assert_bounds::<f64>();
}
