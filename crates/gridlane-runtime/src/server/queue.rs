//! The server's side of one queue: the batch being recorded, and those that the device has.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;
use core::ops::Range;
use core::time::Duration;

use super::follow::{Noted, Verdict};
use super::spoiled::Spoiled;
use super::{Access, Activity, Confined, Effect, Ledger, Now, Receipt, Script, Ticks};
use crate::Error;
use crate::backend::{Batch, Fence, QueueId};

/// A batch is submitted once it has this many commands,
pub(crate) const BATCH_COMMANDS: usize = 256;
/// or once it holds about this many nanoseconds of work: enough to be worth waking a device for.
const BATCH_NANOS: u64 = 50_000;
/// How many batches that are not full may follow each other closer than the device's interval.
const BURST: u32 = 8;

/// Callers are held back while a queue's unsettled batches weigh more than this,
const MAX_WEIGHT: usize = 16_384;
/// or hold more bytes of host data than this.
const MAX_HELD_BYTES: u64 = 256 << 20;
/// What a batch weighs on top of one for each command.
const BATCH_WEIGHT: usize = 15;

/// What the server must remember of a command until it settles.
#[derive(Clone, Copy)]
pub(super) struct Note {
    pub(super) stream: u64,
    pub(super) effect: Effect,
    /// Its accesses end here in [`Log::accesses`], and start where the last command's ended.
    pub(super) accesses_end: usize,
}

/// The server's notes on the commands of one batch, by their index.
#[derive(Default)]
pub(super) struct Log {
    pub(super) notes: Vec<Note>,
    pub(super) accesses: Vec<Access>,
    pub(super) confined: Vec<(usize, Box<[Confined]>)>,
    /// The buffers for which [`Access::replaces`] does not hold after all.
    pub(super) states: Vec<u64>,
    pub(super) receipts: Vec<(usize, Arc<Receipt>)>,
    /// Commands that were known to read bad data when they were recorded.
    pub(super) doomed: Vec<(usize, Error)>,
    /// Whether a command puts back a failure, which an earlier batch may have cleared.
    pub(super) restores: bool,
    pub(super) nanos: u64,
    pub(super) held_bytes: u64,
    /// Commands that stand between two timestamps.
    pub(super) timed: Vec<(usize, Activity)>,
    /// For a replay, which has no notes: its script, and its stream.
    pub(super) script: Option<(Arc<Script>, u64)>,
}

impl Log {
    /// Whether it may spoil bytes even if none are spoiled, and none of its commands fails.
    pub(super) fn brings_failures(&self) -> bool {
        self.restores || !self.doomed.is_empty()
    }

    pub(super) fn command(&self, index: usize) -> Noted<'_> {
        let doomed = at(&self.doomed, index);
        if let Some((script, stream)) = &self.script {
            let step = &script.steps[index];
            return Noted {
                stream: *stream,
                effect: step.effect(),
                accesses: &step.accesses,
                confined: step.confined(),
                states: &self.states,
                doomed,
            };
        }
        let start = (index.checked_sub(1)).map_or(0, |last| self.notes[last].accesses_end);
        let note = self.notes[index];
        Noted {
            stream: note.stream,
            effect: note.effect,
            accesses: &self.accesses[start..note.accesses_end],
            confined: at(&self.confined, index).map_or(&[], |it| it),
            states: &self.states,
            doomed,
        }
    }
}

/// The first entry for a command, in a list that is sorted by command.
pub(super) fn at<T>(entries: &[(usize, T)], index: usize) -> Option<&T> {
    let found = entries.get(entries.partition_point(|(at, _)| *at < index));
    found.filter(|(at, _)| *at == index).map(|(_, entry)| entry)
}

/// A submitted batch.
#[derive(Default)]
pub(super) struct Flight {
    pub(super) batch: Arc<Batch>,
    pub(super) log: Log,
}

impl Flight {
    /// Applies some of its commands to the spoiled bytes, and gives those whose results are bad.
    pub(super) fn follow(
        &self,
        commands: Range<usize>,
        spoiled: &mut Spoiled,
    ) -> Vec<(usize, Verdict)> {
        let failures = self.batch.failures(commands.clone());
        let follow = |index| {
            let verdict = self
                .log
                .command(index)
                .follow(at(&failures, index), spoiled);
            Some((index, verdict?))
        };
        commands.filter_map(follow).collect()
    }

    fn weight(&self) -> usize {
        self.batch.len() + BATCH_WEIGHT
    }

    fn spare_weight(&self) -> usize {
        self.log.notes.capacity() + BATCH_WEIGHT
    }
}

/// Settled flights, kept for their capacity so that a steady program allocates nothing.
#[derive(Default)]
pub(super) struct Spares {
    flights: Vec<Flight>,
    weight: usize,
}

impl Spares {
    pub(super) fn keep(&mut self, mut flight: Flight) {
        let Some(batch) = Arc::get_mut(&mut flight.batch) else {
            return;
        };
        batch.clear();
        let log = &mut flight.log;
        log.notes.clear();
        log.accesses.clear();
        log.confined.clear();
        log.states.clear();
        log.doomed.clear();
        log.script = None;
        (log.nanos, log.held_bytes, log.restores) = (0, 0, false);
        if self.weight <= 2 * MAX_WEIGHT {
            self.weight += flight.spare_weight();
            self.flights.push(flight);
        }
    }

    fn take(&mut self) -> Flight {
        let flight = self.flights.pop();
        self.weight -= flight.as_ref().map_or(0, Flight::spare_weight);
        flight.unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Queue {
    id: QueueId,
    pub(super) batch: Batch,
    pub(super) log: Log,
    /// The ticks of other queues that this queue's next command is already ordered after.
    pub(super) after: Ticks,
    /// How many streams use it.
    pub(super) streams: usize,
    /// When the batches so far would have been submitted, one in each interval.
    paced_until: Duration,
    held_back: bool,
    submitted: u64,
    /// How many of those have not settled.
    flying: u64,
    weight: usize,
    held_bytes: u64,
}

impl Queue {
    pub(super) fn new(id: QueueId) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }

    /// The fence that the batch being recorded will have.
    #[inline]
    pub(super) fn open_fence(&self) -> Fence {
        Fence {
            queue: self.id,
            tick: self.submitted + 1,
        }
    }

    /// The fence after every command recorded so far.
    pub(super) fn last_fence(&self) -> Fence {
        Fence {
            queue: self.id,
            tick: self.submitted + u64::from(!self.batch.is_empty()),
        }
    }

    /// Whether the open batch should start without being waited for.
    #[inline]
    pub(super) fn is_due(&self) -> bool {
        self.log.nanos >= BATCH_NANOS
    }

    /// Whether to submit the open batch now. A kernel with loops may be large, so it is due at once;
    /// but if such launches keep coming, batching them is far cheaper and delays them little. With no
    /// clock, they gather while the device is busy.
    #[inline]
    pub(super) fn takes_turn(&mut self, interval: Duration, clock: Option<Now>) -> bool {
        if self.batch.len() >= BATCH_COMMANDS {
            return true;
        }
        if !self.is_due() || interval.is_zero() {
            return self.is_due();
        }
        let Some(clock) = clock else {
            return !self.is_flying();
        };
        // Once work is held back the timer is coming for it, so the clock is read only now and then.
        if self.held_back && !self.batch.len().is_multiple_of(32) {
            return false;
        }
        let now = clock();
        let paced = self.paced_until.max(now);
        let within_burst = paced - now < interval.saturating_mul(BURST);
        if within_burst {
            self.paced_until = paced.saturating_add(interval);
        }
        self.held_back = !within_burst;
        within_burst
    }

    /// How much work is recorded or in flight.
    pub(super) fn load(&self) -> usize {
        self.weight + self.batch.len()
    }

    #[inline]
    pub(super) fn is_flying(&self) -> bool {
        self.flying > 0
    }

    /// Closes the open batch, which the caller then submits.
    pub(super) fn close(&mut self, spares: &mut Spares, ledger: &Arc<Ledger>) -> Flight {
        self.batch.close(self.open_fence(), ledger);
        self.submitted += 1;
        self.held_back = false;
        let mut flight = spares.take();
        let shell = Arc::get_mut(&mut flight.batch).expect("nothing else holds a spare batch");
        mem::swap(shell, &mut self.batch);
        mem::swap(&mut flight.log, &mut self.log);
        self.weight += flight.weight();
        self.held_bytes += flight.log.held_bytes;
        self.flying += 1;
        flight
    }

    /// Takes note that its oldest flight has settled.
    pub(super) fn land(&mut self, flight: &Flight) {
        self.flying -= 1;
        self.weight -= flight.weight();
        self.held_bytes -= flight.log.held_bytes;
    }

    /// A fence to wait for, if callers have run too far ahead of the device. It is halfway through
    /// the backlog, so that waits are rare, and it is never the newest batch's.
    #[inline]
    pub(super) fn backlog(&self) -> Option<Fence> {
        let over = self.weight > MAX_WEIGHT || self.held_bytes > MAX_HELD_BYTES;
        (over && self.flying > 1).then(|| Fence {
            queue: self.id,
            tick: self.submitted - self.flying.div_ceil(2),
        })
    }
}
