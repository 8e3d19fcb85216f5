//! The back end's types, and what it does with a whole device.

use burn_backend::distributed::DistributedOps;
use burn_backend::ops::TransactionOps;
use burn_backend::quantization::quantizable;
use burn_backend::{
    Backend, BackendTypes, DType, DTypeUsage, DTypeUsageSet, ExecutionError, GraphUnsupported,
    MemoryPoolUsage,
};
use burn_ir::{BackendIr, TensorHandle};
use gridlane::Error;
use gridlane_ops::Random;

use crate::data::to_burn;
use crate::{Device, Tensor};

/// The back end without fusion: each of Burn's operations is queued as it is called.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gridlane;

impl BackendTypes for Gridlane {
    type Device = Device;
    type FloatTensorPrimitive = Tensor;
    type IntTensorPrimitive = Tensor;
    type BoolTensorPrimitive = Tensor;
    type QuantizedTensorPrimitive = Tensor;
    type GraphPrimitive = GraphUnsupported;
}

fn has_f64(device: Device) -> bool {
    let probe = |open: std::sync::Arc<crate::device::Open>| {
        open.client.compile("f64", 1, |b| {
            let x = b.index(
                b.buffer_mut("x", &gridlane::build::Type::F64),
                b.constant(0usize),
            );
            b.store(x, b.unary(gridlane::build::UnaryOp::Sqrt, b.load(x)));
        })
    };
    !matches!(
        device.open().and_then(probe),
        Err(Error::Unsupported { .. })
    )
}

impl Backend for Gridlane {
    fn name(_device: &Device) -> String {
        "gridlane".into()
    }

    fn seed(device: &Device, seed: u64) {
        if let Ok(open) = device.open() {
            *open.random.lock() = Random::new(seed);
        }
    }

    fn sync(device: &Device) -> Result<(), ExecutionError> {
        let open = device.open().map_err(to_burn)?;
        open.client.sync().map_err(to_burn)?;
        let failure = open.failure.lock().take();
        failure.map_or(Ok(()), |error| Err(to_burn((*error).clone())))
    }

    fn flush(device: &Device) -> Result<(), ExecutionError> {
        device.open().map_err(to_burn)?.client.flush();
        Ok(())
    }

    fn memory_cleanup(device: &Device) {
        // A device that cannot do this has been lost, which its next read reports.
        let _ = device.open().and_then(|open| open.client.memory_cleanup());
    }

    fn memory_pool_usage(device: &Device) -> Option<MemoryPoolUsage> {
        let usage = device.open().ok()?.client.memory_usage();
        Some(MemoryPoolUsage {
            number_allocs: usage.live_buffers,
            bytes_in_use: usage.live_bytes,
            bytes_padding: usage.padding_bytes,
            bytes_reserved: usage.reserved_bytes,
        })
    }

    fn dtype_usage(device: &Device, dtype: DType) -> DTypeUsageSet {
        match dtype {
            DType::QFloat(scheme) if quantizable(&scheme) => DTypeUsage::Storage.into(),
            DType::QFloat(_) => DTypeUsageSet::empty(),
            DType::F64 if !has_f64(*device) => DTypeUsage::Storage.into(),
            _ => DTypeUsage::general(),
        }
    }

    fn device_count(_type_id: u16) -> usize {
        Device::count()
    }
}

impl TransactionOps<Self> for Gridlane {}

impl DistributedOps<Self> for Gridlane {}

/// The items of `BackendIr`, for a back end whose tensors are their own handles.
macro_rules! handles {
    ($tensor:ty) => {
        type Handle = $tensor;

        handles!($tensor: float_tensor float_tensor_handle, int_tensor int_tensor_handle);
        handles!($tensor: bool_tensor bool_tensor_handle, quantized_tensor quantized_tensor_handle);
    };
    ($tensor:ty: $($from:ident $to:ident),*) => {$(
        fn $from(handle: TensorHandle<$tensor>) -> $tensor {
            handle.handle
        }

        fn $to(tensor: $tensor) -> $tensor {
            tensor
        }
    )*};
}
pub(crate) use handles;

impl BackendIr for Gridlane {
    handles!(Tensor);
}
