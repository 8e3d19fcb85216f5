//! How the first launch of a kernel grows with its size, on a thread with a stack of 2 MiB:
//! `cargo run --example large_kernels`.

use std::time::Instant;

use gridlane::prelude::*;
use gridlane::{Result, Settings};

#[kernel]
pub(crate) fn long(x: &mut [u32], #[comptime] statements: u32) {
    let mut value = x[UNIT_POS];
    #[unroll]
    for nth in 0..statements {
        value = (value ^ (value >> 7)) * 31 + nth;
    }
    x[UNIT_POS] = value;
}

#[kernel]
pub(crate) fn deep(x: &mut [u32], #[comptime] levels: u32) {
    descend(&mut x[UNIT_POS], levels);
}

#[device]
fn descend(value: &mut u32, #[comptime] levels: u32) {
    if levels > 0 {
        *value = *value * 31 + levels;
        if *value & 15 != 0 {
            descend(value, levels - 1);
        }
    }
}

fn measure() -> Result<()> {
    let client = &Client::open_with(&Settings::from_env()?.without_cache())?;
    let (grid, mut x) = (|| Grid::new(1, 64), client.zeros(64)?);
    let report = |size: u32, what: &str, start: Instant| {
        let ms = start.elapsed().as_secs_f64() * 1e3;
        let each = ms / f64::from(size);
        println!("{size:5} {what:16}{ms:8.0} ms,{each:6.2} each");
    };
    for statements in [500, 1000, 2000, 4000] {
        let start = Instant::now();
        long::launch(client, grid(), &mut x, statements).and(client.sync())?;
        report(statements, "statements", start);
    }
    for levels in [25, 50, 100, 200] {
        let start = Instant::now();
        deep::launch(client, grid(), &mut x, levels).and(client.sync())?;
        report(levels, "nested branches", start);
    }
    Ok(())
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    let outcome = thread.spawn(measure)?.join();
    Ok(outcome.map_err(|_| "the measuring thread panicked")??)
}
