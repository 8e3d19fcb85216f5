//! IMA ADPCM audio decoded to 16-bit samples, one unit for each block of a WAV file.

use crate::case::prelude::*;

const BYTES: usize = 256;
const HEADER: usize = 4;
const SAMPLES: usize = 1 + 2 * (BYTES - HEADER);
const MOVES: [i32; 8] = [-1, -1, -1, -1, 2, 4, 6, 8];
const STEPS: [i32; 89] = [
    7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66,
    73, 80, 88, 97, 107, 118, 130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449,
    494, 544, 598, 658, 724, 796, 876, 963, 1060, 1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272,
    2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894, 6484, 7132, 7845, 8630, 9493,
    10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767,
];

#[device]
#[inline(always)]
fn decode(code: u8, sample: &mut i32, index: &mut i32) -> i16 {
    let step = STEPS[*index as usize];
    let mut change = step >> 3;
    if code & 4 != 0 {
        change += step;
    }
    if code & 2 != 0 {
        change += step >> 1;
    }
    if code & 1 != 0 {
        change += step >> 2;
    }
    if code & 8 != 0 {
        change = -change;
    }
    *sample = (*sample + change).clamp(-32768, 32767);
    *index = (*index + MOVES[(code & 7) as usize]).clamp(0, 88);
    *sample as i16
}

#[kernel]
fn adpcm(coded: &[u8], samples: &mut [i16], blocks: u32) {
    let block = ABSOLUTE_POS;
    if block >= blocks as usize {
        return;
    }
    let (from, to) = (block * BYTES, block * SAMPLES);
    let mut sample = i32::from(i16::from_le_bytes([coded[from], coded[from + 1]]));
    let mut index = i32::from(coded[from + 2]).min(88);
    samples[to] = sample as i16;
    for i in 0..BYTES - HEADER {
        let byte = coded[from + HEADER + i];
        samples[to + 2 * i + 1] = decode(byte & 15, &mut sample, &mut index);
        samples[to + 2 * i + 2] = decode(byte >> 4, &mut sample, &mut index);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let blocks = std::hint::black_box(6000usize);
    // Small codes are the commonest, as in real audio. Even odds would pin the step at its largest.
    let sizes = [0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 6];
    let code = |bits: u32| sizes[bits as usize % 16] | (bits >> 1) as u8 & 8;
    let byte = |i: usize| match (i % BYTES, hash(i, 42)) {
        (0 | 1, bits) => bits as u8,
        (2, bits) => (bits % 89) as u8,
        (3, _) => 0,
        (_, bits) => code(bits) | code(bits >> 8) << 4,
    };
    let file: Vec<u8> = (0..blocks * BYTES).map(byte).collect();
    let mut want = vec![0i16; blocks * SAMPLES];
    trial.rayon(|| {
        let pairs = want.par_chunks_mut(SAMPLES).zip(file.par_chunks(BYTES));
        pairs.for_each(|(out, block)| {
            out[0] = i16::from_le_bytes([block[0], block[1]]);
            let (mut sample, mut index) = (i32::from(out[0]), i32::from(block[2]).min(88));
            for (two, byte) in out[1..].chunks_exact_mut(2).zip(&block[HEADER..]) {
                two[0] = decode(byte & 15, &mut sample, &mut index);
                two[1] = decode(byte >> 4, &mut sample, &mut index);
            }
        });
    })?;

    let (grid, blocks) = (Grid::new(blocks.div_ceil(64), 64), blocks as u32);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (coded, mut samples) = (client.create(&file)?, client.zeros(want.len())?);
            trial.time(|| launch!(adpcm(client, grid, &coded, &mut samples, blocks)))?;
            client.read(&samples)?
        }
        Peer(peer) => {
            let (coded, samples) = (peer.create(&file)?, peer.zeros(want.len())?);
            trial.time(|| peer.launch(grid, &(coded, samples, blocks)))?;
            peer.read(samples)?
        }
    };
    Tolerance::EXACT.check::<i16>(&got, &want)
}
