//! A stable sort along an axis, by a bitonic network.
//!
//! Each line is padded to a power of two, and all lie end to end. An entry is an unsigned key that
//! orders as its element does and, if indices are wanted, its index in the line, which breaks ties.
//! The network merges runs of 2, 4, 8... entries, each by comparing at halving distances: through
//! buffers while they are longer than a cube's block, then in shared memory, then within a plane.

use gridlane::prelude::*;
use gridlane::{CallSite, Result};

use crate::Number;
use crate::arg::check_indexable;
use crate::map::map_in_order;
use crate::team::is_cpu;
use crate::view::{empty, lines, size_of_axis, start, with_last};

/// Which way to sort. -0 counts as less than 0, and NaNs come last either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The least first.
    Ascending,
    /// The greatest first.
    Descending,
}

/// The key of `x`, with `flip` as all ones for a descending sort. No key is greater than a NaN's.
#[device]
fn key_of<T: Number, K: Int>(x: T, flip: K) -> K {
    let sign = K::ONE << (K::BITS - 1);
    if T::DIGITS == 0 {
        return x.cast::<K>() ^ flip ^ if T::LEAST < T::ZERO { sign } else { K::ZERO };
    }
    let (bits, infinity) = if K::BITS == 32 {
        (x.to_f32().to_bits().cast::<K>(), K::from_u32(0xff << 23))
    } else {
        (x.to_f64().to_bits().cast::<K>(), K::from_u64(0x7ff << 52))
    };
    let ordered = if bits < sign { bits | sign } else { !bits };
    if bits & !sign > infinity {
        K::MAX
    } else {
        ordered ^ flip
    }
}

/// Undoes [`key_of`].
#[device]
fn element_of<T: Number, K: Int>(key: K, flip: K) -> T {
    let (key, sign) = (key ^ flip, K::ONE << (K::BITS - 1));
    let bits = if key < sign { !key } else { key ^ sign };
    if T::DIGITS == 0 {
        (if T::LEAST < T::ZERO { key ^ sign } else { key }).cast::<T>()
    } else if K::BITS == 32 {
        f32::from_bits(bits.to_u32()).cast::<T>()
    } else {
        f64::from_bits(bits.to_u64()).cast::<T>()
    }
}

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

#[kernel]
fn load_entries<T: Number, K: Int>(
    x: &Tensor<T>,
    keys: &mut [K],
    indices: &mut [u32],
    lines: usize,
    padded: usize,
    flip: K,
) {
    let (line, index, axis) = (ABSOLUTE_POS / padded, ABSOLUTE_POS % padded, x.rank() - 1);
    keys[ABSOLUTE_POS] = if line < lines && index < x.shape(axis) {
        key_of(x[start(x, line, 1) + index * x.stride(axis)], flip)
    } else {
        K::MAX
    };
    if !indices.is_empty() {
        indices[ABSOLUTE_POS] = index as u32;
    }
}

#[kernel]
fn merge_step<K: Int>(
    keys: &mut [K],
    indices: &mut [u32],
    stage: Stage,
    distance: usize,
    #[comptime] indexed: bool,
) {
    stage.order_pair(keys, indices, (0, ABSOLUTE_POS), distance, indexed);
}

/// Makes every comparison within a block of two entries a unit, from `stage` to runs of `largest`.
#[kernel]
fn merge_blocks<K: Int>(
    keys: &mut [K],
    indices: &mut [u32],
    mut stage: Stage,
    largest: usize,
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
    while stage.size <= largest {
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

/// The entries of a tensor's lines, once they are in order.
struct Sorted<K> {
    keys: Buffer<K>,
    indices: Buffer<u32>,
    padded: usize,
    flip: K,
}

impl<K: Int + Number> Sorted<K> {
    /// `x` is not empty, and a tensor of its shape has been allocated, so twice its length fits.
    fn new<T: Number>(
        client: &Client,
        x: &TensorBuffer<T>,
        axis: usize,
        order: Order,
        indexed: bool,
    ) -> Result<Self> {
        let (len, units) = (x.shape()[axis], if is_cpu(client) { 1024 } else { 256 });
        let (count, padded, block) = (x.len() / len, len.next_power_of_two(), 2 * units);
        let total = (count * padded).next_multiple_of(block);
        let mut keys = client.empty(total)?;
        let mut indices = client.empty(if indexed { total } else { 0 })?;
        let flip = if order == Order::Descending {
            K::MAX
        } else {
            K::ZERO
        };

        let (each, pairs) = (
            Grid::new(total / units, units),
            Grid::new(total / block, units),
        );
        load_entries::launch(
            client,
            each,
            &lines(x, axis)?,
            &mut keys,
            &mut indices,
            count,
            padded,
            flip,
        )?;
        let mut stage = Stage { padded, size: 2 };
        merge_blocks::launch(
            client,
            pairs,
            &mut keys,
            &mut indices,
            stage,
            padded.min(block),
            indexed,
        )?;
        for level in block.ilog2() + 1..=padded.ilog2() {
            stage.size = 1 << level;
            for distance in (block.ilog2()..level).rev().map(|level| 1 << level) {
                merge_step::launch(
                    client,
                    pairs,
                    &mut keys,
                    &mut indices,
                    stage,
                    distance,
                    indexed,
                )?;
            }
            merge_blocks::launch(
                client,
                pairs,
                &mut keys,
                &mut indices,
                stage,
                stage.size,
                indexed,
            )?;
        }
        Ok(Self {
            keys,
            indices,
            padded,
            flip,
        })
    }
}

/// Sorts, and gives a function of the entries that are not padding. `pick` chooses both.
fn sort_lines<T: Number, E: Number, O: Number>(
    name: &str,
    client: &Client,
    (x, axis): (&TensorBuffer<T>, usize),
    order: Order,
    indexed: bool,
    pick: impl FnOnce(Sorted<T::Key>) -> (Buffer<E>, DeviceFn<fn(E) -> O>),
) -> Result<TensorBuffer<O>> {
    let len = size_of_axis(x, axis)?;
    check_indexable(name, len)?;
    let out = empty(client, x.shape())?;
    if !out.is_empty() {
        let sorted = Sorted::new(client, x, axis, order, indexed)?;
        let strides = [sorted.padded, 1];
        let (entries, function) = pick(sorted);
        let entries = TensorBuffer::new(entries, &[out.len() / len, len], &strides)?;
        map_in_order(client, &entries, &with_last(&out, &[axis])?, function)?;
    }
    Ok(out)
}

/// Sorts each line along an axis, which has fewer than 2³² - 1 elements. A NaN may come out as
/// another NaN.
#[track_caller]
pub fn sort<T: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
    order: Order,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    sort_lines("sort", client, (x, axis), order, false, |sorted| {
        let flip = sorted.flip;
        let element = device_fn!(|key: T::Key| element_of::<T, T::Key>(key, flip));
        (sorted.keys, element)
    })
}

/// For each element that [`sort`] would give, its index along the axis of `x`. Equal elements keep
/// their order.
#[track_caller]
pub fn argsort<T: Number>(
    client: &Client,
    x: &TensorBuffer<T>,
    axis: usize,
    order: Order,
) -> Result<TensorBuffer<u32>> {
    let _call = CallSite::enter();
    sort_lines("argsort", client, (x, axis), order, true, |sorted| {
        (sorted.indices, device_fn!(|index: u32| index))
    })
}
