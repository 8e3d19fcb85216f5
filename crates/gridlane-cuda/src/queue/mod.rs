//! The server's queues, as streams.
//!
//! A batch is *issued* to its stream as one or more [`Flight`]s, each of which ends with an event.
//! Once that event has passed the flight is *landed*: its reads are copied out of the staging ring,
//! its faults are reported, and its part of the ring is free again. Landing a batch's last flight
//! passes its fence. The server takes that to mean that the fences before it have passed too, so
//! those batches are landed first.
//!
//! `submit` and `completed` run under the server's lock. So they issue and land only what is
//! quick, and leave the rest to the queue's own thread. Why nothing deadlocks: issuing waits only
//! for earlier flights of its own queue, and for batches of other queues that were submitted
//! earlier; landing waits only for an event that has been recorded.
//!
//! If a call that orders work fails, the device is given up, since the order could no longer be
//! kept. From then on flights have no event, and land at once with every command failed. Nor has a
//! flight one if the driver has no memory for it; its issuer waits for the stream instead.

mod clock;
mod issue;
mod notes;
mod replay;
mod ring;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use gridlane_runtime::Result;
use gridlane_runtime::backend::{Batch, Fence, MAX_QUEUES, QueueId, Waiting};
use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;

use crate::driver::{Allocation, Bound, Context, Event, Outcome};
use clock::Clock;
use issue::Issuer;
use notes::Note;

/// The driver blocks a caller once about a thousand commands are waiting in a stream.
const MOST_QUICK_COMMANDS: usize = 256;
/// Sleeping costs tens of microseconds, which is as long as many kernels take.
const SPIN: Duration = Duration::from_millis(2);
/// A queue's device memory has its `state` in `gl::Launch` on a line of its own, and then the fault
/// records of a graph.
const RECORDS_OFFSET: usize = 128;
const STATE_BYTES: usize = RECORDS_OFFSET + replay::MAX_RECORDS * replay::RECORD_BYTES;

/// Commands that have been given to the driver.
struct Flight {
    batch: Arc<Batch>,
    /// Counts the queue's flights.
    number: u64,
    ends_batch: bool,
    event: Option<Arc<Event>>,
    notes: Vec<Note>,
    /// Whether landing it takes too long to be done under the server's lock.
    is_slow: bool,
    commands: usize,
    /// Where the ring is free up to, once it has landed.
    ring_end: u64,
}

#[derive(Default)]
struct State {
    /// Batches for the queue's thread.
    backlog: VecDeque<Arc<Batch>>,
    /// The queue's thread has the issuer.
    is_issuing: bool,
    /// The last tick whose batch is wholly in flight, or done.
    issued: u64,
    flights: VecDeque<Flight>,
    slow_flights: usize,
    commands: usize,
    ring_free: u64,
    spare_events: Vec<Arc<Event>>,
    thread: Option<JoinHandle<()>>,
    closing: bool,
}

struct Queue {
    state: Mutex<State>,
    /// Wakes the queue's thread.
    has_work: Condvar,
    /// Wakes those who wait for a flight to take off or land.
    moved: Condvar,
    /// Changes only while `state` is locked.
    completed: AtomicU64,
    issuer: Mutex<Issuer>,
    /// Held while a flight's notes are carried out, so that flights land in order.
    landing: Mutex<()>,
}

struct Shared {
    queues: Vec<Queue>,
    clock: Clock,
    context: Arc<Context>,
    _launch_states: Allocation,
}

#[derive(Clone, Copy, PartialEq)]
enum Patience {
    None,
    Spin,
    Sleep,
}

pub(crate) struct Queues(Arc<Shared>);

impl Queues {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        context.with(|bound| {
            let (states, first) = (bound.allocation(MAX_QUEUES * STATE_BYTES)?, bound.stream()?);
            // SAFETY: the range is the allocation's, and starting the clock waits for the stream.
            unsafe { bound.zero(states.address(), MAX_QUEUES * STATE_BYTES, &first)? };
            let clock = Clock::start(bound, &first)?;
            let queue = |at: usize| {
                let issuer = Mutex::new(Issuer::new(
                    bound.stream()?,
                    states.address() + (at * STATE_BYTES) as u64,
                ));
                Ok(Queue {
                    state: Mutex::default(),
                    has_work: Condvar::new(),
                    moved: Condvar::new(),
                    completed: AtomicU64::new(0),
                    issuer,
                    landing: Mutex::new(()),
                })
            };
            let queues = (0..MAX_QUEUES).map(queue).collect::<Outcome<_>>()?;
            Ok(Self(Arc::new(Shared {
                queues,
                clock,
                context: Arc::clone(context),
                _launch_states: states,
            })))
        })
    }

    /// # Safety
    /// As for [`Backend::submit`](gridlane_runtime::backend::Backend::submit).
    pub(crate) unsafe fn submit(&self, batch: Arc<Batch>) {
        let (shared, id) = (&self.0, batch.fence().queue);
        let queue = &shared.queues[id.index()];
        let is_issued =
            |fence: &Fence| shared.queues[fence.queue.index()].state.lock().issued >= fence.tick;
        let may_start = batch.after().iter().all(is_issued);
        let mut state = queue.state.lock();
        let is_quick = may_start
            && state.backlog.is_empty()
            && !state.is_issuing
            && state.commands < MOST_QUICK_COMMANDS
            && queue.issuer.lock().is_quick(
                &batch,
                state.ring_free,
                queue.completed.load(Ordering::Acquire),
            );
        if !is_quick && state.thread.is_none() {
            let shared = Arc::clone(shared);
            match std::thread::Builder::new()
                .name(format!("gridlane-cuda-{}", id.0))
                .spawn(move || shared.serve(id))
            {
                Ok(thread) => state.thread = Some(thread),
                Err(error) => drop(
                    self.0
                        .context
                        .lose(format_args!("a stream's thread cannot start: {error}")),
                ),
            }
        }
        if is_quick || state.thread.is_none() {
            drop(state);
            // SAFETY: the caller's promise.
            unsafe { queue.issuer.lock().issue(shared, batch) };
        } else {
            state.backlog.push_back(batch);
            queue.has_work.notify_one();
        }
    }

    pub(crate) fn completed(&self, id: QueueId) -> u64 {
        let queue = &self.0.queues[id.index()];
        while self
            .0
            .land_oldest(queue, queue.state.lock(), Patience::None)
        {}
        queue.completed.load(Ordering::Acquire)
    }

    pub(crate) fn wait(&self, fence: Fence, waiting: Waiting) {
        let queue = &self.0.queues[fence.queue.index()];
        let started = Instant::now();
        loop {
            let mut state = queue.state.lock();
            if queue.completed.load(Ordering::Acquire) >= fence.tick {
                return;
            }
            let patience = if waiting == Waiting::MayWork && started.elapsed() < SPIN {
                Patience::Spin
            } else {
                Patience::Sleep
            };
            if state.flights.is_empty() {
                queue.moved.wait(&mut state);
            } else {
                self.0.land_oldest(queue, state, patience);
            }
        }
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        for queue in &self.0.queues {
            let mut state = queue.state.lock();
            state.closing = true;
            queue.has_work.notify_one();
            let thread = state.thread.take();
            drop(state);
            // A panic there has been printed already.
            let _ = thread.map(JoinHandle::join);
            while self
                .0
                .land_oldest(queue, queue.state.lock(), Patience::Sleep)
            {}
        }
    }
}

impl Shared {
    /// The life of a queue's thread.
    fn serve(&self, id: QueueId) {
        let queue = &self.queues[id.index()];
        loop {
            let mut state = queue.state.lock();
            if let Some(batch) = state.backlog.pop_front() {
                state.is_issuing = true;
                drop(state);
                // SAFETY: `submit` was promised this of every batch in the backlog.
                unsafe { queue.issuer.lock().issue(self, batch) };
                queue.state.lock().is_issuing = false;
            } else if state.slow_flights > 0 {
                self.land_oldest(queue, state, Patience::Sleep);
            } else if state.closing {
                return;
            } else {
                queue.has_work.wait(&mut state);
            }
        }
    }

    /// Makes calls on which the order of work depends. Gives nothing if the device is lost.
    fn vital<T>(&self, calls: impl FnOnce(&Bound<'_>) -> Outcome<T>) -> Option<T> {
        if self.context.lost().is_some() {
            return None;
        }
        let outcome = self.context.bind().and_then(|bound| calls(&bound));
        outcome.map_err(|failure| self.context.lose(failure)).ok()
    }

    /// The event that marks a fence, unless that has passed. Waits until its batch is issued.
    fn event_of(&self, fence: Fence) -> Option<Arc<Event>> {
        let queue = &self.queues[fence.queue.index()];
        let mut state = queue.state.lock();
        while state.issued < fence.tick {
            queue.moved.wait(&mut state);
        }
        let later = state
            .flights
            .partition_point(|flight| flight.batch.fence().tick <= fence.tick);
        state.flights.get(later.checked_sub(1)?)?.event.clone()
    }

    fn take_off(&self, queue: &Queue, flight: Flight) {
        let mut state = queue.state.lock();
        if flight.ends_batch {
            state.issued = flight.batch.fence().tick;
        }
        state.commands += flight.commands;
        if flight.is_slow {
            state.slow_flights += 1;
            queue.has_work.notify_one();
        }
        state.flights.push_back(flight);
        queue.moved.notify_all();
    }

    /// Lands an issued batch and all before it on its queue. Says whether its fence has passed.
    fn land_up_to(&self, fence: Fence, patience: Patience) -> bool {
        let queue = &self.queues[fence.queue.index()];
        loop {
            let state = queue.state.lock();
            if queue.completed.load(Ordering::Acquire) >= fence.tick {
                return true;
            }
            if !self.land_oldest(queue, state, patience) {
                return false;
            }
        }
    }

    /// Says whether there was a flight, and it has now landed.
    fn land_oldest(&self, queue: &Queue, state: MutexGuard<'_, State>, patience: Patience) -> bool {
        let Some(oldest) = state
            .flights
            .front()
            .filter(|flight| !flight.is_slow || patience != Patience::None)
        else {
            return false;
        };
        let (number, event) = (oldest.number, oldest.event.clone());
        let earlier = SmallVec::<[Fence; MAX_QUEUES]>::from_slice(oldest.batch.after());
        drop(state);
        if event.and_then(|event| self.vital(|bound| await_event(bound, &event, patience)))
            == Some(false)
        {
            return false;
        }
        if !earlier
            .iter()
            .all(|&fence| self.land_up_to(fence, patience))
        {
            return false;
        }
        let Some(_landing) = (if patience == Patience::None {
            queue.landing.try_lock()
        } else {
            Some(queue.landing.lock())
        }) else {
            return false;
        };
        let mut state = queue.state.lock();
        let Some(flight) = state
            .flights
            .front_mut()
            .filter(|flight| flight.number == number)
        else {
            return true;
        };
        let (batch, notes) = (Arc::clone(&flight.batch), std::mem::take(&mut flight.notes));
        MutexGuard::unlocked(&mut state, move || match self.context.lost() {
            Some(lost) => batch.fail_all(lost),
            // SAFETY: the flight's event has passed, and the ring is not yet free past its notes.
            None => notes
                .into_iter()
                .for_each(|note| unsafe { note.carry_out(self, &batch) }),
        });

        let flight = state
            .flights
            .pop_front()
            .expect("only the holder of `landing` takes flights");
        state.commands -= flight.commands;
        state.slow_flights -= usize::from(flight.is_slow);
        state.ring_free = flight.ring_end;
        // Whoever else still holds the event wants what it marks now.
        state
            .spare_events
            .extend(flight.event.filter(|event| Arc::strong_count(event) == 1));
        let tick = flight.batch.fence().tick;
        drop(flight.batch);
        if flight.ends_batch {
            queue.completed.store(tick, Ordering::Release);
        }
        queue.moved.notify_all();
        true
    }
}

/// Says whether the event has passed.
fn await_event(bound: &Bound<'_>, event: &Event, patience: Patience) -> Outcome<bool> {
    match patience {
        Patience::None => bound.has_passed(event),
        Patience::Sleep => bound.wait_for(event).map(|()| true),
        Patience::Spin => {
            let passed = bound.has_passed(event)?;
            if !passed {
                std::thread::yield_now();
            }
            Ok(passed)
        }
    }
}
