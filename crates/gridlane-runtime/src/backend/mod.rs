//! What a device must supply. A back end translates; the server decides.
//!
//! The server owns every policy: where a buffer lives, when commands are submitted, what must wait
//! for what, and which bytes a failure spoils. A [`Backend`] has a [`Storage`], compiles kernels and
//! runs [`Batch`]es of [`Command`]s on queues:
//!
//! 1. A queue runs its batches in the order given, and the commands of a batch in order. Each sees
//!    all that the ones before it wrote.
//! 2. A batch starts only once every fence of [`Batch::after`] has passed. Those fences always
//!    belong to batches that were submitted earlier, so waits cannot form a cycle.
//! 3. Every submitted batch passes its [`Fence`] in the end, whatever goes wrong. A command that
//!    fails is reported with [`Batch::fail`] before then, and the commands after it still run,
//!    but for launches whose [input has failed](Batch::has_failed_input).
//! 4. Once a fence has passed, the device touches no memory on behalf of that batch.

mod batch;
mod properties;
pub(crate) mod source;

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::task::{Poll, Waker};

use gridlane_ir::Kernel;
#[cfg(feature = "std")]
use gridlane_lower::{Capabilities, Variant};

pub use batch::{Batch, Command, Cubes, Dispatch, Replay};
pub use properties::{Clock, DeviceKind, DeviceProperties, Factor, MatrixShape};

use crate::Result;
#[cfg(feature = "std")]
pub use crate::cache::{BinaryCache, CacheEntry};
pub use crate::memory::{
    CopyQueue, Location, Page, Place, Storage, StorageError, StorageLimits, Transfer, WithinPage,
};
use source::Source;

/// The most queues that the server uses on one device. Further streams share them.
pub const MAX_QUEUES: usize = 8;

/// A run of bytes in a page. It starts on a multiple of its elements' alignment, and no more can be
/// assumed. The page of an empty span means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The page that holds the bytes.
    pub page: Page,
    /// The first byte, counted from the start of the page.
    pub offset: u64,
    /// How many bytes.
    pub bytes: u64,
}

impl Span {
    pub(crate) fn empty() -> Self {
        Self {
            page: Page::new(0, 0),
            offset: 0,
            bytes: 0,
        }
    }
}

/// Names a queue. It is below both [`MAX_QUEUES`] and [`DeviceProperties::queues`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct QueueId(pub u8);

impl QueueId {
    /// The queue's position in a table of queues.
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// The end of one batch. A queue's batches have the ticks 1, 2, 3 and so on; tick 0 has always
/// passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fence {
    /// The queue that runs the batch.
    pub queue: QueueId,
    /// The batch's position on that queue.
    pub tick: u64,
}

/// What a thread may do while it waits for a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// It may run queued commands itself.
    MayWork,
    /// It only sleeps, and the device must get there without it.
    Asleep,
}

/// Where bytes are, in the terms of the device's own API.
#[derive(Debug)]
#[non_exhaustive]
pub enum Native {
    /// Memory that the host can address.
    Host(*mut u8),
    /// An address that only the device can use.
    Address(u64),
    /// An object of the device's API, and the offset of the bytes in it.
    Object(Box<dyn Any + Send + Sync>, u64),
}

// SAFETY: the pointer is only carried here. Whoever reads through it needs `unsafe` of their own.
unsafe impl Send for Native {}
// SAFETY: as above.
unsafe impl Sync for Native {}

/// The memory that a kernel on the host's cores works in.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct ScratchNeed {
    /// What one worker needs. Never 0.
    pub(crate) bytes: u64,
    /// Whether several workers can share a launch, each with as much again.
    pub(crate) is_shared_out: bool,
}

/// A kernel that is ready to launch. The back end gets its own type back through [`Any`].
pub trait Compiled: Any + Send + Sync {
    /// About how many nanoseconds one cube takes, if that is known. The server holds cheap launches
    /// back to batch them, and starts the others as soon as
    /// [`DeviceProperties::submit_interval`] allows.
    fn cost_per_cube(&self) -> Option<u64> {
        None
    }

    /// The target code as pairs of a file extension and text. Asked for only when
    /// [`Settings::dump`](crate::Settings::dump) is set.
    fn listings(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Whether its binary came from a [`BinaryCache`], and not from the compiler.
    fn was_cached(&self) -> bool {
        false
    }

    /// The scratch memory that each launch must be given, as a buffer after the kernel's own.
    #[doc(hidden)]
    fn scratch(&self) -> Option<ScratchNeed> {
        None
    }

    /// For a variant: whether its code depends on this buffer starting where the variant says it does.
    #[doc(hidden)]
    fn needs_aligned(&self, _binding: u32) -> bool {
        true
    }

    /// For a variant that `warm` has made: has the driver do now what it would put off until the first
    /// launch. It may block.
    #[doc(hidden)]
    fn prime(&self) {}

    /// Checks how many buffers and scalars a launch of a user's own [`Source`] was given.
    fn check_arguments(&self, _buffers: usize, _scalars: usize) -> Result<()> {
        Ok(())
    }
}

/// Copies from one device straight to another. See [`Backend::peer_link`].
pub trait PeerLink {
    /// Copies `from`, on the peer, to `to`, and blocks until the bytes are there. Whatever the
    /// result, neither span is touched after the call, and batches submitted later see the copy.
    ///
    /// # Safety
    ///
    /// The spans have one length, which is not 0. Each lies in a page of its device that stays
    /// allocated meanwhile, and the batches that were using it have passed.
    unsafe fn copy(&self, from: Span, to: Span) -> Result<()>;
}

/// Locks that are held until this is dropped.
#[doc(hidden)]
pub type Held<'a> = Box<dyn Guards + 'a>;

#[doc(hidden)]
pub trait Guards {}

impl<T> Guards for T {}

/// What a device can do that is able to stop a running kernel.
#[doc(hidden)]
pub trait Brake {
    /// Some launches of this submitted batch have been marked as cancelled. Never blocks.
    fn interrupt(&self, batch: &Batch);

    /// Whether the queue has been on one launch for long.
    fn is_stalled(&self, queue: QueueId) -> bool;

    /// Waits for all submitted work, whose results nobody can read, and stops what takes too long.
    fn run_out(&self);
}

/// A device.
///
/// [`submit`](Self::submit) and [`completed`](Self::completed) are called under the server's lock and
/// must be quick. No method may call back into a client.
///
/// # Safety
///
/// Safe code relies on the rules in the [module's documentation](self), and on checked kernels
/// touching nothing outside their bindings.
pub unsafe trait Backend: Any + Send + Sync {
    /// What the device is and can do. The answer never changes.
    fn properties(&self) -> &DeviceProperties;

    /// The device's memory. A new page holds arbitrary bytes, but initialised ones.
    fn storage(&self) -> &dyn Storage;

    /// A way of its own to move buffers, if the device has a better one than commands on its
    /// queues. The server waits for all batches before it calls [`CopyQueue::wait_for_device`].
    fn copy_queue(&self) -> Option<Box<dyn CopyQueue + '_>> {
        None
    }

    /// Compiles a kernel. Several threads may be here at once.
    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Compiled>>;

    /// If the device has any, the runtime lowers each kernel for it, and calls
    /// [`compile_variant`](Self::compile_variant) in place of [`compile`](Self::compile).
    #[doc(hidden)]
    #[cfg(feature = "std")]
    fn capabilities(&self) -> Option<Capabilities> {
        None
    }

    /// Compiles code that is launched only where the variant's risks allow. Several threads may be
    /// here at once.
    #[doc(hidden)]
    #[cfg(feature = "std")]
    fn compile_variant(&self, variant: Variant) -> Result<Arc<dyn Compiled>> {
        self.compile(&variant.kernel)
    }

    /// Whether [`compile_source`](Self::compile_source) takes WGSL. If not, the runtime can translate that.
    fn takes_wgsl(&self) -> bool {
        false
    }

    /// Compiles a kernel that the user wrote in the device's own language. Its cube size has been
    /// checked. It is launched like any other, with its buffers and scalars in the order given.
    fn compile_source(&self, source: &Source) -> Result<Arc<dyn Compiled>> {
        Err(source.wrong_device(self.properties()))
    }

    /// Puts a batch on the queue that its fence names, making the queue if this is its first. Runs
    /// no kernel code. Dropping the `Arc` before the fence passes lets the server reuse the batch.
    ///
    /// # Safety
    ///
    /// The batch has its queue's next tick, and its programs came from this back end. Until its
    /// fence passes, its pages and host memory stay allocated, and no batch that is not ordered
    /// with it writes what it uses or uses what it writes.
    unsafe fn submit(&self, batch: Arc<Batch>);

    /// The last tick that `queue` has passed, or 0. Never blocks.
    fn completed(&self, queue: QueueId) -> u64;

    /// Whether a thread may [`wait`](Self::wait) in this way. The answer never changes. If none may sleep, the
    /// device needs a [`poll`](Self::poll). It then gets one queue, and no copies but commands on that.
    fn may_wait(&self, _waiting: Waiting) -> bool {
        true
    }

    /// Whether the fence of a submitted batch has passed. If not, `waker` is woken once when it has, with none of
    /// the device's locks held, and never from within `submit`. A device with no threads may do its work here.
    ///
    /// With `None`, the runtime has a thread of its own wait in the place of each queue's futures.
    fn poll(&self, _fence: Fence, _waker: &Waker) -> Option<Poll<()>> {
        None
    }

    /// Blocks until the fence of a submitted batch has passed. Several threads may be here at once.
    /// After an error the batch still counts as unfinished, and the wait may be repeated.
    fn wait(&self, fence: Fence, waiting: Waiting) -> Result<()>;

    /// Blocks until work that reached the device by other ways than `submit` is done: an
    /// application's own passes on a shared device, say. Relocation calls it before moving bytes.
    fn wait_for_outside_work(&self) -> Result<()> {
        Ok(())
    }

    /// A way to copy from `peer`'s memory to this device's that does not go through the host, if
    /// there is one. The back end gets its own type back from `peer` through [`Any`]. Asked before
    /// each [`transfer`](crate::Client::transfer), and never under a server's lock.
    fn peer_link<'a>(&'a self, _peer: &'a dyn Backend) -> Option<Box<dyn PeerLink + 'a>> {
        None
    }

    /// Where `span`, which is not empty, is. If [`DeviceProperties::host_addressable`], the answer
    /// is [`Native::Host`].
    fn native(&self, span: Span) -> Native;

    /// Asked before [`native`](Self::native). A device that allows no wait may put off getting a page's memory until a
    /// command uses it, and this fails until it has some.
    #[doc(hidden)]
    fn check_native(&self, _span: Span) -> Result<()> {
        Ok(())
    }

    /// `None` if a kernel that has started cannot be stopped.
    #[doc(hidden)]
    fn brake(&self) -> Option<&dyn Brake> {
        None
    }

    /// Takes the locks that a forked child needs, after the server's.
    #[doc(hidden)]
    fn hold_for_fork(&self) -> Held<'_> {
        Box::new(())
    }

    /// Makes the device work in a forked child, if it can, and starts no thread to do so.
    #[doc(hidden)]
    fn resume_after_fork(&self) -> bool {
        false
    }
}
