//! With `GRIDLANE_EXPLAIN`, the sanitizer counts what a GPU's memory would make of each line.

use gridlane::Result;
use gridlane::matrix::{Left, commit_copies, copy_async, wait_for_copies};
use gridlane::prelude::*;

use super::sanitizer;
use gridlane_conformance::process::{is_child, run_child};

#[kernel]
fn transpose(x: &[f32], out: &mut [f32], #[comptime] width: usize) {
    let mut tile = Shared::<f32>::new(32 * width);
    for row in 0..32 {
        tile[row * width + UNIT_POS] = x[row * 32 + UNIT_POS + 1];
    }
    sync_cube();
    for row in 0..32 {
        out[row * 32 + UNIT_POS] = tile[UNIT_POS * width + row] + tile[0];
    }
}

#[kernel]
fn strided(x: &[f32], vectors: &[Vector<f32, 4>], out: &mut [f32]) {
    let sum = vectors[UNIT_POS].reduce_sum();
    out[UNIT_POS] = sum + x[UNIT_POS * 8];
}

#[kernel]
fn rows_of_a_fragment(x: &[f16], out: &mut [f32], #[comptime] stride: usize) {
    let mut tile = Shared::<f16>::new(8 * stride);
    #[unroll]
    for half in 0..2 {
        let (row, first) = (half * 4 + UNIT_POS / 8, UNIT_POS % 8 * 8);
        copy_async(&mut tile[row * stride + first..], &x[row * 64 + first..], 8);
    }
    commit_copies();
    wait_for_copies(0);
    sync_cube();
    let mut total = 0.0;
    Left::<f16, 8, 16>::load(&tile, stride).for_each(|x, _, _| total += x.cast::<f32>());
    out[UNIT_POS] = total;
}

#[test]
fn bank_conflicts_and_uncoalesced_accesses_are_counted_by_line() -> Result<()> {
    if is_child() {
        let (client, grid) = (sanitizer(), Grid::new(1, 32));
        let (x, mut out) = (client.zeros::<f32>(1028)?, client.zeros(1024)?);
        for width in [32, 33, 32] {
            transpose::launch(&client, grid, &x, &mut out, width)?;
        }
        strided::launch(&client, grid, &x, &x.cast()?, &mut out)?;
        for stride in [64, 72] {
            rows_of_a_fragment::launch(&client, grid, &x.cast()?, &mut out, stride)?;
        }
        return client.sync();
    }
    let text = run_child(&[("GRIDLANE_EXPLAIN", "1")]);
    let reports = Vec::from_iter(text.split("note: on a GPU, this launch of kernel ").skip(1));
    let wanted: [&[&str]; 5] = [
        &[
            "`transpose` would make 64 requests to buffers and 96 to shared memory",
            "note: bank conflict\n",
            "tile[UNIT_POS * width + row]",
            "in a loop, 32 requests take 32.0 turns each, where 1.0 would do",
        ],
        &["`transpose`", "no bank conflict and no uncoalesced access"],
        &[
            "3 requests to buffers",
            "note: uncoalesced access\n",
            "x[UNIT_POS * 8]",
            "32.0 sectors each, where 4.0",
        ],
        &[
            "note: bank conflict\n",
            "::load(&tile, stride)",
            "2 requests take 8.0 turns each",
        ],
        &["`rows_of_a_fragment`", "no bank conflict"],
    ];
    assert_eq!(reports.len(), wanted.len(), "{text}");
    for (report, parts) in reports.iter().zip(wanted) {
        assert!(
            parts.iter().all(|part| report.contains(part)),
            "{parts:?} are not all in: {report}"
        );
        assert!(report.matches(" would do").count() <= 1, "{report}");
    }
    Ok(())
}
