//! The one server: it orders commands, batches them, and follows failures through the data.
//!
//! Everything here runs under the channel's lock, so nothing here waits, compiles or copies more
//! than a few bytes. A command is *recorded* in its queue's open batch, *submitted* with that batch,
//! and *settled* once the server has seen the batch's fence pass.
//!
//! Invariants:
//! 1. If two commands touch a byte and one of them writes it, the later one is on the same queue,
//!    or its queue waits for the earlier one's fence, or the earlier one has settled. The bytes of a
//!    freed buffer pass their unsettled uses on to the buffer that gets them next.
//! 2. A batch waits only for batches that were submitted before it.
//! 3. A batch settles after those that it waited for, so failures spread in the order of the data.

mod access;
mod buffers;
mod cause;
mod follow;
mod footprint;
mod hazards;
mod ledger;
mod queue;
mod script;
mod settle;
mod spoiled;
mod syncs;
mod thread;
mod timing;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use crate::maps::FxHashMap;
use smallvec::SmallVec;

pub(crate) use access::{Access, BufferId, Bytes, Effect, Receipt, Region, StreamId, Ticks};
use buffers::Record;
use cause::Cause;
pub(crate) use footprint::{Confined, Footprint};
pub(crate) use ledger::Ledger;
#[cfg(feature = "std")]
pub(crate) use queue::BATCH_COMMANDS;
use queue::{Note, Queue, Spares};
pub(crate) use script::{Action, Script, Step};
pub(crate) use syncs::{SyncId, Syncs};
pub(crate) use thread::Thread;
pub(crate) use timing::{Activity, Timed};

use crate::backend::{Backend, Batch, Brake, Fence, MAX_QUEUES, QueueId, Span, Waiting};
use crate::memory::Pool;

/// Where a command's accesses are, in their order.
pub(crate) type Spans = SmallVec<[Span; 16]>;

/// Gives the time since some moment, and never goes back.
pub(crate) type Now = fn() -> Duration;

/// A command, but for its entry in the batch.
pub(crate) struct Work<'a> {
    pub(crate) stream: StreamId,
    pub(crate) accesses: &'a [Access],
    /// Those of the accesses that touch only some of their bytes.
    pub(crate) confined: &'a [Confined],
    pub(crate) effect: Effect,
    /// About how long it takes; `u64::MAX` to start it at once.
    pub(crate) nanos: u64,
    /// Its receipt, and the bytes of host memory that the receipt holds.
    pub(crate) receipt: Option<(Arc<Receipt>, u64)>,
    /// The name of the kernel that it launches.
    pub(crate) kernel: Option<&'a Arc<str>>,
}

pub(crate) struct Server {
    backend: Arc<dyn Backend>,
    pub(crate) pool: Pool,
    queues: Vec<Queue>,
    submit_interval: Duration,
    clock: Option<Now>,
    /// Whether the timer will come for work that is due, and whether any was since it last came.
    armed: bool,
    held_back: bool,
    /// Set in a forked child that cannot use the back end. Nothing is submitted or settled then.
    is_cut_off: bool,
    settled: Ticks,
    spares: Spares,
    /// By slot.
    records: Vec<Record>,
    pub(crate) ledger: Arc<Ledger>,
    /// Dropped buffers with spoiled bytes, and the ticks after which no command can read them.
    orphans: FxHashMap<u64, Ticks>,
    /// Each open stream, with the failures that no `sync` has reported yet.
    streams: FxHashMap<u64, Syncs>,
    /// Each after the stream whose work it tries out.
    trial_streams: Vec<(StreamId, StreamId)>,
    next_stream: u64,
    /// Receipts of settled commands. Freeing their memory is slow, so the channel does it unlocked.
    pub(crate) trash: Vec<Arc<Receipt>>,
    /// Whether commands are timed, and those that have settled since the profiler last came.
    pub(crate) timing: bool,
    pub(crate) timed: Vec<Timed>,
}

impl Server {
    pub(crate) fn new(backend: Arc<dyn Backend>, pool: Pool, clock: Option<Now>) -> Self {
        let most = if backend.may_wait(Waiting::Asleep) {
            MAX_QUEUES
        } else {
            1
        };
        let queues = backend.properties().queues.clamp(1, most) as u8;
        Self {
            clock,
            submit_interval: backend.properties().submit_interval,
            armed: false,
            held_back: false,
            is_cut_off: false,
            backend,
            pool,
            queues: (0..queues).map(|id| Queue::new(QueueId(id))).collect(),
            settled: Ticks::default(),
            spares: Spares::default(),
            records: Vec::new(),
            ledger: Arc::default(),
            orphans: FxHashMap::default(),
            streams: FxHashMap::default(),
            trial_streams: Vec::new(),
            next_stream: 0,
            trash: Vec::new(),
            timing: false,
            timed: Vec::new(),
        }
    }

    fn queue_with_least<K: Ord>(&self, key: impl Fn(&Queue) -> K) -> QueueId {
        let least = (0..).zip(&self.queues).min_by_key(|(_, queue)| key(queue));
        QueueId(least.map_or(0, |(id, _)| id))
    }

    /// Opens a stream on the queue that the fewest streams use.
    pub(crate) fn open_stream(&mut self) -> StreamId {
        self.poll();
        let brake = self.backend.brake().filter(|_| !self.is_cut_off);
        let queue = self.queue_with_least(|queue| {
            let is_stalled = |brake: &dyn Brake| brake.is_stalled(queue.last_fence().queue);
            let is_stalled = queue.is_flying() && brake.is_some_and(is_stalled);
            (is_stalled, queue.streams, queue.load() > 0)
        });
        self.queues[queue.index()].streams += 1;
        self.pool.set_open(queue.0.into(), true);
        self.next_stream += 1;
        self.streams.insert(self.next_stream, Syncs::default());
        StreamId {
            serial: self.next_stream,
            queue,
        }
    }

    pub(crate) fn close_stream(&mut self, stream: StreamId) {
        self.flush(stream.queue);
        let queue = &mut self.queues[stream.queue.index()];
        queue.streams -= 1;
        self.pool.set_open(stream.queue.0.into(), queue.streams > 0);
        self.streams.remove(&stream.serial);
        self.trial_streams.retain(|it| it.1 != stream);
    }

    /// A stream for the server's own copies, on the queue where they will delay the least work.
    pub(crate) fn side_stream(&self) -> StreamId {
        StreamId {
            serial: 0,
            queue: self.queue_with_least(|queue| (queue.load(), queue.streams)),
        }
    }

    /// The syncs of a stream that is open.
    pub(crate) fn syncs(&mut self, stream: StreamId) -> &mut Syncs {
        self.streams.entry(stream.serial).or_default()
    }

    /// Fills `spans` with the places of `accesses`; false if one of them is moving or spilled.
    #[inline]
    pub(crate) fn locate(&mut self, accesses: &[Access], spans: &mut Spans) -> bool {
        spans.clear();
        for access in accesses {
            let Some(span) = self.span(access.region) else {
                return false;
            };
            spans.push(span);
        }
        true
    }

    #[inline]
    fn span(&mut self, Region { buffer, bytes }: Region) -> Option<Span> {
        let at = self.pool.locate(buffer.slot)?;
        Some(Span {
            page: at.page,
            offset: at.offset + bytes.start,
            bytes: bytes.len(),
        })
    }

    /// Records a command whose accesses were located under this same lock. `push` adds exactly one
    /// command to the batch.
    #[inline(always)]
    pub(crate) fn record(&mut self, work: Work<'_>, push: impl FnOnce(&mut Batch)) {
        let id = work.stream.queue;
        if self.timing {
            self.record_timed(work, push);
        } else {
            self.append(work, push);
        }
        self.flush_in_turn(id);
    }

    /// Records a timestamp of the user's, which a profiler has no reason to time.
    pub(crate) fn record_timestamp(&mut self, work: Work<'_>) {
        let id = work.stream.queue;
        self.append(work, Batch::push_timestamp);
        self.flush_in_turn(id);
    }

    #[inline]
    fn flush_in_turn(&mut self, id: QueueId) {
        if self.queues[id.index()].takes_turn(self.submit_interval, self.clock) {
            self.flush(id);
        }
    }

    #[inline(always)]
    fn append(&mut self, work: Work<'_>, push: impl FnOnce(&mut Batch)) {
        let id = work.stream.queue;
        self.note(work);
        push(&mut self.queues[id.index()].batch);
    }

    #[inline(always)]
    fn note(
        &mut self,
        Work {
            stream,
            accesses,
            confined,
            effect,
            nanos,
            receipt,
            kernel: _,
        }: Work<'_>,
    ) {
        self.order(stream.queue, accesses);
        let queue = &mut self.queues[stream.queue.index()];
        let (fence, index) = (queue.open_fence(), queue.batch.len());
        for access in accesses {
            queue.log.accesses.push(*access);
            let record = &mut self.records[access.region.buffer.slot.index()];
            if access.replaces && record.is_state() {
                queue.log.states.push(access.region.buffer.serial);
            }
            record
                .history
                .record(access.region.bytes, access.writes, fence, &self.settled);
            if access.writes
                && !matches!(effect, Effect::Observe | Effect::Forget | Effect::Restore)
            {
                record.mark_written();
            } else if let Some(cause) = record.refusal().filter(|_| access.reads) {
                queue.log.doomed.push((index, cause.clone()));
            }
        }
        let log = &mut queue.log;
        log.notes.push(Note {
            stream: stream.serial,
            effect,
            accesses_end: log.accesses.len(),
        });
        if !confined.is_empty() {
            log.confined.push((index, confined.into()));
        }
        log.restores |= effect == Effect::Restore;
        log.nanos = log.nanos.saturating_add(nanos);
        if let Some((receipt, bytes)) = receipt {
            log.receipts.push((index, receipt));
            log.held_bytes += bytes;
        }
    }

    /// Makes the next command of a queue wait for whatever conflicts with `accesses`.
    #[inline(always)]
    fn order(&mut self, id: QueueId, accesses: &[Access]) {
        let after = &self.queues[id.index()].after;
        let mut needed = None::<Ticks>;
        for access in accesses {
            let history = &self.records[access.region.buffer.slot.index()].history;
            for fence in history.conflicts(access.region.bytes, access.writes) {
                if fence.queue != id && !after.passed(fence) && !self.settled.passed(fence) {
                    needed.get_or_insert_default().raise(fence);
                }
            }
        }
        if let Some(needed) = needed {
            self.order_after(id, needed);
        }
    }

    fn order_after(&mut self, id: QueueId, needed: Ticks) {
        needed.fences().for_each(|fence| self.flush_through(fence));
        self.poll();
        for fence in needed.fences() {
            if !self.settled.passed(fence) {
                // What is already in the batch does not depend on the fence, and must not wait.
                self.flush(id);
                let queue = &mut self.queues[id.index()];
                queue.batch.add_after(fence);
                queue.after.raise(fence);
            }
        }
    }

    /// Submits a queue's open batch, and gives the fence after all of the queue's work.
    pub(crate) fn flush(&mut self, id: QueueId) -> Fence {
        if !self.queues[id.index()].batch.is_empty() && !self.is_cut_off {
            // Settling first frees a batch to reuse.
            self.poll();
            let flight = self.queues[id.index()].close(&mut self.spares, &self.ledger);
            let batch = Arc::clone(&flight.batch);
            self.ledger.submit(flight);
            // SAFETY: `close` gave the batch the next tick. The pool reuses or frees no range before
            // its uses have settled, receipts keep host memory until then, and `order` placed each
            // command after those that it conflicts with (invariant 1).
            unsafe { self.backend.submit(batch) };
        }
        self.queues[id.index()].last_fence()
    }

    /// Whether the caller must arm the timer, because work that is due has been held back.
    #[inline]
    pub(crate) fn needs_timer(&mut self, id: QueueId) -> bool {
        let due = self.queues[id.index()].is_due();
        self.held_back |= due;
        due && !core::mem::replace(&mut self.armed, true)
    }

    /// The timer's tick: submits what is due, and says whether to come again.
    pub(crate) fn flush_held_back(&mut self) -> bool {
        for id in (0..self.queues.len() as u8).map(QueueId) {
            if self.queues[id.index()].is_due() {
                self.flush(id);
            }
        }
        self.armed = core::mem::take(&mut self.held_back);
        self.armed
    }

    /// Makes sure that a fence will pass.
    pub(crate) fn flush_through(&mut self, fence: Fence) {
        if fence == self.queues[fence.queue.index()].open_fence() {
            self.flush(fence.queue);
        }
    }

    /// As [`flush`](Self::flush), on a device that has one queue.
    pub(crate) fn flush_only_queue(&mut self) -> Fence {
        self.flush(QueueId(0))
    }

    /// The fence of the last batch that has been submitted to a queue.
    pub(crate) fn last_submitted(&self, id: QueueId) -> Fence {
        let open = self.queues[id.index()].open_fence();
        Fence {
            tick: open.tick - 1,
            ..open
        }
    }

    /// Submits everything, and gives the fences after it.
    pub(crate) fn flush_all(&mut self) -> Ticks {
        (0..self.queues.len() as u8)
            .map(|id| self.flush(QueueId(id)))
            .collect()
    }

    /// A fence that the caller should wait for, unlocked, because the queue is too far behind.
    #[inline]
    pub(crate) fn backlog(&self, id: QueueId) -> Option<Fence> {
        self.queues[id.index()].backlog()
    }

    /// Cancels the launches of a stream that have not ended.
    pub(crate) fn cancel(&mut self, stream: StreamId, brake: &dyn Brake) {
        self.flush(stream.queue);
        self.ledger.cancel(stream, brake);
        let own = self.trial_streams.iter().filter(|it| it.0 == stream);
        for trials in own.map(|it| it.1).collect::<Vec<_>>() {
            self.cancel(trials, brake);
        }
    }

    /// Notes the stream on which a tuner tries out the work of `owner`, to be cancelled with it.
    pub(crate) fn add_trial_stream(&mut self, owner: StreamId, trials: StreamId) {
        self.trial_streams.push((owner, trials));
    }

    /// In a forked child, which has no timer.
    pub(crate) fn inherit(&mut self, has_back_end: bool) {
        (self.armed, self.is_cut_off) = (false, !has_back_end);
    }

    /// Leaks the host memory of unsettled commands, when the device cannot be waited for.
    pub(crate) fn abandon(&mut self) {
        self.ledger.abandon();
    }
}
