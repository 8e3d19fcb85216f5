//! Lennard-Jones forces in f64 over a neighbour list (SHOC's MD).

use crate::case::prelude::*;

#[device]
#[inline(always)]
fn pull(own: [f64; 4], other: [f64; 4], cutoff: f64, force: &mut [f64; 4]) {
    let (dx, dy, dz) = (own[0] - other[0], own[1] - other[1], own[2] - other[2]);
    let r2 = dx * dx + dy * dy + dz * dz;
    if r2 < cutoff {
        let r2inv = 1.0 / r2;
        let r6inv = r2inv * r2inv * r2inv;
        let size = r2inv * r6inv * (48.0 * r6inv - 24.0);
        force[0] += dx * size;
        force[1] += dy * size;
        force[2] += dz * size;
    }
}

#[kernel]
fn lj(
    position: &[[f64; 4]],
    neighbours: &[u32],
    forces: &mut [[f64; 4]],
    n: usize,
    count: usize,
    cutoff: f64,
) {
    let i = ABSOLUTE_POS;
    let own = position[i];
    let mut force = [0.0; 4];
    for j in 0..count {
        pull(
            own,
            position[neighbours[j * n + i] as usize],
            cutoff,
            &mut force,
        );
    }
    forces[i] = force;
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, count, cutoff) = std::hint::black_box((64000, 48, 9.0));
    let site = |i: usize| [i % 40, i / 40 % 40, i / 1600];
    let atom = |i: usize| {
        std::array::from_fn(|k| {
            if k == 3 {
                0.0
            } else {
                site(i)[k] as f64 + 0.25 * f64::from(unit(3 * i + k, 11))
            }
        })
    };
    let atoms: Vec<[f64; 4]> = (0..n).map(atom).collect();
    let neighbour = |i: usize, j: usize| {
        let pick = (hash(j * n + i, 12) as usize % 124 + 63) % 125;
        let [x, y, z] = site(i);
        ((x + 38 + pick % 5) % 40
            + (y + 38 + pick / 5 % 5) % 40 * 40
            + (z + 38 + pick / 25) % 40 * 1600) as u32
    };
    let by_column: Vec<u32> = (0..n * count).map(|at| neighbour(at % n, at / n)).collect();
    let mut want = atoms.clone();
    // On a CPU, one would keep each atom's list together.
    let by_row: Vec<u32> = (0..n * count)
        .map(|at| neighbour(at / count, at % count))
        .collect();
    trial.rayon(|| {
        want.par_iter_mut()
            .zip(&atoms)
            .zip(by_row.par_chunks(count))
            .for_each(|((out, &own), list)| {
                let mut force = [0.0; 4];
                list.iter()
                    .for_each(|&j| pull(own, atoms[j as usize], cutoff, &mut force));
                *out = force;
            });
    })?;

    let grid = Grid::new(250, 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (position, neighbours) = (client.create(&atoms)?, client.create(&by_column)?);
            let mut forces = client.create(&atoms)?;
            trial.time(|| {
                launch!(lj(
                    client,
                    grid,
                    &position,
                    &neighbours,
                    &mut forces,
                    n,
                    count,
                    cutoff
                ))
            })?;
            client.read(&forces)?
        }
        Peer(peer) => {
            let (position, neighbours) = (peer.create(&atoms)?, peer.create(&by_column)?);
            let forces = peer.create(&atoms)?;
            let (n, count) = (n as i32, count as i32);
            trial.time(|| peer.launch(grid, &(position, neighbours, forces, n, count, cutoff)))?;
            peer.read(forces)?
        }
    };
    Tolerance::within(1e-9).check::<f64>(&got, &want)
}
