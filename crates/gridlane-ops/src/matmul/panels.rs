//! The product for the CPU.
//!
//! Both sides are first packed into panels that are read from start to end. A cube is one plane and
//! computes one tile: each unit has a column, and keeps `ROWS` sums in registers. An element of the
//! left panel is the same for all units, so it is one broadcast. Cubes run in the grid's order, in
//! which a group of right panels stays in a core's cache while the left panels pass by.

use gridlane::Result;
use gridlane::prelude::*;

use super::{Product, deep, matrix};
use crate::Number;
use crate::team::plane_dim;
use crate::view::empty;

/// The most depth that is packed at once.
const DEEPEST: usize = 1024;
/// The terms that are summed in registers, a multiple of any `steps`. Longer chains lose accuracy,
/// and shorter ones time.
const CHAIN: usize = 128;
/// The most slabs that are added to the result one after another.
const MOST_SLABS: usize = 8;
/// The bytes in a group of right panels: half of a small second-level cache.
const GROUP_BYTES: usize = 256 << 10;
/// Products of a batch are packed together up to this many bytes.
const PACKED_BYTES: usize = 8 << 20;
const PACKING_UNITS: usize = 256;

/// The part of the work that is packed: some products of the batch, and some of their depth.
#[derive(Clone, Copy, DeviceType)]
struct Slab {
    first_product: usize,
    first: usize,
    depth: usize,
    /// The panels of one product.
    left_panels: usize,
    right_panels: usize,
}

/// Panels past an edge repeat the last row or column, whose products are never stored.
#[kernel]
fn pack_left<T: Number, A: Number, const ROWS: usize>(
    a: &Tensor<T>,
    packed: &mut [[A; ROWS]],
    slab: Slab,
) {
    let (left, at) = (matrix(a, slab.first_product + CUBE_POS_Z), ABSOLUTE_POS_X);
    if at < slab.depth {
        let panel = CUBE_POS_Z * slab.left_panels + CUBE_POS_Y;
        packed[panel * slab.depth + at] = std::array::from_fn(|row| {
            let row = (CUBE_POS_Y * ROWS + row).min(left.rows - 1);
            a[left.at(row, slab.first + at)].cast::<A>()
        });
    }
}

#[kernel]
fn pack_right<T: Number, A: Number>(b: &Tensor<T>, packed: &mut [A], slab: Slab) {
    let right = matrix(b, slab.first_product + CUBE_POS_Z);
    let panel = CUBE_POS_Z * slab.right_panels + CUBE_POS_X;
    let column = ABSOLUTE_POS_X.min(right.columns - 1);
    let top = CUBE_POS_Y * PACKED_AT_ONCE;
    for at in top..slab.depth.min(top + PACKED_AT_ONCE) {
        packed[(panel * slab.depth + at) * CUBE_DIM + UNIT_POS] =
            b[right.at(slab.first + at, column)].cast::<A>();
    }
}

/// The rows of the right side that one cube packs.
const PACKED_AT_ONCE: usize = 16;

#[device]
fn add_products<A: Number, const ROWS: usize>(sums: &mut [A; ROWS], left: &[A; ROWS], factor: A) {
    #[unroll]
    for row in 0..ROWS {
        sums[row] += left[row] * factor;
    }
}

/// X counts the right panels of a group, Y the left panels, and Z the groups of each product.
#[kernel]
fn multiply_panels<A: Number, const ROWS: usize>(
    left: &[[A; ROWS]],
    right: &[A],
    c: &mut Tensor<A>,
    slab: Slab,
    groups: usize,
    #[comptime] steps: usize,
) {
    let (nth, panel) = (
        CUBE_POS_Z / groups,
        CUBE_POS_Z % groups * CUBE_COUNT_X + CUBE_POS_X,
    );
    if panel >= slab.right_panels {
        return;
    }
    let left = &left[(nth * slab.left_panels + CUBE_POS_Y) * slab.depth..][..slab.depth];
    let first = (nth * slab.right_panels + panel) * slab.depth * CUBE_DIM;
    let right = &right[first..][..slab.depth * CUBE_DIM];
    let mut sums = [A::ZERO; ROWS];
    for (left, right) in left.chunks(CHAIN).zip(right.chunks(CHAIN * CUBE_DIM)) {
        let mut chains = [A::ZERO; ROWS];
        // Chunks of a fixed size need no index checks.
        for (left, right) in left
            .chunks_exact(steps)
            .zip(right.chunks_exact(steps * CUBE_DIM))
        {
            #[unroll]
            for step in 0..steps {
                add_products(&mut chains, &left[step], right[step * CUBE_DIM + UNIT_POS]);
            }
        }
        #[unroll]
        for row in 0..ROWS {
            sums[row] += chains[row];
        }
    }
    for at in slab.depth / steps * steps..slab.depth {
        add_products(&mut sums, &left[at], right[at * CUBE_DIM + UNIT_POS]);
    }

    let (out, column) = (
        matrix(c, slab.first_product + nth),
        panel * CUBE_DIM + UNIT_POS,
    );
    if column < out.columns {
        #[unroll]
        for (row, sum) in sums.into_iter().enumerate() {
            if CUBE_POS_Y * ROWS + row < out.rows {
                let at = out.at(CUBE_POS_Y * ROWS + row, column);
                c[at] = if slab.first == 0 { sum } else { c[at] + sum };
            }
        }
    }
}

fn multiply_into<T: Number, A: Number, const ROWS: usize>(
    client: &Client,
    product: &Product<T>,
    c: &mut TensorBuffer<A>,
    steps: usize,
) -> Result<()> {
    let (&Product { batch, m, n, k, .. }, units) = (product, plane_dim(client));
    let (left_panels, right_panels) = (m.div_ceil(ROWS), n.div_ceil(units));
    let deepest = k.div_ceil(k.div_ceil(DEEPEST).max(1)).max(1);
    let panel_bytes = deepest * size_of::<A>();
    let together = PACKED_BYTES / panel_bytes / (left_panels * ROWS + right_panels * units);
    let together = together.clamp(1, batch);
    let group = (GROUP_BYTES / (panel_bytes * units)).clamp(1, right_panels);
    let groups = right_panels.div_ceil(group);

    let mut left = empty::<[A; ROWS]>(client, &[together, left_panels, deepest])?.into_buffer();
    let mut right = empty::<A>(client, &[together, right_panels, deepest, units])?.into_buffer();
    for first_product in (0..batch).step_by(together) {
        let products = together.min(batch - first_product);
        for first in (0..k.max(1)).step_by(deepest) {
            let depth = deepest.min(k - first);
            let slab = Slab {
                first_product,
                first,
                depth,
                left_panels,
                right_panels,
            };
            let cubes = (depth.div_ceil(PACKING_UNITS), left_panels, products);
            pack_left::launch(
                client,
                Grid::new(cubes, PACKING_UNITS),
                &product.a,
                &mut left,
                slab,
            )?;
            let cubes = (right_panels, depth.div_ceil(PACKED_AT_ONCE), products);
            pack_right::launch(
                client,
                Grid::new(cubes, units),
                &product.b,
                &mut right,
                slab,
            )?;
            let grid = Grid::new((group, left_panels, groups * products), units);
            multiply_panels::launch(client, grid, &left, &right, c, slab, groups, steps)?;
        }
    }
    Ok(())
}

pub(super) fn multiply<T: Number, const ROWS: usize>(
    client: &Client,
    product: &Product<T>,
    steps: usize,
) -> Result<()> {
    deep::multiply(client, product, MOST_SLABS * DEEPEST, &|part, c| {
        multiply_into::<T, T::Wide, ROWS>(client, part, c, steps)
    })
}
