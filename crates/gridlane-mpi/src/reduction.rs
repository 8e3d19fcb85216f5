//! How elements are combined.
//!
//! Sums of 32- and 64-bit elements are MPI's own, which a network may speed up. The rest are
//! written here: MPI has no 16-bit floats, and libraries differ on narrow integers that overflow
//! and on NaN.

use std::ffi::{c_int, c_void};

use gridlane::{Element, bf16, f16};
use mpi::collective::{UnsafeUserFunction, UnsafeUserOperation};
use mpi::ffi;
use mpi::traits::AsRaw;

/// How a reduction combines the ranks' elements.
///
/// Integers wrap. MPI chooses the order, so a float sum or product may round differently with the
/// number of ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// Adds them.
    Sum,
    /// Multiplies them.
    Product,
    /// Takes the least. NaN counts only if all are NaN.
    Min,
    /// Takes the greatest. NaN counts only if all are NaN.
    Max,
}

/// The elements that can be reduced: integers of 8 to 64 bits, `f16`, `bf16`, `f32` and `f64`.
pub trait Reducible: Element + sealed::Sealed {}

mod sealed {
    pub trait Sealed: Copy {
        fn is_float() -> bool;
        fn combine(self, other: Self, op: super::Op) -> Self;
    }
}

macro_rules! reducible {
    ($is_float:literal, $add:path, $mul:path; $($type:ty),*) => {$(
        impl Reducible for $type {}

        impl sealed::Sealed for $type {
            fn is_float() -> bool {
                $is_float
            }

            #[inline]
            fn combine(self, other: Self, op: Op) -> Self {
                match op {
                    Op::Sum => $add(self, other),
                    Op::Product => $mul(self, other),
                    Op::Min => self.min(other),
                    Op::Max => self.max(other),
                }
            }
        }
    )*};
}

reducible!(false, Self::wrapping_add, Self::wrapping_mul; u8, u16, u32, u64, i8, i16, i32, i64);
reducible!(true, std::ops::Add::add, std::ops::Mul::mul; f16, bf16, f32, f64);

/// An [`Op`] on one type, in MPI's terms.
pub(crate) struct Reduction {
    pub datatype: ffi::MPI_Datatype,
    pub op: ffi::MPI_Op,
    _own: Option<UnsafeUserOperation>,
}

impl Reduction {
    pub fn new<T: Reducible>(op: Op) -> Self {
        macro_rules! function {
            ($op:expr) => {{
                unsafe extern "C" fn combine<T: Reducible>(
                    from: *mut c_void,
                    into: *mut c_void,
                    len: *mut c_int,
                    _: *mut ffi::MPI_Datatype,
                ) {
                    let (from, into) = (from.cast::<T>(), into.cast::<T>());
                    // SAFETY: MPI gives `len` elements of a datatype of `T`'s size at each.
                    unsafe {
                        for index in 0..*len as usize {
                            let (a, b) = (from.add(index), into.add(index));
                            b.write_unaligned(a.read_unaligned().combine(b.read_unaligned(), $op));
                        }
                    }
                }
                Some(combine::<T> as UnsafeUserFunction)
            }};
        }
        let function = match op {
            Op::Sum if size_of::<T>() >= 4 => None,
            Op::Sum => function!(Op::Sum),
            Op::Product => function!(Op::Product),
            Op::Min => function!(Op::Min),
            Op::Max => function!(Op::Max),
        };
        // SAFETY: the handles are constants, and the function is used only with this datatype.
        unsafe {
            let own = function.map(|function| UnsafeUserOperation::commutative(function));
            Self {
                // A wrapping sum has the same bits with or without a sign.
                datatype: match (size_of::<T>(), T::is_float()) {
                    (1, _) => ffi::RSMPI_UINT8_T,
                    (2, _) => ffi::RSMPI_UINT16_T,
                    (4, false) => ffi::RSMPI_UINT32_T,
                    (4, true) => ffi::RSMPI_FLOAT,
                    (_, false) => ffi::RSMPI_UINT64_T,
                    (_, true) => ffi::RSMPI_DOUBLE,
                },
                op: own.as_ref().map_or(ffi::RSMPI_SUM, AsRaw::as_raw),
                _own: own,
            }
        }
    }
}
