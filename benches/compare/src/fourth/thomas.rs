//! Many tridiagonal systems solved by Thomas's algorithm, one unit a system. Their rows are
//! interleaved, as in cuSPARSE's `gtsvInterleavedBatch`.

use crate::case::prelude::*;

/// The systems that one of rayon's tasks solves side by side.
const BAND: usize = 256;

#[kernel]
#[allow(clippy::too_many_arguments, reason = "line for line with the peers")]
fn thomas(
    lower: &[f32],
    diagonal: &[f32],
    upper: &[f32],
    right: &[f32],
    factors: &mut [f32],
    x: &mut [f32],
    size: u32,
    systems: u32,
) {
    let system = ABSOLUTE_POS as u32;
    if system >= systems {
        return;
    }
    let (mut factor, mut value) = (0.0f32, 0.0f32);
    for row in 0..size {
        let at = (row * systems + system) as usize;
        let scale = 1.0 / (diagonal[at] - lower[at] * factor);
        factor = upper[at] * scale;
        value = (right[at] - lower[at] * value) * scale;
        factors[at] = factor;
        x[at] = value;
    }
    for row in (0..size - 1).rev() {
        let at = (row * systems + system) as usize;
        value = x[at] - factors[at] * value;
        x[at] = value;
    }
}

/// Solves the systems from `first` on, of which `x` has a part of each row.
fn solve_band(inputs: [&[f32]; 4], systems: usize, first: usize, x: &mut [&mut [f32]]) {
    let width = x[0].len();
    let mut factors = Vec::with_capacity(x.len());
    let (mut factor, mut value) = ([0f32; BAND], [0f32; BAND]);
    for (row, x) in x.iter_mut().enumerate() {
        let [lower, diagonal, upper, right] =
            inputs.map(|all| &all[row * systems + first..][..width]);
        let (f, v) = (&mut factor[..width], &mut value[..width]);
        for i in 0..width {
            let scale = 1.0 / (diagonal[i] - lower[i] * f[i]);
            f[i] = upper[i] * scale;
            v[i] = (right[i] - lower[i] * v[i]) * scale;
        }
        x.copy_from_slice(v);
        factors.push(factor);
    }
    for (x, factors) in x.iter_mut().zip(&factors).rev().skip(1) {
        for ((x, factor), value) in x.iter_mut().zip(factors).zip(&mut value) {
            *value = *x - factor * *value;
            *x = *value;
        }
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (size, systems) = std::hint::black_box((64usize, 20_000usize));
    let n = size * systems;
    let [a, c, d] = [58, 59, 60].map(|seed| centred(n, seed));
    // The diagonal dominates, so no pivoting is needed.
    let b: Vec<f32> = (0..n).map(|i| 1.5 + unit(i, 61)).collect();
    let mut want = vec![0f32; n];
    trial.rayon(|| {
        let mut bands: Vec<Vec<_>> = (0..systems.div_ceil(BAND))
            .map(|_| Vec::with_capacity(size))
            .collect();
        for row in want.chunks_mut(systems) {
            for (band, part) in bands.iter_mut().zip(row.chunks_mut(BAND)) {
                band.push(part);
            }
        }
        bands
            .par_iter_mut()
            .enumerate()
            .for_each(|(band, x)| solve_band([&a, &b, &c, &d], systems, band * BAND, x));
    })?;

    let grid = Grid::new(systems.div_ceil(128), 128);
    let (size, systems) = (size as u32, systems as u32);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (a, b) = (client.create(&a)?, client.create(&b)?);
            let (c, d) = (client.create(&c)?, client.create(&d)?);
            let (mut factors, mut x) = (client.zeros(n)?, client.zeros(n)?);
            trial.time(|| {
                launch!(thomas(
                    client,
                    grid,
                    &a,
                    &b,
                    &c,
                    &d,
                    &mut factors,
                    &mut x,
                    size,
                    systems
                ))
            })?;
            client.read(&x)?
        }
        Peer(peer) => {
            let (a, b) = (peer.create(&a)?, peer.create(&b)?);
            let (c, d) = (peer.create(&c)?, peer.create(&d)?);
            let (factors, x) = (peer.zeros::<f32>(n)?, peer.zeros(n)?);
            trial.time(|| peer.launch(grid, &(a, b, c, d, factors, x, size, systems)))?;
            peer.read(x)?
        }
    };
    Tolerance::within(1e-6).check::<f32>(&got, &want)
}
