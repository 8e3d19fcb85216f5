//! Large grids, in which the CPU runs the cubes away from the edges without clamps or checks, and
//! several as one. Launches are repeated, since it does so only once that has been found to pay.

use gridlane::prelude::*;
use gridlane::{FaultKind, Result};
use gridlane_conformance::open;

use super::{fault_of, text_at};

const REPEATS: usize = 8;
const CUBES: [(usize, usize); 3] = [(8, 8), (4, 16), (16, 4)];

#[device]
fn blurred(image: &[u8], x: i32, y: i32, width: i32, height: i32) -> u32 {
    let mut sum = 0;
    for dy in -1..2 {
        for dx in -1..2 {
            let (x, y) = ((x + dx).clamp(0, width - 1), (y + dy).clamp(0, height - 1));
            sum += image[(y * width + x) as usize] as u32;
        }
    }
    sum / 9
}

#[kernel]
fn blur(image: &[u8], out: &mut [u8], width: i32, height: i32, culprit: i32) {
    let (x, y) = (ABSOLUTE_POS_X as i32, ABSOLUTE_POS_Y as i32);
    if x < width && y < height {
        let at = y * width + x;
        let value = blurred(image, x, y, width, height);
        assert!(at + value as i32 != culprit);
        out[at as usize] = value as u8;
    }
}

fn grid(width: i32, height: i32, (x, y): (usize, usize)) -> Grid {
    let cubes = ((width as usize).div_ceil(x), (height as usize).div_ceil(y));
    Grid::new(cubes, (x, y))
}

#[test]
fn the_cpu_is_right_on_both_sides_of_every_edge() -> Result<()> {
    let (client, mut rng) = (open("cpu"), fastrand::Rng::with_seed(14));
    for (width, height) in [(640, 200), (641, 203), (70, 1500), (3001, 33), (2, 9000)] {
        let image: Vec<u8> = (0..width * height).map(|_| rng.u8(..)).collect();
        let pixel = |at| blurred(&image, at % width, at / width, width, height) as u8;
        let expected: Vec<u8> = (0..width * height).map(pixel).collect();
        let image = client.create(&image)?;
        for cube in CUBES.repeat(REPEATS) {
            let (grid, mut out) = (grid(width, height, cube), client.zeros(image.len())?);
            blur::launch(&client, grid, &image, &mut out, width, height, -1)?;
            assert!(
                client.read(&out)? == expected,
                "{width} x {height}, {cube:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_fault_far_from_the_edges_names_its_own_unit_and_cube_on_the_cpu() -> Result<()> {
    let (client, width, height) = (open("cpu"), 640, 200);
    let image = client.zeros((width * height) as usize)?;
    for (nth, cube) in CUBES.repeat(REPEATS).into_iter().enumerate() {
        let (x, y) = (300 + 5 * nth, 90 + nth);
        let (grid, mut out) = (grid(width, height, cube), client.zeros(image.len())?);
        let culprit = y as i32 * width + x as i32;
        blur::launch(&client, grid, &image, &mut out, width, height, culprit)?;
        let fault = fault_of(client.sync());
        let expected = [[x % cube.0, y % cube.1, 0], [x / cube.0, y / cube.1, 0]];
        let expected = expected.map(|place| Some(place.map(|it| it as u32)));
        assert_eq!([fault.unit, fault.cube], expected, "{cube:?}");
    }
    Ok(())
}

#[test]
fn a_buffer_that_ends_far_from_the_edges_is_still_checked_on_the_cpu() -> Result<()> {
    let (client, width, height) = (open("cpu"), 640, 200);
    let image = client.zeros((width * height) as usize)?;
    for cube in CUBES.repeat(REPEATS) {
        let (whole, len) = (client.create(vec![7u8; image.len()])?, 640 * 100 + 333);
        let (grid, mut out) = (grid(width, height, cube), whole.slice(..len)?);
        blur::launch(&client, grid, &image, &mut out, width, height, -1)?;
        let fault = fault_of(client.sync());
        assert_eq!(fault.kind, FaultKind::IndexOutOfRange);
        assert_eq!(text_at(fault.location), "out[at as usize] = value as u8;");
        let beyond = client.read(&whole.slice(len..)?)?;
        assert!(beyond.iter().all(|&byte| byte == 7));
    }
    Ok(())
}
