//! The benchmark suite: ten kernels, with their sizes, inputs and checks.

/// Launches a kernel with or without its checks.
macro_rules! launch {
    ($watch:expr, $kernel:ident, $($argument:expr),*) => {
        if $watch.checked {
            kernels::$kernel::launch($watch.client, $($argument),*)
        } else {
            // SAFETY: each grid is made from the lengths of its buffers, which are whole numbers of
            // cubes. The tests run these same launches with their checks.
            unsafe { kernels::$kernel::launch_unchecked($watch.client, $($argument),*) }
        }
    };
}

/// The same for one of the ten, which may also run as WGSL.
macro_rules! launch_either {
    ($watch:expr, $kernel:ident, $grid:expr, $($argument:expr),*) => {
        if $watch.is_wgsl {
            let (shader, mut bindings) = ($watch.shader(stringify!($kernel))?, 0..);
            let launch = shader.launch($watch.client, $grid.cubes().unwrap_or_default());
            $(let launch = wgsl::Argument::bind($argument, launch, bindings.next().unwrap_or(0));)*
            launch.submit()
        } else {
            launch!($watch, $kernel, $grid, $($argument),*)
        }
    };
}

mod kernels;
mod more;
mod reference;
mod sizes;
mod stopwatch;
mod wgsl;

use gridlane::prelude::*;
use gridlane_ir::{Kernel, Options};

use crate::output::Failure;
use reference::{exact, near, normal, same_picture};
pub use sizes::Sizes;
pub use stopwatch::{Stopwatch, Times};

/// One kernel of the suite, or one of the further ones that follow them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Case {
    Saxpy,
    Gelu,
    Reduce,
    Matmul,
    Mandelbrot,
    Stencil,
    Histogram,
    Softmax,
    Nbody,
    Transpose,
    Scan,
    Blelloch,
    Sort,
    Sparse,
    Convolve,
    Dot,
    Product,
    Gemv,
    Life,
    Options,
    Gray,
    Nearest,
}

impl Case {
    pub const fn is_in_suite(self) -> bool {
        self as u8 <= Self::Transpose as u8
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn cube_dim(self) -> [u32; 3] {
        match self {
            Self::Matmul | Self::Mandelbrot | Self::Stencil | Self::Transpose => [16, 16, 1],
            Self::Convolve | Self::Product => [16, 16, 1],
            _ => [256, 1, 1],
        }
    }

    /// The grid of `x` by `y` units.
    fn grid(self, x: usize, y: usize) -> Grid {
        let [width, height, _] = self.cube_dim().map(|units| units as usize);
        Grid::new((x / width, y / height), (width, height))
    }

    /// The kernel's IR, made with no device.
    pub fn trace(self, checked: bool, fuse: bool) -> gridlane::Result<Kernel> {
        let cube_dim = self.cube_dim();
        let trace = match self {
            Self::Saxpy => kernels::saxpy::trace,
            Self::Gelu => kernels::gelu::trace,
            Self::Reduce => kernels::reduce::trace,
            Self::Matmul => kernels::matmul::trace,
            Self::Mandelbrot => kernels::mandelbrot::trace,
            Self::Stencil => kernels::stencil::trace,
            Self::Histogram => kernels::histogram::trace,
            Self::Softmax => kernels::softmax::trace,
            Self::Nbody => kernels::nbody::trace,
            Self::Transpose => kernels::transpose::trace,
            Self::Scan => more::kernels::scan::trace,
            Self::Blelloch => more::kernels::blelloch::trace,
            Self::Sort => more::kernels::sort::trace,
            Self::Sparse => more::kernels::sparse::trace,
            Self::Convolve => more::kernels::convolve::trace,
            Self::Dot => more::kernels::dot::trace,
            Self::Product => more::kernels::product::trace,
            Self::Gemv => more::kernels::gemv::trace,
            Self::Life => more::kernels::life::trace,
            Self::Options => more::kernels::options::trace,
            Self::Gray => more::kernels::gray::trace,
            Self::Nearest => more::kernels::nearest::trace,
        };
        trace(Options {
            cube_dim,
            checked,
            fuse,
        })
    }

    /// Times the kernel, and checks the whole result of its first launch.
    pub fn run(self, watch: &Stopwatch, sizes: &Sizes) -> Result<Times, Failure> {
        let client = watch.client;
        // Outputs are uploaded like inputs, so that no first launch pays for untouched pages.
        let floats = |len| client.create(vec![0.0f32; len]);
        let counts = |len| client.create(vec![0u32; len]);
        match self {
            Self::Saxpy => {
                let n = sizes.elements;
                let (x, y) = (normal(n, 1), normal(n, 2));
                let (wanted, x) = (reference::saxpy(2.0, &x, &y), client.create(x)?);
                watch.time(client.create(y)?, wanted, near, |y| {
                    launch_either!(watch, saxpy, self.grid(n, 1), 2.0, &x, y)
                })
            }
            Self::Gelu => {
                let (n, x) = (sizes.elements, normal(sizes.elements, 1));
                let (wanted, x) = (reference::gelu(&x), client.create(x)?);
                watch.time(floats(n)?, wanted, near, |y| {
                    launch_either!(watch, gelu, self.grid(n, 1), &x, y)
                })
            }
            Self::Reduce => {
                let (n, x) = (sizes.elements, normal(sizes.elements, 1));
                let (wanted, x) = (reference::reduce(&x), client.create(x)?);
                watch.time(floats(n / 256)?, wanted, near, |partial| {
                    launch_either!(watch, reduce, self.grid(n, 1), &x, partial)
                })
            }
            Self::Matmul => {
                let n = sizes.matrix_side;
                let (a, b) = (normal(n * n, 1), normal(n * n, 2));
                let wanted = reference::matmul(&a, &b, n);
                let (a, b) = (client.create(a)?, client.create(b)?);
                watch.time(floats(n * n)?, wanted, near, |c| {
                    launch_either!(watch, matmul, self.grid(n, n), &a, &b, c, n)
                })
            }
            Self::Mandelbrot => {
                let n = sizes.picture_side;
                watch.time(
                    counts(n * n)?,
                    reference::mandelbrot(n),
                    same_picture,
                    |out| launch_either!(watch, mandelbrot, self.grid(n, n), out, n),
                )
            }
            Self::Stencil => {
                let (n, u) = (sizes.field_side, normal(sizes.field_side.pow(2), 1));
                let (wanted, u) = (reference::stencil(&u, n), client.create(u)?);
                watch.time(floats(n * n)?, wanted, near, |v| {
                    launch_either!(watch, stencil, self.grid(n, n), &u, v, n)
                })
            }
            Self::Histogram => {
                let (n, x) = (sizes.elements, reference::bytes(sizes.elements, 1));
                let (wanted, x) = (reference::histogram(&x), client.create(x)?);
                watch.time(counts(256)?, wanted, exact, |bins| {
                    launch_either!(watch, histogram, self.grid(n / 16, 1), &x, bins)
                })
            }
            Self::Softmax => {
                let (rows, cols) = (sizes.rows, 1024);
                let x = normal(rows * cols, 1);
                let (wanted, x) = (reference::softmax(&x, cols), client.create(x)?);
                watch.time(floats(rows * cols)?, wanted, near, |y| {
                    launch_either!(watch, softmax, self.grid(rows * 256, 1), &x, y, cols)
                })
            }
            Self::Nbody => {
                let (n, p) = (sizes.bodies, normal(3 * sizes.bodies, 1));
                let (wanted, p) = (reference::nbody(&p, n), client.create(p)?);
                watch.time(floats(3 * n)?, wanted, near, |acc| {
                    launch_either!(watch, nbody, self.grid(n, 1), &p, acc, n)
                })
            }
            Self::Transpose => {
                let (n, x) = (sizes.field_side, normal(sizes.field_side.pow(2), 1));
                let (wanted, x) = (reference::transpose(&x, n), client.create(x)?);
                watch.time(floats(n * n)?, wanted, exact, |y| {
                    launch_either!(watch, transpose, self.grid(n, n), &x, y, n)
                })
            }
            _ => more::run(self, watch, sizes),
        }
    }
}

/// Microseconds a launch, in a long chain of dependent launches of one 32-unit cube with one wait.
pub fn launch_cost(watch: &Stopwatch, sizes: &Sizes) -> Result<f64, Failure> {
    let counters = watch.client.create(vec![0u32; 32])?;
    let times = watch.time(counters, vec![sizes.launches; 32], exact, |counters| {
        (0..sizes.launches).try_for_each(|_| launch!(watch, bump, Grid::new(1, 32), counters))
    })?;
    Ok(times.median * 1e3 / f64::from(sizes.launches))
}
