//! Operations on integers.

use std::ops::Range;

use burn_backend::ops::IntTensorOps;
use burn_backend::tensor::IndexingUpdateOp;
use burn_backend::{
    BoolDType, DType, Distribution, ExecutionError, FloatDType, IntDType, Scalar, Shape, Slice,
    TensorData,
};
use gridlane::build::BinaryOp::{Add, And, Div, Mul, Or, Shl, Shr, Sub, Xor};
use gridlane::build::CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
use gridlane::build::UnaryOp::{Abs, Neg, Not};

use super::{basics, functions, numeric, reductions, scans};
use crate::formula::Fold;
use crate::function::Function::*;
use crate::lines::Reduction;
use crate::tensor::PLACES;
use crate::{Device, Gridlane, Tensor};

impl IntTensorOps<Self> for Gridlane {
    basics!(
        IntDType;
        int_from_data, int_into_data, int_to_device, int_empty, int_zeros, int_ones,
        int_reshape, int_swap_dims, int_permute, int_flip, int_expand, int_unfold,
        int_slice, int_slice_assign, int_gather, int_select, int_cat, int_repeat_dim
    );

    numeric!(
        IntDType;
        int_full, int_random, int_cast, int_matmul,
        int_scatter, int_select_assign, int_gather_nd, int_scatter_nd, int_sort, int_topk
    );

    functions! {
        int_add(y: Tensor) = Binary(Add);
        int_add_scalar(y: Scalar) = Binary(Add);
        int_sub(y: Tensor) = Binary(Sub);
        int_sub_scalar(y: Scalar) = Binary(Sub);
        int_mul(y: Tensor) = Binary(Mul);
        int_mul_scalar(y: Scalar) = Binary(Mul);
        int_div(y: Tensor) = Binary(Div);
        int_div_scalar(y: Scalar) = Binary(Div);
        int_remainder(y: Tensor) = Remainder;
        int_remainder_scalar(y: Scalar) = Remainder;
        int_equal(y: Tensor) -> BoolDType = Compare(Eq);
        int_equal_elem(y: Scalar) -> BoolDType = Compare(Eq);
        int_not_equal(y: Tensor) -> BoolDType = Compare(Ne);
        int_not_equal_elem(y: Scalar) -> BoolDType = Compare(Ne);
        int_greater(y: Tensor) -> BoolDType = Compare(Gt);
        int_greater_elem(y: Scalar) -> BoolDType = Compare(Gt);
        int_greater_equal(y: Tensor) -> BoolDType = Compare(Ge);
        int_greater_equal_elem(y: Scalar) -> BoolDType = Compare(Ge);
        int_lower(y: Tensor) -> BoolDType = Compare(Lt);
        int_lower_elem(y: Scalar) -> BoolDType = Compare(Lt);
        int_lower_equal(y: Tensor) -> BoolDType = Compare(Le);
        int_lower_equal_elem(y: Scalar) -> BoolDType = Compare(Le);
        int_mask_where(mask: Tensor, y: Tensor) = Unless;
        int_mask_fill(mask: Tensor, y: Scalar) = Unless;
        int_clamp(least: Scalar, most: Scalar) = Clamp;
        int_clamp_min(least: Scalar) = AtLeast;
        int_clamp_max(most: Scalar) = AtMost;
        int_neg() = Unary(Neg);
        int_abs() = Unary(Abs);
        int_sign() = Sign;
        int_powi(y: Tensor) = Power;
        int_powi_scalar_impl(y: Scalar) = Power;
        int_into_float() -> FloatDType = Same;
        bitwise_not() = Unary(Not);
        bitwise_and(y: Tensor) = Binary(And);
        bitwise_and_scalar(y: Scalar) = Binary(And);
        bitwise_or(y: Tensor) = Binary(Or);
        bitwise_or_scalar(y: Scalar) = Binary(Or);
        bitwise_xor(y: Tensor) = Binary(Xor);
        bitwise_xor_scalar(y: Scalar) = Binary(Xor);
        bitwise_left_shift(y: Tensor) = Binary(Shl);
        bitwise_left_shift_scalar(y: Scalar) = Binary(Shl);
        bitwise_right_shift(y: Tensor) = Binary(Shr);
        bitwise_right_shift_scalar(y: Scalar) = Binary(Shr);
    }

    reductions! {
        int_sum, int_sum_dim = Sum;
        int_mean, int_mean_dim = Mean;
        int_prod, int_prod_dim = Product;
        int_min, int_min_dim = Min;
        int_max, int_max_dim = Max;
        int_max_abs, int_max_abs_dim = MaxAbs;
        int_any, int_any_dim -> BoolDType = Any;
        int_all, int_all_dim -> BoolDType = All;
    }

    scans! {
        int_cumsum = Sum;
        int_cumprod = Product;
        int_cummin = Min;
        int_cummax = Max;
    }

    fn int_argmax(x: Tensor, axis: usize) -> Tensor {
        Reduction::ArgMax.apply(x, Some(axis), Some(PLACES))
    }

    fn int_argmin(x: Tensor, axis: usize) -> Tensor {
        Reduction::ArgMin.apply(x, Some(axis), Some(PLACES))
    }

    fn int_sort_with_indices(x: Tensor, axis: usize, is_descending: bool) -> (Tensor, Tensor) {
        let len = x.shape[axis];
        x.sorted(axis, is_descending, len, PLACES)
    }

    fn int_argsort(x: Tensor, axis: usize, is_descending: bool) -> Tensor {
        let len = x.shape[axis];
        x.argsort(axis, is_descending, len).cast(PLACES)
    }

    fn int_topk_with_indices(x: Tensor, axis: usize, k: usize) -> (Tensor, Tensor) {
        x.sorted(axis, true, k, PLACES)
    }

    fn int_argtopk(x: Tensor, axis: usize, k: usize) -> Tensor {
        x.argsort(axis, true, k).cast(PLACES)
    }

    fn int_arange_step(range: Range<i64>, step: usize, device: &Device, dtype: IntDType) -> Tensor {
        Tensor::arange(
            *device,
            range.start,
            step as i64,
            range.step_by(step).size_hint().0,
            dtype.into(),
        )
    }
}
