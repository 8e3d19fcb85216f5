//! Saying that some work writes all of an output, so that the output's old failures are gone.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::Client;
use crate::buffer::View;
use crate::device::recording;
use crate::server::{Action, Confined, Effect, Footprint, Step};
use crate::{Buffer, Result};

impl Client {
    /// Calls `work`, which queues launches that together write every element of `out`, and that read
    /// none before they have written it. `out` is then good if their inputs are, whatever failure
    /// had spoiled it. A plain launch clears no failure, since it may leave any element as it was.
    ///
    /// If `work` returns an error or panics, an old failure stays. The sanitizer reports a kernel that reads
    /// an element which `work` has left out.
    pub fn overwrite<T, R>(
        &self,
        out: &mut Buffer<T>,
        work: impl FnOnce(&mut Buffer<T>) -> Result<R>,
    ) -> Result<R> {
        let Some(region) = out.view.region_on(self.device())? else {
            return work(out);
        };
        let footprint = Footprint::new(region.bytes.start, region.bytes.len(), &[], &[]);
        let view = out.view.clone();
        self.replacing(&view, Arc::new(footprint), || work(out))
    }

    pub(crate) fn replacing<R>(
        &self,
        span: &View,
        footprint: Arc<Footprint>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let confined = Confined {
            access: 0,
            offset: 0,
            footprint,
        };
        let mark = |effect| {
            let step = Step {
                action: Action::Mark(effect, confined.clone()),
                accesses: span.region().iter().map(|it| it.written()).collect(),
                nanos: 0,
            };
            if recording::is_recording() {
                recording::add(self.device(), step, [span.hold()])
            } else {
                self.run_steps(&[step])
            }
        };
        mark(Effect::Forget)?;
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let restored = match outcome {
            Ok(Ok(_)) => Ok(()),
            _ => mark(Effect::Restore),
        };
        restored.and(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}
