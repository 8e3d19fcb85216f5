//! The Q matrix of non-Cartesian MRI reconstruction, one unit a voxel (Parboil's `mri-q`).

use std::f32::consts::TAU;

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Sample {
    kx: f32,
    ky: f32,
    kz: f32,
    magnitude: f32,
}

#[device]
#[inline(always)]
fn voxel(samples: &[Sample], x: f32, y: f32, z: f32) -> (f32, f32) {
    let (mut re, mut im) = (0.0, 0.0);
    for sample in samples {
        let (sin, cos) = (TAU * (sample.kx * x + sample.ky * y + sample.kz * z)).sin_cos();
        re += sample.magnitude * cos;
        im += sample.magnitude * sin;
    }
    (re, im)
}

#[kernel]
fn mriq(samples: &[Sample], x: &[f32], y: &[f32], z: &[f32], q: &mut [[f32; 2]]) {
    let i = ABSOLUTE_POS;
    if i < q.len() {
        let (re, im) = voxel(samples, x[i], y[i], z[i]);
        q[i] = [re, im];
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, count) = std::hint::black_box((32 * 32 * 32, 256usize));
    let axis = |step: usize| {
        (0..n)
            .map(|i| (i / step % 32) as f32 / 32.0 - 0.5)
            .collect()
    };
    let [xs, ys, zs]: [Vec<f32>; 3] = [1, 32, 1024].map(axis);
    let sample = |k: &[f32]| Sample {
        kx: 32.0 * k[0],
        ky: 32.0 * k[1],
        kz: 32.0 * k[2],
        magnitude: k[3] + 0.5,
    };
    let scan: Vec<Sample> = centred(4 * count, 28).chunks(4).map(sample).collect();
    let mut want = vec![[0.0f32; 2]; n];
    trial.rayon(|| {
        (&mut want, &xs, &ys, &zs)
            .into_par_iter()
            .for_each(|(q, &x, &y, &z)| *q = voxel(&scan, x, y, z).into());
    })?;

    let grid = Grid::new(n / 256, 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (x, y, z) = (
                client.create(&xs)?,
                client.create(&ys)?,
                client.create(&zs)?,
            );
            let (samples, mut q) = (client.create(&scan)?, client.zeros(n)?);
            trial.time(|| launch!(mriq(client, grid, &samples, &x, &y, &z, &mut q)))?;
            client.read(&q)?
        }
        Peer(peer) => {
            let (x, y, z) = (peer.create(&xs)?, peer.create(&ys)?, peer.create(&zs)?);
            let (samples, q) = (peer.create(&scan)?, peer.zeros(n)?);
            trial.time(|| peer.launch(grid, &(samples, x, y, z, q, count as i32, n as i32)))?;
            peer.read(q)?
        }
    };
    Tolerance::within(1e-3).check::<f32>(&got, &want)
}
