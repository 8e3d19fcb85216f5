//! Twins for the free functions of the standard library that the tracer implements.

#![allow(non_camel_case_types, reason = "each is named for its function")]

use std::cmp::Ordering;
use std::iter::Zip;

use super::{Callee, Entry, Item, Slot, Twin};
use crate::DeviceType;

pub struct Standard;

impl Callee for Standard {
    fn entry() -> Entry {
        Entry(Item::Standard(None))
    }
}

pub struct Filled<const N: usize>;

impl<const N: usize> Callee for Filled<N> {
    fn entry() -> Entry {
        Entry(Item::Standard(Some(N)))
    }
}

pub struct Taken<T>(Slot<T>);

impl<T: DeviceType + Default> Callee for Taken<T> {
    fn entry() -> Entry {
        Entry(Item::Take(super::slots::default::<T>))
    }
}

/// An array, or a reference to one, that a slice can be converted to.
pub trait Array {
    const LENGTH: usize;
    const BORROWED: bool;
}

macro_rules! arrays {
    ($($type:ty: $borrowed:literal,)*) => {$(
        impl<T, const N: usize> Array for $type {
            const LENGTH: usize = N;
            const BORROWED: bool = $borrowed;
        }
    )*};
}

arrays!([T; N]: false, &[T; N]: true, &mut [T; N]: true,);

pub struct ToArray<A>(Slot<A>);

impl<A: Array> Callee for ToArray<A> {
    fn entry() -> Entry {
        Entry(Item::ToArray {
            length: A::LENGTH,
            borrowed: A::BORROWED,
        })
    }
}

macro_rules! twins {
    ($($name:ident[$($generics:tt)*]($($parameter:ty),*) -> $result:ty, $callee:ty;)*) => {$(
        pub struct $name {}

        impl $name {
            pub fn __twin<$($generics)*>($(_: $parameter),*) -> Twin<$result, $callee> {
                Twin::NEW
            }
        }
    )*};
}

twins! {
    min[T](T, T) -> T, Standard;
    max[T](T, T) -> T, Standard;
    min_by[T, F: FnOnce(&T, &T) -> Ordering](T, T, F) -> T, Standard;
    max_by[T, F: FnOnce(&T, &T) -> Ordering](T, T, F) -> T, Standard;
    min_by_key[T, F: FnMut(&T) -> K, K](T, T, F) -> T, Standard;
    max_by_key[T, F: FnMut(&T) -> K, K](T, T, F) -> T, Standard;
    take[T: DeviceType + Default](&mut T) -> T, Taken<T>;
    swap[T](&mut T, &mut T) -> (), Standard;
    replace[T](&mut T, T) -> T, Standard;
    drop[T](T) -> (), Standard;
    zip[A: IntoIterator, B: IntoIterator](A, B) -> Zip<A::IntoIter, B::IntoIter>, Standard;
    from_fn[T, const N: usize, F: FnMut(usize) -> T](F) -> [T; N], Filled<N>;
}
