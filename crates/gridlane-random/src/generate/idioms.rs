//! Patterns of real kernels that are free of races for reasons of their own.

use gridlane_ir::{AtomicOp, BinaryOp, CompareOp, Ty, Value};

use super::index::Index;
use super::memory::{Area, Input, Reach};
use super::modes::Mode;
use super::{Generator, Spread};

impl Generator<'_> {
    /// Units draw numbers from a counter. Who gets which is open, but the sum of their squares is not.
    pub(super) fn draw_tickets(&mut self) {
        let counts = self.buffer("tickets", Ty::U32, 2, true, |_| 0);
        let (first, second, one) = (
            self.b.usize(0),
            self.b.usize(1),
            self.b.constant(Ty::U32, 1),
        );
        let mut counter = counts;
        if self.collective && self.chance(60) {
            counter = self.b.shared("counter", Ty::U32, 1);
            self.b.barrier();
            self.by_unit_0(|this| this.b.store(counter, first, one));
            self.b.barrier();
        }
        let wanted = self.condition(Spread::Any);
        self.b.begin_if(wanted);
        let ticket = self.checked_atomic(
            counter,
            first,
            Ty::U32,
            AtomicOp::Update(BinaryOp::Add, one),
        );
        let square = self.b.binary(BinaryOp::Mul, ticket, ticket);
        self.checked_atomic(
            counts,
            second,
            Ty::U32,
            AtomicOp::Update(BinaryOp::Add, square),
        );
        self.b.end_if();
    }

    /// Stores all of a unit's elements in any order, as for a struct, or just fails to.
    pub(super) fn store_fields(&mut self, area: Area) {
        let Mode::Own { in_rows, .. } = area.mode else {
            return;
        };
        let (value, zero) = (self.value(area.ty, Spread::Any, 1), self.b.usize(0));
        let (first, gap) = (
            self.own_element(area, zero),
            if in_rows { self.owners(area.reach) } else { 1 },
        );
        let mut slots: Vec<u64> = (0..area.slots).collect();
        if self.chance(50) {
            self.rng.shuffle(&mut slots);
        }
        let (at, other) = (self.rng.usize(..slots.len()), self.rng.u64(..area.slots));
        let flaw = self.rng.u32(..10);
        match flaw {
            0 => slots[at] = other,
            1 => slots.insert(at, other),
            _ => {}
        }
        let (last, len) = (
            self.with_constant(BinaryOp::Add, first, (area.slots - 1) * gap),
            self.b.len(area.memory),
        );
        let guarded = area.reach == Reach::Grid { short: true } || self.chance(20);
        let exists = if guarded {
            self.b.compare(CompareOp::Lt, last, len)
        } else {
            self.b.bool(true)
        };
        self.b.begin_if(exists);
        for (nth, slot) in slots.into_iter().enumerate() {
            if flaw == 2 && nth == at {
                let index = self.with_constant(BinaryOp::Add, first, other * gap);
                let seen = self.checked_load(area.memory, index, area.ty);
                self.observe(seen);
            }
            let (index, op, salt) = (
                self.with_constant(BinaryOp::Add, first, slot * gap),
                self.arithmetic(area.ty),
                self.constant(area.ty),
            );
            let field = self.b.binary(op, value, salt);
            self.checked_store(area.memory, index, field);
        }
        self.b.end_if();
    }

    /// Combines the neighbours of an element, as a stencil or a load of a struct does.
    pub(super) fn load_neighbours(&mut self, at: Index) {
        let Input {
            memory, ty, len, ..
        } = self.inputs[1];
        let (stride, count) = (self.one_of(&[1, 1, 1, 2, 3, 4]), self.rng.u64(1..=3));
        let Some(room) = len.checked_sub(at.max.saturating_mul(stride).saturating_add(count))
        else {
            return;
        };
        let (offset, first) = (
            self.one_of(&[0, room, room]),
            self.with_constant(BinaryOp::Mul, at.value, stride),
        );
        let offset = offset + u64::from(self.features.overruns);
        let mut sum = self.constant(ty);
        for nth in 0..count {
            let index = self.with_constant(BinaryOp::Add, first, offset + nth);
            let loaded = self.checked_load(memory, index, ty);
            sum = self.b.binary(BinaryOp::Sub, loaded, sum);
        }
        self.observe(sum);
    }

    pub(super) fn by_unit_0(&mut self, act: impl FnOnce(&mut Self)) {
        let unit = self.unit_pos().value;
        let is_first = self.compare_constant(CompareOp::Eq, unit, 0);
        self.b.begin_if(is_first);
        act(self);
        self.b.end_if();
    }

    /// The textbook reduction, whose units read their neighbours' elements while writing their own.
    pub(super) fn reduce_in_a_tree(&mut self) -> Value {
        let (ty, units) = (self.number_type(), self.units());
        let (tree, unit, op) = (
            self.b.shared("tree", ty, units),
            self.unit_pos().value,
            self.arithmetic(ty),
        );
        let (value, first) = (self.value(ty, Spread::Any, 0), self.b.usize(0));
        if self.loops > 0 {
            self.b.barrier();
        }
        self.checked_store(tree, unit, value);
        self.b.barrier();
        let half = self.b.usize(units.next_power_of_two() / 2);
        let steps = self.b.variable_from(half);
        let halving = self.b.begin_loop();
        let step = self.b.get(steps);
        let done = self.compare_constant(CompareOp::Eq, step, 0);
        self.b.break_if(done, halving);
        let (mut when, other) = (
            self.b.compare(CompareOp::Lt, unit, step),
            self.b.binary(BinaryOp::Add, unit, step),
        );
        if !units.is_power_of_two() {
            let exists = self.compare_constant(CompareOp::Lt, other, units);
            when = self.b.binary(BinaryOp::And, when, exists);
        }
        self.b.begin_if(when);
        let (a, b) = (
            self.checked_load(tree, unit, ty),
            self.checked_load(tree, other, ty),
        );
        let combined = self.b.binary(op, a, b);
        self.checked_store(tree, unit, combined);
        self.b.end_if();
        self.b.barrier();
        let next = self.with_constant(BinaryOp::Div, step, 2);
        self.b.set(steps, next);
        self.b.end_loop();
        self.checked_load(tree, first, ty)
    }
}
