//! Copies from one GPU straight to another.

use std::sync::Arc;

use gridlane_runtime::Result;
use gridlane_runtime::backend::{PeerLink, Span};

use crate::driver::{Context, Stream};
use crate::program::address;

pub(crate) struct Link<'a> {
    from: &'a Arc<Context>,
    to: &'a Arc<Context>,
    stream: Stream,
}

impl<'a> Link<'a> {
    /// Nothing if the two have no path between them, or it cannot be set up.
    pub(crate) fn open(from: &'a Arc<Context>, to: &'a Arc<Context>) -> Option<Self> {
        let stream = to.with(|bound| bound.reach(from)?.then(|| bound.stream()).transpose());
        Some(Self {
            from,
            to,
            stream: stream.ok()??,
        })
    }
}

impl PeerLink for Link<'_> {
    unsafe fn copy(&self, from: Span, to: Span) -> Result<()> {
        self.to.with(|bound| {
            // SAFETY: the caller's promise, which lasts until the wait has ended.
            unsafe {
                bound.copy_from_peer(
                    (self.from, address(from)),
                    address(to),
                    to.bytes as usize,
                    &self.stream,
                )
            }?;
            // The spans must be left alone even if that wait fails.
            bound
                .wait_for_stream(&self.stream)
                .or_else(|_| bound.synchronize())
        })
    }
}
