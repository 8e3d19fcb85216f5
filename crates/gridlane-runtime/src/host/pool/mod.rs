//! Runs queues of batches on every core. Knows nothing of kernels.
//!
//! A queue runs its batches in order, and a batch its steps. One thread *drives* a queue and runs small steps by
//! itself. It opens a large step as a *job* that others join, and whoever leaves the job last drives on, so no thread
//! ever waits for another inside a batch. To drive or to join, a thread takes one of N *seats*. Workers and callers
//! blocked in [`Pool::wait`] compete for the same seats, so N cores run N threads. Only if all seats are stuck in
//! runs that do not end do further threads come to the [`relief`] of the other queues.
//!
//! # Why no wake is lost
//!
//! Everything that decides who sleeps is in [`State`], under one mutex. Work is *open* if a worker would take it. There
//! is *room* if seated threads and awake callers number fewer than N. Whenever the mutex is free, this holds:
//!
//! > If work is open and there is room, then some worker will look again of its own accord: it is seated or
//! > otherwise awake, or it has been signalled, or it is in a timed nap.
//!
//! [`State::dispatch`] establishes that from scratch, and runs before every release of the mutex that follows a
//! change, including the release inside a condition variable's wait. A worker stops being awake only under the mutex,
//! after finding no work or no room. If there is no room, some thread is seated or some caller is awake, and either
//! dispatches when that ends.
//!
//! A waiter compares its tick with `completed` and enlists under the mutex, and `completed` is advanced and waiters
//! are taken under it too, so the waiter either sees the tick or is woken for it.
//!
//! The atomics in [`Hints`] only cut a spin or a turn short. Every spin ends by itself and is followed by a look under
//! the mutex, so a missed hint costs time, never progress. The mutex also orders the memory accesses of successive
//! steps; `completed` is stored with release order for those who poll it without the mutex.

mod relief;
mod run;
mod split;
mod state;
mod threads;

use std::io;
use std::ops::Range;
use std::sync::{Arc, PoisonError, Weak};

use self::state::{Entry, State};
use crate::host::sync::{AtomicBool, AtomicU64, Condvar, Mutex, MutexGuard, Ordering, thread};

/// Work worth the system call that wakes a thread, in nanoseconds like all times here.
pub(crate) const WORTH_WAKING: u64 = 25_000;
/// Work worth handing to each further thread that is already spinning.
const WORTH_SHARING: u64 = 2_500;

/// How long something will take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub(crate) nanos: u64,
    /// Whether `nanos` could be any amount too low.
    pub(crate) guessed: bool,
}

/// What the pool runs. No method may panic.
pub(crate) trait Work: Send + Sync + 'static {
    type Batch: Send + Sync;
    /// A step that has begun.
    type Step: Send + Sync;
    /// Memory that goes with a seat.
    type Scratch: Default + Send;

    fn steps(&self, batch: &Self::Batch) -> usize;

    /// Called once all earlier steps have ended. Gives the step, the count of its independent items and their cost.
    fn begin(&self, batch: &Self::Batch, index: usize) -> (Self::Step, u64, Cost);

    /// The most runs of a step that may go on at once. Never 0.
    fn most_at_once(&self, _step: &Self::Step) -> usize {
        usize::MAX
    }

    /// Runs some items, perhaps beside other runs of this step. Once `stop` is set, no further run starts.
    fn run(
        &self,
        batch: &Self::Batch,
        step: &Self::Step,
        items: Range<u64>,
        stop: &AtomicBool,
        scratch: &mut Self::Scratch,
    );

    /// Called once all runs of the step have returned.
    fn end(&self, batch: &Self::Batch, step: &Self::Step);
}

/// The moment when a queue has finished its first `tick` batches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    pub(crate) queue: usize,
    pub(crate) tick: u64,
}

/// Keeps a value off the cache lines of its neighbours.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

#[derive(Default)]
struct Hints {
    /// Changes when a job wants more threads.
    jobs: AtomicU64,
    /// Changes when a queue wants a driver.
    queues: AtomicU64,
    /// Set while several queues have work, so that threads take turns among them.
    contested: AtomicBool,
}

struct Shared<W: Work> {
    own: Weak<Self>,
    work: W,
    seats: usize,
    state: Apart<Mutex<State<W>>>,
    hints: Apart<Hints>,
    /// For each queue, the tick that it has reached.
    completed: Box<[Apart<AtomicU64>]>,
    /// For each queue, where callers sleep.
    landed: Box<[Condvar]>,
    /// Where workers sleep.
    wanted: Condvar,
    /// For each queue, where its relief thread sleeps.
    starved: Box<[Condvar]>,
    /// Where a pool that is being dropped waits for its seats to empty.
    quiet: Condvar,
}

type Locked<'a, W> = MutexGuard<'a, State<W>>;

impl<W: Work> Shared<W> {
    fn lock(&self) -> Locked<'_, W> {
        self.state.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the number of workers to signal.
    #[inline]
    fn dispatch(&self, state: &mut State<W>) -> usize {
        if state.may_starve() {
            self.call_relief(state);
        }
        state.dispatch(&self.hints.0)
    }

    /// The only way to release the mutex after a change, other than `sleep`.
    fn unlock(&self, mut state: Locked<'_, W>) {
        let signals = self.dispatch(&mut state);
        drop(state);
        self.signal(signals);
    }

    fn sleep<'a>(&self, mut state: Locked<'a, W>, until: &Condvar) -> Locked<'a, W> {
        self.signal(self.dispatch(&mut state));
        until.wait(state).unwrap_or_else(PoisonError::into_inner)
    }

    fn signal(&self, workers: usize) {
        for _ in 0..workers {
            self.wanted.notify_one();
        }
    }

    fn reached(&self, point: Point) -> bool {
        self.completed[point.queue].0.load(Ordering::Acquire) >= point.tick
    }
}

/// Dropping the pool abandons work that has not begun, and waits for runs that have.
pub(crate) struct Pool<W: Work>(Arc<Shared<W>>);

impl<W: Work> Pool<W> {
    /// Starts a worker for each seat. Fails only if the system has threads, and allows none at all.
    pub(crate) fn new(work: W, seats: usize, queues: usize) -> io::Result<Pool<W>> {
        let seats = seats.max(1);
        let pool = Pool(Arc::new_cyclic(|own| Shared {
            own: own.clone(),
            work,
            seats,
            state: Apart(Mutex::new(State::new(seats, queues))),
            hints: Apart::default(),
            completed: (0..queues).map(|_| Apart::default()).collect(),
            landed: (0..queues).map(|_| Condvar::new()).collect(),
            wanted: Condvar::new(),
            starved: (0..queues).map(|_| Condvar::new()).collect(),
            quiet: Condvar::new(),
        }));
        match pool.start_workers() {
            Err(error) if error.kind() != io::ErrorKind::Unsupported => Err(error),
            _ => Ok(pool),
        }
    }

    /// For a pool that has none.
    pub(crate) fn start_workers(&self) -> io::Result<()> {
        for index in 0..self.0.seats {
            let shared = Arc::clone(&self.0);
            match thread::Builder::new()
                .name(format!("gridlane-{index}"))
                .spawn(move || shared.serve())
            {
                Ok(_detached) => {}
                Err(error) if index == 0 => return Err(error),
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// Keeps every other thread from changing the pool, for as long as the result lives.
    pub(crate) fn hold(&self) -> impl Sized {
        self.0.lock()
    }

    /// For a forked child, which has none of them. Ends the batches that they were running, and gives those.
    pub(crate) fn forget_its_threads(&self) -> Vec<Arc<W::Batch>> {
        let mut state = self.0.lock();
        let ended = state.forget_its_threads().into_iter();
        let end = |(queue, batch)| {
            let (tick, _) = state.pop(queue);
            self.0.completed[queue].0.store(tick, Ordering::Release);
            batch
        };
        ended.map(end).collect()
    }

    /// Whether every batch has ended.
    pub(crate) fn is_idle(&self) -> bool {
        self.0.lock().is_idle()
    }

    pub(crate) fn work(&self) -> &W {
        &self.0.work
    }

    /// Those of `points` that are not yet reached.
    pub(crate) fn pending(&self, points: impl Iterator<Item = Point>) -> Vec<Point> {
        points.filter(|&point| !self.0.reached(point)).collect()
    }

    /// Queues a batch to run after the queue's earlier ones and after `after`, which must all have been submitted.
    /// Never runs it, and returns its tick.
    pub(crate) fn submit(
        &self,
        queue: usize,
        batch: Arc<W::Batch>,
        cost: Cost,
        after: Vec<Point>,
    ) -> u64 {
        let mut state = self.0.lock();
        let tick = state.push(queue, Entry::new(batch, cost, after));
        self.0.unlock(state);
        tick
    }

    pub(crate) fn completed(&self, queue: usize) -> u64 {
        self.0.completed[queue].0.load(Ordering::Acquire)
    }

    /// Blocks until a submitted `point` is reached, running what leads to it if a seat is free.
    pub(crate) fn wait(&self, point: Point) {
        if !self.0.reached(point) {
            self.0.take_part(point);
        }
    }

    /// Blocks until a submitted `point` is reached, and leaves the work to others.
    pub(crate) fn sleep_until(&self, point: Point) {
        let mut state = self.0.lock();
        while !self.0.reached(point) {
            state.enlist_caller(point);
            state = self.0.sleep(state, &self.0.landed[point.queue]);
        }
    }
}

impl<W: Work> Drop for Pool<W> {
    fn drop(&mut self) {
        // Workers are not joined: this may be a thread-local destructor, or the exit of the process.
        let mut state = self.0.lock();
        state.close();
        self.0.wanted.notify_all();
        self.0.starved.iter().for_each(Condvar::notify_all);
        while state.is_running() {
            state = self.0.sleep(state, &self.0.quiet);
        }
    }
}
