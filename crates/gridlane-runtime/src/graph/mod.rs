//! Work that is recorded once and replayed with one call.

mod temporaries;
mod warm;

use std::fmt;
use std::sync::Arc;

pub(crate) use warm::compile_together;

use crate::backend::Waiting;
use crate::buffer::Hold;
use crate::device::Device;
use crate::device::recording::{self, Purpose};
use crate::server::{BATCH_COMMANDS, Script, Server, Spans, Step};
use crate::{Client, Error, Result};

/// The most commands that are replayed as one batch. This bounds the time under the server's lock.
const SCRIPT_STEPS: usize = 4096;

/// Launches, copies and writes that [`Client::record`] has captured, and what its closure returned.
///
/// It keeps its buffers alive, but not in place: they may be relocated and spilled between replays.
pub struct Graph<T = ()> {
    output: T,
    scripts: Vec<Arc<Script>>,
    holds: Vec<Arc<Hold>>,
    device: Arc<Device>,
}

impl<T> Graph<T> {
    /// What the closure returned: usually the buffers that each replay fills.
    pub fn output(&self) -> &T {
        &self.output
    }

    /// As [`output`](Self::output), for writing to such a buffer.
    pub fn output_mut(&mut self) -> &mut T {
        &mut self.output
    }
}

impl<T: fmt::Debug> fmt::Debug for Graph<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("device", &self.device.properties.id)
            .field("output", &self.output)
            .finish_non_exhaustive()
    }
}

impl Client {
    /// Captures what this thread queues on this device during `work`, and runs none of it.
    ///
    /// Kernels are compiled and arguments checked now. Grids, scalars and the data of writes are
    /// fixed now too, while the contents of buffers are whatever they are at each
    /// [`replay`](Self::replay). `work` may allocate, but it cannot read or wait.
    ///
    /// If `work` has other threads queue some of it, that part runs at once, and this gives an error.
    pub fn record<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Graph<T>> {
        let _span = tracing::debug_span!("record").entered();
        let device = self.device();
        let (output, mut recording) = recording::record(
            device,
            self.stream_id(),
            Purpose::Graph,
            &mut Vec::new(),
            work,
        );
        let output = output.inspect_err(|cause| {
            recording::refuse(device, recording::written(&recording.steps), cause);
        })?;
        let (steps, holds) = temporaries::settle(&mut recording);
        let cause = Error::Invalid(
            "this buffer is written by a graph that has not run; `replay` it first".into(),
        );
        recording::refuse(device, recording::written(&steps), &cause);
        if recording.takes_turns {
            // The temporaries that have moved in with others go first.
            drop(recording);
            let mut buffers = holds.iter().filter_map(|hold| hold.buffer());
            buffers.try_for_each(|buffer| self.place(buffer))?;
        }
        let scripts = steps.chunks(SCRIPT_STEPS);
        Ok(Graph {
            output,
            scripts: scripts.map(|it| Arc::new(Script::new(it.into()))).collect(),
            holds,
            device: Arc::clone(device),
        })
    }

    /// Queues all of a graph's work on this stream. It is ordered with other work, and fails, just
    /// as its commands would one by one.
    pub fn replay<T>(&self, graph: &Graph<T>) -> Result<()> {
        self.replay_scripts(&graph.device, &graph.scripts, &graph.holds)
    }

    fn replay_scripts(
        &self,
        owner: &Arc<Device>,
        scripts: &[Arc<Script>],
        holds: &[Arc<Hold>],
    ) -> Result<()> {
        let _span = tracing::trace_span!("replay").entered();
        let device = self.device();
        if !Arc::ptr_eq(owner, device) {
            return Err(Error::Invalid(format!(
                "this graph was recorded on another device (`{}`) than the client's (`{}`)",
                owner.properties.id, device.properties.id
            )));
        }
        if recording::is_recording() {
            let steps = scripts.iter().flat_map(|script| &script.steps);
            if recording::only_traces() {
                return recording::with(device, |it| it.codes.extend(steps.filter_map(Step::code)));
            }
            return recording::with(device, |outer| {
                outer.steps.extend(steps.cloned());
                outer.holds.extend_from_slice(holds);
            });
        }
        for (index, script) in scripts.iter().enumerate() {
            self.replay_script(script).inspect_err(|cause| {
                for later in &scripts[index + 1..] {
                    recording::refuse(device, recording::written(&later.steps), cause);
                }
            })?;
        }
        Ok(())
    }

    fn replay_script(&self, script: &Arc<Script>) -> Result<()> {
        let (device, stream) = (self.device(), self.stream_id());
        let submit = |server: &mut Server, spans: &mut Spans| {
            server.replay(stream, script, spans);
            server.backlog(stream.queue)
        };
        // In a browser a submission takes milliseconds, so a small graph shares one with other work.
        let is_worth_a_batch = device.may_wait() || script.steps.len() >= BATCH_COMMANDS;
        // One by one, each command can be timed, and needs room for its own buffers only.
        let whole = (is_worth_a_batch && !device.timeline.is_on())
            .then(|| device.with_resident(stream, &script.accesses, submit).ok());
        let Some(backlog) = whole.flatten() else {
            return self.run_steps(&script.steps);
        };
        if let Some(backlog) = backlog {
            // The work is queued either way, and a wait that matters will meet the error again.
            let _ = device.channel.wait(backlog, Waiting::Asleep);
        }
        Ok(())
    }
}
