//! Takes in finished batches, and spreads their failures to the bytes that depend on them.

use super::buffers::use_of;
use super::queue::{Flight, Queue};
use super::{Access, Bytes, Effect, Region, Server};
use crate::Error;
use crate::backend::{Fence, QueueId};

impl Server {
    /// Settles all that the device has finished. Never blocks.
    pub(crate) fn poll(&mut self) {
        for queue in (0..self.queues.len() as u8).map(QueueId) {
            if self.queues[queue.index()].is_flying() {
                self.settle(Fence {
                    queue,
                    tick: self.backend.completed(queue),
                });
            }
        }
    }

    pub(crate) fn is_settled(&self, fence: Fence) -> bool {
        self.settled.passed(fence)
    }

    /// The fence that will settle next on a queue.
    pub(crate) fn next_to_settle(&self, queue: QueueId) -> Fence {
        Fence {
            queue,
            tick: self.settled.of(queue) + 1,
        }
    }

    /// Settles the batches up to a fence that has passed.
    pub(crate) fn settle(&mut self, passed: Fence) {
        while let Some(mut flight) = self.queues[passed.queue.index()].land(passed.tick) {
            // These wait only for older batches, so the recursion meets each queue at most once.
            for &before in flight.batch.after() {
                self.settle(before);
            }
            self.follow_failures(&flight);
            if !flight.log.timed.is_empty() {
                self.take_times(&mut flight);
            }
            for (index, receipt) in flight.log.receipts.drain(..) {
                if let Some(time) = flight.batch.time(index) {
                    receipt.time.get_or_init(|| time);
                }
                self.trash.push(receipt);
            }
            self.settled.raise(flight.batch.fence());
            self.pool.advance(use_of(flight.batch.fence()));
            self.spares.keep(flight);
            if !self.orphans.is_empty() {
                self.sweep_orphans();
            }
        }
    }

    fn follow_failures(&mut self, Flight { batch, log }: &Flight) {
        let failures = batch.failures();
        if failures.is_empty() && log.doomed.is_empty() && self.spoiled.is_empty() {
            return;
        }
        for index in 0..batch.len() {
            let cause = self.follow(
                batch.fence().tick,
                log.command(index),
                at(&log.doomed, index),
                at(&failures, index),
            );
            if let Some((cause, receipt)) = cause.zip(at(&log.receipts, index)) {
                receipt.failure.get_or_init(|| cause);
            }
        }
    }

    /// Applies one command to the spoiled bytes, and gives the root cause if its result is bad.
    fn follow(
        &mut self,
        tick: u64,
        (stream, effect, accesses): (u64, Effect, &[Access]),
        doomed: Option<&Error>,
        failure: Option<&Error>,
    ) -> Option<Error> {
        let place = |region: Region| (region.buffer.serial, region.bytes);
        if let (Effect::Copy, [from, to], None) = (effect, accesses, doomed.or(failure)) {
            self.spoiled.copy(place(from.region), place(to.region));
            self.adopt_if_dropped(to.region);
            return None;
        }
        let mut inputs = accesses
            .iter()
            .filter(|access| access.reads)
            .map(|it| place(it.region));
        let inherited = doomed.or_else(|| inputs.find_map(|it| self.spoiled.cause(it.0, it.1)));
        let cause = inherited.or(failure).cloned();
        if effect == Effect::Observe {
            return cause;
        }
        // A failure on bad input is a symptom, and its cause has been reported already.
        if inherited.is_none()
            && let Some(failure) = failure
            && let Some(syncs) = self.streams.get_mut(&stream)
        {
            syncs.fail(tick, failure);
        }
        for Access { region, .. } in accesses.iter().filter(|access| access.writes) {
            if let Some(cause) = &cause {
                self.spoiled
                    .spoil(region.buffer.serial, region.bytes, cause.clone());
                self.adopt_if_dropped(*region);
            } else if effect == Effect::Overwrite {
                self.spoiled.clear(region.buffer.serial, region.bytes);
            }
        }
        cause
    }

    /// A dropped temporary must still pass its failure on to the commands that are queued behind.
    fn adopt_if_dropped(&mut self, Region { buffer, bytes }: Region) {
        if !self.is_live(buffer) && self.spoiled.cause(buffer.serial, bytes).is_some() {
            let queued = self.queues.iter().map(Queue::last_fence).collect();
            self.orphans.insert(buffer.serial, queued);
        }
    }

    pub(super) fn sweep_orphans(&mut self) {
        self.orphans.retain(|&serial, readers| {
            let in_use = readers.fences().any(|fence| !self.settled.passed(fence));
            if !in_use {
                self.spoiled.clear(serial, Bytes::ALL);
            }
            in_use
        });
    }
}

/// The first entry for a command, in a list that is sorted by command.
fn at<T>(entries: &[(usize, T)], index: usize) -> Option<&T> {
    let found = entries.get(entries.partition_point(|(at, _)| *at < index));
    found.filter(|(at, _)| *at == index).map(|(_, entry)| entry)
}
