//! Plans new pages for old: the buffers of some pages go to holes in the others, or into pages of
//! other sizes. This gathers free bytes that are stranded in many pages, and it is what a cleanup
//! does.

use alloc::vec::Vec;

use super::block::{BlockId, PageId, State};
use super::relocation::{Destination, Purpose, Relocation, Task};
use super::window::Holes;
use super::{Pool, Slot, Strategy};
use crate::sort::sort_by_number;

/// A cleanup leaves a page alone if less than one part in this many is free.
const TIGHT: u64 = 64;

/// A page with nothing pinned in it.
#[derive(Clone, Copy)]
struct Candidate {
    id: PageId,
    size: u64,
    used: u64,
}

struct NewPage {
    size: u64,
    slots: Vec<Slot>,
    /// Whether the request gets the rest of it.
    for_request: bool,
}

pub(super) struct Rebuild {
    old: Vec<PageId>,
    evictions: Vec<(Slot, BlockId)>,
    new: Vec<NewPage>,
    /// Bytes reserved once the old pages are gone, without the new ones.
    kept: u64,
    /// Bytes that move.
    pub cost: u64,
}

impl Rebuild {
    fn new_bytes(&self) -> u64 {
        self.new.iter().map(|page| page.size).sum()
    }
}

impl Pool {
    /// The cheapest rebuild found that opens `size` bytes within `ceiling`, for a cost under
    /// `limit`. The last that it tries is of every page that has nothing pinned.
    pub(super) fn plan_rebuild(&self, size: u64, ceiling: u64, limit: u64) -> Option<Rebuild> {
        let mut pages = self.candidates();
        let mut best: Option<Rebuild> = None;
        // Emptiest first is best for a large request; for a small one, a few small pages may do.
        let by_share = |page: &Candidate| (u128::from(page.used) << 32) / u128::from(page.size);
        let by_use = |page: &Candidate| u128::from(page.used);
        for order in [by_share, by_use] as [fn(&Candidate) -> u128; 2] {
            sort_by_number(&mut pages, order);
            let limit = best.as_ref().map_or(limit, |best| best.cost);
            best = self.shortest_prefix(&pages, size, ceiling, limit).or(best);
        }
        best
    }

    fn shortest_prefix(
        &self,
        pages: &[Candidate],
        size: u64,
        ceiling: u64,
        limit: u64,
    ) -> Option<Rebuild> {
        let (mut kept, mut cost, mut next_try) = (self.usage.reserved_bytes, 0, 0);
        for (last, page) in pages.iter().enumerate() {
            kept -= page.size;
            cost += page.used;
            if cost >= limit {
                return None;
            }
            if kept + size > ceiling || (last < next_try && last + 1 < pages.len()) {
                continue;
            }
            // A try costs a pass over the pool, so tries thin out as the prefix grows.
            next_try = last + 1 + last / 8;
            let plan = self.repack(&pages[..=last], Some(size));
            if plan.kept + plan.new_bytes() <= ceiling {
                return Some(plan);
            }
        }
        None
    }

    /// A rebuild of the pages that are not tightly packed, if that gives anything back.
    pub(super) fn plan_cleanup(&mut self) -> Option<Rebuild> {
        self.flush_backlog();
        let mut pages = self.candidates();
        pages.retain(|page| page.size - page.used > page.size / TIGHT);
        let reserved = |plan: &Rebuild| plan.kept + plan.new_bytes();
        let all = self.repack(&pages, None);
        // Pages with less than a granule free may only add to the cost.
        pages
            .retain(|page| page.used == 0 || page.size - page.used >= self.limits.page_granularity);
        let fewer = self.repack(&pages, None);
        let plan = if reserved(&all) < reserved(&fewer) {
            all
        } else {
            fewer
        };
        (reserved(&plan) < self.usage.reserved_bytes).then_some(plan)
    }

    fn candidates(&self) -> Vec<Candidate> {
        let candidate = |id, size| {
            let mut used = 0;
            for block in self.heap.blocks_of(id) {
                match self.heap[block].state {
                    State::Free => {}
                    State::Used(slot) if self.slots[slot].pins == 0 => {
                        used += self.heap[block].size
                    }
                    _ => return None,
                }
            }
            (used == 0 || self.config.strategy == Strategy::Pooled).then_some(Candidate {
                id,
                size,
                used,
            })
        };
        self.heap
            .pages()
            .filter_map(|(id, page)| candidate(id, page.size))
            .collect()
    }

    /// Finds new homes for the buffers of `pages`, and for a request of the given size.
    fn repack(&self, pages: &[Candidate], request: Option<u64>) -> Rebuild {
        let mut old: Vec<_> = pages.iter().map(|page| page.id).collect();
        sort_by_number(&mut old, |page| page.0);
        let mut buffers: Vec<(u64, Option<Slot>)> = Vec::new();
        for block in old.iter().flat_map(|&page| self.heap.blocks_of(page)) {
            if let State::Used(slot) = self.heap[block].state {
                buffers.push((self.heap[block].size, Some(slot)));
            }
        }
        buffers.extend(request.map(|size| (size, None)));
        sort_by_number(&mut buffers, |&(size, _)| !size);

        let others = self
            .heap
            .pages()
            .map(|(id, _)| id)
            .filter(|id| old.binary_search(id).is_err());
        let mut holes = Holes::new(
            &self.heap,
            others.flat_map(|page| self.heap.blocks_of(page)),
        );
        let mut evictions = Vec::new();
        let mut left = Vec::new();
        for (size, slot) in buffers {
            match slot.and_then(|slot| Some((slot, holes.fill(size)?.1))) {
                Some(eviction) => evictions.push(eviction),
                None => left.push((size, slot)),
            }
        }
        Rebuild {
            old,
            evictions,
            new: self.pack(&left),
            kept: self.usage.reserved_bytes - pages.iter().map(|page| page.size).sum::<u64>(),
            cost: pages.iter().map(|page| page.used).sum(),
        }
    }

    /// Packs buffers, given largest first, into pages that are no larger than they must be.
    fn pack(&self, buffers: &[(u64, Option<Slot>)]) -> Vec<NewPage> {
        let mut pages: Vec<NewPage> = Vec::new();
        let mut by_room = alloc::collections::BTreeSet::<(u64, u64)>::new();
        for &(size, slot) in buffers {
            let (room, index) = by_room
                .range((size, 0)..)
                .next()
                .copied()
                .unwrap_or_else(|| {
                    pages.push(NewPage {
                        size: 0,
                        slots: Vec::new(),
                        for_request: false,
                    });
                    (self.limits.max_page, pages.len() as u64 - 1)
                });
            by_room.remove(&(room, index));
            by_room.insert((room - size, index));
            let page = &mut pages[index as usize];
            page.size += size;
            page.slots.extend(slot);
            page.for_request |= slot.is_none();
        }
        for page in &mut pages {
            page.size = page.size.next_multiple_of(self.limits.page_granularity);
            // Old buffers tend to outlive young ones, so the gaps will open side by side.
            sort_by_number(&mut page.slots, |&slot| self.slots[slot].last_used);
        }
        pages
    }

    /// Starts a rebuild. The request's page also gets up to `spare` of what `ceiling` leaves.
    pub(super) fn begin_rebuild(&mut self, plan: Rebuild, ceiling: u64, spare: u64) -> Relocation {
        let mut new_bytes = plan.new_bytes();
        let Rebuild {
            old,
            evictions,
            mut new,
            kept,
            ..
        } = plan;
        if let Some(page) = new.iter_mut().find(|page| page.for_request) {
            let extra = ceiling
                .saturating_sub(kept + new_bytes)
                .min(spare)
                .min(self.limits.max_page - page.size);
            let extra = extra - extra % self.limits.page_granularity;
            page.size += extra;
            new_bytes += extra;
        }
        // A page for the request alone is left to the ladder, which then finds room to grow.
        new.retain(|page| !page.slots.is_empty());

        let mut tasks = self.claim_targets(&evictions);
        let blocks: Vec<_> = old
            .iter()
            .flat_map(|&page| self.heap.blocks_of(page))
            .collect();
        for block in blocks {
            if self.heap[block].state == State::Free {
                self.heap.claim(block);
            }
        }
        let mut release = Some(Task::Release(old));
        if self.usage.reserved_bytes + new_bytes > ceiling {
            // Old and new pages do not fit side by side, so the buffers wait on the host.
            let slots = new.iter().flat_map(|page| &page.slots);
            tasks.extend(slots.map(|&slot| Task::Move(slot, Destination::Host)));
            tasks.extend(release.take());
        }
        for page in new {
            tasks.push(Task::Allocate(page.size));
            tasks.extend(
                page.slots
                    .into_iter()
                    .map(|slot| Task::Move(slot, Destination::Cursor)),
            );
        }
        tasks.extend(release);
        self.begin(Purpose::Compact, tasks, None)
    }
}
