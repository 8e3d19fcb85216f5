//! A step of the Adam optimiser, one unit a weight. It writes a new state, so that it can repeat.

use crate::case::prelude::*;

const BETA1: f32 = 0.9;
const BETA2: f32 = 0.999;
const EPSILON: f32 = 1e-8;

/// The new weight and moments. The host folds the first moment's bias into `rate`.
#[device]
#[inline(always)]
fn stepped(w: f32, g: f32, m: f32, v: f32, rate: f32, bias: f32) -> (f32, f32, f32) {
    let m = BETA1 * m + (1.0 - BETA1) * g;
    let v = BETA2 * v + (1.0 - BETA2) * g * g;
    (w - rate * m / ((v / bias).sqrt() + EPSILON), m, v)
}

#[kernel]
#[allow(clippy::too_many_arguments, reason = "line for line with the peers")]
fn adam(
    w: &[f32],
    g: &[f32],
    m: &[f32],
    v: &[f32],
    next_w: &mut [f32],
    next_m: &mut [f32],
    next_v: &mut [f32],
    rate: f32,
    bias: f32,
) {
    let i = ABSOLUTE_POS;
    if i < w.len() {
        (next_w[i], next_m[i], next_v[i]) = stepped(w[i], g[i], m[i], v[i], rate, bias);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, step) = std::hint::black_box((1_500_000usize, 100));
    let (rate, bias) = (1e-3 / (1.0 - BETA1.powi(step)), 1.0 - BETA2.powi(step));
    let (w, g, m) = (centred(n, 110), centred(n, 111), centred(n, 112));
    let v: Vec<f32> = (0..n).map(|i| 0.001 + 0.02 * unit(i, 113)).collect();
    let mut want = [(); 3].map(|()| vec![0f32; n]);
    trial.rayon(|| {
        let [next_w, next_m, next_v] = &mut want;
        (&w, &g, &m, &v, next_w, next_m, next_v)
            .into_par_iter()
            .for_each(|(&w, &g, &m, &v, next_w, next_m, next_v)| {
                (*next_w, *next_m, *next_v) = stepped(w, g, m, v, rate, bias);
            });
    })?;

    let grid = Grid::new(n.div_ceil(256), 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (w, g) = (client.create(&w)?, client.create(&g)?);
            let (m, v) = (client.create(&m)?, client.create(&v)?);
            let mut next_w = client.zeros(n)?;
            let (mut next_m, mut next_v) = (client.zeros(n)?, client.zeros(n)?);
            trial.time(|| {
                launch!(adam(
                    client,
                    grid,
                    &w,
                    &g,
                    &m,
                    &v,
                    &mut next_w,
                    &mut next_m,
                    &mut next_v,
                    rate,
                    bias
                ))
            })?;
            [
                client.read(&next_w)?,
                client.read(&next_m)?,
                client.read(&next_v)?,
            ]
        }
        Peer(peer) => {
            let (w, g) = (peer.create(&w)?, peer.create(&g)?);
            let (m, v) = (peer.create(&m)?, peer.create(&v)?);
            let (next_w, next_m, next_v) = (peer.zeros(n)?, peer.zeros(n)?, peer.zeros(n)?);
            let arguments = (w, g, m, v, next_w, next_m, next_v, rate, bias, n as i32);
            trial.time(|| peer.launch(grid, &arguments))?;
            [peer.read(next_w)?, peer.read(next_m)?, peer.read(next_v)?]
        }
    };
    // The last bit of the largest number in each array.
    for ((got, want), distance) in got.iter().zip(&want).zip([6e-8, 6e-8, 2e-9]) {
        Tolerance::within(distance).check::<f32>(got, want)?;
    }
    Ok(())
}
