//! Patterns of real kernels that are free of races for reasons of their own.

use gridlane_ir::{AtomicOp, BinaryOp, CompareOp, Ty, Value};

use super::index::Index;
use super::memory::{Area, COMMUTATIVE, Input, Reach};
use super::modes::{Mode, Order};
use super::{Generator, Spread};

impl Generator<'_> {
    /// Units update a few counters. Who gets which old value is open, but their steps join up: the sum over all of
    /// them of how a hash changed is the difference between the hashes of the last value and the first.
    pub(super) fn draw_tickets(&mut self) {
        let (any, len) = (self.int_type(), self.one_of(&[1, 1, 2, 4]));
        let ty = self.one_of(&[Ty::U32, Ty::I32, any]);
        let sum = self.output("sum", Ty::U32, 1);
        let counters = if self.collective && self.chance(60) {
            let (counters, start) = (self.b.shared("counters", ty, len), self.constant(ty));
            self.b.barrier();
            self.by_unit_0(|this| {
                for at in 0..len {
                    let index = this.b.usize(at);
                    this.b.store(counters, index, start);
                }
            });
            self.b.barrier();
            counters
        } else {
            self.output("counters", ty, len)
        };
        let ops = self.one_of(&[3, 5, COMMUTATIVE.len()]);
        let (op, wish) = (self.one_of(&COMMUTATIVE[..ops]), self.some_spread());
        let index = self.small(wish, len - 1);
        let step = self.value(ty, Spread::Any, 0);
        self.maybe_if(|this| {
            let old = this.checked_atomic(counters, index, ty, AtomicOp::Update(op, step));
            let new = this.b.binary(op, old, step);
            let [old, new] = [old, new].map(|value| {
                let low = this.b.cast(value, Ty::U32);
                let odd = this.with_constant(BinaryOp::Xor, low, 0x9e37_79b9);
                this.b.binary(BinaryOp::Mul, low, odd)
            });
            let (change, first) = (this.b.binary(BinaryOp::Sub, new, old), this.b.usize(0));
            this.checked_atomic(sum, first, Ty::U32, AtomicOp::Update(BinaryOp::Add, change));
        });
    }

    /// Fills a buffer of structs.
    pub(super) fn store_structs(&mut self) {
        let (ty, slots) = (self.number_type(), self.one_of(&[2, 2, 3, 4, 5, 8]));
        let mut area = self.area(Reach::Grid { short: false }, ty, slots);
        area.mode = Mode::Own {
            order: Order::Same,
            in_rows: false,
        };
        self.maybe_if(|this| this.store_fields(area));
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
