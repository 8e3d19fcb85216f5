//! Heat spreading through a square plate whose rows are split across ranks.
//!
//! ```sh
//! cargo build --release -p gridlane-mpi --example heat
//! mpirun -n 4 target/release/examples/heat --size 1024 --steps 5000 --png heat.png
//! ```
//!
//! Each cell is computed from the same values in the same order however the plate is split, so the
//! checksum on the last line does not depend on the number of ranks.

use std::error::Error;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use gridlane::prelude::*;
use gridlane_mpi::World;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Heat spreading through a square plate whose rows are split across ranks
#[derive(Parser)]
pub(crate) struct Options {
    /// Cells on each side of the plate
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u16).range(1..=32768))]
    size: u16,
    /// Steps of time
    #[arg(long, default_value_t = 2000)]
    steps: u32,
    /// Where the picture goes
    #[arg(long, default_value = "heat.png")]
    png: PathBuf,
    /// Show no progress bar
    #[arg(long)]
    quiet: bool,
}

/// One step. Both slabs have a halo row above and below, and the plate's surroundings stay at 0.
#[kernel]
fn diffuse(old: &[f32], new: &mut [f32], width: usize, rows: usize) {
    let (x, y) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    if x < width && y < rows {
        let at = (y + 1) * width + x;
        let left = if x > 0 { old[at - 1] } else { 0.0 };
        let right = if x + 1 < width { old[at + 1] } else { 0.0 };
        let around = (left + right) + (old[at - width] + old[at + width]);
        new[at] = (old[at] * 4.0 + around) * 0.125;
    }
}

/// The rows of a rank. With more ranks than rows, the last ranks have none.
fn rows_of(rank: usize, ranks: usize, size: usize) -> Range<usize> {
    let start = |rank: usize| rank * (size / ranks) + rank.min(size % ranks);
    start(rank)..start(rank + 1)
}

/// A hot ring and a hot bar on a warm plate.
pub(crate) fn initial(x: usize, y: usize, size: usize) -> f32 {
    let [u, v] = [x, y].map(|at| (at as f32 + 0.5) / size as f32);
    let radius_squared = (u - 0.4) * (u - 0.4) + (v - 0.45) * (v - 0.45);
    let in_ring = (0.03..0.08).contains(&radius_squared);
    let in_bar = (0.78..0.88).contains(&u) && (0.15..0.9).contains(&v);
    if in_ring || in_bar { 1.0 } else { 0.0625 }
}

/// Sends this rank's outer rows to its neighbours, and puts theirs in its halo.
fn swap_halos(
    world: &World,
    client: &Client,
    slab: &Buffer<f32>,
    width: usize,
    [above, below]: [Option<usize>; 2],
) -> Result<()> {
    let row = |y: usize| slab.slice(y * width..(y + 1) * width);
    let last = slab.len() / width - 2;
    for (sent, to, halo, from) in [(1, above, last + 1, below), (last, below, 0, above)] {
        let (sent, mut halo) = (row(sent)?, row(halo)?);
        let (send, receive) = (Some(&sent).zip(to), Some(&mut halo).zip(from));
        world.send_receive(client, send, receive)?;
    }
    Ok(())
}

/// Gives the whole plate on rank 0, and nothing on the others.
fn simulate(world: &World, options: &Options) -> Result<Option<Vec<f32>>> {
    let (client, size) = (world.open_default()?, usize::from(options.size));
    let (rank, ranks) = (world.rank(), world.size().min(size));
    if rank >= ranks {
        return Ok(None);
    }
    let rows = rows_of(rank, ranks, size);
    let inside = size..(rows.len() + 1) * size;
    let mut old = client.zeros::<f32>((rows.len() + 2) * size)?;
    let mut new = client.zeros::<f32>(old.len())?;
    let cells = (rows.clone()).flat_map(|y| (0..size).map(move |x| initial(x, y, size)));
    client.write(&mut old.slice(inside.clone())?, Vec::from_iter(cells))?;

    let neighbours = [
        rank.checked_sub(1),
        Some(rank + 1).filter(|&next| next < ranks),
    ];
    let percent = |steps: u32| (u64::from(steps) * 100 / u64::from(options.steps)) as usize;
    for step in 0..options.steps {
        swap_halos(world, &client, &old, size, neighbours)?;
        let grid = Grid::cover((size, rows.len()));
        diffuse::launch(&client, grid, &old, &mut new, size, rows.len())?;
        std::mem::swap(&mut old, &mut new);
        if rank == 0 && !options.quiet && percent(step + 1) > percent(step) {
            client.sync()?;
            show_progress(percent(step + 1));
        }
    }

    let own = old.slice(inside)?;
    if rank > 0 {
        world.send(&client, &own, 0)?;
        return Ok(None);
    }
    let mut plate = client.read(&own)?;
    for other in 1..ranks {
        let mut slab = client.empty::<f32>(rows_of(other, ranks, size).len() * size)?;
        world.receive(&client, &mut slab, other)?;
        plate.extend(client.read(&slab)?);
    }
    Ok(Some(plate))
}

/// A launcher gives each rank a pipe, so a bar that looks for a terminal would never show.
fn show_progress(percent: usize) {
    let (bar, end) = (
        "#".repeat(percent * 2 / 5),
        if percent == 100 { "\n" } else { "" },
    );
    let line = format!("\r[{bar:<40}] {percent:3}%{end}");
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// From black through red and yellow to white.
fn save_picture(plate: &[f32], size: u16, path: &Path) -> Result<()> {
    let hottest = plate.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let colour =
        |heat: &f32| [0.0, 1.0, 2.0].map(|from| (255.0 * (3.0 * heat / hottest - from)) as u8);
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, size.into(), size.into());
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&Vec::from_iter(plate.iter().flat_map(colour)))?;
    writer.finish()?;
    std::fs::write(path, file)
        .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(())
}

/// FNV-1a of the cells' bits, row by row.
pub(crate) fn checksum(plate: &[f32]) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
    let bytes = plate.iter().flat_map(|cell| cell.to_le_bytes());
    bytes.fold(0xCBF2_9CE4_8422_2325, step)
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let world = World::init()?;
    let Some(plate) = simulate(&world, options)? else {
        return Ok(());
    };
    save_picture(&plate, options.size, &options.png)?;
    let Options {
        size, steps, png, ..
    } = options;
    println!(
        "{size} x {size} cells, {steps} steps, {} ranks",
        world.size()
    );
    println!("picture {}", png.display());
    println!("checksum {:016x}", checksum(&plate));
    Ok(())
}

#[cfg_attr(test, allow(dead_code, reason = "the tests call `run`"))]
fn main() -> ExitCode {
    let Err(error) = run(&Options::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
