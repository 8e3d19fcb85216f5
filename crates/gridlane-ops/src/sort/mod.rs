//! A stable sort along an axis.
//!
//! An entry is an unsigned key that orders as its element does and, if indices are wanted, its index in
//! the line. All the lines' entries lie end to end. Short lines go through a network, and long ones are
//! sorted by their digits.

mod bitonic;
mod radix;
mod top;

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Result};

pub use top::top_k;

use crate::Number;
use crate::arg::check_indexable;
use crate::copy::map_into;
use crate::variants::either;
use crate::view::{empty, lines, reshape, size_of_axis, start, with_last};

/// Which way to sort. -0 counts as less than 0, and NaNs come last either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The least first.
    Ascending,
    /// The greatest first.
    Descending,
}

impl Order {
    fn flip<K: Int>(self) -> K {
        if self == Self::Descending {
            K::MAX
        } else {
            K::ZERO
        }
    }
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

#[kernel]
fn load_entries<T: Number, K: Int>(
    x: &Tensor<T>,
    keys: &mut [K],
    indices: &mut [u32],
    lines: usize,
    pitch: usize,
    flip: K,
) {
    if ABSOLUTE_POS >= keys.len() {
        return;
    }
    let (line, index, axis) = (ABSOLUTE_POS / pitch, ABSOLUTE_POS % pitch, x.rank() - 1);
    keys[ABSOLUTE_POS] = if line < lines && index < x.shape(axis) {
        key_of(x[start(x, line, 1) + index * x.stride(axis)], flip)
    } else {
        K::MAX
    };
    if !indices.is_empty() {
        indices[ABSOLUTE_POS] = index as u32;
    }
}

/// The entries of a tensor's lines, which are `pitch` apart.
struct Entries<K> {
    keys: Buffer<K>,
    indices: Buffer<u32>,
    indexed: bool,
    lines: usize,
    pitch: usize,
    flip: K,
}

impl<K: Int + Number> Entries<K> {
    /// `x` is not empty, and a tensor of its shape has been allocated, so twice its length fits.
    fn sorted<T: Number>(
        client: &Client,
        (x, axis): (&TensorBuffer<T>, usize),
        order: Order,
        indexed: bool,
    ) -> Result<Self> {
        let (len, count) = (x.shape()[axis], x.len() / x.shape()[axis]);
        let is_short = len <= bitonic::LONGEST;
        let pitch = if is_short {
            len.next_power_of_two()
        } else {
            len
        };
        let total = (count * pitch).next_multiple_of(bitonic::LONGEST);
        let mut entries = Self {
            keys: client.empty(total)?,
            indices: client.empty(if indexed { total } else { 0 })?,
            indexed,
            lines: count,
            pitch,
            flip: order.flip(),
        };
        let Self {
            keys,
            indices,
            flip,
            ..
        } = &mut entries;
        load_entries::launch(
            client,
            Grid::cover(total),
            &lines(x, axis)?,
            keys,
            indices,
            count,
            pitch,
            *flip,
        )?;
        either(client, is_short, |is_short| match is_short {
            true => bitonic::sort(client, &mut entries),
            false => radix::sort(client, &mut entries),
        })?;
        Ok(entries)
    }
}

/// Sorts, and gives a function of the entries that are not padding. `pick` chooses both.
fn sort_lines<T: Number, E: Number, O: Number>(
    name: &str,
    client: &Client,
    (x, axis): (&TensorBuffer<T>, usize),
    order: Order,
    indexed: bool,
    pick: impl FnOnce(Entries<T::Key>) -> (Buffer<E>, DeviceFn<fn(E) -> O>),
) -> Result<TensorBuffer<O>> {
    let len = size_of_axis(x, axis)?;
    check_indexable(name, len)?;
    let out = empty(client, x.shape())?;
    if !out.is_empty() {
        let sorted = Entries::sorted(client, (x, axis), order, indexed)?;
        let strides = [sorted.pitch, 1];
        let (entries, function) = pick(sorted);
        let entries = TensorBuffer::new(entries, &[out.len() / len, len], &strides)?;
        let to = with_last(&out, &[axis])?;
        map_into(client, &reshape(&entries, to.shape())?, &to, function)?;
    }
    Ok(out)
}

/// Sorts each line along an axis, which has fewer than 2³² - 1 elements. A NaN may come out as
/// another NaN.
#[track_caller]
pub fn sort<T: Number>(
    client: &Client,
    x: &impl AsTensor<T>,
    axis: usize,
    order: Order,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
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
    x: &impl AsTensor<T>,
    axis: usize,
    order: Order,
) -> Result<TensorBuffer<u32>> {
    let (_call, x) = (CallSite::enter(), &*x.as_tensor());
    sort_lines("argsort", client, (x, axis), order, true, |sorted| {
        (sorted.indices, device_fn!(|index: u32| index))
    })
}
