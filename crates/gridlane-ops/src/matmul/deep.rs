//! Products that are too deep for a method: the depth is halved until it fits, and the halves are
//! added. That bounds each unit's loops, and the error grows by one rounding for each halving.

use gridlane::Result;
use gridlane::prelude::*;

use super::Product;
use crate::Number;
use crate::map::cast_into;
use crate::view::{empty, merged, start};

/// Writes a product, in the type that it is summed in, to a tensor of the result's shape.
type Multiply<'a, T> =
    dyn Fn(&Product<T>, &mut TensorBuffer<<T as Number>::Wide>) -> Result<()> + 'a;

#[kernel]
fn add_half<A: Number>(half: &[A], sums: &mut Tensor<A>) {
    if ABSOLUTE_POS < half.len() {
        let at = start(sums, ABSOLUTE_POS, 0);
        sums[at] += half[ABSOLUTE_POS];
    }
}

impl<T: Number> Product<T> {
    /// The same with the terms `first..end` of each sum alone.
    fn terms(&self, first: usize, end: usize) -> Result<Self> {
        let rank = |x: &TensorBuffer<T>| x.shape().len();
        Ok(Self {
            a: self.a.slice(rank(&self.a) - 1, first..end)?,
            b: self.b.slice(rank(&self.b) - 2, first..end)?,
            c: self.c.clone(),
            k: end - first,
            ..*self
        })
    }
}

fn sum_halves<T: Number>(
    client: &Client,
    product: &Product<T>,
    sums: &mut TensorBuffer<T::Wide>,
    deepest: usize,
    method: &Multiply<T>,
) -> Result<()> {
    if product.k <= deepest {
        return method(product, sums);
    }
    let middle = product.k.div_ceil(deepest).div_ceil(2) * deepest;
    sum_halves(client, &product.terms(0, middle)?, sums, deepest, method)?;
    let mut half = empty(client, sums.shape())?;
    let rest = product.terms(middle, product.k)?;
    sum_halves(client, &rest, &mut half, deepest, method)?;
    let grid = Grid::cover(half.len());
    add_half::launch(client, grid, half.buffer(), &mut merged(sums, 0)?)
}

/// Computes a product of any depth by a `method` that takes up to `deepest`.
pub(super) fn multiply<T: Number>(
    client: &Client,
    product: &Product<T>,
    deepest: usize,
    method: &Multiply<T>,
) -> Result<()> {
    let c = &product.c;
    if size_of::<T>() == size_of::<T::Wide>() {
        let mut sums = TensorBuffer::new(c.buffer().cast()?, c.shape(), c.strides())?;
        return sum_halves(client, product, &mut sums, deepest, method);
    }
    // Sums that pass from launch to launch must not be rounded on the way.
    let mut sums = empty(client, c.shape())?;
    sum_halves(client, product, &mut sums, deepest, method)?;
    cast_into(client, &sums, c)
}
