//! Random kernels through the whole runtime. `GRIDLANE_TEST_SEEDS` says how many.

use gridlane::{Client, Error, Grid, Result};
use gridlane_conformance::{on_every_device, oracle};
use gridlane_ir::{Expr, Op};
use gridlane_random::{Case, Data};
use gridlane_runtime::launch::Launch;

on_every_device!(random_kernels_match_the_interpreter);

/// The buffers after the launch, or its fault.
fn run(client: &Client, case: &Case) -> Result<Vec<Data>> {
    let sample = case.generate();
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
    unsafe { launch.submit("random", case.seed, |_, _, _| case.generate().builder) }?;
    client.sync()?;
    buffers
        .iter()
        .zip(&sample.buffers)
        .map(|(buffer, data)| Ok(data.with_bytes(&client.read(buffer)?)))
        .collect()
}

fn random_kernels_match_the_interpreter(client: &Client) {
    let count = std::env::var("GRIDLANE_TEST_SEEDS").map_or(60, |count| count.parse().unwrap());
    let oracle = oracle(client);
    // Each device has its own approximations of the maths functions.
    let is_exact = |case: &Case| {
        let kernel = case.generate().builder.finish().unwrap();
        !kernel
            .body
            .walk()
            .any(|inst| matches!(inst.op, Op::Pure(Expr::Math(..) | Expr::Math2(..))))
    };
    for case in (1000..).map(Case::new).filter(is_exact).take(count) {
        let expected = run(&oracle, &case);
        assert!(
            matches!(expected, Ok(_) | Err(Error::Fault(_))),
            "seed {case}: {expected:?}"
        );
        assert_eq!(
            gridlane_random::compare(&expected, &run(client, &case)),
            Ok(()),
            "seed {case}"
        );
    }
}
