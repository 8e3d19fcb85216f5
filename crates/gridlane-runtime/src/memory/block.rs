//! The records that a heap is made of.

use core::num::NonZeroU32;
use core::ops::Range;

use super::{Page, Slot};

/// Position in `Heap::blocks`, whose first entry is never used. When two blocks merge, the lower
/// one's id lives on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BlockId(NonZeroU32);

impl BlockId {
    pub const MIN: BlockId = BlockId(NonZeroU32::MIN);

    #[inline]
    pub fn new(index: u32) -> Option<Self> {
        NonZeroU32::new(index).map(Self)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize
    }
}

/// Position in `Heap::pages`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PageId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// In the bins.
    Free,
    Used(Slot),
    /// Claimed by a relocation as room that it is opening. Merges with its like.
    Gap,
    /// Claimed by a relocation for one buffer.
    Target,
    /// Not part of any page.
    Spare,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub offset: u64,
    pub size: u64,
    pub page: PageId,
    pub state: State,
    /// Neighbours in the page.
    pub below: Option<BlockId>,
    pub above: Option<BlockId>,
    /// Neighbours in the bin.
    pub prev: Option<BlockId>,
    pub next: Option<BlockId>,
    /// Whether `Heap::busy` may have anything for this block.
    pub busy: bool,
}

impl Block {
    pub const SPARE: Block = Block {
        offset: 0,
        size: 0,
        page: PageId(0),
        state: State::Spare,
        below: None,
        above: None,
        prev: None,
        next: None,
        busy: false,
    };

    pub fn bytes(&self) -> Range<u64> {
        self.offset..self.offset + self.size
    }
}

pub(super) struct PageEntry {
    pub page: Page,
    /// What the page counts for in the budget.
    pub size: u64,
    pub first: BlockId,
    /// Whether it is in `Heap::emptied`.
    pub listed: bool,
}

/// Which end of a block a smaller one is cut from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Low,
    High,
}
