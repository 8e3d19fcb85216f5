//! The bytes that [`Client::overwrite`](crate::Client::overwrite) replaces, which may have gaps.

use crate::sync::OnceLock;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{Bytes, Cause};

pub(crate) struct Footprint {
    /// Its first byte in the allocation.
    pub(crate) start: u64,
    /// The bytes of each run of neighbouring elements.
    pub(crate) run: u64,
    /// The count and the stride in bytes of each axis along which the runs repeat.
    axes: Vec<(u64, u64)>,
    /// A failure that was on it, to put back if the overwriting comes to nothing.
    pub(super) cleared: OnceLock<Cause>,
}

impl Footprint {
    /// Of elements of so many bytes, along axes with these counts and strides. No count is 0.
    pub(crate) fn new(start: u64, element: u64, shape: &[usize], strides: &[usize]) -> Self {
        let all = shape.iter().zip(strides);
        let mut axes: Vec<_> = (all.filter(|&(&count, &stride)| count > 1 && stride > 0))
            .map(|(&count, &stride)| (count as u64, stride as u64 * element))
            .collect();
        let mut run = element;
        while let Some(at) = axes.iter().position(|&(_, stride)| stride <= run) {
            let (count, stride) = axes.swap_remove(at);
            run += (count - 1) * stride;
        }
        Self {
            start,
            run,
            axes,
            cleared: OnceLock::new(),
        }
    }

    /// The bytes from its first to its last.
    pub(crate) fn span(&self) -> u64 {
        let steps = self.axes.iter().map(|(count, stride)| (count - 1) * stride);
        self.run + steps.sum::<u64>()
    }
}

/// Says that one access of a command touches only the bytes of a footprint.
#[derive(Clone)]
pub(crate) struct Confined {
    /// Its place among the command's accesses.
    pub(crate) access: usize,
    /// Where it starts in the footprint. This still holds once the access has been moved to a copy.
    pub(crate) offset: u64,
    pub(crate) footprint: Arc<Footprint>,
}

impl Confined {
    /// The runs that are touched among the `bytes` of the access.
    pub(super) fn runs(&self, bytes: Bytes) -> impl Iterator<Item = Bytes> {
        let Footprint { run, axes, .. } = &*self.footprint;
        let (first, last) = (self.offset, self.offset + bytes.len());
        let place = move |at: u64| at.clamp(first, last) - first + bytes.start;
        (0..axes.iter().map(|axis| axis.0).product()).filter_map(move |mut rest: u64| {
            let mut start = 0;
            for &(count, stride) in axes {
                start += rest % count * stride;
                rest /= count;
            }
            Some(Bytes::new(place(start), place(start + run))).filter(|run| run.len() > 0)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn runs_hold_just_the_bytes_of_the_elements() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..2000 {
            let shape: Vec<_> = (0..rng.usize(..4)).map(|_| rng.usize(1..4)).collect();
            let strides: Vec<_> = shape.iter().map(|_| rng.usize(..8)).collect();
            let mut bytes = BTreeSet::from([0, 1]);
            for (&count, &stride) in shape.iter().zip(&strides) {
                let along = |&byte: &u64| (0..count).map(move |at| byte + (2 * at * stride) as u64);
                bytes = bytes.iter().flat_map(along).collect();
            }
            let footprint = Arc::new(Footprint::new(0, 2, &shape, &strides));
            let span = footprint.span();
            assert_eq!(Some(&(span - 1)), bytes.last());
            let offset = rng.u64(..span);
            let len = rng.u64(1..=span + 3 - offset);
            let confined = Confined {
                access: 0,
                offset,
                footprint,
            };
            let runs = confined.runs(Bytes::new(100, 100 + len));
            let touched = runs.flat_map(|run| run.start..run.end);
            let touched: BTreeSet<_> = touched.map(|at| at - 100 + offset).collect();
            assert!(touched.iter().eq(bytes.range(offset..offset + len)));
        }
    }
}
