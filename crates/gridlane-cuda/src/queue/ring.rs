//! A queue's pinned memory: staging for copies, and the records that kernels write for the host.

use std::sync::Arc;

use gridlane_runtime::{Error, Result};

use crate::driver::{Context, Pinned};

const RING_BYTES: u64 = 8 << 20;
/// Large copies go in pieces of this size, so that the host fills one while the device takes another.
pub(super) const MAX_PIECE_BYTES: usize = 2 << 20;
const ALIGNMENT: usize = 64;

/// Bytes of a [`Ring`], which belong to one flight until it has landed.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) host: *mut u8,
    /// The same bytes, as kernels reach them.
    pub(super) device: u64,
    pub(super) bytes: usize,
}

// SAFETY: the thread that issues a flight hands its pieces to the one that lands it.
unsafe impl Send for Piece {}

/// Positions count all the bytes that have ever been taken, and so only rise.
pub(super) struct Ring {
    memory: Pinned,
    device: u64,
    /// Where the next piece may start.
    pub(super) end: u64,
}

/// The room that a piece takes.
pub(super) const fn padded(bytes: usize) -> usize {
    bytes.next_multiple_of(ALIGNMENT)
}

impl Ring {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self> {
        let (memory, device) = match context.with(|bound| bound.pinned(RING_BYTES as usize)) {
            // It is the host that lacks it, so the pool has nothing to give.
            Err(Error::OutOfMemory { .. }) => return Err(Error::out_of_host_memory(RING_BYTES)),
            pinned => pinned?,
        };
        Ok(Self {
            memory,
            device,
            end: 0,
        })
    }

    /// Whether pieces that take `bytes` in all fit, if the ring is free up to `free`.
    pub(super) fn has_room(&self, bytes: usize, free: u64) -> bool {
        // One of them may have to skip what is left at the end.
        self.end + 2 * bytes as u64 - free <= RING_BYTES
    }

    /// Takes at most [`MAX_PIECE_BYTES`]. This succeeds if all earlier pieces are free.
    pub(super) fn take(&mut self, bytes: usize, free: u64) -> Option<Piece> {
        let room = padded(bytes) as u64;
        let fits_before_the_end = self.end % RING_BYTES + room <= RING_BYTES;
        let start = if fits_before_the_end {
            self.end
        } else {
            self.end.next_multiple_of(RING_BYTES)
        };
        if start + room - free > RING_BYTES {
            return None;
        }
        self.end = start + room;
        let offset = start % RING_BYTES;
        Some(Piece {
            host: self.memory.host().wrapping_add(offset as usize),
            device: self.device + offset,
            bytes,
        })
    }
}
