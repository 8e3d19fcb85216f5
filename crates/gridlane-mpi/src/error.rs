//! Why a call between ranks failed.

use std::fmt;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call between ranks failed. The [`World`](crate::World) can still be used afterwards.
/// `Debug` prints the message too, so that it is what a `main` that returns this error shows.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each field is explained by its variant's message"
)]
pub enum Error {
    /// This rank's own buffer, device or arguments are at fault.
    #[error(transparent)]
    Local(#[from] gridlane::Error),

    /// Another rank's buffer, device or arguments are at fault.
    #[error("rank {rank} failed: {message}")]
    #[non_exhaustive]
    Remote { rank: usize, message: String },

    /// Two ranks are in calls that do not go together.
    #[error(
        "ranks disagree: rank {rank} is in {call}, but rank {other_rank} is in {other_call}; ranks \
         must make matching calls in the same order, with the same lengths and types"
    )]
    #[non_exhaustive]
    Mismatch {
        rank: usize,
        call: String,
        other_rank: usize,
        other_call: String,
    },

    /// Three or more ranks each send to the next, or receive from it, and so none can go on.
    #[error(
        "this rank waits for rank {rank}, in a cycle of ranks that all wait to send or receive; \
         call `send_receive`, or have one of them go in the other order"
    )]
    #[non_exhaustive]
    Cycle { rank: usize },

    /// A rank that the call needs has dropped its [`World`](crate::World).
    #[error("rank {rank} has left the job; if that was early, its own output says why")]
    #[non_exhaustive]
    Left { rank: usize },

    /// MPI cannot be used here.
    #[error("cannot use MPI: {0}")]
    Unavailable(String),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
