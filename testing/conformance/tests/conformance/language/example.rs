//! The program that introduces Gridlane, as printed and made generic.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use generic::sum_squares;

#[path = "../../../../../crates/gridlane/tests/language/sum_squares.rs"]
mod generic;

#[rustfmt::skip]
mod printed {
use gridlane::prelude::*;

#[device] // a helper: callable from kernels and, where it uses no built-in, from plain Rust
fn square<F: Float>(x: F) -> F { x * x }

#[kernel]
fn sum_squares(x: &[f32], partial: &mut [f32], #[comptime] width: usize) {
    let mut tile = Shared::<f32>::new(width);
    tile[UNIT_POS] = if ABSOLUTE_POS < x.len() { square(x[ABSOLUTE_POS]) } else { 0.0 };
    sync_cube();
    let mut step = width / 2;
    while step > 0 {
        if UNIT_POS < step { tile[UNIT_POS] += tile[UNIT_POS + step]; }
        sync_cube();
        step /= 2;
    }
    if UNIT_POS == 0 { partial[CUBE_POS] = tile[0]; }
}

fn main() -> gridlane::Result<()> {
    let client = Client::open_default()?; // or Client::open("cpu"), "wgpu:1", "cuda:0", "interpreter"
    let x = client.create(&[1.0f32; 1000])?; // Buffer<f32>
    let mut partial = client.empty::<f32>(4)?;
    sum_squares::launch(&client, Grid::new(4, 256), &x, &mut partial, 256)?;
    assert_eq!(client.read(&partial)?, [256.0, 256.0, 256.0, 232.0]);
    Ok(())
}

#[test]
fn runs_on_the_default_device() -> gridlane::Result<()> {
    assert_eq!(square(3.0f32), 9.0);
    main()
}

gridlane_conformance::on_every_device!(sums_each_cube);

fn sums_each_cube(client: &Client) -> gridlane::Result<()> {
    let (x, mut partial) = (client.create(&[2.0f32; 1000])?, client.empty(4)?);
    sum_squares::launch(client, Grid::new(4, 256), &x, &mut partial, 256)?;
    assert_eq!(client.read(&partial)?, [1024.0, 1024.0, 1024.0, 928.0]);
    Ok(())
}
}

on_every_device!(it_works_for_every_float, it_works_unchecked);

fn sums<F: Float>(client: &Client) -> Result<Vec<f32>> {
    let (x, mut partial) = (client.create(&[F::from_f32(0.5); 1000])?, client.empty(4)?);
    sum_squares::launch(client, Grid::new(4, 256), &x, &mut partial, 256)?;
    Ok(client.read(&partial)?.into_iter().map(F::to_f32).collect())
}

fn it_works_for_every_float(client: &Client) -> Result<()> {
    for sums in [sums::<f32>, sums::<f64>, sums::<f16>, sums::<bf16>] {
        assert_eq!(sums(client)?, [64.0, 64.0, 64.0, 58.0]);
    }
    Ok(())
}

fn it_works_unchecked(client: &Client) -> Result<()> {
    let (x, mut partial) = (client.create(&[3.0f32; 100])?, client.empty(2)?);
    // SAFETY: the tile is as wide as the cube, and there is a sum for each cube.
    unsafe { sum_squares::launch_unchecked(client, Grid::new(2, 64), &x, &mut partial, 64)? };
    assert_eq!(client.read(&partial)?, [576.0, 324.0]);
    Ok(())
}
