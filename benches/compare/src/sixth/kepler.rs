//! Each body's place in its orbit, by Newton's method on Kepler's equation in `f64`, one unit a
//! body.

use crate::case::prelude::*;

const ROUNDS: u32 = 32;
const CLOSE: f64 = 1e-12;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Orbit {
    axis: f64,
    eccentricity: f64,
    mean_anomaly: f64,
}

#[device]
#[inline(always)]
fn place(orbit: Orbit) -> [f64; 2] {
    let (e, mean) = (orbit.eccentricity, orbit.mean_anomaly);
    // Danby's first guess, for a mean anomaly between -π and π.
    let mut anomaly = mean + (0.85 * e).copysign(mean);
    for _ in 0..ROUNDS {
        let (sin, cos) = anomaly.sin_cos();
        let change = (anomaly - e * sin - mean) / (1.0 - e * cos);
        anomaly -= change;
        if change.abs() < CLOSE {
            break;
        }
    }
    let (sin, cos) = anomaly.sin_cos();
    [
        orbit.axis * (cos - e),
        orbit.axis * (1.0 - e * e).sqrt() * sin,
    ]
}

#[kernel]
fn kepler(orbits: &[Orbit], places: &mut [[f64; 2]]) {
    let i = ABSOLUTE_POS;
    if i < orbits.len() {
        places[i] = place(orbits[i]);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let n = std::hint::black_box(150_000usize);
    let orbit = |i: usize| Orbit {
        axis: 0.5 + 3.0 * f64::from(unit(i, 87)),
        eccentricity: 0.95 * f64::from(unit(i, 88)).powi(2),
        mean_anomaly: (f64::from(unit(i, 89)) - 0.5) * std::f64::consts::TAU,
    };
    let bodies: Vec<Orbit> = (0..n).map(orbit).collect();
    let mut want = vec![[0f64; 2]; n];
    trial.rayon(|| {
        want.par_iter_mut()
            .zip(&bodies)
            .for_each(|(out, &orbit)| *out = place(orbit));
    })?;

    let grid = Grid::new(n.div_ceil(256), 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (orbits, mut places) = (client.create(&bodies)?, client.zeros(n)?);
            trial.time(|| launch!(kepler(client, grid, &orbits, &mut places)))?;
            client.read(&places)?
        }
        Peer(peer) => {
            let (orbits, places) = (peer.create(&bodies)?, peer.zeros(n)?);
            trial.time(|| peer.launch(grid, &(orbits, places, n as i32)))?;
            peer.read(places)?
        }
    };
    Tolerance::within(1e-14).check::<f64>(&got, &want)
}
