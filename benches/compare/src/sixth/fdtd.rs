//! The electric half of a step of Yee's scheme for Maxwell's equations in 3-D, one unit a cell.
//!
//! A field is three volumes, one for each component. The low faces are conductors, and stay zero.

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Medium {
    decay: f32,
    gain: f32,
}

#[kernel]
fn fdtd(e: &[f32], h: &[f32], kinds: &[u8], media: &[Medium], next: &mut [f32], size: [usize; 3]) {
    let [nx, ny, nz] = size;
    let (x, y, z) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y, ABSOLUTE_POS_Z);
    if x == 0 || y == 0 || z == 0 || x >= nx || y >= ny || z >= nz {
        return;
    }
    let (layer, volume) = (nx * ny, nx * ny * nz);
    let i = z * layer + y * nx + x;
    let (j, k) = (i + volume, i + 2 * volume);
    let Medium { decay, gain } = media[kinds[i] as usize];
    next[i] = decay * e[i] + gain * ((h[k] - h[k - nx]) - (h[j] - h[j - layer]));
    next[j] = decay * e[j] + gain * ((h[i] - h[i - layer]) - (h[k] - h[k - 1]));
    next[k] = decay * e[k] + gain * ((h[j] - h[j - 1]) - (h[i] - h[i - nx]));
}

pub fn run(trial: &Trial) -> Result<()> {
    let size = std::hint::black_box([128usize, 128, 80]);
    let [nx, ny, nz] = size;
    let (layer, volume) = (nx * ny, nx * ny * nz);
    let (electric, magnetic) = (centred(3 * volume, 84), centred(3 * volume, 85));
    let medium = |kind: usize| {
        let (loss, permittivity) = (0.01 * kind as f32, 1.0 + 0.5 * kind as f32);
        Medium {
            decay: (1.0 - loss) / (1.0 + loss),
            gain: 0.5 / permittivity / (1.0 + loss),
        }
    };
    let table: Vec<Medium> = (0..8).map(medium).collect();
    // Blocks of one material, 12 cells on a side.
    let block = |i: usize| i % nx / 12 + i % layer / nx / 12 * nx + i / layer / 12 * layer;
    let scene: Vec<u8> = (0..volume)
        .map(|i| (hash(block(i), 86) % 8) as u8)
        .collect();
    let mut want = vec![0f32; 3 * volume];
    trial.rayon(|| {
        let (xs, rest) = want.split_at_mut(volume);
        let (ys, zs) = rest.split_at_mut(volume);
        let rows = (
            xs.par_chunks_mut(nx),
            ys.par_chunks_mut(nx),
            zs.par_chunks_mut(nx),
        );
        rows.into_par_iter()
            .enumerate()
            .for_each(|(row, (to_x, to_y, to_z))| {
                if row % ny == 0 || row < ny {
                    return;
                }
                let (i, n) = (row * nx + 1, nx - 1);
                let (j, k) = (i + volume, i + 2 * volume);
                let (e, h) = (
                    |at: usize| &electric[at..][..n],
                    |at: usize| &magnetic[at..][..n],
                );
                let kinds = &scene[i..][..n];
                let update = |to: &mut [f32], at: usize, curl: [usize; 4]| {
                    let (to, old) = (&mut to[1..][..n], e(at));
                    let (a, b, c, d) = (h(curl[0]), h(curl[1]), h(curl[2]), h(curl[3]));
                    for x in 0..n {
                        let Medium { decay, gain } = table[kinds[x] as usize];
                        to[x] = decay * old[x] + gain * ((a[x] - b[x]) - (c[x] - d[x]));
                    }
                };
                update(to_x, i, [k, k - nx, j, j - layer]);
                update(to_y, j, [i, i - layer, k, k - 1]);
                update(to_z, k, [j, j - 1, i, i - nx]);
            });
    })?;

    let grid = Grid::new(
        (nx.div_ceil(32), ny.div_ceil(4), nz.div_ceil(2)),
        (32, 4, 2),
    );
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (e, h) = (client.create(&electric)?, client.create(&magnetic)?);
            let (kinds, media) = (client.create(&scene)?, client.create(&table)?);
            let mut next = client.zeros(want.len())?;
            trial.time(|| launch!(fdtd(client, grid, &e, &h, &kinds, &media, &mut next, size)))?;
            client.read(&next)?
        }
        Peer(peer) => {
            let (e, h) = (peer.create(&electric)?, peer.create(&magnetic)?);
            let (kinds, media) = (peer.create(&scene)?, peer.create(&table)?);
            let next = peer.zeros(want.len())?;
            let arguments = (e, h, kinds, media, next, nx as i32, ny as i32, nz as i32);
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(next)?
        }
    };
    Tolerance::within(2.5e-7).check::<f32>(&got, &want)
}
