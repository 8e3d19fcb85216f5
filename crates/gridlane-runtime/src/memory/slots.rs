//! The table that says where each buffer is.

use std::ops::{Index, IndexMut};

use super::block::BlockId;

/// Names a buffer wherever it is, from its allocation until it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(u32);

impl Slot {
    /// Less than the most buffers that have existed at once, so it can index a table.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    Device(BlockId),
    /// In `Pool::on_host`.
    Host,
    Vacant,
}

const VACANT: u32 = 0;
const ON_HOST: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub bytes: u64,
    pub last_used: u64,
    pub pins: u32,
    pub moving: bool,
}

#[derive(Default)]
pub(super) struct Slots {
    /// A block's index, `VACANT` or `ON_HOST`. Apart and small, so that it stays in the cache:
    /// the other loads of a free or a launch wait for this one.
    homes: Vec<u32>,
    entries: Vec<Entry>,
    vacant: Vec<Slot>,
}

impl Slots {
    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Entry)> {
        (0..)
            .map(Slot)
            .zip(&self.entries)
            .filter(|&(slot, _)| self.home(slot) != Home::Vacant)
    }

    /// A slot for an entry. The caller gives it a home.
    #[inline]
    pub fn insert(&mut self, entry: Entry) -> Slot {
        if let Some(slot) = self.vacant.pop() {
            self[slot] = entry;
            return slot;
        }
        self.homes.push(VACANT);
        self.entries.push(entry);
        Slot(self.entries.len() as u32 - 1)
    }

    #[inline]
    pub fn home(&self, slot: Slot) -> Home {
        match self.homes[slot.index()] {
            ON_HOST => Home::Host,
            index => BlockId::new(index).map_or(Home::Vacant, Home::Device),
        }
    }

    #[inline]
    pub fn set_home(&mut self, slot: Slot, home: Home) {
        self.homes[slot.index()] = match home {
            Home::Device(block) => block.index() as u32,
            Home::Host => ON_HOST,
            Home::Vacant => {
                self.vacant.push(slot);
                VACANT
            }
        };
    }
}

impl Index<Slot> for Slots {
    type Output = Entry;
    #[inline]
    fn index(&self, slot: Slot) -> &Entry {
        &self.entries[slot.index()]
    }
}

impl IndexMut<Slot> for Slots {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Entry {
        &mut self.entries[slot.index()]
    }
}
