//! A product whose depth is cut into pieces that run side by side, for when there is too little else to share out.
//!
//! The grid's Z then counts the pieces of each product, and a sum follows.

use gridlane::Result;
use gridlane::prelude::*;

use super::job::{Job, Member, Output, Sizes, launch};
use crate::Number;
use crate::reduce::Reduction;
use crate::team::{BLOCK, is_cpu};
use crate::variants::either;
use crate::view::empty;

/// A launch's depth as `count` pieces of up to `len`.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Pieces {
    pub(super) count: usize,
    pub(super) len: usize,
}

#[device]
impl Pieces {
    /// This cube's product, and the start and the length of its piece.
    pub(super) fn own(self, sizes: Sizes) -> (Member, usize, usize) {
        let first = CUBE_POS_Z % self.count * self.len;
        (
            sizes.member(CUBE_POS_Z / self.count),
            first,
            self.len.min(sizes.k - first),
        )
    }

    /// This cube's product, and the first and the end of its tiles of this depth, within the launch's slab.
    pub(super) fn own_tiles(self, output: Output, depth: usize) -> (Member, usize, usize) {
        let (slab, each) = (output.slab, self.len / depth);
        let first = slab.first / depth + CUBE_POS_Z % self.count * each;
        let end = (first + each).min((slab.first + slab.depth).div_ceil(depth));
        (output.sizes.member(CUBE_POS_Z / self.count), first, end)
    }

    /// Stores the sums that `item` gives, with their rows and columns, for each of `0..count`. Those past an
    /// edge are left out.
    pub(super) fn store_each<S: Number, O: Number, const N: usize>(
        self,
        (output, member): (Output, Member),
        (c, x, y, partials): (&mut [O], &[O], &[O], &mut [S]),
        count: usize,
        item: impl Fn(usize) -> (usize, usize, S),
        finish: impl Fn(S, [O; N]) -> O,
    ) {
        let Sizes { m, n, .. } = output.sizes;
        let is_plain = self.count == 1 && output.is_plain();
        // The usual case has a loop with no other choices.
        for nth in 0..if is_plain { count } else { 0 } {
            let (row, column, sum) = item(nth);
            if row < m && column < n {
                output.store_plainly((c, x, y), (member, row, column), sum, &finish);
            }
        }
        for nth in 0..if is_plain { 0 } else { count } {
            let (row, column, sum) = item(nth);
            if row < m && column < n {
                if self.count > 1 {
                    partials[(CUBE_POS_Z * m + row) * n + column] = sum;
                } else {
                    output.store((c, x, y, partials), (member, row, column), sum, &finish);
                }
            }
        }
    }
}

/// `sums` is dense, and has `count` matrices for each product.
#[kernel]
fn finish_sums<S: Number, O: Number, const N: usize>(
    count: usize,
    c: &mut [O],
    x: &[O],
    y: &[O],
    sums: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let (Sizes { m, n, .. }, column) = (output.sizes, ABSOLUTE_POS_X);
    if column < n {
        let piece = |nth: usize| sums[((CUBE_POS_Z * count + nth) * m + CUBE_POS_Y) * n + column];
        let sum = (1..count).fold(piece(0), |sum, nth| sum + piece(nth));
        let place = (output.sizes.member(CUBE_POS_Z), CUBE_POS_Y, column);
        output.store((c, x, y, sums), place, sum, finish);
    }
}

impl Pieces {
    /// Pieces of at most `longest` and, if that makes fewer than are `wanted`, of at least `shortest`, of which
    /// both are multiples.
    pub(super) fn new(k: usize, wanted: usize, [shortest, longest]: [usize; 2]) -> Self {
        let count = wanted.min(k / shortest).max(k.div_ceil(longest)).max(1);
        let len = k.div_ceil(count).max(1).next_multiple_of(shortest);
        Self {
            count: k.div_ceil(len).max(1),
            len,
        }
    }

    /// Has `launch` fill the buffer of partial sums, and finishes them if there are several.
    pub(super) fn run<A: Number, S: Number, O: Number, const N: usize>(
        self,
        client: &Client,
        job: &Job<A, S, O, N>,
        launch: impl FnOnce(&mut Buffer<S>) -> Result<()>,
    ) -> Result<()> {
        let (Sizes { m, n, .. }, batch) = (job.sizes, job.sizes.batch());
        let is_cut = self.count > 1 || client.is_warming();
        let partials = empty::<S>(client, &[usize::from(is_cut) * batch, self.count, m, n])?;
        launch(&mut partials.buffer().clone())?;
        if !is_cut {
            return Ok(());
        }
        // On a GPU, a launch costs more than a few additions one after another.
        either(client, is_cpu(client) || self.count > BLOCK, |reduces| {
            let (mut sums, mut count) = (partials.buffer().clone(), self.count);
            if reduces {
                (sums, count) = (client.empty(batch * m * n)?, 1);
                Reduction::<S, S, S>::sum().axis_into(client, &partials, 1, &sums)?;
            }
            let grid = Grid::new((n.div_ceil(128), m, batch), 128);
            launch!(
                finish_sums::launch,
                client,
                grid,
                [count],
                job,
                &mut sums,
                job.output()
            )
        })
    }
}

impl<A: Number, S: Number, O: Number, const N: usize> Job<A, S, O, N> {
    /// Launches a kernel that has so many cubes for each product, each of which takes at most `deepest` of
    /// the depth. If those leave the device idle the depth is cut into pieces, and otherwise into slabs.
    pub(super) fn in_pieces_or_slabs(
        &self,
        client: &Client,
        cubes: usize,
        deepest: usize,
        mut launch: impl FnMut(Pieces, Output, &mut Buffer<S>) -> Result<()>,
    ) -> Result<()> {
        /// A shorter piece would spend more on its partial sums than on its products.
        const SHORTEST: usize = 256;
        let wanted = 2 * client.properties().compute_units as usize / (cubes * self.sizes.batch());
        if wanted > 2 || client.is_warming() {
            let pieces = Pieces::new(self.sizes.k, wanted, [SHORTEST, deepest]);
            return pieces.run(client, self, |partials| {
                launch(pieces, self.output(), partials)
            });
        }
        let len = self.slab_depth(deepest, SHORTEST);
        self.in_slabs(client, len, |output, carried| {
            launch(Pieces { count: 1, len }, output, carried)
        })
    }
}
