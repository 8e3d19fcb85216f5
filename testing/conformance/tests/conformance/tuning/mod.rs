//! The kernel cache, autotune, profiling and graphs.

mod autotune;
mod cache;
mod graphs;
mod mock_clock;
mod profiling;
mod results;
mod threads;
mod tight;
mod variants;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gridlane::Result;
use gridlane::prelude::*;
use tinyjson::JsonValue;

#[kernel]
fn add(x: &mut [u32], amount: u32) {
    if ABSOLUTE_POS < x.len() {
        x[ABSOLUTE_POS] += amount;
    }
}

/// Each `amount` is a kernel of its own.
#[kernel]
fn add_constant(x: &mut [u32], #[comptime] amount: u32) {
    if ABSOLUTE_POS < x.len() {
        x[ABSOLUTE_POS] += amount;
    }
}

/// Faults if an index is out of range.
#[kernel]
fn gather(from: &[u32], indices: &[u32], to: &mut [u32]) {
    if ABSOLUTE_POS < to.len() {
        to[ABSOLUTE_POS] = from[indices[ABSOLUTE_POS] as usize];
    }
}

#[kernel]
fn double(x: &[u32], out: &mut [u32]) {
    if ABSOLUTE_POS < out.len() {
        out[ABSOLUTE_POS] = x[ABSOLUTE_POS] * 2;
    }
}

#[kernel]
fn spin(out: &mut [u32], rounds: u32) {
    let mut state = CUBE_POS as u32;
    for round in 0..rounds {
        state = (state ^ round).wrapping_mul(747_796_405);
    }
    out[CUBE_POS] = state;
}

fn over<T>(buffer: &Buffer<T>) -> Grid {
    Grid::new(buffer.len().div_ceil(8), 8)
}

fn add_to(client: &Client, x: &mut Buffer<u32>, amount: u32) -> Result<()> {
    add::launch(client, over(x), x, amount)
}

fn doubled(client: &Client, x: &Buffer<u32>) -> Result<Buffer<u32>> {
    let mut out = client.empty(x.len())?;
    double::launch(client, over(x), x, &mut out)?;
    Ok(out)
}

/// Takes time, and changes nothing.
fn dawdle(client: &Client, rounds: u32) -> Result<()> {
    spin::launch(client, Grid::new(64, 1), &mut client.empty(64)?, rounds)
}

/// The rounds for which [`dawdle`] takes at least `time`, within what every driver lets a loop run.
fn rounds_for(client: &Client, time: Duration) -> Result<u32> {
    let mut rounds = 15;
    while rounds < 60_000 {
        let mut shortest = Duration::MAX;
        for _ in 0..3 {
            shortest = shortest.min(client.profile(|| dawdle(client, rounds))?.1.duration);
        }
        if shortest >= time {
            break;
        }
        rounds *= 2;
    }
    Ok(rounds)
}

/// The files of a folder that have this extension, in order.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten();
    let mut paths: Vec<_> = all.map(|file| file.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    paths
}

/// A field of a JSON object, as text.
fn field(object: &JsonValue, name: &str) -> String {
    let fields: &HashMap<_, _> = object.get().unwrap();
    match fields.get(name) {
        Some(JsonValue::String(text)) => text.clone(),
        other => other.map_or(String::new(), |value| value.stringify().unwrap()),
    }
}

fn read_json(path: &Path) -> JsonValue {
    fs::read_to_string(path).unwrap().parse().unwrap()
}
