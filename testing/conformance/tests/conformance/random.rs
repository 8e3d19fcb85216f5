//! Random kernels through the whole runtime. `GRIDLANE_TEST_SEEDS` says how many, and
//! `GRIDLANE_TEST_FIRST_CASE` where to start.

use gridlane::{Client, Error, Grid, Result};
use gridlane_conformance::{has_loose_floats, on_every_device, oracle};
use gridlane_fuzz::{Case, Data, bears_loose_floats, shrink};
use gridlane_ir::{Expr, Op};
use gridlane_runtime::launch::Launch;

on_every_device!(random_kernels_match_the_interpreter);

/// The buffers after the launch, or its fault.
fn run(client: &Client, case: &Case, is_loose: bool) -> Result<Vec<Data>> {
    let mut sample = case.generate();
    if is_loose {
        sample = sample.without_subnormals();
    }
    let options = sample.builder.options();
    let [cubes, units] =
        [sample.cube_count, options.cube_dim].map(|[x, y, z]| (x as usize, y as usize, z as usize));
    let buffers = sample
        .buffers
        .iter()
        .map(|data| client.create(data.to_bytes()))
        .collect::<Result<Vec<_>>>()?;
    let mut launch = Launch::new(client, Grid::new(cubes, units), options.checked);
    for (buffer, data) in buffers.iter().zip(&sample.buffers) {
        if data.writable {
            launch.buffer_mut(buffer)
        } else {
            launch.buffer(buffer)
        };
    }
    for &bits in &sample.scalars {
        launch.scalar(bits);
    }
    // SAFETY: the seed decides the kernel, which checks every access, or has no fault if it is unchecked. Whole buffers
    // are aligned for any type.
    unsafe {
        launch.submit("random", case.to_string(), |_, _, _| {
            case.generate().builder
        })
    }?;
    client.sync()?;
    buffers
        .iter()
        .zip(&sample.buffers)
        .map(|(buffer, data)| Ok(data.with_bytes(&client.read(buffer)?)))
        .collect()
}

fn random_kernels_match_the_interpreter(client: &Client) {
    let usual = if cfg!(target_family = "wasm") {
        200
    } else {
        40
    };
    let count = std::env::var("GRIDLANE_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap());
    let (oracle, is_loose) = (oracle(client), has_loose_floats(client));
    // Each device has its own approximations of the maths functions.
    let is_exact = |case: &Case| {
        let kernel = case.generate().builder.finish().unwrap();
        !kernel
            .body
            .walk()
            .any(|inst| matches!(inst.op, Op::Pure(Expr::Math(..) | Expr::Math2(..))))
            && (!is_loose || bears_loose_floats(case, client.properties().plane_dim))
    };
    let difference = |case: &Case| {
        let (expected, outcome) = (run(&oracle, case, is_loose), run(client, case, is_loose));
        assert!(
            matches!(expected, Ok(_) | Err(Error::Fault(_))),
            "seed {case}: {expected:?}"
        );
        (!is_beyond_wgpu(client, &outcome)).then(|| gridlane_fuzz::compare(&expected, &outcome))
    };
    let first = std::env::var("GRIDLANE_TEST_FIRST_CASE");
    let first = first.map_or(Case::new(1000), |case| case.parse().unwrap());
    let rest = (first.seed + 1..).map(Case::new);
    let cases = [first]
        .into_iter()
        .chain(rest)
        .filter(is_exact)
        .take(3 * count);
    let (mut compared, mut failures) = (0, Vec::new());
    for (case, verdict) in cases
        .filter_map(|case| Some((case.clone(), difference(&case)?)))
        .take(count)
    {
        compared += 1;
        if verdict.is_err() {
            let small = shrink(case, |case| matches!(difference(case), Some(Err(_))));
            let kernel = small.generate().builder.finish().unwrap();
            failures.push(format!("case {small}: {:?}\n{kernel}", difference(&small)));
        }
    }
    assert!(
        failures.is_empty(),
        "{}",
        failures.join(
            "
"
        )
    );
    assert_eq!(compared, count);
}

/// Whether a wgpu device said that it lacks a feature for the kernel, or room for its cubes.
fn is_beyond_wgpu(client: &Client, outcome: &Result<Vec<Data>>) -> bool {
    match outcome {
        Err(Error::Unsupported { reason, .. }) => reason.contains("lacks wgpu's"),
        Err(Error::CubeSize { .. }) => client.properties().id.starts_with("wgpu"),
        _ => false,
    }
}
