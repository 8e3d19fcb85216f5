//! Loops that follow links through a buffer, in which a few units go on long after the others.

use gridlane_ir::{BinaryOp, CompareOp, Ty};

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
            this.sometimes(50, Self::declare_local);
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
                this.one_of(&[inner, inner, outer]),
            );
            let ends_first = this.chance(60);
            if ends_first {
                this.b.break_if(is_end, end);
            }
            this.b.set(link, next);
            this.b.set(rounds, next_round);
            this.loops += 1;
            this.nested(false, |this| {
                this.name(Held::Value(index), Spread::Any, Some(LINKS - 1));
                this.observe_input(index);
                let size = this.rng.usize(..=3);
                this.statements(size);
            });
            this.loops -= 1;
            if !ends_first {
                this.b.break_if(is_end, end);
            }
            this.targets.pop();
            this.b.end_loop();
            this.nested(false, |this| this.statements(1));
            this.targets.pop();
            this.b.end_scope();
            for variable in [link, rounds] {
                let value = this.b.get(variable);
                this.observe(value);
            }
        });
    }
}
