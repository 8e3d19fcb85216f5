//! What Burn's element-wise operations mean, alone or fused.

use std::f64::consts::FRAC_1_SQRT_2;

use burn_backend::{DType, Scalar};
use gridlane::build::{BinaryOp, CompareOp, MathFn, MathFn2, UnaryOp};
use smallvec::SmallVec;

use crate::formula::{Formula, Term, map, wide};
use crate::tensor::{Axes, common_shape};
use crate::{Device, Tensor};

/// An operand of a [`Function`].
#[derive(Clone, Copy)]
pub(crate) enum Operand<T> {
    Tensor(T),
    Scalar(Scalar),
}

pub(crate) type Operands<T> = SmallVec<[Operand<T>; 3]>;

impl From<Tensor> for Operand<Tensor> {
    fn from(x: Tensor) -> Self {
        Self::Tensor(x)
    }
}

impl From<Scalar> for Operand<Tensor> {
    fn from(value: Scalar) -> Self {
        Self::Scalar(value)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Function {
    /// The operand, in the result's type.
    Same,
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(CompareOp),
    Math(MathFn),
    Math2(MathFn2),
    /// With the sign of the divisor.
    Remainder,
    Power,
    Recip,
    Sign,
    IsNan,
    IsInfinite,
    /// The first operand, or the third where the second is true.
    Unless,
    Clamp,
    AtLeast,
    AtMost,
    Relu,
    ReluGradient,
    LeakyRelu,
    Gelu,
    GeluGradient,
    Sigmoid,
}

/// The share of a normal distribution that lies below `x`.
fn normal_below(x: Term<'_>) -> Term<'_> {
    ((x * FRAC_1_SQRT_2).math(MathFn::Erf) + 1.0) * 0.5
}

fn remainder<'f>(x: Term<'f>, by: Term<'f>) -> Term<'f> {
    let rest = match x.dtype {
        dtype if dtype.is_float() => x.math2(MathFn2::Rem, by),
        dtype if dtype.is_uint() => return x.binary(BinaryOp::Rem, by),
        // Nothing is left by either, and the least number over -1 would be a fault.
        _ => x.binary(BinaryOp::Rem, by.unless(by.equals(-1.0), 1.0)),
    };
    let has_other_sign = !rest.equals(0.0) & (rest.below(0.0) ^ by.below(0.0));
    rest.unless(has_other_sign, rest + by)
}

impl Function {
    /// Whether a scalar that an integer's type cannot hold must keep its value.
    fn needs_exact_scalar(self) -> bool {
        use Function::{AtLeast, AtMost, Binary, Clamp, Power, Remainder};
        matches!(
            self,
            Binary(BinaryOp::Div) | Remainder | Power | Clamp | AtLeast | AtMost
        )
    }

    /// The result, rounded to `dtype`. `stored` is the type of the first operand in memory.
    pub(crate) fn of<'f>(
        self,
        formula: &'f Formula,
        operands: &[Operand<Term<'f>>],
        [stored, dtype]: [DType; 2],
    ) -> Term<'f> {
        let mut x = match operands[0] {
            Operand::Tensor(x) => x,
            Operand::Scalar(value) => formula.scalar(value, dtype),
        };
        let has_scalar = operands.iter().any(|it| matches!(it, Operand::Scalar(_)));
        if has_scalar && self.needs_exact_scalar() && x.dtype.size() < 8 && !x.dtype.is_float() {
            x = x.cast(DType::I64);
        }
        if let (Self::Compare(_), true) = (self, x.dtype.is_bool()) {
            x = x.cast(wide(x.dtype));
        }
        let other = |nth: usize| match operands[nth] {
            Operand::Tensor(other) => other,
            Operand::Scalar(value) => x.like(value),
        };
        let result = match self {
            Self::Same => x,
            Self::Unary(UnaryOp::Neg) => -x,
            Self::Unary(op) => x.unary(op),
            Self::Binary(op) => x.binary(op, other(1)),
            Self::Compare(op) if has_scalar => x.compare(op, other(1).cast(stored)),
            Self::Compare(op) => x.compare(op, other(1)),
            Self::Math(function) => x.math(function),
            Self::Math2(function) => x.math2(function, other(1)),
            Self::Remainder => remainder(x, x.like(other(1))),
            Self::Power if x.dtype.is_float() => x.math2(MathFn2::Powf, other(1)),
            Self::Power => x.power(other(1)),
            Self::Recip => x.like(1.0) / x,
            Self::Sign => x.like(x.above(0.0)) - x.below(0.0),
            Self::IsNan => x.is_nan(),
            Self::IsInfinite => x.abs().equals(f64::INFINITY),
            Self::Unless => x.unless(other(1), other(2)),
            Self::Clamp => x.at_most(other(2)).at_least(other(1)),
            Self::AtLeast => x.at_least(other(1)),
            Self::AtMost => x.at_most(other(1)),
            Self::Relu => x.unless(x.compare(CompareOp::Le, 0.0), 0.0),
            Self::ReluGradient => other(1).unless(x.compare(CompareOp::Le, 0.0), 0.0),
            Self::LeakyRelu => x.unless(x.below(0.0), x * other(1)),
            Self::Gelu => x * normal_below(x),
            Self::GeluGradient => {
                let density = (x * x * -0.5).exp() * std::f64::consts::TAU.sqrt().recip();
                (normal_below(x) + x * density) * other(1)
            }
            Self::Sigmoid => {
                let small = (-x.abs()).exp();
                x.like(1.0).unless(x.below(0.0), small) / (small + 1.0)
            }
        };
        result.cast(dtype)
    }

    /// Queues it alone. The first operand is a tensor, whose type is the result's unless one is given.
    pub(crate) fn apply<const N: usize>(
        self,
        x: Tensor,
        others: [Operand<Tensor>; N],
        dtype: Option<DType>,
    ) -> Tensor {
        let space = others
            .iter()
            .fold(x.shape.clone(), |shape, operand| match operand {
                Operand::Tensor(other) => common_shape(&shape, &other.shape),
                Operand::Scalar(_) => shape,
            });
        let (formula, dtype) = (
            Formula::new(x.device, &space, None),
            dtype.unwrap_or(x.dtype),
        );
        let stored = x.dtype;
        let term = |operand| match operand {
            Operand::Tensor(x) => Operand::Tensor(formula.input(x)),
            Operand::Scalar(value) => Operand::Scalar(value),
        };
        let operands: Operands<Term<'_>> = [x.into()].into_iter().chain(others).map(term).collect();
        let output = self.of(&formula, &operands, [stored, dtype]).whole(dtype);
        drop(operands);
        formula.run(&[output]).remove(0)
    }
}

impl Tensor {
    /// Each element `as` another type.
    pub(crate) fn cast(self, dtype: DType) -> Self {
        match self.dtype == dtype {
            true => self,
            false => map([self], dtype, |[x]| x),
        }
    }

    /// In a type of at least 32 bits.
    pub(crate) fn widened(self) -> Self {
        let dtype = wide(self.dtype);
        self.cast(dtype)
    }

    pub(crate) fn full(device: Device, shape: &[usize], value: Scalar, dtype: DType) -> Self {
        let formula = Formula::new(device, shape, None);
        let output = formula.scalar(value, dtype).whole(dtype);
        formula.run(&[output]).remove(0)
    }

    /// A view that repeats one number.
    pub(crate) fn filled_like(&self, shape: &[usize], value: f64) -> Self {
        Self::full(
            self.device,
            &Axes::from_elem(1, shape.len()),
            value.into(),
            self.dtype,
        )
        .expand(shape)
    }

    /// `first`, `first + step` and so on.
    pub(crate) fn arange(device: Device, first: i64, step: i64, len: usize, dtype: DType) -> Self {
        let formula = Formula::new(device, &[len], None);
        let counted = if dtype.is_float() {
            DType::I64
        } else {
            wide(dtype)
        };
        let output = (formula.place(counted) * Scalar::Int(step) + Scalar::Int(first)).whole(dtype);
        formula.run(&[output]).remove(0)
    }
}
