//! Short vectors of numbers.

use std::array;
use std::ops::{
    Add, AddAssign, BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Div, DivAssign,
    Index, IndexMut, Mul, MulAssign, Neg, Not, Rem, RemAssign, Shl, ShlAssign, Shr, ShrAssign, Sub,
    SubAssign,
};

use gridlane_ir::Reduction;
use gridlane_macros::builtin;
use half::{bf16, f16};

use super::number::Lanes;
use super::sealed::Sealed;
use crate::support::Ty;
use crate::{DeviceType, Element, Float, Int, MinMax, Numeric};

/// `N` numbers that are computed on together, with the layout of `[T; N]`.
///
/// Operators and methods work on each component. An operator also takes a single number on either
/// side, and uses it for every component. [`Buffer::cast`](crate::Buffer::cast) views a buffer of
/// numbers as one of vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Vector<T, const N: usize>([T; N]);

// SAFETY: it is an array of elements.
unsafe impl<T: Element, const N: usize> Element for Vector<T, N> {}

// SAFETY: it has the layout of the array, which is what `Ty::vector` describes.
unsafe impl<T: Numeric, const N: usize> DeviceType for Vector<T, N> {
    const __SCALARS: usize = N;

    fn __type() -> Ty {
        Ty::vector(T::__type(), N)
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        self.0.__flatten(out);
    }

    fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        DeviceType::__rebuild(bits).map(Self)
    }
}

impl<T: Numeric, const N: usize> Vector<T, N> {
    /// Every component 0.
    pub const ZERO: Self = Self([T::ZERO; N]);
    /// Every component 1.
    pub const ONE: Self = Self([T::ONE; N]);

    fn zip(self, other: Self, combine: impl Fn(T, T) -> T) -> Self {
        Self(array::from_fn(|index| {
            combine(self.0[index], other.0[index])
        }))
    }

    fn reduce(self, empty: T, combine: impl Fn(T, T) -> T) -> T {
        self.0.into_iter().reduce(combine).unwrap_or(empty)
    }
}

#[builtin]
impl<T: Numeric, const N: usize> Vector<T, N> {
    /// A vector of these components.
    #[typed]
    pub const fn new(components: [T; N]) -> Self {
        Self(components)
    }

    /// A vector with `value` in every component.
    #[typed]
    pub const fn splat(value: T) -> Self {
        Self([value; N])
    }

    /// The components.
    pub const fn to_array(self) -> [T; N] {
        self.0
    }

    /// Applies `function` to each component in turn.
    pub fn map<U: Numeric>(self, function: impl FnMut(T) -> U) -> Vector<U, N> {
        Vector(self.0.map(function))
    }

    /// Each component `as U`.
    #[typed]
    pub fn cast<U: Numeric>(self) -> Vector<U, N> {
        self.map(T::cast)
    }

    /// The components added from first to last.
    pub fn reduce_sum(self) -> T {
        self.reduce(T::ZERO, T::add)
    }

    /// The components multiplied from first to last.
    pub fn reduce_product(self) -> T {
        self.reduce(T::ONE, T::mul)
    }

    /// The least component.
    pub fn reduce_min(self) -> T {
        self.reduce(T::MAX, MinMax::min)
    }

    /// The greatest component.
    pub fn reduce_max(self) -> T {
        self.reduce(T::MIN, MinMax::max)
    }

    /// `(self * other).reduce_sum()`.
    pub fn dot(self, other: Self) -> T {
        (self * other).reduce_sum()
    }

    /// The absolute value of each component.
    pub fn abs(self) -> Self {
        self.map(T::abs)
    }

    /// The smaller of each pair of components.
    pub fn min(self, other: impl Broadcast<T, N>) -> Self {
        self.zip(other.__spread(), MinMax::min)
    }

    /// The larger of each pair of components.
    pub fn max(self, other: impl Broadcast<T, N>) -> Self {
        self.zip(other.__spread(), MinMax::max)
    }

    /// Each component clamped.
    pub fn clamp(self, low: impl Broadcast<T, N>, high: impl Broadcast<T, N>) -> Self {
        let (low, high) = (low.__spread(), high.__spread());
        Self(array::from_fn(|index| {
            self[index].clamp(low[index], high[index])
        }))
    }
}

/// A vector, or a number that stands for one with that number in every component.
pub trait Broadcast<T, const N: usize>: Sealed {
    #[doc(hidden)]
    fn __spread(self) -> Vector<T, N>;
}

impl<T: Numeric, const N: usize> Broadcast<T, N> for T {
    fn __spread(self) -> Vector<T, N> {
        Vector::splat(self)
    }
}

impl<T: Numeric, const N: usize> Broadcast<T, N> for Vector<T, N> {
    fn __spread(self) -> Self {
        self
    }
}

macro_rules! each_component {
    ($bound:ident: $($name:ident($($argument:ident),*))*) => {
        #[builtin]
        impl<T: $bound, const N: usize> Vector<T, N> {$(
            #[doc = concat!("[`", stringify!($bound), "::", stringify!($name), "`] of each component.")]
            pub fn $name(self, $($argument: impl Broadcast<T, N>),*) -> Self {
                $(let $argument = $argument.__spread();)*
                Self(array::from_fn(|index| $bound::$name(self[index], $($argument[index]),*)))
            }
        )*}
    };
}

each_component! {
    Float: floor() ceil() round() round_ties_even() trunc() fract() signum() copysign(sign) recip() sqrt()
    rsqrt() cbrt() mul_add(factor, addend) powf(exponent) exp() exp2() exp_m1() ln() ln_1p() log2() log10()
    hypot(other) sin() cos() tan() asin() acos() atan() atan2(other) sinh() cosh() tanh() asinh() acosh() atanh() erf()
}

each_component! {
    Int: wrapping_add(other) wrapping_sub(other) wrapping_mul(other) saturating_add(other)
    saturating_sub(other) saturating_mul(other) reverse_bits()
}

macro_rules! operators {
    ($bound:ident $types:tt $($trait:ident $method:ident $assign:ident $assign_method:ident,)*) => {$(
        impl<T: $bound, const N: usize> $trait for Vector<T, N> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.zip(other, $trait::$method)
            }
        }

        impl<T: $bound, const N: usize> $trait<T> for Vector<T, N> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.$method(Self::splat(other))
            }
        }

        impl<T: $bound, const N: usize> $assign for Vector<T, N> {
            fn $assign_method(&mut self, other: Self) {
                *self = self.$method(other);
            }
        }

        impl<T: $bound, const N: usize> $assign<T> for Vector<T, N> {
            fn $assign_method(&mut self, other: T) {
                *self = self.$method(other);
            }
        }

        operators!(@left $trait $method $types);
    )*};
    (@left $trait:ident $method:ident [$($type:ident)*]) => {$(
        impl<const N: usize> $trait<Vector<$type, N>> for $type {
            type Output = Vector<$type, N>;
            fn $method(self, other: Vector<$type, N>) -> Vector<$type, N> {
                Vector::splat(self).$method(other)
            }
        }
    )*};
}

operators! {
    Numeric [u8 u16 u32 u64 usize i8 i16 i32 i64 isize f16 bf16 f32 f64]
    Add add AddAssign add_assign, Sub sub SubAssign sub_assign, Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign, Rem rem RemAssign rem_assign,
}

operators! {
    Int [u8 u16 u32 u64 usize i8 i16 i32 i64 isize]
    BitAnd bitand BitAndAssign bitand_assign, BitOr bitor BitOrAssign bitor_assign,
    BitXor bitxor BitXorAssign bitxor_assign, Shl shl ShlAssign shl_assign, Shr shr ShrAssign shr_assign,
}

impl<T: Numeric + Neg<Output = T>, const N: usize> Neg for Vector<T, N> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(T::neg)
    }
}

impl<T: Int, const N: usize> Not for Vector<T, N> {
    type Output = Self;
    fn not(self) -> Self {
        self.map(T::not)
    }
}

impl<T, const N: usize> Index<usize> for Vector<T, N> {
    type Output = T;
    fn index(&self, index: usize) -> &T {
        &self.0[index]
    }
}

impl<T, const N: usize> IndexMut<usize> for Vector<T, N> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.0[index]
    }
}

impl<T: Numeric, const N: usize> Default for Vector<T, N> {
    fn default() -> Self {
        Self::ZERO
    }
}

impl<T: Numeric, const N: usize> From<[T; N]> for Vector<T, N> {
    fn from(components: [T; N]) -> Self {
        Self(components)
    }
}

impl<T: Numeric, const N: usize> From<Vector<T, N>> for [T; N] {
    fn from(vector: Vector<T, N>) -> Self {
        vector.0
    }
}

impl<T: Numeric, const N: usize> Sealed for Vector<T, N> {}

impl<T: Numeric, const N: usize> Lanes for Vector<T, N> {
    fn __identity(self, reduction: Reduction) -> Self {
        self.map(|component| component.__identity(reduction))
    }
}
