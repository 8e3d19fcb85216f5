//! Cubes and grids of every shape, and lengths that end anywhere in a plane.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, oracle};

on_every_device!(
    every_built_in_matches_its_formula,
    every_cube_size_agrees_with_the_interpreter,
    lengths_around_each_plane_write_just_their_own,
    empty_buffers_and_grids_are_fine,
    one_kernel_sizes_the_next,
    grids_around_65536_cubes_run_each_cube_once,
);

/// 1, 3, 17, 64, 256 and 1,024 units, on one, two and three axes.
#[rustfmt::skip]
const CUBES: [[usize; 3]; 17] = [
    [1, 1, 1],
    [3, 1, 1], [1, 3, 1], [1, 1, 3],
    [17, 1, 1], [1, 17, 1], [1, 1, 17],
    [64, 1, 1], [8, 8, 1], [2, 8, 4],
    [256, 1, 1], [32, 8, 1], [16, 4, 4],
    [1024, 1, 1], [32, 32, 1], [8, 16, 8],
    [3, 17, 5],
];

/// Those that the device takes. A wgpu device may stop at 256 units.
fn cubes_for(client: &Client) -> impl Iterator<Item = [usize; 3]> {
    let most = client.properties().max_cube_units as usize;
    assert!(most >= 1024 || client.properties().id.starts_with("wgpu"));
    CUBES
        .into_iter()
        .filter(move |dim| dim.iter().product::<usize>() <= most.max(256))
}

const BUILT_INS: usize = 23;

#[kernel]
fn positions(out: &mut [[u32; BUILT_INS]]) {
    #[rustfmt::skip]
    let all = [
        UNIT_POS, UNIT_POS_X, UNIT_POS_Y, UNIT_POS_Z,
        CUBE_POS, CUBE_POS_X, CUBE_POS_Y, CUBE_POS_Z,
        CUBE_DIM, CUBE_DIM_X, CUBE_DIM_Y, CUBE_DIM_Z,
        CUBE_COUNT, CUBE_COUNT_X, CUBE_COUNT_Y, CUBE_COUNT_Z,
        ABSOLUTE_POS, ABSOLUTE_POS_X, ABSOLUTE_POS_Y, ABSOLUTE_POS_Z,
        PLANE_DIM, PLANE_POS, UNIT_POS_PLANE,
    ];
    #[unroll]
    for i in 0..BUILT_INS {
        out[CUBE_POS * CUBE_DIM + UNIT_POS][i] = all[i] as u32;
    }
}

fn every_built_in_matches_its_formula(client: &Client) -> Result<()> {
    let plane = client.properties().plane_dim as usize;
    let split = |at: usize, [x, y, _]: [usize; 3]| [at % x, at / x % y, at / x / y];
    for (index, dim) in cubes_for(client).step_by(2).enumerate() {
        let count = [[3, 1, 1], [2, 3, 1], [2, 2, 3]][index % 3];
        let [units, cubes] = [dim, count].map(|axes| axes.iter().product::<usize>());
        let mut out = client.empty(units * cubes)?;
        positions::launch(client, Grid::new(count, dim), &mut out)?;
        for (at, found) in client.read(&out)?.into_iter().enumerate() {
            let (unit, cube) = (at % units, at / units);
            let (in_cube, in_grid) = (split(unit, dim), split(cube, count));
            let [x, y, z] = [0, 1, 2].map(|axis| in_grid[axis] * dim[axis] + in_cube[axis]);
            let absolute = (z * count[1] * dim[1] + y) * count[0] * dim[0] + x;
            #[rustfmt::skip]
            let expected = [
                &[unit][..], &in_cube, &[cube], &in_grid, &[units], &dim, &[cubes], &count,
                &[absolute, x, y, z], &[plane, unit / plane, unit % plane],
            ];
            assert_eq!(
                found.map(|word| word as usize)[..],
                expected.concat(),
                "{count:?} of {dim:?}"
            );
        }
    }
    Ok(())
}

/// Divergent loops, a local array, shared memory across barriers, planes and atomics.
#[kernel]
fn medley(x: &[u32], out: &mut [u32], total: &[Atomic<u32>]) {
    let mut tile = Shared::<u32>::new(CUBE_DIM);
    let inside = ABSOLUTE_POS < x.len();
    let mut value = if inside { x[ABSOLUTE_POS] } else { 1 };
    let mut recent = [0u32; 4];
    for round in 0..value % 7 {
        recent[value as usize % 4] += round;
        value = value.wrapping_mul(31) ^ (value >> 3);
    }
    for shift in 1..3 {
        tile[UNIT_POS] = value;
        sync_cube();
        value = value.wrapping_add(tile[(UNIT_POS + shift) % CUBE_DIM] >> 1);
        sync_cube();
    }
    if !inside {
        return;
    }
    if value % 3 != 0 {
        value ^= plane_inclusive_sum(value & 0xff);
    }
    total[0].fetch_add(value);
    out[ABSOLUTE_POS] = value ^ recent[UNIT_POS_Y % 4];
}

fn every_cube_size_agrees_with_the_interpreter(client: &Client) -> Result<()> {
    let (oracle, plane) = (oracle(client), client.properties().plane_dim as usize);
    let mut random = fastrand::Rng::with_seed(7);
    for dim in cubes_for(client) {
        let units: usize = dim.iter().product();
        for len in [
            0,
            1,
            plane - 1,
            plane,
            plane + 1,
            2 * units - 1,
            2 * units,
            2 * units + 1,
        ] {
            let x: Vec<u32> = (0..len).map(|_| random.u32(..)).collect();
            let run = |client: &Client| {
                let (mut out, mut total) = (client.zeros(len + 2)?, client.zeros(1)?);
                let grid = Grid::new(len.div_ceil(units).max(1), dim);
                medley::launch(client, grid, &client.create(&x)?, &mut out, &mut total)?;
                client.read_many([&out, &total])
            };
            assert_eq!(
                run(client)?,
                run(&oracle)?,
                "{len} elements in cubes of {dim:?}"
            );
        }
    }
    Ok(())
}

fn lengths_around_each_plane_write_just_their_own(client: &Client) -> Result<()> {
    let plane = client.properties().plane_dim as usize;
    let ends = (plane..=256 + 2 * plane)
        .step_by(plane)
        .flat_map(|end| end - 1..=end + 1);
    for len in [0, 1].into_iter().chain(ends) {
        let x = client.create(Vec::from_iter(1..=len as u32))?;
        for units in [17, 256] {
            let whole = client.create(vec![7; len + 2 * plane])?;
            let (grid, mut out) = (Grid::new(len / units + 1, units), whole.slice(1..=len)?);
            super::double::launch(client, grid, &x, &mut out)?;
            let mut expected = vec![7; len + 2 * plane];
            (1..=len).for_each(|at| expected[at] = 2 * at as u32);
            assert_eq!(
                client.read(&whole)?,
                expected,
                "{len} elements in cubes of {units}"
            );
        }
    }
    Ok(())
}

#[kernel]
fn measure(x: &[u32], out: &mut [u32]) {
    out[0] = x.len() as u32;
    out[1] = u32::from(x.is_empty());
    for item in x {
        out[2] += item;
    }
}

fn empty_buffers_and_grids_are_fine(client: &Client) -> Result<()> {
    let (nothing, mut out) = (client.empty(0)?, client.create(&[9; 3])?);
    for grid in [
        Grid::new(0, 1),
        Grid::new((4, 0), 1),
        Grid::new((2, 2, 0), 1),
        Grid::cover(0),
    ] {
        measure::launch(client, grid, &nothing, &mut out)?;
    }
    assert_eq!(client.read(&out)?, [9; 3]);
    measure::launch(client, Grid::new(1, 1), &nothing, &mut out)?;
    assert_eq!(client.read(&out)?, [0, 1, 9]);
    super::double::launch(client, Grid::cover(1), &nothing, &mut client.empty(0)?)?;
    client.sync()
}

#[kernel]
fn count_odd(x: &[u32], cubes: &mut [u32]) {
    cubes[0] = 0;
    for &item in x {
        cubes[0] += item & 1;
    }
    (cubes[1], cubes[2]) = (2, 1);
}

#[kernel]
fn mark_cubes(out: &mut [u32]) {
    if UNIT_POS == 0 {
        out[CUBE_POS] = (CUBE_COUNT_X * 100 + CUBE_POS_Y * 10 + CUBE_POS_X) as u32;
    }
}

fn one_kernel_sizes_the_next(client: &Client) -> Result<()> {
    let mut cubes = client.empty(3)?;
    for (x, expected) in [
        ([1, 2, 3, 5], [300, 301, 302, 310, 311, 312, 0]),
        ([2; 4], [0; 7]),
    ] {
        let mut out = client.zeros(7)?;
        count_odd::launch(client, Grid::new(1, 1), &client.create(&x)?, &mut cubes)?;
        mark_cubes::launch(client, Grid::from_buffer(&cubes, 5), &mut out)?;
        assert_eq!(client.read(&out)?, expected);
    }
    Ok(())
}

#[kernel]
fn bump_own_cell(cells: &mut [u32]) {
    cells[CUBE_POS] += 1;
}

fn grids_around_65536_cubes_run_each_cube_once(client: &Client) -> Result<()> {
    for cubes in [65_535, 65_536, 70_001] {
        let mut cells = client.zeros(2 * 65_536)?;
        bump_own_cell::launch(client, Grid::new(cubes, 1), &mut cells)?;
        let cells = client.read(&cells)?;
        let wrong = (0..cells.len()).find(|&at| cells[at] != u32::from(at < cubes));
        assert_eq!(wrong, None, "{cubes} cubes");
    }
    Ok(())
}
