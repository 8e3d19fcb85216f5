//! What Burn's normalisations mean, alone or fused.

use burn_backend::Scalar;
use gridlane::build::{MathFn, UnaryOp};

use crate::Tensor;
use crate::formula::{Fold, Formula, Term, map, map_many, working};
use crate::tensor::Axes;

/// A normalisation of each line along an axis.
#[derive(Clone, Copy)]
pub(crate) enum Norm {
    Softmax,
    LogSoftmax,
    /// With its epsilon.
    Layer(Scalar),
}

fn inverse_deviation(variance: Term<'_>, epsilon: Scalar) -> Term<'_> {
    variance.like(1.0) / (variance + epsilon).unary(UnaryOp::Sqrt)
}

impl Norm {
    /// The result for lines of this length, times a weight and plus a bias if there are any.
    pub(crate) fn of<'f>(
        self,
        x: Term<'f>,
        len: usize,
        [weight, bias]: [Option<Term<'f>>; 2],
    ) -> Term<'f> {
        let shifted = || x - x.reduce(Fold::Max);
        let normal = match self {
            Self::Softmax => {
                let share = shifted().exp();
                share * (x.like(1.0) / share.reduce(Fold::Sum))
            }
            Self::LogSoftmax => {
                let shifted = shifted();
                shifted - shifted.exp().reduce(Fold::Sum).math(MathFn::Ln)
            }
            Self::Layer(epsilon) => {
                // The rounding of a mean that dwarfs the spread is taken out again.
                let rough = x - x.reduce(Fold::Sum) / len;
                let [drift, square] = [rough, rough * rough].map(|it| it.reduce(Fold::Sum) / len);
                (rough - drift) * inverse_deviation((square - drift * drift).at_least(0.0), epsilon)
            }
        };
        let scaled = weight.map_or(normal, |weight| normal * weight);
        bias.map_or(scaled, |bias| scaled + bias)
    }

    /// Queues it alone.
    pub(crate) fn apply(self, x: Tensor, axis: usize, parameters: [Option<Tensor>; 2]) -> Tensor {
        let (formula, dtype, len) = (
            Formula::new(x.device, &x.shape, Some(axis)),
            x.dtype,
            x.shape[axis],
        );
        let x = formula.input(x);
        let output = self
            .of(x, len, parameters.map(|it| it.map(|it| formula.input(it))))
            .whole(dtype);
        formula.run(&[output]).remove(0)
    }
}

/// A batch norm, with the weight, the bias, the mean and the variance of each channel.
pub(crate) struct BatchNorm {
    pub(crate) parameters: [Tensor; 4],
    epsilon: Scalar,
}

impl BatchNorm {
    /// For an input with so many axes.
    pub(crate) fn new(parameters: [Tensor; 4], epsilon: Scalar, axes: usize) -> Self {
        let mut shape = Axes::from_elem(1, axes);
        shape[1] = parameters[0].len();
        Self {
            parameters: parameters.map(|it| it.reshape(&shape)),
            epsilon,
        }
    }

    pub(crate) fn of<'f>(
        &self,
        x: Term<'f>,
        [weight, bias, mean, variance]: [Term<'f>; 4],
    ) -> Term<'f> {
        (x - mean) * (inverse_deviation(variance, self.epsilon) * weight) + bias
    }

    /// The same as one factor and one shift. That suits a product, whose own rounding is as large as this adds.
    pub(crate) fn folded(self) -> [Tensor; 2] {
        let dtype = working(self.parameters[0].dtype);
        map_many(
            self.parameters,
            [dtype; 2],
            |[weight, bias, mean, variance]| {
                let factor = weight * inverse_deviation(variance, self.epsilon);
                [factor, bias - mean * factor]
            },
        )
    }

    /// Queues it alone.
    pub(crate) fn apply(self, x: Tensor) -> Tensor {
        let (dtype, [a, b, c, d]) = (x.dtype, self.parameters.clone());
        map([x, a, b, c, d], dtype, |[x, parameters @ ..]| {
            self.of(x, parameters)
        })
    }
}
