//! The words in which a client describes a command to the server.

use crate::sync::OnceLock;
use alloc::sync::Arc;
use core::time::Duration;

use crate::Error;
use crate::backend::{Fence, MAX_QUEUES, QueueId};
use crate::memory::Slot;

/// A range of a buffer's bytes. Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bytes {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Bytes {
    pub(crate) const ALL: Self = Self::new(0, u64::MAX);

    pub(crate) const fn new(start: u64, end: u64) -> Self {
        Self { start, end }
    }

    pub(crate) fn len(self) -> u64 {
        self.end - self.start
    }

    #[inline]
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    #[inline]
    pub(crate) fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub(crate) fn hull(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }
}

/// Names one allocation. Slots are reused; serial numbers are not, on any device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BufferId {
    pub(crate) slot: Slot,
    pub(crate) serial: u64,
}

/// Some bytes of one allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) buffer: BufferId,
    pub(crate) bytes: Bytes,
}

impl Region {
    #[inline]
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.buffer.serial == other.buffer.serial && self.bytes.overlaps(other.bytes)
    }

    pub(crate) fn read(self) -> Access {
        Access {
            region: self,
            reads: true,
            writes: false,
            replaces: false,
        }
    }

    pub(crate) fn written(self) -> Access {
        Access {
            region: self,
            reads: false,
            writes: true,
            replaces: false,
        }
    }
}

/// What one command does to a region.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub(crate) region: Region,
    pub(crate) reads: bool,
    pub(crate) writes: bool,
    /// Whether a launch that succeeds leaves none of the region's old failures.
    pub(crate) replaces: bool,
}

/// How a command passes failures on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Writes every byte of its one region from good data.
    Overwrite,
    /// Copies its first region to its second.
    Copy,
    /// May write any part of what it writes, from any part of what it reads.
    Compute,
    /// Changes no buffer's value. A failure goes to its receipt, and not to its stream.
    Observe,
    /// Clears the failures of a footprint that later commands will write.
    Forget,
    /// Undoes a `Forget`, since those commands will not come.
    Restore,
}

/// A stream, and the queue that it shares with others once all queues are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamId {
    pub(crate) serial: u64,
    pub(crate) queue: QueueId,
}

/// What became of one command, and the host memory that the command uses. The server holds it
/// until the command has settled.
#[derive(Default)]
pub(crate) struct Receipt<T: ?Sized = dyn Send + Sync> {
    pub(crate) failure: OnceLock<Error>,
    pub(crate) time: OnceLock<Duration>,
    pub(crate) payload: T,
}

impl<T> Receipt<T> {
    pub(crate) fn new(payload: T) -> Arc<Self> {
        Arc::new(Self {
            failure: OnceLock::new(),
            time: OnceLock::new(),
            payload,
        })
    }

    /// Whether the command, which has settled, succeeded.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.failure
            .get()
            .map_or(Ok(()), |failure| Err(failure.clone()))
    }
}

/// One tick for each queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ticks([u64; MAX_QUEUES]);

impl Ticks {
    #[inline]
    pub(crate) fn of(&self, queue: QueueId) -> u64 {
        self.0[queue.index()]
    }

    #[inline]
    pub(crate) fn passed(&self, fence: Fence) -> bool {
        fence.tick <= self.of(fence.queue)
    }

    #[inline]
    pub(crate) fn raise(&mut self, fence: Fence) {
        self.0[fence.queue.index()] = fence.tick.max(self.of(fence.queue));
    }

    /// The fences of the queues whose tick is not 0.
    pub(crate) fn fences(self) -> impl Iterator<Item = Fence> {
        let fences = (0..).zip(self.0).map(|(queue, tick)| Fence {
            queue: QueueId(queue),
            tick,
        });
        fences.filter(|fence| fence.tick > 0)
    }
}

impl FromIterator<Fence> for Ticks {
    fn from_iter<I: IntoIterator<Item = Fence>>(fences: I) -> Self {
        let mut ticks = Self::default();
        fences.into_iter().for_each(|fence| ticks.raise(fence));
        ticks
    }
}
