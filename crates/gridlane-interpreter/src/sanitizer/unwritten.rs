//! Which bytes of the device's memory have never been written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::MutexGuard;

use gridlane_runtime::process::Mutex;

use gridlane_runtime::host::Contents;

/// Ranges of addresses that are not empty and do not overlap, as a map from each end to its start.
#[derive(Default)]
struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    /// The parts that lie in `within`, in order.
    fn parts(&self, within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let clipped = self
            .0
            .range(within.start + 1..)
            .map(move |(&end, &start)| start.max(within.start)..end.min(within.end));
        clipped.take_while(|part| !part.is_empty())
    }

    fn remove(&mut self, cut: Range<usize>) {
        while let Some((&end, start)) = self.0.range_mut(cut.start + 1..).next()
            && *start < cut.end
            && !cut.is_empty()
        {
            let before = *start..cut.start;
            if end > cut.end {
                *start = cut.end;
            } else {
                self.0.remove(&end);
            }
            self.add(before);
        }
    }

    /// `range` overlaps none that is there.
    fn add(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.0.insert(range.end, range.start);
        }
    }
}

#[derive(Default)]
pub(crate) struct Unwritten(Mutex<Ranges>);

impl Unwritten {
    fn lock(&self) -> MutexGuard<'_, Ranges> {
        self.0.lock()
    }

    pub(super) fn any(&self, address: usize, bytes: usize) -> bool {
        self.lock().parts(address..address + bytes).next().is_some()
    }
}

impl Contents for Unwritten {
    fn define(&self, address: usize, bytes: usize) {
        self.lock().remove(address..address + bytes);
    }

    fn undefine(&self, address: usize, bytes: usize) {
        let mut ranges = self.lock();
        ranges.remove(address..address + bytes);
        ranges.add(address..address + bytes);
    }

    fn copy(&self, from: usize, to: usize, bytes: usize) {
        let mut ranges = self.lock();
        let parts: Vec<_> = ranges.parts(from..from + bytes).collect();
        ranges.remove(to..to + bytes);
        for part in parts {
            ranges.add(part.start - from + to..part.end - from + to);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_flag_for_each_byte() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (unwritten, mut flags) = (Unwritten::default(), [false; 96]);
        for _ in 0..4000 {
            let (a, b, bytes) = (
                rng.usize(..64),
                rng.usize(..64),
                rng.usize(..=32) >> rng.usize(..4),
            );
            match rng.usize(..3) {
                0 => (unwritten.define(a, bytes), flags[a..a + bytes].fill(false)),
                1 => (unwritten.undefine(a, bytes), flags[a..a + bytes].fill(true)),
                _ => (
                    unwritten.copy(a, b, bytes),
                    flags.copy_within(a..a + bytes, b),
                ),
            };
            assert_eq!(std::array::from_fn(|byte| unwritten.any(byte, 1)), flags);
            assert_eq!(unwritten.any(b, bytes), flags[b..b + bytes].contains(&true));
        }
    }
}
