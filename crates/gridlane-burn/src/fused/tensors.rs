//! Operations on each kind of tensor.

use std::ops::Range;

use burn_backend::ops::{
    BoolTensorOps, FloatTensorOps, GridSampleOptions, IntTensorOps, PadMode, QTensorOps,
};
use burn_backend::quantization::{QuantScheme, QuantizationParametersPrimitive};
use burn_backend::tensor::IndexingUpdateOp as Update;
use burn_backend::{
    BoolDType, DType, Distribution, ExecutionError, FloatDType, IntDType, Scalar, Shape, Slice,
    TensorData, TensorMetadata,
};
use burn_fusion::FusionTensor;
use burn_ir::{
    NumericOperationIr as Numeric, OperationIr, ReduceDimOpIr, ScalarOpIr, SortWithIndicesOpIr,
};

use super::queue::{queue, queue_like};
use super::{Fused, FusedTensor, FusedTensor as T, Inner, forward};
use crate::fusion::Runtime;
use crate::lines::assert_has_extreme;
use crate::tensor::PLACES;
use crate::{Device, Gridlane, Tensor};

macro_rules! read {
    ($name:ident) => {
        fn $name(x: T) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send {
            Inner::$name(x.0)
        }
    };
}

/// As [`forward`], for methods that give values and their places.
macro_rules! forward_pairs {
    ($($parameters:tt => $arguments:tt: $($name:ident)*;)*) => {$($(
        fn $name $parameters -> (T, T) {
            let (values, places) = Inner::$name $arguments;
            (T(values), T(places))
        }
    )*)*};
}

/// Checks on the caller's thread, where a panic shows the caller's stack.
fn with_extreme(x: T, axis: Option<usize>) -> FusionTensor<Runtime> {
    assert_has_extreme(&x.0.shape, axis);
    x.0
}

/// Burn's own way would wrap a bound that the integers' type cannot hold.
fn bounded(
    x: T,
    bound: Scalar,
    kind: fn(ScalarOpIr) -> Numeric,
    work: fn(Tensor, Scalar) -> Tensor,
) -> T {
    let (dtype, rhs) = (x.dtype(), bound.into());
    let describe =
        |[lhs]: [_; 1], out| OperationIr::NumericInt(dtype, kind(ScalarOpIr { lhs, rhs, out }));
    queue_like([x], describe, move |[x]| work(x, bound))
}

/// `burn-fusion` would give these the integers' own type, which may be too narrow.
fn extreme_place(
    x: T,
    axis: usize,
    kind: fn(ReduceDimOpIr) -> Numeric,
    work: fn(Tensor, usize) -> Tensor,
) -> T {
    let (mut shape, dtype) = (x.shape(), x.dtype());
    shape[axis] = 1;
    let [places] = queue(
        ([T(with_extreme(x, Some(axis)))], None),
        (shape, [PLACES]),
        |[input], _, [out]| {
            OperationIr::NumericInt(
                dtype,
                kind(ReduceDimOpIr {
                    input,
                    out,
                    axis,
                    accumulator_len: 1,
                }),
            )
        },
        move |[x], _| [work(x, axis)],
    );
    places
}

/// The sorted lines, and their elements' places in this type.
fn sorted(x: T, dim: usize, descending: bool, places: DType) -> (T, T) {
    let (shape, dtype) = (x.shape(), x.dtype());
    let kind = if dtype.is_float() {
        OperationIr::NumericFloat
    } else {
        OperationIr::NumericInt
    };
    let len = shape[dim];
    queue(
        ([x], None),
        (shape, [dtype, places]),
        |[input], _, [out, out_indices]| {
            kind(
                dtype,
                Numeric::SortWithIndices(SortWithIndicesOpIr {
                    input,
                    dim,
                    descending,
                    out,
                    out_indices,
                }),
            )
        },
        move |[x], _| x.sorted(dim, descending, len, places).into(),
    )
    .into()
}

impl FloatTensorOps<Self> for Fused {
    read!(float_into_data);

    forward! {
        (data: TensorData, device: &Device) => (data, device): float_from_data;
        (shape: Shape, device: &Device, dtype: FloatDType) => (shape, device, dtype):
            float_zeros float_ones float_empty;
        (shape: Shape, value: Scalar, device: &Device, dtype: FloatDType) => (shape, value, device, dtype):
            float_full;
        (shape: Shape, how: Distribution, device: &Device, dtype: FloatDType) => (shape, how, device, dtype):
            float_random;
        (x: T, device: &Device) => (x.0, device): float_to_device;
        (x: T, dtype: FloatDType) => (x.0, dtype): float_cast;
        (x: T, dtype: IntDType) => (x.0, dtype): float_into_int;
        (x: T, dtype: BoolDType) => (x.0, dtype): float_any float_all float_is_nan float_is_inf;
        (x: T) => (x.0):
            float_recip float_sqrt float_abs float_round float_floor float_ceil float_trunc float_exp float_log
            float_log1p float_erf float_sin float_cos float_tan float_sinh float_cosh float_tanh float_asin
            float_acos float_atan float_asinh float_acosh float_atanh float_sum float_prod float_mean;
        (x: T) => (with_extreme(x, None)): float_max float_min float_max_abs;
        (x: T, y: T) => (x.0, y.0):
            float_add float_sub float_mul float_div float_remainder float_powf float_hypot float_atan2
            float_matmul float_gather_nd;
        (x: T, y: Scalar) => (x.0, y):
            float_add_scalar float_sub_scalar float_mul_scalar float_div_scalar float_remainder_scalar
            float_powf_scalar_impl;
        (x: T, y: T, dtype: BoolDType) => (x.0, y.0, dtype):
            float_equal float_greater float_greater_equal float_lower float_lower_equal;
        (x: T, y: Scalar, dtype: BoolDType) => (x.0, y, dtype):
            float_equal_elem float_greater_elem float_greater_equal_elem float_lower_elem float_lower_equal_elem;
        (x: T, least: Scalar, most: Scalar) => (x.0, least, most): float_clamp;
        (x: T, mask: T, y: T) => (x.0, mask.0, y.0): float_mask_where;
        (x: T, mask: T, y: Scalar) => (x.0, mask.0, y): float_mask_fill;
        (x: T, axis: usize) => (x.0, axis):
            float_sum_dim float_prod_dim float_mean_dim float_cumsum float_cumprod float_cummin float_cummax;
        (x: T, axis: usize) => (with_extreme(x, Some(axis)), axis): float_max_dim float_min_dim float_max_abs_dim;
        (x: T, axis: usize, dtype: IntDType) => (with_extreme(x, Some(axis)), axis, dtype):
            float_argmax float_argmin;
        (x: T, axis: usize, dtype: BoolDType) => (x.0, axis, dtype): float_any_dim float_all_dim;
        (x: T, axis: usize, n: usize) => (x.0, axis, n): float_repeat_dim float_swap_dims float_topk;
        (x: T, axis: usize, k: usize, dtype: IntDType) => (x.0, axis, k, dtype): float_argtopk;
        (x: T, axis: usize, size: usize, step: usize) => (x.0, axis, size, step): float_unfold;
        (x: T, axes: &[usize]) => (x.0, axes): float_permute float_flip float_sum_dims;
        (x: T, shape: Shape) => (x.0, shape): float_reshape float_expand;
        (x: T, slices: &[Slice]) => (x.0, slices): float_slice;
        (x: T, slices: &[Slice], y: T) => (x.0, slices, y.0): float_slice_assign;
        (x: T, padding: &[(usize, usize)], mode: PadMode) => (x.0, padding, mode): float_pad;
        (parts: Vec<T>, axis: usize) => (parts.into_iter().map(|x| x.0).collect(), axis): float_cat;
        (axis: usize, x: T, at: T) => (axis, x.0, at.0): float_gather;
        (x: T, axis: usize, at: T) => (x.0, axis, at.0): float_select;
        (axis: usize, x: T, at: T, y: T, how: Update) => (axis, x.0, at.0, y.0, how): float_scatter;
        (x: T, axis: usize, at: T, y: T, how: Update) => (x.0, axis, at.0, y.0, how): float_select_assign;
        (x: T, at: T, y: T, how: Update) => (x.0, at.0, y.0, how): float_scatter_nd;
        (x: T, y: T, axis: usize) => (x.0, y.0, axis): float_cross;
        (x: T, grid: T, options: GridSampleOptions) => (x.0, grid.0, options): float_grid_sample_2d;
    }

    forward_pairs! {
        (x: T, axis: usize, dtype: IntDType) => (with_extreme(x, Some(axis)), axis, dtype):
            float_max_dim_with_indices float_min_dim_with_indices;
        (x: T, axis: usize, k: usize, dtype: IntDType) => (x.0, axis, k, dtype): float_topk_with_indices;
    }

    fn float_sort(x: T, axis: usize, is_descending: bool) -> T {
        sorted(x, axis, is_descending, DType::U32).0
    }

    fn float_argsort(x: T, axis: usize, is_descending: bool, dtype: IntDType) -> T {
        sorted(x, axis, is_descending, dtype.into()).1
    }

    fn float_sort_with_indices(x: T, axis: usize, is_descending: bool, dtype: IntDType) -> (T, T) {
        sorted(x, axis, is_descending, dtype.into())
    }
}

impl IntTensorOps<Self> for Fused {
    read!(int_into_data);

    forward! {
        (data: TensorData, device: &Device) => (data, device): int_from_data;
        (shape: Shape, device: &Device, dtype: IntDType) => (shape, device, dtype): int_zeros int_ones int_empty;
        (shape: Shape, value: Scalar, device: &Device, dtype: IntDType) => (shape, value, device, dtype): int_full;
        (shape: Shape, how: Distribution, device: &Device, dtype: IntDType) => (shape, how, device, dtype):
            int_random;
        (range: Range<i64>, step: usize, device: &Device, dtype: IntDType) => (range, step, device, dtype):
            int_arange_step;
        (x: T, device: &Device) => (x.0, device): int_to_device;
        (x: T, dtype: FloatDType) => (x.0, dtype): int_into_float;
        (x: T, dtype: IntDType) => (x.0, dtype): int_cast;
        (x: T, dtype: BoolDType) => (x.0, dtype): int_any int_all;
        (x: T) => (x.0): int_abs bitwise_not int_sum int_prod int_mean;
        (x: T) => (with_extreme(x, None)): int_max int_min int_max_abs;
        (x: T, y: T) => (x.0, y.0):
            int_add int_sub int_mul int_div int_remainder int_powi bitwise_and bitwise_or bitwise_xor
            bitwise_left_shift bitwise_right_shift int_matmul int_gather_nd;
        (x: T, y: Scalar) => (x.0, y):
            int_add_scalar int_sub_scalar int_mul_scalar int_div_scalar int_remainder_scalar int_powi_scalar_impl
            bitwise_and_scalar bitwise_or_scalar bitwise_xor_scalar bitwise_left_shift_scalar
            bitwise_right_shift_scalar;
        (x: T, y: T, dtype: BoolDType) => (x.0, y.0, dtype):
            int_equal int_greater int_greater_equal int_lower int_lower_equal;
        (x: T, y: Scalar, dtype: BoolDType) => (x.0, y, dtype):
            int_equal_elem int_greater_elem int_greater_equal_elem int_lower_elem int_lower_equal_elem;
        (x: T, least: Scalar, most: Scalar) => (x.0, least, most): int_clamp;
        (x: T, mask: T, y: T) => (x.0, mask.0, y.0): int_mask_where;
        (x: T, mask: T, y: Scalar) => (x.0, mask.0, y): int_mask_fill;
        (x: T, axis: usize) => (x.0, axis):
            int_sum_dim int_prod_dim int_mean_dim int_cumsum int_cumprod int_cummin int_cummax;
        (x: T, axis: usize) => (with_extreme(x, Some(axis)), axis):
            int_max_dim int_min_dim int_max_abs_dim;
        (x: T, axis: usize, dtype: BoolDType) => (x.0, axis, dtype): int_any_dim int_all_dim;
        (x: T, axis: usize, n: usize) => (x.0, axis, n): int_repeat_dim int_swap_dims int_topk;
        (x: T, axis: usize, size: usize, step: usize) => (x.0, axis, size, step): int_unfold;
        (x: T, axes: &[usize]) => (x.0, axes): int_permute int_flip;
        (x: T, shape: Shape) => (x.0, shape): int_reshape int_expand;
        (x: T, slices: &[Slice]) => (x.0, slices): int_slice;
        (x: T, slices: &[Slice], y: T) => (x.0, slices, y.0): int_slice_assign;
        (x: T, padding: &[(usize, usize)], mode: PadMode) => (x.0, padding, mode): int_pad;
        (parts: Vec<T>, axis: usize) => (parts.into_iter().map(|x| x.0).collect(), axis): int_cat;
        (axis: usize, x: T, at: T) => (axis, x.0, at.0): int_gather;
        (x: T, axis: usize, at: T) => (x.0, axis, at.0): int_select;
        (axis: usize, x: T, at: T, y: T, how: Update) => (axis, x.0, at.0, y.0, how): int_scatter;
        (x: T, axis: usize, at: T, y: T, how: Update) => (x.0, axis, at.0, y.0, how): int_select_assign;
        (x: T, at: T, y: T, how: Update) => (x.0, at.0, y.0, how): int_scatter_nd;
    }

    fn int_clamp_min(x: T, least: Scalar) -> T {
        bounded(x, least, Numeric::ClampMin, Gridlane::int_clamp_min)
    }

    fn int_clamp_max(x: T, most: Scalar) -> T {
        bounded(x, most, Numeric::ClampMax, Gridlane::int_clamp_max)
    }

    fn int_argmin(x: T, axis: usize) -> T {
        extreme_place(x, axis, Numeric::ArgMin, Gridlane::int_argmin)
    }

    fn int_argmax(x: T, axis: usize) -> T {
        extreme_place(x, axis, Numeric::ArgMax, Gridlane::int_argmax)
    }

    fn int_sort(x: T, axis: usize, is_descending: bool) -> T {
        sorted(x, axis, is_descending, DType::U32).0
    }

    fn int_argsort(x: T, axis: usize, is_descending: bool) -> T {
        Self::int_sort_with_indices(x, axis, is_descending).1
    }

    fn int_sort_with_indices(x: T, axis: usize, is_descending: bool) -> (T, T) {
        sorted(x, axis, is_descending, PLACES)
    }
}

impl BoolTensorOps<Self> for Fused {
    read!(bool_into_data);

    forward! {
        (data: TensorData, device: &Device) => (data, device): bool_from_data;
        (shape: Shape, device: &Device, dtype: BoolDType) => (shape, device, dtype): bool_zeros bool_ones bool_empty;
        (x: T, device: &Device) => (x.0, device): bool_to_device;
        (x: T, dtype: FloatDType) => (x.0, dtype): bool_into_float;
        (x: T, dtype: IntDType) => (x.0, dtype): bool_into_int;
        (x: T) => (x.0): bool_not bool_any bool_all;
        (x: T, y: T) => (x.0, y.0): bool_equal bool_and bool_or;
        (x: T, y: Scalar) => (x.0, y): bool_equal_elem;
        (x: T, mask: T, y: T) => (x.0, mask.0, y.0): bool_mask_where;
        (x: T, mask: T, y: Scalar) => (x.0, mask.0, y): bool_mask_fill;
        (x: T, axis: usize) => (x.0, axis): bool_any_dim bool_all_dim;
        (x: T, axis: usize, n: usize) => (x.0, axis, n): bool_repeat_dim bool_swap_dims;
        (x: T, axis: usize, size: usize, step: usize) => (x.0, axis, size, step): bool_unfold;
        (x: T, axes: &[usize]) => (x.0, axes): bool_permute bool_flip;
        (x: T, shape: Shape) => (x.0, shape): bool_reshape bool_expand;
        (x: T, slices: &[Slice]) => (x.0, slices): bool_slice;
        (x: T, slices: &[Slice], y: T) => (x.0, slices, y.0): bool_slice_assign;
        (parts: Vec<T>, axis: usize) => (parts.into_iter().map(|x| x.0).collect(), axis): bool_cat;
        (axis: usize, x: T, at: T) => (axis, x.0, at.0): bool_gather;
        (x: T, axis: usize, at: T) => (x.0, axis, at.0): bool_select;
        (axis: usize, x: T, at: T, y: T) => (axis, x.0, at.0, y.0): bool_scatter_or;
        (x: T, axis: usize, at: T, y: T) => (x.0, axis, at.0, y.0): bool_select_or;
    }

    fn bool_argwhere(x: T, dtype: IntDType) -> impl Future<Output = T> + Send + 'static {
        let found = x.resolved().argwhere(dtype.into());
        async move { found.await.fused() }
    }
}

impl QTensorOps<Self> for Fused {
    read!(q_into_data);

    forward! {
        (data: TensorData, device: &Device) => (data, device): q_from_data;
        (x: T, device: &Device) => (x.0, device): q_to_device;
        (x: T, dtype: FloatDType) => (x.0, dtype): dequantize;
        (x: T, shape: Shape) => (x.0, shape): q_reshape q_expand;
        (x: T, first: usize, second: usize) => (x.0, first, second): q_swap_dims;
        (x: T, axes: &[usize]) => (x.0, axes): q_permute q_flip;
        (x: T, slices: &[Slice]) => (x.0, slices): q_slice;
        (axis: usize, x: T, at: T) => (axis, x.0, at.0): q_gather;
        (x: T, axis: usize, at: T) => (x.0, axis, at.0): q_select;
    }

    fn quantize(x: T, scheme: &QuantScheme, given: QuantizationParametersPrimitive<Self>) -> T {
        let (scales, global) = (given.scales.0, given.global.map(|it| it.0));
        T(Inner::quantize(
            x.0,
            scheme,
            QuantizationParametersPrimitive { scales, global },
        ))
    }
}
