//! Races within a cube and between cubes, and accesses out of range in unchecked launches.

use gridlane::Result;
use gridlane::prelude::*;

use super::{assert_reported, sanitizer};

const SOURCE: &str = include_str!("races.rs");

#[kernel]
fn reverse(out: &mut [u32], #[comptime] barrier: bool) {
    let mut tile = Shared::<u32>::new(8);
    tile[UNIT_POS] = 0;
    sync_cube();
    tile[UNIT_POS] = UNIT_POS as u32; // no barrier
    if barrier {
        sync_cube();
    }
    out[UNIT_POS] = tile[7 - UNIT_POS]; // no barrier
}

#[test]
fn a_missing_barrier_names_both_lines_and_both_units() -> Result<()> {
    let client = sanitizer();
    let mut out = client.empty(8)?;
    reverse::launch(&client, Grid::new(1, 8), &mut out, false)?;
    let words = [
        "data race in kernel `reverse`",
        "element 4",
        "unit 3 of cube 0 reads",
        "unit 4 of cube 0 writes",
        "sync_cube()",
    ];
    assert_reported(&client, SOURCE, "no barrier", &words)?;
    assert!(client.read(&out).is_err());

    let mut out = client.empty(8)?;
    reverse::launch(&client, Grid::new(1, 8), &mut out, true)?;
    assert_eq!(client.read(&out)?, [7, 6, 5, 4, 3, 2, 1, 0]);
    Ok(())
}

#[kernel]
fn tiled_sum(x: &[f32], out: &mut [f32]) {
    let mut tile = Shared::<f32>::new(4);
    let mut sum = 0.0;
    for start in (0..x.len()).step_by(4) {
        tile[UNIT_POS] = x[start + UNIT_POS]; // tile reused
        sync_cube();
        for k in 0..4 {
            sum += tile[k]; // tile reused
        }
    }
    out[UNIT_POS] = sum;
}

#[test]
fn a_tile_that_is_refilled_too_early() -> Result<()> {
    let client = sanitizer();
    let mut out = client.empty(4)?;
    tiled_sum::launch(
        &client,
        Grid::new(1, 4),
        &client.create(&[1.0; 4])?,
        &mut out,
    )?;
    assert_eq!(client.read(&out)?, [4.0; 4]);
    tiled_sum::launch(
        &client,
        Grid::new(1, 4),
        &client.create(&[1.0; 8])?,
        &mut out,
    )?;
    assert_reported(&client, SOURCE, "tile reused", &["data race"])
}

#[kernel]
fn lockstep_sum(out: &mut [u32]) {
    let mut tile = Shared::<u32>::new(16);
    tile[UNIT_POS] = 1;
    sync_cube();
    let mut step = 8;
    while step > 0 {
        if UNIT_POS < step {
            let other = tile[UNIT_POS + step]; // lockstep
            tile[UNIT_POS] += other; // lockstep
        }
        step /= 2;
    }
    sync_cube();
    out[UNIT_POS] = tile[0];
}

#[test]
fn a_reduction_that_trusts_its_plane_to_run_in_lockstep() -> Result<()> {
    let client = sanitizer();
    lockstep_sum::launch(&client, Grid::new(1, 16), &mut client.empty(16)?)?;
    assert_reported(&client, SOURCE, "lockstep", &["data race", "shared array"])
}

#[kernel]
fn histogram(x: &[u32], bins: &mut [u32]) {
    bins[x[ABSOLUTE_POS] as usize] += 1; // plain increment
}

#[test]
fn a_histogram_without_atomics_races_only_if_two_units_share_a_bin() -> Result<()> {
    let client = sanitizer();
    let mut bins = client.zeros(4)?;
    histogram::launch(
        &client,
        Grid::new(1, 4),
        &client.create(&[3, 1, 0, 2])?,
        &mut bins,
    )?;
    assert_eq!(client.read(&bins)?, [1; 4]);
    histogram::launch(
        &client,
        Grid::new(1, 4),
        &client.create(&[3, 1, 0, 1])?,
        &mut bins,
    )?;
    assert_reported(
        &client,
        SOURCE,
        "plain increment",
        &[
            "element 1 of the buffer `bins`",
            "unit 1 of",
            "unit 3 of",
            "atomic",
        ],
    )
}

#[kernel]
fn forgets_the_cube(out: &mut [u32]) {
    out[UNIT_POS] = CUBE_POS as u32; // same element
}

#[test]
fn cubes_that_write_the_same_elements() -> Result<()> {
    let client = sanitizer();
    forgets_the_cube::launch(&client, Grid::new((1, 2), (2, 2)), &mut client.empty(8)?)?;
    assert_reported(
        &client,
        SOURCE,
        "same element",
        &[
            "unit (0, 0) of cube (0, 0)",
            "unit (0, 0) of cube (0, 1)",
            "nothing orders",
        ],
    )
}

#[kernel]
fn finish_in_the_last_cube(partial: &mut [u32], total: &mut [u32]) {
    if UNIT_POS == 0 {
        partial[CUBE_POS] = 1; // grid barrier
    }
    sync_cube();
    if CUBE_POS == CUBE_COUNT - 1 && UNIT_POS == 0 {
        total[0] = partial[0]; // grid barrier
    }
}

#[test]
fn a_barrier_does_not_order_cubes_however_far_apart() -> Result<()> {
    let client = sanitizer();
    finish_in_the_last_cube::launch(
        &client,
        Grid::new(5000, 2),
        &mut client.zeros(5000)?,
        &mut client.empty(1)?,
    )?;
    assert_reported(
        &client,
        SOURCE,
        "grid barrier",
        &["cube 0 writes", "cube 4999 reads"],
    )
}

#[kernel]
fn smooth_in_place(x: &mut [f32]) {
    if ABSOLUTE_POS + 1 < x.len() {
        let next = x[ABSOLUTE_POS + 1]; // in place
        x[ABSOLUTE_POS] = next * 0.5; // in place
    }
}

#[test]
fn a_stencil_that_overwrites_its_own_input() -> Result<()> {
    let client = sanitizer();
    smooth_in_place::launch(&client, Grid::new(4, 1), &mut client.zeros(4)?)?;
    assert_reported(
        &client,
        SOURCE,
        "in place",
        &[
            "element 1 of the buffer `x`",
            "cube 0 reads",
            "cube 1 writes",
        ],
    )
}

#[kernel]
fn in_place(x: &mut [u32], #[comptime] reads: bool) {
    let next = (ABSOLUTE_POS + 1) % x.len();
    if reads {
        x[ABSOLUTE_POS] = x[next];
    } else {
        x[ABSOLUTE_POS] = 1;
        x[next] = 2;
    }
}

/// A barrier would silence these, until the launch has a second cube.
#[test]
fn a_race_on_a_buffer_gets_advice_that_holds_for_any_grid() -> Result<()> {
    let client = sanitizer();
    for (reads, remedy) in [(true, "write to another"), (false, "of the whole grid")] {
        for grid in [Grid::new(1, 4), Grid::new(4, 1)] {
            in_place::launch(&client, grid, &mut client.zeros(4)?, reads)?;
            let report = client.sync().unwrap_err().to_string();
            assert!(report.contains(remedy), "{report}");
            assert!(!report.contains("sync_cube"), "{report}");
        }
    }
    Ok(())
}

#[device]
fn put(cells: &mut [u32], at: usize) {
    cells[at] = 1; // in a helper
}

#[kernel]
fn halves(out: &mut [u32]) {
    put(out, UNIT_POS / 2);
}

#[test]
fn a_race_in_a_helper_is_at_the_helpers_line() -> Result<()> {
    let client = sanitizer();
    halves::launch(&client, Grid::new(1, 4), &mut client.empty(2)?)?;
    assert_reported(&client, SOURCE, "in a helper", &["unit 0 of", "unit 1 of"])
}

#[device]
fn put_next(cells: &mut [u32], at: usize) {
    put(cells, at + 1);
}

#[kernel]
fn neighbours(out: &mut [u32]) {
    put(out, UNIT_POS);
    put_next(out, UNIT_POS);
}

/// The number of the first line of this file that is `code`.
fn line_of(code: &str) -> usize {
    1 + SOURCE.lines().position(|line| line.trim() == code).unwrap()
}

#[test]
fn each_side_of_a_race_has_its_calls() -> Result<()> {
    let client = sanitizer();
    neighbours::launch(&client, Grid::new(1, 2), &mut client.empty(3)?)?;
    let report = client.sync().unwrap_err().to_string();
    let calls = report
        .lines()
        .filter_map(|line| line.split_once("called from "));
    let lines = Vec::from_iter(
        calls.map(|(_, place)| place.split(':').nth(1).unwrap().parse::<usize>().unwrap()),
    );
    let expected = [
        "put(out, UNIT_POS);",
        "put(cells, at + 1);",
        "put_next(out, UNIT_POS);",
    ];
    assert_eq!(lines, expected.map(line_of), "{report}");

    // SAFETY: the sanitizer makes every check.
    unsafe { neighbours::launch_unchecked(&client, Grid::new(1, 1), &mut client.empty(1)?)? };
    let report = client.sync().unwrap_err().to_string();
    let call = format!("called from {}:{}:", file!(), line_of(expected[2]));
    assert!(
        report.contains(&call) && report.contains("in `out`"),
        "{report}"
    );
    Ok(())
}

#[kernel]
fn after_a_plane_sum(out: &mut [u32]) {
    out[UNIT_POS] = 1; // plane is no barrier
    let units = plane_sum(1u32);
    if UNIT_POS == 0 {
        out[1] = units; // plane is no barrier
    }
}

#[test]
fn a_plane_operation_orders_no_memory() -> Result<()> {
    let client = sanitizer();
    after_a_plane_sum::launch(&client, Grid::new(1, 4), &mut client.empty(4)?)?;
    assert_reported(&client, SOURCE, "plane is no barrier", &["element 1"])
}

#[kernel]
fn shift(x: &[u32], out: &mut [u32]) {
    let value = x[ABSOLUTE_POS + 1]; // read past the end
    out[ABSOLUTE_POS] = value; // write past the end
}

#[kernel]
fn halo(out: &mut [u32]) {
    let mut tile = Shared::<u32>::new(4);
    tile[UNIT_POS + 1] = 1; // no room for the halo
    out[UNIT_POS] = tile[UNIT_POS + 1];
}

#[test]
fn unchecked_launches_are_checked_after_all() -> Result<()> {
    let client = sanitizer();
    let (four, five, grid) = (client.zeros(4)?, client.zeros(5)?, Grid::new(2, 2));
    // SAFETY: the sanitizer stops each of these before its access.
    unsafe {
        shift::launch_unchecked(&client, grid, &four, &mut client.empty(4)?)?;
        assert_reported(
            &client,
            SOURCE,
            "read past the end",
            &["index 4 is out of range for length 4", "unit 1 of cube 1"],
        )?;
        let whole = client.zeros(4)?;
        shift::launch_unchecked(&client, grid, &five, &mut whole.slice(..3)?)?;
        assert_reported(
            &client,
            SOURCE,
            "write past the end",
            &["index 3 is out of range for length 3"],
        )?;
        halo::launch_unchecked(&client, Grid::new(1, 4), &mut client.empty(4)?)?;
        assert_reported(
            &client,
            SOURCE,
            "no room for the halo",
            &["unit 3 of cube 0", "launch_unchecked"],
        )
    }
}

#[kernel]
fn fill_tensor(out: &mut Tensor<f32>) {
    out[[UNIT_POS_Y, UNIT_POS_X]] = 1.0; // strides overlap
}

#[test]
fn an_output_whose_rows_overlap() -> Result<()> {
    let client = sanitizer();
    let mut out = TensorBuffer::new(client.empty(5)?, &[2, 3], &[2, 1])?;
    fill_tensor::launch(&client, Grid::new(1, (3, 2)), &mut out)?;
    assert_reported(
        &client,
        SOURCE,
        "strides overlap",
        &["element 2 of", "unit (2, 0) of", "unit (0, 1) of"],
    )
}

#[kernel]
fn one_component(out: &mut [Vector<u8, 4>]) {
    if UNIT_POS == 0 {
        out[1] = Vector::ZERO; // part of a vector
    } else {
        out[1][3] = 1; // part of a vector
    }
}

#[test]
fn a_component_races_with_its_whole_vector() -> Result<()> {
    let client = sanitizer();
    one_component::launch(&client, Grid::new(1, 2), &mut client.empty(2)?)?;
    assert_reported(
        &client,
        SOURCE,
        "part of a vector",
        &["element 1 of the buffer `out`"],
    )
}

#[kernel]
fn digits(out: &mut [u32], base: u32) {
    let mut counts = [0; 4];
    let digit = UNIT_POS as u32 % base; // no base
    counts[digit as usize] += 1; // local array
    out[UNIT_POS] = counts[0];
}

#[test]
fn local_arrays_and_divisions_are_checked_in_unchecked_launches() -> Result<()> {
    let client = sanitizer();
    for (base, bug, cause) in [
        (5, "local array", "index 4 is out of range for length 4"),
        (0, "no base", "division by zero"),
    ] {
        // SAFETY: the sanitizer stops it before the access or the division.
        unsafe { digits::launch_unchecked(&client, Grid::new(1, 8), &mut client.empty(8)?, base)? };
        assert_reported(&client, SOURCE, bug, &[cause])?;
    }
    Ok(())
}
