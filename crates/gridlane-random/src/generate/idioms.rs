//! Patterns of real kernels that are free of races for reasons of their own.

use gridlane_ir::{AtomicOp, BinaryOp, CompareOp, Ty, Value};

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
