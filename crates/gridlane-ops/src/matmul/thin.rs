//! Products with few rows, whose cost is that of reading the right side once, where it lies.
//!
//! If there is too little else to share out, or columns are walked across a large matrix, the depth
//! is cut into pieces. The grid's Z then counts the pieces of each product, and a sum follows.

use gridlane::Result;
use gridlane::prelude::*;

use super::{Product, matrix, sides};
use crate::reduce::Reduction;
use crate::team::{Plan, Sharing, is_cpu};
use crate::view::empty;
use crate::{Number, reshape};

/// The columns that one cube multiplies a row by.
const AT_ONCE: usize = 4;
/// A matrix of more elements than this is not in a core's cache.
pub(super) const CACHED: usize = 1 << 16;

/// Each product's depth as `count` pieces of up to `len`.
#[derive(Clone, Copy, DeviceType)]
struct Pieces {
    count: usize,
    len: usize,
}

#[device]
impl Pieces {
    /// This cube's product, and the start and the length of its piece of `depth`.
    fn own(self, depth: usize) -> (usize, usize, usize) {
        let first = CUBE_POS_Z % self.count * self.len;
        (CUBE_POS_Z / self.count, first, self.len.min(depth - first))
    }
}

#[kernel]
fn multiply_dots<T: Number, A: Number, O: Number>(
    a: &Tensor<T>,
    b: &Tensor<T>,
    c: &mut Tensor<O>,
    pieces: Pieces,
    #[comptime] sharing: Sharing,
) {
    let (nth, first, len) = pieces.own(a.shape(a.rank() - 1));
    let (left, right, out) = (matrix(a, nth), matrix(b, nth), matrix(c, CUBE_POS_Z));
    let (left_step, right_step) = if sharing.dense {
        (1, 1)
    } else {
        (left.across, right.down)
    };
    // Columns that are far apart make a few long streams, as the cubes move along Y.
    let column = |which: usize| CUBE_POS_Y + which * CUBE_COUNT_Y;
    let row = left.at(CUBE_POS_X, first);
    let columns: [usize; AT_ONCE] =
        std::array::from_fn(|which| right.at(first, column(which).min(right.columns - 1)));
    let totals = sharing.team(left.rows).fold(
        len,
        [Vector::<A, AT_ONCE>::ZERO],
        |at| {
            let factors = columns.map(|first| b[first + at * right_step].cast::<A>());
            Vector::new(factors) * a[row + at * left_step].cast::<A>()
        },
        |total: Vector<A, AT_ONCE>, next: Vector<A, AT_ONCE>| total + next,
    );
    if UNIT_POS == 0 {
        #[unroll]
        for which in 0..AT_ONCE {
            if column(which) < right.columns {
                c[out.at(CUBE_POS_X, column(which))] = totals[which].cast::<O>();
            }
        }
    }
}

#[kernel]
fn multiply_columns<T: Number, A: Number, O: Number>(
    a: &Tensor<T>,
    b: &Tensor<T>,
    c: &mut Tensor<O>,
    pieces: Pieces,
    #[comptime] sharing: Sharing,
) {
    let (nth, first, len) = pieces.own(a.shape(a.rank() - 1));
    let (left, right, out) = (matrix(a, nth), matrix(b, nth), matrix(c, CUBE_POS_Z));
    let (team, row) = (sharing.team(right.columns), CUBE_POS_Y);
    let (factors, column) = (left.at(row, first), right.first + first * right.down);
    let column = column + team.line * if sharing.dense { 1 } else { right.across };
    let total = team.fold(
        len,
        [A::ZERO; 4],
        |at| a[factors + at * left.across].cast::<A>() * b[column + at * right.down].cast::<A>(),
        |total: A, next: A| total + next,
    );
    if team.leads() {
        c[out.at(row, team.line)] = total.cast::<O>();
    }
}

/// One launch of either kernel.
struct Pass {
    plan: Plan,
    cubes: [usize; 2],
}

impl Pass {
    fn launch<T: Number, O: Number>(
        &self,
        client: &Client,
        product: &Product<T>,
        pieces: Pieces,
        c: &mut TensorBuffer<O>,
    ) -> Result<()> {
        let (Product { a, b, batch, .. }, [x, y]) = (product, self.cubes);
        let (grid, sharing) = (
            Grid::new((x, y, batch * pieces.count), self.plan.units),
            self.plan.sharing,
        );
        match sharing.together {
            true => multiply_dots::launch::<T, T::Wide, O>(client, grid, a, b, c, pieces, sharing),
            false => {
                multiply_columns::launch::<T, T::Wide, O>(client, grid, a, b, c, pieces, sharing)
            }
        }
    }

    fn run<T: Number>(mut self, client: &Client, product: &Product<T>) -> Result<()> {
        let &Product { batch, m, n, k, .. } = product;
        let is_busy =
            batch * self.cubes[0] * self.cubes[1] >= 8 * client.properties().compute_units as usize;
        let is_cached = k.saturating_mul(n) <= CACHED;
        // The CPU reads a piece again for each row, and should find it in cache.
        if is_busy && (is_cached || !self.plan.sharing.sweeps) || is_cached && is_cpu(client) {
            self.plan = self.plan.coarsest();
        }
        let (count, len) = (self.plan.pieces(), self.plan.cut.piece);
        let pieces = Pieces { count, len };
        if count == 1 {
            return self.launch(client, product, pieces, &mut product.c.clone());
        }
        let partials = empty::<T::Wide>(client, &[batch, count, m, n])?;
        self.launch(
            client,
            product,
            pieces,
            &mut reshape(&partials, &[batch * count, m, n])?,
        )?;
        Reduction::<T::Wide, T::Wide, T>::sum().axis_into(client, &partials, 1, &product.c)
    }
}

pub(super) fn dots<T: Number>(client: &Client, product: &Product<T>) -> Result<()> {
    let dense = sides(&product.a).1[1] == 1 && sides(&product.b).1[0] == 1;
    let plan = Plan::together(client, product.m, product.k, dense);
    let cubes = [product.m, product.n.div_ceil(AT_ONCE)];
    Pass { plan, cubes }.run(client, product)
}

pub(super) fn columns<T: Number>(client: &Client, product: &Product<T>) -> Result<()> {
    let mut plan = Plan::apart(client, product.n, product.k);
    // Here it is a row of the right side that is dense, across the lines.
    plan.sharing.dense = sides(&product.b).1[1] == 1;
    let cubes = [product.n.div_ceil(plan.units), product.m];
    Pass { plan, cubes }.run(client, product)
}
