//! The cross-section lookups of Monte Carlo neutron transport in `f64`, as in XSBench. A unit has a
//! neutron, and bisects the energy grid of each nuclide in the material that it is crossing.

use crate::case::prelude::*;

const REACTIONS: usize = 5;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Point {
    energy: f64,
    sections: [f64; REACTIONS],
}

#[kernel]
#[allow(clippy::too_many_arguments, reason = "line for line with the peers")]
fn neutron(
    tables: &[Point],
    offsets: &[u32],
    nuclides: &[u32],
    densities: &[f64],
    energies: &[f64],
    materials: &[u32],
    out: &mut [[f64; REACTIONS]],
    points: usize,
) {
    let i = ABSOLUTE_POS;
    if i >= energies.len() {
        return;
    }
    let (energy, material) = (energies[i], materials[i] as usize);
    let mut total = [0.0f64; REACTIONS];
    for k in offsets[material] as usize..offsets[material + 1] as usize {
        let (table, density) = (&tables[nuclides[k] as usize * points..], densities[k]);
        let (mut low, mut high) = (0, points - 1);
        while high - low > 1 {
            let middle = (low + high) / 2;
            if table[middle].energy > energy {
                high = middle;
            } else {
                low = middle;
            }
        }
        accumulate(&mut total, &table[low], &table[high], energy, density);
    }
    out[i] = total;
}

#[device]
#[inline(always)]
fn accumulate(
    total: &mut [f64; REACTIONS],
    below: &Point,
    above: &Point,
    energy: f64,
    density: f64,
) {
    let share = (energy - below.energy) / (above.energy - below.energy);
    for (r, sum) in total.iter_mut().enumerate() {
        *sum += density * (below.sections[r] + share * (above.sections[r] - below.sections[r]));
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, kinds, points) = std::hint::black_box((16_000usize, 64usize, 2000usize));
    let draw = |i: usize, seed: u32| f64::from(unit(i, seed));
    // Every grid runs from 0 to 1, but each crowds its points differently.
    let point = |i: usize| {
        let along = (i % points) as f64 / (points - 1) as f64;
        Point {
            energy: along.powf(1.0 + 2.0 * draw(i / points, 123)),
            sections: std::array::from_fn(|r| draw(REACTIONS * i + r, 124)),
        }
    };
    let library: Vec<Point> = (0..kinds * points).map(point).collect();
    // Fuel has many nuclides, and water has few.
    let counts = [36, 4, 4, 6, 10, 20, 22, 26];
    let (mut members, mut starts) = (Vec::new(), vec![0u32]);
    for (material, count) in counts.into_iter().enumerate() {
        members.extend((0..count).map(|k| ((11 * material + 7 * k) % kinds) as u32));
        starts.push(members.len() as u32);
    }
    let amounts: Vec<f64> = (0..members.len()).map(|k| draw(k, 125)).collect();
    let flights: Vec<f64> = (0..n).map(|i| draw(i, 126)).collect();
    let places: Vec<u32> = (0..n).map(|i| hash(i, 127) % counts.len() as u32).collect();
    let mut want = vec![[0f64; REACTIONS]; n];
    trial.rayon(|| {
        (&mut want, &flights, &places)
            .into_par_iter()
            .for_each(|(total, &energy, &material)| {
                let own =
                    starts[material as usize] as usize..starts[material as usize + 1] as usize;
                *total = [0.0; REACTIONS];
                for (&nuclide, &density) in members[own.clone()].iter().zip(&amounts[own]) {
                    let table = &library[nuclide as usize * points..][..points];
                    let high = table.partition_point(|point| point.energy <= energy);
                    accumulate(total, &table[high - 1], &table[high], energy, density);
                }
            });
    })?;

    let grid = Grid::new(n.div_ceil(256), 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (tables, offsets) = (client.create(&library)?, client.create(&starts)?);
            let (nuclides, densities) = (client.create(&members)?, client.create(&amounts)?);
            let (energies, materials) = (client.create(&flights)?, client.create(&places)?);
            let mut out = client.zeros(n)?;
            trial.time(|| {
                launch!(neutron(
                    client, grid, &tables, &offsets, &nuclides, &densities, &energies, &materials,
                    &mut out, points
                ))
            })?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (tables, offsets) = (peer.create(&library)?, peer.create(&starts)?);
            let (nuclides, densities) = (peer.create(&members)?, peer.create(&amounts)?);
            let (energies, materials) = (peer.create(&flights)?, peer.create(&places)?);
            let out = peer.zeros(n)?;
            let arguments = (
                tables,
                offsets,
                nuclides,
                densities,
                energies,
                materials,
                out,
                points as i32,
                n as i32,
            );
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(out)?
        }
    };
    Tolerance::within(8e-15).check::<f64>(&got, &want)
}
