//! Twins for the free functions of the standard library that the tracer implements.

#![allow(non_camel_case_types, reason = "each is named for its function")]

use std::iter::Zip;

use super::{Callee, Entry, Item, Twin};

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
    swap[T](&mut T, &mut T) -> (), Standard;
    replace[T](&mut T, T) -> T, Standard;
    drop[T](T) -> (), Standard;
    zip[A: IntoIterator, B: IntoIterator](A, B) -> Zip<A::IntoIter, B::IntoIter>, Standard;
    from_fn[T, const N: usize, F: FnMut(usize) -> T](F) -> [T; N], Filled<N>;
}
