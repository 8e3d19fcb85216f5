//! Copies to shared memory that go on while a unit computes.

use gridlane_macros::builtin;

use crate::Numeric;

/// Starts to copy the first `len` elements of `from`, a part of a `&[T]` argument, to those of `to`, a part
/// of shared memory. `len` is comptime, and covers at most 256 bytes. It faults if either slice is shorter.
///
/// Nothing may touch those elements of `to` until this unit has [waited](wait_for_copies) for them, and
/// other units need a barrier after that. It is fastest for 16 bytes that start on multiples of 16.
#[builtin]
pub fn copy_async<T: Numeric>(to: &mut [T], from: &[T], len: usize) {
    to[..len].copy_from_slice(&from[..len]);
}

/// Makes a group of the copies that this unit has started since its last call, even if there are none.
#[builtin]
pub fn commit_copies() {}

/// Waits for this unit's [groups](commit_copies) of copies, but for so many of the `newest`, which is comptime.
#[builtin]
pub fn wait_for_copies(newest: usize) {
    let _ = newest;
}
