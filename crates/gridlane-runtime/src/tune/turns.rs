//! Lets a recording's temporaries take turns in memory, when they do not all fit at once.
//!
//! A recording keeps each buffer that its steps use, even those that the closure has dropped. Until
//! the steps run, a new buffer holds nothing, so it can do without its memory. Once a recording has
//! had to take some back, each of its buffers gets memory at its first step, and a dropped one gives
//! it up after its last. That is what the closure would have needed if it had not been recorded.

use rustc_hash::FxHashMap;

use crate::device::recording::{self, Recording};
use crate::server::{BufferId, Step};
use crate::{Client, Result};

impl Recording {
    /// Queues the steps or, inside another recording, hands them to that.
    pub(super) fn run(&mut self, client: &Client) -> Result<()> {
        if recording::is_recording() {
            return recording::with(&self.device, |outer| {
                outer.steps.append(&mut self.steps);
                outer.holds.append(&mut self.holds);
                outer.allocated.append(&mut self.allocated);
                outer.takes_turns |= self.takes_turns;
            });
        }
        self.queue(client)
    }

    /// Checks that the steps will find their memory, so that none runs unless all can. An outer
    /// recording does that for those inside it.
    pub(super) fn rehearse(&self, client: &Client) -> Result<()> {
        if !self.takes_turns || recording::is_recording() {
            return Ok(());
        }
        let outcome = self.take_turns(client, |_| Ok(()));
        self.unplace_unwritten();
        outcome
    }

    /// Queues the steps.
    pub(super) fn queue(&self, client: &Client) -> Result<()> {
        if !self.takes_turns {
            return client.run_steps(&self.steps);
        }
        self.take_turns(client, |step| client.run_steps(step))
            .inspect_err(|cause| {
                recording::refuse(&self.device, recording::written(&self.steps), cause);
            })
    }

    fn unplace_unwritten(&self) {
        for (buffer, _) in self.own() {
            (self.device).call_and_collect(|server| server.unplace_unwritten(buffer));
        }
    }

    fn take_turns(
        &self,
        client: &Client,
        mut run: impl FnMut(&[Step]) -> Result<()>,
    ) -> Result<()> {
        self.unplace_unwritten();
        let (device, own) = (&self.device, self.own());
        // One that was created with data has kept its memory, and keeps it.
        let is_unplaced = |buffer: BufferId| device.bytes_unplaced(buffer).is_some();
        let mut last_steps: FxHashMap<_, _> = (own.iter())
            .filter(|&&(buffer, dropped)| dropped && is_unplaced(buffer))
            .map(|(buffer, _)| (buffer.serial, 0))
            .collect();
        for (index, step) in self.steps.iter().enumerate() {
            for buffer in buffers(step) {
                (last_steps.entry(buffer.serial)).and_modify(|last| *last = index);
            }
        }
        for (index, step) in self.steps.iter().enumerate() {
            buffers(step).try_for_each(|buffer| client.place(buffer))?;
            run(std::slice::from_ref(step))?;
            for buffer in buffers(step).filter(|it| last_steps.get(&it.serial) == Some(&index)) {
                device.call_and_collect(|server| server.unplace(buffer));
            }
        }
        let mut kept = own.into_iter().filter(|&(_, dropped)| !dropped);
        kept.try_for_each(|(buffer, _)| client.place(buffer))
    }
}

fn buffers(step: &Step) -> impl Iterator<Item = BufferId> {
    step.accesses.iter().map(|access| access.region.buffer)
}
