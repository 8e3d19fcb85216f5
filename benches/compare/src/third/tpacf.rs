//! The two-point angular correlation of galaxies: a cube counts the pairs of two tiles into bins,
//! which it finds by bisection (Parboil's `tpacf`).

use crate::case::prelude::*;

const TILE: usize = 256;
const BINS: usize = 20;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Direction {
    x: f32,
    y: f32,
    z: f32,
}

#[device]
fn cosine(a: Direction, b: Direction) -> f32 {
    a.x * b.x + a.y * b.y + a.z * b.z
}

/// `edges` has the cosine at which each bin starts, so it falls.
#[kernel]
fn tpacf(data: &[Direction], random: &[Direction], edges: &[f32], histograms: &mut [u32]) {
    let mut tile = Shared::<Direction>::new(TILE);
    let counts = Shared::<Atomic<u32>>::new(BINS);
    let t = UNIT_POS;
    tile[t] = random[CUBE_POS_Y * TILE + t];
    if t < BINS {
        counts[t].store(0);
    }
    sync_cube();
    let own = data[ABSOLUTE_POS_X];
    for j in 0..TILE {
        let near = cosine(own, tile[j]);
        let (mut low, mut high) = (0, BINS);
        while high > low + 1 {
            let middle = (low + high) / 2;
            if near >= edges[middle] {
                high = middle;
            } else {
                low = middle;
            }
        }
        counts[low].fetch_add(1);
    }
    sync_cube();
    if t < BINS {
        histograms[CUBE_POS * BINS + t] = counts[t].load();
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (across, down) = std::hint::black_box((8, 4));
    let direction = |angles: &[f32]| {
        let ((sin_ra, cos_ra), (sin_dec, cos_dec)) = (angles[0].sin_cos(), angles[1].sin_cos());
        Direction {
            x: cos_ra * cos_dec,
            y: sin_ra * cos_dec,
            z: sin_dec,
        }
    };
    let sky = |tiles: usize, seed| {
        centred(2 * tiles * TILE, seed)
            .chunks(2)
            .map(direction)
            .collect()
    };
    let (seen, drawn): (Vec<Direction>, Vec<Direction>) = (sky(across, 31), sky(down, 32));
    let cosines: [f32; BINS] =
        std::array::from_fn(|bin| (0.005 * 10f32.powf(bin as f32 / 8.0)).cos());
    let mut want = vec![0u32; across * down * BINS];
    trial.rayon(|| {
        want.par_chunks_mut(BINS)
            .enumerate()
            .for_each(|(at, histogram)| {
                let mut counts = [0; BINS];
                for &own in &seen[at % across * TILE..][..TILE] {
                    for &other in &drawn[at / across * TILE..][..TILE] {
                        let near = cosine(own, other);
                        counts[cosines[1..].partition_point(|&edge| near < edge)] += 1;
                    }
                }
                histogram.copy_from_slice(&counts);
            });
    })?;

    let grid = Grid::new((across, down), TILE);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (data, random) = (client.create(&seen)?, client.create(&drawn)?);
            let (edges, mut histograms) = (client.create(&cosines[..])?, client.zeros(want.len())?);
            trial.time(|| launch!(tpacf(client, grid, &data, &random, &edges, &mut histograms)))?;
            client.read(&histograms)?
        }
        Peer(peer) => {
            let (data, random) = (peer.create(&seen)?, peer.create(&drawn)?);
            let (edges, histograms) = (peer.create(&cosines)?, peer.zeros(want.len())?);
            let (across, down) = (across as i32, down as i32);
            trial.time(|| peer.launch(grid, &(data, random, edges, histograms, across, down)))?;
            peer.read(histograms)?
        }
    };
    // A pair on an edge may fall in either bin.
    Tolerance::within(2.0).check::<u32>(&got, &want)
}
