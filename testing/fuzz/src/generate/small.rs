//! Arithmetic on small numbers in wide types, at the edges of what narrower types can hold.

use gridlane_ir::{BinaryOp, CompareOp, Ty, UnaryOp, Value};

use super::{Generator, Spread};

const EDGES: [i64; 16] = [
    0, 1, 2, 3, 7, 8, 15, 16, 127, 128, 255, 256, 257, -1, -128, 32767,
];

impl Generator<'_> {
    /// Data of 8 to 32 bits, often at its extremes, as a `ty`.
    fn widened_data(&mut self, ty: Ty) -> Value {
        let from = self.one_of(&[Ty::U8, Ty::U8, Ty::I8, Ty::U16, Ty::I16, Ty::U32, Ty::I32]);
        let memory = self.buffer("small", from, self.all_units(), false, |this| {
            let (any, half) = (this.rng.u64(..), from.mask() >> 1);
            this.one_of(&[any, any, 0, u64::MAX, half, half + 1]) & from.mask()
        });
        let unit = self.absolute_pos().value;
        let loaded = self.checked_load(memory, unit, from);
        self.b.cast(loaded, ty)
    }

    fn small_step(&mut self, values: &[Value]) -> Value {
        use BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        let (a, b) = (values[values.len() - 1], self.one_of(values));
        let (ty, edge) = (self.b.ty(a), self.one_of(&EDGES) as u64);
        let edge = self.b.constant(ty, edge);
        let other = self.one_of(&[b, edge]);
        match self.rng.u32(..8) {
            0 => {
                let op = self.one_of(&[UnaryOp::Abs, UnaryOp::Neg, UnaryOp::Not]);
                self.b.unary(op, a)
            }
            1 | 2 => {
                let op = self.one_of(&[CompareOp::Lt, CompareOp::Ge, CompareOp::Eq, CompareOp::Ne]);
                let cond = self.b.compare(op, a, other);
                // In an arm, the comparison narrows what is known.
                let arm = |this: &mut Self| {
                    let result = this.b.binary(Sub, a, other);
                    this.observe_input(result);
                    result
                };
                match ty == Ty::Usize && self.chance(50) {
                    true => self.if_else(ty, cond, arm, |_| b),
                    false => self.b.select(cond, b, edge),
                }
            }
            3 => {
                let (op, by) = (
                    self.one_of(&[Shl, Shr, Shr]),
                    self.one_of(&[1, 4, 7, 8, 15, 16, 17]),
                );
                self.with_constant(op, a, by)
            }
            _ => {
                let op = self.one_of(&[
                    Add, Add, Sub, Sub, Mul, Min, Max, And, Or, Xor, Div, Rem, Shr,
                ]);
                self.b.binary(op, a, other)
            }
        }
    }

    pub(super) fn compute_on_small_data(&mut self) {
        let ty = self.one_of(&[Ty::I32, Ty::I32, Ty::U32, Ty::Usize, Ty::Usize, Ty::I64]);
        let mut values = vec![self.widened_data(ty), self.widened_data(ty)];
        for _ in 0..self.rng.u32(2..8) {
            let value = self.small_step(&values);
            values.push(value);
            if self.chance(40) {
                let to = self.one_of(&[ty, Ty::F32, Ty::F64, Ty::U8, Ty::I64]);
                let seen = self.convert(value, to);
                self.observe(seen);
            }
        }
        self.observe(values[values.len() - 1]);
    }

    /// A sum or another recurrence over a number of rounds that is fixed, or comes from data.
    pub(super) fn accumulate_small_data(&mut self) {
        let ty = self.one_of(&[Ty::I32, Ty::U32, Ty::Usize]);
        let (data, zero) = (self.widened_data(ty), self.b.constant(ty, 0));
        let rounds = match self.one_of(&[0, 0, 2, 64, 65, 128, 129, 257, 258]) {
            0 => self.small(Spread::Any, 7),
            rounds if self.all_units() <= 300 => self.b.usize(rounds),
            _ => self.b.usize(3),
        };
        let first = self.one_of(&[zero, data]);
        let (sum, is_plain) = (self.b.variable_from(first), self.chance(50));
        self.count_to(rounds, |this, round| {
            let (old, round) = (this.b.get(sum), this.b.cast(round, ty));
            let mut values = vec![data, round, old];
            values.push(this.b.binary(BinaryOp::Add, old, data));
            for _ in (0..2).filter(|_| !is_plain) {
                let value = this.small_step(&values);
                values.push(value);
            }
            this.b.set(sum, values[values.len() - 1]);
        });
        let sum = self.b.get(sum);
        self.observe(sum);
    }

    /// A bisection, whose bounds only a run through the loop can tell.
    pub(super) fn bisect(&mut self) {
        let len = self.one_of(&[2, 9, 16, 20, 33, 200]);
        let edges = self.buffer("edges", Ty::I32, len, false, |this| this.bits(Ty::I32));
        self.strain_last_buffer(len - 1, false);
        let key = self.value(Ty::I32, Spread::Any, 0);
        let [low, high] = [0, len]
            .map(|end| self.b.usize(end))
            .map(|end| self.b.variable_from(end));
        let label = self.b.begin_loop();
        let (from, to) = (self.b.get(low), self.b.get(high));
        let done = self.b.compare(CompareOp::Ge, from, to);
        self.b.break_if(done, label);
        let sum = self.b.binary(BinaryOp::Add, from, to);
        let middle = self.with_constant(BinaryOp::Div, sum, 2);
        let (edge, next) = (
            self.checked_load(edges, middle, Ty::I32),
            self.with_constant(BinaryOp::Add, middle, 1),
        );
        let is_before = self.b.compare(CompareOp::Lt, key, edge);
        let (from, to) = (
            self.b.select(is_before, from, next),
            self.b.select(is_before, middle, to),
        );
        self.b.set(low, from);
        self.b.set(high, to);
        self.b.end_loop();
        let found = self.b.get(low);
        self.observe(found);
    }
}
