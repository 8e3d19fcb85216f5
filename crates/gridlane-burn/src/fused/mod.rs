//! The back end with fusion.
//!
//! It wraps `burn-fusion`'s, which alone would sort on the host and break activations and norms into
//! many steps. `burn-signal` also needs a `dtype` method that its tensors lack.

mod modules;
mod queue;
mod tensors;

use burn_backend::distributed::DistributedOps;
use burn_backend::ops::TransactionOps;
use burn_backend::{
    Backend, BackendTypes, DType, DTypeUsageSet, ExecutionError, GraphUnsupported, MemoryPoolUsage,
    Shape, TensorMetadata,
};
use burn_fusion::{Fusion, FusionTensor};
use burn_ir::{BackendIr, TensorHandle};

use crate::backend::handles;
use crate::fusion::Runtime;
use crate::{Device, Gridlane};

type Inner = Fusion<Gridlane>;

/// The back end with fusion. This is the one that a patched Burn program gets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fused;

/// A tensor of [`Fused`], of any kind. The work that gives it may not have been queued yet.
#[derive(Clone, Debug)]
pub struct FusedTensor(FusionTensor<Runtime>);

impl FusedTensor {
    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }
}

impl TensorMetadata for FusedTensor {
    type Device = Device;

    fn dtype(&self) -> DType {
        self.0.dtype
    }

    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn device(&self) -> Device {
        self.0.device()
    }

    fn can_mut(&self) -> bool {
        self.0.can_mut()
    }
}

impl BackendTypes for Fused {
    type Device = Device;
    type FloatTensorPrimitive = FusedTensor;
    type IntTensorPrimitive = FusedTensor;
    type BoolTensorPrimitive = FusedTensor;
    type QuantizedTensorPrimitive = FusedTensor;
    type GraphPrimitive = GraphUnsupported;
}

impl Backend for Fused {
    fn name(device: &Device) -> String {
        Gridlane::name(device)
    }

    fn seed(device: &Device, seed: u64) {
        Inner::seed(device, seed);
    }

    fn sync(device: &Device) -> Result<(), ExecutionError> {
        Inner::sync(device)
    }

    fn flush(device: &Device) -> Result<(), ExecutionError> {
        Inner::flush(device)
    }

    fn memory_cleanup(device: &Device) {
        // Tensors that have been dropped hold their memory until the queue gets to them.
        burn_fusion::get_client::<Gridlane>(device).sync(|| ());
        Gridlane::memory_cleanup(device);
    }

    fn memory_pool_usage(device: &Device) -> Option<MemoryPoolUsage> {
        Inner::memory_pool_usage(device)
    }

    fn dtype_usage(device: &Device, dtype: DType) -> DTypeUsageSet {
        Gridlane::dtype_usage(device, dtype)
    }

    fn device_count(type_id: u16) -> usize {
        Gridlane::device_count(type_id)
    }
}

impl TransactionOps<Self> for Fused {}

impl DistributedOps<Self> for Fused {}

impl BackendIr for Fused {
    handles!(FusedTensor);
}

/// Methods that are `burn-fusion`'s. Each line has parameters, what to pass on, and the methods that take those.
macro_rules! forward {
    ($($parameters:tt => $arguments:tt: $($name:ident)*;)*) => {$($(
        fn $name $parameters -> FusedTensor {
            FusedTensor(Inner::$name $arguments)
        }
    )*)*};
}
use forward;
