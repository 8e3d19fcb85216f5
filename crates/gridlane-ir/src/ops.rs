//! What each operation computes.

use crate::{Memory, Value};

/// A computation with no effect. Its type is that of the value it defines.
///
/// The sign and payload of a NaN result are unspecified, except through `Select`, `Bitcast`,
/// `Neg` and `Abs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A position or size; always `Usize`.
    Builtin(Builtin),
    /// The launch's scalar argument with this number.
    Scalar(u32),
    /// How many whole elements a buffer holds; `Usize`.
    BufferLen(Memory),
    /// The operand and the result have one type.
    Unary(UnaryOp, Value),
    /// Both operands and the result have one type.
    Binary(BinaryOp, Value, Value),
    /// Compares two values of one type as Rust does: only `Ne` holds for a NaN.
    Compare(CompareOp, Value, Value),
    /// The second operand if the first is true, else the third.
    Select(Value, Value, Value),
    /// `a * b + c` on floats, rounded once.
    Fma(Value, Value, Value),
    /// Rust's `as`. Nothing casts to `Bool`, `Bool` casts only to integers, and the 16-bit floats
    /// cast only to and from `F32`.
    Cast(Value),
    /// The same bits as another type of the same width.
    Bitcast(Value),
    /// A function of one float, within the device's stated error.
    Math(MathFn, Value),
    /// A function of two floats of one type, within the device's stated error.
    Math2(MathFn2, Value, Value),
    /// The third operand plus the products of the four bytes of the first two, as a wrapping `I32`.
    /// The bytes of a `U32` are unsigned, and those of an `I32` signed.
    Dot(Value, Value, Value),
}

impl Expr {
    /// The same computation on other operands.
    #[must_use]
    #[doc(hidden)]
    pub fn map(self, mut f: impl FnMut(Value) -> Value) -> Self {
        match self {
            Self::Builtin(_) | Self::Scalar(_) | Self::BufferLen(_) => self,
            Self::Unary(op, a) => Self::Unary(op, f(a)),
            Self::Binary(op, a, b) => Self::Binary(op, f(a), f(b)),
            Self::Compare(op, a, b) => Self::Compare(op, f(a), f(b)),
            Self::Select(c, a, b) => Self::Select(f(c), f(a), f(b)),
            Self::Fma(a, b, c) => Self::Fma(f(a), f(b), f(c)),
            Self::Dot(a, b, c) => Self::Dot(f(a), f(b), f(c)),
            Self::Cast(a) => Self::Cast(f(a)),
            Self::Bitcast(a) => Self::Bitcast(f(a)),
            Self::Math(function, a) => Self::Math(function, f(a)),
            Self::Math2(function, a, b) => Self::Math2(function, f(a), f(b)),
        }
    }

    /// The operands, in order.
    pub fn operands(self) -> impl Iterator<Item = Value> {
        let mut all = smallvec::SmallVec::<[Value; 3]>::new();
        let _ = self.map(|value| {
            all.push(value);
            value
        });
        all.into_iter()
    }
}

/// An axis of a cube or a grid. `X` varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the letters say it")]
pub enum Axis {
    X,
    Y,
    Z,
}

impl Axis {
    /// The axes in order; `axis as usize` is the place in this array.
    pub const ALL: [Self; 3] = [Self::X, Self::Y, Self::Z];
}

/// What a device knows about the running unit. [`Position`](crate::Position) derives the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    /// The unit's number in its cube: `x + dim_x * (y + dim_y * z)`.
    UnitIndex,
    /// The unit's place in its cube.
    UnitPos(Axis),
    /// The cube's place in the grid.
    CubePos(Axis),
    /// Cubes in the grid, below 2³².
    CubeCount(Axis),
    /// Units in a full plane: a power of two, at most 64.
    PlaneDim,
    /// `UnitIndex / PlaneDim`.
    PlanePos,
    /// `UnitIndex % PlaneDim`.
    Lane,
}

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// Wrapping on integers; flips the sign bit of a float.
    Neg,
    /// Flips every bit of an integer or a `Bool`.
    Not,
    /// Wrapping on signed integers, nothing on unsigned ones; clears the sign bit of a float.
    Abs,
    /// Set bits of an integer.
    CountOnes,
    /// Of an integer; its width for zero.
    LeadingZeros,
    /// Of an integer; its width for zero.
    TrailingZeros,
    /// Of an integer.
    ReverseBits,
    /// Of a float, correctly rounded.
    Sqrt,
    /// Rounds a float down.
    Floor,
    /// Rounds a float up.
    Ceil,
    /// Rounds a float towards zero.
    Trunc,
    /// Rounds a float to the nearest integer, ties away from zero.
    Round,
    /// Rounds a float to the nearest integer, ties to even.
    RoundEven,
}

/// An operation on two values of one type. Integers wrap. In a kernel that may fuse, `Min` and `Max`
/// of two zeros may give either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    /// On numbers.
    Add,
    /// On numbers.
    Sub,
    /// On numbers.
    Mul,
    /// On numbers. An integer divided by zero, and `MIN / -1`, give the dividend; the front end
    /// makes both a fault beforehand.
    Div,
    /// On integers, with the dividend's sign; zero in the two cases named at `Div`.
    Rem,
    /// On integers and `Bool`.
    And,
    /// On integers and `Bool`.
    Or,
    /// On integers and `Bool`.
    Xor,
    /// On integers; the amount is taken modulo the width.
    Shl,
    /// On integers, arithmetic if signed; the amount is taken modulo the width.
    Shr,
    /// `b` if `b < a` or `a` is NaN, else `a`.
    Min,
    /// `b` if `b > a` or `a` is NaN, else `a`.
    Max,
}

/// A comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the Rust operator of the same name")]
pub enum CompareOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// A function of one float, with the meaning of Rust's method of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the Rust method of the same name")]
pub enum MathFn {
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Ln1p,
    Log2,
    Log10,
    Cbrt,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
}

/// A function of two floats, with the meaning of Rust's method of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the Rust method of the same name")]
pub enum MathFn2 {
    Powf,
    Atan2,
    Hypot,
    /// Rust's `%` on floats; exact.
    Rem,
}

/// A relaxed atomic access to a 32- or 64-bit number, or a narrower integer. All but `Store`
/// give the value that was there before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    /// Reads.
    Load,
    /// Writes, and has no result.
    Store(Value),
    /// Writes.
    Swap(Value),
    /// Writes `op(old, operand)`, for `Add`, `Sub`, `Min`, `Max`, `And`, `Or` or `Xor`.
    Update(BinaryOp, Value),
    /// Writes `new` if the old bits equal those of `expected`. Never fails spuriously.
    CompareExchange {
        /// What must be there.
        expected: Value,
        /// What to write.
        new: Value,
    },
}

/// How a plane combines its units' numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "see `Reduction::op`")]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
}

impl Reduction {
    /// The operation that combines two numbers.
    pub const fn op(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Product => BinaryOp::Mul,
            Self::Min => BinaryOp::Min,
            Self::Max => BinaryOp::Max,
        }
    }

    /// The bits of the number that changes no other: for floats `-0.0`, `1.0`, NaN and NaN.
    pub fn identity(self, ty: crate::Ty) -> u64 {
        let largest = if ty.is_signed() {
            ty.mask() >> 1
        } else {
            ty.mask()
        };
        match (self, ty.is_float()) {
            (Self::Sum, true) => ty.encode_float(-0.0),
            (Self::Product, true) => ty.encode_float(1.0),
            (Self::Min | Self::Max, true) => ty.encode_float(f64::NAN),
            (Self::Sum, false) => 0,
            (Self::Product, false) => 1,
            (Self::Min, false) => largest,
            (Self::Max, false) => !largest & ty.mask(),
        }
    }
}

/// An exchange among the *active* units of a plane: those that reach it together.
///
/// The order of float operations below is that of the CPU and the interpreter. In both, lanes
/// with no active unit start from [`Reduction::identity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PlaneOp {
    /// For `half` from `PlaneDim / 2` down to 1, lane `i < half` becomes `op(v[i], v[i + half])`;
    /// every unit gets lane 0.
    Reduce(Reduction, Value),
    /// For `gap` from 1 up to `PlaneDim / 2`, every lane `i >= gap` becomes
    /// `op(v[i - gap], v[i])`, all at once; a unit gets its own lane.
    InclusiveScan(Reduction, Value),
    /// As `InclusiveScan`, but a unit gets the lane before its own, and lane 0 the identity.
    ExclusiveScan(Reduction, Value),
    /// A `U64` with bit `i` set if lane `i` is active and its `Bool` is true.
    Ballot(Value),
    /// The value of another lane, or the unit's own if that lane is not active or does not exist.
    Shuffle {
        /// What each unit offers.
        value: Value,
        /// The lane that each unit reads; `Usize`.
        lane: Value,
    },
}
