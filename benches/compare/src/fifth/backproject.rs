//! The back-projection of parallel-beam tomography, with linear interpolation, one unit a pixel.

use std::f32::consts::PI;

use crate::case::prelude::*;

#[kernel]
fn backproject(
    sinogram: &[f32],
    cosines: &[f32],
    sines: &[f32],
    image: &mut [f32],
    side: i32,
    bins: i32,
    views: i32,
) {
    let (x, y) = (ABSOLUTE_POS_X as i32, ABSOLUTE_POS_Y as i32);
    if x >= side || y >= side {
        return;
    }
    let (px, py) = ((x - side / 2) as f32, (y - side / 2) as f32);
    let mut sum = 0.0f32;
    for view in 0..views {
        let t = px * cosines[view as usize] + py * sines[view as usize] + (bins / 2) as f32;
        let bin = t.floor() as i32;
        if bin >= 0 && bin < bins - 1 {
            let (at, way) = ((view * bins + bin) as usize, t - bin as f32);
            sum += sinogram[at] * (1.0 - way) + sinogram[at + 1] * way;
        }
    }
    image[(y * side + x) as usize] = sum * PI / views as f32;
}

pub fn run(trial: &Trial) -> Result<()> {
    let (side, bins, views) = std::hint::black_box((256usize, 256usize, 180usize));
    // The views fade to nothing at their ends, so a ray that just misses changes nothing.
    let reading =
        |i: usize| (unit(i, 74) - 0.5) * (PI * (i % bins) as f32 / (bins - 1) as f32).sin();
    let scan: Vec<f32> = (0..views * bins).map(reading).collect();
    let (sin, cos): (Vec<f32>, Vec<f32>) = (0..views)
        .map(|view| (view as f32 * PI / views as f32).sin_cos())
        .unzip();
    let mut want = vec![0f32; side * side];
    trial.rayon(|| {
        want.par_chunks_mut(side).enumerate().for_each(|(y, row)| {
            let half = side as i32 / 2;
            row.fill(0.0);
            for ((view, cos), sin) in scan.chunks(bins).zip(&cos).zip(&sin) {
                let offset = (y as i32 - half) as f32 * sin + (bins / 2) as f32;
                for (x, sum) in (-half..).zip(&mut *row) {
                    let t = x as f32 * cos + offset;
                    let floor = t.floor();
                    let bin = floor as i32;
                    if bin >= 0 && (bin as usize) + 1 < view.len() {
                        let (bin, way) = (bin as usize, t - floor);
                        *sum += view[bin] * (1.0 - way) + view[bin + 1] * way;
                    }
                }
            }
            row.iter_mut().for_each(|sum| *sum *= PI / views as f32);
        });
    })?;

    let grid = Grid::new((side.div_ceil(16), side.div_ceil(16)), (16, 16));
    let (side, bins, views) = (side as i32, bins as i32, views as i32);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (cosines, sines) = (client.create(&cos)?, client.create(&sin)?);
            let (sinogram, mut image) = (client.create(&scan)?, client.zeros(want.len())?);
            trial.time(|| {
                launch!(backproject(
                    client, grid, &sinogram, &cosines, &sines, &mut image, side, bins, views
                ))
            })?;
            client.read(&image)?
        }
        Peer(peer) => {
            let (cosines, sines) = (peer.create(&cos)?, peer.create(&sin)?);
            let (sinogram, image) = (peer.create(&scan)?, peer.zeros(want.len())?);
            trial.time(|| {
                peer.launch(grid, &(sinogram, cosines, sines, image, side, bins, views))
            })?;
            peer.read(image)?
        }
    };
    Tolerance::within(2e-5).check::<f32>(&got, &want)
}
