//! The two-level index of TLSF: which size classes have a free block, and the first of each.

use alloc::boxed::Box;

use super::block::BlockId;

/// Each power of two is split into `2^SPLIT_BITS` classes, so a class spans about 3%.
const SPLIT_BITS: u32 = 5;
const SPLITS: usize = 1 << SPLIT_BITS;
const LEVELS: usize = 64 - SPLIT_BITS as usize + 1;
pub(super) const CLASSES: usize = LEVELS * SPLITS;

/// The class of a size. Larger sizes never have a lower class.
#[inline]
pub(super) fn class_of(size: u64) -> usize {
    let shift = (size | SPLITS as u64).ilog2() - SPLIT_BITS;
    shift as usize * SPLITS + (size >> shift) as usize
}

pub(super) struct Bins {
    /// Bit `l` is set if `splits[l]` is not 0.
    levels: u64,
    splits: [u32; LEVELS],
    heads: Box<[Option<BlockId>; CLASSES]>,
}

impl Bins {
    pub fn new() -> Self {
        Self {
            levels: 0,
            splits: [0; LEVELS],
            heads: Box::new([None; CLASSES]),
        }
    }

    #[inline]
    pub fn head(&self, class: usize) -> Option<BlockId> {
        self.heads[class]
    }

    #[inline]
    pub fn set_head(&mut self, class: usize, head: Option<BlockId>) {
        self.heads[class] = head;
        let (level, bit) = (class / SPLITS, 1 << (class % SPLITS));
        if head.is_some() {
            self.splits[level] |= bit;
            self.levels |= 1 << level;
        } else {
            self.splits[level] &= !bit;
            self.levels &= !(u64::from(self.splits[level] == 0) << level);
        }
    }

    /// The lowest class above `class` that has a block.
    #[inline]
    pub fn above(&self, class: usize) -> Option<usize> {
        let level = class / SPLITS;
        let same_level = self.splits[level] & (!1 << (class % SPLITS));
        if same_level != 0 {
            return Some(level * SPLITS + same_level.trailing_zeros() as usize);
        }
        let higher = self.levels & (!1 << level);
        let level = (higher != 0).then(|| higher.trailing_zeros() as usize)?;
        Some(level * SPLITS + self.splits[level].trailing_zeros() as usize)
    }
}
