//! What the server knows of each buffer, from its allocation to its release.

use alloc::boxed::Box;
use core::mem;
use core::sync::atomic::{AtomicU64, Ordering};

use super::hazards::History;
use super::{BufferId, Bytes, Region, Server, Step, Thread, Ticks, Work};
use crate::backend::{Fence, QueueId, Span};
use crate::memory::{Allocation, Use, Uses};
use crate::{Error, Result};

/// Shared by all devices, so that one device's buffer is never taken for another's.
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);

#[derive(Default)]
enum Contents {
    #[default]
    Unwritten,
    /// Nothing has written it, because the launch that should have was refused.
    Refused(Box<Error>),
    Written,
}

#[derive(Default)]
pub(super) struct Record {
    /// 0 while the slot is free.
    serial: u64,
    holders: usize,
    maker: Thread,
    contents: Contents,
    /// Whether the program had written it before the graph that allocated it first ran.
    is_state: Option<bool>,
    pub(super) history: History,
}

impl Record {
    /// Whether it carries a state from one replay to the next, which a replay then does not mend.
    pub(super) fn is_state(&mut self) -> bool {
        *(self.is_state).get_or_insert(matches!(self.contents, Contents::Written))
    }

    #[inline]
    pub(super) fn mark_written(&mut self) {
        if !matches!(self.contents, Contents::Written) {
            self.contents = Contents::Written;
        }
    }

    #[inline]
    pub(super) fn refusal(&self) -> Option<&Error> {
        match &self.contents {
            Contents::Refused(cause) => Some(cause),
            _ => None,
        }
    }
}

pub(super) fn use_of(fence: Fence) -> Use {
    Use {
        stream: fence.queue.0.into(),
        tick: fence.tick,
    }
}

impl Server {
    /// Takes charge of a new allocation, with one holder.
    pub(crate) fn adopt(
        &mut self,
        Allocation { slot, after, .. }: Allocation,
        maker: Thread,
    ) -> BufferId {
        if self.records.len() <= slot.index() {
            self.records.resize_with(slot.index() + 1, Record::default);
        }
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        let record = &mut self.records[slot.index()];
        *record = Record {
            serial,
            holders: 1,
            maker,
            ..Record::default()
        };
        for used in after {
            record.history.inherit(Fence {
                queue: QueueId(used.stream as u8),
                tick: used.tick,
            });
        }
        BufferId { slot, serial }
    }

    pub(super) fn is_live(&self, buffer: BufferId) -> bool {
        self.records
            .get(buffer.slot.index())
            .is_some_and(|record| record.serial == buffer.serial)
    }

    /// Adds a holder, if the buffer is still alive on this device.
    pub(crate) fn hold(&mut self, buffer: BufferId) -> bool {
        let live = self.is_live(buffer);
        if live {
            self.records[buffer.slot.index()].holders += 1;
        }
        live
    }

    /// Removes a holder. The last one frees the buffer, whose commands may still be queued.
    pub(crate) fn release(&mut self, buffer: BufferId) {
        let record = &mut self.records[buffer.slot.index()];
        record.holders -= 1;
        if record.holders > 0 {
            return;
        }
        let history = mem::take(record).history;
        let pending = self.unsettled(&history);
        self.pool
            .free(buffer.slot, &pending.fences().map(use_of).collect::<Uses>());
        if self.ledger.cause(buffer.serial, Bytes::ALL).is_some() {
            self.orphans.insert(buffer.serial, pending);
            self.sweep_orphans();
        }
    }

    #[inline]
    fn unsettled(&self, history: &History) -> Ticks {
        let fences = history.fences();
        fences.filter(|&it| !self.settled.passed(it)).collect()
    }

    /// Takes the memory from a buffer whose contents no later command needs, if it can.
    pub(crate) fn unplace(&mut self, buffer: BufferId) -> bool {
        // The history stays, since a later release must still know of commands on spoiled bytes.
        let pending = self.unsettled(&self.records[buffer.slot.index()].history);
        let pending: Uses = pending.fences().map(use_of).collect();
        self.pool.unplace(buffer.slot, &pending)
    }

    /// As [`unplace`](Self::unplace), unless something has written the buffer.
    pub(crate) fn unplace_unwritten(&mut self, buffer: BufferId) -> bool {
        !self.is_written(buffer) && self.unplace(buffer)
    }

    /// Gives a buffer that is still unplaced the memory of `donor`, which is new, and was located
    /// under this same lock.
    pub(crate) fn place(&mut self, buffer: BufferId, donor: BufferId) {
        if self.pool.bytes_unplaced(buffer.slot).is_some() {
            self.pool.place(buffer.slot, donor.slot);
            let inherited = mem::take(&mut self.records[donor.slot.index()].history);
            let history = &mut self.records[buffer.slot.index()].history;
            inherited.fences().for_each(|fence| history.inherit(fence));
        }
    }

    /// Notes that a launch that would have written `buffer` was refused. If nothing else has written
    /// it, reading it gives the cause instead of stale bytes.
    pub(crate) fn refuse(&mut self, buffer: BufferId, cause: &Error) {
        let record = &mut self.records[buffer.slot.index()];
        if !matches!(record.contents, Contents::Written) {
            record.contents = Contents::Refused(Box::new(cause.clone()));
        }
    }

    /// Records a command that spoils its one span, in place of work that has failed elsewhere.
    pub(crate) fn record_failure(&mut self, work: Work<'_>, span: Span, cause: Error) {
        let id = work.stream.queue;
        self.note(work);
        let queue = &mut self.queues[id.index()];
        queue.log.doomed.push((queue.batch.len(), cause));
        queue.batch.push_zero(span);
        self.flush(id);
    }

    /// Whether anything has been queued that writes a live buffer.
    pub(crate) fn is_written(&self, buffer: BufferId) -> bool {
        let contents = &self.records[buffer.slot.index()].contents;
        matches!(contents, Contents::Written)
    }

    /// If nothing has written a live buffer: why reading it is refused, if it is.
    pub(crate) fn unwritten(&self, buffer: BufferId) -> Option<Option<Error>> {
        let refusal = || self.records[buffer.slot.index()].refusal().cloned();
        (!self.is_written(buffer)).then(refusal)
    }

    /// Makes a buffer what [`unwritten`](Self::unwritten) found it to be, after a trial on it.
    pub(crate) fn set_unwritten(&mut self, buffer: BufferId, refusal: Option<Error>) {
        self.records[buffer.slot.index()].contents = Contents::Unwritten;
        refusal.inspect(|cause| self.refuse(buffer, cause));
    }

    /// The thread that allocated a buffer, if it is still alive.
    pub(crate) fn maker(&self, buffer: BufferId) -> Option<Thread> {
        (self.is_live(buffer)).then(|| self.records[buffer.slot.index()].maker)
    }

    /// Whether a live buffer has more than one holder.
    pub(crate) fn is_shared(&self, buffer: BufferId) -> bool {
        self.records[buffer.slot.index()].holders > 1
    }

    /// The unsettled commands that touch a region.
    fn users(&self, region: Region) -> Ticks {
        let history = &self.records[region.buffer.slot.index()].history;
        history
            .conflicts(region.bytes, true)
            .filter(|&fence| !self.settled.passed(fence))
            .collect()
    }

    /// The place of a region that the caller will overwrite itself, if no command is using it.
    pub(crate) fn claim_idle(&mut self, region: Region) -> Option<Span> {
        self.poll();
        if self.users(region) != Ticks::default() {
            return None;
        }
        let span = self.span(region)?;
        self.records[region.buffer.slot.index()].mark_written();
        self.ledger.clear(region.buffer.serial, region.bytes);
        Some(span)
    }

    /// Pins a buffer that was located under this same lock, and submits the work on a region of it.
    pub(crate) fn pin(&mut self, region: Region) -> Ticks {
        self.pool.pin(region.buffer.slot);
        let users = self.users(region);
        users.fences().for_each(|fence| self.flush_through(fence));
        users
    }

    /// Checks the bytes that a step, which has settled, could write.
    pub(crate) fn check_outputs(&mut self, step: &Step) -> Result<()> {
        let outputs = step.accesses.iter().enumerate().filter(|(_, it)| it.writes);
        for (at, access) in outputs {
            let Region { buffer, bytes } = access.region;
            if let Err(cause) = self.lend(access.region) {
                // A failure between a tensor's elements is none of the step's.
                let confined = step.confined().iter().find(|it| it.access == at);
                let mut runs = confined.ok_or(cause)?.runs(bytes);
                runs.try_for_each(|bytes| self.lend(Region { buffer, bytes }))?;
            }
        }
        Ok(())
    }

    /// Checks a pinned region whose work has settled, before it is handed to other code to use.
    pub(crate) fn lend(&mut self, region: Region) -> Result<()> {
        let record = &mut self.records[region.buffer.slot.index()];
        let spoiled = self.ledger.cause(region.buffer.serial, region.bytes);
        if let Some(cause) = (spoiled.map(|it| it.report())).or_else(|| record.refusal().cloned()) {
            return Err(cause);
        }
        record.mark_written();
        Ok(())
    }
}
