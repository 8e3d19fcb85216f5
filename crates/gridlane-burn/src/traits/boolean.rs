//! Operations on booleans.

use burn_backend::ops::BoolTensorOps;
use burn_backend::tensor::IndexingUpdateOp;
use burn_backend::{
    BoolDType, DType, ExecutionError, FloatDType, IntDType, Scalar, Shape, Slice, TensorData,
};
use gridlane::build::BinaryOp::{And, Or, Xor};
use gridlane::build::CompareOp::{Eq, Ne};
use gridlane::build::UnaryOp::Not;

use super::{basics, functions, reductions};
use crate::function::Function::{Binary, Compare, Same, Unary, Unless};
use crate::lines::Reduction;
use crate::{Device, Gridlane, Tensor};

impl BoolTensorOps<Self> for Gridlane {
    basics!(
        BoolDType;
        bool_from_data, bool_into_data, bool_to_device, bool_empty, bool_zeros, bool_ones,
        bool_reshape, bool_swap_dims, bool_permute, bool_flip, bool_expand, bool_unfold,
        bool_slice, bool_slice_assign, bool_gather, bool_select, bool_cat, bool_repeat_dim
    );

    functions! {
        bool_into_int() -> IntDType = Same;
        bool_into_float() -> FloatDType = Same;
        bool_mask_where(mask: Tensor, y: Tensor) = Unless;
        bool_mask_fill(mask: Tensor, y: Scalar) = Unless;
        bool_equal(y: Tensor) = Compare(Eq);
        bool_equal_elem(y: Scalar) = Compare(Eq);
        bool_not_equal(y: Tensor) = Compare(Ne);
        bool_not() = Unary(Not);
        bool_and(y: Tensor) = Binary(And);
        bool_or(y: Tensor) = Binary(Or);
        bool_xor(y: Tensor) = Binary(Xor);
    }

    reductions! {
        bool_any, bool_any_dim = Any;
        bool_all, bool_all_dim = All;
    }

    fn bool_scatter_or(axis: usize, x: Tensor, indices: Tensor, values: Tensor) -> Tensor {
        x.scatter(axis, indices, values, IndexingUpdateOp::Max)
    }

    fn bool_select_or(x: Tensor, axis: usize, indices: Tensor, values: Tensor) -> Tensor {
        x.select_assign(axis, indices, values, IndexingUpdateOp::Max)
    }

    fn bool_argwhere(x: Tensor, dtype: IntDType) -> impl Future<Output = Tensor> + Send + 'static {
        x.argwhere(dtype.into())
    }
}
