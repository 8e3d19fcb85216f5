//! Pages cut into blocks: splitting, merging and the search for a free one, each in constant time.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::{Index, IndexMut, Range};

use super::bins::{Bins, class_of};
use super::block::{Block, BlockId, End, PageEntry, PageId, State};
use super::busy::{Busy, Progress};
use super::{Location, Page, Use, Uses};

pub(super) struct Heap {
    blocks: Vec<Block>,
    /// Beside `blocks`, so that a block stays small.
    busy: Vec<Busy>,
    /// A bit for each block that is in the bins. In a large pool these stay in the cache when the
    /// blocks do not, and a free need not load neighbours that are in use.
    binned: Vec<u64>,
    spare_blocks: Vec<BlockId>,
    pages: Vec<Option<PageEntry>>,
    spare_pages: Vec<PageId>,
    /// Every empty page, and some that were empty once.
    emptied: Vec<PageId>,
    /// Every claimed block, and some that were claimed once.
    claims: Vec<BlockId>,
    pub bins: Bins,
    pub progress: Progress,
}

impl Index<BlockId> for Heap {
    type Output = Block;
    #[inline]
    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.index()]
    }
}

impl IndexMut<BlockId> for Heap {
    #[inline]
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id.index()]
    }
}

impl Heap {
    pub fn new() -> Self {
        Self {
            blocks: vec![Block::SPARE],
            busy: vec![Busy::default()],
            binned: vec![0],
            spare_blocks: Vec::new(),
            pages: Vec::new(),
            spare_pages: Vec::new(),
            emptied: Vec::new(),
            claims: Vec::new(),
            bins: Bins::new(),
            progress: Progress::default(),
        }
    }

    pub fn page(&self, id: PageId) -> &PageEntry {
        self.pages[id.0 as usize]
            .as_ref()
            .expect("a block outlived its page")
    }

    pub fn pages(&self) -> impl Iterator<Item = (PageId, &PageEntry)> {
        (0..)
            .zip(&self.pages)
            .filter_map(|(id, entry)| Some((PageId(id), entry.as_ref()?)))
    }

    /// A page's blocks, from its start.
    pub fn blocks_of(&self, page: PageId) -> impl Iterator<Item = BlockId> {
        core::iter::successors(Some(self.page(page).first), |&id| self[id].above)
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len() - 1 - self.spare_blocks.len()
    }

    #[inline]
    pub fn location(&self, id: BlockId) -> Location {
        Location::new(self.page(self[id].page).page, self[id].offset)
    }

    /// Adds a page, and returns its one free block.
    pub fn add_page(&mut self, page: Page, size: u64) -> BlockId {
        let id = self.spare_pages.pop().unwrap_or_else(|| {
            self.pages.push(None);
            PageId(self.pages.len() as u32 - 1)
        });
        let first = self.new_block(Block {
            size,
            page: id,
            state: State::Free,
            ..Block::SPARE
        });
        self.pages[id.0 as usize] = Some(PageEntry {
            page,
            size,
            first,
            listed: false,
        });
        self.link(first);
        first
    }

    /// Forgets a page and its blocks.
    pub fn remove_page(&mut self, id: PageId) -> PageEntry {
        let entry = self.pages[id.0 as usize]
            .take()
            .expect("a page was removed twice");
        let mut next = Some(entry.first);
        while let Some(block) = next {
            next = self[block].above;
            if self[block].state == State::Free {
                self.unlink(block);
            }
            self.drop_block(block);
        }
        if entry.listed {
            self.emptied.retain(|&page| page != id);
        }
        self.spare_pages.push(id);
        entry
    }

    pub fn may_have_empty_pages(&self) -> bool {
        !self.emptied.is_empty()
    }

    /// Removes the pages that hold no buffer and that no work uses.
    pub fn remove_idle_pages(&mut self) -> Vec<PageEntry> {
        let mut removed = Vec::new();
        for id in core::mem::take(&mut self.emptied) {
            let first = self.page(id).first;
            let empty = self[first].state == State::Free && self[first].above.is_none();
            if empty && !self.pending_uses(first).is_empty() {
                self.emptied.push(id);
                continue;
            }
            if let Some(entry) = &mut self.pages[id.0 as usize] {
                entry.listed = false;
            }
            if empty {
                removed.push(self.remove_page(id));
            }
        }
        removed
    }

    /// A free block for `size` bytes: the first that fits among `tries` of its own class, or else
    /// among as many from the classes above. With a `stream`, only bytes that it can use at once.
    #[inline]
    pub fn find(&self, size: u64, stream: Option<u32>, tries: usize) -> Option<(BlockId, End)> {
        // Plain TLSF skips the request's own class, where a freed buffer of the same size lies.
        let mut class = class_of(size);
        let mut found = (self.bin(class).take(tries))
            .filter(|&id| self[id].size >= size)
            .find_map(|id| Some((id, self.usable_end(id, size, stream)?)));
        let mut left = tries;
        while found.is_none() && left > 0 {
            class = self.bins.above(class)?;
            found = self.bin(class).take(left).find_map(|id| {
                left -= 1;
                Some((id, self.usable_end(id, size, stream)?))
            });
        }
        found
    }

    #[inline]
    pub fn bin(&self, class: usize) -> impl Iterator<Item = BlockId> {
        core::iter::successors(self.bins.head(class), |&id| self[id].next)
    }

    #[inline]
    fn usable_end(&self, id: BlockId, size: u64, stream: Option<u32>) -> Option<End> {
        let (Some(stream), true) = (stream, self[id].busy) else {
            return Some(End::Low);
        };
        let Range { start, end } = self[id].bytes();
        [
            (End::Low, start..start + size),
            (End::High, end - size..end),
        ]
        .into_iter()
        .find(|(_, bytes)| !self.busy[id.index()].delays(stream, bytes.clone(), &self.progress))
        .map(|(end, _)| end)
    }

    /// Cuts `size` bytes from one end of a free block or a gap. The lower part keeps the id.
    #[inline]
    pub fn cut(&mut self, id: BlockId, size: u64, end: End, state: State) -> BlockId {
        let whole = self[id];
        let free = whole.state == State::Free;
        if free {
            self.unlink(id);
        }
        let mut piece = id;
        if whole.size > size {
            let lower = if end == End::Low {
                size
            } else {
                whole.size - size
            };
            let upper = self.split(id, lower);
            let rest = if end == End::Low {
                upper
            } else {
                core::mem::replace(&mut piece, upper)
            };
            if free {
                self.link(rest);
            } else {
                self.claims.push(rest);
            }
        }
        self[piece].state = state;
        if !matches!(state, State::Used(_)) {
            self.claims.push(piece);
        }
        piece
    }

    #[inline]
    fn split(&mut self, id: BlockId, lower: u64) -> BlockId {
        let whole = self[id];
        let upper = self.new_block(Block {
            offset: whole.offset + lower,
            size: whole.size - lower,
            below: Some(id),
            busy: false,
            ..whole
        });
        if let Some(above) = whole.above {
            self[above].below = Some(upper);
        }
        self[id].size = lower;
        self[id].above = Some(upper);
        if whole.busy {
            let busy = self.take_busy(id);
            for part in [id, upper] {
                self.set_busy(part, busy.within(self[part].bytes(), &self.progress));
            }
        }
        upper
    }

    /// The uses that a block's bytes still wait for.
    pub fn pending_uses(&self, id: BlockId) -> Uses {
        self.busy[id.index()].uses(&self.progress)
    }

    /// The same, for a buffer that takes them over.
    #[inline]
    pub fn take_uses(&mut self, id: BlockId) -> Uses {
        if self[id].busy {
            self.take_busy(id).uses(&self.progress)
        } else {
            Uses::new()
        }
    }

    /// Frees a block that is not in the bins, and that work up to `pending` may still touch.
    #[inline]
    pub fn release(&mut self, id: BlockId, pending: &[Use]) {
        if !pending.is_empty() {
            let mut busy = self.take_busy(id);
            for &until in pending {
                busy.add(until, self[id].bytes(), &self.progress);
            }
            self.set_busy(id, busy);
        }
        let id = self.merge_as(id, State::Free);
        self.link(id);
        let Block {
            below, above, page, ..
        } = self[id];
        if below.is_none()
            && above.is_none()
            && let Some(entry) = &mut self.pages[page.0 as usize]
            && !core::mem::replace(&mut entry.listed, true)
        {
            self.emptied.push(page);
        }
    }

    /// Makes a free block, or one that its buffer has left, part of a gap.
    pub fn claim(&mut self, id: BlockId) {
        if self[id].state == State::Free {
            self.unlink(id);
        }
        let id = self.merge_as(id, State::Gap);
        self.claims.push(id);
    }

    pub fn has_claims(&self) -> bool {
        !self.claims.is_empty()
    }

    /// Frees every gap and every unused target.
    pub fn release_claims(&mut self) {
        while let Some(id) = self.claims.pop() {
            if matches!(self[id].state, State::Gap | State::Target) {
                self.release(id, &[]);
            }
        }
    }

    #[inline]
    fn merge_as(&mut self, mut id: BlockId, state: State) -> BlockId {
        let Block { below, above, .. } = self[id];
        self[id].state = state;
        if let Some(above) = above.filter(|&above| self.is(above, state)) {
            if state == State::Free {
                self.unlink(above);
            }
            self.join(id, above);
        }
        if let Some(below) = below.filter(|&below| self.is(below, state)) {
            if state == State::Free {
                self.unlink(below);
            }
            self.join(below, id);
            id = below;
        }
        id
    }

    #[inline]
    pub fn is(&self, id: BlockId, state: State) -> bool {
        match state {
            State::Free => (self.binned[id.index() / 64] >> (id.index() % 64)) & 1 == 1,
            _ => self[id].state == state,
        }
    }

    #[inline]
    fn join(&mut self, lower: BlockId, upper: BlockId) {
        let Block {
            size, above, busy, ..
        } = self[upper];
        self[lower].size += size;
        self[lower].above = above;
        if let Some(above) = above {
            self[above].below = Some(lower);
        }
        if busy {
            let (mut both, other) = (self.take_busy(lower), self.take_busy(upper));
            both.absorb(other, &self.progress);
            self.set_busy(lower, both);
        }
        self.drop_block(upper);
    }

    fn take_busy(&mut self, id: BlockId) -> Busy {
        self[id].busy = false;
        core::mem::take(&mut self.busy[id.index()])
    }

    fn set_busy(&mut self, id: BlockId, busy: Busy) {
        self[id].busy = !busy.is_empty();
        self.busy[id.index()] = busy;
    }

    #[inline]
    fn link(&mut self, id: BlockId) {
        self.binned[id.index() / 64] |= 1 << (id.index() % 64);
        let class = class_of(self[id].size);
        let next = self.bins.head(class);
        self[id].prev = None;
        self[id].next = next;
        if let Some(next) = next {
            self[next].prev = Some(id);
        }
        self.bins.set_head(class, Some(id));
    }

    #[inline]
    fn unlink(&mut self, id: BlockId) {
        self.binned[id.index() / 64] &= !(1 << (id.index() % 64));
        let Block {
            prev, next, size, ..
        } = self[id];
        match prev {
            Some(prev) => self[prev].next = next,
            None => self.bins.set_head(class_of(size), next),
        }
        if let Some(next) = next {
            self[next].prev = prev;
        }
    }

    #[inline]
    fn new_block(&mut self, block: Block) -> BlockId {
        if let Some(id) = self.spare_blocks.pop() {
            self[id] = block;
            return id;
        }
        let id = u32::try_from(self.blocks.len()).ok().and_then(BlockId::new);
        self.binned.resize(self.blocks.len() / 64 + 1, 0);
        self.blocks.push(block);
        self.busy.push(Busy::default());
        id.expect("the limit on buffers bounds the blocks")
    }

    #[inline]
    fn drop_block(&mut self, id: BlockId) {
        if self[id].busy {
            self.take_busy(id);
        }
        self[id].state = State::Spare;
        self.spare_blocks.push(id);
    }
}
