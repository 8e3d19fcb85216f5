//! Reading and updating by tensors of indices. An index beyond its axis is a fault.

use burn_backend::DType;
use burn_backend::tensor::IndexingUpdateOp as Update;
use gridlane::prelude::*;
use gridlane_ops as ops;

use crate::Tensor;
use crate::formula::{Formula, map};
use crate::lines::{greatest, least};
use crate::tensor::{Axes, by_size, by_wide, count, resized};

impl Tensor {
    /// As the library's `u32` indices. One that does not fit stays out of range.
    fn into_indices(self) -> Self {
        match self.dtype {
            DType::I32 | DType::U32 => self,
            _ => map([self], DType::U32, |[at]| {
                at.cast(DType::U64).at_most(f64::from(u32::MAX))
            }),
        }
    }

    /// The part of it that has these sizes on all axes but one.
    fn cropped(self, axis: usize, shape: &[usize]) -> Self {
        let others = (0..shape.len()).filter(|&other| other != axis);
        others.fold(self, |x, other| {
            let len = x.shape[other].min(shape[other]);
            x.narrow(other, 0, len)
        })
    }

    /// One element for each index.
    pub(crate) fn gather(self, axis: usize, indices: Self) -> Self {
        let indices = indices.into_indices();
        let x = self.cropped(axis, &indices.shape);
        x.derive(&indices.shape, |client| {
            by_size!(x, T => ops::gather_elements(client, &x.typed::<T>()?, axis, &indices.typed()?))
        })
    }

    /// One slice for each index. The axes of `indices` take the place of this one.
    pub(crate) fn select(self, axis: usize, indices: Self) -> Self {
        let indices = indices.into_indices();
        let shape = [&self.shape[..axis], &indices.shape, &self.shape[axis + 1..]].concat();
        self.derive(&shape, |client| {
            by_size!(self, T => ops::gather(client, &self.typed::<T>()?, axis, &indices.typed()?))
        })
    }

    /// Updates one element for each index, in their order.
    pub(crate) fn scatter(self, axis: usize, indices: Self, values: Self, update: Update) -> Self {
        let (dtype, indices, values) =
            (self.dtype, indices.into_indices(), values.cast(self.dtype));
        if update == Update::Assign {
            return self.derive(&self.shape, |client| {
                let indices = indices.typed()?;
                by_size!(self, T => ops::scatter(client, &self.typed::<T>()?, axis, &indices, &values.typed()?))
            });
        }
        let (x, values) = (self.widened(), values.widened());
        let updated = x.derive(&x.shape, |client| {
            by_wide!(x, T => {
                let (x, indices, values) = (x.typed::<T>()?, indices.typed()?, values.typed()?);
                let with = |combine| ops::scatter_with(client, &x, axis, &indices, &values, combine);
                match update {
                    Update::Mul => with(device_fn!(|a: T, b: T| a * b)),
                    Update::Min => with(device_fn!(|a: T, b: T| least(a, b))),
                    Update::Max => with(device_fn!(|a: T, b: T| greatest(a, b))),
                    _ => ops::scatter_add(client, &x, axis, &indices, &values),
                }
            })
        });
        updated.cast(dtype)
    }

    /// Updates one slice for each index, in their order.
    pub(crate) fn select_assign(
        self,
        axis: usize,
        indices: Self,
        values: Self,
        update: Update,
    ) -> Self {
        if update != Update::Add {
            let shape = resized(&Axes::from_elem(1, self.shape.len()), axis, indices.len());
            return self.scatter(axis, indices.reshape(&shape), values, update);
        }
        let (dtype, x, indices) = (self.dtype, self.widened(), indices.into_indices());
        let values = values.cast(x.dtype);
        let sums = x.derive(&x.shape, |client| {
            by_wide!(x, T => ops::index_add(client, &x.typed::<T>()?, axis, &indices.typed()?, &values.typed()?))
        });
        sums.cast(dtype)
    }

    /// It as rows, and the row that each tuple along the last axis of `indices` names.
    fn as_rows(&self, indices: Self) -> (Self, Self) {
        let last = indices.shape.len() - 1;
        let (leading, rest) = self.shape.split_at(indices.shape[last]);
        let formula = Formula::new(self.device, &resized(&indices.shape, last, 1), None);
        let mut row = formula.scalar(0.into(), DType::U64);
        let mut is_outside = row.above(0.0);
        for (axis, &size) in leading.iter().enumerate() {
            let at = formula
                .input(indices.clone().narrow(last, axis, 1))
                .cast(DType::U64);
            (row, is_outside) = (row * size + at, is_outside | !at.below(size));
        }
        let output = row.unless(is_outside, f64::INFINITY).whole(DType::U64);
        let rows = formula.run(&[output]).remove(0);
        let len = rows.len();
        (
            self.clone().reshape(&[count(leading), count(rest)]),
            rows.reshape(&[len]),
        )
    }

    pub(crate) fn gather_nd(self, indices: Self) -> Self {
        let last = indices.shape.len() - 1;
        let shape = [&indices.shape[..last], &self.shape[indices.shape[last]..]].concat();
        let (x, rows) = self.as_rows(indices);
        x.select(0, rows).reshape(&shape)
    }

    pub(crate) fn scatter_nd(self, indices: Self, values: Self, update: Update) -> Self {
        let (x, rows) = self.as_rows(indices);
        let values = values.reshape(&[rows.len(), x.shape[1]]);
        x.select_assign(0, rows, values, update)
            .reshape(&self.shape)
    }
}
