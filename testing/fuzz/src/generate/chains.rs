//! Loops in which some units go on long after the others, or start long before them.

use gridlane_ir::{BinaryOp, CompareOp, Ty};

use super::memory::Local;
use super::{Generator, Held, Spread};

const LINKS: u64 = 40;

impl Generator<'_> {
    /// A link is to an earlier one. Most are to the first, where a chain ends.
    pub(super) fn follow_links(&mut self) {
        let ty = self.one_of(&[Ty::U32, Ty::I32, Ty::Usize, Ty::U8, Ty::U16]);
        let (goes_on, at) = (self.one_of(&[30, 60, 85]), std::cell::Cell::new(0u64));
        let links = self.buffer("links", ty, LINKS, false, |this| {
            let next = at.replace(at.get() + 1).saturating_sub(this.rng.u64(1..=6));
            if this.chance(goes_on) { next } else { 0 }
        });
        self.strain_last_buffer(LINKS - 1, false);
        let starts = self.buffer("starts", ty, self.all_units(), false, |this| {
            this.rng.u64(..LINKS)
        });
        let unit = self.absolute_pos().value;
        let start = self.checked_load(starts, unit, ty);
        self.nested(false, |this| {
            this.part(Self::declare);
            this.part(Self::declare_cursor);
            let trail = this.chance(50).then(|| this.local(ty));
            this.locals.extend(trail);
            let (link, zero) = (this.b.variable_from(start), this.b.constant(ty, 0));
            let rounds = this.b.variable_from(zero);
            let outer = this.b.begin_scope();
            this.enter(outer, false);
            let inner = this.b.begin_loop();
            this.enter(inner, false);
            let (at, round) = (this.b.get(link), this.b.get(rounds));
            if this.chance(30) {
                // The lanes that are left then leave together.
                let is_last = this.compare_constant(CompareOp::Ge, round, 5);
                this.b.break_if(is_last, inner);
            }
            let (index, next_round) = (
                this.b.cast(at, Ty::Usize),
                this.with_constant(BinaryOp::Add, round, 1),
            );
            let next = this.checked_load(links, index, ty);
            let (is_end, end) = (
                this.b.compare(CompareOp::Eq, at, zero),
                this.one_of(&[inner, outer]),
            );
            let ends_first = this.chance(60);
            if ends_first {
                this.b.break_if(is_end, end);
            }
            // Only a loop that is mostly gathers has stragglers.
            let last = (0..this.rng.u32(..=3)).fold(next, |link, _| {
                let index = this.b.cast(link, Ty::Usize);
                this.checked_load(links, index, ty)
            });
            this.observe(last);
            if let Some(Local { memory, len, .. }) = trail {
                let slot = this.with_constant(BinaryOp::Rem, index, len);
                let earlier = this.b.load(memory, slot, ty);
                let sum = this.b.binary(BinaryOp::Add, earlier, at);
                this.b.store(memory, slot, sum);
            }
            this.b.set(link, next);
            this.b.set(rounds, next_round);
            if this.chance(70) {
                let low = this.with_constant(BinaryOp::And, next, 7);
                let is_found = this.compare_constant(CompareOp::Eq, low, 3);
                this.b.break_if(is_found, outer);
            }
            this.loops += 1;
            this.nested(false, |this| {
                this.name(Held::Value(index), Spread::Any, Some(LINKS - 1));
                let size = this.one_of(&[0, 0, 1, 1, 3]);
                this.statements(size);
            });
            this.loops -= 1;
            if !ends_first {
                this.b.break_if(is_end, end);
            }
            this.targets.pop();
            this.b.end_loop();
            this.observe(start);
            this.nested(false, |this| this.statements(1));
            this.targets.pop();
            this.b.end_scope();
            for variable in [link, rounds] {
                let value = this.b.get(variable);
                this.observe(value);
            }
        });
    }

    /// A loop with one end for all units, and a start for each, which may be beyond that end.
    pub(super) fn walk_triangle(&mut self) {
        let ty = self.one_of(&[Ty::Usize, Ty::Usize, Ty::U32, Ty::I32, Ty::I8]);
        let len = self.rng.u64(1..=14);
        let data = self.buffer("triangle", Ty::F32, len, false, |this| this.bits(Ty::F32));
        self.strain_last_buffer(len - 1, true);
        let (unit, any) = (self.unit_pos().value, self.small(Spread::Any, 15));
        let (cond, zero) = (self.condition(Spread::Uniform), self.b.usize(0));
        let (own, rest) = (
            self.b.select(cond, unit, zero),
            self.with_constant(BinaryOp::Rem, unit, 20),
        );
        let start = self.one_of(&[any, own, rest]);
        let start = self.with_constant(BinaryOp::Min, start, 100);
        let start = self.b.cast(start, ty);
        // The counter is this much above the index.
        let shift = if ty.is_signed() { -5i64 as u64 } else { 1 };
        let start = self.with_constant(BinaryOp::Add, start, shift & ty.mask());
        let end = self.argument(ty, len.wrapping_add(shift));
        let (counter, is_kept) = (self.b.variable_from(start), self.chance(20));
        self.nested(false, |this| {
            this.part(Self::declare);
            let label = this.b.begin_loop();
            let at = this.b.get(counter);
            let is_done = this.b.compare(CompareOp::Le, end, at);
            this.b.break_if(is_done, label);
            let index = this.with_constant(BinaryOp::Sub, at, shift & ty.mask());
            let index = this.b.cast(index, Ty::Usize);
            let value = this.checked_load(data, index, Ty::F32);
            this.observe(value);
            this.loops += 1;
            this.nested(false, |this| {
                this.name(Held::Value(index), Spread::Any, Some(len - 1));
                let size = this.rng.usize(..=2);
                this.statements(size);
            });
            this.loops -= 1;
            let next = this.with_constant(BinaryOp::Add, at, 1);
            this.b.set(counter, next);
            this.b.end_loop();
        });
        if is_kept {
            let last = self.b.get(counter);
            self.observe(last);
        }
    }
}
