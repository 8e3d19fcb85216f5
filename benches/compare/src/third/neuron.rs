//! Hodgkin and Huxley's equations in `f64`, by Euler's method, one unit a neuron.

use crate::case::prelude::*;

/// The potential in mV, and three gates.
#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Membrane {
    v: f64,
    m: f64,
    h: f64,
    n: f64,
}

#[device]
#[inline(always)]
fn integrate(start: Membrane, current: f64, dt: f64, steps: u32) -> Membrane {
    let Membrane {
        mut v,
        mut m,
        mut h,
        mut n,
    } = start;
    for _ in 0..steps {
        let alpha_m = 0.1 * (v + 40.0) / (1.0 - (-(v + 40.0) / 10.0).exp());
        let beta_m = 4.0 * (-(v + 65.0) / 18.0).exp();
        let alpha_h = 0.07 * (-(v + 65.0) / 20.0).exp();
        let beta_h = 1.0 / (1.0 + (-(v + 35.0) / 10.0).exp());
        let alpha_n = 0.01 * (v + 55.0) / (1.0 - (-(v + 55.0) / 10.0).exp());
        let beta_n = 0.125 * (-(v + 65.0) / 80.0).exp();
        let sodium = 120.0 * m * m * m * h * (v - 50.0);
        let potassium = 36.0 * n * n * n * n * (v + 77.0);
        let leak = 0.3 * (v + 54.387);
        v += dt * (current - sodium - potassium - leak);
        m += dt * (alpha_m * (1.0 - m) - beta_m * m);
        h += dt * (alpha_h * (1.0 - h) - beta_h * h);
        n += dt * (alpha_n * (1.0 - n) - beta_n * n);
    }
    Membrane { v, m, h, n }
}

#[kernel]
fn neuron(before: &[Membrane], current: &[f64], after: &mut [Membrane], dt: f64, steps: u32) {
    let i = ABSOLUTE_POS;
    if i < before.len() {
        after[i] = integrate(before[i], current[i], dt, steps);
    }
}

#[allow(clippy::approx_constant, reason = "0.318 is a gate at rest")]
pub fn run(trial: &Trial) -> Result<()> {
    let (count, dt, steps) = std::hint::black_box((4096, 0.02, 128));
    let resting = |i| Membrane {
        v: -67.0 + 4.0 * f64::from(unit(i, 36)),
        m: 0.053,
        h: 0.596,
        n: 0.318,
    };
    let cells: Vec<Membrane> = (0..count).map(resting).collect();
    let stimuli: Vec<f64> = (0..count).map(|i| 20.0 * f64::from(unit(i, 37))).collect();
    let mut want = cells.clone();
    trial.rayon(|| {
        (&mut want, &cells, &stimuli)
            .into_par_iter()
            .for_each(|(after, &before, &current)| {
                *after = integrate(before, current, dt, steps);
            });
    })?;

    let grid = Grid::new(count / 128, 128);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (before, current) = (client.create(&cells)?, client.create(&stimuli)?);
            let mut after = client.zeros(count)?;
            trial.time(|| {
                launch!(neuron(
                    client, grid, &before, &current, &mut after, dt, steps
                ))
            })?;
            client.read(&after)?
        }
        Peer(peer) => {
            let (before, current) = (peer.create(&cells)?, peer.create(&stimuli)?);
            let after = peer.zeros(count)?;
            trial.time(|| peer.launch(grid, &(before, current, after, count as i32, dt, steps)))?;
            peer.read(after)?
        }
    };
    Tolerance::within(1e-6).check::<f64>(&got, &want)
}
