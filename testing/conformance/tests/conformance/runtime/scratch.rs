//! The memory that kernels work in on the host's cores counts towards the budget.

use gridlane::prelude::*;
use gridlane::{Error, Result};
use gridlane_conformance::{on_host_devices, reopen};

use super::assert_fails;

on_host_devices!(
    large_scratch_runs_on_the_workers_that_fit_and_is_given_back,
    scratch_that_cannot_fit_is_an_error,
    a_fault_with_large_scratch_names_the_users_launch,
);

const UNITS: usize = 64;
const LEN: usize = 16 << 10;
/// A cube's local arrays.
const LOCAL_BYTES: u64 = (UNITS * LEN * size_of::<u32>()) as u64;

/// Leaves `2 * ABSOLUTE_POS`, unless two cubes share their local arrays.
#[kernel]
fn hoard(out: &mut [u32]) {
    let mut kept = [0u32; LEN];
    let at = out[ABSOLUTE_POS] as usize % LEN;
    kept[at] = ABSOLUTE_POS as u32;
    sync_cube();
    out[ABSOLUTE_POS] = kept[at] * 2 + kept[LEN - 1 - at];
}

fn doubles(len: usize) -> Vec<u32> {
    (0..len as u32).map(|at| 2 * at).collect()
}

fn with_budget(client: &Client, bytes: u64) -> Client {
    reopen(client, |it| {
        it.with_memory_budget(bytes).with_cpu_threads(4)
    })
}

fn large_scratch_runs_on_the_workers_that_fit_and_is_given_back(client: &Client) -> Result<()> {
    let mut peaks = Vec::new();
    for budget in [3 * LOCAL_BYTES, 32 * LOCAL_BYTES] {
        let client = &with_budget(client, budget);
        let (mut out, cubes) = (client.zeros(4 * UNITS)?, client.create(&[4, 1, 1])?);
        hoard::launch(client, Grid::new(4, UNITS), &mut out)?;
        // Its room is free for the next buffer, even while the launch is queued.
        drop(client.zeros::<u8>(2 * LOCAL_BYTES as usize)?);
        assert_eq!(client.read(&out)?, doubles(out.len()));

        let grid = Grid::from_buffer(&cubes, UNITS);
        let graph = client.record(|| {
            (0..2).try_for_each(|_| {
                client.write_zeros(&mut out)?;
                hoard::launch(client, grid, &mut out)
            })
        })?;
        client.replay(&graph)?;
        assert_eq!(client.read(&out)?, doubles(out.len()));
        assert!(client.memory_usage().live_bytes > LOCAL_BYTES);

        drop(graph);
        client.memory_cleanup()?;
        let usage = client.memory_usage();
        assert!(usage.reserved_bytes < LOCAL_BYTES, "{usage:?}");
        peaks.push(usage.peak_live_bytes);
    }
    assert!(peaks[0] < peaks[1], "{peaks:?}");
    Ok(())
}

fn scratch_that_cannot_fit_is_an_error(client: &Client) -> Result<()> {
    let client = &with_budget(client, 3 * LOCAL_BYTES);
    let mut out = client.zeros(UNITS)?;
    let crowd = client.empty::<u8>(2 * LOCAL_BYTES as usize)?;
    let outcome = hoard::launch(client, Grid::new(1, UNITS), &mut out);
    assert!(matches!(outcome, Err(Error::OutOfMemory { .. })));
    assert_fails(outcome, &["`hoard`", "scratch", "GRIDLANE_MEMORY_BUDGET"]);
    drop(crowd);
    hoard::launch(client, Grid::new(1, UNITS), &mut out)?;
    assert_eq!(client.read(&out)?, doubles(UNITS));
    Ok(())
}

fn a_fault_with_large_scratch_names_the_users_launch(client: &Client) -> Result<()> {
    let mut out = client.zeros(1)?;
    hoard::launch(client, Grid::new(1, UNITS), &mut out)?;
    assert_fails(client.read(&out), &[concat!("launched from ", file!())]);
    Ok(())
}
