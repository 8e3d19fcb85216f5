//! Bugs around fragments and asynchronous copies.

use gridlane::Result;
use gridlane::matrix::{Sums, commit_copies, copy_async, wait_for_copies};
use gridlane::prelude::*;

use super::{assert_reported, sanitizer};

const SOURCE: &str = include_str!("matrices.rs");

#[kernel]
fn planted(x: &[f32], out: &mut [f32], #[comptime] bug: &str) {
    let (mut tile, own) = (Shared::<f32>::new(64), UNIT_POS);
    if comptime!(bug == "no-barrier") {
        tile[own] = x[own]; // no-barrier
        Sums::<f32, 8, 8>::load(&tile, 8).store(&mut out[PLANE_POS * 64..], 8); // no-barrier
    } else if comptime!(bug == "two-planes") {
        Sums::<f32, 8, 8>::splat(1.0).store(out, 8); // two-planes
    } else if comptime!(bug == "turned") {
        let own = &mut out[PLANE_POS * 64..];
        let sums = Sums::<f32, 8, 8>::load(own, 8); // turned
        sums.store_columns(own, 8); // turned
    } else if comptime!(bug == "unwritten") {
        Sums::<f32, 8, 8>::load(&tile, 8).store(&mut out[PLANE_POS * 64..], 8); // unwritten
    } else if comptime!(bug == "too-early") {
        copy_async(&mut tile[own..], &x[own..], 1); // too-early
        commit_copies();
        wait_for_copies(1);
        out[own] = tile[own]; // too-early
    } else {
        copy_async(&mut tile[own..], &x[own..], 1); // waits-late
        commit_copies();
        sync_cube();
        wait_for_copies(0);
        out[own] = tile[own / 2]; // waits-late
    }
}

#[test]
fn each_bug_is_reported_at_its_lines() -> Result<()> {
    let client = sanitizer();
    let bugs: [(&str, &[&str]); 6] = [
        (
            "no-barrier",
            &["data race", "a fragment of plane 0", "`sync_cube()`"],
        ),
        ("two-planes", &["data race", "plane 0", "plane 1"]),
        ("turned", &["data race", "any unit of a plane may move"]),
        ("unwritten", &["never written"]),
        (
            "too-early",
            &["while a copy to it is under way", "starts the copy"],
        ),
        ("waits-late", &["data race", "`sync_cube()`"]),
    ];
    bugs.into_iter().try_for_each(|(bug, words)| {
        let (x, mut out) = (client.zeros(64)?, client.zeros(128)?);
        planted::launch(&client, Grid::new(1, 64), &x, &mut out, bug)?;
        assert_reported(&client, SOURCE, bug, words)
    })
}
