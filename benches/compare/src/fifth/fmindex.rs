//! Exact matching of DNA reads by backward search in an FM-index, one unit a read (as in BWA).

use crate::case::prelude::*;

const READ: usize = 32;

/// One step of the search. A word of `bwt` holds 16 bases, and `ranks` has for each word and base
/// the row that the word's start maps to. The end mark is stored as base 0, in row `primary`.
#[device]
#[inline(always)]
fn step_back(bwt: &[u32], ranks: &[u32], primary: u32, base: u32, row: u32) -> u32 {
    let word = row / 16;
    let same = !(bwt[word as usize] ^ (base * 0x5555_5555));
    let before = same & (same >> 1) & 0x5555_5555 & ((1 << (row % 16 * 2)) - 1);
    let mark = u32::from(base == 0 && row > primary);
    ranks[(4 * word + base) as usize] + before.count_ones() - mark
}

#[kernel]
fn fmindex(bwt: &[u32], ranks: &[u32], reads: &[u8], ranges: &mut [u32], rows: u32, primary: u32) {
    let read = ABSOLUTE_POS;
    if read >= reads.len() / READ {
        return;
    }
    let (mut low, mut high) = (0, rows);
    for i in (0..READ).rev() {
        let base = u32::from(reads[read * READ + i]);
        low = step_back(bwt, ranks, primary, base, low);
        high = step_back(bwt, ranks, primary, base, high);
        if low >= high {
            break;
        }
    }
    ranges[2 * read] = low;
    ranges[2 * read + 1] = high;
}

fn index(genome: &[u8]) -> (Vec<u32>, Vec<u32>, u32) {
    // In random text, 21 bases tell any two suffixes apart.
    let mut suffixes = vec![(0u64, genome.len())];
    for (at, &base) in genome.iter().enumerate().rev() {
        let after = suffixes[suffixes.len() - 1].0;
        suffixes.push(((u64::from(base + 1) << 60) | (after >> 3), at));
    }
    suffixes.sort_unstable();
    let mut next =
        [0, 1, 2, 3].map(|base| 1 + genome.iter().filter(|&&other| other < base).count() as u32);
    let (mut bwt, mut ranks, mut primary) = (vec![0; suffixes.len() / 16 + 1], Vec::new(), 0);
    for (row, &(_, at)) in suffixes.iter().enumerate() {
        if row % 16 == 0 {
            ranks.extend(next);
        }
        if at == 0 {
            primary = row as u32;
        }
        let base = if at == 0 { 0 } else { genome[at - 1] };
        bwt[row / 16] |= u32::from(base) << (row % 16 * 2);
        next[base as usize] += 1;
    }
    ranks.extend(next);
    (bwt, ranks, primary)
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, length) = std::hint::black_box((50_000usize, 200_000usize));
    let genome: Vec<u8> = (0..length).map(|i| hash(i, 68) as u8 % 4).collect();
    let (packed, table, primary) = index(&genome);
    let rows = length as u32 + 1;
    // One base in 64 is misread, which ends a search early.
    let base = |i: usize| {
        let start = hash(i / READ, 69) as usize % (length - READ);
        genome[start + i % READ] ^ u8::from(hash(i, 70).is_multiple_of(64))
    };
    let sample: Vec<u8> = (0..n * READ).map(base).collect();
    let mut want = vec![[0u32; 2]; n];
    trial.rayon(|| {
        want.par_iter_mut()
            .zip(sample.par_chunks(READ))
            .for_each(|(range, read)| {
                let (mut low, mut high) = (0, rows);
                for &base in read.iter().rev() {
                    low = step_back(&packed, &table, primary, base.into(), low);
                    high = step_back(&packed, &table, primary, base.into(), high);
                    if low >= high {
                        break;
                    }
                }
                *range = [low, high];
            });
    })?;
    let found = want.iter().filter(|[low, high]| low < high).count();
    anyhow::ensure!(found > n / 2, "the index finds only {found} of {n} reads");

    let grid = Grid::new(n.div_ceil(256), 256);
    let got: Vec<u32> = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (bwt, ranks) = (client.create(&packed)?, client.create(&table)?);
            let (reads, mut ranges) = (client.create(&sample)?, client.zeros(2 * n)?);
            trial.time(|| {
                launch!(fmindex(
                    client,
                    grid,
                    &bwt,
                    &ranks,
                    &reads,
                    &mut ranges,
                    rows,
                    primary
                ))
            })?;
            client.read(&ranges)?
        }
        Peer(peer) => {
            let (bwt, ranks) = (peer.create(&packed)?, peer.create(&table)?);
            let (reads, ranges) = (peer.create(&sample)?, peer.zeros(2 * n)?);
            trial.time(|| {
                peer.launch(grid, &(bwt, ranks, reads, ranges, rows, primary, n as i32))
            })?;
            peer.read(ranges)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
