//! What each arithmetic operation computes. An `F` marks one on floats, an `S` one on signed integers
//! and a `U` one on unsigned integers. Integers wrap.

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the others are as in `gridlane_ir::UnaryOp`")]
pub enum Unary {
    /// The same value, settled. It takes any type.
    Freeze,
    SAbs,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    /// The trailing zeros of a scalar that is not zero.
    LowestSetBit,
    ReverseBits,
    FNeg,
    FAbs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    Round,
    RoundEven,
}

impl Unary {
    pub(super) const fn takes_floats(self) -> bool {
        use Unary::{Ceil, FAbs, FNeg, Floor, Round, RoundEven, Sqrt, Trunc};
        matches!(
            self,
            FNeg | FAbs | Sqrt | Floor | Ceil | Trunc | Round | RoundEven
        )
    }
}

/// An operation on two values of one type. A shift is by less than the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the others are as in `gridlane_ir::BinaryOp`")]
pub enum Binary {
    Add,
    /// A sum of scalars that is known not to wrap.
    UAddExact,
    Sub,
    /// A difference that stops at zero.
    USubSaturating,
    Mul,
    SDiv,
    UDiv,
    SRem,
    URem,
    And,
    Or,
    Xor,
    Shl,
    SShr,
    UShr,
    SMin,
    UMin,
    SMax,
    UMax,
    FAdd,
    FSub,
    FMul,
    FDiv,
    /// `b` if `b < a` or `a` is NaN, else `a`.
    FMin,
    /// `b` if `b > a` or `a` is NaN, else `a`.
    FMax,
    /// `b` if `b < a`, else `a`.
    FLesser,
    /// `b` if `b > a`, else `a`.
    FGreater,
}

impl Binary {
    pub(super) const fn takes_floats(self) -> bool {
        use Binary::{FAdd, FDiv, FGreater, FLesser, FMax, FMin, FMul, FSub};
        matches!(
            self,
            FAdd | FSub | FMul | FDiv | FMin | FMax | FLesser | FGreater
        )
    }

    /// Whether it works bit by bit. Only those take `Bool`.
    pub const fn is_bitwise(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
    }
}

/// A comparison. Of those on floats, only `FNe` and `Unordered` hold for a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the Rust operator of the same name")]
pub enum Compare {
    Eq,
    Ne,
    SLt,
    SLe,
    SGt,
    SGe,
    ULt,
    ULe,
    UGt,
    UGe,
    FEq,
    FNe,
    FLt,
    FLe,
    FGt,
    FGe,
    /// Either is NaN.
    Unordered,
}

impl Compare {
    /// Whether it compares floats.
    pub const fn takes_floats(self) -> bool {
        use Compare::{FEq, FGe, FGt, FLe, FLt, FNe, Unordered};
        matches!(self, FEq | FNe | FLt | FLe | FGt | FGe | Unordered)
    }
}

/// A change of element. Floats round to the nearest, and become integers by rounding towards zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convert {
    /// The same bits.
    Bitcast,
    /// A pointer, as the number of its byte.
    Address,
    /// The low bits of an integer.
    Truncate,
    /// To a wider integer.
    ZeroExtend,
    /// To a wider integer.
    SignExtend,
    /// `F32` to `F64`.
    Promote,
    /// `F64` to `F32`.
    Demote,
    /// The `I16` bits of an IEEE half, to `F32`.
    FromHalf,
    /// `F32`, to the `I16` bits of an IEEE half.
    ToHalf,
    /// An integer to a float.
    FromSigned,
    /// An integer to a float.
    FromUnsigned,
    /// A float to an integer, which is unsettled if it does not fit.
    ToSigned,
    /// A float to an integer, which is unsettled if it does not fit.
    ToUnsigned,
}

/// Products of the parts of two `I32` lanes, added to a third. Each is one family's instruction, and is
/// used only for a [`Machine`](crate::Machine) that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dot {
    /// Four unsigned bytes by four signed ones.
    Mixed,
    /// Four signed bytes by the same.
    Signed,
    /// Four unsigned bytes by the same.
    Unsigned,
    /// In each 16-bit half, two unsigned bytes by two signed ones. Their sum must fit in the half.
    BytePairs,
    /// Two signed halves by the same.
    ShortPairs,
}
