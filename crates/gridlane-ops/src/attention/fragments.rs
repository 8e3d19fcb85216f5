//! Attention on matrix units. Each plane has 16 queries, and keeps them and their weighted values in fragments.
//!
//! The scores of a tile of keys go through shared memory, where a few units for each query turn them into powers.

use gridlane::Result;
use gridlane::matrix::{Left, Right, Sums, commit_copies, wait_for_copies};
use gridlane::prelude::*;

use super::kernels::{Head, Inputs, Merge, Pass, head_of, power};
use crate::Real;
use crate::map::retyped;
use crate::matmul::{CHUNK_BYTES, Source, Staging, Tile, has_matrix_units};
use crate::reduce::greater;
use crate::team::plane_dim;

/// The side of each fragment.
const SIDE: usize = 16;
const PLANES: usize = 4;
const QUERIES: usize = PLANES * SIDE;
/// The fragments along the widest head.
const MOST_PARTS: usize = 8;
const MOST_KEYS: usize = 64;
const CHUNK: usize = CHUNK_BYTES / 2;
/// The scores that a unit reads at once.
const RUN: usize = 4;
/// A narrower plane would give a unit more than two queries.
const NARROWEST_PLANE: usize = SIDE / 2;
/// The results have few digits, so this many keys can be summed one after another.
pub(super) const LONGEST_PASS: usize = 8192;

/// `together` heads share each of `x`, whose last stride is 1 and whose others are whole chunks.
#[device]
fn source<T>(x: &Tensor<T>, together: usize, first_line: usize, lines: usize) -> Source {
    Source {
        start: head_of(x, together) / CHUNK,
        pitch: x.stride(2) / CHUNK,
        first_line,
        lines,
    }
}

#[device]
fn of_queries(depth: usize) -> Tile {
    Tile {
        lines: QUERIES,
        depth,
        along_depth: true,
        chunk: CHUNK,
    }
}

/// The keys are the depth of `staging`.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn attend_on_fragments<T: Real, A: Float>(
    q: &Tensor<T>,
    k: &Tensor<T>,
    v: &Tensor<T>,
    mask: &Tensor<T>,
    out: &mut [T],
    carried: &mut [A],
    pass: Pass,
    scale: A,
    #[comptime] head: Head,
    #[comptime] staging: Staging,
) {
    let (queries, keys, top) = (q.shape(2), staging.left.depth, CUBE_POS_X * QUERIES);
    let (plane_top, tile) = (PLANE_POS % PLANES * SIDE, of_queries(head.depth));
    let mut staged = Shared::<T>::new(tile.len());
    tile.fetch(&mut staged, q, source(q, 1, top, queries), [0, head.depth]);
    commit_copies();
    wait_for_copies(0);
    sync_cube();
    let own: [Left<T, SIDE, SIDE>; MOST_PARTS] = std::array::from_fn(|part| {
        Left::load(
            &staged[tile.at(plane_top, part * SIDE % head.depth)..],
            tile.stride(),
        )
    });

    // A query has `sharers` units, and a unit `rows` queries.
    let (sharers, rows, stride) = (
        (CUBE_DIM / QUERIES).max(1),
        (QUERIES / CUBE_DIM).max(1),
        keys + CHUNK,
    );
    let row_of = |nth: usize| nth * CUBE_DIM + UNIT_POS / sharers;
    let across_row = |mut value: A, is_sum: bool| {
        #[unroll]
        for level in 0..comptime!(sharers.ilog2()) {
            let other = plane_shuffle_xor(value, 1 << level);
            value = if is_sum {
                value + other
            } else {
                greater(value, other)
            };
        }
        value
    };
    let (mut scores, mut powers) = (
        Shared::<A>::new(QUERIES * stride),
        Shared::<T>::new(QUERIES * stride),
    );
    let (mut kept, mut sums) = (
        Shared::<A>::new(QUERIES),
        [Sums::<A, SIDE, SIDE>::splat(A::ZERO); MOST_PARTS],
    );
    // It cancels, and keeps small weights within the range of `f16`.
    let raise = A::from_f32(if T::MAX.cast::<f32>() < 1e5 {
        32_768.0
    } else {
        1.0
    });
    let (mut most, mut total) = ([A::NEG_INFINITY; 2], [A::ZERO; 2]);

    let sources = [
        source(k, pass.together, 0, head.depth),
        source(v, pass.together, 0, head.width),
    ];
    let tiles = [
        pass.first / keys,
        pass.end_for((top + QUERIES - 1).min(queries - 1))
            .div_ceil(keys),
        pass.keys,
    ];
    staging.stream((k, v), sources, tiles, |of_keys, of_values, nth| {
        #[unroll]
        for group in 0..keys / SIDE {
            let mut products = Sums::<A, SIDE, SIDE>::splat(A::ZERO);
            #[unroll]
            for (part, own) in own.iter().enumerate().take(head.depth / SIDE) {
                let first = staging.left.at(part * SIDE, group * SIDE);
                products.multiply_add(
                    own,
                    &Right::load_columns(&of_keys[first..], staging.left.stride()),
                );
            }
            products.store(&mut scores[plane_top * stride + group * SIDE..], stride);
        }
        sync_cube();
        #[unroll]
        for which in 0..rows {
            let (row, count) = (row_of(which), keys / sharers);
            let (query, first) = ((top + row).min(queries - 1), UNIT_POS % sharers * RUN);
            let key_of = |at: usize| at / RUN * RUN * sharers + at % RUN;
            let (seen, place, before) = (pass.end_for(query), row * stride + first, most[which]);
            let mut own = [A::ZERO; MOST_KEYS];
            #[unroll]
            for at in 0..count {
                own[at] = scores[place + key_of(at)] * scale;
            }
            #[unroll]
            for (at, score) in own.iter_mut().enumerate().take(count) {
                let key = nth * keys + first + key_of(at);
                if head.is_masked {
                    let key = key.min(pass.keys - 1);
                    *score += mask
                        [head_of(mask, 1) + query * mask.stride(2) + key * mask.stride(3)]
                    .cast::<A>();
                }
                *score = if key < seen { *score } else { A::NEG_INFINITY };
                most[which] = greater(most[which], *score);
            }
            most[which] = across_row(most[which], false);
            let share = power(before, most[which]);
            total[which] *= share;
            #[unroll]
            for at in 0..count {
                // The total is of the weights as they are rounded, so that the result is still an average.
                let weight = (power(own[at], most[which]) * raise).cast::<T>();
                total[which] += weight.cast::<A>();
                powers[place + key_of(at)] = weight;
            }
            if first == 0 {
                kept[row] = share;
            }
        }
        sync_cube();
        #[unroll]
        for sums in sums.iter_mut().take(head.width / SIDE) {
            *sums = sums.map(|sum, row, _| sum * kept[plane_top + row]);
        }
        #[unroll]
        for group in 0..keys / SIDE {
            let weights =
                Left::<T, SIDE, SIDE>::load(&powers[plane_top * stride + group * SIDE..], stride);
            #[unroll]
            for (part, sums) in sums.iter_mut().enumerate().take(head.width / SIDE) {
                let first = staging.right.at(part * SIDE, group * SIDE);
                sums.multiply_add(
                    &weights,
                    &Right::load(&of_values[first..], staging.right.stride()),
                );
            }
        }
    });

    let (mut merges, first_row) = (
        Shared::<Merge<A>>::new(QUERIES),
        (CUBE_POS_Z * CUBE_COUNT_Y + CUBE_POS_Y) * queries,
    );
    #[unroll]
    for which in 0..rows {
        let (row, total) = (row_of(which), across_row(total[which], true));
        if UNIT_POS.is_multiple_of(sharers) && top + row < queries {
            merges[row] = pass.merge(carried, first_row + top + row, most[which], total);
            pass.carry(carried, first_row + top + row, merges[row]);
        }
    }
    // A part at a time goes through shared memory, so that neighbours store neighbouring values.
    for part in 0..head.width / SIDE {
        sync_cube();
        #[unroll]
        for (nth, sums) in sums.iter().enumerate().take(head.width / SIDE) {
            if nth == part {
                sums.store(&mut scores[plane_top * stride..], stride);
            }
        }
        sync_cube();
        for round in 0..QUERIES * SIDE / CUBE_DIM {
            // The halves of a plane read rows that are two apart, which lie in different banks.
            let (nth, at) = (round * (CUBE_DIM / SIDE) + UNIT_POS / SIDE, UNIT_POS % SIDE);
            let row = nth / 4 * 4 + nth % 2 * 2 + nth / 2 % 2;
            if top + row < queries {
                let place = [first_row + top + row, part * SIDE + at, head.width];
                pass.store(
                    (out, carried),
                    place,
                    merges[row],
                    scores[row * stride + at],
                );
            }
        }
    }
}

impl<T: Real, C: Real> Inputs<T, C> {
    /// How keys and values are staged, if the device's matrix units can take these tensors.
    pub(super) fn staging(&self, client: &Client, head: Head) -> Option<Staging> {
        let (k, v) = (retyped::<C, T>(&self.k)?, retyped::<C, T>(&self.v)?);
        let suits = |x: &TensorBuffer<T>| {
            let (len, last) = (x.shape()[3], x.strides()[3]);
            len.is_multiple_of(SIDE)
                && len <= MOST_PARTS * SIDE
                && last == 1
                && (0..3)
                    .all(|axis| x.shape()[axis] == 1 || x.strides()[axis].is_multiple_of(CHUNK))
        };
        let (device, plane) = (client.properties(), plane_dim(client));
        let options = [MOST_KEYS, MOST_KEYS / 2].map(|depth| {
            let [left, right] = [head.depth, head.width].map(|lines| Tile {
                lines,
                depth,
                along_depth: false,
                chunk: CHUNK,
            });
            Staging {
                left,
                right,
                stages: 2,
            }
        });
        // Two cubes on each compute unit hide each other's barriers.
        let fits = |it: &Staging| {
            let (keys, others) = (
                it.left.depth,
                2 * of_queries(head.depth).len() + QUERIES * 5 * 4 + 256,
            );
            let bytes = it.bytes([2; 2]) + QUERIES * (keys + CHUNK) * 6 + others;
            (bytes * keys / (MOST_KEYS / 2)) as u64 <= device.max_shared_bytes
        };
        let is_able = has_matrix_units::<T, T::Wide>(client)
            && plane >= NARROWEST_PLANE
            && PLANES * plane <= device.max_cube_units as usize;
        (is_able && [&self.q, k, v].into_iter().all(suits))
            .then(|| options.into_iter().find(fits))?
    }

    pub(super) fn attend_on_fragments(
        &self,
        client: &Client,
        (out, carried): (&mut TensorBuffer<T>, &mut TensorBuffer<T::Wide>),
        (pass, head, staging): (Pass, Head, Staging),
    ) -> Result<()> {
        let (q, scale) = (&self.q, T::Wide::from_f64(self.scale));
        let [k, v] = [&self.k, &self.v].map(|it| retyped(it).expect("`staging` checks the types"));
        let grid = Grid::new(
            (q.shape()[2].div_ceil(QUERIES), q.shape()[1], q.shape()[0]),
            PLANES * plane_dim(client),
        );
        let mask = self.mask.as_ref().unwrap_or(q);
        attend_on_fragments::launch(
            client, grid, q, k, v, mask, out, carried, pass, scale, head, staging,
        )
    }
}
