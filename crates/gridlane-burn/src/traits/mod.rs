//! Burn's traits of operations. The three kinds of tensor share one type, so most methods share their bodies.

mod boolean;
mod float;
mod int;
mod modules;
mod quantised;

/// Methods that are one [`Function`](crate::function::Function) of a tensor and any further operands.
/// With `->`, a last parameter gives the result's type.
macro_rules! functions {
    ($($name:ident($($operand:ident: $type:ty),*) $(-> $dtype:ty)? = $function:expr;)*) => {$(
        fn $name(x: Tensor $(, $operand: $type)* $(, dtype: $dtype)?) -> Tensor {
            let to = None$(.or(Some(<$dtype as Into<DType>>::into(dtype))))?;
            $function.apply(x, [$($operand.into()),*], to)
        }
    )*};
}

/// For each [`Reduction`](crate::lines::Reduction), the methods over all elements and along an axis.
macro_rules! reductions {
    ($($all:ident, $along:ident $(-> $dtype:ty)? = $reduction:ident;)*) => {$(
        fn $all(x: Tensor $(, dtype: $dtype)?) -> Tensor {
            Reduction::$reduction.apply(x, None, None$(.or(Some(<$dtype as Into<DType>>::into(dtype))))?)
        }

        fn $along(x: Tensor, axis: usize $(, dtype: $dtype)?) -> Tensor {
            Reduction::$reduction.apply(x, Some(axis), None$(.or(Some(<$dtype as Into<DType>>::into(dtype))))?)
        }
    )*};
}

macro_rules! scans {
    ($($name:ident = $fold:ident;)*) => {$(
        fn $name(x: Tensor, axis: usize) -> Tensor {
            x.scan(axis, Fold::$fold)
        }
    )*};
}

/// The methods that every kind has, for making tensors and moving their elements.
macro_rules! basics {
    (
        $dtype:ty;
        $from_data:ident, $into_data:ident, $to_device:ident, $empty:ident, $zeros:ident, $ones:ident,
        $reshape:ident, $swap_dims:ident, $permute:ident, $flip:ident, $expand:ident, $unfold:ident,
        $slice:ident, $slice_assign:ident, $gather:ident, $select:ident, $cat:ident, $repeat_dim:ident
    ) => {
        fn $from_data(data: TensorData, device: &Device) -> Tensor {
            Tensor::upload(&data, *device)
        }

        fn $into_data(
            x: Tensor,
        ) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send {
            x.download()
        }

        fn $to_device(x: Tensor, device: &Device) -> Tensor {
            x.moved_to(*device)
        }

        // Burn's own code reads parts of such tensors that it has not written, and a pool's memory is not clean.
        fn $empty(shape: Shape, device: &Device, dtype: $dtype) -> Tensor {
            Self::$zeros(shape, device, dtype)
        }

        fn $zeros(shape: Shape, device: &Device, dtype: $dtype) -> Tensor {
            Tensor::full(*device, &shape, 0.into(), dtype.into())
        }

        fn $ones(shape: Shape, device: &Device, dtype: $dtype) -> Tensor {
            Tensor::full(*device, &shape, 1.into(), dtype.into())
        }

        fn $reshape(x: Tensor, shape: Shape) -> Tensor {
            x.reshape(&shape)
        }

        fn $swap_dims(x: Tensor, first: usize, second: usize) -> Tensor {
            x.swap_axes(first, second)
        }

        fn $permute(x: Tensor, axes: &[usize]) -> Tensor {
            x.permute(axes)
        }

        fn $flip(x: Tensor, axes: &[usize]) -> Tensor {
            x.flip(axes)
        }

        fn $expand(x: Tensor, shape: Shape) -> Tensor {
            x.expand(&shape)
        }

        fn $unfold(x: Tensor, axis: usize, size: usize, step: usize) -> Tensor {
            x.unfold(axis, size, step)
        }

        fn $slice(x: Tensor, slices: &[Slice]) -> Tensor {
            x.slice(slices)
        }

        fn $slice_assign(x: Tensor, slices: &[Slice], value: Tensor) -> Tensor {
            x.slice_assign(slices, value)
        }

        fn $gather(axis: usize, x: Tensor, indices: Tensor) -> Tensor {
            x.gather(axis, indices)
        }

        fn $select(x: Tensor, axis: usize, indices: Tensor) -> Tensor {
            x.select(axis, indices)
        }

        fn $cat(parts: Vec<Tensor>, axis: usize) -> Tensor {
            Tensor::concatenate(parts, axis)
        }

        fn $repeat_dim(x: Tensor, axis: usize, times: usize) -> Tensor {
            x.repeat(axis, times)
        }
    };
}

/// The methods that floats and integers both have, beyond arithmetic.
macro_rules! numeric {
    (
        $dtype:ty;
        $full:ident, $random:ident, $cast:ident, $matmul:ident,
        $scatter:ident, $select_assign:ident, $gather_nd:ident, $scatter_nd:ident, $sort:ident, $topk:ident
    ) => {
        fn $full(shape: Shape, value: Scalar, device: &Device, dtype: $dtype) -> Tensor {
            Tensor::full(*device, &shape, value, dtype.into())
        }

        fn $random(
            shape: Shape,
            distribution: Distribution,
            device: &Device,
            dtype: $dtype,
        ) -> Tensor {
            Tensor::random(*device, &shape, distribution, dtype.into())
        }

        fn $cast(x: Tensor, dtype: $dtype) -> Tensor {
            x.cast(dtype.into())
        }

        fn $matmul(a: Tensor, b: Tensor) -> Tensor {
            a.matmul(b)
        }

        fn $scatter(
            axis: usize,
            x: Tensor,
            indices: Tensor,
            values: Tensor,
            update: IndexingUpdateOp,
        ) -> Tensor {
            x.scatter(axis, indices, values, update)
        }

        fn $select_assign(
            x: Tensor,
            axis: usize,
            indices: Tensor,
            values: Tensor,
            update: IndexingUpdateOp,
        ) -> Tensor {
            x.select_assign(axis, indices, values, update)
        }

        fn $gather_nd(x: Tensor, indices: Tensor) -> Tensor {
            x.gather_nd(indices)
        }

        fn $scatter_nd(
            x: Tensor,
            indices: Tensor,
            values: Tensor,
            update: IndexingUpdateOp,
        ) -> Tensor {
            x.scatter_nd(indices, values, update)
        }

        fn $sort(x: Tensor, axis: usize, is_descending: bool) -> Tensor {
            let len = x.shape[axis];
            x.sorted(axis, is_descending, len, DType::U32).0
        }

        fn $topk(x: Tensor, axis: usize, k: usize) -> Tensor {
            x.sorted(axis, true, k, DType::U32).0
        }
    };
}

use {basics, functions, numeric, reductions, scans};
