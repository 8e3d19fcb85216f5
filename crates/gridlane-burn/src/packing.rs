//! Keeps a layer's weights as the CPU's product wants them, once they are used a second time.

use burn_backend::DType;
use gridlane::DeviceKind;
use gridlane_ops::Weights;
use parking_lot::Mutex;

use crate::Tensor;

/// Smaller weights are multiplied as they lie.
const FEWEST_ELEMENTS: usize = 1 << 15;
/// The copy is made only while less than one part in so many of the budget is in use.
const SPARE: u64 = 4;
/// A recurrent layer uses its weights many times in each direction.
const MOST_VIEWS: usize = 2;

/// A matrix's sizes, its strides, and the bytes from its start to the end of its memory.
type View = [usize; 5];

/// The views of some elements that have been a product's right side. All their views share this, and a tensor
/// that is written over them gets a new one.
#[derive(Default)]
pub(crate) struct Packing(Mutex<Vec<(View, Option<Weights>)>>);

impl Tensor {
    fn pack(&self, shape: [usize; 2]) -> Option<Weights> {
        let client = self.device.client().ok()?;
        if client.properties().kind != DeviceKind::Cpu {
            return None;
        }
        let usage = client.memory_usage();
        if usage.live_bytes >= usage.budget_bytes / SPARE {
            return None;
        }
        // Whatever fails here, the product reports.
        let rows = self.clone().reshape(&shape).swap_axes(0, 1);
        Weights::pack(&client, &rows.typed::<f32>().ok()?).ok()
    }

    /// Notes a use as a product's right side, and gives its packed form if it has earned one.
    pub(crate) fn packed(&self) -> Option<Weights> {
        let (&[k, n], &[down, across]) = (self.shape.last_chunk()?, self.strides.last_chunk()?);
        if self.dtype != DType::F32 || self.len() != k * n || k * n <= FEWEST_ELEMENTS {
            return None;
        }
        let (view, mut views) = (
            [k, n, down, across, self.buffer().ok()?.len()],
            self.packing.0.lock(),
        );
        if let Some((_, weights)) = views.iter_mut().find(|(own, _)| *own == view) {
            *weights = weights.take().or_else(|| self.pack([k, n]));
            return weights.clone();
        }
        if views.len() < MOST_VIEWS {
            views.push((view, None));
        }
        None
    }
}
