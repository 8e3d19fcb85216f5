//! Sorts short lines, each padded to a power of two, by a bitonic network. Indices break ties.
//!
//! The network merges runs of 2, 4, 8... entries, each by comparing at halving distances: first in shared
//! memory, and then within a plane.

use gridlane::Result;
use gridlane::prelude::*;

use super::Entries;
use crate::Number;

const UNITS: usize = 256;
/// The entries that a cube holds.
pub(super) const LONGEST: usize = 2 * UNITS;

/// The entry that is in order first, and the other.
#[device]
fn in_order<K: Int>(a: (K, u32), b: (K, u32), #[comptime] indexed: bool) -> ((K, u32), (K, u32)) {
    let (low, high) = (a.0.min(b.0), a.0.max(b.0));
    if !indexed {
        return ((low, 0), (high, 0));
    }
    let of_less = if a.0 < b.0 { a.1 } else { b.1 };
    let first = if a.0 == b.0 { a.1.min(b.1) } else { of_less };
    ((low, first), (high, a.1 ^ b.1 ^ first))
}

#[device]
fn get<K: Int>(keys: &[K], indices: &[u32], at: usize, #[comptime] indexed: bool) -> (K, u32) {
    (keys[at], if indexed { indices[at] } else { 0 })
}

#[device]
fn put<K: Int>(
    keys: &mut [K],
    indices: &mut [u32],
    at: usize,
    entry: (K, u32),
    #[comptime] indexed: bool,
) {
    keys[at] = entry.0;
    if indexed {
        indices[at] = entry.1;
    }
}

/// The merging of runs of `size` entries, in lines of `padded`.
#[derive(Clone, Copy, DeviceType)]
struct Stage {
    padded: usize,
    size: usize,
}

#[device]
impl Stage {
    /// Whether the run that holds this position is to be in order, or else reversed.
    fn runs_forward(self, position: usize) -> bool {
        (position as u32 & (self.size & (self.padded - 1)) as u32) == 0
    }

    /// Puts the `nth` pair of entries that are `distance` apart in the order of their run. The
    /// slices start at position `first`.
    fn order_pair<K: Int>(
        self,
        keys: &mut [K],
        indices: &mut [u32],
        (first, nth): (usize, usize),
        distance: usize,
        #[comptime] indexed: bool,
    ) {
        let low = 2 * nth - (nth & (distance - 1));
        let (a, b) = (
            get(keys, indices, low, indexed),
            get(keys, indices, low + distance, indexed),
        );
        let (a, b) = in_order(a, b, indexed);
        let (a, b) = if self.runs_forward(first + low) {
            (a, b)
        } else {
            (b, a)
        };
        put(keys, indices, low, a, indexed);
        put(keys, indices, low + distance, b, indexed);
    }
}

/// Each unit has two entries.
#[kernel]
fn merge_blocks<K: Int>(
    keys: &mut [K],
    indices: &mut [u32],
    padded: usize,
    #[comptime] indexed: bool,
) {
    let plane = comptime!(device_properties().plane_dim as usize);
    let mut own_keys = Shared::<K>::new(2 * CUBE_DIM);
    let mut own_indices = Shared::<u32>::new(if indexed { 2 * CUBE_DIM } else { 1 });
    let (own_keys, own_indices) = (&mut own_keys[..], &mut own_indices[..]);
    let (first, places) = (CUBE_POS * 2 * CUBE_DIM, [UNIT_POS, CUBE_DIM + UNIT_POS]);
    #[unroll]
    for at in places {
        put(
            own_keys,
            own_indices,
            at,
            get(keys, indices, first + at, indexed),
            indexed,
        );
    }
    let mut stage = Stage { padded, size: 2 };
    while stage.size <= padded {
        let mut distance = CUBE_DIM.min(stage.size / 2);
        while distance >= plane {
            sync_cube();
            stage.order_pair(own_keys, own_indices, (first, UNIT_POS), distance, indexed);
            distance /= 2;
        }
        sync_cube();
        #[unroll]
        for at in places {
            let mut own = get(own_keys, own_indices, at, indexed);
            let reversed = if stage.runs_forward(first + at) {
                0
            } else {
                u32::MAX
            };
            #[unroll]
            for level in 0..comptime!(plane.ilog2()) {
                let distance = plane >> (level + 1);
                if distance < stage.size {
                    let (low, high) = in_order(own, plane_shuffle_xor(own, distance), indexed);
                    let is_low = (UNIT_POS_PLANE as u32 ^ reversed) & distance as u32 == 0;
                    own = if is_low { low } else { high };
                }
            }
            put(own_keys, own_indices, at, own, indexed);
        }
        stage.size *= 2;
    }
    #[unroll]
    for at in places {
        put(
            keys,
            indices,
            first + at,
            get(own_keys, own_indices, at, indexed),
            indexed,
        );
    }
}

pub(super) fn sort<K: Int + Number>(client: &Client, entries: &mut Entries<K>) -> Result<()> {
    let Entries {
        keys,
        indices,
        pitch,
        indexed,
        ..
    } = entries;
    let grid = Grid::new(keys.len() / LONGEST, UNITS);
    merge_blocks::launch(client, grid, keys, indices, *pitch, *indexed)
}
