//! The suite's launches, for either side.

use gridlane::{Client, Grid};

use crate::cube::{self, Cube};
use crate::reference::{self, exact, near, normal, same_picture};
use crate::{Outcome, SIZES, cube_kernels, kernels};

pub const KERNELS: [&str; 10] = [
    "saxpy",
    "gelu",
    "reduce",
    "matmul",
    "mandelbrot",
    "stencil",
    "histogram",
    "softmax",
    "nbody",
    "transpose",
];

#[derive(Clone, Copy)]
pub enum Side<'a> {
    Gridlane(&'a Client),
    CubeCl(&'a Cube),
}

/// Launches, and waits.
pub type Run<'a> = Box<dyn FnMut() -> Outcome + 'a>;

/// Runs one of [`KERNELS`], or else the chain of launches, and checks its whole result.
pub fn prepare<'a>(name: &str, side: Side<'a>) -> Outcome<Run<'a>> {
    /// A kernel takes the scalar in brackets, the inputs, the output and the scalar that follows.
    macro_rules! prepare {
        ($kernel:ident([$($before:expr)?] $($input:ident)* => $start:expr $(, $after:expr)?)
         on $cubes:expr, $units:expr $(, $count:ident times)?; $agree:ident to $wanted:expr) => {{
            let (wanted, start, cubes, units) = ($wanted, $start, $cubes, $units);
            let launches = 1 $(* $count)?;
            let (run, found): (Run, _) = match side {
                Side::Gridlane(client) => {
                    $(let $input = client.create(&$input[..])?;)*
                    let mut output = client.create(&start[..])?;
                    let kept = output.clone();
                    let mut run = move || -> Outcome {
                        for _ in 0..launches {
                            let grid = Grid::new((cubes[0], cubes[1]), (units[0], units[1]));
                            kernels::$kernel::launch(
                                client, grid, $($before,)? $(&$input,)* &mut output $(, $after)?
                            )?;
                        }
                        Ok(client.sync()?)
                    };
                    run()?;
                    (Box::new(run), client.read(&kept)?)
                }
                Side::CubeCl(cube) => {
                    $(let $input = cube.create(&$input);)*
                    let output = cube.create(&start);
                    let kept = output.clone();
                    let run = move || {
                        for _ in 0..launches {
                            let (count, dim) = cube::grid(cubes, units);
                            cube_kernels::$kernel::launch(
                                &cube.client, count, dim,
                                $($before,)? $($input.arg(),)* output.arg() $(, $after)?
                            );
                        }
                        cube.sync()
                    };
                    run()?;
                    (Box::new(run), cube.read(&kept)?)
                }
            };
            $agree(&found, &wanted).map_err(|why| format!("{name} is wrong: {why}"))?;
            Ok(run)
        }};
    }
    let (floats, counts) = (|len| vec![0.0f32; len], |len| vec![0u32; len]);
    let (row, tile) = ([256, 1], [16, 16]);
    match name {
        "saxpy" => {
            let n = SIZES.elements;
            let (x, y) = (normal(n, 1), normal(n, 2));
            prepare!(saxpy([2.0] x => y) on [n / 256, 1], row; near to reference::saxpy(2.0, &x, &y))
        }
        "gelu" => {
            let (n, x) = (SIZES.elements, normal(SIZES.elements, 1));
            prepare!(gelu([] x => floats(n)) on [n / 256, 1], row; near to reference::gelu(&x))
        }
        "reduce" => {
            let (n, x) = (SIZES.elements / 256, normal(SIZES.elements, 1));
            prepare!(reduce([] x => floats(n)) on [n, 1], row; near to reference::reduce(&x))
        }
        "matmul" => {
            let n = SIZES.matrix_side;
            let (a, b) = (normal(n * n, 1), normal(n * n, 2));
            let wanted = reference::matmul(&a, &b, n);
            prepare!(matmul([] a b => floats(n * n), n) on [n / 16; 2], tile; near to wanted)
        }
        "mandelbrot" => {
            let n = SIZES.picture_side;
            let wanted = reference::mandelbrot(n);
            prepare!(mandelbrot([] => counts(n * n), n) on [n / 16; 2], tile; same_picture to wanted)
        }
        "stencil" => {
            let (n, u) = (SIZES.field_side, normal(SIZES.field_side.pow(2), 1));
            let wanted = reference::stencil(&u, n);
            prepare!(stencil([] u => floats(n * n), n) on [n / 16; 2], tile; near to wanted)
        }
        "histogram" => {
            let (n, x) = (SIZES.elements, reference::bytes(SIZES.elements, 1));
            let wanted = reference::histogram(&x);
            prepare!(histogram([] x => counts(256)) on [n / 4096, 1], row; exact to wanted)
        }
        "softmax" => {
            let (rows, cols) = (SIZES.rows, 1024);
            let x = normal(rows * cols, 1);
            let wanted = reference::softmax(&x, cols);
            prepare!(softmax([] x => floats(rows * cols), cols) on [rows, 1], row; near to wanted)
        }
        "nbody" => {
            let (n, p) = (SIZES.bodies, normal(3 * SIZES.bodies, 1));
            let wanted = reference::nbody(&p, n);
            prepare!(nbody([] p => floats(3 * n), n) on [n / 256, 1], row; near to wanted)
        }
        "transpose" => {
            let (n, x) = (SIZES.field_side, normal(SIZES.field_side.pow(2), 1));
            let wanted = reference::transpose(&x, n);
            prepare!(transpose([] x => floats(n * n), n) on [n / 16; 2], tile; exact to wanted)
        }
        _ => {
            let n = SIZES.launches;
            prepare!(bump([] => counts(32)) on [1, 1], [32, 1], n times; exact to vec![n; 32])
        }
    }
}
