//! Fusion: `burn-fusion` queues a program's operations, and here runs of them become one formula.

mod execute;
mod fuser;
mod meaning;
mod part;

use burn_backend::DType;
use burn_fusion::{FusionBackend, FusionRuntime, OperationFuser};

use crate::{Device, Gridlane, Tensor};
use fuser::Group;

/// What `burn-fusion` needs to know of [`Gridlane`].
#[derive(Debug)]
pub struct Runtime;

impl FusionRuntime for Runtime {
    type OptimizationState = Group;
    type Optimization = Group;
    type FusionHandle = Tensor;
    type FusionDevice = Device;

    fn fusers(device: Device) -> Vec<Box<dyn OperationFuser<Group>>> {
        vec![Box::new(fuser::Fuser::new(device))]
    }
}

impl FusionBackend for Gridlane {
    type FusionRuntime = Runtime;
    type FullPrecisionBackend = Self;

    fn cast_float(x: Tensor, dtype: DType) -> Tensor {
        x.cast(dtype)
    }
}
