//! The two kinds of thread that look for work: workers, and callers that wait.

use super::state::Seat;
use super::{Locked, Point, Shared, Work};
use crate::host::sync::{Ordering::Relaxed, Stopwatch, nap};

/// How long a thread spins before it sleeps: a few times what sleeping and waking would cost.
const SPIN: u64 = 200_000;
/// How long a spinning worker leaves a new batch to its submitter, who is likely about to wait for it. Were the worker
/// to open the job first, it would wake another worker for the seat that the submitter is coming to take.
const GRACE: u64 = 1_500;
/// The longest that small work waits for a worker when nobody waits for it.
const NAP: u64 = 250_000;

impl<W: Work> Shared<W> {
    /// The life of a worker.
    pub(super) fn serve(&self) {
        let hints = &self.hints.0;
        let mut liked = usize::MAX;
        // Set while more large work is likely to follow.
        let mut eager: Option<Stopwatch> = None;
        let mut state = self.lock();
        state.looking += 1;
        while !state.closed {
            if state.room() > 0
                && let Some(queue) = state.neediest()
                && let Some(mut seat) = state.sit(liked)
            {
                // Seat 0 is the one that callers like.
                liked = if seat.index == 0 {
                    usize::MAX
                } else {
                    seat.index
                };
                state.looking -= 1;
                let turn;
                (state, turn) = self.take_turn(state, queue, &mut seat);
                state.stand(seat);
                state.looking += 1;
                if turn.shared {
                    eager = Some(Stopwatch::start());
                }
                state = self.announce(state, queue, &turn);
            } else if let Some(since) = eager.filter(|_| state.may_spin()) {
                let (jobs, queues) = (hints.jobs.load(Relaxed), hints.queues.load(Relaxed));
                self.unlock(state);
                let new_job = || hints.jobs.load(Relaxed) != jobs;
                if since.spin_politely(SPIN, || new_job() || hints.queues.load(Relaxed) != queues) {
                    Stopwatch::start().spin(GRACE, new_job);
                } else {
                    eager = None;
                }
                state = self.lock();
            } else {
                state = self.rest(state);
                let signalled = state.signalled > 0;
                state.signalled -= usize::from(signalled);
                eager = signalled.then(Stopwatch::start);
            }
        }
    }

    /// Sleeps, with a time limit if small work has been arriving and nobody else watches for it.
    fn rest<'a>(&'a self, mut state: Locked<'a, W>) -> Locked<'a, W> {
        state.looking -= 1;
        state.sleeping += 1;
        if state.naps_left > 0 && !state.watching && state.looking == 0 && state.room() > 0 {
            state.naps_left -= 1;
            state.watching = true;
            self.signal(self.dispatch(&mut state));
            state = nap(&self.wanted, &self.state.0, state, NAP);
            state.watching = false;
        } else {
            state = self.sleep(state, &self.wanted);
        }
        state.sleeping -= 1;
        state.looking += 1;
        state
    }

    /// Waits for `point` as one of the pool's threads.
    pub(super) fn take_part(&self, point: Point) {
        let hints = &self.hints.0;
        let mut patient = true;
        let mut idle_since = None;
        let mut state = self.lock();
        state.callers += 1;
        while !self.reached(point) {
            let queue = state.holding_up(point.queue);
            let seat = queue.and_then(|_| state.sit(0));
            if let Some(queue) = queue.filter(|&queue| seat.is_some() || state.is_brief(queue)) {
                // Brief work needs no seat: it must not wait for a long kernel of another stream to end.
                let mut seat = seat.unwrap_or_else(|| Seat {
                    index: usize::MAX,
                    scratch: Box::default(),
                });
                state.callers -= 1;
                let turn;
                (state, turn) = self.take_turn(state, queue, &mut seat);
                if seat.index < self.seats {
                    state.stand(seat);
                }
                state.callers += 1;
                (patient, idle_since) = (true, None);
                state = self.announce(state, queue, &turn);
            } else if patient && state.caller_may_spin() {
                let news = || (hints.jobs.load(Relaxed), hints.queues.load(Relaxed));
                let seen = news();
                self.unlock(state);
                let since = *idle_since.get_or_insert_with(Stopwatch::start);
                patient = since.spin(SPIN, || self.reached(point) || news() != seen);
                state = self.lock();
            } else {
                state.callers -= 1;
                state.enlist_caller(point);
                state = self.sleep(state, &self.landed[point.queue]);
                state.callers += 1;
            }
        }
        state.callers -= 1;
        self.unlock(state);
    }
}
