//! Keeps a layer's weights as the CPU's product wants them, once they are used a second time.

use burn_backend::DType;
use burn_fusion::stream::Context;
use burn_ir::{TensorId, TensorIr, TensorStatus};
use gridlane::DeviceKind;
use gridlane_ops::Weights;

use crate::Tensor;

/// Smaller weights are multiplied as they lie.
const FEWEST_ELEMENTS: usize = 1 << 15;
/// The copy is made only while less than one part in so many of the budget is in use.
const SPARE: u64 = 4;

/// It goes with a handle, and holds only for the tensor that has this id, whose elements never change.
#[derive(Clone)]
pub(crate) struct Packing {
    of: TensorId,
    weights: Option<Weights>,
}

fn pack(x: &Tensor) -> Option<Weights> {
    let client = x.device.client().ok()?;
    let usage = client.memory_usage();
    let has_room = usage.live_bytes < usage.budget_bytes / SPARE;
    let is_worthwhile = has_room && client.properties().kind == DeviceKind::Cpu;
    // Whatever fails here, the product reports.
    is_worthwhile
        .then(|| Weights::pack(&client, &x.clone().swap_axes(0, 1).typed::<f32>().ok()?).ok())?
}

/// The packed form of a product's right side, if it has earned one.
pub(super) fn packed(context: &mut Context<Tensor>, right: &TensorIr) -> Option<Weights> {
    let of = context.tensors[&right.id].id;
    let mut x = context.handles.get_handle(&of, &TensorStatus::ReadOnly);
    if x.dtype != DType::F32 || x.shape.len() != 2 || x.len() <= FEWEST_ELEMENTS {
        return None;
    }
    let earlier = x.packing.take().filter(|packing| packing.of == of);
    let weights = earlier.and_then(|packing| packing.weights.clone().or_else(|| pack(&x)));
    x.packing = Some(
        Packing {
            of,
            weights: weights.clone(),
        }
        .into(),
    );
    context.handles.register_handle(of, x);
    weights
}
