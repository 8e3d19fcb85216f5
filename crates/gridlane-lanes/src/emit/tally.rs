//! The private sums of a [`Place::Tally`].

use super::Emitter;
use crate::plan::Place;
use crate::vector::{Binary, Compare, Elem, Op, Reg, int64};

impl Emitter<'_> {
    /// Writes `body` for each element of each tally, with its type, its index and its memory.
    fn each_tally(&mut self, body: impl Fn(&mut Self, Elem, Reg, usize)) {
        for memory in 0..self.places.len() {
            if let Place::Tally { ty, len } = self.places[memory] {
                self.count_to(int64(len.into()), |this, index| {
                    body(this, Elem::of(ty), index, memory)
                });
            }
        }
    }

    pub(super) fn clear_tallies(&mut self) {
        self.each_tally(|this, elem, index, memory| {
            let sum = this.code.element(elem, this.frame.memories[memory], index);
            this.code.store(elem.scalar().constant(0), sum);
        });
    }

    /// A sum that is not zero passed a bounds check, so its element exists.
    pub(super) fn flush_tallies(&mut self) {
        self.each_tally(|this, elem, index, memory| {
            let sum = this.code.element(elem, this.frame.memories[memory], index);
            let sum = this.code.load(elem.scalar(), sum);
            let matters = this.code.compare(Compare::Ne, sum, sum.like(0));
            this.when(matters, |this| {
                let address = this
                    .code
                    .element(elem, this.frame.buffers[memory][0], index);
                let (op, value) = (Some(Binary::Add), sum);
                this.code
                    .define(sum.ty, Op::AtomicUpdate { op, address, value });
            });
        });
    }
}
