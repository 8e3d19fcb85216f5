//! Darts at a quarter circle, from PCG32 and its 64-bit state.

use crate::case::prelude::*;

#[device]
#[inline(always)]
fn pcg(state: &mut u64, stream: u64) -> f32 {
    let old = *state;
    *state = old.wrapping_mul(6364136223846793005).wrapping_add(stream);
    let bits = ((((old >> 18) ^ old) >> 27) as u32).rotate_right((old >> 59) as u32);
    (bits >> 8) as f32 * (1.0 / 16777216.0)
}

#[device]
#[inline(always)]
fn throw_darts(id: u64, darts: u32) -> u32 {
    let (mut state, stream) = (id.wrapping_mul(0x9E3779B97F4A7C15), 2 * id + 1);
    let mut inside = 0;
    for _ in 0..darts {
        let x = pcg(&mut state, stream);
        let y = pcg(&mut state, stream);
        if x * x + y * y < 1.0 {
            inside += 1;
        }
    }
    inside
}

#[kernel]
fn montecarlo(hits: &mut [u32], darts: u32) {
    hits[ABSOLUTE_POS] = throw_darts(ABSOLUTE_POS as u64, darts);
}

pub fn run(trial: &Trial) -> Result<()> {
    let (mut want, darts) = (vec![0u32; 32768], std::hint::black_box(256));
    trial.rayon(|| {
        want.par_iter_mut()
            .enumerate()
            .for_each(|(id, hits)| *hits = throw_darts(id as u64, darts))
    })?;

    let grid = Grid::new(128, 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let mut hits = client.zeros(want.len())?;
            trial.time(|| launch!(montecarlo(client, grid, &mut hits, darts)))?;
            client.read(&hits)?
        }
        Peer(peer) => {
            let hits = peer.zeros(want.len())?;
            trial.time(|| peer.launch(grid, &(hits, darts)))?;
            peer.read(hits)?
        }
    };
    // A dart on the circle may count or not.
    Tolerance::EXACT.but_for(4).check::<u32>(&got, &want)
}
