//! Why a kernel is refused before it runs.

use alloc::string::String;

use crate::SourceLoc;

/// A kernel that cannot run on any device.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KernelError {
    /// Only some units of a cube could reach a barrier.
    #[error(
        "divergent barrier at {barrier}: some units may skip it, because the condition at \
         {branch} differs between units; move the barrier out of that branch or loop, or make \
         the condition the same for the whole cube"
    )]
    #[non_exhaustive]
    DivergentBarrier {
        /// The barrier.
        barrier: SourceLoc,
        /// The condition on which units part ways.
        branch: SourceLoc,
    },
    /// The kernel is beyond a stated limit.
    #[error("{location}: the kernel has more than {limit} {what}; {remedy}")]
    #[non_exhaustive]
    TooLarge {
        /// Where the limit was passed.
        location: SourceLoc,
        /// What there is too much of.
        what: &'static str,
        /// How much is allowed.
        limit: u64,
        /// What to do instead.
        remedy: &'static str,
    },
    /// The front end refused the user's code.
    #[error("{location}: {message}")]
    #[non_exhaustive]
    Refused {
        /// The code that was refused.
        location: SourceLoc,
        /// The cause and the remedy.
        message: String,
    },
    /// The IR breaks its own rules: a bug in whatever built it.
    #[error("{location}: malformed IR: {message}; this is a bug in Gridlane, please report it")]
    #[non_exhaustive]
    Malformed {
        /// The instruction at fault.
        location: SourceLoc,
        /// The rule that it breaks.
        message: String,
    },
}
