//! What only the wgpu back end has to get right.

/// Makes each named `fn(&Client)` into the tests `name::wgpu` and `name::wgpu_bare`.
macro_rules! on_wgpu {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            gridlane_conformance::wgpu_tests!($test);
        }
    )*};
}

#[cfg(target_family = "wasm")]
mod browser;
#[path = "../../../../../crates/gridlane/examples/wgpu_interop.rs"]
mod example;
mod limits;
mod process;
mod sharing;
mod source;

use std::fmt::Debug;

use gridlane::Result;
use gridlane::prelude::*;

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.expect_err("the call should fail").to_string();
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}

#[kernel]
fn add(x: &mut [u32], amount: u32) {
    if ABSOLUTE_POS < x.len() {
        x[ABSOLUTE_POS] += amount;
    }
}

#[track_caller]
fn assert_works(client: &Client) {
    let mut x = client.create([1, 2, 3].as_slice()).unwrap();
    add::launch(client, Grid::cover(3), &mut x, 10).unwrap();
    assert_eq!(client.read(&x).unwrap(), [11, 12, 13]);
}
