//! Times contestants in turn, round after round, so that a busy spell falls on all of them.

use std::time::{Duration, Instant};

use gridlane::{Client, Element, Numeric, TensorBuffer};

use crate::Result;

const ROUNDS: usize = 3;
/// Long enough for the last contestant's threads to stop spinning.
pub const REST: Duration = Duration::from_millis(120);

/// A peer's name, and its way to fill the result.
pub type Peer<'a, T = f32> = (&'static str, &'a dyn Fn(&mut [T]));

#[derive(Clone, Copy)]
pub struct Rules {
    turn: Duration,
    rest: Duration,
    /// Floats that are smaller than this share of the largest need agree only as well as those do.
    floor: f64,
}

impl Rules {
    const USUAL: Self = Self {
        turn: Duration::from_millis(100),
        rest: REST,
        floor: 0.0,
    };
    /// For many cases, some of whose terms cancel, beside `rayon`, whose threads soon stop spinning.
    pub const BRISK: Self = Self {
        turn: Duration::from_millis(15),
        rest: Duration::from_millis(5),
        floor: 0.01,
    };
}

/// The shortest of a turn's runs, in seconds.
fn turn(rules: Rules, mut run: impl FnMut() -> Result) -> Result<f64> {
    std::thread::sleep(rules.rest);
    let (begun, mut best, mut runs) = (Instant::now(), f64::INFINITY, 0);
    while runs < 2 || begun.elapsed() < rules.turn {
        let start = Instant::now();
        run()?;
        (best, runs) = (best.min(start.elapsed().as_secs_f64()), runs + 1);
    }
    Ok(best)
}

/// Our best time and each peer's, whose results must agree with ours.
pub fn time<T: Element + Numeric>(
    client: &Client,
    name: &str,
    rules: Rules,
    ours: &dyn Fn() -> gridlane::Result<TensorBuffer<T>>,
    peers: &[Peer<T>],
) -> Result<Vec<f64>> {
    let wanted = client.read_tensor(&ours()?)?;
    let floor = rules.floor
        * wanted
            .iter()
            .map(|it| it.to_f64().abs())
            .fold(0.0, f64::max);
    let tolerance = if T::from_f32(0.5) == T::ZERO {
        0.0
    } else {
        1e-3
    };
    let mut got = wanted.clone();
    let mut best = vec![f64::INFINITY; 1 + peers.len()];
    for _ in 0..ROUNDS {
        best[0] = best[0].min(turn(rules, || Ok(ours().and_then(|_| client.sync())?))?);
        for ((peer, run), best) in peers.iter().zip(&mut best[1..]) {
            got.fill(T::MAX);
            *best = best.min(turn(rules, || {
                run(&mut got);
                Ok(())
            })?);
            let agree = |(a, b): (&T, &T)| {
                (a.to_f64() - b.to_f64()).abs() <= tolerance * b.to_f64().abs().max(floor)
            };
            if !got.iter().zip(&wanted).all(agree) {
                return Err(format!("{name}: {peer} and Gridlane disagree").into());
            }
        }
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
    let best = time(client, name, Rules::USUAL, ours, peers)?;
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
