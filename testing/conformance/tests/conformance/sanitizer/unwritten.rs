//! Reads of memory that was never written, and how that state follows a buffer's bytes.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::reopen;

use super::{assert_reported, sanitizer};

const SOURCE: &str = include_str!("unwritten.rs");

#[kernel]
fn padded_sum(x: &[u32], out: &mut [u32]) {
    let mut tile = Shared::<u32>::new(4);
    if ABSOLUTE_POS < x.len() {
        tile[UNIT_POS] = x[ABSOLUTE_POS];
    }
    sync_cube();
    if UNIT_POS == 0 {
        out[CUBE_POS] = tile[0] + tile[1] + tile[2] + tile[3]; // no padding
    }
}

#[test]
fn shared_memory_starts_unwritten_in_every_cube() -> Result<()> {
    let client = sanitizer();
    padded_sum::launch(
        &client,
        Grid::new(2, 4),
        &client.zeros(7)?,
        &mut client.empty(2)?,
    )?;
    assert_reported(
        &client,
        SOURCE,
        "no padding",
        &["element 3", "never written", "unit 0 of cube 1"],
    )
}

#[kernel]
fn count_in_shared(out: &mut [u32]) {
    let count = Shared::<Atomic<u32>>::new(1);
    out[UNIT_POS] = count[0].fetch_add(1); // shared counter
}

#[kernel]
fn count(total: &[Atomic<u32>]) {
    total[0].fetch_add(1); // buffer counter
}

#[test]
fn atomic_counters_that_were_never_zeroed() -> Result<()> {
    let client = sanitizer();
    count_in_shared::launch(&client, Grid::new(1, 4), &mut client.empty(4)?)?;
    assert_reported(
        &client,
        SOURCE,
        "shared counter",
        &["shared array", "updates it atomically"],
    )?;
    let mut total = client.zeros(1)?;
    count::launch(&client, Grid::new(3, 4), &mut total)?;
    assert_eq!(client.read(&total)?, [12]);
    count::launch(&client, Grid::new(3, 4), &mut client.empty(1)?)?;
    assert_reported(
        &client,
        SOURCE,
        "buffer counter",
        &["the buffer `total`", "`zeros`"],
    )
}

#[kernel]
fn accumulate(out: &mut [f32]) {
    out[ABSOLUTE_POS] += 1.0; // accumulates
}

#[test]
fn accumulating_into_an_empty_buffer() -> Result<()> {
    let client = sanitizer();
    accumulate::launch(&client, Grid::new(2, 4), &mut client.empty(8)?)?;
    assert_reported(
        &client,
        SOURCE,
        "accumulates",
        &["element 0 of the buffer `out`"],
    )
}

#[kernel]
fn fill(out: &mut [u32]) {
    out[ABSOLUTE_POS] = 1;
}

#[kernel]
fn peek(x: &[u32], at: usize, out: &mut [u32]) {
    out[0] = x[at]; // peek
}

/// Checks which of the first elements of `x` count as written.
#[track_caller]
fn assert_written(client: &Client, x: &Buffer<u32>, written: &[bool]) -> Result<()> {
    for (at, &written) in written.iter().enumerate() {
        peek::launch(client, Grid::new(1, 1), x, at, &mut client.empty(1)?)?;
        match written {
            true => client.sync()?,
            false => assert_reported(
                client,
                SOURCE,
                "peek",
                &[&format!("element {at} of the buffer `x`")],
            )?,
        }
    }
    Ok(())
}

#[test]
fn a_grid_that_is_too_small_leaves_the_rest_unwritten() -> Result<()> {
    let client = sanitizer();
    let mut x = client.empty(5)?;
    fill::launch(&client, Grid::new(5 / 2, 2), &mut x)?;
    assert_written(&client, &x, &[true, true, true, true, false])
}

#[test]
fn writes_zeros_and_copies_cover_exactly_their_bytes() -> Result<()> {
    let client = sanitizer();
    let x = client.empty::<u32>(6)?;
    client.write(&mut x.slice(1..2)?, &[7])?;
    client.write_zeros(&mut x.slice(3..4)?)?;
    client.write(&mut x.cast::<u8>()?.slice(16..19)?, &[1, 2, 3])?;
    let written = [false, true, false, true, false, false];
    assert_written(&client, &x, &written)?;
    let mut copy = client.zeros(6)?;
    client.copy(&x, &mut copy)?;
    assert_written(&client, &copy, &written)?;
    client.copy(&client.zeros(6)?, &mut copy)?;
    assert_written(&client, &copy, &[true; 6])
}

#[test]
fn a_new_buffer_does_not_inherit_from_the_one_that_had_its_bytes() -> Result<()> {
    let client = sanitizer();
    let address = |buffer: &Buffer<u32>| client.resource(buffer).map(|resource| resource.as_ptr());
    let old = client.zeros(64)?;
    let old_address = address(&old)?;
    drop(old);
    let new = client.empty(64)?;
    assert_written(&client, &new, &[false])?;
    assert_eq!(address(&new)?, old_address);
    // What is written through a pointer cannot be seen, so taking one counts as writing.
    assert_written(&client, &new, &[true])
}

#[test]
fn the_state_moves_with_a_buffer_that_is_relocated_or_spilled() -> Result<()> {
    const MIB: usize = 1 << 18;
    for spill in [false, true] {
        let client = reopen(&sanitizer(), |settings| {
            settings.with_memory_budget(9 << 20).with_spill(spill)
        });
        let mut all = (0..8)
            .map(|_| client.empty::<u32>(MIB))
            .collect::<Result<Vec<_>>>()?;
        for (number, buffer) in all.iter_mut().enumerate() {
            client.write_zeros(&mut buffer.slice(number..number + 1)?)?;
        }
        let kept: Vec<_> = all.into_iter().enumerate().skip(1).step_by(2).collect();
        drop(client.zeros::<u32>(if spill { 8 * MIB } else { 4 * MIB })?);
        client.memory_cleanup()?;
        let usage = client.memory_usage();
        assert!(
            if spill {
                usage.total_spilled_bytes > 0
            } else {
                usage.moved_bytes > 0
            },
            "{usage:?}"
        );
        for (number, buffer) in kept {
            assert_written(
                &client,
                &buffer,
                &std::array::from_fn::<_, 8, _>(|at| at == number),
            )?;
        }
    }
    Ok(())
}
