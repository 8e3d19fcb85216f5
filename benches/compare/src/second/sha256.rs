//! One compression of a 64-byte block for each unit.

use crate::case::prelude::*;

const ROUND: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];
const INITIAL: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

#[device]
#[inline(always)]
#[allow(clippy::manual_memcpy, reason = "line for line with the peers")]
fn compress(block: &[u32; 16]) -> [u32; 8] {
    let mut w = [0u32; 64];
    #[unroll]
    for i in 0..16 {
        w[i] = block[i];
    }
    #[unroll]
    for i in 16..64 {
        let s0 = w[i - 15].rotate_right(7) ^ w[i - 15].rotate_right(18) ^ (w[i - 15] >> 3);
        let s1 = w[i - 2].rotate_right(17) ^ w[i - 2].rotate_right(19) ^ (w[i - 2] >> 10);
        w[i] = w[i - 16]
            .wrapping_add(s0)
            .wrapping_add(w[i - 7])
            .wrapping_add(s1);
    }
    let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = INITIAL;
    #[unroll]
    for i in 0..64 {
        let s1 = e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25);
        let t1 = h
            .wrapping_add(s1)
            .wrapping_add((e & f) ^ (!e & g))
            .wrapping_add(ROUND[i])
            .wrapping_add(w[i]);
        let s0 = a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22);
        let t2 = s0.wrapping_add((a & b) ^ (a & c) ^ (b & c));
        (h, g, f, e, d, c, b, a) = (g, f, e, d.wrapping_add(t1), c, b, a, t1.wrapping_add(t2));
    }
    let mut state = [a, b, c, d, e, f, g, h];
    #[unroll]
    for i in 0..8 {
        state[i] = state[i].wrapping_add(INITIAL[i]);
    }
    state
}

#[kernel]
fn sha256(blocks: &[[u32; 16]], digests: &mut [[u32; 8]]) {
    digests[ABSOLUTE_POS] = compress(&blocks[ABSOLUTE_POS]);
}

pub fn run(trial: &Trial) -> Result<()> {
    let n = 1 << 17;
    let input: Vec<[u32; 16]> = (0..n)
        .map(|i| std::array::from_fn(|k| hash(16 * i + k, 9)))
        .collect();
    let mut want = vec![[0; 8]; n];
    trial.rayon(|| {
        want.par_iter_mut()
            .zip(&input)
            .for_each(|(digest, block)| *digest = compress(block))
    })?;

    let grid = Grid::new(512, 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (blocks, mut digests) = (client.create(&input)?, client.zeros(n)?);
            trial.time(|| launch!(sha256(client, grid, &blocks, &mut digests)))?;
            client.read(&digests)?
        }
        Peer(peer) => {
            let (blocks, digests) = (peer.create(&input)?, peer.zeros(n)?);
            trial.time(|| peer.launch(grid, &(blocks, digests)))?;
            peer.read(digests)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
