//! A Metropolis update of the black squares of a periodic 2-D Ising model, one unit a spin.
//!
//! Each colour of the chequerboard has an array of its own, of half the lattice's width.

use crate::case::prelude::*;

/// From 0 up to 1, by PCG's output function on a counter.
#[device]
#[inline(always)]
fn random(site: u32, seed: u32) -> f32 {
    let state = site.wrapping_mul(747_796_405).wrapping_add(seed);
    let word = ((state >> ((state >> 28) + 4)) ^ state).wrapping_mul(277_803_737);
    (((word >> 22) ^ word) >> 8) as f32 / 16_777_216.0
}

#[device]
#[inline(always)]
fn metropolis(spin: i8, neighbours: i8, beta: f32, chance: f32) -> i8 {
    let cost = 2 * spin * neighbours;
    if cost <= 0 || chance < (-beta * cost as f32).exp() {
        -spin
    } else {
        spin
    }
}

#[kernel]
fn ising(
    black: &[i8],
    white: &[i8],
    next: &mut [i8],
    width: usize,
    height: usize,
    beta: f32,
    seed: u32,
) {
    let (x, y) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    if x >= width || y >= height {
        return;
    }
    let up = if y == 0 { height - 1 } else { y - 1 };
    let down = if y + 1 == height { 0 } else { y + 1 };
    let left = if x == 0 { width - 1 } else { x - 1 };
    let right = if x + 1 == width { 0 } else { x + 1 };
    let side = if y % 2 == 1 { right } else { left };
    let at = y * width + x;
    let neighbours =
        white[up * width + x] + white[down * width + x] + white[at] + white[y * width + side];
    next[at] = metropolis(black[at], neighbours, beta, random(at as u32, seed));
}

pub fn run(trial: &Trial) -> Result<()> {
    let (width, height, beta, seed) = std::hint::black_box((1024usize, 2048usize, 0.44f32, 90u32));
    let n = width * height;
    // Mostly aligned, as a lattice is near its critical temperature.
    let spin = |i: usize| if unit(i, 91) < 0.85 { 1 } else { -1 };
    let lattice: Vec<i8> = (0..2 * n).map(spin).collect();
    let (blacks, whites) = lattice.split_at(n);
    let mut want = vec![0i8; n];
    trial.rayon(|| {
        let rows = want.par_chunks_mut(width).zip(blacks.par_chunks(width));
        rows.enumerate().for_each(|(y, (out, spins))| {
            let row = |y: usize| &whites[y % height * width..][..width];
            let (up, level, down) = (row(y + height - 1), row(y), row(y + 1));
            let shift = if y % 2 == 1 { 1 } else { width - 1 };
            for (x, (out, &spin)) in out.iter_mut().zip(spins).enumerate() {
                let side = if x + shift < width {
                    x + shift
                } else {
                    x + shift - width
                };
                let neighbours = up[x] + down[x] + level[x] + level[side];
                *out = metropolis(spin, neighbours, beta, random((y * width + x) as u32, seed));
            }
        });
    })?;

    let grid = Grid::new((width.div_ceil(32), height.div_ceil(8)), (32, 8));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (black, white) = (client.create(blacks)?, client.create(whites)?);
            let mut next = client.zeros(n)?;
            trial.time(|| {
                launch!(ising(
                    client, grid, &black, &white, &mut next, width, height, beta, seed
                ))
            })?;
            client.read(&next)?
        }
        Peer(peer) => {
            let (black, white) = (peer.create(blacks)?, peer.create(whites)?);
            let next = peer.zeros(n)?;
            let arguments = (black, white, next, width as i32, height as i32, beta, seed);
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(next)?
        }
    };
    // The last bit of `exp` can decide a flip.
    Tolerance::EXACT.but_for(1).check::<i8>(&got, &want)
}
