//! Barriers that every unit reaches work, and the others are refused.

use gridlane::prelude::*;
use gridlane::{Error, KernelError, Result};
use gridlane_conformance::on_every_device;

use super::{Neighbours, text_at};

on_every_device!(
    cubes_never_see_each_others_shared_memory,
    a_barrier_in_a_helper_parts_two_single_unit_blocks,
    a_divergent_barrier_is_refused_with_both_lines,
    barriers_work_in_loops_that_memory_controls,
    two_tiles_take_turns,
    a_count_that_changes_before_some_units_continue_steers_a_barrier,
);

#[kernel]
fn swap_cube_numbers(out: &mut [u32]) {
    let mut slots = Shared::<u32>::new(4);
    slots[UNIT_POS] = CUBE_POS as u32;
    sync_cube();
    out[ABSOLUTE_POS] = slots[(UNIT_POS + 1) % 4];
}

fn cubes_never_see_each_others_shared_memory(client: &Client) -> Result<()> {
    let expected: Vec<u32> = (0..2000).map(|unit| unit / 4).collect();
    for _ in 0..20 {
        let mut out = client.zeros(2000)?;
        swap_cube_numbers::launch(client, Grid::new(500, 4), &mut out)?;
        assert_eq!(client.read(&out)?, expected);
    }
    Ok(())
}

#[device]
fn wait() {
    sync_cube(); // in the helper
}

#[kernel]
fn between_single_units(out: &mut [u32], ends: &mut [u32]) {
    let mut base = Shared::<u32>::new(1);
    if UNIT_POS == 0 {
        base[0] = ends[0];
    }
    wait();
    out[UNIT_POS] = base[0] + UNIT_POS as u32;
    if UNIT_POS == 0 {
        ends[1] = 1;
    }
}

fn a_barrier_in_a_helper_parts_two_single_unit_blocks(client: &Client) -> Result<()> {
    let (mut out, mut ends) = (client.create(&[99; 70])?, client.zeros(2)?);
    between_single_units::launch(client, Grid::new(1, 70), &mut out, &mut ends)?;
    assert_eq!(client.read(&out)?, Vec::from_iter(0..70));
    assert_eq!(client.read(&ends)?, [0, 1]);
    Ok(())
}

#[kernel]
fn diverge(out: &mut [u32], #[comptime] how: u32) {
    if how == 0 {
        if UNIT_POS < CUBE_DIM / 2 {
            sync_cube(); // under half
        }
    } else if how == 1 {
        if ABSOLUTE_POS >= out.len() {
            return;
        }
        wait();
    } else if how == 2 {
        for _ in 0..out[UNIT_POS] {
            sync_cube(); // in the loop
        }
    } else {
        let mut rounds = 0;
        loop {
            sync_cube(); // before the break
            rounds += 1;
            if rounds > UNIT_POS {
                break;
            }
        }
    }
    out[UNIT_POS] = 1;
}

fn a_divergent_barrier_is_refused_with_both_lines(client: &Client) -> Result<()> {
    let lines = [
        ["sync_cube(); // under half", "if UNIT_POS < CUBE_DIM / 2 {"],
        [
            "sync_cube(); // in the helper",
            "if ABSOLUTE_POS >= out.len() {",
        ],
        ["sync_cube(); // in the loop", "for _ in 0..out[UNIT_POS] {"],
        ["sync_cube(); // before the break", "if rounds > UNIT_POS {"],
    ];
    for (how, lines) in (0..).zip(lines) {
        let (neighbours, mut out) = Neighbours::around(client, 8)?;
        let result = diverge::launch(client, Grid::new(1, 8), &mut out, how);
        let Err(Error::Kernel(error)) = &result else {
            panic!("{result:?}")
        };
        let KernelError::DivergentBarrier {
            barrier, branch, ..
        } = **error
        else {
            panic!("{error}")
        };
        assert_eq!([barrier, branch].map(text_at), lines);
        assert_eq!(client.read(&out)?, [0; 8], "nothing is written");
        neighbours.assert_intact(client)?;
    }
    Ok(())
}

#[kernel]
fn rotate_rows(offsets: &[u32], out: &mut [u32]) {
    let mut tile = Shared::<u32>::new(CUBE_DIM);
    let mut flag = Shared::<u32>::new(1);
    let mut mine = UNIT_POS as u32;
    for _ in offsets[CUBE_POS]..offsets[CUBE_POS + 1] {
        tile[UNIT_POS] = mine;
        sync_cube();
        mine = tile[(UNIT_POS + 1) % CUBE_DIM];
        sync_cube();
    }
    if UNIT_POS == 0 {
        flag[0] = 3;
    }
    sync_cube();
    while flag[0] != 0 {
        sync_cube();
        mine += 100;
        if UNIT_POS == CUBE_DIM - 1 {
            flag[0] -= 1;
        }
        sync_cube();
    }
    out[ABSOLUTE_POS] = mine;
}

fn barriers_work_in_loops_that_memory_controls(client: &Client) -> Result<()> {
    let (offsets, mut out) = (client.create(&[0, 2, 2, 7])?, client.empty(3 * 37)?);
    rotate_rows::launch(client, Grid::new(3, 37), &offsets, &mut out)?;
    let expected =
        [2, 0, 5].map(|turns| Vec::from_iter((0..37).map(|unit| (unit + turns) % 37 + 300)));
    assert_eq!(client.read(&out)?, expected.concat());
    Ok(())
}

#[kernel]
fn running_sums(data: &mut [u32]) {
    let mut tiles = Shared::<[u32; 2]>::new(CUBE_DIM);
    let (mut from, mut gap) = (0, 1);
    tiles[UNIT_POS][from] = data[UNIT_POS];
    while gap < data.len() {
        sync_cube();
        let before = UNIT_POS
            .checked_sub(gap)
            .map_or(0, |other| tiles[other][from]);
        tiles[UNIT_POS][1 - from] = tiles[UNIT_POS][from] + before;
        (from, gap) = (1 - from, 2 * gap);
    }
    data[UNIT_POS] = tiles[UNIT_POS][from];
}

fn two_tiles_take_turns(client: &Client) -> Result<()> {
    let mut data = client.create(Vec::from_iter(1..=37))?;
    running_sums::launch(client, Grid::new(1, 37), &mut data)?;
    assert_eq!(
        client.read(&data)?,
        Vec::from_iter((1..=37).map(|n| n * (n + 1) / 2))
    );
    Ok(())
}

#[kernel]
fn pass_along_when_due(due: &[u32], out: &mut [u32]) {
    let mut tile = Shared::<u32>::new(CUBE_DIM);
    let (mut mine, mut passes) = (UNIT_POS as u32, 0);
    for round in 0..due.len() {
        if due[round] != 0 {
            passes += 1;
            if passes <= 3 {
                tile[UNIT_POS] = mine;
                sync_cube();
                mine = tile[(UNIT_POS + 1) % CUBE_DIM];
                sync_cube();
                if UNIT_POS % 2 == 1 {
                    continue;
                }
            }
        }
        out[UNIT_POS] += 1000;
    }
    out[UNIT_POS] += mine + 100 * passes;
}

fn a_count_that_changes_before_some_units_continue_steers_a_barrier(client: &Client) -> Result<()> {
    let (due, mut out) = (client.create(&[1, 0, 1, 1, 0, 1, 1])?, client.zeros(37)?);
    pass_along_when_due::launch(client, Grid::new(1, 37), &due, &mut out)?;
    let expected = (0..37).map(|unit| [7000, 4000][unit as usize % 2] + (unit + 3) % 37 + 500);
    assert_eq!(client.read(&out)?, Vec::from_iter(expected));
    Ok(())
}
