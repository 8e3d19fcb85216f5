//! A failure stops the launches that would read it, and lasts only until its bytes are rewritten.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use gridlane::prelude::*;
use gridlane::{Error, Result, TensorBuffer};
use gridlane_conformance::on_every_device;

use super::assert_fails;

on_every_device!(
    a_launch_does_not_run_on_failed_input,
    a_replay_does_not_run_on_failed_input,
    a_walk_ends_in_a_cube_of_any_shape,
    a_failed_grid_runs_no_cubes,
    a_failure_comes_back_in_a_later_batch_than_cleared_it,
    launches_beside_a_failure_still_run,
    overwriting_clears_a_failure,
    overwriting_a_tensor_leaves_the_bytes_between_its_elements_alone,
    an_old_failure_says_so,
    a_replay_mends_the_outputs_of_the_last,
    a_replay_does_not_mend_a_state,
);

/// Links each element in `order` to the next, and faults on one beyond the end. `next` starts
/// as zeros, so whichever element it has not reached leads back to the start.
#[kernel]
fn link(next: &mut [u32], order: &[u32]) {
    next[order[UNIT_POS] as usize] = order[UNIT_POS] + 1;
}

#[kernel]
fn walk(next: &[u32], steps: &mut [u32]) {
    let (mut at, mut count) = (0, 0u32);
    while at < next.len() {
        at = next[at] as usize;
        count += 1;
    }
    steps[0] = count;
}

#[kernel]
fn add(x: &[u32], total: &mut [u32]) {
    total[UNIT_POS] += x[UNIT_POS];
}

#[kernel]
fn look_up(table: &[u32], ids: &[u32], out: &mut [u32]) {
    out[UNIT_POS] = table[ids[UNIT_POS] as usize];
}

const GOOD: [u32; 4] = [0, 1, 2, 3];
const BAD: [u32; 4] = [0, 1, 2, 9];
const ROOT: &[&str] = &["index 9", "length 4"];

fn four() -> Grid {
    Grid::new(1, 4)
}

fn a_launch_does_not_run_on_failed_input(client: &Client) -> Result<()> {
    let (order, other) = (client.create(&BAD)?, client.stream());
    for (walker, known, route) in [client, &other]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
        .flat_map(|(it, known)| (0..3).map(move |route| (it, known, route)))
    {
        let (mut next, mut between) = (client.zeros(4)?, client.zeros(4)?);
        let mut steps = client.zeros(1)?;
        link::launch(client, four(), &mut next, &order)?;
        if known {
            assert_fails(client.read(&next), ROOT);
        }
        match route {
            0 => between = next.clone(),
            1 => other.copy(&next, &mut between)?,
            _ => add::launch(client, four(), &next, &mut between)?,
        }
        drop(next);
        walk::launch(walker, Grid::new(1, 1), &between, &mut steps)?;
        assert_fails(walker.read(&steps), &["`link`", "index 9"]);
    }
    Ok(())
}

fn a_replay_does_not_run_on_failed_input(client: &Client) -> Result<()> {
    let (mut order, mut outside) = (client.create(&GOOD)?, client.create(&[0; 4])?);
    let graph = client.record(|| {
        let (mut next, mut steps) = (client.zeros(4)?, client.zeros(1)?);
        link::launch(client, four(), &mut next, &order)?;
        add::launch(client, four(), &outside, &mut next)?;
        for _ in 0..3 {
            walk::launch(client, Grid::new(1, 1), &next, &mut steps)?;
        }
        Ok(steps)
    })?;
    for ids in [GOOD, BAD, BAD, GOOD] {
        client.write(&mut order, &ids)?;
        client.replay(&graph)?;
        match ids {
            GOOD => assert_eq!(client.read(graph.output())?, [4]),
            _ => assert_fails(client.read(graph.output()), ROOT),
        }
    }
    // Added to the links, this would close them into a ring.
    client.write(&mut outside, &[u32::MAX; 4])?;
    link::launch(client, Grid::new(1, 1), &mut outside, &client.create(&[9])?)?;
    client.replay(&graph)?;
    assert_fails(client.read(graph.output()), ROOT);
    Ok(())
}

#[kernel]
fn walk_from_each(next: &[u32], steps: &mut [u32]) {
    let (mut at, mut count) = (UNIT_POS % next.len(), 0u32);
    while at < next.len() {
        at = next[at] as usize;
        count += 1;
    }
    sync_cube();
    steps[UNIT_POS] = count;
}

/// Lavapipe adds lanes to a short row, which must not walk.
fn a_walk_ends_in_a_cube_of_any_shape(client: &Client) -> Result<()> {
    let next = client.create(&[1, 2, 3, 4])?;
    for (x, y) in [(1, 1), (1, 3), (3, 1), (5, 2), (17, 1)] {
        let mut steps = client.zeros(x * y)?;
        walk_from_each::launch(client, Grid::new(1, (x, y)), &next, &mut steps)?;
        assert!((client.read(&steps)?.into_iter()).eq((0..x * y).map(|unit| 4 - unit as u32 % 4)));
    }
    Ok(())
}

#[kernel]
fn idle(out: &mut [u32]) {
    if ABSOLUTE_POS < out.len() {
        out[ABSOLUTE_POS] = 1;
    }
}

fn a_failed_grid_runs_no_cubes(client: &Client) -> Result<()> {
    let mut counts = client.create(&[u32::MAX >> 1, 60_000, 1])?;
    link::launch(client, Grid::new(1, 1), &mut counts, &client.create(&[9])?)?;
    let mut out = client.zeros(4)?;
    idle::launch(client, Grid::from_buffer(&counts, 64), &mut out)?;
    assert_fails(client.read(&out), &["index 9"]);
    Ok(())
}

fn launches_beside_a_failure_still_run(client: &Client) -> Result<()> {
    let (both, steps) = (client.zeros(8)?, client.zeros(3)?);
    let (mut bad, mut good) = (both.slice(..4)?, both.slice(4..)?);
    let walk = |next: &Buffer<u32>, at| {
        walk::launch(client, Grid::new(1, 1), next, &mut steps.slice(at..=at)?)
    };
    link::launch(client, four(), &mut bad, &client.create(&BAD)?)?;
    link::launch(client, four(), &mut good, &client.create(&GOOD)?)?;
    walk(&good, 0)?;
    walk(&bad, 1)?;
    client.write(&mut bad, &[2, 0, 4, 0])?;
    walk(&bad, 2)?;
    assert_eq!(
        client.read_many([&steps.slice(..1)?, &steps.slice(2..)?])?,
        [[4], [2]]
    );
    assert_fails(client.read(&steps), ROOT);
    Ok(())
}

fn overwriting_clears_a_failure(client: &Client) -> Result<()> {
    let (table, mut out) = (client.create(&[10, 11, 12, 13])?, client.empty(4)?);
    let run = |ids: &[u32; 4], out: &mut Buffer<u32>| {
        client.overwrite(out, |out| {
            look_up::launch(client, four(), &table, &client.create(ids)?, out)?;
            add::launch(client, four(), &table, out)
        })
    };
    run(&BAD, &mut out)?;
    let before = client.read_async(&out);
    run(&GOOD, &mut out)?;
    assert_eq!(client.read(&out)?, [20, 22, 24, 26]);
    assert_fails(before.wait(), ROOT);

    // Work that is refused has rewritten nothing, and has harmed nothing.
    let refuse = |out: &mut Buffer<u32>| idle::launch(client, Grid::new(1, 0), out);
    assert_fails(client.overwrite(&mut out, refuse), &["a cube of"]);
    assert_eq!(client.read(&out)?, [20, 22, 24, 26]);
    run(&BAD, &mut out)?;
    assert_fails(client.overwrite(&mut out, refuse), &["a cube of"]);
    assert_fails(client.read(&out), ROOT);
    let panics = || client.overwrite(&mut out, |_| -> Result<()> { resume_unwind(Box::new(())) });
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    assert_fails(client.read(&out), ROOT);
    let mut fresh = client.empty(4)?;
    assert_fails(client.overwrite(&mut fresh, refuse), &["a cube of"]);
    assert_fails(client.read(&fresh), &["a cube of"]);

    let graph = client.record(|| run(&GOOD, &mut out))?;
    client.replay(&graph)?;
    assert_eq!(client.read(&out)?, [20, 22, 24, 26]);
    Ok(())
}

#[kernel]
fn look_up_column(table: &[u32], ids: &[u32], out: &mut Tensor<u32>) {
    out[[UNIT_POS, 0]] = table[ids[UNIT_POS] as usize];
}

fn overwriting_a_tensor_leaves_the_bytes_between_its_elements_alone(client: &Client) -> Result<()> {
    let table = client.create(&[10, 11, 12, 13])?;
    let matrix = TensorBuffer::new(client.zeros(8)?, &[4, 2], &[2, 1])?;
    let fill = |column: usize, ids: &[u32; 4]| {
        client.overwrite_tensor(&mut matrix.slice(1, column..=column)?, |out| {
            look_up_column::launch(client, four(), &table, &client.create(ids)?, out)
        })
    };
    let element = |at: usize| client.read(&matrix.buffer().slice(at..=at)?);
    fill(0, &BAD)?;
    assert_eq!(element(3)?, [0]);
    fill(1, &GOOD)?;
    assert_eq!(element(3)?, [11]);
    assert_fails(element(2), ROOT);
    fill(0, &[3, 2, 1, 0])?;
    assert_eq!(
        client.read_tensor(&matrix)?,
        [13, 10, 12, 11, 11, 12, 10, 13]
    );
    Ok(())
}

fn an_old_failure_says_so(client: &Client) -> Result<()> {
    let is_old = |buffer: &Buffer<u32>| {
        let Err(Error::Fault(fault)) = client.read(buffer) else {
            panic!("the fault should stay");
        };
        let text = fault.to_string();
        assert_eq!(
            text.contains("old failure") && text.contains("`overwrite`"),
            fault.is_old
        );
        fault.is_old
    };
    let (good, bad) = (client.create(&GOOD)?, client.create(&BAD)?);
    let [mut out, mut early, mut late] = [(); 3].map(|()| client.zeros(4).unwrap());
    look_up::launch(client, four(), &good, &bad, &mut out)?;
    add::launch(client, four(), &out, &mut early)?;
    assert!(!is_old(&out) && !is_old(&early) && !is_old(&out));
    add::launch(client, four(), &out, &mut late)?;
    assert!(is_old(&late));
    look_up::launch(client, four(), &good, &good, &mut out)?;
    assert!(is_old(&out));
    look_up::launch(client, four(), &good, &bad, &mut out)?;
    assert!(!is_old(&out));
    Ok(())
}

#[kernel]
fn look_up_either_way(table: &[u32], ids: &[u32], out: &mut [u32]) {
    let id = ids[UNIT_POS] as usize;
    if id == 0 {
        out[UNIT_POS] = 7;
    } else {
        out[UNIT_POS] = table[id];
    }
}

#[kernel]
fn flag(ids: &[u32], seen: &mut [u32]) {
    if ids[UNIT_POS] > 2 {
        seen[UNIT_POS] = ids[ids[UNIT_POS] as usize];
    }
}

fn a_replay_mends_the_outputs_of_the_last(client: &Client) -> Result<()> {
    let (table, mut ids) = (client.create(&[10, 11, 12, 13])?, client.create(&BAD)?);
    let graph = client.record(|| {
        let [mut sum, mut either, mut scattered, mut flagged] =
            [(); 4].map(|()| client.empty(4).unwrap());
        look_up::launch(client, four(), &table, &ids, &mut sum)?;
        add::launch(client, four(), &table, &mut sum)?;
        look_up_either_way::launch(client, four(), &table, &ids, &mut either)?;
        link::launch(client, four(), &mut scattered, &ids)?;
        flag::launch(client, four(), &ids, &mut flagged)?;
        Ok([sum, either, scattered, flagged])
    })?;
    let [sum, either, scattered, flagged] = graph.output();
    client.replay(&graph)?;
    graph
        .output()
        .iter()
        .for_each(|it| assert_fails(client.read(it), ROOT));
    client.write(&mut ids, &GOOD)?;
    client.replay(&graph)?;
    assert_eq!(
        client.read_many([sum, either])?,
        [[20, 22, 24, 26], [7, 11, 12, 13]]
    );
    // Data decides which of these bytes are written, so some may be left from the failed replay.
    for state in [scattered, flagged] {
        assert_fails(client.read(state), &["index 9", "old failure"]);
    }
    Ok(())
}

fn a_replay_does_not_mend_a_state(client: &Client) -> Result<()> {
    let (table, mut ids) = (client.create(&[10, 11, 12, 13])?, client.create(&GOOD)?);
    let mut graph = client.record(|| {
        let mut totals = client.empty(4)?;
        look_up::launch(client, Grid::new(1, 1), &table, &ids, &mut totals)?;
        add::launch(client, four(), &table, &mut totals)?;
        Ok(totals)
    })?;
    client.write_zeros(graph.output_mut())?;
    client.replay(&graph)?;
    assert_eq!(client.read(graph.output())?, [20, 11, 12, 13]);
    for first in [9, 0] {
        client.write(&mut ids, &[first; 4])?;
        client.replay(&graph)?;
        assert_fails(client.read(graph.output()), ROOT);
    }
    Ok(())
}

#[kernel]
fn past_the_end(out: &mut [u32]) {
    out[out.len()] = 1;
}

fn a_failure_comes_back_in_a_later_batch_than_cleared_it(client: &Client) -> Result<()> {
    let mut out = client.zeros::<u32>(4)?;
    past_the_end::launch(client, Grid::new(1, 1), &mut out)?;
    assert_fails(
        client.overwrite(&mut out, |_| client.sync()),
        &["out of range"],
    );
    assert_fails(client.read(&out), &["out of range"]);
    Ok(())
}
