//! What each operation of Burn's IR is to a fused group.

use burn_backend::Scalar;
use burn_ir::{
    ActivationOperationIr as Activation, BaseOperationIr as Base, BoolOperationIr as Bool,
    FloatOperationIr as Float, IntOperationIr as Int, ModuleOperationIr as Module,
    NumericOperationIr as Numeric, OperationIr, ScalarIr, TensorIr,
};
use gridlane::build::{BinaryOp, CompareOp, MathFn, MathFn2, UnaryOp};
use smallvec::smallvec;

use crate::function::Function::{self, *};
use crate::function::{Operand, Operands};
use crate::image::Convolution;
use crate::lines::Reduction;
use crate::norm::Norm;

pub(super) enum Meaning<'a> {
    Map(Function, Operands<&'a TensorIr>),
    /// Along an axis, or over all elements.
    Reduce(Reduction, &'a TensorIr, Option<usize>),
    /// Along an axis, with a weight and a bias.
    Normalise(Norm, &'a TensorIr, usize, [Option<&'a TensorIr>; 2]),
    /// With its parameters and its epsilon.
    BatchNorm(&'a TensorIr, [&'a TensorIr; 4], Scalar),
    Reshape(&'a TensorIr),
    /// With a bias.
    Matmul([&'a TensorIr; 2], Option<&'a TensorIr>),
    Convolve(Convolution, [&'a TensorIr; 2], Option<&'a TensorIr>),
    /// It moves no data, so it can run before a part that does not give its input.
    View,
    Drop,
    Other,
}

/// Says what an operation is. `value` gives the number that a scalar stands for.
pub(super) fn meaning<'a>(
    operation: &'a OperationIr,
    value: &dyn Fn(ScalarIr) -> Scalar,
) -> Meaning<'a> {
    if operation
        .inputs()
        .any(|x| matches!(x.dtype, burn_backend::DType::QFloat(_)))
    {
        return Meaning::Other;
    }
    let (tensor, scalar) = (Operand::Tensor, |scalar| Operand::Scalar(value(scalar)));
    macro_rules! of {
        (one $it:ident, $function:expr) => {
            Meaning::Map($function, smallvec![tensor(&$it.input)])
        };
        (two $it:ident, $function:expr) => {
            Meaning::Map($function, smallvec![tensor(&$it.lhs), tensor(&$it.rhs)])
        };
        (scalar $it:ident, $function:expr) => {
            Meaning::Map($function, smallvec![tensor(&$it.lhs), scalar($it.rhs)])
        };
        (all $it:ident, $reduction:ident) => {
            Meaning::Reduce(Reduction::$reduction, &$it.input, None)
        };
        (along $it:ident, $reduction:ident) => {
            Meaning::Reduce(Reduction::$reduction, &$it.input, Some($it.axis))
        };
    }
    let filled = |value| Meaning::Map(Same, smallvec![value]);
    match operation {
        OperationIr::BaseFloat(base) | OperationIr::BaseInt(base) | OperationIr::BaseBool(base) => {
            match base {
                Base::Reshape(it) => Meaning::Reshape(&it.input),
                Base::SwapDims(_)
                | Base::Permute(_)
                | Base::Expand(_)
                | Base::Unfold(_)
                | Base::Slice(_) => Meaning::View,
                Base::MaskWhere(it) => Meaning::Map(
                    Unless,
                    smallvec![tensor(&it.tensor), tensor(&it.mask), tensor(&it.value)],
                ),
                Base::MaskFill(it) => Meaning::Map(
                    Unless,
                    smallvec![tensor(&it.tensor), tensor(&it.mask), scalar(it.value)],
                ),
                Base::Equal(it) => of!(two it, Compare(CompareOp::Eq)),
                Base::EqualElem(it) => of!(scalar it, Compare(CompareOp::Eq)),
                Base::Cast(it) => of!(one it, Same),
                Base::Zeros(_) => filled(Operand::Scalar(0.into())),
                Base::Ones(_) => filled(Operand::Scalar(1.into())),
                Base::All(it) => of!(all it, All),
                Base::Any(it) => of!(all it, Any),
                Base::AllDim(it) => of!(along it, All),
                Base::AnyDim(it) => of!(along it, Any),
                _ => Meaning::Other,
            }
        }
        OperationIr::NumericFloat(_, numeric) | OperationIr::NumericInt(_, numeric) => {
            match numeric {
                Numeric::Add(it) => of!(two it, Binary(BinaryOp::Add)),
                Numeric::AddScalar(it) => of!(scalar it, Binary(BinaryOp::Add)),
                Numeric::Sub(it) => of!(two it, Binary(BinaryOp::Sub)),
                Numeric::SubScalar(it) => of!(scalar it, Binary(BinaryOp::Sub)),
                Numeric::Mul(it) => of!(two it, Binary(BinaryOp::Mul)),
                Numeric::MulScalar(it) => of!(scalar it, Binary(BinaryOp::Mul)),
                Numeric::Div(it) => of!(two it, Binary(BinaryOp::Div)),
                Numeric::DivScalar(it) => of!(scalar it, Binary(BinaryOp::Div)),
                Numeric::Rem(it) => of!(two it, Remainder),
                Numeric::RemScalar(it) => of!(scalar it, Remainder),
                Numeric::Powi(it) => of!(two it, Power),
                Numeric::PowiScalar(it) => of!(scalar it, Power),
                Numeric::Greater(it) => of!(two it, Compare(CompareOp::Gt)),
                Numeric::GreaterElem(it) => of!(scalar it, Compare(CompareOp::Gt)),
                Numeric::GreaterEqual(it) => of!(two it, Compare(CompareOp::Ge)),
                Numeric::GreaterEqualElem(it) => of!(scalar it, Compare(CompareOp::Ge)),
                Numeric::Lower(it) => of!(two it, Compare(CompareOp::Lt)),
                Numeric::LowerElem(it) => of!(scalar it, Compare(CompareOp::Lt)),
                Numeric::LowerEqual(it) => of!(two it, Compare(CompareOp::Le)),
                Numeric::LowerEqualElem(it) => of!(scalar it, Compare(CompareOp::Le)),
                Numeric::Abs(it) => of!(one it, Unary(UnaryOp::Abs)),
                Numeric::Clamp(it) => Meaning::Map(
                    Clamp,
                    smallvec![tensor(&it.tensor), scalar(it.min), scalar(it.max)],
                ),
                Numeric::ClampMin(it) => of!(scalar it, AtLeast),
                Numeric::ClampMax(it) => of!(scalar it, AtMost),
                Numeric::Full(it) => filled(scalar(it.value)),
                Numeric::Sum(it) => of!(all it, Sum),
                Numeric::SumDim(it) => of!(along it, Sum),
                Numeric::Mean(it) => of!(all it, Mean),
                Numeric::MeanDim(it) => of!(along it, Mean),
                Numeric::Prod(it) => of!(all it, Product),
                Numeric::ProdDim(it) => of!(along it, Product),
                Numeric::Min(it) => of!(all it, Min),
                Numeric::MinDim(it) => of!(along it, Min),
                Numeric::Max(it) => of!(all it, Max),
                Numeric::MaxDim(it) => of!(along it, Max),
                Numeric::MaxAbs(it) => of!(all it, MaxAbs),
                Numeric::MaxAbsDim(it) => of!(along it, MaxAbs),
                Numeric::ArgMin(it) => of!(along it, ArgMin),
                Numeric::ArgMax(it) => of!(along it, ArgMax),
                _ => Meaning::Other,
            }
        }
        OperationIr::Float(_, float) => match float {
            Float::Exp(it) => of!(one it, Math(MathFn::Exp)),
            Float::Log(it) => of!(one it, Math(MathFn::Ln)),
            Float::Log1p(it) => of!(one it, Math(MathFn::Ln1p)),
            Float::Erf(it) => of!(one it, Math(MathFn::Erf)),
            Float::Sin(it) => of!(one it, Math(MathFn::Sin)),
            Float::Cos(it) => of!(one it, Math(MathFn::Cos)),
            Float::Tan(it) => of!(one it, Math(MathFn::Tan)),
            Float::Sinh(it) => of!(one it, Math(MathFn::Sinh)),
            Float::Cosh(it) => of!(one it, Math(MathFn::Cosh)),
            Float::Tanh(it) => of!(one it, Math(MathFn::Tanh)),
            Float::ArcSin(it) => of!(one it, Math(MathFn::Asin)),
            Float::ArcCos(it) => of!(one it, Math(MathFn::Acos)),
            Float::ArcTan(it) => of!(one it, Math(MathFn::Atan)),
            Float::ArcSinh(it) => of!(one it, Math(MathFn::Asinh)),
            Float::ArcCosh(it) => of!(one it, Math(MathFn::Acosh)),
            Float::ArcTanh(it) => of!(one it, Math(MathFn::Atanh)),
            Float::ArcTan2(it) => of!(two it, Math2(MathFn2::Atan2)),
            Float::Hypot(it) => of!(two it, Math2(MathFn2::Hypot)),
            Float::Powf(it) => of!(two it, Power),
            Float::PowfScalar(it) => of!(scalar it, Power),
            Float::Sqrt(it) => of!(one it, Unary(UnaryOp::Sqrt)),
            Float::Round(it) => of!(one it, Unary(UnaryOp::RoundEven)),
            Float::Floor(it) => of!(one it, Unary(UnaryOp::Floor)),
            Float::Ceil(it) => of!(one it, Unary(UnaryOp::Ceil)),
            Float::Trunc(it) => of!(one it, Unary(UnaryOp::Trunc)),
            Float::Recip(it) => of!(one it, Recip),
            Float::IsNan(it) => of!(one it, IsNan),
            Float::IsInf(it) => of!(one it, IsInfinite),
            Float::IntoInt(it) => of!(one it, Same),
            Float::Matmul(it) => Meaning::Matmul([&it.lhs, &it.rhs], None),
            _ => Meaning::Other,
        },
        OperationIr::Int(int) => match int {
            Int::IntoFloat(it) => of!(one it, Same),
            Int::BitwiseNot(it) => of!(one it, Unary(UnaryOp::Not)),
            Int::BitwiseAnd(it) => of!(two it, Binary(BinaryOp::And)),
            Int::BitwiseAndScalar(it) => of!(scalar it, Binary(BinaryOp::And)),
            Int::BitwiseOr(it) => of!(two it, Binary(BinaryOp::Or)),
            Int::BitwiseOrScalar(it) => of!(scalar it, Binary(BinaryOp::Or)),
            Int::BitwiseXor(it) => of!(two it, Binary(BinaryOp::Xor)),
            Int::BitwiseXorScalar(it) => of!(scalar it, Binary(BinaryOp::Xor)),
            Int::BitwiseLeftShift(it) => of!(two it, Binary(BinaryOp::Shl)),
            Int::BitwiseLeftShiftScalar(it) => of!(scalar it, Binary(BinaryOp::Shl)),
            Int::BitwiseRightShift(it) => of!(two it, Binary(BinaryOp::Shr)),
            Int::BitwiseRightShiftScalar(it) => of!(scalar it, Binary(BinaryOp::Shr)),
            Int::Matmul(_) => Meaning::Other,
        },
        OperationIr::Bool(boolean) => match boolean {
            Bool::IntoFloat(it) | Bool::IntoInt(it) => of!(one it, Same),
            Bool::Not(it) => of!(one it, Unary(UnaryOp::Not)),
            Bool::And(it) => of!(two it, Binary(BinaryOp::And)),
            Bool::Or(it) => of!(two it, Binary(BinaryOp::Or)),
            Bool::Xor(it) => of!(two it, Binary(BinaryOp::Xor)),
        },
        OperationIr::Module(module) => {
            macro_rules! convolve {
                ($it:ident, $axes:literal) => {{
                    let options =
                        burn_backend::ops::ConvOptions::<$axes>::from($it.options.clone());
                    Meaning::Convolve(options.into(), [&$it.x, &$it.weight], $it.bias.as_ref())
                }};
            }
            match module {
                Module::Conv1d(it) => convolve!(it, 1),
                Module::Conv2d(it) => convolve!(it, 2),
                Module::Conv3d(it) => convolve!(it, 3),
                Module::Linear(it) => Meaning::Matmul([&it.x, &it.weight], it.bias.as_ref()),
                // `burn-fusion` leaves this epsilon as it is.
                Module::LayerNorm(it) => {
                    let (axis, parameters) = (
                        it.input.shape.len() - 1,
                        [Some(&it.gamma), it.beta.as_ref()],
                    );
                    Meaning::Normalise(Norm::Layer(it.epsilon.into()), &it.input, axis, parameters)
                }
                Module::BatchNorm(it) => Meaning::BatchNorm(
                    &it.x,
                    [&it.gamma, &it.beta, &it.mean, &it.variance],
                    value(it.epsilon),
                ),
                _ => Meaning::Other,
            }
        }
        OperationIr::Activation(activation) => match activation {
            Activation::Relu(it) => of!(one it, Relu),
            Activation::ReluBackward(it) => of!(two it, ReluGradient),
            Activation::Gelu(it) => of!(one it, Gelu),
            Activation::GeluBackward(it) => of!(two it, GeluGradient),
            Activation::Sigmoid(it) => of!(one it, Sigmoid),
            Activation::Softmax(it) => {
                Meaning::Normalise(Norm::Softmax, &it.input, it.axis, [None; 2])
            }
            Activation::LogSoftmax(it) => {
                Meaning::Normalise(Norm::LogSoftmax, &it.input, it.axis, [None; 2])
            }
            _ => Meaning::Other,
        },
        OperationIr::Init(_) => Meaning::View,
        OperationIr::Drop(_) => Meaning::Drop,
        _ => Meaning::Other,
    }
}
