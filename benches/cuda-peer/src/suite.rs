//! Times the plain kernels as `gridlane bench` times ours: same sizes, inputs and checks.

use std::time::Instant;

use serde_json::{Map, Value, json};

use crate::Outcome;
use crate::gpu::Gpu;
use crate::reference::{self, Verdict, exact, near, normal, same_picture};
use crate::sizes::Sizes;

const RUNS: usize = 15;

/// One kernel, whose arguments are its inputs, its output and its scalars, in that order.
struct Case<'a, T> {
    name: &'static str,
    /// The threads on each axis of the grid, and of a block.
    shape: ([usize; 2], [u32; 2]),
    inputs: &'a [&'a [T]],
    output: Vec<T>,
    scalars: &'a [u64],
    wanted: Vec<T>,
    compare: fn(&[T], &[T]) -> Verdict,
    launches: u32,
}

impl<T: bytemuck::Pod> Case<'_, T> {
    /// The least and the median milliseconds.
    fn time(mut self, gpu: &Gpu) -> Outcome<(f64, f64)> {
        let output = gpu.upload(&self.output)?;
        let inputs = self.inputs.iter().map(|input| gpu.upload(input));
        let mut arguments = inputs.collect::<Outcome<Vec<_>>>()?;
        arguments.push(output);
        arguments.extend(self.scalars);
        let launch = gpu.prepare(self.name, self.shape.0, self.shape.1, arguments)?;
        let once = || {
            let start = Instant::now();
            // SAFETY: each case below makes its grid from the lengths of its buffers.
            unsafe { gpu.run(&launch, self.launches) }.map(|()| start.elapsed().as_secs_f64() * 1e3)
        };
        once()?;
        // SAFETY: the output was uploaded from there, and `run` has waited.
        unsafe { gpu.download(output, &mut self.output) }?;
        (self.compare)(&self.output, &self.wanted)
            .map_err(|reason| format!("{}: wrong result: {reason}", self.name))?;
        let mut times = (0..RUNS).map(|_| once()).collect::<Outcome<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        Ok((times[0], times[RUNS / 2]))
    }
}

/// The times, in the form of `gridlane bench --json`.
pub fn run(gpu: &Gpu, sizes: &Sizes) -> Outcome<Value> {
    let mut kernels = Map::new();
    macro_rules! time {
        ($name:ident, $shape:expr, $inputs:expr, $output:expr, $scalars:expr, $wanted:expr, $compare:expr) => {
            let case = Case {
                name: stringify!($name),
                shape: $shape,
                inputs: &$inputs,
                output: $output,
                scalars: &$scalars,
                wanted: $wanted,
                compare: $compare,
                launches: 1,
            };
            let (min, median) = case.time(gpu)?;
            kernels.insert(stringify!($name).into(), json!({"min": min, "median": median}));
        };
    }
    let row = |threads| ([threads, 1], [256, 1]);
    let square = |side| ([side, side], [16, 16]);
    let zeros = |len| vec![0.0f32; len];

    let n = sizes.elements;
    let (x, y, two) = (normal(n, 1), normal(n, 2), 2f32.to_bits().into());
    time!(
        saxpy,
        row(n),
        [&x],
        y.clone(),
        [two],
        reference::saxpy(2.0, &x, &y),
        near
    );
    time!(gelu, row(n), [&x], zeros(n), [], reference::gelu(&x), near);
    time!(
        reduce,
        row(n),
        [&x],
        zeros(n / 256),
        [],
        reference::reduce(&x),
        near
    );

    let n = sizes.matrix_side;
    let (a, b) = (normal(n * n, 1), normal(n * n, 2));
    time!(
        matmul,
        square(n),
        [&a, &b],
        zeros(n * n),
        [n as u64],
        reference::matmul(&a, &b, n),
        near
    );

    let n = sizes.picture_side;
    time!(
        mandelbrot,
        square(n),
        [],
        vec![0; n * n],
        [n as u64],
        reference::mandelbrot(n),
        same_picture
    );

    let side = sizes.field_side;
    let field = normal(side * side, 1);
    time!(
        stencil,
        square(side),
        [&field],
        zeros(field.len()),
        [side as u64],
        reference::stencil(&field, side),
        near
    );

    let x = reference::bytes(sizes.elements, 1);
    time!(
        histogram,
        row(x.len() / 16),
        [&x],
        vec![0; 256],
        [],
        reference::histogram(&x),
        exact
    );

    let x = normal(sizes.rows * 1024, 1);
    time!(
        softmax,
        row(sizes.rows * 256),
        [&x],
        zeros(x.len()),
        [1024],
        reference::softmax(&x, 1024),
        near
    );

    let (n, p) = (sizes.bodies, normal(3 * sizes.bodies, 1));
    time!(
        nbody,
        row(n),
        [&p],
        zeros(3 * n),
        [n as u64],
        reference::nbody(&p, n),
        near
    );
    time!(
        transpose,
        square(side),
        [&field],
        zeros(field.len()),
        [side as u64],
        reference::transpose(&field, side),
        exact
    );

    let chain = Case {
        name: "bump",
        shape: ([32, 1], [32, 1]),
        inputs: &[],
        output: vec![0; 32],
        scalars: &[],
        wanted: vec![sizes.launches; 32],
        compare: exact,
        launches: sizes.launches,
    };
    let launch_us = chain.time(gpu)?.1 * 1e3 / f64::from(sizes.launches);
    Ok(json!({"kernels": kernels, "launch_us": launch_us}))
}
