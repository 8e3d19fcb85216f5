//! The element types that operations compute on.

use gridlane::prelude::*;

mod sealed {
    pub trait Sealed {
        /// An unsigned integer with room for its bits.
        type Key: gridlane::Int + super::Number;
        /// The significant bits of a float, and 0 for an integer.
        const DIGITS: u32;
    }
}

/// An integer or a float that a buffer can hold.
pub trait Number: Numeric + Element + sealed::Sealed {
    /// What sums are kept in: `f32` for `f16` and `bf16`, and else the type itself.
    type Wide: Number;
    /// No value is less: `MIN` for an integer, and -∞ for a float.
    const LEAST: Self;
    /// No value is greater: `MAX` for an integer, and ∞ for a float.
    const GREATEST: Self;
}

/// A float.
pub trait Real: Number<Wide: Float> + Float {}

macro_rules! integers {
    ($($type:ty: $key:ty),*) => {$(
        impl sealed::Sealed for $type {
            type Key = $key;
            const DIGITS: u32 = 0;
        }

        impl Number for $type {
            type Wide = Self;
            const LEAST: Self = Self::MIN;
            const GREATEST: Self = Self::MAX;
        }
    )*};
}

macro_rules! floats {
    ($($type:ty: $wide:ty, $key:ty;)*) => {$(
        impl sealed::Sealed for $type {
            type Key = $key;
            const DIGITS: u32 = Self::MANTISSA_DIGITS;
        }

        impl Number for $type {
            type Wide = $wide;
            const LEAST: Self = Self::NEG_INFINITY;
            const GREATEST: Self = Self::INFINITY;
        }

        impl Real for $type {}
    )*};
}

integers!(u8: u32, u16: u32, u32: u32, u64: u64, i8: u32, i16: u32, i32: u32, i64: u64);
floats! {
    f16: f32, u32;
    bf16: f32, u32;
    f32: f32, u32;
    f64: f64, u64;
}
