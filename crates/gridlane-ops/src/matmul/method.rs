//! The choice among the ways to multiply. It rests on the sizes alone, so no call waits for a trial.

use std::any::TypeId;

use gridlane::Result;
use gridlane::prelude::*;

use super::fragments::{self, Tiling};
use super::job::{Job, Side, Sizes};
use super::{blocks, bytes, rows, thin, tiles, vectors};
use crate::Number;
use crate::team::{is_cpu, plane_dim};
use crate::variants::{each, either};

/// The most rows for which reading the right side again for each beats rearranging it.
const FEW_ROWS: usize = 8;

/// A product with no longer side than this would leave most of a large tile empty.
const SMALL_SIDE: usize = 64;

/// A way to multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// For few rows on the CPU: a cube shares each dot product.
    Dots,
    /// For the same: each unit walks down a column.
    Columns,
    /// For many small products: each unit has one.
    Blocks,
    /// For the CPU: each unit has a column, and several rows of the result in registers.
    Rows,
    /// For `i8` into `i32`: the same, by packed dot products.
    Bytes,
    /// For few rows on a GPU: many units share each sum.
    Vectors,
    /// For a GPU: tiles in shared memory, and a square of this side in each unit's registers.
    Tiles(usize),
    /// For matrix units: the same, with a square in each plane's fragments.
    Fragments(Tiling),
}

fn takes_bytes<A: 'static, B: 'static, S: 'static>() -> bool {
    TypeId::of::<(A, B, S)>() == TypeId::of::<(i8, i8, i32)>()
}

fn is_many_small(client: &Client, sizes: Sizes) -> bool {
    let side = if is_cpu(client) { 6 } else { 12 };
    sizes.batch() >= plane_dim(client) && sizes.m.max(sizes.n) <= side && sizes.k <= 8 * side
}

impl Method {
    fn usual<A: Number, B: Number, S: Number>(client: &Client, sizes: Sizes, b: &Side<B>) -> Self {
        let Sizes { m, n, k, .. } = sizes;
        let has_long_dense_columns = b.strides.down == 1 && k >= 2 * plane_dim(client);
        match is_cpu(client) {
            _ if is_many_small(client, sizes) => Self::Blocks,
            true if takes_bytes::<A, B, S>() && m > FEW_ROWS => Self::Bytes,
            true if has_long_dense_columns && m <= 2 * FEW_ROWS => Self::Dots,
            true if m <= 2 && !rows::reads_in_place(sizes, b) => Self::Columns,
            true => Self::Rows,
            false if m <= FEW_ROWS || k == 0 => Self::Vectors,
            false => {
                let [large, small] = Self::tiled::<A, B, S>(client);
                let [x, y] = match large {
                    Self::Fragments(tiling) => tiling.cubes(sizes),
                    _ => tiles::cubes(sizes, tiles::largest::<A, B, S>(client)),
                };
                let fills =
                    4 * sizes.batch() * x * y >= 3 * client.properties().compute_units as usize;
                if fills && m.min(n) > SMALL_SIDE {
                    large
                } else {
                    small
                }
            }
        }
    }

    /// A GPU's methods for large products and for small ones.
    fn tiled<A: Number, B: Number, S: Number>(client: &Client) -> [Self; 2] {
        let each = tiles::largest::<A, B, S>(client);
        let plain = [each, (each / 2).max(2)].map(Self::Tiles);
        Tiling::best::<A, B, S>(client).map_or(plain, |both| both.map(Self::Fragments))
    }

    /// Those that [`usual`](Self::usual) may give, for any product or for one of few rows.
    fn all<A: Number, B: Number, S: Number>(client: &Client, has_few_rows: bool) -> Vec<Self> {
        use Method::{Blocks, Bytes, Columns, Dots, Rows, Vectors};
        match is_cpu(client) {
            _ if !client.is_warming() => Vec::new(),
            true if takes_bytes::<A, B, S>() => vec![Dots, Columns, Blocks, Rows, Bytes],
            true => vec![Dots, Columns, Blocks, Rows],
            false if has_few_rows => vec![Blocks, Vectors],
            false => [[Blocks, Vectors], Self::tiled::<A, B, S>(client)].concat(),
        }
    }

    pub(crate) fn run<A: Number, B: Number, S: Number, O: Number, const N: usize>(
        self,
        client: &Client,
        job: &Job<A, S, O, N>,
        b: &Side<B>,
    ) -> Result<()> {
        match self {
            Self::Dots => thin::dots(client, job, b),
            Self::Columns => thin::columns(client, job, b),
            Self::Blocks => blocks::multiply(client, job, b),
            Self::Rows => rows::multiply(client, job, b),
            Self::Bytes => bytes::multiply_exactly(client, job, b),
            Self::Vectors => vectors::multiply(client, job, b),
            Self::Tiles(each) => tiles::multiply(client, job, b, each),
            Self::Fragments(tiling) => fragments::multiply(client, job, b, tiling),
        }
    }
}

fn by_usual_method<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
    has_few_rows: bool,
) -> Result<()> {
    let usual = Method::usual::<A, B, S>(client, job.sizes, b);
    each(
        client,
        usual,
        &Method::all::<A, B, S>(client, has_few_rows),
        |method| method.run(client, job, b),
    )
}

pub(super) fn multiply<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
) -> Result<()> {
    // The transposed product has few rows if this one has few columns.
    let Sizes { m, n, .. } = job.sizes;
    let has_few_columns = n < m && n <= FEW_ROWS && (n <= 4 || job.sizes.k > 64);
    either(client, has_few_columns, |transposes| match transposes {
        true => by_usual_method(client, &job.transposed(b), &job.a.transposed(), true),
        false => by_usual_method(client, job, b, false),
    })
}
