//! Farthest point sampling of point clouds, as in PointNet++: a cube for each cloud, which finds
//! each next point by a tree in shared memory. Of points equally far, the first wins.

use crate::case::prelude::*;

const UNITS: usize = 256;

#[device]
#[inline(always)]
fn squared_distance(p: [f32; 3], q: [f32; 3]) -> f32 {
    let (x, y, z) = (p[0] - q[0], p[1] - q[1], p[2] - q[2]);
    x * x + y * y + z * z
}

#[kernel]
fn farthest(points: &[[f32; 3]], gaps: &mut [f32], picks: &mut [u32], n: usize, samples: usize) {
    let mut widest = Shared::<f32>::new(UNITS);
    let mut owners = Shared::<u32>::new(UNITS);
    let (t, base) = (UNIT_POS, CUBE_POS * n);
    for k in (t..n).step_by(UNITS) {
        gaps[base + k] = f32::MAX;
    }
    if t == 0 {
        picks[CUBE_POS * samples] = 0;
    }
    let mut last = 0u32;
    for sample in 1..samples {
        let from = points[base + last as usize];
        let (mut best, mut owner) = (-1.0f32, 0u32);
        for k in (t..n).step_by(UNITS) {
            let gap = gaps[base + k].min(squared_distance(points[base + k], from));
            gaps[base + k] = gap;
            if gap > best {
                best = gap;
                owner = k as u32;
            }
        }
        widest[t] = best;
        owners[t] = owner;
        sync_cube();
        let mut stride = UNITS / 2;
        while stride > 0 {
            if t < stride {
                let (gap, other) = (widest[t + stride], owners[t + stride]);
                if gap > widest[t] || (gap == widest[t] && other < owners[t]) {
                    widest[t] = gap;
                    owners[t] = other;
                }
            }
            sync_cube();
            stride /= 2;
        }
        last = owners[0];
        if t == 0 {
            picks[CUBE_POS * samples + sample] = last;
        }
        sync_cube();
    }
}

fn pick(cloud: &[[f32; 3]], picks: &mut [u32]) {
    let (mut gaps, mut last) = (vec![f32::MAX; cloud.len()], 0);
    picks[0] = 0;
    for pick in &mut picks[1..] {
        let (from, mut best) = (cloud[last], -1.0);
        for (k, (gap, &point)) in gaps.iter_mut().zip(cloud).enumerate() {
            *gap = gap.min(squared_distance(point, from));
            if *gap > best {
                (best, last) = (*gap, k);
            }
        }
        *pick = last as u32;
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (clouds, n, samples) = std::hint::black_box((8usize, 4096usize, 256usize));
    // Whole coordinates keep the distances exact, since one other pick would change all the rest.
    let point = |i: usize| [0, 1, 2].map(|axis| (hash(3 * i + axis, 116) % 2048) as f32);
    let scans: Vec<[f32; 3]> = (0..clouds * n).map(point).collect();
    let mut want = vec![0u32; clouds * samples];
    trial.rayon(|| {
        scans
            .par_chunks(n)
            .zip(want.par_chunks_mut(samples))
            .for_each(|(cloud, picks)| pick(cloud, picks));
    })?;

    let grid = Grid::new(clouds, UNITS);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let points = client.create(&scans)?;
            let (mut gaps, mut picks) = (client.zeros(scans.len())?, client.zeros(want.len())?);
            trial.time(|| {
                launch!(farthest(
                    client, grid, &points, &mut gaps, &mut picks, n, samples
                ))
            })?;
            client.read(&picks)?
        }
        Peer(peer) => {
            let points = peer.create(&scans)?;
            let (gaps, picks) = (peer.zeros::<f32>(scans.len())?, peer.zeros(want.len())?);
            let arguments = (points, gaps, picks, n as i32, samples as i32, clouds as i32);
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(picks)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
