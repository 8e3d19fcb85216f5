//! The back end's calls, against a stand-in for the driver that ends the process if one of them
//! breaks a rule. No GPU is involved.

#![cfg(target_os = "linux")]

mod failures;
mod graphs;
mod kernels;
mod pressure;
mod source;
mod streams;

use std::fmt::Debug;
use std::time::{Duration, Instant};

use gridlane::prelude::*;
use gridlane::{Result, Settings};
use gridlane_cuda_double::Double;

fn settings(gpu: Double) -> Settings {
    Settings::default()
        .with_device(format!("cuda:{}", gpu.index()))
        .with_nvrtc(gridlane_cuda_double::install())
}

/// A GPU that no other test uses, and a client on it.
fn open() -> (Double, Client) {
    let gpu = Double::sm_90();
    (gpu, Client::open_with(&settings(gpu)).unwrap())
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.expect_err("the call should fail").to_string();
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}

/// Waits for something that another thread is about to bring about.
#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[kernel]
fn add(x: &[u32], sum: &mut [u32]) {
    sum[ABSOLUTE_POS] += x[ABSOLUTE_POS];
}

fn add_to(client: &Client, x: &Buffer<u32>, sum: &mut Buffer<u32>) -> Result<()> {
    add::launch(client, Grid::new(sum.len() / 4, 4), x, sum)
}
