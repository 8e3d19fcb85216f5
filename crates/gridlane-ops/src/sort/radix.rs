//! Sorts long lines by one byte of their keys after another, from the lowest.
//!
//! Each unit has a chunk of a line, or on a GPU each plane does. It counts the chunk's digits; a scan turns all
//! the counts into places; and it then moves its entries there in order, which keeps the sort stable.

use gridlane::Result;
use gridlane::prelude::*;

use super::Entries;
use crate::Number;
use crate::team::{has_narrow_planes, is_cpu, plane_dim};
use crate::view::empty;

const DIGITS: usize = 256;
/// The planes in a cube, where each has a chunk.
const PLANES: usize = 4;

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
    /// Where a chunk's line starts, its own start and end, and where its first count is.
    fn of(self, chunk: usize) -> [usize; 4] {
        let (line, nth) = (chunk / self.count, chunk % self.count);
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
        let ([_, start, end, first], mut own) = (chunks.of(ABSOLUTE_POS), [0u32; DIGITS]);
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
        let ([line, start, end, first], mut own) = (chunks.of(ABSOLUTE_POS), [0u32; DIGITS]);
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

/// X counts a plane's units, and Y the planes.
#[kernel]
fn count_digits_in_planes<K: Int>(keys: &[K], counts: &mut [u32], chunks: Chunks, shift: u32) {
    let all = Shared::<Atomic<u32>>::new(PLANES * DIGITS);
    let (chunk, own) = (
        CUBE_POS_X * PLANES + UNIT_POS_Y,
        &all[UNIT_POS_Y * DIGITS..],
    );
    let ([_, start, end, first], has_chunk) =
        (chunks.of(chunk), chunk < chunks.lines * chunks.count);
    for digit in (UNIT_POS_X..DIGITS).step_by(CUBE_DIM_X) {
        own[digit].store(0);
    }
    sync_cube();
    if has_chunk {
        for at in (start + UNIT_POS_X..end).step_by(CUBE_DIM_X) {
            own[digit(keys[at], shift)].fetch_add(1);
        }
    }
    sync_cube();
    if has_chunk {
        for digit in (UNIT_POS_X..DIGITS).step_by(CUBE_DIM_X) {
            counts[first + digit * chunks.count] = own[digit].load();
        }
    }
}

/// Of the units that have the same digit in a round, the first takes places for all.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn move_entries_in_planes<K: Int>(
    keys: &[K],
    indices: &[u32],
    places: &[u32],
    new_keys: &mut [K],
    new_indices: &mut [u32],
    chunks: Chunks,
    shift: u32,
    #[comptime] indexed: bool,
) {
    let mut all = Shared::<u32>::new(PLANES * DIGITS);
    let (chunk, own) = (
        CUBE_POS_X * PLANES + UNIT_POS_Y,
        &mut all[UNIT_POS_Y * DIGITS..],
    );
    let ([line, start, end, first], has_chunk) =
        (chunks.of(chunk), chunk < chunks.lines * chunks.count);
    if has_chunk {
        for digit in (UNIT_POS_X..DIGITS).step_by(CUBE_DIM_X) {
            own[digit] = places[first + digit * chunks.count];
        }
    }
    for round in 0..chunks.size.div_ceil(CUBE_DIM_X) {
        sync_cube();
        let at = start + round * CUBE_DIM_X + UNIT_POS_X;
        if has_chunk && at < end {
            let (key, mut alike) = (keys[at], plane_ballot(true));
            let digit = digit(key, shift);
            #[unroll]
            for bit in 0..DIGITS.ilog2() {
                let is_set = digit >> bit & 1 == 1;
                let set = plane_ballot(is_set);
                alike &= if is_set { set } else { !set };
            }
            let (before, mut taken) = ((alike & ((1 << UNIT_POS_X) - 1)).count_ones(), 0);
            if before == 0 {
                taken = own[digit];
                own[digit] = taken + alike.count_ones();
            }
            let place =
                line + (plane_shuffle(taken, alike.trailing_zeros() as usize) + before) as usize;
            new_keys[place] = key;
            if indexed {
                new_indices[place] = indices[at];
            }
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
        false if has_narrow_planes(client) => (64, 512),
        false => (plane_dim(client), 64 * plane_dim(client)),
    };
    let count = len.div_ceil(size);
    let chunks = Chunks {
        lines,
        len,
        count,
        size: len.div_ceil(count),
    };
    let in_planes = !is_cpu(client) && !has_narrow_planes(client);
    let grid = match in_planes {
        true => Grid::new((lines * count).div_ceil(PLANES), (units, PLANES)),
        false => Grid::new((lines * count).div_ceil(units), units),
    };
    let count_digits = if in_planes {
        count_digits_in_planes::launch::<K>
    } else {
        count_digits::launch::<K>
    };
    let move_entries = if in_planes {
        move_entries_in_planes::launch::<K>
    } else {
        move_entries::launch::<K>
    };
    let (mut new_keys, mut new_indices) = (
        client.empty(entries.keys.len())?,
        client.empty(entries.indices.len())?,
    );
    let mut counts = empty(client, &[lines, DIGITS * count])?;
    for shift in (0..K::BITS).step_by(DIGITS.ilog2() as usize) {
        let Entries { keys, indices, .. } = entries;
        count_digits(client, grid, keys, &mut counts, chunks, shift)?;
        let places = crate::exclusive_prefix_sum(client, &counts, 1)?;
        move_entries(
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
