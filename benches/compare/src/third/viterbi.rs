//! Soft-decision Viterbi decoding of the rate-1/2, 64-state convolutional code: a cube for each
//! frame, and a unit for each state.

use crate::case::prelude::*;

const STATES: usize = 64;
const STEPS: usize = 256;
const UNREACHED: u32 = 1 << 20;

/// The two symbols that the encoder sends for the 7 bits of its register.
#[device]
fn encode(register: usize) -> [u8; 2] {
    [0x4f, 0x6d].map(|taps: usize| ((register & taps).count_ones() % 2 * 255) as u8)
}

#[device]
fn mismatch(received: [u8; 2], sent: [u8; 2]) -> u32 {
    u32::from(received[0] ^ sent[0]) + u32::from(received[1] ^ sent[1])
}

#[kernel]
fn viterbi(symbols: &[[u8; 2]], bits: &mut [u8]) {
    let mut metrics = Shared::<u32>::new(STATES);
    let mut decisions = Shared::<u8>::new(STEPS * STATES);
    let (state, frame) = (UNIT_POS, CUBE_POS * STEPS);
    let (sent_low, sent_high) = (encode(state), encode(state + STATES));
    metrics[state] = if state == 0 { 0 } else { UNREACHED };
    sync_cube();
    for step in 0..STEPS {
        let received = symbols[frame + step];
        let low = metrics[state / 2] + mismatch(received, sent_low);
        let high = metrics[state / 2 + STATES / 2] + mismatch(received, sent_high);
        sync_cube();
        metrics[state] = low.min(high);
        decisions[step * STATES + state] = u8::from(high < low);
        sync_cube();
    }
    if state == 0 {
        let mut at = 0;
        for step in (0..STEPS).rev() {
            bits[frame + step] = (at % 2) as u8;
            at = at / 2 + usize::from(decisions[step * STATES + at]) * (STATES / 2);
        }
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let frames = std::hint::black_box(1024);
    let mut register = 0;
    let transmit = |i: usize| {
        // Six zeros end each frame in state 0.
        let bit = if i % STEPS < STEPS - 6 {
            hash(i, 26) as usize % 2
        } else {
            0
        };
        register = (2 * register + bit) % (2 * STATES);
        let sent = encode(register);
        [0, 1].map(|k| sent[k] ^ (hash(2 * i + k, 27) % 144) as u8)
    };
    let noisy: Vec<[u8; 2]> = (0..frames * STEPS).map(transmit).collect();
    let mut want = vec![0u8; noisy.len()];
    trial.rayon(|| {
        let sent: [[u8; 2]; 2 * STATES] = std::array::from_fn(encode);
        want.par_chunks_mut(STEPS)
            .zip(noisy.par_chunks(STEPS))
            .for_each(|(bits, symbols)| {
                let mut metrics = [UNREACHED; STATES];
                metrics[0] = 0;
                let mut decisions = [[false; STATES]; STEPS];
                for (decided, &received) in decisions.iter_mut().zip(symbols) {
                    let old = metrics;
                    for state in 0..STATES {
                        let low = old[state / 2] + mismatch(received, sent[state]);
                        let high =
                            old[state / 2 + STATES / 2] + mismatch(received, sent[state + STATES]);
                        (metrics[state], decided[state]) = (low.min(high), high < low);
                    }
                }
                let mut at = 0;
                for (bit, decided) in bits.iter_mut().zip(&decisions).rev() {
                    *bit = (at % 2) as u8;
                    at = at / 2 + usize::from(decided[at]) * (STATES / 2);
                }
            });
    })?;

    let grid = Grid::new(frames, STATES);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (symbols, mut bits) = (client.create(&noisy)?, client.zeros(want.len())?);
            trial.time(|| launch!(viterbi(client, grid, &symbols, &mut bits)))?;
            client.read(&bits)?
        }
        Peer(peer) => {
            let (symbols, bits) = (peer.create(&noisy)?, peer.zeros(want.len())?);
            trial.time(|| peer.launch(grid, &(symbols, bits, frames as i32)))?;
            peer.read(bits)?
        }
    };
    Tolerance::EXACT.check::<u8>(&got, &want)
}
