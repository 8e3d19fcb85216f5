//! Burn's quantised tensors. Each value takes a byte, and the scales are `f32`s on the device.

use std::sync::Arc;

use burn_backend::quantization::{
    QuantScheme, QuantStore, QuantizedBytes, ScaleDtype, global_scale_dtype, params_shape,
};
use burn_backend::{DType, ExecutionError, Scalar, TensorData, TensorMetadata};
use gridlane::build::UnaryOp;

use crate::formula::{Term, map};
use crate::tensor::Axes;
use crate::{Device, Tensor};

/// What a quantised tensor's values are multiplied by.
#[derive(Clone)]
pub(crate) struct Scales {
    pub(crate) scheme: QuantScheme,
    /// One for each block, or one for all.
    blocks: Tensor,
    /// A scheme of two levels has this too.
    global: Option<Tensor>,
}

impl Scales {
    pub(crate) fn moved_to(&self, device: Device) -> Self {
        Self {
            scheme: self.scheme,
            blocks: self.blocks.clone().moved_to(device),
            global: self.global.clone().map(|global| global.moved_to(device)),
        }
    }

    /// A formula of each element of `x` and its whole scale.
    fn map(
        &self,
        x: Tensor,
        dtype: DType,
        write: impl for<'f> FnOnce([Term<'f>; 2]) -> Term<'f>,
    ) -> Tensor {
        let (shape, mut scales) = (x.shape.clone(), self.blocks.clone());
        if let Some(global) = self.global.clone() {
            scales = map([scales, global], DType::F32, |[own, global]| global * own);
        }
        let Some(block) = self.scheme.block_size() else {
            return map([x, scales.reshape(&[1])], dtype, write);
        };
        // Each axis becomes two: the blocks, and the elements of one.
        let sizes = block.to_dim_vec(shape.len());
        let split = |own: fn(usize) -> usize| -> Axes {
            let pair = |(&len, &size): (&usize, &u8)| [len / usize::from(size), own(size.into())];
            shape.iter().zip(&sizes).flat_map(pair).collect()
        };
        if shape
            .iter()
            .zip(&sizes)
            .any(|(&len, &size)| !len.is_multiple_of(size.into()))
        {
            let why = format!("the shape {shape:?} is not a whole number of blocks of {sizes:?}");
            return Tensor {
                dtype,
                ..x.refuse(&shape, why)
            };
        }
        let inputs = [
            x.reshape(&split(|size| size)),
            scales.reshape(&split(|_| 1)),
        ];
        map(inputs, dtype, write).reshape(&shape)
    }
}

/// The least positive scale that the type holds and that is no less than each of these.
fn storable(scales: Tensor, dtype: ScaleDtype) -> Tensor {
    let number = |value: f32| Scalar::Float(value.into());
    map([scales], DType::F32, |[scale]| {
        let mut scale = scale.cast(DType::F32);
        if dtype != ScaleDtype::F32 {
            let grid = dtype.f32_grid();
            let bits = scale.bitcast(DType::U32) + f64::from(grid.round_up_bias());
            let mut rounded = (bits & f64::from(grid.truncate_mask())).bitcast(DType::F32);
            if let Some(small) = grid.subnormals {
                let steps = (scale / f64::from(small.spacing)).unary(UnaryOp::Ceil);
                rounded = rounded.unless(
                    scale.below(f64::from(small.min_normal)),
                    steps * f64::from(small.spacing),
                );
            }
            let most = number(dtype.max_representable());
            scale = rounded
                .unless(scale.above(most), most)
                .unless(scale.is_nan(), 0.0);
        }
        let is_usable = scale.above(0.0) & scale.below(f64::INFINITY);
        scale.unless(!is_usable, number(dtype.round_up(f32::MIN_POSITIVE)))
    })
}

impl Tensor {
    fn with_scales(self, scheme: QuantScheme, blocks: Self, global: Option<Self>) -> Self {
        let scheme = scheme.with_store(QuantStore::Native);
        let blocks = blocks.reshape(&params_shape(&self.shape(), &scheme));
        let scales = Some(Arc::new(Scales {
            scheme,
            blocks,
            global,
        }));
        Self { scales, ..self }
    }

    fn split(mut self) -> (Self, Arc<Scales>) {
        let scales = self.scales.take();
        (self, scales.expect("Burn passes a quantised tensor"))
    }

    pub(crate) fn upload_quantised(data: TensorData, device: Device) -> Self {
        let (bytes, shape, DType::QFloat(scheme)) = data.into_parts() else {
            panic!("Burn passes quantised data");
        };
        let (values, scales) = QuantizedBytes {
            bytes,
            scheme,
            shape: shape.clone(),
        }
        .into_vec_i8();
        let floats = |floats: &[f32]| Self::upload(&TensorData::from(floats), device);
        let global = scales.global.map(|global| floats(&[global]));
        Self::upload(&TensorData::new(values, shape), device).with_scales(
            scheme,
            floats(&scales.block),
            global,
        )
    }

    pub(crate) async fn download_quantised(self) -> Result<TensorData, ExecutionError> {
        let (values, scales) = self.split();
        let global = match scales.global.clone() {
            Some(global) => global.download().await?.iter::<f32>().next(),
            None => None,
        };
        let blocks: Vec<f32> = scales.blocks.clone().download().await?.iter().collect();
        let (shape, values) = (
            values.shape(),
            values.download().await?.iter::<i8>().collect(),
        );
        Ok(TensorData::quantized(
            values,
            shape,
            scales.scheme,
            &blocks,
            global,
        ))
    }

    pub(crate) fn quantise(self, scheme: QuantScheme, blocks: Self, global: Option<Self>) -> Self {
        let global = global.zip(global_scale_dtype(&scheme));
        let scales = Scales {
            scheme,
            blocks: storable(blocks, scheme.scale_dtype()),
            global: global.map(|(global, dtype)| storable(global, dtype).reshape(&[1])),
        };
        let (least, most) = scheme.value.range();
        let values = scales.map(self, DType::I8, |[x, scale]| {
            let steps = (x.cast(DType::F32) * (scale.like(1.0) / scale)).unary(UnaryOp::Round);
            steps.at_least(f64::from(least)).at_most(f64::from(most))
        });
        values.with_scales(scheme, scales.blocks, scales.global)
    }

    pub(crate) fn dequantise(self, dtype: DType) -> Self {
        let (values, scales) = self.split();
        scales.map(values, dtype, |[value, scale]| scale * value)
    }

    /// Reorders its axes, and its blocks with them.
    pub(crate) fn permute_quantised(self, axes: &[usize]) -> Self {
        let (values, scales) = self.split();
        let Scales {
            mut scheme,
            mut blocks,
            global,
        } = (*scales).clone();
        if scheme.block_size().is_some() {
            scheme.permute_block_dims(axes.len(), axes);
            blocks = blocks.permute(axes);
        }
        values.permute(axes).with_scales(scheme, blocks, global)
    }

    /// Moves its elements. If it has blocks, they are quantised anew by `requantise`.
    pub(crate) fn rearrange_quantised(
        self,
        rearrange: impl FnOnce(Self) -> Self,
        requantise: fn(Self, &QuantScheme) -> Self,
    ) -> Self {
        let scheme = self.scheme();
        if scheme.block_size().is_some() {
            return requantise(rearrange(self.dequantise(DType::F32)), &scheme);
        }
        let (values, scales) = self.split();
        Self {
            scales: Some(scales),
            ..rearrange(values)
        }
    }
}
