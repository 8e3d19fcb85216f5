//! Sees to it that a launch ends, whichever of its units fault.
//!
//! Where a unit can exit, only the loops that may be waiting for it need care: see [`watched_loops`].
//! Elsewhere it must go on to every barrier: see `votes`.

mod votes;
mod watch;

pub use votes::Signals;
pub(crate) use votes::contain_faults;
pub use watch::watched_loops;
