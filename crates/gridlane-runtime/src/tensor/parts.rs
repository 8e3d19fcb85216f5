//! Which ranges of its buffer a read of a tensor copies: arithmetic, with no device.

use super::layout::{Axes, Layout};
use crate::Result;
use crate::sort::sort_by_number;

/// A copy costs about as much as this many more bytes in another.
const COMMAND_BYTES: u64 = 1 << 10;
/// An economical read has at most this many copies,
const MOST_COMMANDS: usize = 1024;
/// and costs at most half as much again as its elements, and this, which is about what packing does.
const SLACK_BYTES: u64 = 128 << 10;

/// A tensor as equal ranges of its buffer. Each holds some of its axes whole, with their gaps.
pub(crate) struct Parts {
    /// The elements of one range.
    pub(crate) inner: Layout,
    /// Its elements are where the ranges start.
    pub(crate) starts: Layout,
    /// The tensor, once the ranges lie end to end.
    pub(crate) copied: Layout,
}

impl Parts {
    /// The cheapest, and whether it is economical. If not, the elements are better packed on the device.
    pub(crate) fn of(tensor: &Layout, element_bytes: u64) -> Result<(Self, bool)> {
        let (shape, strides) = (tensor.shape(), tensor.strides());
        let mut axes: Axes = tensor.moving_axes().collect();
        sort_by_number(&mut axes, |&axis| strides[axis] as u64);
        let count = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product::<usize>();
        let bytes = |elements: usize| elements as u128 * u128::from(element_bytes);
        let cost = |&inner: &usize| {
            let steps = axes[..inner]
                .iter()
                .map(|&axis| (shape[axis] - 1) * strides[axis]);
            let each = bytes(1 + steps.sum::<usize>()) + u128::from(COMMAND_BYTES);
            each.saturating_mul(count(&axes[inner..]) as u128)
        };
        let budget = bytes(count(&axes)) / 2 * 3 + u128::from(SLACK_BYTES);
        let is_economical =
            |inner: &usize| count(&axes[*inner..]) <= MOST_COMMANDS && cost(inner) <= budget;
        let best = (0..=axes.len()).min_by_key(|inner| (!is_economical(inner), cost(inner)));
        let best = best.unwrap_or_default();

        let (inner, outer) = axes.split_at(best);
        let inner = tensor.along(inner.iter().copied())?;
        let starts = tensor.along(outer.iter().copied().rev())?;
        let copied = tensor.closed_up(outer.iter().copied(), inner.span())?;
        Ok((
            Self {
                inner,
                starts,
                copied,
            },
            is_economical(&best),
        ))
    }
}

impl Layout {
    /// The axes along which the place changes.
    pub(crate) fn moving_axes(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.shape().len()).filter(|&axis| self.shape()[axis] > 1 && self.strides()[axis] > 0)
    }

    /// Just these axes, in this order.
    fn along(&self, axes: impl Iterator<Item = usize>) -> Result<Self> {
        let (shape, strides): (Axes, Axes) =
            (axes.map(|axis| (self.shape()[axis], self.strides()[axis]))).unzip();
        Self::new(&shape, &strides)
    }

    /// The same with no gaps along these axes, of which the first is fastest and has this stride.
    pub(crate) fn closed_up(
        &self,
        axes: impl Iterator<Item = usize>,
        mut stride: usize,
    ) -> Result<Self> {
        let mut strides = Axes::from(self.strides());
        for axis in axes {
            strides[axis] = stride;
            stride = stride.saturating_mul(self.shape()[axis]);
        }
        Self::new(self.shape(), &strides)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ranges, the elements of each, and whether that is economical.
    fn plan(shape: &[usize], strides: &[usize]) -> (usize, usize, bool) {
        let (parts, is_economical) = Parts::of(&Layout::new(shape, strides).unwrap(), 4).unwrap();
        (parts.starts.len(), parts.inner.span(), is_economical)
    }

    #[test]
    fn small_gaps_are_copied_and_large_ones_are_not() {
        assert_eq!(plan(&[1 << 20, 30], &[32, 1]), (1, (32 << 20) - 2, true));
        assert_eq!(plan(&[999, 7, 500], &[1, 0, 999]), (1, 999 * 500, true));
        assert_eq!(plan(&[9], &[1 << 27]), (9, 1, true));
        assert_eq!(plan(&[5, 3, 30], &[32, 1 << 25, 1]), (3, 158, true));
        assert_eq!(plan(&[1 << 20], &[1000]), (1 << 20, 1, false));
        assert_eq!(plan(&[1 << 20], &[3]), (1, (3 << 20) - 2, false));
    }

    #[test]
    fn the_ranges_hold_every_element() {
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let shape: Vec<usize> = (0..rng.usize(..5)).map(|_| rng.usize(1..4)).collect();
            let strides: Vec<usize> = shape.iter().map(|_| rng.usize(..30)).collect();
            let tensor = Layout::new(&shape, &strides).unwrap();
            let (parts, _) = Parts::of(&tensor, 1 << rng.u32(..12)).unwrap();
            let mut copied = Vec::new();
            let range = |start| start..start + parts.inner.span();
            (parts.starts).for_each_run(|starts| copied.extend(starts.flat_map(range)));
            assert_eq!(copied.len(), parts.copied.span());
            let whole = tensor.gather((0..tensor.span()).collect()).unwrap();
            assert_eq!(parts.copied.gather(copied).unwrap(), whole, "{tensor:?}");
        }
    }
}
