//! Sorting, by Burn's order: floats are as in `total_cmp`, and equal elements keep their places.

use burn_backend::{DType, ElementConversion};
use gridlane::build::BinaryOp;
use gridlane_ops::{self as ops, Order};

use crate::Tensor;
use crate::formula::{Term, map, wide};
use crate::lines::Reduction;
use crate::tensor::{BOOL, by_type, resized};

/// An unsigned integer that is in the same order.
fn key(x: Term<'_>, unsigned: DType) -> Term<'_> {
    let (x, top) = (x.cast(wide(x.dtype)), (8 * unsigned.size() - 1) as f64);
    if x.dtype.is_uint() {
        return x;
    }
    let bits = x.bitcast(unsigned);
    let sign = bits.like(1.0).binary(BinaryOp::Shl, top);
    match x.dtype.is_float() {
        true => (bits ^ sign).unless(bits & sign, !bits),
        false => bits ^ sign,
    }
}

impl Tensor {
    /// The `u32` places of the first `len` elements of each sorted line.
    pub(crate) fn argsort(self, axis: usize, is_descending: bool, len: usize) -> Self {
        let unsigned = if self.dtype.size() == 8 {
            DType::U64
        } else {
            DType::U32
        };
        let keys = map([self], unsigned, |[x]| key(x, unsigned));
        let order = if is_descending {
            Order::Descending
        } else {
            Order::Ascending
        };
        let shape = resized(&keys.shape, axis, len);
        Self::new(keys.device, &shape, DType::U32, |client| {
            by_type!(unsigned, { DType::U64 => u64, _ => u32 }, T => match len == keys.shape[axis] {
                true => ops::argsort(client, &keys.typed::<T>()?, axis, order),
                false => ops::top_k(client, &keys.typed::<T>()?, axis, len, order).map(|it| it.1),
            })
        })
    }

    /// The first `len` elements of each sorted line, and their places in this type.
    pub(crate) fn sorted(
        self,
        axis: usize,
        is_descending: bool,
        len: usize,
        dtype: DType,
    ) -> (Self, Self) {
        let places = self.clone().argsort(axis, is_descending, len);
        (self.gather(axis, places.clone()), places.cast(dtype))
    }

    /// The coordinates of the true elements. Only their number is read back, since it is the result's shape.
    pub(crate) async fn argwhere(self, dtype: DType) -> Self {
        let (shape, len) = (self.shape.clone(), self.len());
        let flat = self.cast(BOOL).reshape(&[len]).widened();
        let found = Reduction::Sum
            .apply(flat.clone(), None, None)
            .download()
            .await;
        let found = match found {
            Ok(data) => data
                .iter::<u32>()
                .next()
                .map_or(0, |count| count.elem::<u64>() as usize),
            Err(error) => {
                let failed = flat.refuse(&[0, shape.len()], error.reason().into());
                return Self { dtype, ..failed };
            }
        };
        let places = flat
            .argsort(0, true, len)
            .narrow(0, 0, found)
            .reshape(&[found, 1]);
        let coordinate = |axis: usize| {
            let inside: usize = shape[axis + 1..].iter().product();
            map([places.clone()], dtype, |[place]| {
                (place / inside).binary(BinaryOp::Rem, shape[axis])
            })
        };
        Self::concatenate((0..shape.len()).map(coordinate).collect(), 1)
    }
}
