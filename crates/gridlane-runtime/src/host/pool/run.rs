//! What a seated thread does: drive a queue, or take part in its job.

use std::sync::Arc;

use super::split::Split;
use super::state::{Offer, Seat};
use super::{Cost, Locked, Shared, WORTH_SHARING, WORTH_WAKING, Work};
use crate::host::sync::Ordering::{Relaxed, Release};
use crate::host::sync::{AtomicBool, Stopwatch};

/// Runs aim to last between these times: long enough to hide their overhead, short enough to end together.
const SHORT_RUN: u64 = 1_000;
const LONG_RUN: u64 = 50_000;
/// However fast its first items were, a run takes at most this fraction of a seat's share, since the rest may be slow.
const RUNS_IN_A_SHARE: u64 = 16;
/// How long a thread stays with one job while other queues have work.
const TURN: u64 = 1_000_000;

/// A step that several threads may run.
pub(super) struct Job<W: Work> {
    step: W::Step,
    /// Its place in the batch.
    index: usize,
    split: Split,
    items: u64,
    nanos: u64,
    pub(super) guessed: bool,
    /// The most threads that it could use.
    pub(super) most: usize,
    pub(super) stop: AtomicBool,
}

pub(super) struct Turn {
    /// Whether the thread took part in a job that wanted several.
    pub(super) shared: bool,
    /// Whether it ended a batch that a sleeping caller waits for.
    pub(super) awaited: bool,
}

impl<W: Work> Shared<W> {
    /// Works on an open queue until its first batch ends, or until others are left to finish its job.
    pub(super) fn take_turn<'a>(
        &'a self,
        mut state: Locked<'a, W>,
        index: usize,
        seat: &mut Seat<W>,
    ) -> (Locked<'a, W>, Turn) {
        let mut turn = Turn {
            shared: false,
            awaited: false,
        };
        let batch = Arc::clone(&state.queues[index].entries[0].batch);
        state.begin_turn(index);
        loop {
            let mut finished = None;
            if let Some(offer) = &state.queues[index].offer {
                let (job, urgent) = (Arc::clone(&offer.job), offer.urgent);
                turn.shared |= offer.wanted > 1;
                self.unlock(state);
                self.take_runs(&batch, index, &job, urgent, seat);
                state = self.lock();
                let has_items = !job.split.is_empty() && !job.stop.load(Relaxed);
                let queue = &mut state.queues[index];
                if has_items || queue.members > 1 {
                    queue
                        .offer
                        .iter_mut()
                        .for_each(|offer| offer.has_items = has_items);
                    break;
                }
                queue.offer = None;
                finished = Some(job);
            }
            if state.closed {
                break;
            }
            self.unlock(state);
            let next = finished.map_or(0, |job| {
                self.work.end(&batch, &job.step);
                job.index + 1
            });
            let offer = self.drive(&batch, next, seat);
            state = self.lock();
            match offer {
                _ if state.closed => break,
                Some(offer) => state.queues[index].offer = Some(offer),
                None => {
                    // Whoever sees the tick may reuse the batch, so let go of it first.
                    drop(batch);
                    let tick;
                    (tick, turn.awaited) = state.pop(index);
                    self.completed[index].0.store(tick, Release);
                    break;
                }
            }
        }
        state.queues[index].members -= 1;
        if state.closed {
            self.quiet.notify_all();
        }
        (state, turn)
    }

    /// Wakes the callers that wait for what a turn did.
    pub(super) fn announce<'a>(
        &'a self,
        state: Locked<'a, W>,
        queue: usize,
        turn: &Turn,
    ) -> Locked<'a, W> {
        if !turn.awaited {
            return state;
        }
        self.unlock(state);
        self.landed[queue].notify_all();
        self.lock()
    }

    /// Runs small steps from `first` on, up to the end of the batch or the first step worth offering to others.
    fn drive(&self, batch: &W::Batch, first: usize, seat: &mut Seat<W>) -> Option<Offer<W>> {
        for index in first..self.work.steps(batch) {
            let (step, items, Cost { nanos, guessed }) = self.work.begin(batch, index);
            let stop = AtomicBool::new(false);
            if items > 1 && seat.index <= self.seats && (guessed || nanos >= 2 * WORTH_SHARING) {
                let most = items.min(self.seats.min(self.work.most_at_once(&step)) as u64);
                let job = Job {
                    step,
                    index,
                    split: Split::new(items, self.seats),
                    items,
                    nanos,
                    guessed,
                    most: most as usize,
                    stop,
                };
                let wanted = (nanos / WORTH_SHARING).clamp(1, most) as usize;
                return Some(Offer {
                    job: Arc::new(job),
                    wanted,
                    urgent: nanos >= WORTH_WAKING,
                    has_items: true,
                });
            }
            if items > 0 {
                self.work
                    .run(batch, &step, 0..items, &stop, &mut seat.scratch);
            }
            self.work.end(batch, &step);
        }
        None
    }

    /// Runs items of a job until none is left, or until it is another queue's turn.
    fn take_runs(
        &self,
        batch: &W::Batch,
        queue: usize,
        job: &Job<W>,
        mut urgent: bool,
        seat: &mut Seat<W>,
    ) {
        let items_in =
            |nanos: u64, items: u64, taken: u64| items.saturating_mul(nanos) / taken.max(1);
        let limit = (job.items / (self.seats as u64 * RUNS_IN_A_SHARE)).max(1);
        let mut shortest = if job.guessed {
            1
        } else {
            items_in(SHORT_RUN, job.items, job.nanos)
        };
        let mut longest = shortest.saturating_mul(4);
        let (watch, mut before) = (Stopwatch::start(), 0);
        while !job.stop.load(Relaxed)
            && let Some(run) = job.split.take(seat.index, |left| {
                (left / 4).min(longest).max(shortest).min(limit)
            })
        {
            let items = run.end - run.start;
            self.work
                .run(batch, &job.step, run, &job.stop, &mut seat.scratch);
            let now = watch.nanos();
            shortest =
                items_in(SHORT_RUN, items, now.saturating_sub(before)).min(items.saturating_mul(8));
            longest =
                items_in(LONG_RUN, items, now.saturating_sub(before)).min(items.saturating_mul(8));
            before = now;
            if now >= TURN && self.hints.0.contested.load(Relaxed) {
                return;
            }
            if !urgent && now >= WORTH_WAKING {
                // The estimate was too low.
                urgent = true;
                let mut state = self.lock();
                if let Some(offer) = &mut state.queues[queue].offer {
                    (offer.wanted, offer.urgent) = (job.most, true);
                }
                self.unlock(state);
            }
        }
    }
}
