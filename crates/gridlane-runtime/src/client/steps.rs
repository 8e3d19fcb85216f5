//! Queues work that was recorded.

use std::sync::Arc;

use super::Client;
use crate::Result;
use crate::device::recording::{refuse, written};
use crate::server::{Action, Receipt, Step, Work};

impl Client {
    /// Queues steps one by one. The caller holds their buffers.
    pub(crate) fn run_steps(&self, steps: &[Step]) -> Result<()> {
        let device = self.device();
        for (index, step) in steps.iter().enumerate() {
            let (receipt, kernel) = match &step.action {
                Action::Launch { kernel, .. } => (None, Some(kernel)),
                Action::Write { data, .. } => {
                    let receipt = Receipt::new(Arc::clone(data));
                    (Some((receipt as _, data.len() as u64)), None)
                }
                _ => (None, None),
            };
            let work = Work {
                stream: self.stream_id(),
                accesses: &step.accesses,
                confined: step.confined(),
                effect: step.effect(),
                nanos: step.nanos,
                receipt,
                kernel,
            };
            // SAFETY: the server keeps the receipt, and so a write's data, until it has settled.
            let queued = device.enqueue(work, |batch, spans| unsafe { step.push(batch, spans) });
            queued.inspect_err(|cause| refuse(device, written(&steps[index..]), cause))?;
        }
        Ok(())
    }
}
