//! What a pool notes for a trace of its allocations.

/// One step of a trace. A buffer's number is reused once it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A buffer comes to exist.
    Allocate {
        /// Less than the trace's `peak_buffers`.
        buffer: u32,
        /// Its size.
        bytes: u64,
    },
    /// A buffer is dropped.
    Free {
        /// The number that it was allocated under.
        buffer: u32,
    },
}
