//! Stores under a condition on data, at indices that are each unit's own or only nearly so.

use std::collections::BTreeMap;

use gridlane_ir::{Axis, BinaryOp, CompareOp, Position, Ty, Value};

use super::{Generator, Spread};

/// The places of a unit in its cube, and of the cube in the grid, along each axis.
type Places = [u64; 6];

impl Generator<'_> {
    /// Where several units have one index, only one of them may store, so there is still no race. But a
    /// store of the whole line would be one, so the buffer is listed as shared.
    pub(super) fn store_if_chosen(&mut self) {
        let counts: Places =
            std::array::from_fn(|nth| [self.cube_dim, self.cube_count][nth / 3][nth % 3].into());
        let (mut factors, mut reach): (Places, u64) = ([0; 6], 0);
        for nth in self.one_of(&[[0, 3, 1, 4, 2, 5], [0, 1, 2, 3, 4, 5], [0, 3, 4, 1, 5, 2]]) {
            let gap = if nth == 0 {
                1
            } else {
                self.weighted(&[(8, 1), (1, 2), (2, 0)])
            };
            factors[nth] = if nth > 0 && self.chance(5) {
                0
            } else {
                reach + gap
            };
            reach += factors[nth] * (counts[nth] - 1);
        }
        // A second store, one element on, makes every element but the first some other unit's too.
        let (ty, extra) = (self.number_type(), self.weighted(&[(5, 0), (1, 1)]));
        // For each element, the units that could write it, and with which of their stores.
        let mut writers = BTreeMap::<u64, Vec<(usize, u64)>>::new();
        for unit in 0..self.all_units() {
            let add = |(sum, rest), nth: usize| {
                (sum + rest % counts[nth] * factors[nth], rest / counts[nth])
            };
            let (index, _): (u64, u64) = (0..6).fold((0, unit), add);
            (0..=extra).for_each(|step| {
                writers
                    .entry(index + step)
                    .or_default()
                    .push((unit as usize, step))
            });
        }
        let is_shared = writers.values().any(|units| units.len() > 1);
        self.shared_buffers
            .extend(is_shared.then_some(self.buffers.len()));
        // The last units may have no element, if they never store.
        let len = reach + extra + 1 - self.rng.u64(..=reach.min(3));
        let output = self.output("chosen", ty, len);
        let (turns, last) = (
            self.buffer("turns", Ty::U8, self.all_units(), false, |_| 0),
            self.buffers.len() - 1,
        );
        for (_, candidates) in writers.range(..len) {
            let (unit, step) = self.one_of(candidates);
            self.buffers[last].elements[unit] |= u64::from(self.chance(60)) << step;
        }
        let (units, cube) = (self.units(), self.b.position(Position::CubePos, None));
        let unit = self.unit_pos().value;
        let unit = self.multiply_add(cube, units, unit);
        let (turn, value) = (
            self.checked_load(turns, unit, Ty::U8),
            self.value(ty, Spread::Any, 0),
        );
        let index = self.sum_of_places(factors);
        for step in 0..=extra {
            let (bit, index) = (
                self.with_constant(BinaryOp::And, turn, 1 << step),
                self.with_constant(BinaryOp::Add, index, step),
            );
            let is_chosen = self.compare_constant(CompareOp::Ne, bit, 0);
            self.b.begin_if(is_chosen);
            self.checked_store(output, index, value);
            self.b.end_if();
        }
    }

    fn sum_of_places(&mut self, factors: Places) -> Value {
        let ty = self.one_of(&[Ty::Usize, Ty::Usize, Ty::U32, Ty::I32]);
        let mut sum = self.b.constant(ty, 0);
        for (nth, factor) in factors.into_iter().enumerate() {
            let position = [Position::UnitPos, Position::CubePos][nth / 3];
            let place = self.b.position(position, Some(Axis::ALL[nth % 3]));
            let place = self.b.cast(place, ty);
            let term = match nth {
                0 => place,
                _ => self.with_number(BinaryOp::Mul, place, factor),
            };
            sum = self.b.binary(BinaryOp::Add, sum, term);
        }
        self.b.cast(sum, Ty::Usize)
    }

    /// `a && b && c` and the like, as the nested branches that Rust's operators become.
    pub(super) fn chain_conditions(&mut self) {
        let (ty, depth) = (self.number_type(), self.rng.u32(2..=4));
        let skipped = self.value(ty, Spread::Any, 0);
        let result = self.chained(skipped, depth);
        self.observe(result);
    }

    fn chained(&mut self, skipped: Value, depth: u32) -> Value {
        let ty = self.b.ty(skipped);
        if depth == 0 {
            return self.load(ty, Spread::Any, 0);
        }
        let (number, bound) = (self.b.get(self.digest), self.rng.u64(..));
        let mixed = self.with_constant(BinaryOp::Mul, number, bound | 1);
        let cond = self.compare_constant(CompareOp::Lt, mixed, bound >> 20);
        let skip = if self.chance(85) {
            skipped
        } else {
            self.constant(ty)
        };
        match self.chance(60) {
            true => self.if_else(ty, cond, |this| this.chained(skipped, depth - 1), |_| skip),
            false => self.if_else(ty, cond, |_| skip, |this| this.chained(skipped, depth - 1)),
        }
    }
}
