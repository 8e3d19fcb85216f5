//! Operations on quantised tensors. Burn does the others on their floats.

use burn_backend::ops::QTensorOps;
use burn_backend::quantization::{QuantScheme, QuantizationParametersPrimitive};
use burn_backend::{ExecutionError, FloatDType, Shape, Slice, TensorData};

use crate::{Device, Gridlane, Tensor};

fn rearranged(x: Tensor, rearrange: impl FnOnce(Tensor) -> Tensor) -> Tensor {
    x.rearrange_quantised(rearrange, Gridlane::quantize_dynamic)
}

impl QTensorOps<Self> for Gridlane {
    fn q_from_data(data: TensorData, device: &Device) -> Tensor {
        Tensor::upload_quantised(data, *device)
    }

    fn q_into_data(x: Tensor) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send {
        x.download_quantised()
    }

    fn q_to_device(x: Tensor, device: &Device) -> Tensor {
        x.moved_to(*device)
    }

    fn quantize(
        x: Tensor,
        scheme: &QuantScheme,
        scales: QuantizationParametersPrimitive<Self>,
    ) -> Tensor {
        x.quantise(*scheme, scales.scales, scales.global)
    }

    fn dequantize(x: Tensor, dtype: FloatDType) -> Tensor {
        x.dequantise(dtype.into())
    }

    fn q_swap_dims(x: Tensor, first: usize, second: usize) -> Tensor {
        let mut axes: Vec<usize> = (0..x.shape.len()).collect();
        axes.swap(first, second);
        x.permute_quantised(&axes)
    }

    fn q_permute(x: Tensor, axes: &[usize]) -> Tensor {
        x.permute_quantised(axes)
    }

    fn q_reshape(x: Tensor, shape: Shape) -> Tensor {
        rearranged(x, |x| x.reshape(&shape))
    }

    fn q_flip(x: Tensor, axes: &[usize]) -> Tensor {
        rearranged(x, |x| x.flip(axes))
    }

    fn q_expand(x: Tensor, shape: Shape) -> Tensor {
        rearranged(x, |x| x.expand(&shape))
    }

    fn q_slice(x: Tensor, slices: &[Slice]) -> Tensor {
        rearranged(x, |x| x.slice(slices))
    }

    fn q_select(x: Tensor, axis: usize, indices: Tensor) -> Tensor {
        rearranged(x, |x| x.select(axis, indices))
    }

    fn q_gather(axis: usize, x: Tensor, indices: Tensor) -> Tensor {
        rearranged(x, |x| x.gather(axis, indices))
    }
}
