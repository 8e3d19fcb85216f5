//! Shared memory, atomics and tensors.

use std::marker::PhantomData;
use std::ops::{
    Deref, DerefMut, Index, IndexMut, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo,
    RangeToInclusive,
};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, iter, slice};

use gridlane_macros::builtin;

use crate::support::{Ty, Typed};
use crate::{DeviceType, Int, Numeric};

/// An array that the units of one cube share. It dereferences to a slice.
///
/// It holds arbitrary bits until written. A unit sees another's writes after
/// [`sync_cube`](crate::prelude::sync_cube).
#[derive(Debug)]
pub struct Shared<T>(Box<[T]>);

#[builtin]
impl<T: DeviceType> Shared<T> {
    /// Declares the array. `length` is a comptime value.
    #[marker(Typed<T>)]
    pub fn new(length: usize) -> Self {
        Self(
            (0..length)
                .map_while(|_| T::__rebuild(&mut iter::repeat(0)))
                .collect(),
        )
    }
}

impl<T> Deref for Shared<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<'a, T> IntoIterator for &'a Shared<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;
    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut Shared<T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;
    fn into_iter(self) -> Self::IntoIter {
        self.0.iter_mut()
    }
}

/// A number in a buffer or in shared memory that many units may change at once.
///
/// Every operation is relaxed, and all but `store` give the value that was there before. A kernel's
/// `&[Atomic<T>]` is launched with a `&mut Buffer<T>`.
pub struct Atomic<T>(AtomicU64, PhantomData<T>);

impl<T: Numeric> Atomic<T> {
    /// An atomic for plain Rust, to call a device function with.
    pub fn new(value: T) -> Self {
        Self(AtomicU64::new(value.__to_bits()), PhantomData)
    }

    fn update(&self, change: impl Fn(T) -> T) -> T {
        let (Ok(old) | Err(old)) = self.0.fetch_update(Relaxed, Relaxed, |bits| {
            Some(change(T::__from_bits(bits)).__to_bits())
        });
        T::__from_bits(old)
    }

    fn wrapping(left: T, right: T, int: fn(u64, u64) -> u64, float: fn(T, T) -> T) -> T {
        if T::__TYPE.is_float() {
            float(left, right)
        } else {
            T::__from_bits(int(left.__to_bits(), right.__to_bits()))
        }
    }
}

#[builtin]
impl<T: Numeric> Atomic<T> {
    /// Reads.
    pub fn load(&self) -> T {
        T::__from_bits(self.0.load(Relaxed))
    }

    /// Writes.
    pub fn store(&self, value: T) {
        self.swap(value);
    }

    /// Writes, and gives the old value.
    pub fn swap(&self, value: T) -> T {
        self.update(|_| value)
    }

    /// Writes `new` if the bits are those of `current`. Gives the old value, in `Ok` if it wrote.
    pub fn compare_exchange(&self, current: T, new: T) -> Result<T, T> {
        let outcome =
            self.0
                .compare_exchange(current.__to_bits(), new.__to_bits(), Relaxed, Relaxed);
        outcome.map(T::__from_bits).map_err(T::__from_bits)
    }

    /// Adds; integers wrap.
    pub fn fetch_add(&self, value: T) -> T {
        self.update(|old| Self::wrapping(old, value, u64::wrapping_add, T::add))
    }

    /// Subtracts; integers wrap.
    pub fn fetch_sub(&self, value: T) -> T {
        self.update(|old| Self::wrapping(old, value, u64::wrapping_sub, T::sub))
    }

    /// Keeps the smaller.
    pub fn fetch_min(&self, value: T) -> T {
        self.update(|old| old.min(value))
    }

    /// Keeps the larger.
    pub fn fetch_max(&self, value: T) -> T {
        self.update(|old| old.max(value))
    }
}

#[builtin]
impl<T: Int> Atomic<T> {
    /// Applies `&`.
    pub fn fetch_and(&self, value: T) -> T {
        self.update(|old| old & value)
    }

    /// Applies `|`.
    pub fn fetch_or(&self, value: T) -> T {
        self.update(|old| old | value)
    }

    /// Applies `^`.
    pub fn fetch_xor(&self, value: T) -> T {
        self.update(|old| old ^ value)
    }
}

impl<T: Numeric> fmt::Debug for Atomic<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.load(), f)
    }
}

// SAFETY: it is not an `Element`, so its layout on the host is never used.
unsafe impl<T: Numeric> DeviceType for Atomic<T> {
    const __SCALARS: usize = 1;

    fn __type() -> Ty {
        T::__type()
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        self.load().__flatten(out);
    }

    fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        T::__rebuild(bits).map(Self::new)
    }
}

/// A buffer with a shape and strides, as a kernel sees a [`TensorBuffer`](crate::TensorBuffer).
///
/// `tensor[[row, column]]` applies the strides, and checks each coordinate against the shape.
/// `tensor[offset]` and the methods of a slice see the buffer as it lies in memory.
#[derive(Debug)]
pub struct Tensor<T> {
    data: Vec<T>,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl<T> Tensor<T> {
    /// A tensor for plain Rust, to call a device function with. Each axis is its length and stride.
    ///
    /// ```
    /// let columns = gridlane::Tensor::from_parts(vec![1, 2, 3, 4, 5, 6], &[(3, 1), (2, 3)]);
    /// assert_eq!((columns.shape(0), columns[[2, 0]], columns[[0, 1]]), (3, 3, 4));
    /// ```
    pub fn from_parts(data: Vec<T>, axes: &[(usize, usize)]) -> Self {
        let (shape, strides) = axes.iter().copied().unzip();
        Self {
            data,
            shape,
            strides,
        }
    }

    fn offset(&self, coordinates: &[usize]) -> usize {
        assert_eq!(coordinates.len(), self.rank(), "one coordinate an axis");
        let axes = coordinates.iter().zip(&self.shape).zip(&self.strides);
        axes.fold(0, |offset, ((&at, &length), stride)| {
            assert!(
                at < length,
                "index {at} is out of range for length {length}"
            );
            offset + at * stride
        })
    }
}

#[builtin]
impl<T> Tensor<T> {
    /// The number of axes. A comptime value.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The length of an axis.
    pub fn shape(&self, axis: usize) -> usize {
        self.shape[axis]
    }

    /// The elements from one item to the next along an axis.
    pub fn stride(&self, axis: usize) -> usize {
        self.strides[axis]
    }
}

impl<T> Deref for Tensor<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.data
    }
}

impl<T> DerefMut for Tensor<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.data
    }
}

impl<T, const RANK: usize> Index<[usize; RANK]> for Tensor<T> {
    type Output = T;
    fn index(&self, coordinates: [usize; RANK]) -> &T {
        &self.data[self.offset(&coordinates)]
    }
}

impl<T, const RANK: usize> IndexMut<[usize; RANK]> for Tensor<T> {
    fn index_mut(&mut self, coordinates: [usize; RANK]) -> &mut T {
        let offset = self.offset(&coordinates);
        &mut self.data[offset]
    }
}

macro_rules! index_as_slice {
    ($($index:ty => $output:ty),*) => {$(
        impl<T> Index<$index> for Tensor<T> {
            type Output = $output;
            fn index(&self, index: $index) -> &$output {
                &self.data[index]
            }
        }

        impl<T> IndexMut<$index> for Tensor<T> {
            fn index_mut(&mut self, index: $index) -> &mut $output {
                &mut self.data[index]
            }
        }
    )*};
}

index_as_slice!(usize => T, Range<usize> => [T], RangeInclusive<usize> => [T], RangeFrom<usize> => [T], RangeTo<usize> => [T], RangeToInclusive<usize> => [T], RangeFull => [T]);
