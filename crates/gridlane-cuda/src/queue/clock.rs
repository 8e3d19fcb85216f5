//! Timestamps, on one clock for all queues.

use std::time::Duration;

use parking_lot::Mutex;

use crate::driver::{Bound, Event, Outcome, Stream};

/// The driver gives the time between two events as an `f32` of milliseconds, which keeps a tenth of
/// a microsecond for about this long. So the event that times are taken from moves along.
const MOST_MILLISECONDS: f32 = 1000.0;

pub(super) struct Clock {
    /// An event that has passed, and when it did.
    anchor: Mutex<(Event, Duration)>,
    /// Timed events that have been read.
    spare: Mutex<Vec<Event>>,
}

impl Clock {
    pub(super) fn start(bound: &Bound<'_>, stream: &Stream) -> Outcome<Self> {
        let event = bound.event(true)?;
        bound.record(&event, stream)?;
        bound.wait_for(&event)?;
        Ok(Self {
            anchor: Mutex::new((event, Duration::ZERO)),
            spare: Mutex::default(),
        })
    }

    /// An event that notes when the stream gets this far.
    pub(super) fn stamp(&self, bound: &Bound<'_>, stream: &Stream) -> Outcome<Event> {
        let spare = self.spare.lock().pop();
        let event = spare.map_or_else(|| bound.event(true), Ok)?;
        bound.record(&event, stream).map(|()| event)
    }

    /// When a timed event passed.
    pub(super) fn read(&self, bound: &Bound<'_>, event: Event) -> Outcome<Duration> {
        let mut anchor = self.anchor.lock();
        let milliseconds = bound.milliseconds(&anchor.0, &event)?;
        let gap =
            Duration::try_from_secs_f64(f64::from(milliseconds.abs()) / 1e3).unwrap_or_default();
        // Queues land at their own pace, so the event may be older than the anchor.
        let time = if milliseconds < 0.0 {
            anchor.1.saturating_sub(gap)
        } else {
            anchor.1.saturating_add(gap)
        };
        if milliseconds > MOST_MILLISECONDS {
            *anchor = (event, time);
        } else {
            self.spare.lock().push(event);
        }
        Ok(time)
    }
}
