//! Reductions and scans along an axis.

use burn_backend::DType;
use gridlane::prelude::*;
use gridlane_ops::{self as ops, Number};

use crate::Tensor;
use crate::formula::{Fold, Formula, Term};
use crate::tensor::{BOOL, by_wide};

/// What Burn's reductions mean, alone or fused. A NaN counts as both the least and the greatest.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Product,
    Min,
    Max,
    MaxAbs,
    ArgMin,
    ArgMax,
    Any,
    All,
}

fn extreme(x: Term<'_>, fold: Fold) -> Term<'_> {
    match x.dtype.is_float() {
        true => x
            .reduce(fold)
            .unless(x.is_nan().reduce(Fold::Max), f64::NAN),
        false => x.reduce(fold),
    }
}

fn first_extreme(x: Term<'_>, fold: Fold, len: usize) -> Term<'_> {
    let counted = if len < u32::MAX as usize {
        DType::U32
    } else {
        DType::U64
    };
    let is_extreme = x.equals(extreme(x, fold)) | x.is_nan();
    (x.formula.place(counted).unless(!is_extreme, f64::INFINITY)).reduce(Fold::Min)
}

/// Burn's other back ends panic too if a line has no elements to choose from.
pub(crate) fn assert_has_extreme(shape: &[usize], axis: Option<usize>) {
    assert!(
        !axis.map_or(shape, |axis| &shape[axis..=axis]).contains(&0),
        "an empty axis has no least or greatest element, in a tensor of shape {shape:?}"
    );
}

impl Reduction {
    /// The result for lines of this length, rounded to `dtype`.
    pub(crate) fn of(self, x: Term<'_>, len: usize, dtype: DType) -> Term<'_> {
        let result = match self {
            Self::Sum => x.reduce(Fold::Sum),
            Self::Mean if x.dtype.is_float() || x.dtype == DType::U64 => x.reduce(Fold::Sum) / len,
            Self::Mean => x.reduce(Fold::Sum).cast(DType::I64) / len,
            Self::Product => x.reduce(Fold::Product),
            Self::Min => extreme(x, Fold::Min),
            Self::Max => extreme(x, Fold::Max),
            Self::MaxAbs => extreme(x.abs(), Fold::Max),
            Self::ArgMin => first_extreme(x, Fold::Min, len),
            Self::ArgMax => first_extreme(x, Fold::Max, len),
            Self::Any => x.cast(BOOL).reduce(Fold::Max),
            Self::All => x.cast(BOOL).reduce(Fold::Min),
        };
        result.cast(dtype)
    }

    /// Queues it alone, along an axis or over all elements. The result has the type of `x` unless one is given.
    pub(crate) fn apply(self, x: Tensor, axis: Option<usize>, dtype: Option<DType>) -> Tensor {
        if matches!(
            self,
            Self::Min | Self::Max | Self::MaxAbs | Self::ArgMin | Self::ArgMax
        ) {
            assert_has_extreme(&x.shape, axis);
        }
        let (all, dtype) = ([x.len()], dtype.unwrap_or(x.dtype));
        let (x, axis) = match axis {
            Some(axis) => (x, axis),
            None => (x.reshape(&all), 0),
        };
        let len = x.shape[axis];
        let formula = Formula::new(x.device, &x.shape, Some(axis));
        let output = self.of(formula.input(x), len, dtype).reduced(dtype);
        formula.run(&[output]).remove(0)
    }
}

#[device]
pub(crate) fn least<T: Number>(a: T, b: T) -> T {
    if a < b || a.partial_cmp(&a).is_none() {
        a
    } else {
        b
    }
}

#[device]
pub(crate) fn greatest<T: Number>(a: T, b: T) -> T {
    if a > b || a.partial_cmp(&a).is_none() {
        a
    } else {
        b
    }
}

impl Tensor {
    /// For each element, the fold of its line up to and including it. A NaN spreads.
    pub(crate) fn scan(self, axis: usize, fold: Fold) -> Self {
        let (dtype, x) = (self.dtype, self.widened());
        let scanned = x.derive(&x.shape, |client| {
            by_wide!(x, T => {
                let x = x.typed::<T>()?;
                match fold {
                    Fold::Sum => ops::prefix_sum(client, &x, axis),
                    Fold::Product => ops::scan(client, &x, axis, T::ONE, device_fn!(|a: T, b: T| a * b)),
                    Fold::Min => ops::scan(client, &x, axis, T::GREATEST, device_fn!(|a: T, b: T| least(a, b))),
                    Fold::Max => ops::scan(client, &x, axis, T::LEAST, device_fn!(|a: T, b: T| greatest(a, b))),
                }
            })
        });
        scanned.cast(dtype)
    }
}
