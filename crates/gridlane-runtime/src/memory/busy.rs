//! Retirement: freed bytes that queued work may still touch.
//!
//! Freed bytes join the free lists at once, so packing does not depend on how far the device lags
//! behind. The free block remembers which of its bytes each stream still uses. The same stream
//! takes them without a wait, since its own order protects them.

use alloc::vec::Vec;
use core::ops::Range;

use smallvec::SmallVec;

/// A point on a stream's timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    /// A small index. One may be reused if its ticks keep rising.
    pub stream: u32,
    /// Counts from 1.
    pub tick: u64,
}

/// At most one [`Use`] for each stream.
pub type Uses = SmallVec<[Use; 2]>;

/// The last tick that each stream is known to have passed.
#[derive(Default)]
pub(super) struct Progress(Vec<u64>);

impl Progress {
    pub fn advance(&mut self, to: Use) {
        let stream = to.stream as usize;
        if stream >= self.0.len() {
            self.0.resize(stream + 1, 0);
        }
        self.0[stream] = self.0[stream].max(to.tick);
    }

    pub fn has_passed(&self, point: Use) -> bool {
        point.tick <= self.0.get(point.stream as usize).copied().unwrap_or(0)
    }
}

#[derive(Clone, Debug)]
struct Span {
    until: Use,
    bytes: Range<u64>,
}

impl Span {
    fn overlaps(&self, bytes: &Range<u64>) -> bool {
        self.bytes.start < bytes.end && bytes.start < self.bytes.end
    }
}

/// For each stream, one range of a page that covers all that it still uses of a block.
#[derive(Clone, Debug, Default)]
pub(super) struct Busy(SmallVec<[Span; 1]>);

impl Busy {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, until: Use, bytes: Range<u64>, progress: &Progress) {
        self.0.retain(|span| !progress.has_passed(span.until));
        if progress.has_passed(until) {
            return;
        }
        match self
            .0
            .iter_mut()
            .find(|span| span.until.stream == until.stream)
        {
            Some(span) => {
                span.until.tick = span.until.tick.max(until.tick);
                span.bytes = span.bytes.start.min(bytes.start)..span.bytes.end.max(bytes.end);
            }
            None => self.0.push(Span { until, bytes }),
        }
    }

    pub fn absorb(&mut self, other: Busy, progress: &Progress) {
        for span in other.0 {
            self.add(span.until, span.bytes, progress);
        }
    }

    /// What is still busy of `bytes`.
    pub fn within(&self, bytes: Range<u64>, progress: &Progress) -> Busy {
        let clip = |span: &Span| Span {
            until: span.until,
            bytes: span.bytes.start.max(bytes.start)..span.bytes.end.min(bytes.end),
        };
        Busy(
            self.pending(progress)
                .filter(|span| span.overlaps(&bytes))
                .map(clip)
                .collect(),
        )
    }

    pub fn uses(&self, progress: &Progress) -> Uses {
        self.pending(progress).map(|span| span.until).collect()
    }

    /// Whether work of `stream` on `bytes` would have to wait for another stream.
    pub fn delays(&self, stream: u32, bytes: Range<u64>, progress: &Progress) -> bool {
        self.pending(progress)
            .any(|span| span.until.stream != stream && span.overlaps(&bytes))
    }

    fn pending<'a>(&'a self, progress: &'a Progress) -> impl Iterator<Item = &'a Span> {
        self.0
            .iter()
            .filter(|span| !progress.has_passed(span.until))
    }
}
