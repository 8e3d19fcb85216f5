//! The [`Backend`] that joins an engine to the host's storage and thread pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};

use web_time::Instant;

use gridlane_ir::Kernel;

use super::commands::{Commands, HostProgram, batch_cost};
use super::engine::Engine;
use super::machine::usable_cores;
use super::pool::{Point, Pool};
use super::storage::{HostStorage, MoveQueue, address};
use super::watch::Watches;
use crate::backend::{
    Backend, Batch, Brake, Clock, Compiled, CopyQueue, DeviceProperties, Fence, Held, MAX_QUEUES,
    Native, QueueId, Span, Storage, Waiting,
};
use crate::process::{Mutex, check_threads};
use crate::{Error, Result, Settings};

const HAS_THREADS: bool = !cfg!(target_family = "wasm");

/// A device made of the host's memory and cores.
pub struct HostBackend {
    // First, so that no kernel is running by the time that the engine is dropped.
    pool: Pool<Commands>,
    storage: HostStorage,
    engine: Box<dyn Engine>,
    /// Set in a forked child, until it has started workers of its own.
    lacks_workers: AtomicBool,
    hiring: Mutex<()>,
}

impl HostBackend {
    /// Starts [`Settings::cpu_threads`] threads, which sleep until there is work.
    pub fn new(engine: impl Engine, settings: &Settings) -> Result<HostBackend> {
        Self::boxed(Box::new(engine), settings)
    }

    /// Not generic, so that the pool is compiled here and not again in each caller.
    fn boxed(engine: Box<dyn Engine>, settings: &Settings) -> Result<HostBackend> {
        settings.validate()?;
        let threads = settings.cpu_threads.unwrap_or_else(usable_cores);
        let contents = engine.contents();
        let properties = DeviceProperties {
            compute_units: threads as u32,
            queues: MAX_QUEUES,
            own_memory: false,
            host_addressable: true,
            clock: Clock::Device,
            tracks_contents: contents.is_some(),
            ..engine.properties()
        };
        let id = properties.id.clone();
        check_threads().map_err(|refusal| Error::unavailable(&id, refusal))?;
        let commands = Commands {
            properties,
            contents: contents.clone(),
            opened: Instant::now(),
            watches: Watches::new(settings.time_limit),
        };
        let pool = Pool::new(commands, threads, MAX_QUEUES).map_err(|error| {
            Error::unavailable(
                id,
                format!("cannot start a thread: {error}; raise the limit on processes"),
            )
        })?;
        Ok(HostBackend {
            pool,
            storage: HostStorage::new(contents, settings),
            engine,
            lacks_workers: AtomicBool::new(!HAS_THREADS),
            hiring: Mutex::default(),
        })
    }

    /// False only in a browser, and in a forked child that cannot start any.
    #[inline]
    fn has_workers(&self) -> bool {
        !self.lacks_workers.load(Relaxed) || self.hire()
    }

    #[cold]
    fn hire(&self) -> bool {
        let _hiring = self.hiring.lock();
        let is_staffed = !self.lacks_workers.load(Relaxed) || self.pool.start_workers().is_ok();
        self.lacks_workers.store(!is_staffed, Relaxed);
        is_staffed
    }
}

impl Drop for HostBackend {
    fn drop(&mut self) {
        self.pool.work().watches.give_up();
    }
}

impl Brake for HostBackend {
    fn interrupt(&self, batch: &Batch) {
        self.pool.work().watches.interrupt(batch);
    }

    fn is_stalled(&self, queue: QueueId) -> bool {
        self.pool.work().watches.is_stalled(queue)
    }

    fn run_out(&self) {
        let watches = &self.pool.work().watches;
        match self.pool.is_idle() || self.has_workers() {
            true => watches.close(|| self.pool.is_idle()),
            false => watches.give_up(),
        }
    }
}

fn point(fence: Fence) -> Point {
    Point {
        queue: fence.queue.index(),
        tick: fence.tick,
    }
}

// SAFETY: the pool runs each queue in order and after the batches' fences, and passes a fence only when all runs of the
// batch have returned. `Program`'s contract keeps checked kernels inside their bindings.
unsafe impl Backend for HostBackend {
    fn properties(&self) -> &DeviceProperties {
        &self.pool.work().properties
    }

    fn storage(&self) -> &dyn Storage {
        &self.storage
    }

    fn copy_queue(&self) -> Option<Box<dyn CopyQueue + '_>> {
        Some(Box::new(MoveQueue(&self.storage)))
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Compiled>> {
        Ok(Arc::new(HostProgram::new(
            self.engine.compile(kernel)?,
            kernel.name.to_string(),
        )))
    }

    unsafe fn submit(&self, batch: Arc<Batch>) {
        self.has_workers();
        let (fence, cost) = (batch.fence(), batch_cost(&batch));
        let after = self.pool.pending(batch.after().iter().copied().map(point));
        let tick = self.pool.submit(fence.queue.index(), batch, cost, after);
        debug_assert_eq!(tick, fence.tick);
    }

    fn completed(&self, queue: QueueId) -> u64 {
        self.pool.completed(queue.index())
    }

    fn poll(&self, fence: Fence, _: &Waker) -> Option<Poll<()>> {
        (!HAS_THREADS).then(|| {
            self.pool.wait(point(fence));
            Poll::Ready(())
        })
    }

    fn wait(&self, fence: Fence, waiting: Waiting) -> Result<()> {
        match (waiting, self.has_workers()) {
            (Waiting::Asleep, true) => self.pool.sleep_until(point(fence)),
            _ => self.pool.wait(point(fence)),
        }
        Ok(())
    }

    fn native(&self, span: Span) -> Native {
        let start = address(span.page, span.offset);
        // What is written through the pointer cannot be seen, so all of it must count as written.
        if let Some(contents) = &self.storage.contents {
            contents.define(start.addr(), span.bytes as usize);
        }
        Native::Host(start)
    }

    fn brake(&self) -> Option<&dyn Brake> {
        Some(self)
    }

    fn hold_for_fork(&self) -> Held<'_> {
        Box::new(self.pool.hold())
    }

    fn resume_after_fork(&self) -> bool {
        self.lacks_workers.store(true, Relaxed);
        self.pool.work().watches.inherit();
        let cause = "the process was forked while this work was running, and it stayed in the parent; `sync` before forking";
        for batch in self.pool.forget_its_threads() {
            batch.fail_all(&Error::Device(cause.into()));
        }
        true
    }
}
