//! A device that takes every liberty that a back end has: it puts commands off, interleaves its
//! queues at random, and fails on request. It has no threads, so a seed decides everything.

use std::collections::{HashMap, VecDeque};
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use gridlane::backend::{
    Backend, Batch, Command, Compiled, Cubes, Dispatch, Fence, Native, Page, PeerLink, QueueId,
    Span, Storage, StorageError, StorageLimits, Waiting,
};
use gridlane::{Client, DeviceProperties, Error, Result, Settings};
use gridlane_ir::Kernel;
use gridlane_runtime::host::{Call, Engine, HostSlice, Program};

pub const QUEUES: usize = 3;
/// Relocation copies whole multiples of this. Tests that fail its copies keep their own from being so.
pub const ALIGNMENT: u64 = 256;
pub const INJECTED: &str = "injected failure";

/// What can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// An allocation on the device or the host, for want of room or for another reason by turns.
    Allocation,
    /// A copy that relocation or spill asked for.
    Transfer,
    Wait,
    /// Any command.
    Command,
    /// A copy straight from another device of this kind.
    PeerCopy,
}

#[derive(Default)]
pub struct State {
    rng: Option<fastrand::Rng>,
    /// The most commands that run unasked, at each call from the server.
    pub eagerness: usize,
    pub paused: [bool; QUEUES],
    /// Whether it copies straight from other devices of its kind.
    pub reaches_peers: bool,
    /// The step of this kind and number fails, counting from 0.
    pub failure: Option<(Step, usize)>,
    pub steps: HashMap<Step, usize>,
    /// The queue, length and dependencies of each batch so far.
    pub submitted: Vec<(usize, usize, Vec<Fence>)>,
    /// The host address that each write so far came from.
    pub write_sources: Vec<usize>,
    /// Batches, with how many of their commands have run.
    queues: [VecDeque<(Arc<Batch>, usize)>; QUEUES],
    completed: [u64; QUEUES],
    /// By address. Freed memory is kept, so that a late use is caught and does no harm.
    memory: HashMap<u64, Allocation>,
    violations: Vec<String>,
}

struct Allocation {
    words: Vec<u64>,
    on_host: bool,
    live: bool,
}

struct Interpreted(Arc<dyn Program>);

impl Compiled for Interpreted {
    fn cost_per_cube(&self) -> Option<u64> {
        self.0.cost_per_cube()
    }
}

impl State {
    fn below(&mut self, limit: usize) -> usize {
        self.rng
            .get_or_insert_with(|| fastrand::Rng::with_seed(0))
            .usize(..limit)
    }

    fn fails(&mut self, step: Step) -> bool {
        let count = self.steps.entry(step).or_default();
        *count += 1;
        self.failure == Some((step, *count - 1))
    }

    /// Makes the next step of this kind fail.
    pub fn fail_next(&mut self, step: Step) {
        self.failure = Some((step, self.steps.get(&step).copied().unwrap_or(0)));
    }

    pub fn unfinished_batches(&self) -> usize {
        self.queues.iter().map(VecDeque::len).sum()
    }

    fn passed(&self, fence: Fence) -> bool {
        fence.tick <= self.completed[fence.queue.index()]
    }

    /// The queue that must move for `queue` to get on, unless that one is idle or paused.
    fn blocker(&self, queue: usize) -> Option<usize> {
        let (batch, _) = self.queues[queue].front()?;
        match batch.after().iter().find(|&&fence| !self.passed(fence)) {
            Some(fence) => self.blocker(fence.queue.index()),
            None => (!self.paused[queue]).then_some(queue),
        }
    }

    fn wander(&mut self) {
        for _ in 0..self.below(self.eagerness + 1) {
            let queue = self.below(QUEUES);
            if let Some(queue) = self.blocker(queue) {
                self.step(queue);
            }
        }
    }

    fn step(&mut self, queue: usize) {
        let (batch, index) = self.queues[queue].pop_front().unwrap();
        if let Err(error) = self.run(&batch, index) {
            batch.fail(index, error);
        }
        if index + 1 < batch.len() {
            self.queues[queue].push_front((batch, index + 1));
        } else {
            self.completed[queue] += 1;
        }
    }

    /// Whether this is host memory of the pool's.
    fn is_staging(&mut self, address: usize) -> bool {
        let found = self
            .memory
            .get(&(address as u64))
            .map(|allocation| allocation.live);
        if found == Some(false) {
            self.violations
                .push("a copy used host memory that was freed".into());
        }
        found.is_some()
    }

    fn address(&mut self, span: Span) -> *mut u8 {
        if span.bytes == 0 {
            return ptr::dangling_mut::<u64>().cast();
        }
        let allocation = &self.memory[&span.page.handle()];
        assert!(
            span.offset + span.bytes <= allocation.words.len() as u64 * 8 && !allocation.on_host
        );
        if !allocation.live {
            self.violations
                .push(format!("{span:?} was used after its page was freed"));
        }
        ptr::with_exposed_provenance_mut((span.page.handle() + span.offset) as usize)
    }

    fn run(&mut self, batch: &Batch, index: usize) -> Result<()> {
        let mut fails = self.fails(Step::Command);
        let injected = || Err(Error::Device(INJECTED.into()));
        let (from, to, bytes, is_transfer) = match batch.command(index) {
            Command::Write { from, to } => {
                self.write_sources.push(from.as_ptr().addr());
                (
                    from.as_ptr(),
                    self.address(to),
                    to.bytes,
                    self.is_staging(from.as_ptr().addr()),
                )
            }
            Command::Read { from, to } => (
                self.address(from).cast_const(),
                to,
                from.bytes,
                self.is_staging(to.addr()),
            ),
            Command::Copy { from, to } => {
                if from.page == to.page && from.offset.abs_diff(to.offset) < to.bytes {
                    self.violations
                        .push(format!("{from:?} was copied over itself"));
                }
                let is_transfer = to.bytes.is_multiple_of(ALIGNMENT);
                (
                    self.address(from).cast_const(),
                    self.address(to),
                    to.bytes,
                    is_transfer,
                )
            }
            _ if fails => return injected(),
            Command::Zero(span) => {
                // SAFETY: `address` checked that the span is allocated.
                unsafe { self.address(span).write_bytes(0, span.bytes as usize) };
                return Ok(());
            }
            Command::Launch(dispatch) => return self.launch(dispatch),
            Command::Timestamp => {
                batch.stamp(
                    index,
                    Duration::from_micros(self.steps[&Step::Command] as u64),
                );
                return Ok(());
            }
            Command::Discard(_) => return Ok(()),
            _ => unreachable!("there is no other command"),
        };
        fails |= is_transfer && self.fails(Step::Transfer);
        // SAFETY: `address` checked the device's ends, and `submit`'s caller vouches for the host's.
        unsafe {
            ptr::copy(from, to, bytes as usize);
            if fails {
                to.write_bytes(0xEE, bytes as usize);
            }
        }
        if fails { injected() } else { Ok(()) }
    }

    fn launch(&mut self, dispatch: Dispatch<'_>) -> Result<()> {
        let program: &dyn std::any::Any = &**dispatch.program;
        let Interpreted(program) = program.downcast_ref().unwrap();
        let Cubes::Direct(cubes) = dispatch.cubes else {
            unreachable!("these tests know their grids")
        };
        let buffers: Vec<_> = (dispatch.buffers.iter())
            .map(|&span| HostSlice {
                ptr: self.address(span),
                bytes: span.bytes,
            })
            .collect();
        let faulted = AtomicBool::new(false);
        let call = Call::new(&buffers, dispatch.scalars, cubes, &faulted);
        let mut scratch = vec![0u8; program.scratch_bytes() + 64];
        let aligned = scratch.as_ptr().align_offset(64);
        let cubes = 0..cubes.iter().map(|&cubes| u64::from(cubes)).product();
        // SAFETY: the buffers are allocated and aligned, nothing else runs, and the kernels are checked.
        unsafe { program.run(&call, cubes, scratch[aligned..].as_mut_ptr()) }
    }

    fn allocate(&mut self, bytes: u64, on_host: bool) -> Result<Page, StorageError> {
        if self.fails(Step::Allocation) {
            return Err(match self.steps[&Step::Allocation] % 2 {
                0 => StorageError::Failed(INJECTED.into()),
                _ => StorageError::OutOfMemory,
            });
        }
        let mut words = vec![0u64; bytes.div_ceil(8) as usize];
        let address = words.as_mut_ptr().expose_provenance() as u64;
        self.memory.insert(
            address,
            Allocation {
                words,
                on_host,
                live: true,
            },
        );
        Ok(Page::new(address, bytes))
    }

    fn free(&mut self, page: Page, on_host: bool) {
        let allocation = self.memory.get_mut(&page.handle()).unwrap();
        if !std::mem::take(&mut allocation.live) || allocation.on_host != on_host {
            self.violations
                .push(format!("{page:?} was freed twice, or in the wrong way"));
        }
    }
}

/// The test's handle on the device.
#[derive(Default)]
pub struct Control {
    state: Mutex<State>,
    resumed: Condvar,
}

impl Control {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn resume(&self) {
        self.state().paused = [false; QUEUES];
        self.resumed.notify_all();
    }

    /// Checks, once every client and buffer is gone, that memory was used rightly and all given back.
    #[track_caller]
    pub fn assert_closed_cleanly(&self) {
        let state = self.state();
        assert_eq!(state.violations, [""; 0]);
        assert_eq!(state.unfinished_batches(), 0);
        assert_eq!(
            state
                .memory
                .values()
                .filter(|allocation| allocation.live)
                .count(),
            0,
            "a leak"
        );
    }
}

struct Shuffled {
    properties: DeviceProperties,
    engine: Box<dyn Engine>,
    control: Arc<Control>,
}

/// Opens a device with memory of its own that runs nothing until it is waited for.
pub fn open(settings: &Settings) -> (Client, Arc<Control>) {
    open_as(settings, |_| ())
}

/// Opens a device whose ways all follow from `seed`.
pub fn open_seeded(settings: &Settings, seed: u64) -> (Client, Arc<Control>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (client, control) = open_as(settings, |properties| {
        (properties.host_addressable, properties.copies_within_page) = (rng.bool(), rng.bool());
    });
    control.state().eagerness = [0, 1, 4][rng.usize(..3)];
    control.state().rng = Some(rng);
    (client, control)
}

pub fn open_as(
    settings: &Settings,
    describe: impl FnOnce(&mut DeviceProperties),
) -> (Client, Arc<Control>) {
    let engine = Box::new(gridlane_interpreter::engine(&Settings::default()).unwrap());
    let mut properties = DeviceProperties::new("shuffled", "shuffled", "interpreter");
    (
        properties.queues,
        properties.own_memory,
        properties.host_addressable,
    ) = (QUEUES, true, false);
    // Pacing goes by the clock, which no seed decides.
    properties.submit_interval = Duration::ZERO;
    describe(&mut properties);
    let control = Arc::<Control>::default();
    let device = Shuffled {
        properties,
        engine,
        control: Arc::clone(&control),
    };
    (Client::from_backend(device, settings).unwrap(), control)
}

impl Storage for Shuffled {
    fn limits(&self) -> StorageLimits {
        let mut limits = StorageLimits::new(1 << 30);
        (limits.alignment, limits.page_granularity) = (ALIGNMENT, 1024);
        limits
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        self.control.state().allocate(bytes, false)
    }

    unsafe fn free(&self, page: Page) {
        self.control.state().free(page, false);
    }

    fn allocate_host(&self, bytes: u64) -> Result<Page, StorageError> {
        self.control.state().allocate(bytes, true)
    }

    unsafe fn free_host(&self, page: Page) {
        self.control.state().free(page, true);
    }
}

/// From the first device to the second.
struct Link<'a>(&'a Control, &'a Control);

impl PeerLink for Link<'_> {
    unsafe fn copy(&self, from: Span, to: Span) -> Result<()> {
        let source = self.0.state().address(from);
        let mut state = self.1.state();
        if state.fails(Step::PeerCopy) {
            return Err(Error::Device(INJECTED.into()));
        }
        // SAFETY: `address` checked that both spans are allocated.
        unsafe { ptr::copy(source, state.address(to), to.bytes as usize) };
        Ok(())
    }
}

// SAFETY: `blocker` lets a queue step only once its first batch's fences have passed.
unsafe impl Backend for Shuffled {
    fn properties(&self) -> &DeviceProperties {
        &self.properties
    }

    fn storage(&self) -> &dyn Storage {
        self
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Compiled>> {
        Ok(Arc::new(Interpreted(self.engine.compile(kernel)?)))
    }

    unsafe fn submit(&self, batch: Arc<Batch>) {
        let (mut state, queue) = (self.control.state(), batch.fence().queue.index());
        state
            .submitted
            .push((queue, batch.len(), batch.after().to_vec()));
        state.queues[queue].push_back((batch, 0));
        state.wander();
    }

    fn completed(&self, queue: QueueId) -> u64 {
        let mut state = self.control.state();
        state.wander();
        state.completed[queue.index()]
    }

    fn wait(&self, fence: Fence, _: Waiting) -> Result<()> {
        let mut state = self.control.state();
        if state.fails(Step::Wait) {
            return Err(Error::Device(INJECTED.into()));
        }
        while !state.passed(fence) {
            match state.blocker(fence.queue.index()) {
                Some(queue) => state.step(queue),
                None if state.paused.contains(&true) => {
                    let patience = Duration::from_secs(60);
                    let waited = self.control.resumed.wait_timeout(state, patience).unwrap();
                    if waited.1.timed_out() {
                        return Err(Error::Device(
                            "a wait on a paused queue would never end".into(),
                        ));
                    }
                    state = waited.0;
                }
                None => return Err(Error::Device(format!("{fence:?} was never submitted"))),
            }
            state.wander();
        }
        Ok(())
    }

    fn peer_link<'a>(&'a self, peer: &'a dyn Backend) -> Option<Box<dyn PeerLink + 'a>> {
        let peer: &Self = (peer as &dyn std::any::Any).downcast_ref()?;
        let link = Link(&peer.control, &self.control);
        (self.control.state().reaches_peers).then(|| Box::new(link) as _)
    }

    fn native(&self, span: Span) -> Native {
        let address = self.control.state().address(span);
        match self.properties.host_addressable {
            true => Native::Host(address),
            false => Native::Address(address.addr() as u64),
        }
    }
}
