//! JPEG's cosine transform and quantisation, from 8-bit pixels to 16-bit coefficients: a cube for
//! each block, and a unit for each coefficient (the CUDA SDK's `dct8x8`).

use std::array::from_fn;
use std::f32::consts::PI;

use crate::case::prelude::*;

const SIDE: usize = 8;
type Block = [[f32; SIDE]; SIDE];

/// `basis` has a row for each pixel and a column for each frequency.
#[kernel]
fn dct(image: &[u8], basis: &[f32], quanta: &[f32], coefficients: &mut [i16], width: usize) {
    let mut block = Shared::<f32>::new(SIDE * SIDE);
    let mut partial = Shared::<f32>::new(SIDE * SIDE);
    let (tx, ty) = (UNIT_POS_X, UNIT_POS_Y);
    let (own, at) = (ty * SIDE + tx, ABSOLUTE_POS_Y * width + ABSOLUTE_POS_X);
    block[own] = f32::from(image[at]) - 128.0;
    sync_cube();
    let mut sum = 0.0f32;
    for k in 0..SIDE {
        sum += basis[k * SIDE + ty] * block[k * SIDE + tx];
    }
    partial[own] = sum;
    sync_cube();
    sum = 0.0;
    for k in 0..SIDE {
        sum += partial[ty * SIDE + k] * basis[k * SIDE + tx];
    }
    coefficients[at] = (sum / quanta[own]).round_ties_even() as i16;
}

#[inline(always)]
fn product(a: &Block, b: &Block) -> Block {
    let mut out = [[0.0; SIDE]; SIDE];
    for (out, a) in out.iter_mut().zip(a) {
        for (&a, b) in a.iter().zip(b) {
            for x in 0..SIDE {
                out[x] += a * b[x];
            }
        }
    }
    out
}

pub fn run(trial: &Trial) -> Result<()> {
    let (width, height) = std::hint::black_box((1920usize, 1080usize));
    let shade = |i: usize| (i % width / 3 + i / width / 2) as u8 ^ (hash(i, 65) as u8 % 64);
    let picture: Vec<u8> = (0..width * height).map(shade).collect();
    let wave = |pixel: usize, frequency: usize| match frequency {
        0 => 0.125f32.sqrt(),
        _ => 0.5 * (((2 * pixel + 1) * frequency) as f32 * PI / 16.0).cos(),
    };
    let cosines: Block = from_fn(|pixel| from_fn(|frequency| wave(pixel, frequency)));
    let turned: Block = from_fn(|frequency| from_fn(|pixel| wave(pixel, frequency)));
    let steps: Block = from_fn(|y| from_fn(|x| (7 + 3 * x + 4 * y) as f32));
    let mut want = vec![0i16; picture.len()];
    trial.rayon(|| {
        let bands = want
            .par_chunks_mut(SIDE * width)
            .zip(picture.par_chunks(SIDE * width));
        bands.for_each(|(out, band)| {
            for left in (0..width).step_by(SIDE) {
                let block: Block = from_fn(|y| {
                    let row = &band[y * width + left..][..SIDE];
                    from_fn(|x| f32::from(row[x]) - 128.0)
                });
                let sums = product(&product(&turned, &block), &cosines);
                for y in 0..SIDE {
                    let row = &mut out[y * width + left..][..SIDE];
                    for x in 0..SIDE {
                        row[x] = (sums[y][x] / steps[y][x]).round_ties_even() as i16;
                    }
                }
            }
        });
    })?;

    let grid = Grid::new((width / SIDE, height / SIDE), (SIDE, SIDE));
    let (cosines, steps) = (cosines.as_flattened(), steps.as_flattened());
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (basis, quanta) = (client.create(cosines)?, client.create(steps)?);
            let (image, mut out) = (client.create(&picture)?, client.zeros(want.len())?);
            trial.time(|| launch!(dct(client, grid, &image, &basis, &quanta, &mut out, width)))?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (basis, quanta) = (peer.create(cosines)?, peer.create(steps)?);
            let (image, out) = (peer.create(&picture)?, peer.zeros(want.len())?);
            trial.time(|| {
                peer.launch(
                    grid,
                    &(image, basis, quanta, out, width as i32, height as i32),
                )
            })?;
            peer.read(out)?
        }
    };
    // A coefficient that is half way between two steps may go to either.
    Tolerance::within(1.0).check::<i16>(&got, &want)?;
    Tolerance::EXACT.but_for(2000).check::<i16>(&got, &want)
}
