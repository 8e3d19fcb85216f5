//! Operations on floats, and activations.

use burn_backend::ops::{ActivationOps, FloatTensorOps, GridSampleOptions};
use burn_backend::tensor::IndexingUpdateOp;
use burn_backend::{
    BoolDType, DType, Distribution, ExecutionError, FloatDType, IntDType, Scalar, Shape, Slice,
    TensorData,
};
use gridlane::build::BinaryOp::{Add, Div, Mul, Sub};
use gridlane::build::CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
use gridlane::build::UnaryOp::{Abs, Ceil, Floor, Neg, RoundEven, Sqrt, Trunc};
use gridlane::build::{MathFn, MathFn2};

use super::{basics, functions, numeric, reductions, scans};
use crate::formula::Fold;
use crate::function::Function::*;
use crate::lines::Reduction;
use crate::norm::Norm;
use crate::{Device, Gridlane, Tensor};

impl FloatTensorOps<Self> for Gridlane {
    basics!(
        FloatDType;
        float_from_data, float_into_data, float_to_device, float_empty, float_zeros, float_ones,
        float_reshape, float_swap_dims, float_permute, float_flip, float_expand, float_unfold,
        float_slice, float_slice_assign, float_gather, float_select, float_cat, float_repeat_dim
    );

    numeric!(
        FloatDType;
        float_full, float_random, float_cast, float_matmul,
        float_scatter, float_select_assign, float_gather_nd, float_scatter_nd, float_sort, float_topk
    );

    functions! {
        float_add(y: Tensor) = Binary(Add);
        float_add_scalar(y: Scalar) = Binary(Add);
        float_sub(y: Tensor) = Binary(Sub);
        float_sub_scalar(y: Scalar) = Binary(Sub);
        float_mul(y: Tensor) = Binary(Mul);
        float_mul_scalar(y: Scalar) = Binary(Mul);
        float_div(y: Tensor) = Binary(Div);
        float_div_scalar(y: Scalar) = Binary(Div);
        float_remainder(y: Tensor) = Remainder;
        float_remainder_scalar(y: Scalar) = Remainder;
        float_equal(y: Tensor) -> BoolDType = Compare(Eq);
        float_equal_elem(y: Scalar) -> BoolDType = Compare(Eq);
        float_not_equal(y: Tensor) -> BoolDType = Compare(Ne);
        float_not_equal_elem(y: Scalar) -> BoolDType = Compare(Ne);
        float_greater(y: Tensor) -> BoolDType = Compare(Gt);
        float_greater_elem(y: Scalar) -> BoolDType = Compare(Gt);
        float_greater_equal(y: Tensor) -> BoolDType = Compare(Ge);
        float_greater_equal_elem(y: Scalar) -> BoolDType = Compare(Ge);
        float_lower(y: Tensor) -> BoolDType = Compare(Lt);
        float_lower_elem(y: Scalar) -> BoolDType = Compare(Lt);
        float_lower_equal(y: Tensor) -> BoolDType = Compare(Le);
        float_lower_equal_elem(y: Scalar) -> BoolDType = Compare(Le);
        float_mask_where(mask: Tensor, y: Tensor) = Unless;
        float_mask_fill(mask: Tensor, y: Scalar) = Unless;
        float_clamp(least: Scalar, most: Scalar) = Clamp;
        float_clamp_min(least: Scalar) = AtLeast;
        float_clamp_max(most: Scalar) = AtMost;
        float_neg() = Unary(Neg);
        float_abs() = Unary(Abs);
        float_sign() = Sign;
        float_powi(y: Tensor) = Power;
        float_into_int() -> IntDType = Same;
        float_recip() = Recip;
        float_is_nan() -> BoolDType = IsNan;
        float_is_inf() -> BoolDType = IsInfinite;
        float_powf(y: Tensor) = Power;
        float_powf_scalar_impl(y: Scalar) = Power;
        float_atan2(y: Tensor) = Math2(MathFn2::Atan2);
        float_hypot(y: Tensor) = Math2(MathFn2::Hypot);
        float_sqrt() = Unary(Sqrt);
        float_round() = Unary(RoundEven);
        float_floor() = Unary(Floor);
        float_ceil() = Unary(Ceil);
        float_trunc() = Unary(Trunc);
        float_exp() = Math(MathFn::Exp);
        float_log() = Math(MathFn::Ln);
        float_log1p() = Math(MathFn::Ln1p);
        float_erf() = Math(MathFn::Erf);
        float_sin() = Math(MathFn::Sin);
        float_cos() = Math(MathFn::Cos);
        float_tan() = Math(MathFn::Tan);
        float_sinh() = Math(MathFn::Sinh);
        float_cosh() = Math(MathFn::Cosh);
        float_tanh() = Math(MathFn::Tanh);
        float_asin() = Math(MathFn::Asin);
        float_acos() = Math(MathFn::Acos);
        float_atan() = Math(MathFn::Atan);
        float_asinh() = Math(MathFn::Asinh);
        float_acosh() = Math(MathFn::Acosh);
        float_atanh() = Math(MathFn::Atanh);
    }

    reductions! {
        float_sum, float_sum_dim = Sum;
        float_mean, float_mean_dim = Mean;
        float_prod, float_prod_dim = Product;
        float_min, float_min_dim = Min;
        float_max, float_max_dim = Max;
        float_max_abs, float_max_abs_dim = MaxAbs;
        float_any, float_any_dim -> BoolDType = Any;
        float_all, float_all_dim -> BoolDType = All;
    }

    scans! {
        float_cumsum = Sum;
        float_cumprod = Product;
        float_cummin = Min;
        float_cummax = Max;
    }

    fn float_argmax(x: Tensor, axis: usize, dtype: IntDType) -> Tensor {
        Reduction::ArgMax.apply(x, Some(axis), Some(dtype.into()))
    }

    fn float_argmin(x: Tensor, axis: usize, dtype: IntDType) -> Tensor {
        Reduction::ArgMin.apply(x, Some(axis), Some(dtype.into()))
    }

    fn float_sort_with_indices(
        x: Tensor,
        axis: usize,
        is_descending: bool,
        dtype: IntDType,
    ) -> (Tensor, Tensor) {
        let len = x.shape[axis];
        x.sorted(axis, is_descending, len, dtype.into())
    }

    fn float_argsort(x: Tensor, axis: usize, is_descending: bool, dtype: IntDType) -> Tensor {
        let len = x.shape[axis];
        x.argsort(axis, is_descending, len).cast(dtype.into())
    }

    fn float_topk_with_indices(
        x: Tensor,
        axis: usize,
        k: usize,
        dtype: IntDType,
    ) -> (Tensor, Tensor) {
        x.sorted(axis, true, k, dtype.into())
    }

    fn float_argtopk(x: Tensor, axis: usize, k: usize, dtype: IntDType) -> Tensor {
        x.argsort(axis, true, k).cast(dtype.into())
    }

    fn float_cross(a: Tensor, b: Tensor, axis: usize) -> Tensor {
        a.cross(b, axis)
    }

    fn float_grid_sample_2d(x: Tensor, grid: Tensor, options: GridSampleOptions) -> Tensor {
        crate::image::grid_sample(x, grid, options)
    }
}

impl ActivationOps<Self> for Gridlane {
    functions! {
        relu() = Relu;
        relu_backward(gradient: Tensor) = ReluGradient;
        leaky_relu(slope: Scalar) = LeakyRelu;
        prelu(slope: Tensor) = LeakyRelu;
        gelu() = Gelu;
        gelu_backward(gradient: Tensor) = GeluGradient;
        sigmoid() = Sigmoid;
    }

    fn softmax(x: Tensor, axis: usize) -> Tensor {
        Norm::Softmax.apply(x, axis, [None, None])
    }

    fn log_softmax(x: Tensor, axis: usize) -> Tensor {
        Norm::LogSoftmax.apply(x, axis, [None, None])
    }
}
