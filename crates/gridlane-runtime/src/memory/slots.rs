//! The table that says where each buffer is.

use alloc::vec::Vec;
use core::num::NonZeroU32;
use core::ops::{Index, IndexMut};

use super::backlog::prefetch;
use super::block::BlockId;

/// Names a buffer wherever it is, from its allocation until it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(NonZeroU32);

impl Slot {
    fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    /// Reused once the buffer is freed, so it can index a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    Device(BlockId),
    /// In `Pool::on_host`.
    Host,
    /// It exists, and has no memory.
    Unplaced,
    Vacant,
}

const VACANT: u32 = 0;
const ON_HOST: u32 = u32::MAX;
const UNPLACED: u32 = u32::MAX - 1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub bytes: u64,
    pub last_used: u64,
    pub pins: u32,
    pub moving: bool,
}

#[derive(Default)]
pub(super) struct Slots {
    /// A block's index, or one of the three above. Apart and small, so that it stays in the cache:
    /// the other loads of a free or a launch wait for this one.
    homes: Vec<u32>,
    entries: Vec<Entry>,
    vacant: Vec<Slot>,
}

impl Slots {
    /// The buffers that have memory.
    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Entry)> {
        (0..)
            .map(Slot::new)
            .zip(&self.entries)
            .filter(|&(slot, _)| matches!(self.home(slot), Home::Device(_) | Home::Host))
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
        Slot::new(self.entries.len() - 1)
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        prefetch(&self.homes[slot.index()]);
        prefetch(&self[slot]);
    }

    #[inline]
    pub fn home(&self, slot: Slot) -> Home {
        match self.homes[slot.index()] {
            ON_HOST => Home::Host,
            UNPLACED => Home::Unplaced,
            index => BlockId::new(index).map_or(Home::Vacant, Home::Device),
        }
    }

    #[inline]
    pub fn set_home(&mut self, slot: Slot, home: Home) {
        self.homes[slot.index()] = match home {
            Home::Device(block) => block.index() as u32,
            Home::Host => ON_HOST,
            Home::Unplaced => UNPLACED,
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
