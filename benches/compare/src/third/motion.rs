//! Video motion search on 8-bit frames: a cube for each macroblock, and a unit for each candidate's
//! sum of absolute differences (after Parboil's `sad`).

use crate::case::prelude::*;

const BLOCK: usize = 16;
const WINDOW: usize = 32;

/// `reference` has a border of 8 pixels. A result is the least sum, above the candidate's 8 bits.
#[kernel]
fn motion(current: &[u8], reference: &[u8], best: &mut [u32], width: usize) {
    let mut block = Shared::<u8>::new(BLOCK * BLOCK);
    let mut window = Shared::<u8>::new(WINDOW * WINDOW);
    let mut costs = Shared::<u32>::new(BLOCK * BLOCK);
    let (tx, ty, t) = (UNIT_POS_X, UNIT_POS_Y, UNIT_POS);
    let (left, top) = (CUBE_POS_X * BLOCK, CUBE_POS_Y * BLOCK);
    block[t] = current[(top + ty) * width + left + tx];
    for y in (ty..WINDOW).step_by(BLOCK) {
        for x in (tx..WINDOW).step_by(BLOCK) {
            window[y * WINDOW + x] = reference[(top + y) * (width + BLOCK) + left + x];
        }
    }
    sync_cube();
    let mut sum = 0u32;
    for y in 0..BLOCK {
        for x in 0..BLOCK {
            sum += u32::from(block[y * BLOCK + x].abs_diff(window[(ty + y) * WINDOW + tx + x]));
        }
    }
    costs[t] = (sum << 8) | t as u32;
    sync_cube();
    let mut step = BLOCK * BLOCK / 2;
    while step > 0 {
        if t < step {
            costs[t] = costs[t].min(costs[t + step]);
        }
        sync_cube();
        step /= 2;
    }
    if t == 0 {
        best[CUBE_POS] = costs[0];
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (width, height) = std::hint::black_box((704, 576));
    let (stride, across, down) = (width + BLOCK, width / BLOCK, height / BLOCK);
    let before: Vec<u8> = (0..stride * (height + BLOCK))
        .map(|i| hash(i, 23) as u8)
        .collect();
    let moved = |i: usize| {
        let (x, y) = (i % width, i / width);
        let shift = hash(y / BLOCK * across + x / BLOCK, 24) as usize;
        let noise = hash(i, 25) as u8 % 8;
        before[(y + shift / 16 % 16) * stride + x + shift % 16].saturating_add(noise)
    };
    let after: Vec<u8> = (0..width * height).map(moved).collect();
    let mut want = vec![0u32; across * down];
    trial.rayon(|| {
        want.par_iter_mut().enumerate().for_each(|(at, best)| {
            let (left, top) = (at % across * BLOCK, at / across * BLOCK);
            let cost = |candidate: usize| {
                let corner = (top + candidate / BLOCK) * stride + left + candidate % BLOCK;
                let mut sum = 0;
                for y in 0..BLOCK {
                    let own = &after[(top + y) * width + left..][..BLOCK];
                    let other = &before[corner + y * stride..][..BLOCK];
                    sum += own
                        .iter()
                        .zip(other)
                        .map(|(a, &b)| u32::from(a.abs_diff(b)))
                        .sum::<u32>();
                }
                (sum << 8) | candidate as u32
            };
            *best = (0..BLOCK * BLOCK).map(cost).fold(u32::MAX, u32::min);
        });
    })?;

    let grid = Grid::new((across, down), (BLOCK, BLOCK));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (current, reference) = (client.create(&after)?, client.create(&before)?);
            let mut best = client.zeros(want.len())?;
            trial.time(|| launch!(motion(client, grid, &current, &reference, &mut best, width)))?;
            client.read(&best)?
        }
        Peer(peer) => {
            let (current, reference) = (peer.create(&after)?, peer.create(&before)?);
            let best = peer.zeros(want.len())?;
            trial.time(|| {
                peer.launch(
                    grid,
                    &(current, reference, best, width as i32, height as i32),
                )
            })?;
            peer.read(best)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
