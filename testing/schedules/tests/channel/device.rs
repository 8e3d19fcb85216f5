//! A device with a thread for each of two queues, which runs one command at each step.

use std::collections::VecDeque;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Poll, Waker};

use gridlane_ir::Kernel;
use gridlane_schedules::backend::{
    Backend, Batch, Command, Compiled, DeviceProperties, Fence, Native, Page, QueueId, Span,
    Storage, StorageError, StorageLimits, Waiting,
};
use gridlane_schedules::sync::{Mutex, MutexGuard, thread};
use gridlane_schedules::{Client, Error, Result, Settings};
use shuttle::sync::Condvar;

const QUEUES: usize = 2;

#[derive(Default)]
pub struct State {
    batches: [VecDeque<Arc<Batch>>; QUEUES],
    completed: [u64; QUEUES],
    wakers: Vec<(Fence, Waker)>,
    closed: bool,
    /// No batch with a later tick starts.
    pub last_tick: Option<u64>,
    /// How many of the next waits fail.
    pub failing_waits: usize,
}

#[derive(Default)]
pub struct Control {
    state: Mutex<State>,
    changed: Condvar,
    pub compiles: AtomicUsize,
    pub launches: AtomicUsize,
}

impl Control {
    pub fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    fn until(&self, ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed
            .wait_while(self.state.lock(), |state| !ready(state))
            .unwrap()
    }

    /// Waits for this many launches to have run, with no call to the server.
    pub fn await_launches(&self, launches: usize) {
        drop(self.until(|_| self.launches.load(Ordering::Relaxed) == launches));
    }

    fn serve(&self, queue: usize) {
        let may_start = |state: &State| {
            state.batches[queue].front().is_some_and(|batch| {
                let passed = |fence: &Fence| fence.tick <= state.completed[fence.queue.index()];
                let allowed = state
                    .last_tick
                    .is_none_or(|last| batch.fence().tick <= last);
                allowed && batch.after().iter().all(passed)
            })
        };
        loop {
            let next =
                self.until(|state| state.closed || may_start(state)).batches[queue].pop_front();
            let Some(batch) = next else { return };
            for command in batch.commands() {
                thread::yield_now();
                // SAFETY: `submit`'s caller keeps the command's memory allocated and to itself.
                unsafe { self.run(command) };
            }
            drop(batch);
            let mut due = Vec::new();
            self.change(|state| {
                state.completed[queue] += 1;
                let passed = |(fence, _): &mut (Fence, _)| {
                    fence.tick <= state.completed[fence.queue.index()]
                };
                due.extend(state.wakers.extract_if(.., passed));
            });
            due.into_iter().for_each(|(_, waker)| waker.wake());
        }
    }

    unsafe fn run(&self, command: Command<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::Write { from, to } => ptr::copy(from.as_ptr(), address(to), from.len()),
                Command::Read { from, to } => ptr::copy(address(from), to, from.bytes as usize),
                Command::Copy { from, to } => {
                    ptr::copy(address(from), address(to), to.bytes as usize)
                }
                Command::Zero(span) => address(span).write_bytes(0, span.bytes as usize),
                Command::Launch(_) => drop(self.launches.fetch_add(1, Ordering::Relaxed)),
                _ => unreachable!("these tests queue no other command"),
            }
        }
    }
}

fn address(span: Span) -> *mut u8 {
    ptr::with_exposed_provenance_mut((span.page.handle() + span.offset) as usize)
}

/// How the runtime learns that a fence has passed.
#[derive(Clone, Copy, PartialEq)]
pub enum Completion {
    Waits,
    /// Futures are woken by the device's own threads.
    WaitsAndWakers,
    /// As in a browser.
    Wakers,
}

struct Device {
    completion: Completion,
    properties: DeviceProperties,
    control: Arc<Control>,
    /// Kept until the device closes, so that a late access reads a wrong value and does not crash.
    pages: std::sync::Mutex<Vec<Vec<u8>>>,
}

impl Storage for Device {
    fn limits(&self) -> StorageLimits {
        let mut limits = StorageLimits::new(1 << 20);
        limits.page_granularity = 2048;
        limits
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        let mut page = vec![0xAA; bytes as usize];
        let handle = page.as_mut_ptr().expose_provenance() as u64;
        self.pages.lock().unwrap().push(page);
        Ok(Page::new(handle, bytes))
    }

    unsafe fn free(&self, page: Page) {
        let whole = Span {
            page,
            offset: 0,
            bytes: page.bytes(),
        };
        // SAFETY: `pages` still owns the bytes.
        unsafe { address(whole).write_bytes(0xDD, page.bytes() as usize) };
    }
}

struct Nothing;

impl Compiled for Nothing {}

// SAFETY: each queue's thread runs its batches in order, after their fences.
unsafe impl Backend for Device {
    fn properties(&self) -> &DeviceProperties {
        &self.properties
    }

    fn storage(&self) -> &dyn Storage {
        self
    }

    fn compile(&self, _: &Arc<Kernel>) -> Result<Arc<dyn Compiled>> {
        thread::yield_now();
        self.control.compiles.fetch_add(1, Ordering::Relaxed);
        Ok(Arc::new(Nothing))
    }

    unsafe fn submit(&self, batch: Arc<Batch>) {
        self.control
            .change(|state| state.batches[batch.fence().queue.index()].push_back(batch));
    }

    fn completed(&self, queue: QueueId) -> u64 {
        self.control.state.lock().completed[queue.index()]
    }

    fn may_wait(&self, _: Waiting) -> bool {
        self.completion != Completion::Wakers
    }

    fn poll(&self, fence: Fence, waker: &Waker) -> Option<Poll<()>> {
        let mut state =
            (self.completion != Completion::Waits).then(|| self.control.state.lock())?;
        if fence.tick <= state.completed[fence.queue.index()] {
            return Some(Poll::Ready(()));
        }
        state.wakers.push((fence, waker.clone()));
        Some(Poll::Pending)
    }

    fn wait(&self, fence: Fence, waiting: Waiting) -> Result<()> {
        assert!(self.may_wait(waiting));
        let passed = |state: &State| fence.tick <= state.completed[fence.queue.index()];
        let mut state = self
            .control
            .until(|state| passed(state) || state.failing_waits > 0);
        if !passed(&state) {
            state.failing_waits -= 1;
            return Err(Error::Device("the wait was interrupted".into()));
        }
        Ok(())
    }

    fn native(&self, span: Span) -> Native {
        // Between finding a place and writing to it, there must be time for a whole relocation.
        (0..60).for_each(|_| thread::yield_now());
        Native::Host(address(span))
    }
}

/// Runs `test` on a new device under each of many random schedules, then under schedules that keep
/// some threads waiting for long. A lost wake-up shows as a deadlock.
pub fn explore(settings: Settings, test: fn(Client, &Arc<Control>)) {
    explore_with(Completion::Waits, settings, test);
}

pub fn explore_with(completion: Completion, settings: Settings, test: fn(Client, &Arc<Control>)) {
    const SCHEDULES: usize = 150;
    let once = move || {
        let control = Arc::<Control>::default();
        let servers = [0, 1].map(|queue| {
            let control = Arc::clone(&control);
            thread::spawn(move || control.serve(queue))
        });
        let mut properties = DeviceProperties::new("model", "model", "shuttle");
        properties.queues = QUEUES;
        // So long that the clock decides nothing.
        properties.submit_interval = std::time::Duration::from_secs(3600);
        let device = Device {
            completion,
            properties,
            control: Arc::clone(&control),
            pages: Default::default(),
        };
        test(Client::from_backend(device, &settings).unwrap(), &control);
        control.change(|state| state.closed = true);
        servers
            .into_iter()
            .for_each(|server| server.join().unwrap());
    };
    let mut config = shuttle::Config::new();
    config.stack_size = 1 << 20;
    config.failure_persistence = shuttle::FailurePersistence::Print;
    let random = shuttle::scheduler::RandomScheduler::new_from_seed(1, SCHEDULES);
    shuttle::Runner::new(random, config.clone()).run(once.clone());
    let skewed = shuttle::scheduler::PctScheduler::new_from_seed(1, 3, SCHEDULES);
    shuttle::Runner::new(skewed, config).run(once);
}
