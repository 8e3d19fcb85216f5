//! The table of time by kernel.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::backend::Clock;
use crate::device::Listener;
use crate::memory::MemoryUsage;
use crate::server::{Activity, Timed};

/// The launches of all kernels that have one name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTimes {
    /// The name.
    pub name: String,
    /// How many launches there were.
    pub launches: u64,
    /// Their time together.
    pub total: Duration,
    /// The shortest.
    pub min: Duration,
    /// The longest.
    pub max: Duration,
}

/// Where a device's time went. `Display` prints it as a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelSummary {
    /// The kernels, with the greatest total first.
    pub kernels: Vec<KernelTimes>,
    /// The clock that measured them.
    pub clock: Clock,
}

#[derive(Default)]
pub(super) struct Totals(FxHashMap<Arc<str>, KernelTimes>);

impl Listener for Totals {
    fn settled(&mut self, commands: &[Timed], _: &MemoryUsage, _: bool) {
        for command in commands {
            if let Activity::Launch(kernel, _) = &command.activity {
                self.add(kernel, command.duration);
            }
        }
    }
}

impl Totals {
    fn add(&mut self, kernel: &Arc<str>, time: Duration) {
        let times = self.0.entry(Arc::clone(kernel));
        let times = times.or_insert_with(|| KernelTimes {
            name: kernel.to_string(),
            launches: 0,
            total: Duration::ZERO,
            min: time,
            max: time,
        });
        times.launches += 1;
        times.total = times.total.saturating_add(time);
        (times.min, times.max) = (times.min.min(time), times.max.max(time));
    }

    pub(super) fn summary(&self, clock: Clock) -> KernelSummary {
        let mut kernels: Vec<_> = self.0.values().cloned().collect();
        kernels.sort_by_cached_key(|times| (Reverse(times.total), times.name.clone()));
        KernelSummary { kernels, clock }
    }
}

impl fmt::Display for KernelSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |times: &KernelTimes| times.name.replace(char::is_control, " ");
        let lengths = self.kernels.iter().map(|it| it.name.chars().count());
        let width = lengths.max().unwrap_or(0).clamp("kernel".len(), 80);
        let all: f64 = self.kernels.iter().map(|it| it.total.as_secs_f64()).sum();
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        write!(
            f,
            "{:width$}  launches    total, ms  share     mean, µs      min, µs      max, µs",
            "kernel"
        )?;
        for times in &self.kernels {
            write!(
                f,
                "\n{:width$}  {:8}  {:11.3}  {:4.0}%  {:11.2}  {:11.2}  {:11.2}",
                name(times),
                times.launches,
                micros(times.total) / 1e3,
                100.0 * times.total.as_secs_f64() / all.max(f64::MIN_POSITIVE),
                micros(times.total) / times.launches as f64,
                micros(times.min),
                micros(times.max),
            )?;
        }
        Ok(())
    }
}
