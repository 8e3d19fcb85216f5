//! AES-128 in counter mode with four lookup tables, one unit a block (after Manavski).

use anyhow::ensure;

use crate::case::prelude::*;

const NONCE: [u32; 3] = [0xf0f1_f2f3, 0xf4f5_f6f7, 0xf8f9_fafb];

#[device]
#[inline(always)]
fn column(tables: &[u32], a: u32, b: u32, c: u32, d: u32) -> u32 {
    tables[(a >> 24) as usize]
        ^ tables[256 + ((b >> 16) & 255) as usize]
        ^ tables[512 + ((c >> 8) & 255) as usize]
        ^ tables[768 + (d & 255) as usize]
}

/// The last round does not mix, so it takes the plain S-box out of each table.
#[device]
#[inline(always)]
fn last_column(tables: &[u32], a: u32, b: u32, c: u32, d: u32) -> u32 {
    (tables[512 + (a >> 24) as usize] & 0xff00_0000)
        ^ (tables[768 + ((b >> 16) & 255) as usize] & 0xff_0000)
        ^ (tables[((c >> 8) & 255) as usize] & 0xff00)
        ^ (tables[256 + (d & 255) as usize] & 0xff)
}

#[device]
#[inline(always)]
fn encrypt(tables: &[u32], keys: &[u32], counter: u32) -> [u32; 4] {
    let (mut a, mut b) = (NONCE[0] ^ keys[0], NONCE[1] ^ keys[1]);
    let (mut c, mut d) = (NONCE[2] ^ keys[2], counter ^ keys[3]);
    for round in 1..10 {
        (a, b, c, d) = (
            column(tables, a, b, c, d) ^ keys[4 * round],
            column(tables, b, c, d, a) ^ keys[4 * round + 1],
            column(tables, c, d, a, b) ^ keys[4 * round + 2],
            column(tables, d, a, b, c) ^ keys[4 * round + 3],
        );
    }
    [
        last_column(tables, a, b, c, d) ^ keys[40],
        last_column(tables, b, c, d, a) ^ keys[41],
        last_column(tables, c, d, a, b) ^ keys[42],
        last_column(tables, d, a, b, c) ^ keys[43],
    ]
}

#[kernel]
fn aes(tables: &[u32], keys: &[u32], plain: &[u32], cipher: &mut [u32], blocks: u32) {
    let block = ABSOLUTE_POS as u32;
    if block < blocks {
        let stream = encrypt(tables, keys, block);
        for k in 0..4 {
            let at = (4 * block + k) as usize;
            cipher[at] = plain[at] ^ stream[k as usize];
        }
    }
}

fn double(x: u8) -> u8 {
    (x << 1) ^ ((x >> 7) * 0x1b)
}

fn s_box() -> [u8; 256] {
    // The powers of 3 are the whole field but 0, so they give each inverse.
    let powers: Vec<u8> = std::iter::successors(Some(1), |&x| Some(x ^ double(x)))
        .take(256)
        .collect();
    let mut s_box = [0x63; 256];
    for (&x, inverse) in powers.iter().zip(powers.iter().rev()) {
        s_box[x as usize] = (0..5).fold(0x63, |sum, by| sum ^ inverse.rotate_left(by));
    }
    s_box
}

fn round_keys(key: [u32; 4], s_box: &[u8; 256]) -> [u32; 44] {
    let (mut keys, mut constant) = ([0; 44], 1);
    keys[..4].copy_from_slice(&key);
    for i in 4..44 {
        let mut word = keys[i - 1];
        if i % 4 == 0 {
            let bytes = word.rotate_left(8).to_be_bytes().map(|x| s_box[x as usize]);
            word = u32::from_be_bytes(bytes) ^ (u32::from(constant) << 24);
            constant = double(constant);
        }
        keys[i] = keys[i - 4] ^ word;
    }
    keys
}

pub fn run(trial: &Trial) -> Result<()> {
    let blocks = std::hint::black_box(200_000usize);
    let s_box = s_box();
    let lookup: [u32; 1024] = std::array::from_fn(|i| {
        let s = s_box[i % 256];
        u32::from_be_bytes([double(s), s, s, double(s) ^ s]).rotate_right(8 * (i / 256) as u32)
    });
    let schedule = round_keys([0x2b7e_1516, 0x28ae_d2a6, 0xabf7_1588, 0x09cf_4f3c], &s_box);
    ensure!(
        encrypt(&lookup, &schedule, 0xfcfd_feff)
            == [0xec8c_df73, 0x9860_7cb0, 0xf2d2_1675, 0xea9e_a1e4],
        "the cipher fails its known answer"
    );
    let message: Vec<u32> = (0..4 * blocks).map(|i| hash(i, 54)).collect();
    let mut want = vec![[0u32; 4]; blocks];
    trial.rayon(|| {
        let pairs = want.par_iter_mut().zip(message.as_chunks::<4>().0);
        pairs.enumerate().for_each(|(block, (cipher, plain))| {
            let stream = encrypt(&lookup, &schedule, block as u32);
            *cipher = std::array::from_fn(|k| plain[k] ^ stream[k]);
        });
    })?;

    let (grid, blocks) = (Grid::new(blocks.div_ceil(256), 256), blocks as u32);
    let got: Vec<u32> = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (tables, keys) = (
                client.create(lookup.as_slice())?,
                client.create(schedule.as_slice())?,
            );
            let (plain, mut cipher) = (client.create(&message)?, client.zeros(message.len())?);
            trial.time(|| {
                launch!(aes(
                    client,
                    grid,
                    &tables,
                    &keys,
                    &plain,
                    &mut cipher,
                    blocks
                ))
            })?;
            client.read(&cipher)?
        }
        Peer(peer) => {
            let (tables, keys) = (peer.create(&lookup)?, peer.create(&schedule)?);
            let (plain, cipher) = (peer.create(&message)?, peer.zeros(message.len())?);
            trial.time(|| peer.launch(grid, &(tables, keys, plain, cipher, blocks)))?;
            peer.read(cipher)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
