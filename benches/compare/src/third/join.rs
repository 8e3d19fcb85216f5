//! The probe of a database's hash join: 64-bit keys, linear probing, one unit a row.

use crate::case::prelude::*;

const VACANT: u64 = u64::MAX;
const NO_ROW: u32 = u32::MAX;

/// MurmurHash3's finaliser.
#[device]
fn mix(mut key: u64) -> u64 {
    key = (key ^ (key >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
    key = (key ^ (key >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    key ^ (key >> 33)
}

#[device]
#[inline(always)]
fn look_up(keys: &[u64], rows: &[u32], key: u64) -> Option<u32> {
    let mask = keys.len() - 1;
    let mut slot = mix(key) as usize & mask;
    loop {
        let found = keys[slot];
        if found == key {
            return Some(rows[slot]);
        }
        if found == VACANT {
            return None;
        }
        slot = (slot + 1) & mask;
    }
}

#[kernel]
fn join(keys: &[u64], rows: &[u32], probes: &[u64], matches: &mut [u32]) {
    let i = ABSOLUTE_POS;
    if i < probes.len() {
        matches[i] = look_up(keys, rows, probes[i]).unwrap_or(NO_ROW);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, slots) = std::hint::black_box((1_000_000usize, 1usize << 18));
    let key_of = |row: usize| (u64::from(hash(row, 29)) << 32) | row as u64;
    // The table is half full, and half of the probes match.
    let (mut table, mut payload) = (vec![VACANT; slots], vec![NO_ROW; slots]);
    for row in 0..slots / 2 {
        let mut slot = mix(key_of(row)) as usize % slots;
        while table[slot] != VACANT {
            slot = (slot + 1) % slots;
        }
        (table[slot], payload[slot]) = (key_of(row), row as u32);
    }
    let sought: Vec<u64> = (0..n)
        .map(|i| key_of(hash(i, 30) as usize % slots))
        .collect();
    let mut want = vec![0u32; n];
    trial.rayon(|| {
        want.par_iter_mut().zip(&sought).for_each(|(row, &key)| {
            *row = look_up(&table, &payload, key).unwrap_or(NO_ROW);
        });
    })?;

    let grid = Grid::new(n.div_ceil(256), 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (keys, rows) = (client.create(&table)?, client.create(&payload)?);
            let (probes, mut matches) = (client.create(&sought)?, client.zeros(n)?);
            trial.time(|| launch!(join(client, grid, &keys, &rows, &probes, &mut matches)))?;
            client.read(&matches)?
        }
        Peer(peer) => {
            let (keys, rows) = (peer.create(&table)?, peer.create(&payload)?);
            let (probes, matches) = (peer.create(&sought)?, peer.zeros(n)?);
            trial.time(|| {
                peer.launch(grid, &(keys, rows, probes, matches, slots as i32, n as i32))
            })?;
            peer.read(matches)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
