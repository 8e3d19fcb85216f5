//! Twelve further kernels, which keep the compiler from being tuned for the suite alone.

pub(super) mod kernels;
mod reference;

use gridlane::Grid;

use super::reference::{bytes, exact, matmul, near, normal};
use super::{Case, Sizes, Stopwatch, Times};
use crate::output::Failure;
use reference::below;

pub(super) fn run(case: Case, watch: &Stopwatch, sizes: &Sizes) -> Result<Times, Failure> {
    let (client, n, side) = (watch.client, sizes.elements / 4, sizes.field_side);
    let floats = |len| client.create(vec![0.0f32; len]);
    let counts = |len| client.create(vec![0u32; len]);
    match case {
        Case::Scan => {
            let x = bytes(n, 1);
            let (wanted, x) = (reference::running_sums(&x, 256, true), client.create(x)?);
            watch.time(counts(n)?, wanted, exact, |y| {
                launch!(watch, scan, case.grid(n, 1), &x, y)
            })
        }
        Case::Blelloch => {
            let x = bytes(n, 1);
            let (wanted, x) = (reference::running_sums(&x, 512, false), client.create(x)?);
            watch.time(counts(n)?, wanted, exact, |y| {
                launch!(watch, blelloch, case.grid(n / 2, 1), &x, y)
            })
        }
        Case::Sort => {
            let (n, x) = (n / 8, normal(n / 8, 1));
            let (wanted, x) = (reference::sort(&x), client.create(x)?);
            watch.time(floats(n)?, wanted, exact, |y| {
                launch!(watch, sort, case.grid(n, 1), &x, y)
            })
        }
        Case::Sparse => {
            let rows = (n / 32).max(256);
            let lengths = below(17, rows + 1, 1, |len| len as u32 + 8);
            let starts = reference::running_sums(&lengths, rows + 1, false);
            let entries = starts[rows] as usize;
            let columns = below(rows, entries, 2, |column| column as u32);
            let (values, x) = (normal(entries, 3), normal(rows, 4));
            let wanted = reference::sparse(&starts, &columns, &values, &x);
            let (starts, columns) = (client.create(starts)?, client.create(columns)?);
            let (values, x) = (client.create(values)?, client.create(x)?);
            let grid = case.grid(rows, 1);
            watch.time(floats(rows)?, wanted, near, |y| {
                launch!(watch, sparse, grid, &starts, &columns, &values, &x, y)
            })
        }
        Case::Convolve => {
            let n = sizes.picture_side;
            let (u, weights) = (normal(n * n, 1), normal(25, 2));
            let wanted = reference::convolve(&u, &weights, n);
            let (u, weights) = (client.create(u)?, client.create(weights)?);
            let grid = case.grid(n, n);
            watch.time(floats(n * n)?, wanted, near, |v| {
                launch!(watch, convolve, grid, &u, &weights, v, n as i32, 2)
            })
        }
        Case::Dot => {
            let (x, y, cubes) = (normal(n, 1), normal(n, 2), (n / 1024).min(64));
            let wanted = reference::dot(&x, &y, cubes);
            let (x, y) = (client.create(x)?, client.create(y)?);
            watch.time(floats(cubes)?, wanted, near, |partial| {
                launch!(watch, dot, Grid::new(cubes, 256), &x, &y, partial)
            })
        }
        Case::Product => {
            let n = sizes.matrix_side;
            let (a, b) = (normal(n * n, 1), normal(n * n, 2));
            let wanted = matmul(&a, &b, n);
            let (a, b) = (client.create(a)?, client.create(b)?);
            watch.time(floats(n * n)?, wanted, near, |c| {
                launch!(watch, product, case.grid(n, n), &a, &b, c, n)
            })
        }
        Case::Gemv => {
            let rows = sizes.bodies;
            let (a, x) = (normal(n, 1), normal(n / rows, 2));
            let wanted = reference::gemv(&a, &x);
            let (a, x) = (client.create(a)?, client.create(x)?);
            watch.time(floats(rows)?, wanted, near, |y| {
                launch!(watch, gemv, case.grid(rows, 1), &a, &x, y)
            })
        }
        Case::Life => {
            let cells = below(2, side * side, 1, |cell| cell as u8);
            let (wanted, cells) = (reference::life(&cells, side), client.create(cells)?);
            let next = client.create(vec![0u8; side * side])?;
            watch.time(next, wanted, exact, |next| {
                launch!(watch, life, case.grid(side * side, 1), &cells, next, side)
            })
        }
        Case::Options => {
            let [s, k, t] = [1, 2, 3].map(|seed| below(900, n, seed, |x| 1.0 + x as f32 / 100.0));
            let wanted = reference::options(&s, &k, &t);
            let (s, k, t) = (client.create(s)?, client.create(k)?, client.create(t)?);
            watch.time(floats(n)?, wanted, near, |call| {
                launch!(watch, options, case.grid(n, 1), &s, &k, &t, call)
            })
        }
        Case::Gray => {
            let rgb = below(256, 3 * n, 1, |byte| byte as u8);
            let (wanted, rgb) = (reference::gray(&rgb), client.create(rgb)?);
            watch.time(client.create(vec![0u8; n])?, wanted, exact, |out| {
                launch!(watch, gray, case.grid(n, 1), &rgb, out)
            })
        }
        _ => {
            let (n, dims) = ((n / 64).max(256), 8);
            let points = below(100, n * dims, 1, |x| x as f32);
            let centres = below(100, 32 * dims, 2, |x| x as f32);
            let wanted = reference::nearest(&points, &centres, dims);
            let (points, centres) = (client.create(points)?, client.create(centres)?);
            let grid = case.grid(n, 1);
            watch.time(counts(n)?, wanted, exact, |labels| {
                launch!(watch, nearest, grid, &points, &centres, labels, dims)
            })
        }
    }
}
