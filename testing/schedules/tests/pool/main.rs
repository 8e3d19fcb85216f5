//! The host's thread pool, from its own source files, under shuttle. A lost wake shows as a deadlock, and so does a
//! worker that outlives the pool.

#[path = "."]
mod host {
    #[path = "../../../../crates/gridlane-runtime/src/host/pool/mod.rs"]
    #[allow(dead_code, reason = "nothing forks here")]
    pub(crate) mod pool;
    mod sync;
}

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use host::pool::{Cost, Point, Pool, WORTH_WAKING, Work};
use shuttle::rand::{Rng, thread_rng};
use shuttle::sync::{Barrier, Condvar, Mutex, mpsc};
use shuttle::thread;

const QUEUES: usize = 3;
const SCHEDULES: usize = 400;

/// Opens once its flag is set.
type Gate = (Mutex<bool>, Condvar);

struct Step {
    items: u64,
    cost: Cost,
    /// Whether its first item fails, which excuses the others.
    fails: bool,
    /// Each item waits here for all the others.
    rendezvous: Option<Arc<Barrier>>,
    /// Each item waits here.
    gate: Option<Arc<Gate>>,
    /// A bit for each item that has run.
    ran: AtomicU64,
    ended: AtomicBool,
}

impl Step {
    fn new(items: u64, nanos: u64, guessed: bool) -> Step {
        Step {
            items,
            cost: Cost { nanos, guessed },
            fails: false,
            rendezvous: None,
            gate: None,
            ran: 0.into(),
            ended: false.into(),
        }
    }

    fn random() -> Step {
        let mut rng = thread_rng();
        let nanos = [10, WORTH_WAKING / 3, WORTH_WAKING * 4][rng.gen_range(0..3)];
        Step {
            fails: rng.gen_bool(0.1),
            ..Step::new(rng.gen_range(0..6), nanos, rng.gen_bool(0.3))
        }
    }
}

struct Batch {
    steps: Vec<Step>,
    /// What must have ended before this begins.
    after: Vec<Arc<Batch>>,
    /// Told of the end of each step.
    listener: Option<mpsc::Sender<()>>,
    /// Whether a relief thread is running some of it.
    is_relieved: AtomicBool,
}

impl Batch {
    fn new(steps: Vec<Step>) -> Batch {
        Batch {
            steps,
            after: Vec::new(),
            listener: None,
            is_relieved: false.into(),
        }
    }

    fn random() -> Batch {
        Batch::new(
            (0..thread_rng().gen_range(1..3))
                .map(|_| Step::random())
                .collect(),
        )
    }

    fn cost(&self) -> Cost {
        let costs = || self.steps.iter().map(|step| step.cost);
        Cost {
            nanos: costs().map(|cost| cost.nanos).sum(),
            guessed: costs().any(|cost| cost.guessed),
        }
    }

    fn has_ended(&self) -> bool {
        self.steps.iter().all(|step| step.ended.load(SeqCst))
    }
}

/// Checks the order of steps, and that no item runs twice or is left out.
struct Checker {
    seats: usize,
    /// Threads that are running something that needs a seat.
    running: Arc<AtomicUsize>,
}

impl Work for Checker {
    type Batch = Batch;
    type Step = usize;
    type Scratch = ();

    fn steps(&self, batch: &Batch) -> usize {
        batch.steps.len()
    }

    fn begin(&self, batch: &Batch, index: usize) -> (usize, u64, Cost) {
        assert!(batch.after.iter().all(|earlier| earlier.has_ended()));
        assert!(
            batch.steps[..index]
                .iter()
                .all(|step| step.ended.load(SeqCst))
        );
        (index, batch.steps[index].items, batch.steps[index].cost)
    }

    fn run(
        &self,
        batch: &Batch,
        &index: &usize,
        items: Range<u64>,
        stop: &shuttle::sync::atomic::AtomicBool,
        (): &mut (),
    ) {
        let (step, cost) = (&batch.steps[index], batch.cost());
        let is_relief = thread::current().name() == Some("gridlane-relief");
        let seated = usize::from(!is_relief && (cost.guessed || cost.nanos >= WORTH_WAKING));
        // One relief thread to a queue, and so to a batch.
        assert!(!is_relief || !batch.is_relieved.swap(true, SeqCst));
        assert!(self.running.fetch_add(seated, SeqCst) + seated <= self.seats);
        for item in items {
            if let Some(barrier) = &step.rendezvous {
                barrier.wait();
            }
            if let Some((is_open, opened)) = step.gate.as_deref() {
                drop(opened.wait_while(is_open.lock().unwrap(), |is_open| !*is_open));
            }
            stop.fetch_or(step.fails && item == 0, SeqCst);
            assert!(item < step.items && !step.ended.load(SeqCst));
            assert_eq!(step.ran.fetch_or(1 << item, SeqCst) & 1 << item, 0);
        }
        self.running.fetch_sub(seated, SeqCst);
        batch.is_relieved.fetch_and(!is_relief, SeqCst);
    }

    fn end(&self, batch: &Batch, &index: &usize) {
        let step = &batch.steps[index];
        assert!(step.fails || step.ran.load(SeqCst) == (1 << step.items) - 1);
        assert!(!step.ended.swap(true, SeqCst));
        batch
            .listener
            .iter()
            .for_each(|listener| listener.send(()).unwrap());
    }
}

fn pool(seats: Range<usize>) -> Pool<Checker> {
    let seats = thread_rng().gen_range(seats);
    let pool = Pool::new(
        Checker {
            seats,
            running: Arc::default(),
        },
        seats,
        QUEUES,
    )
    .unwrap();
    // Work may come before the workers have started, or after they are asleep.
    (0..thread_rng().gen_range(0..3) * 8).for_each(|_| thread::yield_now());
    pool
}

fn submit(
    pool: &Pool<Checker>,
    queue: usize,
    batch: Batch,
    after: Option<Point>,
) -> (Point, Arc<Batch>) {
    let batch = Arc::new(batch);
    let tick = pool.submit(
        queue,
        Arc::clone(&batch),
        batch.cost(),
        pool.pending(after.into_iter()),
    );
    (Point { queue, tick }, batch)
}

/// Waits in either way.
fn finish(pool: &Pool<Checker>, point: Point) {
    if thread_rng().gen_bool(0.5) {
        pool.wait(point)
    } else {
        pool.sleep_until(point)
    }
    assert!(pool.completed(point.queue) >= point.tick);
}

fn explore(test: fn()) {
    use shuttle::scheduler::{PctScheduler, RandomScheduler};
    shuttle::Runner::new(
        RandomScheduler::new_from_seed(1, SCHEDULES),
        shuttle::Config::new(),
    )
    .run(test);
    shuttle::Runner::new(
        PctScheduler::new_from_seed(2, 3, SCHEDULES),
        shuttle::Config::new(),
    )
    .run(test);
}

#[test]
fn work_that_nobody_waits_for_still_runs() {
    explore(|| {
        let (pool, (listener, ends)) = (pool(1..4), mpsc::channel());
        for _ in 0..3 {
            let (_, batch) = submit(
                &pool,
                0,
                Batch {
                    listener: Some(listener.clone()),
                    ..Batch::random()
                },
                None,
            );
            batch.steps.iter().for_each(|_| ends.recv().unwrap());
        }
    });
}

#[test]
fn batches_run_once_and_in_order_however_they_are_awaited() {
    explore(|| {
        let pool = Arc::new(pool(1..4));
        let mut last: Option<(Point, Arc<Batch>)> = None;
        let mut waiters = Vec::new();
        for _ in 0..4 {
            let (point, earlier) = last.take().filter(|_| thread_rng().gen_bool(0.7)).unzip();
            let batch = Batch {
                after: earlier.into_iter().collect(),
                ..Batch::random()
            };
            let (point, batch) = submit(&pool, thread_rng().gen_range(0..QUEUES), batch, point);
            last = Some((point, Arc::clone(&batch)));
            let pool = Arc::clone(&pool);
            waiters.push(thread::spawn(move || {
                finish(&pool, point);
                assert!(batch.has_ended());
            }));
        }
        waiters
            .into_iter()
            .for_each(|waiter| waiter.join().unwrap());
    });
}

#[test]
fn long_items_get_every_seat_even_if_they_were_guessed_to_be_short() {
    explore(|| {
        let pool = pool(2..4);
        let seats = pool.work().seats;
        for (nanos, guessed) in [(10, true), (WORTH_WAKING * 4, false)] {
            let step = Step {
                rendezvous: Some(Arc::new(Barrier::new(seats))),
                ..Step::new(seats as u64, nanos, guessed)
            };
            finish(&pool, submit(&pool, 0, Batch::new(vec![step]), None).0);
        }
    });
}

#[test]
fn independent_queues_overlap() {
    explore(|| {
        let (pool, barrier) = (pool(2..4), Arc::new(Barrier::new(2)));
        let points = [0, 1].map(|queue| {
            let step = Step {
                rendezvous: Some(Arc::clone(&barrier)),
                ..Step::new(1, 10, true)
            };
            submit(&pool, queue, Batch::new(vec![step]), None).0
        });
        points.into_iter().for_each(|point| finish(&pool, point));
    });
}

#[test]
fn brief_work_does_not_wait_for_a_seat() {
    explore(|| {
        let (pool, barrier) = (pool(1..2), Arc::new(Barrier::new(2)));
        let long = Step {
            rendezvous: Some(Arc::clone(&barrier)),
            ..Step::new(1, WORTH_WAKING, false)
        };
        let (long, _) = submit(&pool, 0, Batch::new(vec![long]), None);
        pool.wait(submit(&pool, 1, Batch::new(vec![Step::new(3, 10, false)]), None).0);
        barrier.wait();
        finish(&pool, long);
    });
}

#[test]
fn runs_that_hold_every_seat_hold_up_no_other_queue() {
    explore(|| {
        let pool = pool(1..3);
        let stuck = [(0, pool.work().seats), (1, 1)].map(|(queue, items)| {
            let gate = Arc::new(Gate::default());
            let step = Step {
                gate: Some(Arc::clone(&gate)),
                ..Step::new(items as u64, WORTH_WAKING * 4, true)
            };
            (submit(&pool, queue, Batch::new(vec![step]), None).0, gate)
        });
        for _ in 0..2 {
            finish(&pool, submit(&pool, 2, Batch::random(), None).0);
        }
        for (point, gate) in stuck.into_iter().rev() {
            *gate.0.lock().unwrap() = true;
            gate.1.notify_all();
            finish(&pool, point);
        }
    });
}

#[test]
fn nothing_runs_once_the_pool_is_dropped() {
    explore(|| {
        let pool = pool(1..4);
        let running = Arc::clone(&pool.work().running);
        // A step that is cut short must not be reported as ended: `end` would find items missing.
        let batches = [0, 0, 1].map(|queue| submit(&pool, queue, Batch::random(), None).1);
        let progress = || {
            batches
                .iter()
                .flat_map(|batch| &batch.steps)
                .map(|step| step.ran.load(SeqCst))
                .collect::<Vec<_>>()
        };
        (0..thread_rng().gen_range(0..30)).for_each(|_| thread::yield_now());
        drop(pool);
        let before = progress();
        assert_eq!(running.load(SeqCst), 0);
        (0..20).for_each(|_| thread::yield_now());
        assert_eq!(progress(), before);
    });
}
