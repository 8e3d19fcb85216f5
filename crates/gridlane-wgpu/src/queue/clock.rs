//! Timestamps that the device takes itself, so that they cost no wait and leave the host's work out.

use std::time::Duration;

use gridlane_runtime::Result;
use wgpu::{BufferUsages, Features};

use super::finish::Completion;
use super::record::Recorder;
use crate::gpu::{Failure, Gpu};

/// In one submission.
pub(super) const MAX_STAMPS: usize = 512;
pub(super) const STAMP_BYTES: u64 = wgpu::QUERY_SIZE as u64;
/// A reading that is fewer ticks than this before the last one is out of order, and has not wrapped.
const JITTER: u64 = 1 << 26;

pub(crate) const FEATURES: Features =
    Features::TIMESTAMP_QUERY.union(Features::TIMESTAMP_QUERY_INSIDE_ENCODERS);

/// Each submission uses the queries from the first.
pub(super) struct Clock {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
}

impl Clock {
    fn new(gpu: &Gpu) -> Result<Self, Failure> {
        let description = wgpu::QuerySetDescriptor {
            label: Some("gridlane timestamps"),
            ty: wgpu::QueryType::Timestamp,
            count: MAX_STAMPS as u32,
        };
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        Ok(Self {
            queries: gpu.attempt(|| Some(gpu.device.create_query_set(&description)))?,
            resolved: gpu.buffer("gridlane times", MAX_STAMPS as u64 * STAMP_BYTES, usage)?,
        })
    }

    /// Records a copy of the first `count` readings to `offset` in `target`.
    pub(super) fn collect(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        count: usize,
        target: &wgpu::Buffer,
        offset: u64,
    ) {
        encoder.resolve_query_set(&self.queries, 0..count as u32, &self.resolved, 0);
        let bytes = count as u64 * STAMP_BYTES;
        encoder.copy_buffer_to_buffer(&self.resolved, 0, target, offset, bytes);
    }
}

/// Turns readings into times since the first, which a float can scale with no loss that matters.
pub(super) struct TickScale {
    nanos_per_tick: f64,
    /// The counter wraps after this.
    most: u64,
    last: Option<u64>,
    elapsed: u64,
}

impl TickScale {
    pub(super) fn new(gpu: &Gpu) -> Self {
        Self {
            nanos_per_tick: gpu.queue.get_timestamp_period().into(),
            most: u64::MAX >> (u64::BITS - crate::adapter::timestamp_bits(&gpu.device)),
            last: None,
            elapsed: 0,
        }
    }

    pub(super) fn time(&mut self, ticks: u64) -> Duration {
        let step = ticks.wrapping_sub(*self.last.get_or_insert(ticks)) & self.most;
        if self.most - step >= JITTER {
            // A counter of 64 bits never wraps, so one that has gone far back was reset.
            let step = if step.cast_signed() < 0 { 0 } else { step };
            (self.last, self.elapsed) = (Some(ticks), self.elapsed.saturating_add(step));
        }
        Duration::from_nanos((self.elapsed as f64 * self.nanos_per_tick) as u64)
    }
}

impl Recorder {
    /// On a device with no clock, the finisher reads the host's when the work so far is done.
    pub(super) async fn timestamp(&mut self) -> Result<()> {
        if !self.gpu.device.features().contains(FEATURES) {
            self.flush(Completion::Stamp(self.command));
            // Or later work could start, and even end, before the finisher has read the clock.
            self.flush_and_wait().await;
            return Ok(());
        }
        if self.open.stamps.len() == MAX_STAMPS {
            self.flush(Completion::Nothing);
        }
        self.download(0)?;
        let clock = self
            .clock
            .take()
            .map_or_else(|| Clock::new(&self.gpu), Ok)?;
        let query = self.open.stamps.len() as u32;
        self.encoder().write_timestamp(&clock.queries, query);
        self.clock = Some(clock);
        self.open.stamps.push(self.command);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_goes_on_when_the_counter_wraps_and_never_back() {
        let most = (1 << 36) - 1;
        let mut scale = TickScale {
            nanos_per_tick: 2.0,
            most,
            last: None,
            elapsed: 0,
        };
        let times = [most - 9, most, 4, 2, 10].map(|ticks| scale.time(ticks).as_nanos());
        assert_eq!(times, [0, 18, 28, 28, 40]);
        (scale.most, scale.last, scale.elapsed) = (u64::MAX, None, 0);
        let times = [1 << 40, 5, 8].map(|ticks| scale.time(ticks).as_nanos());
        assert_eq!(times, [0, 0, 6]);
    }
}
