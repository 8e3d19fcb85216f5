//! `GRIDLANE_EXPLAIN` names what is slow at the user's own lines, and nothing else.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{open, reopen};

use super::{assert_mentions, double};
use crate::runtime::scratch_path;
use gridlane_conformance::process::{is_child, run_child};

#[device]
fn look_up(table: &[u32], key: u32) -> u32 {
    table[key as usize]
}

#[kernel]
fn chase(table: &[u32], out: &mut [u32], counts: &[Atomic<u32>]) {
    let mut key = out[ABSOLUTE_POS];
    while key != 0 {
        key = look_up(table, key);
    }
    let turn = counts[table[ABSOLUTE_POS] as usize].fetch_add(1);
    out[turn as usize] = plane_sum(key);
}

#[kernel]
fn hoard(x: &[f32], out: &mut [f32], rounds: usize) {
    let mut sums = [0.0f32; 48];
    for round in 0..rounds {
        #[unroll]
        for k in 0..48 {
            sums[k] = sums[k] * x[round] + x[ABSOLUTE_POS + k];
        }
    }
    #[unroll]
    for k in 0..48 {
        if sums[k] > 0.0 {
            out[ABSOLUTE_POS + k] = plane_sum(sums[k]);
        }
    }
}

/// What a child that makes these launches says about its kernels.
fn report(setting: &str, launches: impl Fn(&Client) -> Result<()>) -> Result<Option<String>> {
    if !is_child() {
        return Ok(Some(run_child(&[("GRIDLANE_EXPLAIN", setting)])));
    }
    let client = open("cpu");
    launches(&client)?;
    client.sync().map(|()| None)
}

fn one_double(client: &Client) -> Result<()> {
    let (x, mut out) = (client.zeros(1)?, client.zeros(1)?);
    double::launch(client, Grid::new(1, 64), &x, &mut out)?;
    client.sync()
}

/// The part of a report under one title.
#[track_caller]
fn note<'a>(report: &'a str, title: &str) -> &'a str {
    let mut notes = report.split("\n\nnote: ");
    let note = notes.find(|note| note.starts_with(title));
    note.unwrap_or_else(|| panic!("no `{title}` in: {report}"))
}

#[test]
fn slow_accesses_on_the_cpu_are_shown_at_their_lines() -> Result<()> {
    let launch = |client: &Client| {
        let (table, mut out, mut counts) = (client.zeros(64)?, client.zeros(64)?, client.zeros(1)?);
        chase::launch(client, Grid::new(1, 64), &table, &mut out, &mut counts)
    };
    let Some(report) = report("1", launch)? else {
        return Ok(());
    };
    assert_mentions(&report, &["note: kernel `chase` runs each cube as"]);
    for (title, code) in [
        ("gather", "table[key as usize]"),
        ("gather", "called from"),
        ("bounds check in a loop", "table[key as usize]"),
        ("loop that lanes leave apart", "while key != 0"),
        ("atomic operation by turns", "fetch_add(1)"),
        ("scatter", "out[turn as usize]"),
    ] {
        assert_mentions(&note(&report, title), &[code, file!(), "^", "= help: "]);
    }
    assert!(!report.contains("let mut key"), "{report}");
    Ok(())
}

#[test]
fn spills_and_masked_stores_on_the_cpu_are_shown() -> Result<()> {
    let launch = |client: &Client| {
        let (x, mut out) = (client.zeros(200)?, client.zeros(200)?);
        hoard::launch(client, Grid::new(1, 64), &x, &mut out, 1)
    };
    if let Some(report) = report("1", launch)? {
        assert_mentions(&note(&report, "spill"), &["sums[k]"]);
        assert_mentions(&note(&report, "masked store"), &["out[ABSOLUTE_POS + k]"]);
    }
    Ok(())
}

#[test]
fn a_plain_kernel_on_the_cpu_is_called_so_even_from_the_cache() -> Result<()> {
    let twice = |client: &Client| {
        let cache = scratch_path();
        (0..2).try_for_each(|_| one_double(&reopen(client, |it| it.with_cache(&cache))))
    };
    if let Some(report) = report("1", twice)? {
        let plain = report.matches("nothing in it is known to be slow");
        assert_eq!(plain.count(), 2, "{report}");
    }
    Ok(())
}

#[test]
fn the_cpu_explains_nothing_unless_asked() -> Result<()> {
    if let Some(report) = report("", one_double)? {
        assert_eq!(report, "");
    }
    Ok(())
}

#[kernel]
fn mixed(x: &[f32], places: &[u32], out: &mut [f32], width: u32) {
    let (column, row) = (ABSOLUTE_POS_X as u32, ABSOLUTE_POS_Y as u32);
    let at = (row * width + column) as usize;
    if column < width / 4 {
        out[at] = x[at] + x[at + 1] + x[at + 2];
    } else {
        out[at] = x[places[at] as usize];
    }
}

#[kernel]
fn rows(x: &[f32], out: &mut [[f32; 2]], n: usize) {
    let mut sums = [x[ABSOLUTE_POS % n]; 9];
    for k in 0..n {
        sums[0] += x[ABSOLUTE_POS * n + k];
    }
    if sums[0] > 0.0 {
        out[ABSOLUTE_POS] = [plane_sum(sums[0]), sums[UNIT_POS % 9]];
    }
}

#[test]
fn the_cpu_tells_a_real_gather_from_what_only_looks_like_one() -> Result<()> {
    let launch = |client: &Client| {
        let (x, places, mut out) = (client.zeros(99)?, client.zeros(99)?, client.zeros(99)?);
        mixed::launch(client, Grid::new(1, (8, 8)), &x, &places, &mut out, 8)?;
        client.sync()?;
        rows::launch(client, Grid::new(1, 64), &x, &mut client.zeros(64)?, 1)
    };
    let Some(report) = report("1", launch)? else {
        return Ok(());
    };
    let (mixed, rows) = report.split_once("kernel `rows`").unwrap();
    assert_mentions(&note(mixed, "gather"), &["x[places[at] as usize]"]);
    assert_mentions(
        &note(rows, "index from a division"),
        &["x[ABSOLUTE_POS % n]"],
    );
    assert_mentions(&note(rows, "array at an index"), &["sums[UNIT_POS % 9]"]);
    assert_mentions(&note(rows, "masked store"), &["out[ABSOLUTE_POS]"]);
    assert!(!rows.contains("note: gather"), "{rows}");
    Ok(())
}
