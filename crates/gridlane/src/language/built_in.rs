//! Twins for the methods of the standard library that the tracer implements.
//!
//! They may allow more than the originals, since the function that the user wrote is checked too.
//! Each must take its receiver as the original does, for the audit of method calls.

#![allow(missing_docs, reason = "only generated code uses these")]

use std::cmp::{Ordering, Reverse};
use std::iter::{
    Chain, Cloned, Copied, Enumerate, Filter, Map, Rev, Skip, StepBy, Take, TakeWhile, Zip,
};
use std::ops::RangeBounds;
use std::slice::{self, SliceIndex};

use gridlane_macros::builtin;

use crate::support::standard::{Array, Standard, ToArray};
use crate::support::{DefaultOf, Typed};
use crate::{Float, Int, Numeric};
pub use crate::{Float as _, Int as _, Numeric as _};

// `MinMax` itself would clash with `Ord` in the copy.
#[builtin(twins)]
pub trait __MinMaxTwins: Numeric {
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn clamp(self, low: Self, high: Self) -> Self;
}
impl<T: Numeric> __MinMaxTwins for T {}

/// `min`, `max` and `clamp` of what is not a number.
#[builtin(twins)]
#[rivals(none)]
pub trait __ExtremeTwins: Sized {
    #[marker(Standard)]
    fn min(self, other: Self) -> Self;
    #[marker(Standard)]
    fn max(self, other: Self) -> Self;
    #[marker(Standard)]
    fn clamp(self, low: Self, high: Self) -> Self;
}
impl<T: Ord + __by_path::Compound> __ExtremeTwins for T {}

#[builtin(twins)]
#[rivals(own)]
pub trait __OrdTwins {
    fn cmp(&self, other: &Self) -> Ordering;
}
impl<T: Ord + ?Sized> __OrdTwins for T {}

#[builtin(twins)]
#[rivals(own)]
pub trait __PartialOrdTwins {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering>;
}
impl<T: PartialOrd + ?Sized> __PartialOrdTwins for T {}

/// Traits that are not in scope beside the others.
pub mod __by_path {
    use super::{Ordering, Reverse, Standard, builtin};

    #[builtin(twins)]
    #[rivals(none)]
    pub trait OrdTwins {
        fn cmp(&self, other: &Self) -> Ordering;
        #[marker(Standard)]
        fn min(self, other: Self) -> Self
        where
            Self: Sized;
        #[marker(Standard)]
        fn max(self, other: Self) -> Self
        where
            Self: Sized;
        #[marker(Standard)]
        fn clamp(self, low: Self, high: Self) -> Self
        where
            Self: Sized;
    }
    impl<T: Ord + ?Sized> OrdTwins for T {}

    /// A type that is known not to be a number.
    pub trait Compound {}

    macro_rules! compounds {
        ($([$($generics:tt)*] $type:ty,)*) => { $(impl<$($generics)*> Compound for $type {})* };
    }

    compounds! {
        [] bool, [] char, [] Ordering, [T: ?Sized] &T, [T: ?Sized] &mut T, [T, const N: usize] [T; N],
        [T] Option<T>, [T, E] Result<T, E>, [T] Reverse<T>, [] (), [A] (A,), [A, B] (A, B),
        [A, B, C] (A, B, C), [A, B, C, D] (A, B, C, D), [A, B, C, D, E] (A, B, C, D, E),
        [A, B, C, D, E, F] (A, B, C, D, E, F), [A, B, C, D, E, F, G] (A, B, C, D, E, F, G),
        [A, B, C, D, E, F, G, H] (A, B, C, D, E, F, G, H),
    }
}

#[builtin(twins)]
pub trait __OrderingTwins: Sized {
    fn is_eq(self) -> bool;
    fn is_ne(self) -> bool;
    fn is_lt(self) -> bool;
    fn is_gt(self) -> bool;
    fn is_le(self) -> bool;
    fn is_ge(self) -> bool;
    fn reverse(self) -> Ordering;
    fn then(self, other: Ordering) -> Ordering;
    fn then_with<F: FnOnce() -> Ordering>(self, other: F) -> Ordering;
}
impl __OrderingTwins for Ordering {}

#[builtin(twins)]
#[rivals(none)]
pub trait __IntoTwins: Sized {
    fn into<T>(self) -> T
    where
        Self: Into<T>;
}
impl<T> __IntoTwins for T {}

/// Gives twins to just the types that have the methods. On another, or on a generic one, Rust would
/// call a user's trait.
macro_rules! only_for {
    ($twins:ident: $($type:ty)*) => { $(impl $twins for $type {})* };
}

#[builtin(twins)]
pub trait __SignedTwins: Int {
    fn unsigned_abs(self) -> Self::Unsigned;
    fn cast_unsigned(self) -> Self::Unsigned;
    fn signum(self) -> Self;
    fn wrapping_abs(self) -> Self;
    fn saturating_abs(self) -> Self;
    fn saturating_neg(self) -> Self;
    fn checked_abs(self) -> Option<Self>;
    fn is_positive(self) -> bool;
    fn is_negative(self) -> bool;
}
only_for!(__SignedTwins: i8 i16 i32 i64 isize);

#[builtin(twins)]
pub trait __UnsignedTwins: Int {
    fn cast_signed(self) -> Self::Signed;
    fn wrapping_add_signed(self, other: Self::Signed) -> Self;
    fn checked_add_signed(self, other: Self::Signed) -> Option<Self>;
    fn saturating_add_signed(self, other: Self::Signed) -> Self;
    fn div_ceil(self, other: Self) -> Self;
    fn next_multiple_of(self, other: Self) -> Self;
    fn is_multiple_of(self, other: Self) -> bool;
    fn is_power_of_two(self) -> bool;
    fn next_power_of_two(self) -> Self;
}
only_for!(__UnsignedTwins: u8 u16 u32 u64 usize);

#[builtin(twins)]
pub trait __IntTwins: Int {
    fn abs_diff(self, other: Self) -> Self::Unsigned;
    fn overflowing_neg(self) -> (Self, bool);
    fn unbounded_shl(self, amount: u32) -> Self;
    fn unbounded_shr(self, amount: u32) -> Self;
    fn ilog10(self) -> u32;
}
only_for!(__IntTwins: u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

#[builtin(twins)]
#[rivals(none)]
pub trait __TryTwins: Int {
    #[marker(Typed<Self>)]
    fn try_from<T: Int>(value: T) -> Result<Self, <Self as TryFrom<T>>::Error>
    where
        Self: TryFrom<T>;
    #[marker(Typed<T>)]
    fn try_into<T: Int + TryFrom<Self>>(self) -> Result<T, <T as TryFrom<Self>>::Error>;
}
impl<T: Int> __TryTwins for T {}

#[builtin(twins)]
#[rivals(none)]
pub trait __FromSliceTwins: Sized {
    #[marker(ToArray<Self>)]
    fn try_from<S>(slice: S) -> Result<Self, <Self as TryFrom<S>>::Error>
    where
        Self: TryFrom<S>;
}
impl<A: Array> __FromSliceTwins for A {}

#[builtin(twins)]
#[rivals(none)]
pub trait __IntoArrayTwins: Sized {
    #[marker(ToArray<A>)]
    fn try_into<A: Array>(self) -> Result<A, <Self as TryInto<A>>::Error>
    where
        Self: TryInto<A>;
}
impl<T> __IntoArrayTwins for &[T] {}
impl<T> __IntoArrayTwins for &mut [T] {}

#[builtin(twins)]
pub trait __TotalTwins: Float {
    fn total_cmp(&self, other: &Self) -> Ordering;
}
only_for!(__TotalTwins: f32 f64 half::f16 half::bf16);

#[builtin(twins)]
pub trait __FloatTwins: Float {
    fn is_subnormal(self) -> bool;
}
only_for!(__FloatTwins: f32 f64);

#[builtin(twins)]
pub trait __ByteTwins<const N: usize>: Numeric {
    fn to_le_bytes(self) -> [u8; N];
    fn to_be_bytes(self) -> [u8; N];
    #[typed]
    fn from_le_bytes(bytes: [u8; N]) -> Self;
    #[typed]
    fn from_be_bytes(bytes: [u8; N]) -> Self;
}

macro_rules! bytes {
    ($($type:ty)*) => { $(impl __ByteTwins<{ size_of::<$type>() }> for $type {})* };
}
bytes!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64 half::f16 half::bf16);

#[builtin(twins)]
pub trait __BoolTwins: Sized {
    fn then_some<T>(self, value: T) -> Option<T>;
    fn then<T, F: FnOnce() -> T>(self, value: F) -> Option<T>;
}
impl __BoolTwins for bool {}

#[builtin(twins)]
#[rivals(none)]
pub trait __CloneTwins: Sized {
    fn clone(&self) -> Self;
}
impl<T: Clone> __CloneTwins for T {}

#[builtin(twins)]
#[rivals(none)]
pub trait __DefaultTwins: Default {
    #[marker(DefaultOf<Self>)]
    fn default() -> Self;
}
impl<T: Default> __DefaultTwins for T {}

#[builtin(twins)]
pub trait __SliceTwins<T> {
    fn len(&self) -> usize;
    fn is_empty(&self) -> bool;
    fn iter(&self) -> slice::Iter<'_, T>;
    fn iter_mut(&mut self) -> slice::IterMut<'_, T>;
    fn get<I: SliceIndex<[T]>>(&self, index: I) -> Option<&I::Output>;
    fn get_mut<I: SliceIndex<[T]>>(&mut self, index: I) -> Option<&mut I::Output>;
    fn first(&self) -> Option<&T>;
    fn last(&self) -> Option<&T>;
    fn first_mut(&mut self) -> Option<&mut T>;
    fn last_mut(&mut self) -> Option<&mut T>;
    fn contains(&self, value: &T) -> bool;
    fn swap(&mut self, first: usize, second: usize);
    fn reverse(&mut self);
    fn fill(&mut self, value: T);
    fn copy_from_slice(&mut self, source: &[T]);
    fn split_at(&self, middle: usize) -> (&[T], &[T]);
    fn split_at_mut(&mut self, middle: usize) -> (&mut [T], &mut [T]);
    fn chunks(&self, size: usize) -> slice::Chunks<'_, T>;
    fn chunks_mut(&mut self, size: usize) -> slice::ChunksMut<'_, T>;
    fn chunks_exact(&self, size: usize) -> slice::ChunksExact<'_, T>;
    fn chunks_exact_mut(&mut self, size: usize) -> slice::ChunksExactMut<'_, T>;
    fn windows(&self, size: usize) -> slice::Windows<'_, T>;
    fn sort_unstable(&mut self);
    fn sort_unstable_by<F: FnMut(&T, &T) -> Ordering>(&mut self, compare: F);
    fn sort_unstable_by_key<K, F: FnMut(&T) -> K>(&mut self, key: F);
    fn partition_point<P: FnMut(&T) -> bool>(&self, predicate: P) -> usize;
    fn binary_search(&self, value: &T) -> Result<usize, usize>;
    fn binary_search_by<'a, F: FnMut(&'a T) -> Ordering>(
        &'a self,
        compare: F,
    ) -> Result<usize, usize>
    where
        T: 'a;
    fn binary_search_by_key<'a, B, F: FnMut(&'a T) -> B>(
        &'a self,
        value: &B,
        key: F,
    ) -> Result<usize, usize>
    where
        T: 'a;
}
impl<T> __SliceTwins<T> for [T] {}

/// A comptime `Vec` has these itself, and the others as a slice, whose rivals serve for these.
#[builtin(twins)]
#[rivals(none)]
pub trait __VecTwins {
    fn len(&self) -> usize;
    fn is_empty(&self) -> bool;
}
impl<T> __VecTwins for Vec<T> {}

#[builtin(twins)]
pub trait __VecSliceTwins<T> {
    fn as_slice(&self) -> &[T];
}
impl<T> __VecSliceTwins<T> for Vec<T> {}

#[builtin(twins)]
pub trait __ArrayTwins<T, const N: usize>: Sized {
    fn map<F: FnMut(T) -> U, U>(self, function: F) -> [U; N];
    fn as_slice(&self) -> &[T];
    fn as_mut_slice(&mut self) -> &mut [T];
}
impl<T, const N: usize> __ArrayTwins<T, N> for [T; N] {}

#[builtin(twins)]
pub trait __RangeTwins<T> {
    fn contains(&self, value: &T) -> bool;
}
impl<T, R: RangeBounds<T>> __RangeTwins<T> for R {}

#[builtin(twins)]
#[rivals(none)]
pub trait __IntoIteratorTwins: IntoIterator + Sized {
    fn into_iter(self) -> Self::IntoIter;
}
impl<I: IntoIterator> __IntoIteratorTwins for I {}

#[builtin(twins)]
#[rivals(own)]
pub trait __IteratorTwins: Iterator + Sized {
    fn rev(self) -> Rev<Self>;
    fn step_by(self, step: usize) -> StepBy<Self>;
    fn skip(self, count: usize) -> Skip<Self>;
    fn take(self, count: usize) -> Take<Self>;
    fn enumerate(self) -> Enumerate<Self>;
    fn copied(self) -> Copied<Self>;
    fn cloned(self) -> Cloned<Self>;
    fn zip<U: IntoIterator>(self, other: U) -> Zip<Self, U::IntoIter>;
    fn chain<U: IntoIterator<Item = Self::Item>>(self, other: U) -> Chain<Self, U::IntoIter>;
    fn map<B, F: FnMut(Self::Item) -> B>(self, function: F) -> Map<Self, F>;
    fn filter<P: FnMut(&Self::Item) -> bool>(self, predicate: P) -> Filter<Self, P>;
    fn take_while<P: FnMut(&Self::Item) -> bool>(self, predicate: P) -> TakeWhile<Self, P>;
    #[typed]
    fn sum<S: Numeric>(self) -> S;
    #[typed]
    fn product<P: Numeric>(self) -> P;
    fn count(self) -> usize;
    fn reduce<F: FnMut(Self::Item, Self::Item) -> Self::Item>(
        self,
        function: F,
    ) -> Option<Self::Item>;
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, start: B, function: F) -> B;
    fn for_each<F: FnMut(Self::Item)>(self, function: F);
    fn any<F: FnMut(Self::Item) -> bool>(&mut self, predicate: F) -> bool;
    fn all<F: FnMut(Self::Item) -> bool>(&mut self, predicate: F) -> bool;
    fn position<P: FnMut(Self::Item) -> bool>(&mut self, predicate: P) -> Option<usize>;
    fn find<P: FnMut(&Self::Item) -> bool>(&mut self, predicate: P) -> Option<Self::Item>;
    fn min(self) -> Option<Self::Item>;
    fn max(self) -> Option<Self::Item>;
    fn min_by<F: FnMut(&Self::Item, &Self::Item) -> Ordering>(
        self,
        compare: F,
    ) -> Option<Self::Item>;
    fn max_by<F: FnMut(&Self::Item, &Self::Item) -> Ordering>(
        self,
        compare: F,
    ) -> Option<Self::Item>;
    fn min_by_key<B, F: FnMut(&Self::Item) -> B>(self, key: F) -> Option<Self::Item>;
    fn max_by_key<B, F: FnMut(&Self::Item) -> B>(self, key: F) -> Option<Self::Item>;
}
impl<I: Iterator> __IteratorTwins for I {}

#[builtin(twins)]
pub trait __OptionTwins<T>: Sized {
    fn is_some(&self) -> bool;
    fn is_none(&self) -> bool;
    fn is_some_and(self, predicate: impl FnOnce(T) -> bool) -> bool;
    fn is_none_or(self, predicate: impl FnOnce(T) -> bool) -> bool;
    fn unwrap(self) -> T;
    fn expect(self, message: &str) -> T;
    fn unwrap_or(self, default: T) -> T;
    fn unwrap_or_else<F: FnOnce() -> T>(self, default: F) -> T;
    fn map<U, F: FnOnce(T) -> U>(self, function: F) -> Option<U>;
    fn map_or<U, F: FnOnce(T) -> U>(self, default: U, function: F) -> U;
    fn and_then<U, F: FnOnce(T) -> Option<U>>(self, function: F) -> Option<U>;
    fn filter<P: FnOnce(&T) -> bool>(self, predicate: P) -> Option<T>;
    fn map_or_else<U, D: FnOnce() -> U, F: FnOnce(T) -> U>(self, default: D, function: F) -> U;
    fn or(self, other: Option<T>) -> Option<T>;
    fn or_else<F: FnOnce() -> Option<T>>(self, other: F) -> Option<T>;
    fn and<U>(self, other: Option<U>) -> Option<U>;
    fn as_ref(&self) -> Option<&T>;
    fn as_mut(&mut self) -> Option<&mut T>;
    fn take(&mut self) -> Option<T>;
}
impl<T> __OptionTwins<T> for Option<T> {}

#[builtin(twins)]
pub trait __OptionReferenceTwins<T>: Sized {
    fn copied(self) -> Option<T>;
    fn cloned(self) -> Option<T>;
}
impl<T> __OptionReferenceTwins<T> for Option<&T> {}

#[builtin(twins)]
pub trait __ResultTwins<T>: Sized {
    fn is_ok(&self) -> bool;
    fn is_err(&self) -> bool;
    fn ok(self) -> Option<T>;
    fn unwrap(self) -> T;
    fn expect(self, message: &str) -> T;
    fn unwrap_or(self, default: T) -> T;
}
impl<T, E> __ResultTwins<T> for Result<T, E> {}
