//! One open device: its server behind the channel, and all the slow work that is done unlocked.

mod dump;
mod fork;
mod kernels;
pub(crate) mod loans;
pub(crate) mod recording;
mod room;
mod timeline;
mod timer;
mod variants;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use web_time::Instant;

pub(crate) use kernels::{Entry, Executable, Kernels, Program, trace};
use loans::Loans;
use recording::Watches;
use timeline::Timeline;
pub(crate) use timeline::{Listener, ListenerId};
use timer::Timer;

use crate::backend::{Backend, Batch, DeviceProperties, Native, Waiting};
use crate::cache::Counters;
pub(crate) use crate::link::{Channel, Ticket};
use crate::link::{Link, Services};
use crate::memory::Resident;
use crate::memory::{self, Config, CopyQueue, Manager, Pool, Storage, Strategy};
use crate::server::{Access, BufferId, Bytes, Region, Server, Spans, StreamId, Thread, Work};
use crate::sync::{RwLock, thread};
use crate::{Error, Placement, Result, Settings};

pub(crate) struct Device {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) properties: DeviceProperties,
    pub(crate) settings: Settings,
    pub(crate) channel: Arc<Channel>,
    pub(crate) kernels: Kernels,
    pub(crate) watches: Watches,
    pub(crate) loans: Loans,
    pub(crate) counters: Counters,
    pub(crate) timeline: Timeline,
    attached: OnceLock<Box<dyn Any + Send + Sync>>,
    manager: Manager,
    link: Link,
    timer: Timer,
    /// Held shared while a caller writes a buffer through its pointer, so that relocation can wait.
    direct_writes: RwLock<()>,
}

fn start_watcher(watch: Box<dyn FnOnce() + Send>) -> Result<(), String> {
    let thread = thread::Builder::new().name("gridlane-watcher".into());
    thread.spawn(watch).map(drop).map_err(|it| it.to_string())
}

impl Device {
    pub(crate) fn new(backend: Arc<dyn Backend>, settings: Settings) -> Result<Self> {
        settings.validate()?;
        let is_browser = cfg!(target_family = "wasm");
        if let Some(limit) = settings.time_limit
            && (is_browser || backend.brake().is_none())
        {
            let id = &backend.properties().id;
            let expected = match is_browser {
                true => "no value in a browser, where no device can stop a kernel".into(),
                false => format!(
                    "no value on `{id}`, which cannot stop a kernel; only `cpu` and `interpreter` can"
                ),
            };
            let limit = format_args!("{limit:?}");
            return Err(Error::setting("GRIDLANE_TIME_LIMIT", limit, expected));
        }
        let limits = backend.storage().limits();
        let mut properties = backend.properties().clone();
        properties.memory_bytes = limits.capacity;
        properties.row_alignment = settings.row_alignment.unwrap_or(properties.row_alignment);
        properties.max_buffer_bytes = properties.max_buffer_bytes.min(limits.max_page);

        let spill = settings.spill.unwrap_or(properties.own_memory);
        let config = Config {
            budget: settings.memory_budget,
            spill_limit: spill.then(|| {
                settings
                    .spill_limit
                    .unwrap_or_else(|| memory::headroom::capacity() / 2)
            }),
            strategy: match settings.placement {
                Placement::Pooled => Strategy::Pooled,
                Placement::Separate => Strategy::Dedicated,
            },
            record: settings.memory_trace.is_some(),
        };
        let trace = settings.memory_trace.as_deref();
        let manager = Manager::new(trace).map_err(|error| {
            Error::file(
                "GRIDLANE_MEMORY_TRACE",
                trace.unwrap_or("".as_ref()),
                &error,
            )
        })?;
        if let Some(folder) = &settings.dump {
            dump::prepare(folder)?;
        }

        let services = Services {
            clock: Some(timer::now),
            spawn: Some(start_watcher),
        };
        let link = Link::new(Arc::clone(&backend), Pool::new(limits, config), services);
        let channel = Arc::clone(&link.channel);
        let (kernels, direct_writes) = (Kernels::default(), RwLock::new(()));
        Ok(Self {
            link,
            backend,
            properties,
            settings,
            channel,
            kernels,
            watches: Watches::default(),
            loans: Loans::default(),
            counters: Counters::default(),
            timeline: Timeline::default(),
            attached: OnceLock::new(),
            manager,
            timer: Timer::default(),
            direct_writes,
        })
    }

    /// Whether the runtime may wait for the device when it likes.
    pub(crate) fn may_wait(&self) -> bool {
        self.link.may_wait()
    }

    /// Comes before any result is handed out.
    #[inline]
    pub(crate) fn check_copies(&self) -> Result<()> {
        self.link.check_copies()
    }

    /// What the tuner, in a layer above, keeps for this device.
    pub(crate) fn attached<T: Any + Default + Send + Sync>(&self) -> &T {
        let attached = self.attached.get_or_init(|| Box::new(T::default()));
        attached.downcast_ref().expect("only one type is attached")
    }

    /// Runs an operation that may leave pages or a trace to be dealt with, and deals with them.
    pub(crate) fn call_and_collect<R>(&self, operation: impl FnOnce(&mut Server) -> R) -> R {
        let (result, due) = self
            .channel
            .call(|it| (operation(it), it.pool.needs_collect()));
        if due && self.channel.check().is_ok() {
            self.manager.collect(self);
        }
        self.timeline.collect(&self.channel);
        result
    }

    /// Allocates `bytes`, never 0, with one holder.
    pub(crate) fn allocate(&self, bytes: u64, stream: StreamId) -> Result<BufferId> {
        self.channel.check()?;
        let queue = stream.queue.0.into();
        let quick = |server: &mut Server| {
            let allocation = server.pool.try_allocate(bytes, queue)?;
            Some(server.adopt(allocation, Thread::current()))
        };
        if let Some(buffer) = self.call_and_collect(quick) {
            return Ok(buffer);
        }
        let _busy = recording::busy();
        let allocation =
            (self.loans).insist(|| Ok(self.manager.allocate(self, bytes, queue)?))?;
        Ok(self.call_and_collect(|server| server.adopt(allocation, Thread::current())))
    }

    /// The size of a buffer that a recording has left with no memory.
    pub(crate) fn bytes_unplaced(&self, buffer: BufferId) -> Option<u64> {
        (self.channel).call(|server| server.pool.bytes_unplaced(buffer.slot))
    }

    /// Gives a buffer memory if it has none, and says which bytes are new.
    #[cold]
    pub(crate) fn place(&self, buffer: BufferId, stream: StreamId) -> Result<Option<Region>> {
        let Some(bytes) = self.bytes_unplaced(buffer) else {
            return Ok(None);
        };
        let donor = self.allocate(bytes, stream)?;
        let mut spans = Spans::new();
        let whole = |buffer| Region {
            buffer,
            bytes: Bytes::new(0, bytes),
        };
        let mut hand_over = |server: &mut Server| {
            let is_located = server.locate(&[whole(donor).read()], &mut spans);
            is_located.then(|| server.place(buffer, donor)).is_some()
        };
        let mut outcome = Ok(());
        // Another thread may have begun to move the donor.
        if !self.channel.call(&mut hand_over) {
            let resident = (self.manager).make_resident(self, &[donor.slot], stream.queue.0.into());
            outcome = resident.map(|_resident| assert!(self.channel.call(hand_over)));
        }
        self.call_and_collect(|server| server.release(donor));
        outcome?;
        Ok(Some(whole(buffer)))
    }

    /// Runs `operation` under the lock with the places of `accesses`, first waiting for those that
    /// are moving and bringing back those that are spilled. The caller holds the buffers. A thread
    /// that is recording is refused: what it may queue has been captured before it gets here.
    #[inline]
    pub(crate) fn with_resident<R>(
        &self,
        stream: StreamId,
        accesses: &[Access],
        operation: impl FnOnce(&mut Server, &mut Spans) -> R,
    ) -> Result<R> {
        recording::forbid()?;
        self.channel.check()?;
        self.watches.admit(self, stream, accesses);
        let mut operation = Some(operation);
        let mut spans = Spans::new();
        let mut resident = None;
        loop {
            let result = self.channel.call(|server| {
                let operation = operation.take_if(|_| {
                    !self.loans.is_taken(accesses) && server.locate(accesses, &mut spans)
                })?;
                Some(operation(server, &mut spans))
            });
            drop(resident);
            if let Some(result) = result {
                return Ok(result);
            }
            resident = Some(self.make_resident(stream, accesses)?);
        }
    }

    #[cold]
    fn make_resident(&self, stream: StreamId, accesses: &[Access]) -> Result<Resident<'_>> {
        self.loans.wait_if_taken(accesses);
        for access in accesses {
            self.place(access.region.buffer, stream)?;
        }
        let slots: Vec<_> = accesses
            .iter()
            .map(|access| access.region.buffer.slot)
            .collect();
        let queue = stream.queue.0.into();
        (self.loans).insist(|| Ok(self.manager.make_resident(self, &slots, queue)?))
    }

    /// Queues a command, and holds the caller back if the device is far behind.
    #[inline]
    pub(crate) fn enqueue(
        &self,
        work: Work<'_>,
        push: impl FnOnce(&mut Batch, &mut Spans),
    ) -> Result<()> {
        let (stream, accesses) = (work.stream, work.accesses);
        let record = |server: &mut Server, spans: &mut Spans| {
            server.record(work, |batch| push(batch, spans));
            (
                server.needs_timer(stream.queue),
                server.backlog(stream.queue),
            )
        };
        let (needs_timer, backlog) = self.with_resident(stream, accesses, record)?;
        if needs_timer {
            match self.may_wait() {
                false => timer::arm_by_work(&self.channel),
                true => self.timer.arm(&self.channel),
            }
        }
        if let Some(backlog) = backlog {
            // The command is queued either way, and a wait that matters will meet the error again.
            let _ = self.channel.wait(backlog, Waiting::Asleep);
        }
        self.timeline.collect(&self.channel);
        Ok(())
    }

    /// Writes a region that only the caller can reach straight through its pointer, if the device
    /// allows that and no command is using it.
    pub(crate) fn write_directly(&self, stream: StreamId, region: Region, data: &[u8]) -> bool {
        if !self.properties.host_addressable || self.properties.tracks_contents {
            return false;
        }
        if self.channel.check().is_err() || !self.may_wait() {
            return false;
        }
        self.watches.admit(self, stream, &[region.written()]);
        let _writing = self.direct_writes.read();
        let span = self.channel.call(|server| server.claim_idle(region));
        let Some(Native::Host(target)) = span.map(|span| self.backend.native(span)) else {
            return false;
        };
        assert_eq!(data.len() as u64, region.bytes.len());
        // SAFETY: the region is that long. No command uses it, none can be recorded without the
        // caller's handle, and relocation waits for `direct_writes` before it copies anything.
        unsafe { std::ptr::copy(data.as_ptr(), target, data.len()) };
        true
    }

    pub(crate) fn cleanup(&self) -> Result<()> {
        self.channel.check()?;
        let cleaned = self.manager.cleanup(self);
        self.timeline.save(&self.channel);
        Ok(cleaned?)
    }

    /// Blocks until all work that has been given a buffer's place has ended or, if nobody may wait, is ahead of all later work.
    fn drain(&self) -> Result<()> {
        self.channel.check()?;
        drop(self.direct_writes.write());
        self.link.drain()
    }
}

impl memory::Device for Device {
    fn with_pool<R>(&self, f: impl FnOnce(&mut Pool) -> R) -> R {
        self.link.with_pool(f)
    }

    fn storage(&self) -> &dyn Storage {
        self.link.storage()
    }

    fn with_copy_queue<R>(&self, f: impl FnOnce(&mut dyn CopyQueue) -> R) -> R {
        let _span = tracing::debug_span!("relocate").entered();
        let usage = || self.channel.call(|server| server.pool.usage());
        let before = self.timeline.is_on().then(|| (Instant::now(), usage()));
        let result = f(&mut self.link.copies(&|| self.drain()));
        if let Some((start, before)) = before {
            let after = usage();
            let bytes @ [moved, spilled, restored] = [
                after.moved_bytes - before.moved_bytes,
                after.total_spilled_bytes - before.total_spilled_bytes,
                after.total_restored_bytes - before.total_restored_bytes,
            ];
            if bytes != [0; 3] {
                let details = format_args!(
                    r#"{{"moved":{moved},"spilled":{spilled},"restored":{restored}}}"#
                );
                (self.timeline).host_work(("relocation", "relocation"), start, details);
            }
        }
        result
    }

    fn poll(&self) {
        self.link.poll();
    }

    fn warn(&self, message: &str) {
        self.link.warn(message);
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if let (Ok(()), Some(brake)) = (self.channel.check(), self.backend.brake()) {
            self.channel.call(Server::flush_all);
            brake.run_out();
        }
        self.link.forget_copies();
        // A failed wait may be repeated; if it fails again, leaking is the only safe thing left.
        if self.drain().or_else(|_| self.drain()).is_ok() {
            self.timeline.save(&self.channel);
            self.manager.shutdown(self);
        } else {
            self.channel.call(Server::abandon);
            std::mem::forget(Arc::clone(&self.backend));
        }
    }
}
