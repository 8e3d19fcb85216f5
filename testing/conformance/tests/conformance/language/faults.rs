//! A fault names its line and its numbers, and harms nothing else.

use gridlane::prelude::*;
use gridlane::{Fault, FaultKind, Result};
use gridlane_conformance::on_every_device;

use super::{Neighbours, assert_mentions, fault_of, text_at};

on_every_device!(
    an_index_out_of_range_is_reported_in_every_memory,
    a_bad_sub_slice_is_reported,
    a_bad_division_is_reported,
    assertions_are_faults_even_when_unchecked,
    code_that_is_not_reached_does_not_fault,
    a_fault_ends_loops_and_passes_barriers,
);

#[device]
fn pick(items: &[u32], at: usize) -> u32 {
    items[at]
}

const TABLE: [u32; 7] = [1, 2, 3, 4, 5, 6, 7];

/// Only unit 21 uses `at`.
#[kernel]
fn index(x: &[u32], counts: &[Atomic<u32>], out: &mut [u32], which: u32, at: usize) {
    let mut tile = Shared::<u32>::new(40);
    let mut local = [1u32; 5];
    let nested = [[UNIT_POS as u32; 3]; 2];
    tile[UNIT_POS] = 1;
    sync_cube();
    if UNIT_POS == 21 {
        match which {
            0 => out[at] = 1,
            1 => out[0] = x[at],
            2 => tile[at] = 2,
            3 => out[0] = tile[at],
            4 => local[at] = 3,
            5 => out[0] = local[at],
            6 => out[0] = nested[0][at],
            7 => out[0] = nested[at][0],
            8 => out[0] = counts[at].fetch_add(1),
            9 => out[0] = pick(&x[2..8], at),
            10 => out[0] = TABLE[at],
            _ => _ = x[at],
        }
        out[1] = local[4] + tile[39];
    }
}

/// Runs a launch that should fault, and checks that its neighbours and the client survive.
#[track_caller]
fn provoke(client: &Client, launch: impl FnOnce(&mut Buffer<u32>) -> Result<()>) -> Result<Fault> {
    let (neighbours, mut out) = Neighbours::around(client, 10)?;
    launch(&mut out)?;
    let fault = fault_of(client.read(&out));
    assert_eq!(fault_of(client.sync()), fault);
    neighbours.assert_intact(client)?;
    client.sync()?;
    Ok(fault)
}

fn an_index_out_of_range_is_reported_in_every_memory(client: &Client) -> Result<()> {
    let accesses = [
        (10, "0 => out[at] = 1,"),
        (12, "1 => out[0] = x[at],"),
        (40, "2 => tile[at] = 2,"),
        (40, "3 => out[0] = tile[at],"),
        (5, "4 => local[at] = 3,"),
        (5, "5 => out[0] = local[at],"),
        (3, "6 => out[0] = nested[0][at],"),
        (2, "7 => out[0] = nested[at][0],"),
        (4, "8 => out[0] = counts[at].fetch_add(1),"),
        (6, "items[at]"),
        (7, "10 => out[0] = TABLE[at],"),
        (12, "_ => _ = x[at],"),
    ];
    let x = client.create(&[1; 12])?;
    for (which, (len, line)) in (0..).zip(accesses) {
        let launch = |out: &mut Buffer<u32>, at| {
            index::launch(
                client,
                Grid::new(1, 40),
                &x,
                &mut client.zeros(4)?,
                out,
                which,
                at,
            )
        };
        launch(&mut client.zeros(10)?, len - 1)?;
        client.sync()?;
        // The last three are in range once cut to 32 bits, scaled to bytes, or taken as signed.
        for at in [
            len,
            len + 1_000_000,
            1 << (usize::BITS / 2),
            1 << (usize::BITS - 2),
            usize::MAX,
        ] {
            let fault = provoke(client, |out| launch(out, at))?;
            assert_eq!(text_at(fault.location), line);
            assert_eq!(fault.kind, FaultKind::IndexOutOfRange);
            assert_eq!(fault.details, [at as u64, len as u64], "{line}");
            let numbers = format!("index {at} is out of range for length {len}");
            assert_mentions(&fault, &["`index`", "faults.rs", &numbers]);
        }
    }
    Ok(())
}

#[kernel]
fn fill_range(out: &mut [u32], start: usize, end: usize) {
    for item in &mut out[start..end] {
        *item = 1;
    }
}

fn a_bad_sub_slice_is_reported(client: &Client) -> Result<()> {
    for (start, end, kind, details) in [
        (2, 11, FaultKind::RangeEndOutOfRange, [11, 10]),
        (6, 5, FaultKind::RangeStartAfterEnd, [6, 5]),
    ] {
        let launch = |out: &mut _| fill_range::launch(client, Grid::new(1, 1), out, start, end);
        let fault = provoke(client, launch)?;
        assert_eq!(
            text_at(fault.location),
            "for item in &mut out[start..end] {"
        );
        assert_eq!((fault.kind, fault.details), (kind, details));
    }
    Ok(())
}

#[kernel]
fn divide(pairs: &[[i64; 2]], out: &mut [u32], which: u32) {
    let [a, b] = pairs[UNIT_POS];
    out[UNIT_POS] = match which {
        0 => (a / b) as u32,
        1 => (a % b) as u32,
        2 => (a as i32 / b as i32) as u32,
        3 => (a as i8 % b as i8) as u32,
        4 => a as u32 / b as u32,
        _ => (a as usize % b as usize) as u32,
    };
}

fn a_bad_division_is_reported(client: &Client) -> Result<()> {
    let least = [i64::MIN, i64::MIN, i32::MIN.into(), i8::MIN.into()];
    for which in 0..6 {
        let by_zero = ([7, 0], FaultKind::DivisionByZero, "division by zero");
        let overflow = least
            .get(which)
            .map(|&least| ([least, -1], FaultKind::DivisionOverflow, "overflows"));
        for (pair, kind, cause) in [by_zero].into_iter().chain(overflow) {
            let pairs = client.create(&[[6, 3], [6, 3], pair, [6, 3]])?;
            let launch =
                |out: &mut _| divide::launch(client, Grid::new(1, 4), &pairs, out, which as u32);
            let fault = provoke(client, launch)?;
            let arm = if which == 5 {
                "_".into()
            } else {
                which.to_string()
            };
            assert!(
                text_at(fault.location).starts_with(&format!("{arm} =>")),
                "{fault}"
            );
            assert_eq!(fault.kind, kind);
            assert_mentions(&fault, &["`divide`", cause]);
        }
    }
    Ok(())
}

#[kernel]
fn insist(out: &mut [u32], x: u32) {
    let mine = if UNIT_POS == 5 { x } else { 0 };
    assert!(mine != 1);
    assert!(mine != 2, "two is not allowed");
    assert_eq!(mine & 7, mine & 3);
    assert_ne!(mine, 3);
    let kept = if mine == 8 { None } else { Some(mine) };
    out[UNIT_POS] = kept.expect("eight is missing");
    match mine {
        9 => panic!("nine {{braces}} \"quotes\""),
        10 => unreachable!(),
        _ => {}
    }
}

fn assertions_are_faults_even_when_unchecked(client: &Client) -> Result<()> {
    let grid = Grid::new(1, 10);
    for (x, line, message) in [
        (1, "assert!(mine != 1)", "mine != 1"),
        (2, "assert!(mine != 2", "two is not allowed"),
        (4, "assert_eq!(", "assertion"),
        (3, "assert_ne!(", "assertion"),
        (8, "kept.expect(", "eight is missing"),
        (9, "9 => panic!(", "nine {braces} \"quotes\""),
        (10, "10 => unreachable!()", "unreachable"),
    ] {
        let checked = provoke(client, |out| insist::launch(client, grid, out, x))?;
        // SAFETY: there is an element for each unit.
        let unchecked = provoke(client, |out| unsafe {
            insist::launch_unchecked(client, grid, out, x)
        })?;
        assert_eq!(checked, unchecked);
        assert!(text_at(checked.location).contains(line), "{checked}");
        assert_mentions(&checked, &[message]);
    }
    insist::launch(client, grid, &mut client.empty(10)?, 16)?;
    client.sync()
}

#[kernel]
fn guarded(x: &[u32], out: &mut [u32], zero: u32) {
    let (at, divisor) = (UNIT_POS, UNIT_POS as u32 % 2);
    let mut sum = if at > 0 && at <= x.len() && x[at - 1] > 1 {
        1
    } else {
        0
    };
    sum += if divisor == 0 { 0 } else { 10 / divisor };
    for _ in 0..zero {
        sum += x[99] / zero;
    }
    sum += x.get(at).map_or(0, |item| item * 100);
    out[at] = sum;
}

fn code_that_is_not_reached_does_not_fault(client: &Client) -> Result<()> {
    let mut out = client.empty(5)?;
    guarded::launch(
        client,
        Grid::new(1, 5),
        &client.create(&[1, 2])?,
        &mut out,
        0,
    )?;
    assert_eq!(client.read(&out)?, [100, 210, 1, 10, 0]);
    Ok(())
}

/// Ends only by finding a zero, or by running off the buffer.
#[kernel]
fn search(x: &[u32], out: &mut [u32]) {
    let mut tile = Shared::<u32>::new(10);
    let mut at = UNIT_POS;
    while x[at] != 0 {
        at += 1;
    }
    tile[UNIT_POS] = at as u32;
    sync_cube();
    out[UNIT_POS] = tile[9 - UNIT_POS];
}

fn a_fault_ends_loops_and_passes_barriers(client: &Client) -> Result<()> {
    let x = client.create(&[1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1])?;
    let fault = provoke(client, |out| {
        search::launch(client, Grid::new(1, 10), &x, out)
    })?;
    assert_eq!(
        (text_at(fault.location), fault.details),
        ("while x[at] != 0 {".into(), [12, 12])
    );
    Ok(())
}
