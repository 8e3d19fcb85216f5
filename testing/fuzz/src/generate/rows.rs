//! Accesses that leave the line of a plane in ways that a compiler can foresee.

use gridlane_ir::{BinaryOp, CompareOp, Ty, Value};

use super::{Generator, Spread};

impl Generator<'_> {
    pub(super) fn count_to(&mut self, end: Value, body: impl FnOnce(&mut Self, Value)) {
        let zero = self.b.constant(self.b.ty(end), 0);
        let counter = self.b.variable_from(zero);
        let label = self.b.begin_loop();
        let round = self.b.get(counter);
        let done = self.b.compare(CompareOp::Ge, round, end);
        self.b.break_if(done, label);
        body(self, round);
        let next = self.with_constant(BinaryOp::Add, round, 1);
        self.b.set(counter, next);
        self.b.end_loop();
    }

    pub(super) fn maybe_if(&mut self, body: impl FnOnce(&mut Self)) {
        let wanted = if self.chance(40) {
            self.parting_condition()
        } else {
            self.b.bool(true)
        };
        self.b.begin_if(wanted);
        body(self);
        self.b.end_if();
    }

    /// Each unit reads along a row of its own, several times and from several starts.
    pub(super) fn walk_rows(&mut self) {
        let (ty, pitch) = (
            self.number_type(),
            self.one_of(&[1, 3, 5, 15, 16, 16, 16, 17, 35]),
        );
        let len = self.units() * pitch + self.one_of(&[3, 3, 18, 40]);
        let memory = self.buffer("rows", ty, len, false, |this| this.bits(ty));
        for slack in 0..3 {
            self.strain_last_buffer(self.units() * pitch + slack - 1, false);
        }
        let counter = self.one_of(&[Ty::Usize, Ty::Usize, Ty::U32, Ty::I32]);
        let (unit, zero) = (self.unit_pos().value, self.b.constant(counter, 0));
        let unit = self.b.cast(unit, counter);
        let row = self.with_number(BinaryOp::Mul, unit, pitch);
        let passes = self.with_number(BinaryOp::Add, zero, 2);
        let overrun = u64::from(self.features.overruns && self.chance(20));
        // A loop of known length is mostly unrolled.
        let rounds = match self.chance(80) {
            true => self.argument(counter, pitch + overrun),
            false => self.b.constant(counter, pitch + overrun),
        };
        let spread = self.one_of(&[Spread::Any, Spread::Uniform]);
        self.count_to(passes, |this, pass| {
            let shift = this.small(spread, 3);
            let shift = this.b.cast(shift, counter);
            let back = this.b.binary(BinaryOp::Sub, passes, pass);
            let shift = this.one_of(&[zero, pass, back, shift, shift]);
            let first = this.b.binary(BinaryOp::Add, row, shift);
            this.count_to(rounds, |this, round| {
                let index = this.b.binary(BinaryOp::Add, first, round);
                let index = this.b.cast(index, Ty::Usize);
                this.maybe_if(|this| {
                    let loaded = this.checked_load(memory, index, ty);
                    this.observe(loaded);
                });
            });
        });
    }

    /// Units write and read the elements of their partners, as in a sorting network.
    pub(super) fn butterflies(&mut self) {
        let (ty, offset) = (self.number_type(), self.one_of(&[0, 0, 3, 64]));
        let len = self.units().next_power_of_two().max(32) + offset;
        let (tile, unit) = (self.b.shared("wings", ty, len), self.unit_pos().value);
        let (value, narrow) = (
            self.value(ty, Spread::Any, 0),
            self.one_of(&[Ty::Usize, Ty::Usize, Ty::U32]),
        );
        let gap = if self.chance(30) {
            self.b.usize(self.rng.u64(..32))
        } else {
            self.small(Spread::Uniform, 31)
        };
        let [unit, gap] = [unit, gap].map(|value| self.b.cast(value, narrow));
        let partner = self.b.binary(BinaryOp::Xor, unit, gap);
        let partner = self.b.cast(partner, Ty::Usize);
        let partner = self.with_number(BinaryOp::Add, partner, offset);
        self.b.barrier();
        self.by_unit_0(|this| {
            let (end, zero) = (this.b.usize(len), this.b.constant(ty, 0));
            this.count_to(end, |this, index| this.b.store(tile, index, zero));
        });
        self.b.barrier();
        self.maybe_if(|this| this.checked_store(tile, partner, value));
        self.b.barrier();
        let own = self.b.cast(unit, Ty::Usize);
        let own = self.with_constant(BinaryOp::Add, own, offset);
        for index in [own, partner] {
            self.maybe_if(|this| {
                let loaded = this.checked_load(tile, index, ty);
                this.observe(loaded);
            });
        }
    }
}
