//! Times contestants in turn, round after round, so that a busy spell falls on all of them.

use std::time::{Duration, Instant};

use gridlane::{Client, TensorBuffer};

use crate::Result;

const ROUNDS: usize = 3;
const TURN: Duration = Duration::from_millis(100);
/// Long enough for the last contestant's threads to stop spinning.
pub const REST: Duration = Duration::from_millis(120);

/// A peer's name, and its way to fill the result.
pub type Peer<'a> = (&'static str, &'a dyn Fn(&mut [f32]));

/// The shortest of a turn's runs, in seconds.
fn turn(mut run: impl FnMut() -> Result) -> Result<f64> {
    std::thread::sleep(REST);
    let (begun, mut best, mut runs) = (Instant::now(), f64::INFINITY, 0);
    while runs < 2 || begun.elapsed() < TURN {
        let start = Instant::now();
        run()?;
        (best, runs) = (best.min(start.elapsed().as_secs_f64()), runs + 1);
    }
    Ok(best)
}

/// Prints each contestant's best time, and how many times as fast as the fastest peer we are.
pub fn race(
    client: &Client,
    name: &str,
    flops: Option<usize>,
    ours: &dyn Fn() -> gridlane::Result<TensorBuffer<f32>>,
    peers: &[Peer],
) -> Result {
    let wanted = client.read_tensor(&ours()?)?;
    let mut got = vec![0.0; wanted.len()];
    let mut best = vec![f64::INFINITY; 1 + peers.len()];
    for _ in 0..ROUNDS {
        best[0] = best[0].min(turn(|| Ok(ours().and_then(|_| client.sync())?))?);
        for ((peer, run), best) in peers.iter().zip(&mut best[1..]) {
            got.fill(f32::NAN);
            *best = best.min(turn(|| {
                run(&mut got);
                Ok(())
            })?);
            let agree = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-3 * b.abs();
            if !got.iter().zip(&wanted).all(agree) {
                return Err(format!("{name}: {peer} and Gridlane disagree").into());
            }
        }
    }
    print!("{name:32}");
    for (who, time) in ["gridlane"]
        .into_iter()
        .chain(peers.iter().map(|peer| peer.0))
        .zip(&best)
    {
        match flops {
            Some(flops) => print!("{who} {:5.1} GFLOP/s   ", flops as f64 / time / 1e9),
            None => print!("{who} {:7.3} ms   ", time * 1e3),
        }
    }
    match best[1..].iter().copied().reduce(f64::min) {
        Some(fastest) => println!("ratio {:.2}", fastest / best[0]),
        None => println!(),
    }
    Ok(())
}
