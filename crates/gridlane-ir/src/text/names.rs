//! The words for operations and types.

use alloc::format;
use alloc::string::String;
use core::fmt::Debug;

use crate::{Axis, BinaryOp, Builtin, CompareOp, MathFn, MathFn2, Reduction, Role, Ty, UnaryOp};

pub(super) fn word(name: impl Debug) -> String {
    format!("{name:?}").to_lowercase()
}

/// What has a [`word`].
pub(super) trait Named: Copy + Debug + 'static {
    const ALL: &[Self];

    fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| word(it) == name)
    }
}

macro_rules! named {
    ($($type:ident: $($variant:ident $(($axis:ident))?)*;)*) => {$(
        impl Named for $type {
            const ALL: &[Self] = &[$(Self::$variant $((Axis::$axis))?),*];
        }

        // Fails to compile if the list lacks a variant.
        const _: fn($type) = |($($type::$variant $((Axis::$axis))?)|*)| ();
    )*};
}

named! {
    Ty: Bool I8 I16 I32 I64 Isize U8 U16 U32 U64 Usize F16 BF16 F32 F64;
    Builtin: UnitIndex UnitPos(X) UnitPos(Y) UnitPos(Z) CubePos(X) CubePos(Y) CubePos(Z)
        CubeCount(X) CubeCount(Y) CubeCount(Z) PlaneDim PlanePos Lane;
    UnaryOp: Neg Not Abs CountOnes LeadingZeros TrailingZeros ReverseBits Sqrt Floor Ceil Trunc Round
        RoundEven;
    BinaryOp: Add Sub Mul Div Rem And Or Xor Shl Shr Min Max;
    CompareOp: Eq Ne Lt Le Gt Ge;
    MathFn: Exp Exp2 ExpM1 Ln Ln1p Log2 Log10 Cbrt Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh
        Acosh Atanh Erf;
    MathFn2: Powf Atan2 Hypot Rem;
    Role: Left Right Sums;
    Reduction: Sum Product Min Max;
}
