//! The product for matrix units: each plane keeps a square of sums in fragments, as `STRIPS` strips of 16 rows.

use std::any::TypeId;

use gridlane::Result;
use gridlane::matrix::{Factor, Left, Right, Sums};
use gridlane::prelude::*;

use super::job::{Job, Output, Side, Sizes, Strides, launch};
use super::pieces::Pieces;
use super::staging::{Chunked, Staging, Tile};
use crate::Number;
use crate::team::plane_dim;

const STRIP: usize = 16;
/// The sums that lie between two rows of a strip in shared memory, which keeps them in different banks.
const PADDING: usize = 8;
/// Matrix units round each sum towards zero, so a result that keeps all its bits is made in shallower slabs.
const DEEPEST_EXACT: usize = 1024;
const DEEPEST: usize = 16_384;

/// How a cube is made of planes, and how it is fed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    /// Down and across.
    planes: [usize; 2],
    /// Of each plane's square: 32 or 64.
    side: usize,
    /// Of a tile's line.
    depth_bytes: usize,
    stages: usize,
}

impl Tiling {
    const fn new(planes: [usize; 2], side: usize, depth_bytes: usize, stages: usize) -> Self {
        Self {
            planes,
            side,
            depth_bytes,
            stages,
        }
    }

    /// Best first, for products with enough tiles to fill a device,
    const LARGE: [Self; 4] = [
        Self::new([4, 2], 64, 128, 3),
        Self::new([4, 2], 64, 64, 4),
        Self::new([2, 2], 64, 64, 3),
        Self::new([2, 2], 64, 64, 2),
    ];
    /// and for the rest.
    const SMALL: [Self; 3] = [
        Self::new([2, 2], 32, 128, 3),
        Self::new([2, 2], 32, 64, 2),
        Self::LEAST,
    ];
    /// This one fits any device.
    pub(crate) const LEAST: Self = Self::new([2, 1], 32, 32, 2);

    /// A large one and a small one, if the device has matrix units for these types.
    pub(crate) fn best<A: Number, B: Number, S: Number>(client: &Client) -> Option<[Self; 2]> {
        if TypeId::of::<A>() != TypeId::of::<B>() || !has_matrix_units::<A, S>(client) {
            return None;
        }
        let device = client.properties();
        let fits = |it: &Self| {
            let planes = it.planes[0] * it.planes[1];
            let largest =
                [true, false].map(|way| it.staging::<A>([way; 2]).bytes([size_of::<A>(); 2]));
            let strips = planes * STRIP * (it.side + PADDING) * size_of::<S>();
            // The rest is for what the device adds between arrays.
            (largest[0].max(largest[1]) + strips + 256) as u64 <= device.max_shared_bytes
                && planes * plane_dim(client) <= device.max_cube_units as usize
                && it.side * it.side <= 128 * plane_dim(client)
        };
        let small = Self::SMALL.into_iter().find(fits)?;
        Some([Self::LARGE.into_iter().find(fits).unwrap_or(small), small])
    }

    fn staging<T: Number>(self, along_depth: [bool; 2]) -> Staging {
        let [left, right] = [0, 1].map(|nth| Tile {
            lines: self.planes[nth] * self.side,
            depth: self.depth_bytes / size_of::<T>(),
            along_depth: along_depth[nth],
            chunk: Chunked::<T>::CHUNK,
        });
        Staging {
            left,
            right,
            stages: self.stages,
        }
    }

    /// The cubes for each product.
    pub(super) const fn cubes(self, sizes: Sizes) -> [usize; 2] {
        [
            sizes.n.div_ceil(self.planes[1] * self.side),
            sizes.m.div_ceil(self.planes[0] * self.side),
        ]
    }
}

/// Whether the device multiplies fragments of `T` into `S` in hardware, in shapes that divide a strip's.
pub(crate) fn has_matrix_units<T: 'static, S: 'static>(client: &Client) -> bool {
    let factors = [
        (TypeId::of::<(f16, f32)>(), Factor::F16, 16),
        (TypeId::of::<(bf16, f32)>(), Factor::BF16, 16),
        (TypeId::of::<(i8, i32)>(), Factor::I8, 32),
    ];
    factors.into_iter().any(|(types, factor, depth)| {
        let mut shapes = client.properties().matrix_shapes.iter();
        types == TypeId::of::<(T, S)>()
            && shapes.any(|it| it.factor == factor && it.m.max(it.n) <= 16 && it.k <= depth)
    })
}

/// `SIDE` is `STRIPS * STRIP`, and `DEPTH` has 32 bytes.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn multiply_fragments<
    T: Number,
    S: Number,
    O: Number,
    const N: usize,
    const SIDE: usize,
    const STRIPS: usize,
    const DEPTH: usize,
>(
    a: &[T],
    b: &[T],
    [left, right]: [Strides; 2],
    pieces: Pieces,
    #[comptime] staging: Staging,
    c: &mut [O],
    x: &[O],
    y: &[O],
    carried: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let (Sizes { m, n, k, .. }, (of_a, of_b)) = (output.sizes, (staging.left, staging.right));
    let (member, first, end) = pieces.own_tiles(output, of_a.depth);
    let (top, edge) = (CUBE_POS_Y * of_a.lines, CUBE_POS_X * of_b.lines);
    let sources = [left.source(member, top, m), right.source(member, edge, n)];
    let (planes, across) = (of_a.lines * of_b.lines / (SIDE * SIDE), of_b.lines / SIDE);
    let (row, column) = (
        PLANE_POS % planes / across * SIDE,
        PLANE_POS % across * SIDE,
    );

    let mut sums = [Sums::<S, STRIP, SIDE>::splat(S::ZERO); STRIPS];
    staging.stream((a, b), sources, [first, end, k], |lefts, rights, _| {
        #[unroll]
        for step in 0..of_a.depth / DEPTH {
            let columns = &rights[of_b.at(column, step * DEPTH)..];
            let right = match of_b.along_depth {
                true => Right::<T, DEPTH, SIDE>::load_columns(columns, of_b.stride()),
                false => Right::load(columns, of_b.stride()),
            };
            #[unroll]
            for (strip, sums) in sums.iter_mut().enumerate() {
                let rows = &lefts[of_a.at(row + strip * STRIP, step * DEPTH)..];
                let left = match of_a.along_depth {
                    true => Left::load(rows, of_a.stride()),
                    false => Left::load_columns(rows, of_a.stride()),
                };
                sums.multiply_add(&left, &right);
            }
        }
    });

    // A strip at a time goes through shared memory, so that neighbours store neighbouring sums.
    let (stride, lanes) = (SIDE + PADDING, CUBE_DIM / planes);
    let mut strips = Shared::<S>::new(planes * STRIP * stride);
    let own = PLANE_POS % planes * STRIP * stride;
    for strip in 0..STRIPS {
        sync_cube();
        #[unroll]
        for (nth, sums) in sums.iter().enumerate() {
            if nth == strip {
                sums.store(&mut strips[own..], stride);
            }
        }
        sync_cube();
        let item = |round: usize| {
            let nth = round * lanes + UNIT_POS % lanes;
            let sum = strips[own + nth / SIDE * stride + nth % SIDE];
            (
                top + row + strip * STRIP + nth / SIDE,
                edge + column + nth % SIDE,
                sum,
            )
        };
        pieces.store_each(
            (output, member),
            (c, x, y, carried),
            STRIP * SIDE / lanes,
            item,
            &finish,
        );
    }
}

/// `A` and `B` are one type, of one byte or two.
pub(super) fn multiply<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
    tiling: Tiling,
) -> Result<()> {
    let (sizes, [x, y], has_bytes) = (job.sizes, tiling.cubes(job.sizes), size_of::<A>() == 1);
    let b = Side::<A> {
        buffer: b.buffer.cast()?,
        strides: b.strides,
    }
    .transposed();
    // Only pairs of bytes can be turned as a fragment is loaded.
    let a = Chunked::new(client, &job.a, (sizes, sizes.m), has_bytes)?;
    let b = Chunked::new(client, &b, (sizes, sizes.n), has_bytes)?;
    let staging = tiling.staging::<A>([a.along_depth, b.along_depth]);
    let kernel = match (tiling.side, has_bytes) {
        (64, false) => multiply_fragments::launch::<A, S, O, N, 64, 4, 16>,
        (64, true) => multiply_fragments::launch::<A, S, O, N, 64, 4, 32>,
        (_, false) => multiply_fragments::launch::<A, S, O, N, 32, 2, 16>,
        (_, true) => multiply_fragments::launch::<A, S, O, N, 32, 2, 32>,
    };
    let deepest = if O::DIGITS > f16::MANTISSA_DIGITS && S::DIGITS > 0 {
        DEEPEST_EXACT
    } else {
        DEEPEST
    };
    let units = tiling.planes[0] * tiling.planes[1] * plane_dim(client);
    job.in_pieces_or_slabs(client, x * y, deepest, |pieces, output, carried| {
        let (grid, strides) = (
            Grid::new((x, y, sizes.batch() * pieces.count), units),
            [a.strides, b.strides],
        );
        launch!(
            kernel,
            client,
            grid,
            [&a.buffer, &b.buffer, strides, pieces, staging],
            job,
            carried,
            output
        )
    })
}
