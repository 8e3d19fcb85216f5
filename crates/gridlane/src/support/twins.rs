//! Twins for the methods of the standard library that the tracer implements.
//!
//! They may allow more than the originals, since the function that the user wrote is checked too.

use std::iter::{
    Chain, Cloned, Copied, Enumerate, Filter, Map, Rev, Skip, StepBy, Take, TakeWhile, Zip,
};
use std::ops::{Deref, RangeBounds};
use std::slice::{self, SliceIndex};

use gridlane_macros::builtin;

pub use super::lacking::*;
use super::{DefaultOf, Typed};
use crate::{DeviceType, Float, Int, Numeric};
pub use crate::{Float as _, Int as _, Numeric as _};

// `MinMax` itself would clash with `Ord` in the copy.
#[builtin(twins)]
pub trait __MinMaxTwins: Numeric {
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn clamp(self, low: Self, high: Self) -> Self;
}
impl<T: Numeric> __MinMaxTwins for T {}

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

/// A type whose `clone` is known to copy it, for one of two reasons.
#[diagnostic::on_unimplemented(
    message = "device code can clone only what is `Copy`, and `{Self}` is not; derive `Copy`, or clone it in `comptime!(..)`"
)]
pub trait __Copied<Because> {}
#[diagnostic::do_not_recommend]
impl<T: Copy> __Copied<[(); 0]> for T {}
#[diagnostic::do_not_recommend]
impl<T: Iterator> __Copied<[(); 1]> for T {}

#[builtin(twins)]
pub trait __CloneTwins: Sized {
    fn clone<Because>(&self) -> Self
    where
        Self: __Copied<Because>;
}
impl<T: Clone> __CloneTwins for T {}

#[builtin(twins)]
pub trait __DefaultTwins: Default + DeviceType {
    #[marker(DefaultOf<Self>)]
    fn default() -> Self;
}
impl<T: Default + DeviceType> __DefaultTwins for T {}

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
    fn fill(&mut self, value: T)
    where
        T: Copy;
    fn copy_from_slice(&mut self, source: &[T]);
    fn split_at(&self, middle: usize) -> (&[T], &[T]);
    fn split_at_mut(&mut self, middle: usize) -> (&mut [T], &mut [T]);
    fn chunks(&self, size: usize) -> slice::Chunks<'_, T>;
    fn chunks_mut(&mut self, size: usize) -> slice::ChunksMut<'_, T>;
    fn chunks_exact(&self, size: usize) -> slice::ChunksExact<'_, T>;
    fn chunks_exact_mut(&mut self, size: usize) -> slice::ChunksExactMut<'_, T>;
    fn windows(&self, size: usize) -> slice::Windows<'_, T>;
}
impl<T> __SliceTwins<T> for [T] {}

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
pub trait __IntoIteratorTwins: IntoIterator + Sized {
    fn into_iter(self) -> Self::IntoIter;
}
impl<I: IntoIterator> __IntoIteratorTwins for I {}

#[builtin(twins)]
pub trait __IteratorTwins: Iterator + Sized {
    fn rev(self) -> Rev<Self>;
    fn step_by(self, step: usize) -> StepBy<Self>;
    fn skip(self, count: usize) -> Skip<Self>;
    fn take(self, count: usize) -> Take<Self>;
    fn enumerate(self) -> Enumerate<Self>;
    fn copied(self) -> Copied<Self>;
    fn cloned(self) -> Cloned<Self>
    where
        Self::Item: Deref<Target: Copy>;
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
    fn any<F: FnMut(Self::Item) -> bool>(self, predicate: F) -> bool;
    fn all<F: FnMut(Self::Item) -> bool>(self, predicate: F) -> bool;
    fn position<P: FnMut(Self::Item) -> bool>(self, predicate: P) -> Option<usize>;
    fn find<P: FnMut(&Self::Item) -> bool>(self, predicate: P) -> Option<Self::Item>;
    fn min(self) -> Option<Self::Item>;
    fn max(self) -> Option<Self::Item>;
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
    fn cloned(self) -> Option<T>
    where
        T: Copy;
}
impl<T> __OptionReferenceTwins<T> for Option<&T> {}

#[builtin(twins)]
pub trait __ResultTwins<T>: Sized {
    fn is_ok(&self) -> bool;
    fn is_err(&self) -> bool;
    fn ok(self) -> Option<T>;
    fn unwrap(self) -> T;
    fn unwrap_or(self, default: T) -> T;
}
impl<T, E> __ResultTwins<T> for Result<T, E> {}
