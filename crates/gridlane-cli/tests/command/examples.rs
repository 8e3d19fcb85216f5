//! The examples' kernels at small sizes, on the CPU and under the sanitizer.

#![allow(dead_code, reason = "no example's `main` is called")]

#[path = "../../examples/large_kernels.rs"]
mod large_kernels;
#[path = "../../examples/mandelbrot.rs"]
mod mandelbrot;
#[path = "../../examples/overheads.rs"]
mod overheads;
#[path = "../../examples/tune_tiles.rs"]
mod tune_tiles;

use gridlane::{Client, Grid, Result, Settings};

/// The results of `work` on the CPU and under the sanitizer.
fn on_both<T>(work: impl Fn(&Client) -> Result<T>) -> [T; 2] {
    [false, true].map(|sanitize| {
        let settings = Settings::from_env()
            .unwrap()
            .with_device("cpu")
            .without_cache();
        let client = Client::open_with(&settings.with_sanitize(sanitize).with_fuse(false)).unwrap();
        assert_eq!(client.properties().id == "cpu", !sanitize);
        let result = work(&client).unwrap();
        client.sync().unwrap();
        result
    })
}

#[test]
fn mandelbrot_is_the_same_on_the_cpu_and_under_the_sanitizer() {
    let (width, height) = (13, 9);
    let [cpu, sanitized] = on_both(|client| {
        let (grid, mut pixels) = (Grid::cover((width, height)), client.empty(width * height)?);
        mandelbrot::render::launch(client, grid, &mut pixels, width, height)?;
        client.read(&pixels.cast::<u8>()?)
    });
    // The corner is outside the set, and the middle is inside.
    assert!(cpu[..3] != [0; 3] && cpu[4 * (4 * width + 8)..][..3] == [0; 3]);
    // The maths functions may differ in their last bits.
    assert!(cpu.iter().zip(&sanitized).all(|(a, b)| a.abs_diff(*b) <= 1));
}

#[test]
fn every_tile_multiplies_on_the_cpu_and_under_the_sanitizer() {
    on_both(|client| {
        tune_tiles::run(client, 32)?;
        assert_eq!(client.cache_stats().keys_tuned, 1);
        // The tuner would only pass over a tile that raised an alarm.
        let ones = client.create(&[1.0; 32 * 32])?;
        for tile in tune_tiles::TILES {
            let (grid, mut out) = (
                Grid::new((32 / tile, 32 / tile), (tile, tile)),
                client.empty(32 * 32)?,
            );
            tune_tiles::matmul::launch(client, grid, &ones, &ones, &mut out, 32, tile)?;
            assert_eq!(client.read(&out)?, [32.0; 32 * 32]);
        }
        Ok(())
    });
}

#[test]
fn the_timed_kernels_agree_on_the_cpu_and_under_the_sanitizer() {
    let [cpu, sanitized] = on_both(|client| {
        let (grid, mut x, mut y) = (Grid::new(1, 32), client.zeros(32)?, client.zeros(5)?);
        overheads::bump::launch(client, grid, &mut x)?;
        large_kernels::long::launch(client, grid, &mut x, 20)?;
        large_kernels::deep::launch(client, grid, &mut x, 10)?;
        overheads::wave::launch(client, grid, &mut y, 2)?;
        assert_eq!(client.read(&y)?, [1.0; 5]);
        client.read(&x)
    });
    assert_eq!(cpu, sanitized);
}
