//! What compiled code and the runtime pass each other.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;

use gridlane_ir::Format;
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
}

impl FaultRecord {
    /// The details of the first lane that faulted.
    pub(crate) fn first_details(&self) -> [u64; 2] {
        let [index, len] = self.details;
        match len.checked_sub(index).filter(|_| self.stride != 0) {
            Some(room) => [index.wrapping_add(room.next_multiple_of(self.stride)), len],
            None => self.details,
        }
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
