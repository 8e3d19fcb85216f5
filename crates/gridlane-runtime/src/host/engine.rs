//! What a compiler or an interpreter supplies to become a device.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gridlane_ir::Kernel;

use crate::Result;
use crate::backend::DeviceProperties;

/// Turns kernels into programs that run on the host.
pub trait Engine: Send + Sync + 'static {
    /// The device's names and limits. The back end fills in its cores and queues.
    fn properties(&self) -> DeviceProperties;

    /// Compiles a kernel. Several threads may be here at once.
    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Program>>;

    /// The record of written bytes, if the engine keeps one.
    fn contents(&self) -> Option<Arc<dyn Contents>> {
        None
    }
}

/// A kernel that is ready to run.
///
/// # Safety
///
/// For a checked kernel, [`run`](Self::run) touches no memory but the call's buffers and its scratch, writes only
/// buffers that the kernel says it writes, and leaves every byte initialised. It may read a buffer's byte as part of the
/// aligned word of four that holds it, and then ignores the others.
pub unsafe trait Program: Send + Sync + 'static {
    /// The scratch memory that a run needs.
    fn scratch_bytes(&self) -> usize;

    /// About how many nanoseconds a cube takes; `None` if the kernel has loops of unknown length.
    fn cost_per_cube(&self) -> Option<u64>;

    /// Whether a launch may be cut into several runs. If not, one run gets all its cubes.
    fn splits(&self) -> bool {
        true
    }

    /// The target code, as pairs of a file extension and text.
    fn listings(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Whether its code came from the cache on disk.
    fn was_cached(&self) -> bool {
        false
    }

    /// What the runs of a launch may have in [`Call::proved`]. The launch will take about so many nanoseconds, which
    /// bounds the time that is worth spending here.
    ///
    /// # Safety
    ///
    /// The call is as for [`run`](Self::run), and the buffers that the kernel only reads hold what its runs will find.
    unsafe fn prove(&self, _call: &Call<'_>, _nanos: u64) -> Proved {
        Proved::NOTHING
    }

    /// Runs `cubes`, which are linear indices with x fastest. Other threads may be running other cubes of the launch.
    /// A program may trade a few cubes between neighbouring runs, so long as the launch runs each once.
    /// A run that sees [`Call::faulted`] set may stop at any point and return `Ok`.
    ///
    /// # Safety
    ///
    /// The call has the kernel's buffers and scalars, and `cubes` is not empty and lies in its grid. Each buffer is
    /// initialised, aligned for its elements, and used meanwhile only by this launch or by readers of bytes that it
    /// does not write. `scratch` is aligned to 64 bytes, and has [`scratch_bytes`](Self::scratch_bytes) initialised
    /// bytes of any value that nothing else uses. An unchecked kernel causes no fault. The call's
    /// `proved` is the same in all runs of the launch: nothing, or what [`prove`](Self::prove) gave for it.
    unsafe fn run(&self, call: &Call<'_>, cubes: Range<u64>, scratch: *mut u8) -> Result<()>;
}

/// One buffer of a [`Call`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct HostSlice {
    /// The first byte. Never null.
    pub ptr: *mut u8,
    /// The length in bytes.
    pub bytes: u64,
}

/// What a program has proved of one launch.
#[derive(Clone, Copy, Debug)]
pub struct Proved {
    /// A bit for each of the program's sets of checks that the launch still needs.
    pub unproved: u32,
    /// The first cube of a box in which none is at an edge, and the cube after its last on each axis.
    pub interior: [[u32; 3]; 2],
}

impl Proved {
    /// What holds for any launch.
    pub const NOTHING: Self = Self {
        unproved: u32::MAX,
        interior: [[0; 3]; 2],
    };
}

/// The arguments of a launch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The kernel's buffers, in order.
    pub buffers: &'a [HostSlice],
    /// The bits of the kernel's scalars, in order.
    pub scalars: &'a [u64],
    /// The cubes on each axis of the grid.
    pub cube_count: [u32; 3],
    /// Set when another run of this launch has failed, or the launch is being stopped. A run that might be long must
    /// watch it.
    pub faulted: &'a AtomicBool,
    /// What the program has found out about the launch.
    pub proved: Proved,
}

impl<'a> Call<'a> {
    /// A call with these fields, of which nothing is proved.
    pub fn new(
        buffers: &'a [HostSlice],
        scalars: &'a [u64],
        cube_count: [u32; 3],
        faulted: &'a AtomicBool,
    ) -> Self {
        Self {
            buffers,
            scalars,
            cube_count,
            faulted,
            proved: Proved::NOTHING,
        }
    }
}

/// Hears of every change to the device's memory that is not a kernel's, by host address.
pub trait Contents: Send + Sync {
    /// These bytes have been given values, or no longer belong to the device.
    fn define(&self, address: usize, bytes: usize);

    /// These bytes are a new buffer, which nothing has written.
    fn undefine(&self, address: usize, bytes: usize);

    /// Bytes were copied, perhaps between ranges that overlap.
    fn copy(&self, from: usize, to: usize, bytes: usize);
}
