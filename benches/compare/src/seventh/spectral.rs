//! The Laplacian of a spectral-element flow solver in `f64`, as in Nekbone: a cube for each element
//! and a unit for each node, with the derivatives along the three axes in shared memory.
//!
//! An element's geometry is six volumes, one for each entry of a symmetric 3 by 3 metric.

use std::array::from_fn;

use crate::case::prelude::*;

/// The nodes along an edge.
const N: usize = 8;
const NODES: usize = N * N * N;

#[kernel]
fn spectral(u: &[f64], geometry: &[f64], derivative: &[f64], out: &mut [f64]) {
    let mut d = Shared::<f64>::new(N * N);
    let mut own = Shared::<f64>::new(NODES);
    let mut flux_r = Shared::<f64>::new(NODES);
    let mut flux_s = Shared::<f64>::new(NODES);
    let mut flux_t = Shared::<f64>::new(NODES);
    let (i, j, k, node) = (UNIT_POS_X, UNIT_POS_Y, UNIT_POS_Z, UNIT_POS);
    if node < N * N {
        d[node] = derivative[node];
    }
    own[node] = u[CUBE_POS * NODES + node];
    sync_cube();
    let (mut r, mut s, mut t) = (0.0f64, 0.0f64, 0.0f64);
    for l in 0..N {
        r += d[i * N + l] * own[(k * N + j) * N + l];
        s += d[j * N + l] * own[(k * N + l) * N + i];
        t += d[k * N + l] * own[(l * N + j) * N + i];
    }
    let g = &geometry[CUBE_POS * 6 * NODES + node..];
    let (rr, rs, rt) = (g[0], g[NODES], g[2 * NODES]);
    let (ss, st, tt) = (g[3 * NODES], g[4 * NODES], g[5 * NODES]);
    flux_r[node] = rr * r + rs * s + rt * t;
    flux_s[node] = rs * r + ss * s + st * t;
    flux_t[node] = rt * r + st * s + tt * t;
    sync_cube();
    let mut sum = 0.0f64;
    for l in 0..N {
        sum += d[l * N + i] * flux_r[(k * N + j) * N + l]
            + d[l * N + j] * flux_s[(k * N + l) * N + i]
            + d[l * N + k] * flux_t[(l * N + j) * N + i];
    }
    out[CUBE_POS * NODES + node] = sum;
}

type Volume = [[[f64; N]; N]; N];

fn laplacian(u: &Volume, metric: &[Volume; 6], d: &[[f64; N]; N], out: &mut Volume) {
    let [mut flux_r, mut flux_s, mut flux_t] = [Volume::default(); 3];
    for k in 0..N {
        for j in 0..N {
            for i in 0..N {
                let (mut r, mut s, mut t) = (0.0, 0.0, 0.0);
                for l in 0..N {
                    r += d[i][l] * u[k][j][l];
                    s += d[j][l] * u[k][l][i];
                    t += d[k][l] * u[l][j][i];
                }
                let [rr, rs, rt, ss, st, tt] = from_fn(|entry| metric[entry][k][j][i]);
                flux_r[k][j][i] = rr * r + rs * s + rt * t;
                flux_s[k][j][i] = rs * r + ss * s + st * t;
                flux_t[k][j][i] = rt * r + st * s + tt * t;
            }
        }
    }
    for k in 0..N {
        for j in 0..N {
            for i in 0..N {
                let term = |l: usize| {
                    d[l][i] * flux_r[k][j][l]
                        + d[l][j] * flux_s[k][l][i]
                        + d[l][k] * flux_t[l][j][i]
                };
                out[k][j][i] = (0..N).map(term).sum();
            }
        }
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let elements = std::hint::black_box(512usize);
    // Any numbers make the same work, and a matrix with no symmetry shows a swapped index.
    let noise = |len: usize, seed: u32| -> Vec<f64> {
        (0..len)
            .map(|i| f64::from(hash(i, seed)) / f64::from(u32::MAX) - 0.5)
            .collect()
    };
    let (field, metrics) = (
        noise(elements * NODES, 120),
        noise(elements * 6 * NODES, 121),
    );
    let matrix = noise(N * N, 122);
    let mut want = vec![Volume::default(); elements];
    trial.rayon(|| {
        let field: &[Volume] = bytemuck::cast_slice(&field);
        let metrics: &[[Volume; 6]] = bytemuck::cast_slice(&metrics);
        let d = from_fn(|row| from_fn(|column| matrix[row * N + column]));
        (field, metrics, &mut want)
            .into_par_iter()
            .for_each(|(u, metric, out)| laplacian(u, metric, &d, out));
    })?;

    let grid = Grid::new(elements, (N, N, N));
    let got: Vec<f64> = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (u, geometry) = (client.create(&field)?, client.create(&metrics)?);
            let (derivative, mut out) = (client.create(&matrix)?, client.zeros(field.len())?);
            trial.time(|| launch!(spectral(client, grid, &u, &geometry, &derivative, &mut out)))?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (u, geometry) = (peer.create(&field)?, peer.create(&metrics)?);
            let (derivative, out) = (peer.create(&matrix)?, peer.zeros(field.len())?);
            trial.time(|| peer.launch(grid, &(u, geometry, derivative, out, elements as i32)))?;
            peer.read(out)?
        }
    };
    Tolerance::within(5e-16).check::<f64>(&got, &want)
}
