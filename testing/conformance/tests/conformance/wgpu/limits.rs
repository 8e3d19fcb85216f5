//! The device's limits do not show through.

use gridlane::prelude::*;
use gridlane::{Error, FaultKind, Result};
use gridlane_conformance::oracle;
use gridlane_conformance::wgpu::cuts_loops;

use super::{add, assert_fails, assert_works};

on_wgpu!(
    a_built_kernel_that_does_not_fit_is_refused_when_it_is_compiled,
    every_axis_takes_more_than_65535_cubes,
    a_kernel_takes_sixteen_buffers,
    a_kernel_writes_only_its_own_bytes_of_a_word,
    a_write_does_not_overtake_launches_on_a_recycled_slice,
    a_long_loop_is_whole_or_a_fault,
    no_way_of_counting_hides_a_cut,
    units_keep_what_they_read_as_they_left_a_loop,
    a_buffer_beyond_the_binding_limit_is_refused_with_the_limit,
    transfers_larger_than_all_the_staging_arrive,
    a_burst_reports_just_its_one_fault,
    timestamps_grow_with_the_work_between_them,
);

#[kernel]
fn mark(cells: &mut [u32]) {
    cells[CUBE_POS] += (CUBE_POS_X + 3 * CUBE_POS_Y + 5 * CUBE_POS_Z + CUBE_COUNT) as u32;
}

fn every_axis_takes_more_than_65535_cubes(client: &Client) -> Result<()> {
    const LONG: usize = 70_001;
    for (x, y, z) in [(LONG, 2, 1), (2, LONG, 1), (1, 2, LONG)] {
        for is_indirect in [false, true] {
            let counts = client.create(vec![x as u32, y as u32, z as u32])?;
            let grid = match is_indirect {
                true => Grid::from_buffer(&counts, 1),
                false => Grid::new((x, y, z), 1),
            };
            let mut cells = client.zeros(2 * LONG)?;
            mark::launch(client, grid, &mut cells)?;
            let wanted = |at| (at % x + 3 * (at / x % y) + 5 * (at / x / y) + 2 * LONG) as u32;
            let cells = client.read(&cells)?;
            assert!(
                cells.into_iter().eq((0..2 * LONG).map(wanted)),
                "{x} {y} {z}"
            );
        }
    }
    Ok(())
}

#[kernel]
#[allow(clippy::too_many_arguments, reason = "that is the test")]
fn sixteen(
    x0: &mut [u16],
    x1: &[u16],
    x2: &mut [u16],
    x3: &[u16],
    x4: &mut [u16],
    x5: &[u16],
    x6: &mut [u16],
    x7: &[u16],
    x8: &mut [u16],
    x9: &[u16],
    x10: &mut [u16],
    x11: &[u16],
    x12: &mut [u16],
    x13: &[u16],
    x14: &mut [u16],
    last: &[u16],
) {
    let i = UNIT_POS;
    x0[i] += x1[i];
    x2[i] += x3[i];
    x4[i] += x5[i];
    x6[i] += x7[i];
    x8[i] += x9[i];
    x10[i] += x11[i];
    x12[i] += x13[i];
    x14[i] += last[i];
}

fn a_kernel_takes_sixteen_buffers(client: &Client) -> Result<()> {
    let start = |nth: u16| [0, 1, 2, 3, 4].map(|at| 100 * nth + at);
    let whole = (0..16).map(|nth| client.create(start(nth).to_vec()));
    let whole = whole.collect::<Result<Vec<_>>>()?;
    let mut views = whole
        .iter()
        .map(|it| it.slice(1..4))
        .collect::<Result<Vec<_>>>()?;
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = &mut views[..] else {
        unreachable!("there are sixteen");
    };
    sixteen::launch(
        client,
        Grid::new(1, 3),
        a,
        b,
        c,
        d,
        e,
        f,
        g,
        h,
        i,
        j,
        k,
        l,
        m,
        n,
        o,
        p,
    )?;
    for (buffer, nth) in whole.iter().zip(0..) {
        let mut wanted = start(nth);
        for at in (1..4).filter(|_| nth % 2 == 0) {
            wanted[at] += start(nth + 1)[at];
        }
        assert_eq!(client.read(buffer)?, wanted, "buffer {nth}");
    }
    Ok(())
}

#[kernel]
fn invert(x: &[u8], out: &mut [u8]) {
    if ABSOLUTE_POS < out.len() {
        out[ABSOLUTE_POS] = !x[ABSOLUTE_POS];
    }
}

fn a_kernel_writes_only_its_own_bytes_of_a_word(client: &Client) -> Result<()> {
    for (from, to, len) in [
        (0, 1, 1),
        (1, 6, 5),
        (259, 2, 255),
        (3, 261, 258),
        (7, 7, 0),
    ] {
        let mut wanted: Vec<u8> = (0..521).map(|at| (at * 7) as u8).collect();
        let bytes = client.create(&wanted[..])?;
        let (x, mut out) = (bytes.slice(from..from + len)?, bytes.slice(to..to + len)?);
        invert::launch(client, Grid::new(5, 64), &x, &mut out)?;
        (0..len).for_each(|at| wanted[to + at] = !wanted[from + at]);
        assert_eq!(client.read(&bytes)?, wanted, "{len} bytes at {to}");
    }
    Ok(())
}

fn a_write_does_not_overtake_launches_on_a_recycled_slice(client: &Client) -> Result<()> {
    let out = client.zeros::<u8>(200)?;
    for round in 0..200 {
        let (x, mut cell) = (client.create(vec![round as u8])?, out.slice(round..=round)?);
        invert::launch(client, Grid::new(1, 1), &x, &mut cell)?;
    }
    assert!(
        client
            .read(&out)?
            .into_iter()
            .eq((0..200).map(|it: u8| !it))
    );
    Ok(())
}

#[device]
fn stir(outer: u32, inner: u32) -> u32 {
    let mut hash = 1u32;
    for i in 0..outer {
        for j in 0..inner {
            hash = (hash ^ i ^ j).wrapping_mul(747_796_405);
        }
    }
    hash
}

/// Only the last unit has long loops.
#[kernel]
fn stir_last(out: &mut [u32], outer: u32, inner: u32) {
    let rounds = if ABSOLUTE_POS == out.len() - 1 {
        outer
    } else {
        0
    };
    out[ABSOLUTE_POS] = stir(rounds, inner);
}

fn a_long_loop_is_whole_or_a_fault(client: &Client) -> Result<()> {
    let around_the_cut = (65_525..65_540).map(|rounds| (1, rounds));
    // Short loops come first, since they get a shader that does not look for a cut.
    let short = [(3, 3), (1, 14_000), (200, 200), (1, 60_000)];
    let all = (short.into_iter().chain(around_the_cut)).chain([(1, 100_000), (400, 400)]);
    for (units, (outer, inner)) in all.flat_map(|rounds| [(21, rounds), (32, rounds)]) {
        let mut out = client.zeros(3 * units)?;
        stir_last::launch(client, Grid::new(3, units), &mut out, outer, inner)?;
        match client.read(&out) {
            Ok(out) => assert_eq!(out[3 * units - 1], stir(outer, inner), "{outer} by {inner}"),
            Err(Error::Fault(fault)) if cuts_loops() && outer * inner > 60_000 => {
                assert_eq!(fault.kind, FaultKind::LoopCutShort);
                assert_eq!(fault.location.file, file!());
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Counts rounds. Each way has a variable with few values, which alone does not end its loop.
#[kernel]
fn count_rounds(out: &mut [u32], n: u32, #[comptime] way: u32) {
    let (mut rounds, mut byte, mut halved, mut down) = (0u32, 0u8, n, n);
    while match way {
        0 => down > 0,
        1 => byte != 1 || rounds < n,
        _ => halved > 0 || rounds < n,
    } {
        (rounds, byte) = (rounds + 1, byte.wrapping_add(1));
        (halved, down) = (halved >> 1, down.wrapping_sub(1));
    }
    out[UNIT_POS] = rounds;
}

fn no_way_of_counting_hides_a_cut(client: &Client) -> Result<()> {
    for way in 0..3 {
        for n in [257, 300 * 256 + 1] {
            let mut out = client.zeros(16)?;
            count_rounds::launch(client, Grid::new(1, 16), &mut out, n, way)?;
            match client.read(&out) {
                Err(Error::Fault(fault)) if cuts_loops() && n > 60_000 => {
                    assert_eq!(fault.kind, FaultKind::LoopCutShort);
                }
                out => assert_eq!(out?, [n; 16], "way {way}"),
            }
        }
    }
    Ok(())
}

#[kernel]
fn next_multiple(x: &[u32], out: &mut [[u32; 3]]) {
    let (mut at, mut kept) = (UNIT_POS, [0; 2]);
    let (found, company) = loop {
        let (value, company) = (x[at % 64], plane_sum(1u32));
        kept[1] = value + 1;
        if value % 5 == 0 {
            break (value, company);
        }
        at += 1;
    };
    out[UNIT_POS] = [found, kept[1], company];
}

fn units_keep_what_they_read_as_they_left_a_loop(client: &Client) -> Result<()> {
    let run = |client: &Client| {
        let (x, mut out) = (client.create(Vec::from_iter(1..=64))?, client.empty(32)?);
        next_multiple::launch(client, Grid::new(1, 32), &x, &mut out)?;
        client.read(&out)
    };
    let found = run(client)?;
    assert_eq!((found[0][0], found[4][1], found[5][0]), (5, 6, 10));
    assert_eq!(found, run(&oracle(client))?);
    Ok(())
}

fn a_buffer_beyond_the_binding_limit_is_refused_with_the_limit(client: &Client) -> Result<()> {
    let most = client.properties().max_buffer_bytes;
    let refused = client.empty::<u8>(most as usize + 1);
    assert!(matches!(refused, Err(Error::BufferSize { limit, .. }) if limit == most));
    assert_fails(refused, &[&format!("allows {most} bytes")]);

    let len = most.min(128 << 20) as usize / 4;
    let largest = client.zeros::<u32>(len)?;
    bump_last::launch(client, Grid::new(1, 1), &mut largest.clone())?;
    assert_eq!(client.read(&largest.slice(len - 2..)?)?, [0, 1]);
    Ok(())
}

#[kernel]
fn bump_last(x: &mut [u32]) {
    let last = x.len() - 1;
    x[last] += 1;
}

fn transfers_larger_than_all_the_staging_arrive(client: &Client) -> Result<()> {
    let len = (19 << 20) + 3;
    let pattern: Vec<u8> = (0..251).collect();
    let data = &pattern.repeat(len / 251 + 1)[..len];
    let whole = client.zeros::<u8>(2 * len + 8)?;
    let mut first = whole.slice(1..=len)?;
    client.write(&mut first, data)?;
    // Within one page, first at another place in a word and then at the same one.
    for start in [len + 1, len + 2] {
        let mut second = whole.slice(start..start + len)?;
        client.copy(&first, &mut second)?;
        assert!(client.read(&second)? == data, "from {start}");
    }
    Ok(())
}

#[kernel]
fn look_up(table: &[u32], out: &mut [u32]) {
    out[0] = table[out[0] as usize];
}

fn a_burst_reports_just_its_one_fault(client: &Client) -> Result<()> {
    let table = client.create(vec![7, 8])?;
    let index = |nth: u32| if nth == 777 { 5 } else { nth % 2 };
    let cells = (0..1000).map(|nth| client.create(vec![index(nth)]));
    let mut cells = cells.collect::<Result<Vec<_>>>()?;
    for cell in &mut cells {
        look_up::launch(client, Grid::new(1, 1), &table, cell)?;
    }
    assert_fails(client.sync(), &["look_up", "5"]);
    for (cell, nth) in cells.iter().zip(0..).skip(500).take(300) {
        assert_eq!(
            client.read(cell).ok(),
            (nth != 777).then(|| vec![7 + nth % 2])
        );
    }
    assert_works(client);
    Ok(())
}

fn timestamps_grow_with_the_work_between_them(client: &Client) -> Result<()> {
    let mut x = client.zeros(1 << 18)?;
    let mut stamps = vec![];
    // More than one submission's worth.
    for round in 0..600 {
        stamps.push(client.timestamp());
        if round % 100 == 50 {
            add::launch(client, Grid::cover(1 << 18), &mut x, 1)?;
        }
    }
    let times = stamps.into_iter().map(|stamp| stamp.wait());
    let times = times.collect::<Result<Vec<_>>>()?;
    assert!(times.is_sorted());
    assert!((50..600).step_by(100).all(|at| times[at + 1] > times[at]));
    Ok(())
}

fn a_built_kernel_that_does_not_fit_is_refused_when_it_is_compiled(client: &Client) {
    let refused = client.compile("large", 1, |b| {
        let (out, at) = (
            b.buffer_mut("out", &gridlane::build::Type::U32),
            b.built_in(&CUBE_POS),
        );
        let row = b.local("row", b.constant(1u32), 30_000);
        b.store(b.index(out, at), b.load(b.index(row, at)));
    });
    assert_fails(refused, &["120000"]);
}
