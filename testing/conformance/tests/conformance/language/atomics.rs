//! Every atomic operation, in buffers and in shared memory.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, on_host_devices};

on_every_device!(
    atomics_of_32_bits_lose_no_update,
    atomics_of_64_bits_lose_no_update,
    each_unit_gets_its_own_ticket,
    atomics_on_16_bit_floats_are_refused,
);
on_host_devices!(narrow_atomics_lose_no_update);

const CUBES: usize = 3;
const UNITS: usize = 37;
const CELLS: usize = 8;
const START: [i32; CELLS] = [0, 0, 9, -9, 0, -1, 0, 0];

/// Updates whose outcome does not depend on their order.
#[device]
fn arithmetic<T: Numeric>(cells: &[Atomic<T>], x: T) {
    cells[0].fetch_add(x);
    cells[1].fetch_sub(x);
    cells[2].fetch_min(x);
    cells[3].fetch_max(x);
    let mut seen = cells[4].load();
    while let Err(now) = cells[4].compare_exchange(seen, seen + T::ONE) {
        seen = now;
    }
}

#[device]
fn bitwise<T: Int>(cells: &[Atomic<T>], x: T) {
    arithmetic(cells, x);
    cells[5].fetch_and(x | T::from_i32(0x55));
    cells[6].fetch_or(x & T::from_i32(0x55));
    cells[7].fetch_xor(x);
}

/// Applies `update` to the buffer `whole` from every unit, and to shared memory from each cube.
#[device]
fn contend<T: Numeric>(
    x: &[T],
    whole: &[Atomic<T>],
    cubes: &mut [T],
    update: impl Fn(&[Atomic<T>], T),
) {
    let shared = Shared::<Atomic<T>>::new(CELLS);
    if UNIT_POS < CELLS {
        shared[UNIT_POS].store(cubes[CUBE_POS * CELLS + UNIT_POS]);
    }
    sync_cube();
    if UNIT_POS % 5 != 1 {
        update(whole, x[ABSOLUTE_POS]);
        update(&shared, x[ABSOLUTE_POS]);
    }
    sync_cube();
    if UNIT_POS < CELLS {
        cubes[CUBE_POS * CELLS + UNIT_POS] = shared[UNIT_POS].load();
    }
}

#[kernel]
fn contend_ints<T: Int + Element>(x: &[T], whole: &[Atomic<T>], cubes: &mut [T]) {
    contend(x, whole, cubes, |cells, x| bitwise(cells, x));
}

#[kernel]
fn contend_floats<F: Float>(x: &[F], whole: &[Atomic<F>], cubes: &mut [F]) {
    contend(x, whole, cubes, |cells, x| arithmetic(cells, x));
}

type Launcher<T> = fn(&Client, Grid, &Buffer<T>, &mut Buffer<T>, &mut Buffer<T>) -> Result<()>;

/// Compares with `step`, which takes a cell's number, its value and a unit's operand.
fn check<T: Numeric + Element>(
    client: &Client,
    x: Vec<T>,
    launch: Launcher<T>,
    step: fn(usize, T, T) -> T,
) -> Result<()> {
    let start = START.map(T::from_i32);
    let (mut whole, mut cubes) = (
        client.create(&start)?,
        client.create([start; CUBES].concat())?,
    );
    launch(
        client,
        Grid::new(CUBES, UNITS),
        &client.create(&x)?,
        &mut whole,
        &mut cubes,
    )?;
    let after = |units: std::ops::Range<usize>| -> Vec<T> {
        let active = units.filter(|unit| unit % UNITS % 5 != 1);
        (0..CELLS)
            .map(|cell| {
                active
                    .clone()
                    .fold(start[cell], |old, unit| step(cell, old, x[unit]))
            })
            .collect()
    };
    let name = std::any::type_name::<T>();
    assert_eq!(
        client.read(&whole)?,
        after(0..CUBES * UNITS),
        "{name} in a buffer"
    );
    let expected: Vec<T> = (0..CUBES)
        .flat_map(|cube| after(cube * UNITS..(cube + 1) * UNITS))
        .collect();
    assert_eq!(client.read(&cubes)?, expected, "{name} in shared memory");
    Ok(())
}

fn ints<T: Int + Element>(client: &Client) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(11);
    let x = (0..CUBES * UNITS)
        .map(|_| T::from_u64(random.u64(..)))
        .collect();
    check(client, x, contend_ints::launch, |cell, old: T, x| {
        let mask = T::from_i32(0x55);
        let (sum, difference) = (old.wrapping_add(x), old.wrapping_sub(x));
        [
            sum,
            difference,
            old.min(x),
            old.max(x),
            old.wrapping_add(T::ONE),
            old & (x | mask),
            old | (x & mask),
            old ^ x,
        ][cell]
    })
}

fn floats<F: Float>(client: &Client) -> Result<()> {
    let x = (0..CUBES * UNITS)
        .map(|unit| F::from_f32((unit * 7 % 9) as f32 / 2.0 - 2.0))
        .collect();
    check(client, x, contend_floats::launch, |cell, old: F, x| {
        [
            old + x,
            old - x,
            old.min(x),
            old.max(x),
            old + F::ONE,
            old,
            old,
            old,
        ][cell]
    })
}

fn atomics_of_32_bits_lose_no_update(client: &Client) -> Result<()> {
    [ints::<u32>, ints::<i32>, floats::<f32>]
        .iter()
        .try_for_each(|check| check(client))
}

fn atomics_of_64_bits_lose_no_update(client: &Client) -> Result<()> {
    [ints::<u64>, ints::<i64>, floats::<f64>]
        .iter()
        .try_for_each(|check| check(client))
}

fn narrow_atomics_lose_no_update(client: &Client) -> Result<()> {
    ints::<u8>(client)?;
    ints::<i16>(client)
}

fn atomics_on_16_bit_floats_are_refused(client: &Client) -> Result<()> {
    for refused in [floats::<f16>(client), floats::<bf16>(client)] {
        super::assert_mentions(&refused.unwrap_err(), &["atomics.rs", "use `f32`"]);
    }
    Ok(())
}

#[kernel]
fn tickets(cells: &[Atomic<u32>], out: &mut [[u32; 5]]) {
    let shared = Shared::<Atomic<u32>>::new(2);
    if UNIT_POS < 2 {
        shared[UNIT_POS].store(0);
    }
    sync_cube();
    let me = UNIT_POS as u32 + 1;
    out[UNIT_POS] = [
        cells[0].fetch_add(1),
        shared[0].fetch_add(1),
        cells[1].swap(me),
        shared[1].swap(me),
        cells[2].compare_exchange(0, me).is_ok() as u32,
    ];
    sync_cube();
    if UNIT_POS == 0 {
        cells[3].store(shared[1].load());
    }
}

fn each_unit_gets_its_own_ticket(client: &Client) -> Result<()> {
    let (mut cells, mut out) = (client.zeros(4)?, client.empty(100)?);
    tickets::launch(client, Grid::new(1, 100), &mut cells, &mut out)?;
    let (cells, out) = (client.read(&cells)?, client.read(&out)?);
    // What each unit took and what is left are, together, every value that the cell has held.
    for (column, left) in [cells[0], 100, cells[1], cells[3]].into_iter().enumerate() {
        let mut seen: Vec<u32> = out.iter().map(|row| row[column]).chain([left]).collect();
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..=100), "column {column}");
    }
    let winners: Vec<u32> = (1..=100)
        .filter(|&unit| out[unit as usize - 1][4] == 1)
        .collect();
    assert_eq!(winners, [cells[2]]);
    Ok(())
}
