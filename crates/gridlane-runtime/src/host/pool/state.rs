//! Who is doing what, and who should be woken. Only decides: it never runs, waits or signals.

use std::collections::VecDeque;
use std::sync::Arc;

use super::relief::Relief;
use super::run::Job;
use super::{Cost, Hints, Point, WORTH_WAKING, Work};
use crate::host::sync::Ordering::Relaxed;

/// One thread signals at most this many; those signal more, so that a large pool wakes as a tree.
const SIGNALS_AT_ONCE: usize = 4;
/// Naps in a row with nothing to pick up, after which the watching worker sleeps for good.
const IDLE_NAPS: u32 = 16;

pub(super) struct Entry<W: Work> {
    pub(super) batch: Arc<W::Batch>,
    cost: Cost,
    after: Vec<Point>,
}

impl<W: Work> Entry<W> {
    pub(super) fn new(batch: Arc<W::Batch>, cost: Cost, after: Vec<Point>) -> Entry<W> {
        // Only the threshold matters, and the clamp keeps sums from overflowing.
        Entry {
            batch,
            cost: Cost {
                nanos: cost.nanos.min(WORTH_WAKING),
                ..cost
            },
            after,
        }
    }
}

/// A job, as the scheduler sees it.
pub(super) struct Offer<W: Work> {
    pub(super) job: Arc<Job<W>>,
    /// How many threads it can keep busy, by its estimate.
    pub(super) wanted: usize,
    /// Whether it is worth waking them.
    pub(super) urgent: bool,
    /// Whether it had items left when a thread last came or went.
    pub(super) has_items: bool,
}

pub(super) struct Queue<W: Work> {
    /// The first is the one that runs.
    pub(super) entries: VecDeque<Entry<W>>,
    pub(super) offer: Option<Offer<W>>,
    /// Threads that drive this queue or take part in its job.
    pub(super) members: usize,
    completed: u64,
    /// The summed cost of `entries`.
    backlog: u64,
    /// The number of the last turn that a thread took here.
    turn: u64,
    /// The least tick that a sleeping caller waits for.
    awaited: Option<u64>,
    pub(super) relief: Relief,
}

/// The right to run work.
pub(super) struct Seat<W: Work> {
    /// The number of seats for a relief thread, and more for a caller that only runs brief work.
    pub(super) index: usize,
    pub(super) scratch: Box<W::Scratch>,
}

pub(super) struct State<W: Work> {
    pub(super) queues: Box<[Queue<W>]>,
    /// The queues that have entries.
    active: Vec<usize>,
    /// `None` while taken.
    seats: Box<[Option<Box<W::Scratch>>]>,
    seated: usize,
    /// How often a seat has been taken, and how often it had been when the seats were last found stuck.
    pub(super) sittings: u64,
    pub(super) stuck_at: Option<u64>,
    /// Callers inside `wait` that are neither seated nor asleep.
    pub(super) callers: usize,
    /// Workers that are neither seated nor waiting for a signal. Each looks for work before it sleeps.
    pub(super) looking: usize,
    /// Workers that wait for a signal, the watching one included.
    pub(super) sleeping: usize,
    /// How many of those have been sent one.
    pub(super) signalled: usize,
    /// Whether one of those waits with a time limit, so that small work starts with no signal.
    pub(super) watching: bool,
    pub(super) naps_left: u32,
    /// Queues that sleeping callers wait for. While there are any, all work is urgent.
    waiters: usize,
    turns: u64,
    pub(super) closed: bool,
}

impl<W: Work> State<W> {
    pub(super) fn new(seats: usize, queues: usize) -> State<W> {
        let queue = |_| Queue {
            entries: VecDeque::new(),
            offer: None,
            members: 0,
            completed: 0,
            backlog: 0,
            turn: 0,
            awaited: None,
            relief: Relief::Unstarted,
        };
        State {
            queues: (0..queues).map(queue).collect(),
            active: Vec::with_capacity(queues),
            seats: (0..seats).map(|_| Some(Box::default())).collect(),
            seated: 0,
            sittings: 0,
            stuck_at: None,
            callers: 0,
            looking: 0,
            sleeping: 0,
            signalled: 0,
            watching: false,
            naps_left: 0,
            waiters: 0,
            turns: 0,
            closed: false,
        }
    }

    pub(super) fn push(&mut self, index: usize, entry: Entry<W>) -> u64 {
        let queue = &mut self.queues[index];
        if queue.entries.is_empty() {
            self.active.push(index);
        }
        queue.backlog += entry.cost.nanos;
        queue.entries.push_back(entry);
        queue.completed + queue.entries.len() as u64
    }

    /// Ends the first batch. Gives its tick, and whether a sleeping caller waits for it.
    pub(super) fn pop(&mut self, index: usize) -> (u64, bool) {
        let queue = &mut self.queues[index];
        queue.backlog -= queue
            .entries
            .pop_front()
            .map_or(0, |entry| entry.cost.nanos);
        queue.completed += 1;
        if queue.entries.is_empty() {
            self.active.retain(|&active| active != index);
        }
        let tick = queue.completed;
        let awaited = queue.awaited.take_if(|awaited| *awaited <= tick).is_some();
        self.waiters -= usize::from(awaited);
        (tick, awaited)
    }

    pub(super) fn enlist_caller(&mut self, point: Point) {
        let awaited = &mut self.queues[point.queue].awaited;
        self.waiters += usize::from(awaited.is_none());
        *awaited = Some(awaited.map_or(point.tick, |tick| tick.min(point.tick)));
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        for offer in self.queues.iter().filter_map(|queue| queue.offer.as_ref()) {
            offer.job.stop.store(true, Relaxed);
        }
    }

    /// Leaves only the work. Gives the queues that had threads, each with the batch that those were running.
    pub(super) fn forget_its_threads(&mut self) -> Vec<(usize, Arc<W::Batch>)> {
        let mut running = Vec::new();
        for (index, queue) in self.queues.iter_mut().enumerate() {
            (queue.awaited, queue.relief) = (None, Relief::Unstarted);
            if std::mem::take(&mut queue.members) > 0 {
                queue.offer = None;
                running.push((index, Arc::clone(&queue.entries[0].batch)));
            }
        }
        *self = State {
            queues: std::mem::take(&mut self.queues),
            active: std::mem::take(&mut self.active),
            turns: self.turns,
            ..State::new(self.seats.len(), 0)
        };
        running
    }

    pub(super) fn is_idle(&self) -> bool {
        self.active.is_empty()
    }

    /// True if any queue is starved, and seldom otherwise.
    pub(super) fn may_starve(&self) -> bool {
        self.active.len() > 1 && self.seated == self.seats.len() && !self.closed
    }

    pub(super) fn is_starved(&self, index: usize) -> bool {
        self.may_starve() && self.queues[index].members == 0 && self.is_open(index)
    }

    pub(super) fn is_running(&self) -> bool {
        self.queues.iter().any(|queue| queue.members > 0)
    }

    /// The queue whose batch the first batch of this one is waiting for.
    fn blocker(&self, index: usize) -> Option<usize> {
        let after = &self.queues[index].entries.front()?.after;
        after
            .iter()
            .find(|point| self.queues[point.queue].completed < point.tick)
            .map(|point| point.queue)
    }

    /// Whether one more thread would find something to do in this queue.
    fn is_open(&self, index: usize) -> bool {
        let queue = &self.queues[index];
        match &queue.offer {
            Some(offer) => {
                offer.has_items
                    && queue.members
                        < if offer.job.guessed {
                            offer.job.most
                        } else {
                            offer.wanted
                        }
            }
            None => {
                queue.members == 0 && !queue.entries.is_empty() && self.blocker(index).is_none()
            }
        }
    }

    /// For a worker: the open queue with the fewest threads, and of those the longest without a turn.
    pub(super) fn neediest(&self) -> Option<usize> {
        let open = self
            .active
            .iter()
            .copied()
            .filter(|&index| self.is_open(index));
        open.min_by_key(|&index| (self.queues[index].members, self.queues[index].turn))
    }

    /// For a caller: the open queue that holds up this one. Other work could keep it long past its own.
    pub(super) fn holding_up(&self, mut index: usize) -> Option<usize> {
        // A batch waits only for earlier ones, so this ends.
        while let Some(blocker) = self.blocker(index) {
            index = blocker;
        }
        self.is_open(index).then_some(index)
    }

    /// Whether the queue's next batch is sure to take less time than sleeping would.
    pub(super) fn is_brief(&self, index: usize) -> bool {
        let queue = &self.queues[index];
        queue.offer.is_none()
            && queue
                .entries
                .front()
                .is_some_and(|next| !next.cost.guessed && next.cost.nanos < WORTH_WAKING)
    }

    /// Seats that are neither taken nor likely to be taken by a caller.
    pub(super) fn room(&self) -> usize {
        self.seats.len().saturating_sub(self.seated + self.callers)
    }

    /// Whether a looking worker may spin. With no work in flight, one core is left to the program itself.
    pub(super) fn may_spin(&self) -> bool {
        self.looking + usize::from(self.active.is_empty() && self.callers == 0) <= self.room()
    }

    /// Whether a caller may spin, having found nothing to do.
    pub(super) fn caller_may_spin(&self) -> bool {
        self.seated + self.callers <= self.seats.len()
    }

    /// Takes seat `liked`, whose share of each job this thread's cache may hold, or else the last free one.
    pub(super) fn sit(&mut self, liked: usize) -> Option<Seat<W>> {
        let free = |&index: &usize| self.seats.get(index).is_some_and(Option::is_some);
        let index = Some(liked)
            .filter(free)
            .or_else(|| (0..self.seats.len()).rfind(free))?;
        self.seated += 1;
        self.sittings += 1;
        Some(Seat {
            index,
            scratch: self.seats[index].take()?,
        })
    }

    pub(super) fn stand(&mut self, seat: Seat<W>) {
        self.seats[seat.index] = Some(seat.scratch);
        self.seated -= 1;
    }

    pub(super) fn begin_turn(&mut self, index: usize) {
        self.turns += 1;
        self.queues[index].turn = self.turns;
        self.queues[index].members += 1;
    }

    /// Restores the invariant in the module's documentation, and returns how many workers must be signalled for it.
    pub(super) fn dispatch(&mut self, hints: &Hints) -> usize {
        let (mut any_open, mut wanted_now, mut job_news, mut queue_news) = (false, 0, false, false);
        for &index in self.active.iter().filter(|&&index| self.is_open(index)) {
            let queue = &self.queues[index];
            any_open = true;
            if let Some(offer) = &queue.offer {
                let missing = offer.wanted.saturating_sub(queue.members);
                job_news |= missing > 0;
                wanted_now += if offer.urgent || queue.members == 0 {
                    missing
                } else {
                    0
                };
            } else if queue.backlog >= WORTH_WAKING || self.waiters > 0 {
                queue_news = true;
                wanted_now += 1;
            }
        }
        let contested = self.active.len() > 1;
        if hints.contested.load(Relaxed) != contested {
            hints.contested.store(contested, Relaxed);
        }
        if !any_open || self.closed {
            return 0;
        }
        if self.looking + self.callers > 0 {
            for (_, hint) in [(job_news, &hints.jobs), (queue_news, &hints.queues)]
                .iter()
                .filter(|(news, _)| *news)
            {
                hint.store(hint.load(Relaxed).wrapping_add(1), Relaxed);
            }
        }
        if wanted_now == 0 {
            self.naps_left = IDLE_NAPS;
            wanted_now = usize::from(!self.watching);
        }
        let missing = wanted_now
            .min(self.room())
            .saturating_sub(self.looking + self.signalled);
        let signals = missing
            .min(self.sleeping - self.signalled)
            .min(SIGNALS_AT_ONCE);
        self.signalled += signals;
        signals
    }
}
