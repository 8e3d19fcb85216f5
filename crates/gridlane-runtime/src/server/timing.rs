//! Puts each command between two timestamps, while somebody is profiling.

use alloc::sync::Arc;
use core::time::Duration;

use super::queue::Flight;
use super::{Effect, Server, StreamId, Work};
use crate::backend::{Batch, Command, Cubes};

/// What a timed command was.
pub(crate) enum Activity {
    /// The kernel, and its cubes unless they were in a buffer.
    Launch(Arc<str>, Option<[u32; 3]>),
    /// A word for the command, and its bytes.
    Move(&'static str, u64),
}

/// One command, on the device's clock.
pub(crate) struct Timed {
    pub(crate) activity: Activity,
    pub(crate) stream: u64,
    pub(crate) start: Duration,
    pub(crate) duration: Duration,
}

impl Server {
    #[cold]
    pub(super) fn record_timed(&mut self, work: Work<'_>, push: impl FnOnce(&mut Batch)) {
        let (stream, kernel) = (work.stream, work.kernel);
        // Ordering may submit the open batch, and all three commands must be in one.
        self.order(stream.queue, work.accesses);
        self.stamp(stream);
        self.append(work, push);
        self.stamp(stream);
        self.log_timed(stream, kernel);
    }

    #[cold]
    fn stamp(&mut self, stream: StreamId) {
        let work = Work {
            stream,
            accesses: &[],
            confined: &[],
            effect: Effect::Observe,
            nanos: 0,
            receipt: None,
            kernel: None,
        };
        self.append(work, Batch::push_timestamp);
    }

    /// Notes what the command before the last timestamp was.
    #[cold]
    fn log_timed(&mut self, stream: StreamId, kernel: Option<&Arc<str>>) {
        let queue = &mut self.queues[stream.queue.index()];
        let index = queue.batch.len() - 2;
        let activity = match (queue.batch.command(index), kernel) {
            (Command::Launch(dispatch), Some(kernel)) => {
                let cubes = match dispatch.cubes {
                    Cubes::Direct(cubes) => Some(cubes),
                    Cubes::Indirect(_) => None,
                };
                Activity::Launch(Arc::clone(kernel), cubes)
            }
            (Command::Write { to, .. }, _) => Activity::Move("write", to.bytes),
            (Command::Read { from, .. }, _) => Activity::Move("read", from.bytes),
            (Command::Copy { to, .. }, _) => Activity::Move("copy", to.bytes),
            (Command::Zero(span), _) => Activity::Move("zero", span.bytes),
            _ => return,
        };
        queue.log.timed.push((index, activity));
    }

    pub(super) fn take_times(&mut self, Flight { batch, log }: &mut Flight) {
        for (index, activity) in log.timed.drain(..) {
            if let Some((start, end)) = batch.time(index - 1).zip(batch.time(index + 1)) {
                self.timed.push(Timed {
                    activity,
                    stream: log.notes[index].stream,
                    start,
                    duration: end.saturating_sub(start),
                });
            }
        }
    }
}
