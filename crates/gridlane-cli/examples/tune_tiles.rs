//! Tunes the tile of a matrix product, and writes a trace that <https://ui.perfetto.dev> opens:
//! `cargo run --release --example tune_tiles [FILE.json]`. A second run compiles and tunes nothing.

use gridlane::prelude::*;
use gridlane::{Error, Result, Settings, Tuner, bucket};

const SIZE: usize = 512;
pub(crate) const TILES: [usize; 4] = [4, 8, 16, 32];

/// `c = a b` for square matrices whose side `n` is a multiple of `tile`.
#[kernel]
pub(crate) fn matmul(a: &[f32], b: &[f32], c: &mut [f32], n: usize, #[comptime] tile: usize) {
    let mut left = Shared::<f32>::new(tile * tile);
    let mut right = Shared::<f32>::new(tile * tile);
    let (x, y) = (UNIT_POS_X, UNIT_POS_Y);
    let (column, row) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    let mut sum = 0.0f32;
    for step in 0..n / tile {
        left[y * tile + x] = a[row * n + step * tile + x];
        right[y * tile + x] = b[(step * tile + y) * n + column];
        sync_cube();
        for k in 0..tile {
            sum += left[y * tile + k] * right[k * tile + x];
        }
        sync_cube();
    }
    c[row * n + column] = sum;
}

/// Queues the product, and gives the tile that it uses.
fn multiply(client: &Client, [a, b]: [&Buffer<f32>; 2], c: &mut Buffer<f32>) -> Result<usize> {
    let n = c.len().isqrt();
    let tuner = Tuner::new("tiled matmul", &TILES).with_check(c, |x, y| (x - y).abs() <= 1e-3);
    tuner.run(client, bucket(n), |&tile| {
        if !n.is_multiple_of(tile) {
            return Err(Error::Invalid(format!("{tile} does not divide {n}")));
        }
        let grid = Grid::new((n / tile, n / tile), (tile, tile));
        matmul::launch(client, grid, a, b, c, n, tile)?;
        Ok(tile)
    })
}

/// Multiplies two matrices twice, checks the product and reports.
pub(crate) fn run(client: &Client, size: usize) -> Result<()> {
    let matrix = |modulus| Vec::from_iter((0..size * size).map(|i| (i % modulus) as f32));
    let (left, right) = (matrix(7), matrix(5));
    let (a, b) = (client.create(&left)?, client.create(&right)?);
    let mut c = client.empty(size * size)?;

    let (tile, first) = client.profile_kernels(|| multiply(client, [&a, &b], &mut c))?;
    let (_, steady) = client.profile(|| multiply(client, [&a, &b], &mut c))?;

    let product = client.read(&c)?;
    for row in 0..size {
        let diagonal = (0..size).map(|k| left[row * size + k] * right[k * size + row]);
        assert_eq!(product[row * size + row], diagonal.sum::<f32>());
    }
    let stats = client.cache_stats();
    println!("The first call:\n{first}\n");
    println!("Tiles of {tile} win, and take {:.2?}.", steady.duration);
    println!(
        "Compiled {} kernels and tuned {} keys.",
        stats.kernels_compiled, stats.keys_tuned
    );
    Ok(())
}

fn main() -> Result<()> {
    let trace = std::env::args_os().nth(1);
    let trace = trace.unwrap_or_else(|| "tune_tiles.json".into());
    let client = Client::open_with(&Settings::from_env()?.with_profile(&trace))?;
    run(&client, SIZE)?;
    println!("The trace is in {}.", trace.display());
    Ok(())
}
