//! Plane operations under partial masks, against formulas on the host.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

on_every_device!(
    reductions_and_scans_skip_inactive_units,
    votes_and_shuffles_skip_inactive_units,
    a_loop_thins_out_its_plane,
    the_plane_width_can_index_a_short_array_behind_a_test,
);

/// Two cubes, each of which ends in a partial plane.
const UNITS: usize = 75;
const ALL: usize = 2 * UNITS;

fn masks() -> Vec<Vec<u32>> {
    let mut random = fastrand::Rng::with_seed(3);
    let mut mask = |on: &mut dyn FnMut(usize, u8) -> bool| {
        (0..ALL)
            .map(|unit| on(unit, random.u8(..)).into())
            .collect()
    };
    vec![
        mask(&mut |_, _| true),
        mask(&mut |_, _| false),
        mask(&mut |unit, _| unit % 2 == 1),
        mask(&mut |unit, _| unit % UNITS == 31),
        mask(&mut |_, dice| dice < 128),
        mask(&mut |_, dice| dice < 40),
    ]
}

/// The units of the plane of `unit`, as positions in the grid.
fn plane_of(client: &Client, unit: usize) -> std::ops::Range<usize> {
    let (width, cube) = (client.properties().plane_dim as usize, unit - unit % UNITS);
    let first = unit - unit % UNITS % width;
    first..(first + width).min(cube + UNITS)
}

#[kernel]
fn combine<T: Numeric + Element>(x: &[T], mask: &[u32], out: &mut [[T; 12]]) {
    if mask[ABSOLUTE_POS] != 0 {
        let x = x[ABSOLUTE_POS];
        out[ABSOLUTE_POS] = [
            plane_sum(x),
            plane_inclusive_sum(x),
            plane_exclusive_sum(x),
            plane_product(x),
            plane_inclusive_product(x),
            plane_exclusive_product(x),
            plane_min(x),
            plane_inclusive_min(x),
            plane_exclusive_min(x),
            plane_max(x),
            plane_inclusive_max(x),
            plane_exclusive_max(x),
        ];
    }
}

/// `values` must combine exactly in any order. `ends` are the identities of the minimum and maximum.
fn check_combine<T: Numeric + Element>(
    client: &Client,
    values: &[f64],
    ends: [T; 2],
) -> Result<()> {
    let x: Vec<T> = (0..ALL)
        .map(|unit| T::from_f64(values[unit * 7 % values.len()]))
        .collect();
    let operations: [fn(T, T) -> T; 4] = [T::add, T::mul, T::min, T::max];
    for mask in masks() {
        let mut out = client.zeros(ALL)?;
        combine::launch(
            client,
            Grid::new(2, UNITS),
            &client.create(&x)?,
            &client.create(&mask)?,
            &mut out,
        )?;
        for (unit, found) in client.read(&out)?.into_iter().enumerate() {
            let plane = plane_of(client, unit);
            let expected: [T; 12] = std::array::from_fn(|at| {
                let active = (plane.start..[plane.end, unit + 1, unit][at % 3])
                    .filter(|&other| mask[other] != 0);
                let identity = [T::ZERO, T::ONE, ends[0], ends[1]][at / 3];
                if mask[unit] == 0 {
                    T::ZERO
                } else {
                    active
                        .map(|other| x[other])
                        .fold(identity, operations[at / 3])
                }
            });
            let numbers = |row: [T; 12]| row.map(|x| Some(x.to_f64()).filter(|x| !x.is_nan()));
            assert_eq!(
                numbers(found),
                numbers(expected),
                "unit {unit} of {} under {mask:?}",
                std::any::type_name::<T>()
            );
        }
    }
    Ok(())
}

fn reductions_and_scans_skip_inactive_units(client: &Client) -> Result<()> {
    let signed = [1.0, -1.0, 2.0, 1.0, -1.0, 1.0, 1.0, -2.0, 1.0];
    check_combine(client, &signed, [i32::MAX, i32::MIN])?;
    check_combine(client, &signed, [i64::MAX, i64::MIN])?;
    check_combine(client, &signed.map(f64::abs), [u32::MAX, 0])?;
    check_combine(client, &signed, [f32::NAN; 2])?;
    check_combine(client, &signed, [f16::NAN; 2])
}

#[kernel]
fn exchange(x: &[u32], mask: &[u32], out: &mut [[u64; 11]]) {
    if mask[ABSOLUTE_POS] == 0 {
        return;
    }
    let x = x[ABSOLUTE_POS];
    let (narrow, wide) = plane_shuffle_xor((x as u8, u64::from(x) << 32), 1);
    out[ABSOLUTE_POS] = [
        plane_any(x % 8 == 0) as u64,
        plane_all(x % 8 != 0) as u64,
        plane_ballot(x % 2 == 0),
        plane_elect() as u64,
        plane_broadcast(x, 2) as u64,
        plane_shuffle(x, x as usize % 70) as u64,
        plane_shuffle_up(x, 3) as u64,
        plane_shuffle_down(x, 2) as u64,
        plane_shuffle_xor(x, 5) as u64,
        wide + narrow as u64,
        plane_sum(Vector::new([1, x]))[1] as u64,
    ];
}

fn votes_and_shuffles_skip_inactive_units(client: &Client) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(5);
    let x: Vec<u32> = (0..ALL).map(|_| random.u32(..1000)).collect();
    for mask in masks() {
        let mut out = client.zeros(ALL)?;
        exchange::launch(
            client,
            Grid::new(2, UNITS),
            &client.create(&x)?,
            &client.create(&mask)?,
            &mut out,
        )?;
        for (unit, found) in client.read(&out)?.into_iter().enumerate() {
            let plane = plane_of(client, unit);
            let active = || plane.clone().filter(|&other| mask[other] != 0);
            let lane = unit - plane.start;
            let from = |lane: usize| {
                u64::from(
                    x[active()
                        .find(|other| other - plane.start == lane)
                        .unwrap_or(unit)],
                )
            };
            let expected = [
                active().any(|other| x[other] % 8 == 0).into(),
                active().all(|other| x[other] % 8 != 0).into(),
                active()
                    .filter(|&other| x[other] % 2 == 0)
                    .map(|other| 1 << (other - plane.start))
                    .sum(),
                (active().next() == Some(unit)).into(),
                from(2),
                from(x[unit] as usize % 70),
                from(lane.wrapping_sub(3)),
                from(lane + 2),
                from(lane ^ 5),
                (from(lane ^ 1) << 32) + from(lane ^ 1) % 256,
                active().map(|other| u64::from(x[other])).sum(),
            ];
            assert_eq!(
                found,
                if mask[unit] == 0 { [0; 11] } else { expected },
                "unit {unit} under {mask:?}"
            );
        }
    }
    Ok(())
}

#[kernel]
fn thin_out(rounds: &[u32], out: &mut [[u32; 2]]) {
    let mut met = 0;
    for _ in 0..rounds[ABSOLUTE_POS] {
        met += plane_sum(1u32);
    }
    out[ABSOLUTE_POS] = [met, plane_sum(1u32)];
}

fn a_loop_thins_out_its_plane(client: &Client) -> Result<()> {
    let rounds: Vec<u32> = (0..ALL as u32).map(|unit| unit * unit % 7).collect();
    let mut out = client.empty(ALL)?;
    thin_out::launch(
        client,
        Grid::new(2, UNITS),
        &client.create(&rounds)?,
        &mut out,
    )?;
    for (unit, found) in client.read(&out)?.into_iter().enumerate() {
        let plane = plane_of(client, unit);
        let met = plane
            .clone()
            .map(|other| rounds[other].min(rounds[unit]))
            .sum();
        assert_eq!(found, [met, plane.len() as u32], "unit {unit}");
    }
    Ok(())
}

#[kernel]
fn by_width(out: &mut [u32], #[comptime] form: u32) {
    let table = [out[0], out[0] + 1];
    let at = match form {
        0 => PLANE_DIM,
        1 => PLANE_DIM as u32 as usize,
        2 => PLANE_DIM as i64 as usize,
        _ => PLANE_DIM * 2 - 1,
    };
    out[0] = if at < 2 { table[at] } else { 9 };
}

fn the_plane_width_can_index_a_short_array_behind_a_test(client: &Client) -> Result<()> {
    let wanted = if client.properties().plane_dim == 1 {
        6
    } else {
        9
    };
    for form in 0..4 {
        let mut out = client.create(&[5])?;
        by_width::launch(client, Grid::new(1, 1), &mut out, form)?;
        assert_eq!(client.read(&out)?, [wanted], "form {form}");
    }
    Ok(())
}
