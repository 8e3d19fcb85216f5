//! Loads whose elements are overwritten while their values are still wanted.
//!
//! A compiler that moves a load down to its use gets only these wrong.

use gridlane_ir::{AtomicOp, BinaryOp, Memory, Ty, Value};

use super::access::is_atomic;
use super::memory::Reach;
use super::{Generator, Spread};

/// An element that no other unit touches.
#[derive(Clone, Copy)]
pub(super) struct Element {
    pub(super) memory: Memory,
    pub(super) index: Value,
    pub(super) ty: Ty,
    pub(super) takes_atomics: bool,
}

impl Generator<'_> {
    /// As `mem::replace`.
    pub(super) fn replace(&mut self, element: Element, new: Value) -> Value {
        let Element {
            memory, index, ty, ..
        } = element;
        if element.takes_atomics && self.features.atomics && is_atomic(ty) && self.chance(35) {
            let op = self.one_of(&[AtomicOp::Swap(new), AtomicOp::Update(BinaryOp::Add, new)]);
            return self.checked_atomic(memory, index, ty, op);
        }
        let old = self.checked_load(memory, index, ty);
        self.checked_store(memory, index, new);
        old
    }

    /// An element of a buffer, a shared array or a local array that nothing else uses.
    fn fresh_element(&mut self, ty: Ty) -> Element {
        let shared = u32::from(self.units() <= 256);
        let grid = Reach::Grid { short: false };
        let reaches = [
            (4, Some(grid)),
            (2 * shared, Some(Reach::Shared)),
            (2, None),
        ];
        let Some(reach) = self.weighted(&reaches) else {
            let (local, wish) = (self.local(ty), self.some_spread());
            let index = self.small(wish, local.len - 1);
            return Element {
                memory: local.memory,
                index,
                ty,
                takes_atomics: false,
            };
        };
        let slots = self.one_of(&[1, 1, 1, 2]);
        let (area, slot) = (self.area(reach, ty, slots), self.b.usize(slots - 1));
        Element {
            memory: area.memory,
            index: self.own_element(area, slot),
            ty,
            takes_atomics: true,
        }
    }

    /// Some units take an element, by each way in which a value can leave a divergent branch.
    pub(super) fn take_element(&mut self) {
        let (usual, float) = (self.number_type(), self.one_of(&super::FLOATS));
        let ty = self.one_of(&[usual, float]);
        let element = self.fresh_element(ty);
        if self.collective && self.chance(25) {
            self.b.barrier();
        }
        let [new, other] = [(); 2].map(|()| self.value(ty, Spread::Any, 0));
        let (cond, held) = (self.parting_condition(), self.b.variable_from(other));
        let take = |this: &mut Self| {
            let old = this.replace(element, new);
            this.b.set(held, old);
        };
        match self.rng.u32(..6) {
            0..=2 => {
                let taken = self.if_else(ty, cond, |this| this.replace(element, new), |_| other);
                self.b.set(held, taken);
            }
            3 => {
                let scope = self.b.begin_scope();
                self.b.break_if(cond, scope);
                take(self);
                self.b.end_scope();
            }
            4 => {
                self.b.begin_if(cond);
                let (old, again) = (self.replace(element, new), self.parting_condition());
                let chosen = self.b.select(again, old, other);
                self.b.set(held, chosen);
                self.b.end_if();
            }
            // A step of an insertion sort.
            _ => {
                let rounds = self.small(Spread::Any, 3);
                self.count_to(rounds, |this, _| {
                    let carried = this.b.get(held);
                    let old = this.replace(element, carried);
                    this.b.set(held, old);
                });
            }
        }
        let held = self.b.get(held);
        let left = self.checked_load(element.memory, element.index, ty);
        [held, left].into_iter().for_each(|it| self.observe(it));
    }
}
