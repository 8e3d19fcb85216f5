//! The ten kernels of `gridlane bench` and the cost of a launch, on one wgpu adapter: Gridlane
//! beside CubeCL, and the launch also beside hand-written wgpu. Arguments name the rows to run.
//!
//! Launches are checked on both sides, and every result is compared with plain Rust's.

mod apart;
mod by_hand;
mod cube;
mod cube_kernels;
#[path = "../../../../crates/gridlane-cli/src/suite/kernels.rs"]
mod kernels;
#[path = "../../../../crates/gridlane-cli/src/suite/reference.rs"]
mod reference;
#[path = "../../../../crates/gridlane-cli/src/suite/sizes.rs"]
#[allow(dead_code, reason = "only the full sizes are timed")]
mod sizes;
mod suite;

use std::time::Instant;

use gridlane::Client;

use apart::Apart;
use by_hand::ByHand;
use suite::{KERNELS, Side, prepare};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// As in `gridlane bench`.
const RUNS: usize = 15;
const SIZES: sizes::Sizes = sizes::Sizes::FULL;

fn main() -> Outcome {
    let names: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, name] = &names[..]
        && flag == apart::FLAG
    {
        return apart::serve(name);
    }
    let is_known = |name: &str| name == "launch" || KERNELS.contains(&name);
    if let Some(name) = names.iter().find(|name| !is_known(name)) {
        return Err(format!("`{name}` is not `launch` or one of {KERNELS:?}").into());
    }
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|it| it == name);

    let client = Client::open("wgpu")?;
    println!("{}\n", client.properties().engine);
    println!("kernel      Gridlane, ms  CubeCL, ms  times as fast");
    let mut logarithms = Vec::new();
    for name in KERNELS.into_iter().filter(|name| is_wanted(name)) {
        let (mut ours, mut theirs) = (prepare(name, Side::Gridlane(&client))?, Apart::start(name)?);
        same_adapter(&client, &theirs.adapter)?;
        let [ours, theirs] = race([&mut || milliseconds(&mut ours), &mut || {
            theirs.milliseconds()
        }])?;
        println!("{name:12}{ours:12.1}{theirs:12.1}{:15.2}", theirs / ours);
        logarithms.push((theirs / ours).ln());
    }
    if logarithms.len() == KERNELS.len() {
        let mean = (logarithms.iter().sum::<f64>() / KERNELS.len() as f64).exp();
        println!("{:36}{mean:15.2} (target: 1 or more)", "geometric mean");
    }
    if is_wanted("launch") {
        launch(&client)?;
    }
    Ok(())
}

fn same_adapter(client: &Client, theirs: &str) -> Outcome {
    match &client.properties().name {
        ours if ours == theirs => Ok(()),
        ours => Err(format!("Gridlane took {ours}, and a peer took {theirs}").into()),
    }
}

fn milliseconds(run: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let start = Instant::now();
    run()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// Each contestant's median time. They take turns, so that a busy spell falls on all.
fn race<const N: usize>(
    mut contestants: [&mut dyn FnMut() -> Outcome<f64>; N],
) -> Outcome<[f64; N]> {
    let mut times = [[0.0; RUNS]; N];
    for run in 0..RUNS {
        for (contestant, times) in contestants.iter_mut().zip(&mut times) {
            times[run] = contestant()?;
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[RUNS / 2]
    }))
}

/// A long chain of dependent launches of one 32-unit cube, with one wait.
fn launch(client: &Client) -> Outcome {
    let (mut ours, mut theirs) = (
        prepare("launch", Side::Gridlane(client))?,
        Apart::start("launch")?,
    );
    let (launches, by_hand) = (SIZES.launches, ByHand::open()?);
    same_adapter(client, &theirs.adapter)?;
    same_adapter(client, &by_hand.adapter)?;
    let [ours, theirs, by_hand_times @ ..] = race([
        &mut || milliseconds(&mut ours),
        &mut || theirs.milliseconds(),
        &mut || milliseconds(|| by_hand.chain(launches, 100)),
        &mut || milliseconds(|| by_hand.chain(launches, launches)),
    ])?
    .map(|ms| ms * 1e3 / f64::from(launches));
    reference::exact(&by_hand.counters()?, &[2 * launches * RUNS as u32; 32])?;

    let by_hand = by_hand_times.into_iter().fold(f64::INFINITY, f64::min);
    println!(
        "\nA launch costs {ours:.1} µs, {theirs:.1} in CubeCL, and {by_hand:.1} by hand with the better of \
         two sizes of submission.\nThat is {:.2} of CubeCL's cost and {:.2} of that by hand (target: at \
         most 0.5, or at most 1.2).",
        ours / theirs,
        ours / by_hand
    );
    Ok(())
}
