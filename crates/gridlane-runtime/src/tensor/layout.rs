//! Shapes and strides: arithmetic, with no device.

use smallvec::SmallVec;

use crate::client::with_room;
use crate::{Error, Result};

/// The most axes that a tensor can have.
const MAX_RANK: usize = 32;

pub(super) type Axes = SmallVec<[usize; 4]>;

/// Where each element of a tensor is. Its number of elements and its span fit a `usize`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    shape: Axes,
    strides: Axes,
    len: usize,
    span: usize,
}

fn too_large(shape: &[usize]) -> Error {
    Error::Invalid(format!(
        "a tensor of shape {shape:?} is too large to address; split it"
    ))
}

fn check_rank(rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        return Err(Error::Invalid(format!(
            "a tensor has at most {MAX_RANK} axes, not {rank}; merge some of them"
        )));
    }
    Ok(())
}

impl Layout {
    pub(crate) fn new(shape: &[usize], strides: &[usize]) -> Result<Self> {
        check_rank(shape.len())?;
        if shape.len() != strides.len() {
            return Err(Error::Invalid(format!(
                "a tensor of shape {shape:?} needs {} strides, one for each axis, not {}",
                shape.len(),
                strides.len()
            )));
        }
        let grow = |(len, span): (usize, usize), (&size, &stride): (&usize, &usize)| {
            Some((
                len.checked_mul(size)?,
                span.checked_add((size - 1).checked_mul(stride)?)?,
            ))
        };
        let (len, span) = match shape.contains(&0) {
            true => (0, 0),
            false => shape
                .iter()
                .zip(strides)
                .try_fold((1, 1), grow)
                .ok_or_else(|| too_large(shape))?,
        };
        Ok(Self {
            shape: shape.into(),
            strides: strides.into(),
            len,
            span,
        })
    }

    /// One dense axis.
    pub(super) fn line(len: usize) -> Self {
        Self {
            shape: Axes::from_elem(len, 1),
            strides: Axes::from_elem(1, 1),
            len,
            span: len,
        }
    }

    /// Last axis fastest. Rows start on multiples of `alignment` bytes, unless the padding would be
    /// more than a quarter of a row.
    pub(super) fn pitched(shape: &[usize], element_bytes: usize, alignment: u64) -> Result<Self> {
        check_rank(shape.len())?;
        let step = (alignment as usize).checked_div(element_bytes).unwrap_or(0);
        let pad = |row: usize| match row.checked_next_multiple_of(step) {
            Some(pitch) if step * element_bytes == alignment as usize && pitch - row <= row / 4 => {
                pitch
            }
            _ => row,
        };
        let mut strides = Axes::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            let size = if axis == shape.len() - 1 {
                pad(shape[axis])
            } else {
                shape[axis]
            };
            strides[axis - 1] = strides[axis]
                .checked_mul(size)
                .ok_or_else(|| too_large(shape))?;
        }
        Self::new(shape, &strides)
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn strides(&self) -> &[usize] {
        &self.strides
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// How many elements of a buffer lie from the tensor's first to its last.
    pub(crate) fn span(&self) -> usize {
        self.span
    }

    /// How many leading axes are left once the trailing ones that are dense are merged into runs,
    /// and the length of a run.
    fn runs(&self) -> (usize, usize) {
        let (mut outer, mut run) = (self.shape.len(), 1);
        while outer > 0 && (self.shape[outer - 1] == 1 || self.strides[outer - 1] == run) {
            outer -= 1;
            run *= self.shape[outer];
        }
        (outer, run)
    }

    pub(crate) fn is_dense(&self) -> bool {
        self.len == 0 || self.runs().0 == 0
    }

    /// Calls `visit` with the range of each run of neighbouring elements, in dense order.
    pub(crate) fn for_each_run(&self, mut visit: impl FnMut(std::ops::Range<usize>)) {
        if self.len == 0 {
            return;
        }
        let (outer, run) = self.runs();
        let (mut index, mut start) = (Axes::from_elem(0, outer), 0);
        'runs: loop {
            visit(start..start + run);
            for axis in (0..outer).rev() {
                if index[axis] + 1 < self.shape[axis] {
                    index[axis] += 1;
                    start += self.strides[axis];
                    continue 'runs;
                }
                start -= index[axis] * self.strides[axis];
                index[axis] = 0;
            }
            return;
        }
    }

    /// The elements in dense order, from the [`span`](Self::span) that holds them.
    pub(crate) fn gather<T: Copy>(&self, spanned: Vec<T>) -> Result<Vec<T>> {
        if self.is_dense() {
            return Ok(spanned);
        }
        let mut dense = with_room(self.len)?;
        self.for_each_run(|run| dense.extend_from_slice(&spanned[run]));
        Ok(dense)
    }

    /// The span of a [`pitched`](Self::pitched) layout that holds `dense`, with `padding` between.
    pub(super) fn scatter<T: Copy>(&self, mut dense: &[T], padding: T) -> Result<Vec<T>> {
        let mut spanned = with_room(self.span)?;
        self.for_each_run(|run| {
            spanned.resize(run.start, padding);
            spanned.extend_from_slice(dense.split_off(..run.len()).unwrap_or_default());
        });
        Ok(spanned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gathering_agrees_with_indexing_each_element() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..3000 {
            let shape: Vec<usize> = (0..rng.usize(..5)).map(|_| rng.usize(..4)).collect();
            let strides: Vec<usize> = shape.iter().map(|_| rng.usize(..7)).collect();
            let layout = Layout::new(&shape, &strides).unwrap();
            let offset = |mut rest: usize| -> usize {
                let term = |(size, stride): (&usize, &usize)| {
                    let index = rest % size;
                    rest /= size;
                    index * stride
                };
                shape.iter().zip(&strides).rev().map(term).sum()
            };
            let expected: Vec<usize> = (0..shape.iter().product()).map(offset).collect();
            let gathered = layout.gather((0..layout.span()).collect()).unwrap();
            assert_eq!(gathered, expected, "{shape:?} by {strides:?}");
        }
    }

    #[test]
    fn rows_are_padded_only_where_that_wastes_little() {
        let strides = |shape: &[usize], bytes| Layout::pitched(shape, bytes, 64).unwrap().strides;
        assert_eq!(*strides(&[2, 3, 30], 4), [96, 32, 1]);
        assert_eq!(*strides(&[5, 3], 4), [3, 1]);
        assert_eq!(*strides(&[5, 29], 12), [29, 1]);
        assert_eq!(*strides(&[5, 30], 0), [30, 1]);
        assert_eq!(*strides(&[30], 4), [1]);
    }

    #[test]
    fn scattering_is_undone_by_gathering() {
        let layout = Layout::pitched(&[2, 3, 7], 4, 32).unwrap();
        let dense: Vec<i32> = (1..=42).collect();
        let spanned = layout.scatter(&dense, 0).unwrap();
        assert_eq!((spanned.len(), &spanned[6..9]), (47, &[7, 0, 8][..]));
        assert_eq!(layout.gather(spanned).unwrap(), dense);
    }

    #[test]
    fn impossible_layouts_are_refused() {
        assert!(Layout::new(&[2, 2], &[1]).is_err());
        assert!(Layout::new(&[3], &[usize::MAX / 2 + 1]).is_err());
        assert!(Layout::new(&[usize::MAX, 2], &[0, 0]).is_err());
        assert!(Layout::pitched(&[2, usize::MAX, 2], 4, 1).is_err());
        assert!(Layout::pitched(&[1; MAX_RANK + 1], 4, 1).is_err());
    }
}
