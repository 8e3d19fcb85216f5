//! Commands as data, in flat tables that keep their capacity, so that recording allocates nothing.

use crate::sync::OnceLock;
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::ops::Range;
use core::panic::Location;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;

use super::{Compiled, Fence, Span};
use crate::Error;
use crate::process::Mutex;
use crate::server::Ledger;
use crate::sort::sort_by_number;

/// One step of a [`Batch`]. Only the bindings of a launch can be empty spans.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Command<'a> {
    /// Copies host bytes to the device.
    Write {
        /// As many bytes as `to` has. They stay valid until the batch's fence passes.
        from: &'a [u8],
        /// Where they go.
        to: Span,
    },
    /// Copies device bytes to the host. They must be there by the time that the fence passes.
    Read {
        /// What to read.
        from: Span,
        /// Room for `from.bytes` bytes, perhaps uninitialised, that nothing else uses meanwhile.
        to: *mut u8,
    },
    /// Copies between spans of one length. They may share a page, but never overlap.
    Copy {
        /// What to read.
        from: Span,
        /// What to write.
        to: Span,
    },
    /// Sets every byte to zero.
    Zero(Span),
    /// Says that these bytes now belong to a new buffer that nothing has written. Only a
    /// device that [tracks contents](super::DeviceProperties::tracks_contents) need do anything.
    Discard(Span),
    /// Runs a kernel.
    Launch(Dispatch<'a>),
    /// Notes the time with [`Batch::stamp`], once the commands before it are done.
    Timestamp,
}

/// One launch of a kernel.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Dispatch<'a> {
    /// What [`Backend::compile`](super::Backend::compile) gave.
    pub program: &'a Arc<dyn Compiled>,
    /// How many cubes to run.
    pub cubes: Cubes,
    /// The kernel's buffers, in order. One that it writes overlaps no other.
    pub buffers: &'a [Span],
    /// The bits of the kernel's scalars, in order.
    pub scalars: &'a [u64],
}

/// The number of cubes on each axis of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cubes {
    /// Known now: none is 0, and they are within the device's limits.
    Direct([u32; 3]),
    /// Three `u32`s to read when the launch starts. A 0 means no work; counts that fail
    /// [`check_cube_count`](super::DeviceProperties::check_cube_count) fail the command.
    Indirect(Span),
}

/// Host memory that whoever recorded the command keeps alive until the batch's fence passes.
#[derive(Clone, Copy)]
struct HostPointer(*mut u8);

// SAFETY: only the one command that holds the pointer uses the memory, on whichever thread runs it.
unsafe impl Send for HostPointer {}
// SAFETY: as above.
unsafe impl Sync for HostPointer {}

enum Entry {
    WriteInline {
        start: usize,
        to: Span,
    },
    Write {
        from: HostPointer,
        to: Span,
    },
    Read {
        from: Span,
        to: HostPointer,
    },
    Copy {
        from: Span,
        to: Span,
    },
    Zero(Span),
    Discard(Span),
    Launch {
        program: usize,
        cubes: Cubes,
        buffers: Range<usize>,
        scalars: Range<usize>,
        caller: &'static Location<'static>,
    },
    Timestamp,
}

/// What the back end has reported, by the index of the command.
#[derive(Default)]
struct Outcome {
    failures: Vec<(usize, Error)>,
    times: Vec<(usize, Duration)>,
    /// Whether each command has been cancelled. Empty if none has.
    cancelled: Vec<bool>,
}

/// The commands of a [graph](crate::Graph), for as long as its buffers stay where they are.
///
/// Every batch that has the same `Replay` has the very same commands, none of which is a read or a
/// timestamp. When an address changes, the server makes a new one.
pub struct Replay {
    commands: Batch,
    native: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Replay {
    pub(crate) fn new(commands: Batch) -> Self {
        Self {
            commands,
            native: OnceLock::new(),
        }
    }

    /// The back end's own form of these commands, which `build` makes the first time. It is `None`
    /// if another type is kept already. The value may be dropped under the server's lock.
    pub fn native<T: Any + Send + Sync>(&self, build: impl FnOnce() -> T) -> Option<&T> {
        self.native.get_or_init(|| Box::new(build())).downcast_ref()
    }
}

/// Commands that are submitted together, and what became of them.
#[derive(Default)]
pub struct Batch {
    fence: Fence,
    after: Vec<Fence>,
    /// If there is one, the commands are its own, and the tables below are empty.
    replay: Option<Arc<Replay>>,
    entries: Vec<Entry>,
    programs: Vec<Arc<dyn Compiled>>,
    buffers: Vec<Span>,
    scalars: Vec<u64>,
    inline: Vec<u8>,
    failed: AtomicBool,
    has_cancelled: AtomicBool,
    outcome: Mutex<Outcome>,
    /// Its device's, from when it is first closed.
    ledger: Option<Arc<Ledger>>,
}

impl Batch {
    /// The fence that passes when this batch is done. It names the batch's queue.
    pub fn fence(&self) -> Fence {
        self.fence
    }

    /// Fences that must pass before this batch starts. They are of other queues, unless the device is one that
    /// [nobody may wait for](super::Backend::may_wait): there a write may be of what an earlier read brings.
    pub fn after(&self) -> &[Fence] {
        &self.after
    }

    /// The graph that this batch replays, if it does. A back end that has no graphs of its own just
    /// runs the commands.
    pub fn replay(&self) -> Option<&Replay> {
        self.replay.as_deref()
    }

    #[inline]
    fn tables(&self) -> &Self {
        self.replay().map_or(self, |replay| &replay.commands)
    }

    /// How many commands there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.tables().entries.len()
    }

    /// Whether there are no commands. An empty batch still passes its fence.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The command at `index`.
    ///
    /// # Panics
    ///
    /// If `index` is not below [`len`](Self::len).
    #[inline(always)]
    pub fn command(&self, index: usize) -> Command<'_> {
        self.tables().own_command(index)
    }

    /// Inlined, each caller unpacks only what it uses.
    #[inline(always)]
    fn own_command(&self, index: usize) -> Command<'_> {
        match self.entries[index] {
            Entry::WriteInline { start, to } => Command::Write {
                from: &self.inline[start..][..to.bytes as usize],
                to,
            },
            Entry::Write { from, to } => {
                // SAFETY: the caller of `push_write` keeps these bytes alive and unchanged.
                let from = unsafe { core::slice::from_raw_parts(from.0, to.bytes as usize) };
                Command::Write { from, to }
            }
            Entry::Read { from, to } => Command::Read { from, to: to.0 },
            Entry::Copy { from, to } => Command::Copy { from, to },
            Entry::Zero(span) => Command::Zero(span),
            Entry::Discard(span) => Command::Discard(span),
            Entry::Launch {
                program,
                cubes,
                ref buffers,
                ref scalars,
                ..
            } => Command::Launch(Dispatch {
                program: &self.programs[program],
                cubes,
                buffers: &self.buffers[buffers.clone()],
                scalars: &self.scalars[scalars.clone()],
            }),
            Entry::Timestamp => Command::Timestamp,
        }
    }

    /// The commands, in order.
    pub fn commands(&self) -> impl ExactSizeIterator<Item = Command<'_>> {
        (0..self.len()).map(|index| self.command(index))
    }

    /// Reports that the command at `index` failed. The first report for a command counts.
    pub fn fail(&self, index: usize, error: Error) {
        let error = match self.tables().entries.get(index) {
            Some(Entry::Launch { caller, .. }) => error.launched_from(caller),
            _ => error,
        };
        self.outcome.lock().failures.push((index, error));
        self.failed.store(true, Ordering::Release);
        if let Some(ledger) = &self.ledger {
            ledger.fail(self.fence, index);
        }
    }

    /// Whether the launch at `index` reads bytes that a failure has spoiled. If so, leave it out and
    /// report nothing: it could run for ever on such input, and its outputs take that failure.
    ///
    /// The answer takes in the failures that have been reported so far, in this batch and in those
    /// that it comes after. Ask in the order of the commands.
    #[inline]
    pub fn has_failed_input(&self, index: usize) -> bool {
        let ledger = self.ledger.as_deref().filter(|it| it.has_failures());
        ledger.is_some_and(|ledger| ledger.has_failed_input(self.fence, index))
    }

    /// Whether the launch at `index` has been cancelled.
    #[doc(hidden)]
    #[inline]
    pub fn is_cancelled(&self, index: usize) -> bool {
        self.has_cancelled.load(Ordering::Acquire)
            && self.outcome.lock().cancelled.get(index) == Some(&true)
    }

    /// Reports that every command failed, as when the device is lost.
    pub fn fail_all(&self, error: &Error) {
        (0..self.len()).for_each(|index| self.fail(index, error.clone()));
    }

    /// Reports when the [`Command::Timestamp`] at `index` was reached, on a clock that all of the
    /// device's queues share.
    pub fn stamp(&self, index: usize, time: Duration) {
        self.outcome.lock().times.push((index, time));
    }
}

/// The recording side.
impl Batch {
    pub(crate) fn close(&mut self, fence: Fence, ledger: &Arc<Ledger>) {
        self.fence = fence;
        self.ledger.get_or_insert_with(|| Arc::clone(ledger));
    }

    /// Marks some commands of a submitted batch as cancelled. It matters only for launches.
    pub(crate) fn cancel(&self, is_meant: impl Fn(usize) -> bool) {
        let cancelled = &mut self.outcome.lock().cancelled;
        cancelled.resize(self.len(), false);
        for (index, is_cancelled) in cancelled.iter_mut().enumerate() {
            *is_cancelled |= is_meant(index);
        }
        self.has_cancelled.store(true, Ordering::Release);
    }

    /// Fills an empty batch, which takes no further commands.
    pub(crate) fn set_replay(&mut self, replay: Arc<Replay>) {
        assert!(self.is_empty());
        self.replay = Some(replay);
    }

    pub(crate) fn add_after(&mut self, fence: Fence) {
        match self
            .after
            .iter_mut()
            .find(|known| known.queue == fence.queue)
        {
            Some(known) => known.tick = known.tick.max(fence.tick),
            None => self.after.push(fence),
        }
    }

    /// Records a write of a few bytes, which the batch copies and keeps.
    pub(crate) fn push_write_inline(&mut self, from: &[u8], to: Span) {
        assert_eq!(from.len() as u64, to.bytes);
        self.entries.push(Entry::WriteInline {
            start: self.inline.len(),
            to,
        });
        self.inline.extend_from_slice(from);
    }

    /// # Safety
    ///
    /// `to.bytes` bytes at `from` stay alive and unchanged until the batch's fence passes.
    pub(crate) unsafe fn push_write(&mut self, from: *const u8, to: Span) {
        self.entries.push(Entry::Write {
            from: HostPointer(from.cast_mut()),
            to,
        });
    }

    /// # Safety
    ///
    /// `from.bytes` bytes at `to` stay alive and otherwise unused until the batch's fence passes.
    pub(crate) unsafe fn push_read(&mut self, from: Span, to: *mut u8) {
        self.entries.push(Entry::Read {
            from,
            to: HostPointer(to),
        });
    }

    pub(crate) fn push_copy(&mut self, from: Span, to: Span) {
        self.entries.push(Entry::Copy { from, to });
    }

    pub(crate) fn push_zero(&mut self, span: Span) {
        self.entries.push(Entry::Zero(span));
    }

    pub(crate) fn push_discard(&mut self, span: Span) {
        self.entries.push(Entry::Discard(span));
    }

    pub(crate) fn push_timestamp(&mut self) {
        self.entries.push(Entry::Timestamp);
    }

    #[inline(always)]
    pub(crate) fn push_launch(
        &mut self,
        program: &Arc<dyn Compiled>,
        cubes: Cubes,
        buffers: &[Span],
        scalars: &[u64],
        caller: &'static Location<'static>,
    ) {
        // Launches mostly repeat a few kernels, and finding one again saves two atomic operations.
        let recent = self.programs.len().saturating_sub(4)..self.programs.len();
        let known = recent
            .rev()
            .find(|&index| Arc::ptr_eq(&self.programs[index], program));
        let program = known.unwrap_or_else(|| {
            self.programs.push(Arc::clone(program));
            self.programs.len() - 1
        });
        let (first_buffer, first_scalar) = (self.buffers.len(), self.scalars.len());
        // There are few, so a call of `memcpy` would cost more than the copying.
        buffers.iter().for_each(|&span| self.buffers.push(span));
        scalars.iter().for_each(|&bits| self.scalars.push(bits));
        self.entries.push(Entry::Launch {
            program,
            cubes,
            buffers: first_buffer..self.buffers.len(),
            scalars: first_scalar..self.scalars.len(),
            caller,
        });
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Acquire)
    }

    /// The first failure so far of each of these commands that has one, by rising index.
    pub(crate) fn failures(&self, commands: Range<usize>) -> Vec<(usize, Error)> {
        if !self.has_failed() {
            return Vec::new();
        }
        let outcome = self.outcome.lock();
        let within = outcome
            .failures
            .iter()
            .filter(|it| commands.contains(&it.0));
        let mut failures: Vec<_> = within.cloned().collect();
        sort_by_number(&mut failures, |(index, _)| *index as u64);
        failures.dedup_by_key(|(index, _)| *index);
        failures
    }

    /// What the back end reported for the timestamp at `index`.
    pub(crate) fn time(&self, index: usize) -> Option<Duration> {
        let outcome = self.outcome.lock();
        outcome
            .times
            .iter()
            .find(|(at, _)| *at == index)
            .map(|(_, time)| *time)
    }

    /// Empties the batch and keeps its capacity.
    pub(crate) fn clear(&mut self) {
        self.after.clear();
        self.replay = None;
        self.entries.clear();
        self.programs.clear();
        self.buffers.clear();
        self.scalars.clear();
        self.inline.clear();
        *self.failed.get_mut() = false;
        *self.has_cancelled.get_mut() = false;
        *self.outcome.get_mut() = Outcome::default();
    }
}
