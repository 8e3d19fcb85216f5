//! The arithmetic that formulas are written in.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use burn_backend::{DType, Scalar};
use gridlane::build::{BinaryOp, CompareOp, MathFn, MathFn2, UnaryOp};

use super::node::Op;
use super::{Fold, Formula, Output, wide, working};
use crate::tensor::BOOL;

/// A value of a formula, for each element.
#[derive(Clone, Copy)]
pub(crate) struct Term<'f> {
    pub(crate) formula: &'f Formula,
    pub(super) node: usize,
    pub(crate) dtype: DType,
}

/// What can stand beside a term, and take its type: another term, a constant, or a scalar.
pub(crate) trait Beside<'f> {
    fn beside(self, other: Term<'f>) -> Term<'f>;
}

impl<'f> Beside<'f> for Term<'f> {
    fn beside(self, other: Self) -> Self {
        self.cast(other.dtype)
    }
}

impl<'f> Beside<'f> for f64 {
    fn beside(self, other: Term<'f>) -> Term<'f> {
        (other.formula).add(Op::Constant(self.to_bits()), other.dtype, &[])
    }
}

impl<'f> Beside<'f> for Scalar {
    fn beside(self, other: Term<'f>) -> Term<'f> {
        other.formula.scalar(self, other.dtype)
    }
}

/// A size is a scalar, so that it causes no compile.
impl<'f> Beside<'f> for usize {
    fn beside(self, other: Term<'f>) -> Term<'f> {
        Scalar::from(self).beside(other)
    }
}

impl<'f> Term<'f> {
    /// That value, in this term's type.
    pub(crate) fn like(self, value: impl Beside<'f>) -> Self {
        value.beside(self)
    }

    pub(crate) fn unary(self, op: UnaryOp) -> Self {
        self.formula.add(Op::Unary(op), self.dtype, &[self])
    }

    pub(crate) fn binary(self, op: BinaryOp, other: impl Beside<'f>) -> Self {
        (self.formula).add(Op::Binary(op), self.dtype, &[self, self.like(other)])
    }

    pub(crate) fn compare(self, op: CompareOp, other: impl Beside<'f>) -> Self {
        (self.formula).add(Op::Compare(op), BOOL, &[self, self.like(other)])
    }

    pub(crate) fn math(self, function: MathFn) -> Self {
        self.formula.add(Op::Math(function), self.dtype, &[self])
    }

    pub(crate) fn math2(self, function: MathFn2, other: impl Beside<'f>) -> Self {
        (self.formula).add(Op::Math2(function), self.dtype, &[self, self.like(other)])
    }

    /// Of an integer. It wraps.
    pub(crate) fn power(self, exponent: Self) -> Self {
        let arguments = [self.cast(DType::U64), exponent.cast(DType::U32)];
        (self.formula.add(Op::Power, DType::U64, &arguments)).cast(self.dtype)
    }

    /// `other` where `condition` holds, and this term elsewhere.
    pub(crate) fn unless(self, condition: Self, other: impl Beside<'f>) -> Self {
        let arguments = [condition.cast(BOOL), self.like(other), self];
        self.formula.add(Op::Select, self.dtype, &arguments)
    }

    /// As Rust's `as`. A float of 16 bits is rounded to those, and goes on as an `f32`.
    pub(crate) fn cast(self, dtype: DType) -> Self {
        let to = |x: Self, dtype| match x.dtype == dtype {
            true => x,
            false => x.formula.add(Op::Cast, dtype, &[x]),
        };
        match dtype {
            DType::F16 | DType::BF16 => to(to(self, dtype), DType::F32),
            _ => to(self, working(dtype)),
        }
    }

    pub(crate) fn bitcast(self, dtype: DType) -> Self {
        self.formula.add(Op::Bitcast, dtype, &[self])
    }

    /// All the terms of a line, combined.
    pub(crate) fn reduce(self, fold: Fold) -> Self {
        let term = self.cast(wide(self.dtype));
        (self.formula.add(Op::Reduce(fold), term.dtype, &[term])).cast(self.dtype)
    }

    pub(crate) fn is_nan(self) -> Self {
        self.compare(CompareOp::Ne, self)
    }

    pub(crate) fn equals(self, other: impl Beside<'f>) -> Self {
        self.compare(CompareOp::Eq, other)
    }

    pub(crate) fn below(self, other: impl Beside<'f>) -> Self {
        self.compare(CompareOp::Lt, other)
    }

    pub(crate) fn above(self, other: impl Beside<'f>) -> Self {
        self.compare(CompareOp::Gt, other)
    }

    /// No less than `least`. A NaN on either side gives NaN.
    pub(crate) fn at_least(self, least: impl Beside<'f>) -> Self {
        let least = self.like(least);
        self.unless(self.below(least) | least.is_nan(), least)
    }

    /// No more than `most`. A NaN on either side gives NaN.
    pub(crate) fn at_most(self, most: impl Beside<'f>) -> Self {
        let most = self.like(most);
        self.unless(self.above(most) | most.is_nan(), most)
    }

    pub(crate) fn abs(self) -> Self {
        self.unary(UnaryOp::Abs)
    }

    pub(crate) fn floor(self) -> Self {
        self.unary(UnaryOp::Floor)
    }

    pub(crate) fn exp(self) -> Self {
        self.math(MathFn::Exp)
    }

    /// An output with an element for each of the space's.
    pub(crate) fn whole(self, dtype: DType) -> Output {
        let is_half = matches!(dtype, DType::F16 | DType::BF16) && self.dtype == DType::F32;
        Output {
            node: if is_half { self } else { self.cast(dtype) }.node,
            dtype,
            is_reduced: false,
        }
    }

    /// An output with an element for each line.
    pub(crate) fn reduced(self, dtype: DType) -> Output {
        Output {
            is_reduced: true,
            ..self.whole(dtype)
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'f, T: Beside<'f>> $trait<T> for Term<'f> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators!(
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor
);

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        match self.dtype.is_uint() {
            true => self.like(0.0) - self,
            false => self.unary(UnaryOp::Neg),
        }
    }
}

impl Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}
