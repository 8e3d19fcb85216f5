//! Buffers that have a slot and no memory, while their contents do not matter.
//!
//! The figures and the trace count such a buffer as freed, and as allocated again once it is placed.

use super::Event;
use super::block::State;
use super::slots::{Entry, Home};
use super::{Pool, Slot, Use};

impl Pool {
    /// Takes the memory from a buffer that work up to `pending` may still touch. False if it has
    /// none, or is pinned or moving.
    pub(crate) fn unplace(&mut self, slot: Slot, pending: &[Use]) -> bool {
        let Entry {
            bytes,
            pins,
            moving,
            ..
        } = self.slots[slot];
        if pins > 0 || moving || self.slots.home(slot) == Home::Unplaced {
            return false;
        }
        self.flush_backlog();
        self.count_free(slot, bytes, 0);
        self.leave_home(slot, pending);
        self.slots.set_home(slot, Home::Unplaced);
        self.unplaced += 1;
        true
    }

    /// The size of a buffer, if it has no memory.
    pub(crate) fn bytes_unplaced(&self, slot: Slot) -> Option<u64> {
        (self.slots.home(slot) == Home::Unplaced).then_some(self.slots[slot].bytes)
    }

    /// Gives an unplaced buffer the memory of a new one of its size, which [`Pool::locate`] has
    /// just found. That one is left unplaced.
    pub(crate) fn place(&mut self, slot: Slot, donor: Slot) {
        let (Home::Device(block), entry) = (self.slots.home(donor), self.slots[donor]) else {
            unreachable!("the donor has been located");
        };
        assert_eq!(self.bytes_unplaced(slot), Some(entry.bytes));
        self.heap[block].state = State::Used(slot);
        self.slots[slot] = entry;
        self.slots.set_home(slot, Home::Device(block));
        self.slots.set_home(donor, Home::Unplaced);
        if self.config.record {
            let [donor, buffer] = [donor, slot].map(|slot| slot.index() as u32);
            let bytes = entry.bytes;
            (self.events).extend([
                Event::Free { buffer: donor },
                Event::Allocate { buffer, bytes },
            ]);
        }
    }
}
