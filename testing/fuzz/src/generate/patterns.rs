//! Indices whose lanes repeat, interleave or wrap around.

use gridlane_ir::{Axis, BinaryOp, CompareOp, Position, Ty, UnaryOp, Value};

use super::{Generator, Spread};

impl Generator<'_> {
    /// A position with a few divisions, masks and sums, in any of the types that indices have.
    pub(super) fn patterned_index(&mut self) -> Value {
        let ty = self.one_of(&[
            Ty::Usize,
            Ty::Usize,
            Ty::U32,
            Ty::I32,
            Ty::I32,
            Ty::U16,
            Ty::I8,
        ]);
        let position = self.one_of(&[Position::UnitPos, Position::AbsolutePos]);
        let axis = self.one_of(&[None, Some(Axis::X), Some(Axis::X), Some(Axis::Y)]);
        let first = self.b.position(position, axis);
        let mut values = vec![self.b.cast(first, ty)];
        for _ in 0..self.rng.u32(1..=5) {
            let (last, other) = (values[values.len() - 1], self.one_of(&values));
            values.push(self.pattern_step(last, other));
        }
        self.b.cast(values[values.len() - 1], Ty::Usize)
    }

    fn pattern_step(&mut self, a: Value, other: Value) -> Value {
        use BinaryOp::{Add, And, Div, Max, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        let (ty, small) = (
            self.b.ty(a),
            self.one_of(&[1, 2, 2, 3, 3, 4, 5, 6, 8, 16, 32, 100]),
        );
        match self.rng.u32(..12) {
            0..=2 => {
                let op = self.one_of(&[Div, Rem]);
                self.with_constant(op, a, small)
            }
            3 => {
                let (op, by) = (self.one_of(&[Shr, Shr, Shl]), self.rng.u64(1..6));
                self.with_number(op, a, by)
            }
            4 => {
                let (op, bits) = (
                    self.one_of(&[And, And, Or, Xor]),
                    self.one_of(&[small, small - 1, !(small - 1)]),
                );
                self.with_number(op, a, bits)
            }
            5 | 6 => {
                let op = self.one_of(&[Add, Add, Sub, Mul, Mul, Max]);
                self.with_number(op, a, small)
            }
            7 | 8 => {
                let op = self.one_of(&[Add, Add, Sub, Or, Xor, And]);
                self.b.binary(op, other, a)
            }
            9 => {
                // The start of a row, which may or may not hold whole blocks.
                let (row, pitch) = (
                    self.b.position(Position::CubePos, None),
                    self.one_of(&[32, 64, 6, 7]),
                );
                let (row, pitch) = (self.b.cast(row, ty), self.argument(ty, pitch));
                let start = self.b.binary(Mul, row, pitch);
                self.b.binary(Add, start, a)
            }
            _ => self.at_border(a),
        }
    }

    /// A clamp, a wrap or a mirror, written as a choice.
    fn at_border(&mut self, a: Value) -> Value {
        let (ty, end) = (self.b.ty(a), self.rng.u64(..=self.units() + 1));
        let (end, zero) = (self.argument(ty, end), self.b.constant(ty, 0));
        let (beyond, before) = (
            self.b.binary(BinaryOp::Sub, a, end),
            self.b.binary(BinaryOp::Sub, end, a),
        );
        if self.chance(15) {
            return self.b.unary(UnaryOp::Abs, beyond);
        }
        let op = self.one_of(&[CompareOp::Eq, CompareOp::Ne, CompareOp::Ge, CompareOp::Lt]);
        let (cond, edge) = (
            self.b.compare(op, a, end),
            self.one_of(&[zero, end, beyond, before]),
        );
        match self.chance(50) {
            true => self.b.select(cond, edge, a),
            false => self.b.select(cond, a, edge),
        }
    }

    /// Reads a buffer or a table at such an index, or at one that is small.
    pub(super) fn load_pattern(&mut self) {
        let (ty, len) = (
            self.number_type(),
            self.one_of(&[3, 8, 16, 21, 32, 256, 4 * self.all_units()]),
        );
        let memory = if len <= 256 && self.chance(40) {
            let contents: Vec<u64> = (0..len).map(|_| self.bits(ty)).collect();
            self.b.table("pattern", ty, &contents)
        } else {
            let memory = self.buffer("pattern", ty, len, false, |this| this.bits(ty));
            self.strain_last_buffer(len - 1, false);
            memory
        };
        let index = match self.rng.u32(..5) {
            0 => self.small(Spread::Any, len.min(32) - 1),
            _ => self.patterned_index(),
        };
        self.observe(index);
        let index = match self.rng.u32(..3) {
            0 => self.with_constant(BinaryOp::Rem, index, len),
            _ => index,
        };
        let inside = self.compare_constant(CompareOp::Lt, index, len);
        self.maybe_if(|this| {
            this.b.begin_if(inside);
            let loaded = this.checked_load(memory, index, ty);
            this.observe(loaded);
            this.b.end_if();
        });
    }

    /// Each unit writes one or both of two elements of its own, as in a stage of a Fourier transform.
    pub(super) fn store_pattern(&mut self) {
        let (ty, gap) = (self.number_type(), self.one_of(&[1, 2, 4, 8, 16, 32, 3]));
        let is_shared = self.collective && self.chance(50);
        let (unit, len) = match is_shared {
            true => (
                self.unit_pos().value,
                2 * self.units().next_multiple_of(gap),
            ),
            false => (
                self.absolute_pos().value,
                2 * self.all_units().next_multiple_of(gap),
            ),
        };
        let memory = match is_shared {
            true => self.b.shared("stage", ty, len),
            false => self.output("stage", ty, len),
        };
        if is_shared {
            self.by_unit_0(|this| {
                let (end, zero) = (this.b.usize(len), this.b.constant(ty, 0));
                this.count_to(end, |this, index| this.b.store(memory, index, zero));
            });
            self.b.barrier();
        }
        let (twice, place) = (
            self.with_constant(BinaryOp::Mul, unit, 2),
            self.with_constant(BinaryOp::Rem, unit, gap),
        );
        let first = self.b.binary(BinaryOp::Sub, twice, place);
        let values = [(); 2].map(|()| self.value(ty, Spread::Any, 0));
        let count = self.rng.usize(1..=2);
        self.maybe_if(|this| {
            for (value, nth) in values.into_iter().zip(0..).take(count) {
                let index = this.with_constant(BinaryOp::Add, first, nth * gap);
                this.checked_store(memory, index, value);
            }
        });
        if is_shared {
            self.b.barrier();
            for index in [unit, twice] {
                let loaded = self.checked_load(memory, index, ty);
                self.observe(loaded);
            }
            self.b.barrier();
        }
    }

    /// A loop whose rounds each read a piece of another row, and do enough with it to be worth a prefetch.
    pub(super) fn walk_columns(&mut self) {
        let (pitch, unit) = (self.all_units(), self.absolute_pos().value);
        let memory = self.buffer("columns", Ty::U32, 3 * pitch, false, |this| {
            this.bits(Ty::U32)
        });
        self.strain_last_buffer(3 * pitch - 1, false);
        let (rows, pitch) = (self.argument(Ty::Usize, 3), self.argument(Ty::Usize, pitch));
        self.count_to(rows, |this, row| {
            let start = this.b.binary(BinaryOp::Mul, row, pitch);
            let index = this.b.binary(BinaryOp::Add, start, unit);
            let loaded = this.checked_load(memory, index, Ty::U32);
            for salt in 1..8 {
                let mixed = this.with_constant(BinaryOp::Xor, loaded, salt);
                this.observe(mixed);
            }
        });
    }
}
