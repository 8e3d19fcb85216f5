//! Carries the times of commands from the server to whoever is profiling.
//!
//! The profiler's lock is taken before the server's, so that times reach each listener in order.

use std::fmt;
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::summary::{KernelSummary, Totals};
use super::trace::Trace;
use crate::backend::{Clock, DeviceProperties};
use crate::device::Channel;
use crate::server::Activity;
use crate::sync::Mutex;
use crate::{Result, Settings};

#[derive(Default)]
struct Listeners {
    trace: Option<Trace>,
    tallies: Vec<(u64, Totals)>,
    next_tally: u64,
}

pub(crate) struct Profiler {
    /// Whether there is any listener. It is all that a launch looks at when there is none.
    on: AtomicBool,
    listeners: Mutex<Listeners>,
}

impl Profiler {
    pub(crate) fn new(
        settings: &Settings,
        properties: &DeviceProperties,
        channel: &Channel,
    ) -> Result<Self> {
        let trace = (settings.profile.as_deref()).map(|path| Trace::create(path, properties));
        let listeners = Listeners {
            trace: trace.transpose()?,
            ..Listeners::default()
        };
        let profiler = Self {
            on: AtomicBool::new(false),
            listeners: Mutex::new(listeners),
        };
        if settings.profile.is_some() {
            profiler.switch(&profiler.listeners.lock(), channel);
        }
        Ok(profiler)
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.on.load(Ordering::Relaxed)
    }

    fn switch(&self, listeners: &Listeners, channel: &Channel) {
        let on = listeners.trace.is_some() || !listeners.tallies.is_empty();
        self.on.store(on, Ordering::Relaxed);
        channel.call(|server| server.timing = on);
    }

    /// Takes in what has settled, and how memory stands.
    #[inline]
    pub(crate) fn collect(&self, channel: &Channel) {
        if self.is_on() {
            self.deliver(channel, false);
        }
    }

    /// As [`collect`](Self::collect), and brings the trace's file up to date. A shared device is
    /// never closed, so this follows every wait.
    #[inline]
    pub(crate) fn save(&self, channel: &Channel) {
        if self.is_on() {
            self.deliver(channel, true);
        }
    }

    #[cold]
    fn deliver(&self, channel: &Channel, save: bool) {
        let listeners = &mut *self.listeners.lock();
        let (timed, usage) = channel.call(|server| (take(&mut server.timed), server.pool.usage()));
        for command in &timed {
            if let Activity::Launch(kernel, _) = &command.activity {
                for (_, totals) in &mut listeners.tallies {
                    totals.add(kernel, command.duration);
                }
            }
        }
        if let Some(trace) = &mut listeners.trace {
            timed.iter().for_each(|command| trace.command(command));
            trace.memory(&usage);
            if save || trace.is_due() {
                trace.save();
            }
        }
    }

    /// Notes work that this thread began at `start` and has just ended. `details` is a JSON object.
    pub(crate) fn host_work(
        &self,
        (category, name): (&str, &str),
        start: Instant,
        details: fmt::Arguments<'_>,
    ) {
        if self.is_on()
            && let Some(trace) = &mut self.listeners.lock().trace
        {
            trace.host_work(category, name, start, details);
            trace.save();
        }
    }

    pub(super) fn saw_device_time(&self, time: Duration) {
        if let Some(trace) = &mut self.listeners.lock().trace {
            trace.saw_device_time(time);
        }
    }

    pub(super) fn start_tally<'a>(&'a self, channel: &'a Channel) -> Tally<'a> {
        self.deliver(channel, false);
        let mut listeners = self.listeners.lock();
        let id = listeners.next_tally;
        listeners.next_tally += 1;
        listeners.tallies.push((id, Totals::default()));
        self.switch(&listeners, channel);
        Tally {
            profiler: self,
            channel,
            id,
        }
    }
}

/// Sums up launches for as long as it lives.
pub(super) struct Tally<'a> {
    profiler: &'a Profiler,
    channel: &'a Channel,
    id: u64,
}

impl Tally<'_> {
    pub(super) fn finish(self, clock: Clock) -> KernelSummary {
        self.profiler.save(self.channel);
        let listeners = self.profiler.listeners.lock();
        let own = listeners.tallies.iter().find(|(id, _)| *id == self.id);
        own.expect("only its drop removes a tally").1.summary(clock)
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        let mut listeners = self.profiler.listeners.lock();
        listeners.tallies.retain(|(id, _)| *id != self.id);
        self.profiler.switch(&listeners, self.channel);
    }
}
