//! What compiled code and the runtime pass each other.

use std::sync::atomic::AtomicBool;

use gridlane_ir::{Fault, Format, Kernel, MAX_FAULT_VALUES};

/// The symbol of every compiled kernel's [`Entry`].
pub const ENTRY: &str = "gridlane_entry";

/// Gives a function, or a function's type, the calling convention of compiled code. On x86-64 that is
/// System V's on every system, so that one piece of code serves them all.
#[cfg(target_arch = "x86_64")]
#[macro_export]
macro_rules! kernel_abi {
    ($(#[$meta:meta])* $visible:vis type $name:ident = fn $($rest:tt)*) => {
        $(#[$meta])* $visible type $name = unsafe extern "sysv64" fn $($rest)*
    };
    ($(#[$meta:meta])* unsafe fn $($rest:tt)*) => { $(#[$meta])* unsafe extern "sysv64" fn $($rest)* };
}

/// Gives a function, or a function's type, the calling convention of compiled code.
#[cfg(not(target_arch = "x86_64"))]
#[macro_export]
macro_rules! kernel_abi {
    ($(#[$meta:meta])* $visible:vis type $name:ident = fn $($rest:tt)*) => {
        $(#[$meta])* $visible type $name = unsafe extern "C" fn $($rest)*
    };
    ($(#[$meta:meta])* unsafe fn $($rest:tt)*) => { $(#[$meta])* unsafe extern "C" fn $($rest)* };
}

kernel_abi! {
    /// Runs the cubes `first..end`, which must not be empty. True if it faulted.
    pub type Entry = fn(context: *mut Context, first: u64, end: u64) -> bool;
}

kernel_abi! {
    /// Prints one unit's line, given a kernel's formats, a format's number, and so many values.
    pub type Print = fn(*const Format, u64, *const u64, u64);
}

/// One of a launch's buffers.
#[repr(C)]
pub struct Slice {
    /// Its first byte.
    pub ptr: *mut u8,
    /// Its length.
    pub bytes: u64,
}

/// What one run of cubes is given.
#[repr(C)]
pub struct Context {
    /// The launch's buffers, in order.
    pub buffers: *const Slice,
    /// The bits of its scalars, in order.
    pub scalars: *const u64,
    /// The worker's own memory, on a multiple of 64 bytes.
    pub scratch: *mut u8,
    /// Set when the run is to stop.
    pub faulted: *const AtomicBool,
    /// The kernel's formats, for `print`.
    pub formats: *const Format,
    /// What the kernel prints with.
    pub print: Print,
    /// The cubes on each axis of the grid.
    pub cube_count: [u64; 3],
    /// A bit for each check that must be made, or other care that must be taken. All ones is always right, and a [`Prover`](crate::Prover)
    /// may allow fewer.
    pub unproved: u32,
    /// Whether the cubes are in the launch's [interior](crate::Prover::interior). If so, those in each line
    /// of the grid must be a multiple of [`merged`](crate::Prover::merged).
    pub is_interior: bool,
    /// Written if the run faults.
    pub fault: FaultRecord,
}

/// Where a run faulted.
#[repr(C)]
#[derive(Default)]
pub struct FaultRecord {
    site: u64,
    details: [u64; 2],
    /// If not zero, the details are lane 0's index and a length, and the lanes' indices rise by
    /// this much.
    stride: u64,
    /// The host works out the unit, or the loop over planes would keep a counter for it.
    plane: u64,
    lane: u64,
    /// In 16 bits each: the layout's `row_len`, its `width`, and how many cubes are run as one.
    layout: u64,
    cube: [u64; 3],
    pub(crate) values: [u64; MAX_FAULT_VALUES],
}

impl FaultRecord {
    /// The fault of the first lane that faulted.
    #[cold]
    pub fn fault(&self, kernel: &Kernel) -> Option<Fault> {
        let [index, len] = self.details;
        let lane = match self.stride {
            0 => 0,
            stride => len.saturating_sub(index).div_ceil(stride),
        };
        let [row_len, width, merged] = [0, 16, 32].map(|shift| self.layout >> shift & 0xffff);
        let in_row = row_len.div_ceil(width);
        let first = self.plane / in_row * row_len + self.plane % in_row * width;
        let (unit, dim_x) = (
            first + self.lane + lane,
            u64::from(kernel.options.cube_dim[0]),
        );
        let (row, x, [cube_x, y, z]) =
            (unit / (dim_x * merged), unit % (dim_x * merged), self.cube);
        Some(kernel.fault_in(
            kernel.site(self.site as usize)?,
            [index.wrapping_add(lane.wrapping_mul(self.stride)), len],
            &self.values,
            (row * dim_x + x % dim_x) as u32,
            [cube_x + x / dim_x, y, z].map(|at| at as u32),
        ))
    }
}
