//! Times a 64 MiB all-reduce on the CPU device beside the bare MPI call on plain vectors.
//!
//! ```sh
//! cargo build --release -p gridlane-mpi --example all_reduce_speed
//! mpirun -n 2 target/release/examples/all_reduce_speed
//! ```
//!
//! Exits 1 if it misses its target.

use std::process::ExitCode;
use std::time::Instant;

use gridlane_mpi::{Op, Result, World};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::CommunicatorCollectives;

const TARGET: f64 = 1.15;
const LARGE: usize = (64 << 20) / size_of::<f32>();

/// The median seconds of the bare call and of Gridlane's, taken in turn so that noise hits both.
fn measure(world: &World, len: usize, runs: usize) -> Result<[f64; 2]> {
    let (client, bare) = (world.open("cpu")?, SimpleCommunicator::world());
    let values: Vec<_> = (0..len)
        .map(|at| (at % 999 + world.rank()) as f32)
        .collect();
    let mut sums = vec![0.0f32; len];
    let (input, mut output) = (client.create(&values)?, client.zeros(len)?);
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..runs {
        for (contestant, times) in times.iter_mut().enumerate() {
            bare.barrier();
            let start = Instant::now();
            match contestant {
                0 => bare.all_reduce_into(&values[..], &mut sums[..], SystemOperation::sum()),
                _ => world.all_reduce(&client, &input, &mut output, Op::Sum)?,
            }
            let (own, mut slowest) = (start.elapsed().as_secs_f64(), 0.0);
            bare.all_reduce_into(&own, &mut slowest, SystemOperation::max());
            times.push(slowest);
        }
    }
    assert!(client.read(&output)? == sums, "the two sums differ");
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }))
}

fn main() -> Result<ExitCode> {
    let world = World::init()?;
    let (small, large) = (measure(&world, 1, 1001)?, measure(&world, LARGE, 41)?);
    if world.rank() == 0 {
        println!(
            "| Size, {} ranks | Bare MPI | Gridlane | Ratio |",
            world.size()
        );
        println!("|---|---|---|---|");
        for (size, times, scale, unit) in [("4 B", small, 1e6, "µs"), ("64 MiB", large, 1e3, "ms")]
        {
            let [bare, ours] = times.map(|seconds| seconds * scale);
            let ratio = ours / bare;
            println!("| {size} | {bare:.1} {unit} | {ours:.1} {unit} | {ratio:.2} |");
        }
        println!("\nThe target for 64 MiB is {TARGET}.");
    }
    Ok(ExitCode::from(u8::from(large[1] > TARGET * large[0])))
}
