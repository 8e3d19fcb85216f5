//! What compiled code and the runtime pass each other.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;

use gridlane_ir::{Fault, Format, Kernel, MAX_FAULT_VALUES};
use gridlane_runtime::host::HostSlice;

/// The symbol of every compiled kernel's [`Entry`].
pub(crate) const ENTRY: &str = "gridlane_entry";

/// Runs the cubes `first..end`, which must not be empty. True if it faulted.
pub(crate) type Entry = unsafe extern "C" fn(context: *mut Context, first: u64, end: u64) -> bool;

#[repr(C)]
pub(crate) struct Context {
    pub(crate) buffers: *const HostSlice,
    pub(crate) scalars: *const u64,
    pub(crate) scratch: *mut u8,
    pub(crate) faulted: *const AtomicBool,
    pub(crate) formats: *const Format,
    pub(crate) print: unsafe extern "C" fn(*const Format, u64, *const u64, u64),
    pub(crate) cube_count: [u64; 3],
    pub(crate) fault: FaultRecord,
}

#[repr(C)]
#[derive(Default)]
pub(crate) struct FaultRecord {
    pub(crate) site: u64,
    pub(crate) details: [u64; 2],
    /// If not zero, the details are lane 0's index and a length, and the lanes' indices rise by
    /// this much.
    pub(crate) stride: u64,
    /// The host works out the unit, or the loop over planes would keep a counter for it.
    pub(crate) plane: u64,
    pub(crate) lane: u64,
    /// The layout's `row_len`, and its `width` in the upper half.
    pub(crate) layout: u64,
    pub(crate) cube: [u64; 3],
    pub(crate) values: [u64; MAX_FAULT_VALUES],
}

impl FaultRecord {
    /// The fault of the first lane that faulted.
    #[cold]
    pub(crate) fn fault(&self, kernel: &Kernel) -> Option<Fault> {
        let [index, len] = self.details;
        let lane = match self.stride {
            0 => 0,
            stride => len.saturating_sub(index).div_ceil(stride),
        };
        let (row_len, width) = (self.layout & u64::from(u32::MAX), self.layout >> 32);
        let in_row = row_len.div_ceil(width);
        let first = self.plane / in_row * row_len + self.plane % in_row * width;
        Some(kernel.fault_in(
            kernel.site(self.site as usize)?,
            [index.wrapping_add(lane.wrapping_mul(self.stride)), len],
            &self.values,
            (first + self.lane + lane) as u32,
            self.cube.map(|at| at as u32),
        ))
    }
}

/// Prints one unit's line.
///
/// # Safety
/// `formats` has an entry `format`, and `args` points to `count` values.
pub(crate) unsafe extern "C" fn print(
    formats: *const Format,
    format: u64,
    args: *const u64,
    count: u64,
) {
    // SAFETY: the caller promises both.
    let (format, args) = unsafe {
        (
            &*formats.add(format as usize),
            std::slice::from_raw_parts(args, count as usize),
        )
    };
    // Nothing may unwind into compiled code, and a closed pipe is not the kernel's fault.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        std::io::stdout().write_all(format(args).as_bytes())
    }));
}
