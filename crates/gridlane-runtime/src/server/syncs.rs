//! Which `sync` of a stream reports which failure.
//!
//! Each sync answers for the work between the one before it and itself, in the order of the calls,
//! however late and in whatever order their futures are polled.

use alloc::collections::VecDeque;

use super::Cause;
use crate::Error;

/// Names one sync of one stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SyncId(u64);

struct Unanswered {
    id: SyncId,
    /// The last batch that it answers for.
    tick: u64,
    failure: Option<Cause>,
}

#[derive(Default)]
pub(crate) struct Syncs {
    /// Oldest first.
    unanswered: VecDeque<Unanswered>,
    /// The first failure of the work after all of those.
    unclaimed: Option<Cause>,
    last: SyncId,
}

impl Syncs {
    /// Starts a sync after the batch with this tick, which is the stream's latest.
    pub(crate) fn begin(&mut self, tick: u64) -> SyncId {
        self.last.0 += 1;
        self.unanswered.push_back(Unanswered {
            id: self.last,
            tick,
            failure: self.unclaimed.take(),
        });
        self.last
    }

    /// Notes a failure in the batch with this tick. Failures come in the order of the work.
    pub(super) fn fail(&mut self, tick: u64, cause: &Cause) {
        let index = self.unanswered.partition_point(|sync| sync.tick < tick);
        self.failure_at(index).get_or_insert_with(|| cause.clone());
    }

    /// Ends a sync whose work has settled, and gives that work's first failure.
    pub(crate) fn answer(&mut self, id: SyncId) -> Option<Error> {
        Some(self.remove(id)?.1?.report())
    }

    /// Ends a sync that will give no answer. The next one answers for its work too.
    pub(crate) fn abandon(&mut self, id: SyncId) {
        if let Some((next, Some(earlier))) = self.remove(id) {
            *self.failure_at(next) = Some(earlier);
        }
    }

    fn remove(&mut self, id: SyncId) -> Option<(usize, Option<Cause>)> {
        let index = (self.unanswered.binary_search_by_key(&id, |sync| sync.id)).ok()?;
        Some((index, self.unanswered.remove(index)?.failure))
    }

    fn failure_at(&mut self, index: usize) -> &mut Option<Cause> {
        match self.unanswered.get_mut(index) {
            Some(sync) => &mut sync.failure,
            None => &mut self.unclaimed,
        }
    }
}
