//! The passes of attention, and its two kernels of plain arithmetic.
//!
//! The keys are taken in *passes*, a launch for each, which bounds a unit's loops and its chains of
//! additions. A pass finds, for each query, its greatest score, the sum of the powers that are relative to
//! that, and the values weighted by those powers. It merges these with what earlier passes have left.

use gridlane::Result;
use gridlane::prelude::*;

use crate::Real;
use crate::reduce::greater;
use crate::team::{Sharing, is_cpu, plane_dim};
use crate::variants::either;
use crate::view::empty;

/// The keys whose scores a unit keeps in registers.
const KEYS: usize = 6;
const LONGEST_PASS: usize = 768;
/// With fewer queries, most units that had one each would be idle.
const MANY_QUERIES: usize = 4;
/// The chains that weigh the values for one query.
const WAYS: usize = 4;
/// The planes that share one query on a GPU.
const MOST_PLANES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Head {
    pub(super) depth: usize,
    pub(super) width: usize,
    pub(super) is_masked: bool,
}

#[derive(Clone, Copy, DeviceType)]
pub(super) struct Pass {
    pub(super) first: usize,
    end: usize,
    pub(super) keys: usize,
    /// A query sees a key if `key + lead <= query + keys`.
    lead: usize,
    /// The heads of each group.
    pub(super) together: usize,
    /// All the queries of all heads.
    rows: usize,
}

/// Where this cube's head starts, or its group.
#[device]
pub(super) fn head_of<T>(x: &Tensor<T>, together: usize) -> usize {
    CUBE_POS_Z * x.stride(0) + CUBE_POS_Y / together * x.stride(1)
}

/// `exp(score - most)`, and 0 for a hidden key even if all are hidden.
#[device]
pub(super) fn power<A: Float>(score: A, most: A) -> A {
    (score
        - if most == A::NEG_INFINITY {
            A::ZERO
        } else {
            most
        })
    .exp()
}

/// How a query's weighted values are merged with those that are carried.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Merge<A> {
    most: A,
    total: A,
    of_carried: A,
    of_own: A,
}

#[device]
impl Pass {
    /// The end of the keys of this pass that a query sees.
    pub(super) fn end_for(self, query: usize) -> usize {
        (query + self.keys + 1)
            .saturating_sub(self.lead)
            .clamp(self.first, self.end)
    }

    /// `carried` has all the rows' greatest scores, then their totals, then each of their sums.
    pub(super) fn merge<A: Float>(
        self,
        carried: &[A],
        row: usize,
        mut most: A,
        mut total: A,
    ) -> Merge<A> {
        let (mut of_carried, mut of_own) = (A::ZERO, A::ONE);
        if self.first > 0 {
            let both = greater(most, carried[row]);
            (of_carried, of_own) = (power(carried[row], both), power(most, both));
            (most, total) = (both, total * of_own + carried[self.rows + row] * of_carried);
        }
        if self.end == self.keys {
            let share = if total == A::ZERO {
                A::ZERO
            } else {
                total.recip()
            };
            (of_carried, of_own) = (of_carried * share, of_own * share);
        }
        Merge {
            most,
            total,
            of_carried,
            of_own,
        }
    }

    pub(super) fn carry<A: Float>(self, carried: &mut [A], row: usize, merge: Merge<A>) {
        if self.end < self.keys {
            (carried[row], carried[self.rows + row]) = (merge.most, merge.total);
        }
    }

    pub(super) fn store<T: Float, A: Float>(
        self,
        (out, carried): (&mut [T], &mut [A]),
        [row, at, width]: [usize; 3],
        merge: Merge<A>,
        own: A,
    ) {
        let (place, mut sum) = ((2 + at) * self.rows + row, own * merge.of_own);
        if self.first > 0 {
            sum += carried[place] * merge.of_carried;
        }
        if self.end < self.keys {
            carried[place] = sum;
        } else {
            out[row * width + at] = sum.cast::<T>();
        }
    }
}

/// Has each run of so many units visit all of `0..len`.
#[device]
fn share_among(#[comptime] units: usize, #[comptime] len: usize, mut visit: impl FnMut(usize)) {
    for round in 0..len.div_ceil(units) {
        let at = round * units
            + if units == CUBE_DIM {
                UNIT_POS
            } else {
                UNIT_POS % units
            };
        if len.is_multiple_of(units) || at < len {
            visit(at);
        }
    }
}

/// Has the cube's units visit each of `0..len`.
#[device]
fn share(#[comptime] len: usize, visit: impl FnMut(usize)) {
    share_among(CUBE_DIM, len, visit);
}

/// Each unit has a query. The cube stages a few keys and values at a time, which all its units then read.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn attend_by_queries<T: Float, C: Float, A: Float>(
    q: &Tensor<T>,
    k: &Tensor<C>,
    v: &Tensor<C>,
    mask: &Tensor<T>,
    out: &mut [T],
    carried: &mut [A],
    pass: Pass,
    scale: A,
    #[comptime] head: Head,
) {
    let (depth, width, queries) = (head.depth, head.width, q.shape(2));
    let (mut own, mut sums) = (
        Shared::<A>::new(depth * CUBE_DIM),
        Shared::<A>::new(width * CUBE_DIM),
    );
    let (mut keys, mut values) = (
        Shared::<A>::new(KEYS * depth),
        Shared::<A>::new(KEYS * width),
    );
    let unit = PLANE_POS * PLANE_DIM + UNIT_POS_PLANE;
    let query = (CUBE_POS_X * CUBE_DIM + unit).min(queries - 1);
    let first = head_of(q, 1) + query * q.stride(2);
    if q.stride(3) == 1 {
        // The compiler loads several rounds of such a loop at once, and transposes them.
        for at in 0..depth {
            own[at * CUBE_DIM + unit] = q[first + at].cast::<A>();
        }
    } else {
        for at in 0..depth {
            own[at * CUBE_DIM + unit] = q[first + at * q.stride(3)].cast::<A>();
        }
    }
    for at in 0..width {
        sums[at * CUBE_DIM + unit] = A::ZERO;
    }

    let (of_keys, of_values) = (head_of(k, pass.together), head_of(v, pass.together));
    let end = pass.end_for((CUBE_POS_X * CUBE_DIM + CUBE_DIM - 1).min(queries - 1));
    let seen = (pass.end_for(query) - pass.first) as u32;
    let (mut most, mut total) = (A::NEG_INFINITY, A::ZERO);
    for first in (pass.first..end).step_by(KEYS) {
        sync_cube();
        for nth in 0..KEYS {
            let key = (first + nth).min(end - 1);
            let (of_key, of_value) = (of_keys + key * k.stride(2), of_values + key * v.stride(2));
            share(depth, |at| {
                keys[nth * depth + at] = k[of_key + at * k.stride(3)].cast::<A>()
            });
            share(width, |at| {
                values[nth * width + at] = v[of_value + at * v.stride(3)].cast::<A>()
            });
        }
        sync_cube();
        let mut scores = [A::ZERO; KEYS];
        for at in 0..depth {
            #[unroll]
            for nth in 0..KEYS {
                scores[nth] += own[at * CUBE_DIM + unit] * keys[nth * depth + at];
            }
        }
        let before = most;
        #[unroll]
        for (nth, score) in scores.iter_mut().enumerate() {
            *score *= scale;
            if head.is_masked {
                let place = head_of(mask, 1) + (first + nth).min(end - 1) * mask.stride(3);
                *score += match mask.stride(2) {
                    0 => mask[place],
                    down => mask[place + query * down],
                }
                .cast::<A>();
            }
            *score = if ((first + nth - pass.first) as u32) < seen {
                *score
            } else {
                A::NEG_INFINITY
            };
            most = greater(most, *score);
        }
        let (kept, powers) = (power(before, most), scores.map(|score| power(score, most)));
        total = total * kept + powers.into_iter().sum::<A>();
        for at in 0..width {
            let mut sum = sums[at * CUBE_DIM + unit] * kept;
            #[unroll]
            for nth in 0..KEYS {
                sum += powers[nth] * values[nth * width + at];
            }
            sums[at * CUBE_DIM + unit] = sum;
        }
    }

    if CUBE_POS_X * CUBE_DIM + unit < queries {
        let row = (CUBE_POS_Z * CUBE_COUNT_Y + CUBE_POS_Y) * queries + CUBE_POS_X * CUBE_DIM + unit;
        let merge = pass.merge(carried, row, most, total);
        pass.carry(carried, row, merge);
        for at in 0..width {
            pass.store(
                (out, carried),
                [row, at, width],
                merge,
                sums[at * CUBE_DIM + unit],
            );
        }
    }
}

/// A cube has a query. Its planes take the keys in turn, and each shares the elements of a key and of a value.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn attend_by_planes<T: Float, C: Float, A: Float>(
    q: &Tensor<T>,
    k: &Tensor<C>,
    v: &Tensor<C>,
    mask: &Tensor<T>,
    out: &mut [T],
    carried: &mut [A],
    pass: Pass,
    scale: A,
    #[comptime] head: Head,
    #[comptime] sharing: Sharing,
) {
    let (mut own, mut scores) = (Shared::<A>::new(head.depth), Shared::<A>::new(LONGEST_PASS));
    let (query, team) = (CUBE_POS_X, sharing.team(1));
    let first = head_of(q, 1) + query * q.stride(2);
    share(head.depth, |at| {
        own[at] = q[first + at * q.stride(3)].cast::<A>()
    });
    let (count, of_keys) = (pass.end_for(query) - pass.first, head_of(k, pass.together));
    let lanes = comptime!(device_properties().plane_dim as usize);
    let (planes, plane) = (CUBE_DIM / lanes, UNIT_POS / lanes);
    let own_count = (count + planes - 1 - plane) / planes;
    if planes > 1 {
        sync_cube();
    }
    for round in 0..own_count {
        let nth = round * planes + plane;
        let (first, mut sum) = (of_keys + (pass.first + nth) * k.stride(2), A::ZERO);
        share_among(lanes, head.depth, |at| {
            sum += own[at] * k[first + at * team.step(k)].cast::<A>()
        });
        let mut score = plane_sum(sum) * scale;
        if UNIT_POS == plane * lanes {
            if head.is_masked {
                score += mask[head_of(mask, 1)
                    + query * mask.stride(2)
                    + (pass.first + nth) * mask.stride(3)]
                .cast::<A>();
            }
            scores[nth] = score;
        }
    }
    sync_cube();
    let most = team.fold(
        count,
        [A::NEG_INFINITY],
        |nth| scores[nth],
        |a: A, b: A| greater(a, b),
    );
    let raise = |nth: usize| {
        scores[nth] = power(scores[nth], most);
        scores[nth]
    };
    let total = team.fold(count, [A::ZERO], raise, |a: A, b: A| a + b);
    let row = (CUBE_POS_Z * CUBE_COUNT_Y + CUBE_POS_Y) * CUBE_COUNT_X + query;
    let merge = pass.merge(carried, row, most, total);
    sync_cube();
    if UNIT_POS == 0 {
        pass.carry(carried, row, merge);
    }
    let of_values = head_of(v, pass.together) + pass.first * v.stride(2);
    let mut of_planes = Shared::<A>::new(planes * head.width);
    share_among(lanes, head.width, |at| {
        let term = |round: usize| {
            let nth = round * planes + plane;
            scores[nth] * v[of_values + nth * v.stride(2) + at * team.step(v)].cast::<A>()
        };
        let mut sums = [A::ZERO; WAYS];
        for round in 0..own_count / WAYS {
            #[unroll]
            for (way, sum) in sums.iter_mut().enumerate() {
                *sum += term(round * WAYS + way);
            }
        }
        for round in own_count - own_count % WAYS..own_count {
            sums[0] += term(round);
        }
        let sum = sums.into_iter().sum::<A>();
        if planes > 1 {
            of_planes[plane * head.width + at] = sum;
        } else {
            pass.store((out, carried), [row, at, head.width], merge, sum);
        }
    });
    if planes > 1 {
        sync_cube();
        share(head.width, |at| {
            let sum = (0..planes).fold(A::ZERO, |sum, nth| sum + of_planes[nth * head.width + at]);
            pass.store((out, carried), [row, at, head.width], merge, sum);
        });
    }
}

/// Tensors of four axes that fit each other.
pub(super) struct Inputs<T, C> {
    pub(super) q: TensorBuffer<T>,
    pub(super) k: TensorBuffer<C>,
    pub(super) v: TensorBuffer<C>,
    pub(super) mask: Option<TensorBuffer<T>>,
    pub(super) scale: f64,
    pub(super) is_causal: bool,
}

impl<T: Real, C: Real> Inputs<T, C> {
    pub(super) fn attend(&self, client: &Client, out: &mut TensorBuffer<T>) -> Result<()> {
        let (Self { q, k, v, .. }, plane) = (self, plane_dim(client));
        let (mask, scale) = (
            self.mask.as_ref().unwrap_or(q),
            T::Wide::from_f64(self.scale),
        );
        let (batch, heads, queries, keys) =
            (q.shape()[0], q.shape()[1], q.shape()[2], k.shape()[2]);
        let head = Head {
            depth: q.shape()[3],
            width: v.shape()[3],
            is_masked: self.mask.is_some(),
        };
        let (rows, both) = (batch * heads * queries, head.depth + head.width);
        // The units whose queries and sums fit in shared memory, beside what is staged.
        let room = client.properties().max_shared_bytes as usize / (both * size_of::<T::Wide>());
        let units = room
            .saturating_sub(KEYS)
            .checked_ilog2()
            .map(|bits| plane.min(1 << bits));

        let staging = self.staging(client, head);
        let spare = client.properties().max_shared_bytes as usize / size_of::<T::Wide>()
            - LONGEST_PASS
            - both;
        let most_planes = (spare / head.width)
            .clamp(1, MOST_PLANES)
            .min(client.properties().max_cube_units as usize / plane);
        let planes = if is_cpu(client) {
            1
        } else {
            1 << most_planes.ilog2()
        };

        either(
            client,
            units.is_some() && queries >= MANY_QUERIES,
            |has_many| {
                let (units, staging) = (units.filter(|_| has_many), staging.filter(|_| has_many));
                let rounds_a_key = both.div_ceil(units.unwrap_or(plane)) + both.div_ceil(KEYS) + 8;
                let longest = if staging.is_some() {
                    super::fragments::LONGEST_PASS
                } else if is_cpu(client) {
                    LONGEST_PASS
                } else {
                    LONGEST_PASS.min(32_768 / rounds_a_key)
                };
                let carried = &mut empty(
                    client,
                    &[if keys > longest { rows } else { 0 }, 2 + head.width],
                )?;
                (0..keys.max(1)).step_by(longest).try_for_each(|first| {
                    let (end, lead) = (
                        keys.min(first + longest),
                        if self.is_causal { queries } else { 0 },
                    );
                    let pass = Pass {
                        first,
                        end,
                        keys,
                        lead,
                        together: heads / k.shape()[1],
                        rows,
                    };
                    if let Some(staging) = staging {
                        return self.attend_on_fragments(
                            client,
                            (out, carried),
                            (pass, head, staging),
                        );
                    }
                    if let Some(units) = units {
                        let grid = Grid::new((queries.div_ceil(units), heads, batch), units);
                        return attend_by_queries::launch(
                            client, grid, q, k, v, mask, out, carried, pass, scale, head,
                        );
                    }
                    let (grid, dense) = (
                        Grid::new((queries, heads, batch), planes * plane),
                        k.strides()[3] == 1 && v.strides()[3] == 1,
                    );
                    let sharing = Sharing {
                        together: true,
                        dense,
                        sweeps: false,
                    };
                    attend_by_planes::launch(
                        client, grid, q, k, v, mask, out, carried, pass, scale, head, sharing,
                    )
                })
            },
        )
    }
}
