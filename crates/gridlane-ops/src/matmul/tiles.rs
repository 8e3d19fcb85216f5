//! The product for a GPU: a cube loads a tile of each side into shared memory, and each unit keeps
//! a square of `EACH` by `EACH` sums in registers.

use gridlane::Result;
use gridlane::prelude::*;

use super::{Product, deep, matrix};
use crate::Number;

/// The units along each side of a cube, and the depth of a tile.
const SIDE: usize = 16;
/// The tiles whose terms are summed one after another.
const CHAINED_TILES: usize = 4;
/// The most depth in one launch: as many chains as a chain has terms.
const DEEPEST: usize = (CHAINED_TILES * SIDE).pow(2);

/// A unit's rows and columns are `SIDE` apart, so that neighbours touch neighbouring elements.
#[kernel]
fn multiply_tiles<T: Number, A: Number, O: Number, const EACH: usize>(
    a: &Tensor<T>,
    b: &Tensor<T>,
    c: &mut Tensor<O>,
) {
    let mut left_tile = Shared::<[A; SIDE]>::new(SIDE * EACH);
    let mut right_tile = Shared::<[A; SIDE]>::new(SIDE * EACH);
    let (left, right, out) = (
        matrix(a, CUBE_POS_Z),
        matrix(b, CUBE_POS_Z),
        matrix(c, CUBE_POS_Z),
    );
    let (x, y) = (UNIT_POS_X, UNIT_POS_Y);
    let row = |nth: usize| (CUBE_POS_Y * EACH + nth) * SIDE + y;
    let column = |nth: usize| (CUBE_POS_X * EACH + nth) * SIDE + x;

    let mut sums = [[A::ZERO; EACH]; EACH];
    let tiles = left.columns.div_ceil(SIDE);
    for chain in 0..tiles.div_ceil(CHAINED_TILES) {
        let mut chains = [[A::ZERO; EACH]; EACH];
        for tile in chain * CHAINED_TILES..tiles.min((chain + 1) * CHAINED_TILES) {
            let first = tile * SIDE;
            #[unroll]
            for nth in 0..EACH {
                left_tile[nth * SIDE + y][x] = if row(nth) < left.rows && first + x < left.columns {
                    a[left.at(row(nth), first + x)].cast::<A>()
                } else {
                    A::ZERO
                };
                right_tile[nth * SIDE + y][x] =
                    if first + y < right.rows && column(nth) < right.columns {
                        b[right.at(first + y, column(nth))].cast::<A>()
                    } else {
                        A::ZERO
                    };
            }
            sync_cube();
            for at in 0..SIDE {
                let factors: [A; EACH] = std::array::from_fn(|nth| right_tile[nth * SIDE + at][x]);
                #[unroll]
                for down in 0..EACH {
                    let factor = left_tile[down * SIDE + y][at];
                    #[unroll]
                    for across in 0..EACH {
                        chains[down][across] += factor * factors[across];
                    }
                }
            }
            sync_cube();
        }
        #[unroll]
        for down in 0..EACH {
            #[unroll]
            for across in 0..EACH {
                sums[down][across] += chains[down][across];
            }
        }
    }

    #[unroll]
    for down in 0..EACH {
        #[unroll]
        for across in 0..EACH {
            if row(down) < out.rows && column(across) < out.columns {
                c[out.at(row(down), column(across))] = sums[down][across].cast::<O>();
            }
        }
    }
}

fn multiply_into<T: Number, O: Number, const EACH: usize>(
    client: &Client,
    Product {
        a, b, batch, m, n, ..
    }: &Product<T>,
    c: &mut TensorBuffer<O>,
) -> Result<()> {
    let cubes = (n.div_ceil(SIDE * EACH), m.div_ceil(SIDE * EACH), *batch);
    let grid = Grid::new(cubes, (SIDE, SIDE));
    multiply_tiles::launch::<T, T::Wide, O, EACH>(client, grid, a, b, c)
}

pub(super) fn multiply<T: Number, const EACH: usize>(
    client: &Client,
    product: &Product<T>,
) -> Result<()> {
    if product.k <= DEEPEST {
        return multiply_into::<T, T, EACH>(client, product, &mut product.c.clone());
    }
    deep::multiply(client, product, DEEPEST, &|part, c| {
        multiply_into::<T, T::Wide, EACH>(client, part, c)
    })
}
