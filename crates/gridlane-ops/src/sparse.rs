//! Sparse matrices in compressed rows, and their products with dense tensors.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::Number;
use crate::map::{cast, dense_as, retyped};
use crate::team::{is_cpu, plane_dim};
use crate::variants::each;
use crate::view::{empty, resized};

/// The most entries in a row of one level. A longer row is cut into pieces, which the next level adds up.
const LONGEST_ROW: usize = 128;
/// The slices or the runs that a unit multiplies by each entry that it loads.
const AT_ONCE: usize = 4;
const UNITS: usize = 128;

/// A sparse matrix on a device, in compressed sparse row form. Clones share their memory.
#[derive(Clone, Debug)]
pub struct Csr<T: Number> {
    shape: [usize; 2],
    /// The matrix is the product of these, the first of which is on the right.
    levels: Vec<Level<T::Wide>>,
}

#[derive(Clone, Debug)]
struct Level<A> {
    offsets: Buffer<u32>,
    columns: Buffer<u32>,
    values: Buffer<A>,
}

/// A dense tensor as `[outer, len, inner]`, and the rows that take the place of `len`.
#[derive(Clone, Copy, DeviceType)]
struct Along {
    outer: usize,
    len: usize,
    inner: usize,
    rows: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sharing {
    /// A unit for each row, and one vector.
    Rows,
    /// A unit for each element of a slice, and for several slices, which are far apart.
    Elements,
    /// A cube for each row, and a unit for several places in a long run of `inner`.
    Runs,
}

#[kernel]
fn multiply_sparse<A: Number>(
    offsets: &[u32],
    columns: &[u32],
    values: &[A],
    x: &[A],
    out: &mut [A],
    along: Along,
    #[comptime] sharing: Sharing,
) {
    let Along {
        outer,
        len,
        inner,
        rows,
    } = along;
    let apart = outer.div_ceil(AT_ONCE);
    let (row, within, slice) = match sharing {
        Sharing::Rows => (ABSOLUTE_POS_X, 0, 0),
        Sharing::Elements => (
            ABSOLUTE_POS_X / inner % rows,
            ABSOLUTE_POS_X % inner,
            ABSOLUTE_POS_X / inner / rows,
        ),
        Sharing::Runs => (
            CUBE_POS_Y,
            CUBE_POS_X * AT_ONCE * CUBE_DIM + UNIT_POS,
            CUBE_POS_Z,
        ),
    };
    if sharing == Sharing::Rows && row >= rows || sharing == Sharing::Elements && slice >= apart {
        return;
    }
    let ways = if sharing == Sharing::Rows { 1 } else { AT_ONCE };
    let pitch = if sharing == Sharing::Rows { 1 } else { inner };
    // The slice and the place within a run of each sum, and whether those exist.
    let place = |way: usize| match sharing {
        Sharing::Runs => (
            slice,
            within + way * CUBE_DIM,
            within + way * CUBE_DIM < inner,
        ),
        _ => (
            slice + way * apart,
            within,
            way == 0 || slice + way * apart < outer,
        ),
    };
    let (mut sums, entries) = (
        [A::ZERO; AT_ONCE],
        offsets[row] as usize..offsets[row + 1] as usize,
    );
    for (&column, &value) in columns[entries.clone()].iter().zip(&values[entries]) {
        #[unroll]
        for (way, sum) in sums[..ways].iter_mut().enumerate() {
            let (slice, within, exists) = place(way);
            if exists {
                *sum += value * x[(slice * len + column as usize) * pitch + within];
            }
        }
    }
    #[unroll]
    for way in 0..ways {
        let (slice, within, exists) = place(way);
        if exists && sharing == Sharing::Runs {
            out[(slice * rows + row) * inner + within] = sums[way];
        } else if exists {
            out[way * apart * rows * pitch + ABSOLUTE_POS_X] = sums[way];
        }
    }
}

impl<A: Number> Level<A> {
    /// `x` is dense.
    fn multiply(
        &self,
        client: &Client,
        x: &TensorBuffer<A>,
        axis: usize,
    ) -> Result<TensorBuffer<A>> {
        let (
            Self {
                offsets,
                columns,
                values,
            },
            shape,
        ) = (self, x.shape());
        let rows = offsets.len() - 1;
        let out = empty(client, &resized(shape, axis, rows))?;
        if out.is_empty() {
            return Ok(out);
        }
        let (outer, inner) = (
            shape[..axis].iter().product(),
            shape[axis + 1..].iter().product(),
        );
        let along = Along {
            outer,
            len: shape[axis],
            inner,
            rows,
        };
        let chosen = match inner {
            1 if outer == 1 => Sharing::Rows,
            ..12 if outer > 1 || inner < 4 => Sharing::Elements,
            _ => Sharing::Runs,
        };
        each(
            client,
            chosen,
            &[Sharing::Rows, Sharing::Elements, Sharing::Runs],
            |sharing| {
                let grid = match sharing {
                    Sharing::Runs => {
                        let units = if is_cpu(client) {
                            plane_dim(client)
                        } else {
                            32
                        };
                        Grid::new((inner.div_ceil(AT_ONCE * units), rows, outer), units)
                    }
                    _ => Grid::new(
                        (outer.div_ceil(AT_ONCE) * rows * inner).div_ceil(UNITS),
                        UNITS,
                    ),
                };
                multiply_sparse::launch(
                    client,
                    grid,
                    offsets,
                    columns,
                    values,
                    x,
                    &mut out.clone(),
                    along,
                    sharing,
                )
            },
        )?;
        Ok(out)
    }
}

impl<T: Number> Csr<T> {
    /// Copies a matrix of shape `[rows, columns]` to the device. Row `i` has the entries from `offsets[i]`
    /// to `offsets[i + 1]`, each with a column and a value. They may be in any order, and may repeat.
    #[track_caller]
    pub fn new(
        client: &Client,
        shape: [usize; 2],
        offsets: &[u32],
        columns: &[u32],
        values: &[T],
    ) -> Result<Self> {
        let _call = CallSite::enter();
        let refuse = |why: String| {
            Err(Error::Invalid(format!(
                "a sparse matrix of shape {shape:?} {why}"
            )))
        };
        let (entries, given) = (columns.len(), offsets.len());
        if given.checked_sub(1) != Some(shape[0]) {
            return refuse(format!(
                "needs an offset for each row and one more, not {given}"
            ));
        }
        if values.len() != entries {
            return refuse(format!("has {entries} columns for {} values", values.len()));
        }
        if offsets[0] != 0 || offsets[given - 1] as usize != entries || !offsets.is_sorted() {
            return refuse(format!(
                "needs offsets that go from 0 to its {entries} entries, and never fall"
            ));
        }
        if let Some(column) = columns.iter().find(|&&column| column as usize >= shape[1]) {
            return refuse(format!("has no column {column}"));
        }
        let values = values.iter().map(|value| value.cast()).collect();
        Self::from_wide(client, shape, offsets.to_vec(), columns.to_vec(), values)
    }

    /// As [`new`](Self::new), for parts that are known to fit.
    pub(crate) fn from_wide(
        client: &Client,
        shape: [usize; 2],
        mut offsets: Vec<u32>,
        mut columns: Vec<u32>,
        mut values: Vec<T::Wide>,
    ) -> Result<Self> {
        let mut levels = Vec::new();
        loop {
            let (mut pieces, mut firsts) = (Vec::new(), vec![0]);
            for row in offsets.windows(2) {
                pieces.extend((row[0]..row[1]).step_by(LONGEST_ROW));
                firsts.push(pieces.len() as u32);
            }
            let is_last = firsts.windows(2).all(|row| row[1] - row[0] <= 1);
            let count = pieces.len();
            pieces.push(columns.len() as u32);
            levels.push(Level {
                offsets: client.create(if is_last { offsets } else { pieces })?,
                columns: client.create(columns)?,
                values: client.create(values)?,
            });
            if is_last {
                return Ok(Self { shape, levels });
            }
            (offsets, columns, values) = (
                firsts,
                (0..count as u32).collect(),
                vec![T::Wide::ONE; count],
            );
        }
    }

    /// The rows and the columns.
    pub const fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Multiplies each line of a dense tensor along an axis.
    pub(crate) fn multiply(
        &self,
        client: &Client,
        x: TensorBuffer<T::Wide>,
        axis: usize,
    ) -> Result<TensorBuffer<T::Wide>> {
        (self.levels.iter()).try_fold(x, |x, level| level.multiply(client, &x, axis))
    }
}

/// Sums in the type of the result.
pub(crate) fn rounded<A: Number, T: Number>(
    client: &Client,
    sums: &TensorBuffer<A>,
) -> Result<TensorBuffer<T>> {
    retyped(sums).map_or_else(|| cast(client, sums), |same| Ok(same.clone()))
}

/// A sparse matrix `[m, k]` times a vector `[k]`, or times matrices `[.., k, n]`. Integers wrap.
#[track_caller]
pub fn sparse_matmul<T: Number>(
    client: &Client,
    a: &Csr<T>,
    b: &impl AsTensor<T>,
) -> Result<TensorBuffer<T>> {
    let (_call, b) = (CallSite::enter(), b.as_tensor());
    let axis = b.shape().len().saturating_sub(2);
    if b.shape().get(axis) != Some(&a.shape[1]) {
        return Err(Error::Invalid(format!(
            "a sparse matrix of shape {:?} multiplies shapes [{1}] and [.., {1}, n], not {2:?}",
            a.shape,
            a.shape[1],
            b.shape()
        )));
    }
    rounded(client, &a.multiply(client, dense_as(client, &b)?, axis)?)
}
