//! Takes in finished batches, and spreads their failures to the bytes that depend on them.

use alloc::vec::Vec;

use super::buffers::use_of;
use super::follow::Verdict;
use super::queue::{Flight, Queue, at};
use super::{Bytes, Effect, Region, Server};
use crate::backend::{Fence, QueueId};

impl Server {
    /// Settles all that the device has finished. Never blocks.
    pub(crate) fn poll(&mut self) {
        for queue in (0..self.queues.len() as u8).map(QueueId) {
            if self.queues[queue.index()].is_flying() && !self.is_cut_off {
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
        while !self.settled.passed(passed)
            && let Some((mut flight, verdicts)) = self.ledger.settle_next(passed)
        {
            self.queues[flight.batch.fence().queue.index()].land(&flight);
            if !verdicts.is_empty() || self.ledger.has_failures() {
                self.report(&flight, verdicts);
            }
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

    /// Tells the receipts and the streams of a batch's bad commands.
    #[cold]
    fn report(&mut self, Flight { batch, log }: &Flight, verdicts: Vec<(usize, Verdict)>) {
        for (index, Verdict { cause, is_root }) in verdicts {
            let command = log.command(index);
            if command.effect == Effect::Observe {
                if let Some(receipt) = at(&log.receipts, index) {
                    receipt.failure.get_or_init(|| cause.report());
                }
            } else if is_root && let Some(syncs) = self.streams.get_mut(&command.stream) {
                syncs.fail(batch.fence().tick, &cause);
            }
        }
        let accesses = (0..batch.len()).flat_map(|index| log.command(index).accesses);
        for access in accesses.filter(|it| it.writes) {
            self.adopt_if_dropped(access.region);
        }
    }

    /// A dropped temporary must still pass its failure on to the commands that are queued behind.
    fn adopt_if_dropped(&mut self, Region { buffer, bytes }: Region) {
        if !self.is_live(buffer) && self.ledger.cause(buffer.serial, bytes).is_some() {
            let queued = self.queues.iter().map(Queue::last_fence).collect();
            self.orphans.insert(buffer.serial, queued);
        }
    }

    pub(super) fn sweep_orphans(&mut self) {
        self.orphans.retain(|&serial, readers| {
            let in_use = readers.fences().any(|fence| !self.settled.passed(fence));
            if !in_use {
                self.ledger.clear(serial, Bytes::ALL);
            }
            in_use
        });
    }
}
