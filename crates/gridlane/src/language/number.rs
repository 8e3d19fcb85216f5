//! The traits that generic kernels are written against.

use std::fmt::{Debug, Display};
use std::iter::{Product, Sum};
use std::ops::{
    Add, AddAssign, BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Div, DivAssign,
    Mul, MulAssign, Neg, Not, Rem, RemAssign, Shl, ShlAssign, Shr, ShrAssign, Sub, SubAssign,
};

use gridlane_ir::Reduction;
use gridlane_macros::builtin;
use half::{bf16, f16};

use super::sealed::Sealed;
use crate::support::Scalar;
use crate::{DeviceType, Element};

/// `min`, `max` and `clamp` for every [`Numeric`].
///
/// A `Numeric` bound is enough to call them. The trait is not in the prelude, where it would clash
/// with [`Ord`].
pub trait MinMax: Scalar {
    /// The smaller; of a NaN and a number, the number.
    fn min(self, other: Self) -> Self;
    /// The larger; of a NaN and a number, the number.
    fn max(self, other: Self) -> Self;
    /// The nearest value in `low..=high`, which must not be empty.
    fn clamp(self, low: Self, high: Self) -> Self;
}

macro_rules! numeric_trait {
    ($($type:ident $from:ident $to:ident),*) => {
        /// An integer or a float. Conversions mean what `as` does.
        #[builtin]
        #[diagnostic::on_unimplemented(
            message = "`{Self}` is not a number that kernels have",
            note = "use an integer of up to 64 bits, `f16`, `bf16`, `f32` or `f64`"
        )]
        pub trait Numeric:
            MinMax + DeviceType + Default + Debug + Display + PartialOrd + Send + Sync + 'static + Sum + Product
            + for<'a> Sum<&'a Self> + for<'a> Product<&'a Self>
            + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Rem<Output = Self>
            + AddAssign + SubAssign + MulAssign + DivAssign + RemAssign
        {
            /// 0.
            const ZERO: Self;
            /// 1.
            const ONE: Self;
            /// The least finite value.
            const MIN: Self;
            /// The greatest finite value.
            const MAX: Self;

            /// The absolute value. That of a signed type's least value is itself.
            fn abs(self) -> Self;

            /// `self as T`.
            #[typed]
            fn cast<T: Numeric>(self) -> T {
                T::__narrow(self.__widen())
            }

            /// `value as Self`.
            #[typed]
            fn cast_from<T: Numeric>(value: T) -> Self {
                value.cast()
            }

            $(
                #[doc = concat!("`value as Self`, for a `", stringify!($type), "`.")]
                #[typed]
                fn $from(value: $type) -> Self {
                    value.cast()
                }

                #[doc = concat!("`self as ", stringify!($type), "`.")]
                #[typed]
                fn $to(self) -> $type {
                    self.cast()
                }
            )*
        }
    };
}

numeric_trait!(f32 from_f32 to_f32, f64 from_f64 to_f64, i32 from_i32 to_i32, u32 from_u32 to_u32, i64 from_i64 to_i64, u64 from_u64 to_u64, usize from_usize to_usize);

/// Declares `Int` with these methods of the standard library, and implements it by them.
macro_rules! ints {
    ($types:tt $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        /// An integer type. Arithmetic wraps, as in a release build.
        #[builtin]
        pub trait Int:
            Numeric + Eq + std::hash::Hash + Not<Output = Self>
            + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + BitAndAssign + BitOrAssign + BitXorAssign
            + Shl<u32, Output = Self> + Shr<u32, Output = Self> + ShlAssign<u32> + ShrAssign<u32>
            + Shl<usize, Output = Self> + Shr<usize, Output = Self> + ShlAssign<usize> + ShrAssign<usize>
            + Shl<i32, Output = Self> + Shr<i32, Output = Self> + ShlAssign<i32> + ShrAssign<i32>
            + Shl<Self, Output = Self> + Shr<Self, Output = Self>
        {
            /// The width.
            const BITS: u32;
            $(
                #[doc = concat!("As [`i32::", stringify!($name), "`].")]
                fn $name(self, $($argument: $type),*) -> $result;
            )*
        }

        ints!(@each $types { $(
            #[inline]
            fn $name(self, $($argument: $type),*) -> $result {
                Self::$name(self, $($argument),*)
            }
        )* });
    };
    (@each [$($int:ident)*] $methods:tt) => { $(ints!(@one $int $methods);)* };
    (@one $int:ident { $($methods:tt)* }) => {
        impl Int for $int {
            const BITS: u32 = Self::BITS;
            $($methods)*
        }

        impl Numeric for $int {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const MIN: Self = Self::MIN;
            const MAX: Self = Self::MAX;

            #[inline]
            fn abs(self) -> Self {
                self.abs_diff(0) as Self
            }
        }

        impl MinMax for $int {
            #[inline]
            fn min(self, other: Self) -> Self {
                Ord::min(self, other)
            }

            #[inline]
            fn max(self, other: Self) -> Self {
                Ord::max(self, other)
            }

            #[inline]
            fn clamp(self, low: Self, high: Self) -> Self {
                Ord::clamp(self, low, high)
            }
        }
    };
}

ints! {
    [u8 u16 u32 u64 usize i8 i16 i32 i64 isize]
    pow(exponent: u32) -> Self;
    isqrt() -> Self;
    ilog2() -> u32;
    div_euclid(other: Self) -> Self;
    rem_euclid(other: Self) -> Self;
    midpoint(other: Self) -> Self;
    count_ones() -> u32;
    count_zeros() -> u32;
    leading_zeros() -> u32;
    leading_ones() -> u32;
    trailing_zeros() -> u32;
    trailing_ones() -> u32;
    rotate_left(amount: u32) -> Self;
    rotate_right(amount: u32) -> Self;
    reverse_bits() -> Self;
    swap_bytes() -> Self;
    wrapping_add(other: Self) -> Self;
    wrapping_sub(other: Self) -> Self;
    wrapping_mul(other: Self) -> Self;
    wrapping_div(other: Self) -> Self;
    wrapping_rem(other: Self) -> Self;
    wrapping_neg() -> Self;
    wrapping_pow(exponent: u32) -> Self;
    wrapping_shl(amount: u32) -> Self;
    wrapping_shr(amount: u32) -> Self;
    saturating_add(other: Self) -> Self;
    saturating_sub(other: Self) -> Self;
    saturating_mul(other: Self) -> Self;
    saturating_div(other: Self) -> Self;
    saturating_pow(exponent: u32) -> Self;
    checked_add(other: Self) -> Option<Self>;
    checked_sub(other: Self) -> Option<Self>;
    checked_mul(other: Self) -> Option<Self>;
    checked_div(other: Self) -> Option<Self>;
    checked_rem(other: Self) -> Option<Self>;
    checked_neg() -> Option<Self>;
    checked_pow(exponent: u32) -> Option<Self>;
    checked_shl(amount: u32) -> Option<Self>;
    checked_shr(amount: u32) -> Option<Self>;
    overflowing_add(other: Self) -> (Self, bool);
    overflowing_sub(other: Self) -> (Self, bool);
    overflowing_mul(other: Self) -> (Self, bool);
}

/// Declares `Float` with these methods of `f32` and `f64`. The 16-bit types compute the first kind
/// in `f32`, and have the second themselves.
macro_rules! floats {
    ($($name:ident($($argument:ident),*))*; $($test:ident)*; $($constant:ident)*) => {
        /// A floating-point type. `f16` and `bf16` compute in `f32`, and round each result.
        #[builtin]
        #[diagnostic::on_unimplemented(message = "`{Self}` is not a float", note = "use `f16`, `bf16`, `f32` or `f64`")]
        pub trait Float: Numeric + Element + Neg<Output = Self> {
            $(
                #[doc = concat!("As [`f32::", stringify!($constant), "`].")]
                const $constant: Self;
            )*
            /// π.
            const PI: Self;
            /// Euler's number.
            const E: Self;

            $(
                #[doc = concat!("As [`f32::", stringify!($name), "`].")]
                fn $name(self, $($argument: Self),*) -> Self;
            )*
            $(
                #[doc = concat!("As [`f32::", stringify!($test), "`].")]
                #[allow(clippy::wrong_self_convention)]
                fn $test(self) -> bool;
            )*

            /// As [`f32::powi`].
            fn powi(self, exponent: i32) -> Self;
            /// As [`f32::to_bits`]: an unsigned integer of the same width.
            fn to_bits(self) -> Self::Unsigned;
            /// As [`f32::from_bits`].
            #[typed]
            fn from_bits(bits: Self::Unsigned) -> Self;

            /// As [`f32::sin_cos`].
            fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }

            /// `1 / self.sqrt()`.
            fn rsqrt(self) -> Self {
                self.sqrt().recip()
            }

            /// The error function.
            fn erf(self) -> Self {
                Self::from_f64(libm::erf(self.to_f64()))
            }
        }

        floats!(@each {
            $(const $constant: Self = Self::$constant;)*
            $(#[inline] fn $test(self) -> bool { Self::$test(self) })*
            #[inline]
            fn to_bits(self) -> Self::Unsigned { Self::to_bits(self) }
            #[inline]
            fn from_bits(bits: Self::Unsigned) -> Self { Self::from_bits(bits) }
        } {
            $(#[inline] fn $name(self, $($argument: Self),*) -> Self { Self::$name(self, $($argument),*) })*
            #[inline]
            fn powi(self, exponent: i32) -> Self { Self::powi(self, exponent) }
        } {
            $(#[inline] fn $name(self, $($argument: Self),*) -> Self { Self::from_f32(f32::$name(self.to_f32(), $($argument.to_f32()),*)) })*
            #[inline]
            fn powi(self, exponent: i32) -> Self { Self::from_f32(self.to_f32().powi(exponent)) }
        });
    };
    (@each $common:tt $native:tt $widened:tt) => {
        floats!(@one f32 $common $native, 0.0, 1.0, std::f32::consts::PI, std::f32::consts::E);
        floats!(@one f64 $common $native, 0.0, 1.0, std::f64::consts::PI, std::f64::consts::E);
        floats!(@one f16 $common $widened, f16::ZERO, f16::ONE, f16::PI, f16::E);
        floats!(@one bf16 $common $widened, bf16::ZERO, bf16::ONE, bf16::PI, bf16::E);
    };
    (@one $float:ident { $($common:tt)* } { $($own:tt)* }, $zero:expr, $one:expr, $pi:expr, $e:expr) => {
        impl Float for $float {
            const PI: Self = $pi;
            const E: Self = $e;
            $($common)*
            $($own)*
        }

        impl Numeric for $float {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const MIN: Self = Self::MIN;
            const MAX: Self = Self::MAX;

            #[inline]
            fn abs(self) -> Self {
                self.copysign($one)
            }
        }

        impl MinMax for $float {
            #[inline]
            fn min(self, other: Self) -> Self {
                Self::min(self, other)
            }

            #[inline]
            fn max(self, other: Self) -> Self {
                Self::max(self, other)
            }

            #[inline]
            fn clamp(self, low: Self, high: Self) -> Self {
                Self::clamp(self, low, high)
            }
        }
    };
}

floats! {
    floor() ceil() round() round_ties_even() trunc() fract() signum() copysign(sign) recip() sqrt()
    cbrt() mul_add(factor, addend) div_euclid(other) rem_euclid(other) powf(exponent) exp() exp2()
    exp_m1() ln() ln_1p() log(base) log2() log10() hypot(other) sin() cos() tan() asin() acos()
    atan() atan2(other) sinh() cosh() tanh() asinh() acosh() atanh() to_degrees() to_radians();
    is_nan is_infinite is_finite is_normal is_sign_positive is_sign_negative;
    INFINITY NEG_INFINITY NAN EPSILON MIN_POSITIVE
}

/// The error function: [`Float::erf`], without rustc's warning that `f32` may gain such a method.
#[builtin]
pub fn erf<F: Float>(x: F) -> F {
    Float::erf(x)
}

/// A number, or a vector of them.
#[diagnostic::on_unimplemented(
    message = "a plane cannot combine values of `{Self}`",
    note = "pass a number or a `Vector`"
)]
pub trait Lanes: Copy + Sealed {
    #[doc(hidden)]
    fn __identity(self, reduction: Reduction) -> Self;
}

impl<T: Numeric> Sealed for T {}

impl<T: Numeric> Lanes for T {
    fn __identity(self, reduction: Reduction) -> Self {
        Self::__from_bits(reduction.identity(Self::__TYPE))
    }
}
