//! The handle through which a program uses a device.

mod data;
mod overwrite;
mod pending;
mod read;
mod resource;
mod scratch;
mod steps;
mod transfer;
mod write;

use std::fmt;
use std::sync::Arc;

pub use data::HostData;
pub(crate) use data::with_room;
pub use pending::Pending;
pub(crate) use pending::{Finish, all_settled};
pub use read::Readable;
pub(crate) use read::{Sealed, delivery};
pub use resource::Resource;
pub(crate) use write::check_lengths;

use crate::backend::DeviceProperties;
use crate::cache::CacheStats;
use crate::device::Device;
use crate::device::recording;
use crate::memory::MemoryUsage;
use crate::server::{Effect, Server, StreamId, SyncId, Syncs, Work};
use crate::{Error, Result, Settings};

struct Stream {
    device: Arc<Device>,
    id: StreamId,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.device
            .channel
            .call(|server| server.close_stream(self.id));
    }
}

/// A sync that has begun. It has its id until it has answered.
struct OpenSync {
    stream: Arc<Stream>,
    id: Option<SyncId>,
}

impl OpenSync {
    fn end<R>(&mut self, how: fn(&mut Syncs, SyncId) -> R) -> Option<R> {
        let (sync, Stream { device, id }) = (self.id.take()?, &*self.stream);
        Some(device.channel.call(|server| how(server.syncs(*id), sync)))
    }

    fn answer(mut self) -> Result<()> {
        self.end(Syncs::answer).flatten().map_or(Ok(()), Err)
    }
}

impl Drop for OpenSync {
    fn drop(&mut self) {
        self.end(Syncs::abandon);
    }
}

/// One stream of work on a device. Clones share the stream.
///
/// Calls queue their work and return. Work on one stream runs in order; work on different streams
/// may overlap, unless one writes bytes that the other uses, and then it runs in the order of the
/// calls.
#[derive(Clone)]
pub struct Client {
    stream: Arc<Stream>,
}

impl Client {
    pub(crate) fn on(device: Arc<Device>) -> Self {
        let id = device.channel.call(Server::open_stream);
        Self {
            stream: Arc::new(Stream { device, id }),
        }
    }

    /// A new stream on the device that holds `buffer`.
    #[doc(hidden)]
    pub fn holding<T>(buffer: &crate::Buffer<T>) -> Self {
        Self::on(Arc::clone(buffer.view.device()))
    }

    #[inline]
    pub(crate) fn device(&self) -> &Arc<Device> {
        &self.stream.device
    }

    #[inline]
    pub(crate) fn stream_id(&self) -> StreamId {
        self.stream.id
    }

    /// A client on a new stream of the same device.
    #[must_use]
    pub fn stream(&self) -> Self {
        Self::on(Arc::clone(self.device()))
    }

    /// What the device is, and its limits.
    pub fn properties(&self) -> &DeviceProperties {
        &self.device().properties
    }

    /// The settings that the device was opened with.
    pub fn settings(&self) -> &Settings {
        &self.device().settings
    }

    /// Whether two clients share a server, and so can use each other's buffers.
    pub fn same_device(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.device(), other.device())
    }

    /// Starts the small work that this stream is holding back to batch. Large work starts by itself.
    pub fn flush(&self) {
        self.device()
            .channel
            .call(|server| server.flush(self.stream.id.queue));
    }

    /// Waits for this stream's work, and gives its first failure since the last `sync`.
    pub fn sync(&self) -> Result<()> {
        self.sync_async().wait_as("sync", "`sync_async`")
    }

    /// As [`sync`](Self::sync), for the work queued so far, without blocking. If the future is
    /// dropped, its failure is left to the next `sync`.
    pub fn sync_async(&self) -> Pending<()> {
        if let Err(error) = recording::forbid() {
            return self.after_queued_work(Err(error));
        }
        let (device, stream) = (self.device(), self.stream.id);
        let (fence, id) = device.channel.call(|server| {
            let fence = server.flush(stream.queue);
            (fence, server.syncs(stream).begin(fence.tick))
        });
        let sync = OpenSync {
            stream: Arc::clone(&self.stream),
            id: Some(id),
        };
        Pending::new(Arc::clone(device), fence, Ok(Box::new(|| sync.answer())))
    }

    /// Stops the launches that have been queued on this stream and have not ended, and returns without
    /// waiting for them. Each fails with [`Error::Cancelled`], and spoils its outputs as a fault does.
    /// Reads, writes, copies, later launches and other streams go on.
    ///
    /// Only the CPU and the interpreter can do this. On other devices it is an error, and does nothing.
    pub fn cancel(&self) -> Result<()> {
        let device = self.device();
        device.channel.check()?;
        let Some(brake) = device.backend.brake() else {
            return Err(Error::Invalid(format!(
                "the device `{}` cannot stop a kernel; only `cpu` and `interpreter` can",
                device.properties.id
            )));
        };
        (device.channel).call(|server| server.cancel(self.stream.id, brake));
        Ok(())
    }

    /// Whether this is a forked child in which the device cannot be used.
    #[doc(hidden)]
    pub fn is_lost_to_a_fork(&self) -> bool {
        self.device().channel.check().is_err()
    }

    /// How many kernels this device has compiled or loaded, and how many keys it has tuned.
    pub fn cache_stats(&self) -> CacheStats {
        self.device().counters.stats()
    }

    /// What the device's memory pool holds, and has done.
    pub fn memory_usage(&self) -> MemoryUsage {
        self.device().call_and_collect(Server::poll);
        self.device().channel.call(|server| server.pool.usage())
    }

    /// Packs the device's buffers together and gives the memory that is then free back to the
    /// system. It waits for the device only if it must to do that, so it is no [`sync`](Self::sync).
    pub fn memory_cleanup(&self) -> Result<()> {
        self.device().cleanup()
    }

    /// A command on this stream that moves `bytes`, and has no accesses or receipt yet.
    pub(crate) fn work(&self, effect: Effect, bytes: u64) -> Work<'static> {
        const BYTES_PER_NANOSECOND: u64 = 8;
        let nanos = bytes / BYTES_PER_NANOSECOND;
        Work {
            stream: self.stream.id,
            accesses: &[],
            confined: &[],
            effect,
            nanos,
            receipt: None,
            kernel: None,
        }
    }

    /// Submits this stream's work, and gives a future that calls `finish` once it has settled.
    pub(crate) fn after_queued_work<T>(&self, finish: Result<pending::Finish<T>>) -> Pending<T> {
        let fence = self
            .device()
            .channel
            .call(|server| server.flush(self.stream.id.queue));
        Pending::new(Arc::clone(self.device()), fence, finish)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Client of {}, stream {}",
            self.properties().id,
            self.stream.id.serial
        )
    }
}
