//! What the tracer and the conversions need of every number.

use gridlane_ir::Ty;
use half::{bf16, f16};

/// Seals `Numeric`.
pub trait Scalar: Copy {
    /// The unsigned integer of the same width.
    type Unsigned: crate::Int;
    /// The signed integer of the same width.
    type Signed: crate::Int;
    #[doc(hidden)]
    const __TYPE: Ty;
    #[doc(hidden)]
    fn __to_bits(self) -> u64;
    #[doc(hidden)]
    fn __from_bits(bits: u64) -> Self;
    #[doc(hidden)]
    fn __widen(self) -> Wide;
    #[doc(hidden)]
    fn __narrow(wide: Wide) -> Self;
}

/// Any number, exactly.
#[derive(Clone, Copy, Debug)]
pub enum Wide {
    Int(i128),
    Float(f64),
}

macro_rules! scalars {
    ($($type:ident $ty:ident $unsigned:ident $signed:ident $wide:ident,)*) => {$(
        impl Scalar for $type {
            type Unsigned = $unsigned;
            type Signed = $signed;
            const __TYPE: Ty = Ty::$ty;

            #[inline]
            fn __to_bits(self) -> u64 {
                let bits = self.to_ne_bytes();
                // On a 32-bit host, a device's `isize` is wider than ours.
                let extended = $signed::from_ne_bytes(bits) as u64 & Ty::$ty.mask();
                if Ty::$ty.is_signed() { extended } else { $unsigned::from_ne_bytes(bits) as u64 }
            }

            fn __from_bits(bits: u64) -> Self {
                Self::from_ne_bytes((bits as $unsigned).to_ne_bytes())
            }

            scalars!(@$wide);
        }
    )*};
    (@half) => {
        fn __widen(self) -> Wide {
            Wide::Float(self.to_f64())
        }

        fn __narrow(wide: Wide) -> Self {
            Self::from_f32(f32::__narrow(wide))
        }
    };
    (@$wide:ident) => {
        fn __widen(self) -> Wide {
            Wide::$wide(self as _)
        }

        fn __narrow(wide: Wide) -> Self {
            match wide {
                Wide::Int(value) => value as Self,
                Wide::Float(value) => value as Self,
            }
        }
    };
}

scalars! {
    u8 U8 u8 i8 Int, u16 U16 u16 i16 Int, u32 U32 u32 i32 Int, u64 U64 u64 i64 Int, usize Usize usize isize Int,
    i8 I8 u8 i8 Int, i16 I16 u16 i16 Int, i32 I32 u32 i32 Int, i64 I64 u64 i64 Int, isize Isize usize isize Int,
    f16 F16 u16 i16 half, bf16 BF16 u16 i16 half, f32 F32 u32 i32 Float, f64 F64 u64 i64 Float,
}
