//! The example, on each device and number of ranks.

use std::path::Path;

use clap::Parser;

use crate::DEVICES;
use crate::launcher::{exit, in_job, launch};

#[path = "../../examples/heat.rs"]
mod example;

/// The example's arguments, one a line.
const ARGUMENTS: &str = "GRIDLANE_TEST_ARGUMENTS";

/// In a rank, runs the example and exits.
fn be_the_example() {
    if in_job() {
        let arguments = std::env::var(ARGUMENTS).unwrap();
        let options = example::Options::parse_from(["heat"].into_iter().chain(arguments.lines()));
        let result = example::run(&options).inspect_err(|error| eprintln!("{error}"));
        exit(i32::from(result.is_err()));
    }
}

fn on_the_host(size: usize, steps: usize) -> Vec<f32> {
    let cells = || (0..size * size).map(|at| (at % size, at / size));
    let mut plate = Vec::from_iter(cells().map(|(x, y)| example::initial(x, y, size)));
    for _ in 0..steps {
        let at = |x: usize, y: usize| {
            if x < size && y < size {
                plate[y * size + x]
            } else {
                0.0
            }
        };
        let step = |(x, y): (usize, usize)| {
            let (across, down) = (
                at(x.wrapping_sub(1), y) + at(x + 1, y),
                at(x, y.wrapping_sub(1)) + at(x, y + 1),
            );
            (at(x, y) * 4.0 + (across + down)) * 0.125
        };
        plate = cells().map(step).collect();
    }
    plate
}

/// Runs the example, checks its picture and its progress bar, and gives its last line.
fn last_line(device: &str, ranks: usize, size: usize, steps: usize) -> String {
    let picture =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("heat-{device}-{ranks}-{size}.png"));
    let _ = std::fs::remove_file(&picture);
    let arguments = format!(
        "--size={size}\n--steps={steps}\n--png={}",
        picture.display()
    );
    let job = launch(
        ranks,
        &[("GRIDLANE_DEVICE", device), (ARGUMENTS, &arguments)],
    );
    assert!(job.succeeded && job.stderr.contains("#] 100%") && !job.stderr.contains("interpreter"));
    assert!(job.stdout.contains(&format!("{ranks} ranks")));

    let file = std::io::Cursor::new(std::fs::read(picture).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut pixels = vec![0; 3 * size * size];
    let frame = reader.next_frame(&mut pixels).unwrap();
    assert_eq!([frame.width, frame.height], [size as u32; 2]);
    assert!(pixels.chunks(3).any(|pixel| pixel[2] > 250) && pixels[2] < 250);
    job.stdout.lines().last().unwrap().trim().to_owned()
}

fn expected(size: usize, steps: usize) -> String {
    format!(
        "checksum {:016x}",
        example::checksum(&on_the_host(size, steps))
    )
}

#[test]
fn the_grid_is_the_same_bit_for_bit_on_1_2_and_4_ranks() {
    be_the_example();
    // The rows do not split evenly, and heat crosses every border many times.
    let (size, steps) = (67, 60);
    for &device in DEVICES {
        let lines = [1, 2, 4].map(|ranks| last_line(device, ranks, size, steps));
        assert!(
            lines.iter().all(|line| *line == lines[0]),
            "{device}: {lines:?}"
        );
        // A GPU's compiler may reorder a sum.
        assert!(device != "cpu" || lines[0] == expected(size, steps));
    }
}

#[test]
fn there_may_be_more_ranks_than_rows() {
    be_the_example();
    assert_eq!(last_line("cpu", 4, 3, 2), expected(3, 2));
}

#[test]
fn the_sanitizer_finds_nothing() {
    be_the_example();
    let picture = Path::new(env!("CARGO_TARGET_TMPDIR")).join("heat-sanitized.png");
    let arguments = format!("--size=11\n--steps=4\n--png={}", picture.display());
    let job = launch(2, &[("GRIDLANE_SANITIZE", "1"), (ARGUMENTS, &arguments)]);
    assert!(job.succeeded);
    assert_eq!(job.stdout.lines().last().unwrap().trim(), expected(11, 4));
}
