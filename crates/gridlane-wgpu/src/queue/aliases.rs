//! Browsers refuse a dispatch in which two writable bindings overlap, and ours are all writable.

use gridlane_runtime::backend::Span;

use super::record::Recorder;
use crate::gpu::CELL_BYTES;
use crate::tasks::IS_BROWSER;
use crate::wgsl::{Binding, Interface};

impl Recorder {
    /// Whether two spans cannot be bound together. Their bindings reach a little beyond them.
    pub(super) fn would_alias(&self, spans: [Span; 2]) -> bool {
        IS_BROWSER && spans.iter().all(|it| it.bytes > 0) && {
            let [[page, start, len], [other_page, other_start, other_len]] =
                spans.map(|it| self.view(it, CELL_BYTES));
            page == other_page && start < other_start + other_len && other_start < start + len
        }
    }

    /// The buffers of a launch that must be copied elsewhere, so that the rest can be bound. The larger stay.
    pub(super) fn aliases(&self, interface: &Interface, spans: &[Span]) -> Vec<u32> {
        if !IS_BROWSER {
            return Vec::new();
        }
        let bound = interface
            .bindings
            .iter()
            .filter_map(|binding| match *binding {
                Binding::Buffer(buffer) => Some(buffer),
                _ => None,
            });
        let (mut bound, mut kept) = (Vec::from_iter(bound), Vec::new());
        bound.sort_by_key(|&buffer| std::cmp::Reverse(spans[buffer as usize].bytes));
        bound.retain(|&buffer| {
            let span = spans[buffer as usize];
            let is_alias = kept.iter().any(|&other| self.would_alias([span, other]));
            kept.extend((!is_alias).then_some(span));
            is_alias
        });
        bound
    }
}
