//! Sorts long lines by one byte of their keys after another, from the lowest.
//!
//! Each unit has a chunk of a line. It counts the chunk's digits; a scan turns all the counts into places;
//! and it then moves its entries there in order, which keeps the sort stable.

use gridlane::Result;
use gridlane::prelude::*;

use super::Entries;
use crate::Number;
use crate::team::is_cpu;
use crate::view::empty;

const DIGITS: usize = 256;

/// Each of `lines` lines of `len` entries, as `count` chunks of up to `size`.
#[derive(Clone, Copy, DeviceType)]
struct Chunks {
    lines: usize,
    len: usize,
    count: usize,
    size: usize,
}

#[device]
impl Chunks {
    /// Where this unit's line starts, the start and the end of its chunk, and where its first count is.
    fn own(self) -> [usize; 4] {
        let (line, nth) = (ABSOLUTE_POS / self.count, ABSOLUTE_POS % self.count);
        let (first, end) = (line * self.len, self.len.min((nth + 1) * self.size));
        [
            first,
            first + nth * self.size,
            first + end,
            line * DIGITS * self.count + nth,
        ]
    }
}

#[device]
fn digit<K: Int>(key: K, shift: u32) -> usize {
    (key >> shift).to_u32() as usize % DIGITS
}

#[kernel]
fn count_digits<K: Int>(keys: &[K], counts: &mut [u32], chunks: Chunks, shift: u32) {
    if ABSOLUTE_POS < chunks.lines * chunks.count {
        let ([_, start, end, first], mut own) = (chunks.own(), [0u32; DIGITS]);
        for &key in &keys[start..end] {
            own[digit(key, shift)] += 1;
        }
        for (digit, &count) in own.iter().enumerate() {
            counts[first + digit * chunks.count] = count;
        }
    }
}

#[kernel]
#[allow(clippy::too_many_arguments)]
fn move_entries<K: Int>(
    keys: &[K],
    indices: &[u32],
    places: &[u32],
    new_keys: &mut [K],
    new_indices: &mut [u32],
    chunks: Chunks,
    shift: u32,
    #[comptime] indexed: bool,
) {
    if ABSOLUTE_POS < chunks.lines * chunks.count {
        let ([line, start, end, first], mut own) = (chunks.own(), [0u32; DIGITS]);
        for (digit, place) in own.iter_mut().enumerate() {
            *place = places[first + digit * chunks.count];
        }
        for (at, &key) in keys[start..end].iter().enumerate() {
            let place = &mut own[digit(key, shift)];
            new_keys[line + *place as usize] = key;
            if indexed {
                new_indices[line + *place as usize] = indices[start + at];
            }
            *place += 1;
        }
    }
}

/// The lines have no padding.
pub(super) fn sort<K: Int + Number>(client: &Client, entries: &mut Entries<K>) -> Result<()> {
    let (lines, len, indexed) = (entries.lines, entries.pitch, entries.indexed);
    // On the CPU, a cube of one unit is plain scalar code.
    let (units, size) = match is_cpu(client) {
        true => (
            1,
            (lines * len / (4 * client.properties().compute_units as usize))
                .clamp(1 << 12, 1 << 20),
        ),
        false => (64, 512),
    };
    let count = len.div_ceil(size);
    let chunks = Chunks {
        lines,
        len,
        count,
        size: len.div_ceil(count),
    };
    let grid = Grid::new((lines * count).div_ceil(units), units);
    let (mut new_keys, mut new_indices) = (
        client.empty(entries.keys.len())?,
        client.empty(entries.indices.len())?,
    );
    let mut counts = empty(client, &[lines, DIGITS * count])?;
    for shift in (0..K::BITS).step_by(DIGITS.ilog2() as usize) {
        let Entries { keys, indices, .. } = entries;
        count_digits::launch(client, grid, keys, &mut counts, chunks, shift)?;
        let places = crate::exclusive_prefix_sum(client, &counts, 1)?;
        move_entries::launch(
            client,
            grid,
            keys,
            indices,
            &places,
            &mut new_keys,
            &mut new_indices,
            chunks,
            shift,
            indexed,
        )?;
        std::mem::swap(keys, &mut new_keys);
        std::mem::swap(indices, &mut new_indices);
    }
    Ok(())
}
