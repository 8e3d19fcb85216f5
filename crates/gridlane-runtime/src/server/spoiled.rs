//! The bytes that failed work has spoiled, each with its root cause.
//!
//! Invariant: the runs of one buffer never overlap.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::{Bytes, Cause};

/// Maps a buffer's serial number and a run's start to the run's end and cause.
#[derive(Clone, Default)]
pub(super) struct Spoiled {
    runs: BTreeMap<(u64, u64), (u64, Cause)>,
}

impl Spoiled {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The runs that overlap `bytes`, whole, from the last to the first.
    fn overlapping(&self, serial: u64, bytes: Bytes) -> impl Iterator<Item = (Bytes, &Cause)> {
        let earlier = self.runs.range((serial, 0)..(serial, bytes.end)).rev();
        let runs = earlier.map(|(&(_, start), (end, cause))| (Bytes::new(start, *end), cause));
        runs.take_while(move |(run, _)| run.overlaps(bytes))
    }

    /// Why some of `bytes` are spoiled, if any are.
    pub(super) fn cause(&self, serial: u64, bytes: Bytes) -> Option<&Cause> {
        self.overlapping(serial, bytes)
            .next()
            .map(|(_, cause)| cause)
    }

    pub(super) fn clear(&mut self, serial: u64, bytes: Bytes) {
        let hit: Vec<Bytes> = self
            .overlapping(serial, bytes)
            .map(|(run, _)| run)
            .collect();
        for run in hit {
            let Some((_, cause)) = self.runs.remove(&(serial, run.start)) else {
                continue;
            };
            if run.start < bytes.start {
                self.runs
                    .insert((serial, run.start), (bytes.start, cause.clone()));
            }
            if bytes.end < run.end {
                self.runs.insert((serial, bytes.end), (run.end, cause));
            }
        }
    }

    pub(super) fn spoil(&mut self, serial: u64, bytes: Bytes, cause: Cause) {
        self.clear(serial, bytes);
        self.runs.insert((serial, bytes.start), (bytes.end, cause));
    }

    /// Marks the failures on `bytes` as old.
    pub(super) fn age(&mut self, serial: u64, bytes: Bytes) {
        self.carry((serial, bytes), (serial, bytes), Cause::aged);
    }

    /// Makes each byte of the target as good or as spoiled as the byte that was copied there.
    pub(super) fn copy(&mut self, from: (u64, Bytes), to: (u64, Bytes)) {
        self.carry(from, to, Cause::passed_on);
    }

    fn carry(&mut self, from: (u64, Bytes), to: (u64, Bytes), change: fn(&Cause) -> Cause) {
        let shift = |at: u64| at.clamp(from.1.start, from.1.end) - from.1.start + to.1.start;
        let copied: Vec<_> = (self.overlapping(from.0, from.1))
            .map(|(run, cause)| ((to.0, shift(run.start)), (shift(run.end), change(cause))))
            .collect();
        self.clear(to.0, to.1);
        self.runs.extend(copied);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn agrees_with_a_cause_for_each_byte() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut spoiled = Spoiled::default();
        let mut model = [[None; 24]; 2];
        for step in 0..3000 {
            let len = rng.usize(1..12);
            let [(buffer, start), (other, other_start)] =
                [(); 2].map(|()| (rng.usize(..2), rng.usize(..=24 - len)));
            let run = |start: usize| Bytes::new(start as u64, (start + len) as u64);
            match rng.u8(..3) {
                0 => {
                    spoiled.spoil(
                        buffer as u64,
                        run(start),
                        Cause::new(Error::Device(step.to_string())),
                    );
                    model[buffer][start..][..len].fill(Some(step));
                }
                1 => {
                    spoiled.clear(buffer as u64, run(start));
                    model[buffer][start..][..len].fill(None);
                }
                _ => {
                    spoiled.copy(
                        (other as u64, run(other_start)),
                        (buffer as u64, run(start)),
                    );
                    let source = model[other];
                    model[buffer][start..][..len].copy_from_slice(&source[other_start..][..len]);
                }
            }
            for (serial, bytes) in (0..).zip(&model) {
                for (at, expected) in (0..).zip(bytes) {
                    let cause = spoiled.cause(serial, Bytes::new(at, at + 1));
                    let message = cause.map(|cause| cause.report().to_string());
                    assert_eq!(
                        message.as_deref().and_then(|it| it.lines().next()),
                        expected
                            .map(|step| format!("the device failed: {step}"))
                            .as_deref()
                    );
                }
            }
        }
    }
}
