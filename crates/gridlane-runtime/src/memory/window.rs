//! Plans a gap inside one page: the cheapest run of blocks whose buffers can leave for holes
//! elsewhere, or slide to the run's start.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::ops::Range;

use super::block::{BlockId, End, State};
use super::heap::Heap;
use super::relocation::{Cursor, Destination, Purpose, Relocation, Task};
use super::{Pool, Slot};
use crate::sort::sort_by_number;

/// Blocks that the search for a cheaper window may visit, for each block in the pool.
const EFFORT: usize = 16;

/// A pool of more blocks than this is first searched only near its largest holes, so that a plan
/// takes about the same time however many buffers there are.
const SEARCH_ALL_UP_TO: usize = 4096;
/// That search starts from this many holes...
const NEARBY_HOLES: usize = 16;
/// ...and goes at most this many blocks to each side.
const NEARBY_BLOCKS: usize = 64;
/// What it finds is good enough if it moves at most this many times the bytes that it opens.
const NEARBY_COST: u64 = 8;

/// Free blocks by size, as a plan would leave them.
pub(super) struct Holes(BTreeSet<(u64, BlockId)>);

impl Holes {
    pub fn new(heap: &Heap, blocks: impl Iterator<Item = BlockId>) -> Self {
        let free = blocks.filter(|&id| heap[id].state == State::Free);
        // Collecting would sort first, with a copy of the sort that nothing else uses.
        let mut holes = BTreeSet::new();
        holes.extend(free.map(|id| (heap[id].size, id)));
        Self(holes)
    }

    /// Takes `size` bytes of the closest fit, and returns that hole as it was.
    pub fn fill(&mut self, size: u64) -> Option<(u64, BlockId)> {
        let (room, id) = *self.0.range((size, BlockId::MIN)..).next()?;
        self.resize(id, room, room - size);
        Some((room, id))
    }

    fn resize(&mut self, id: BlockId, from: u64, to: u64) {
        self.0.remove(&(from, id));
        if to > 0 {
            self.0.insert((to, id));
        }
    }
}

pub(super) struct Window {
    blocks: Vec<BlockId>,
    /// Buffers that leave, each with the hole that takes it. The others slide.
    evictions: Vec<(Slot, BlockId)>,
    /// Bytes that move.
    pub cost: u64,
}

/// A block in address order, with the sums of those before it.
struct Row {
    id: BlockId,
    size: u64,
    slot: Option<Slot>,
    used_before: u64,
}

/// Where a window could start, and the least that it could cost.
struct Start {
    least: u64,
    /// From the window's first row to the end of its page, or to a buffer that cannot move.
    rows: Range<usize>,
}

impl Pool {
    /// The cheapest window found that opens `size` bytes. There is one whenever the free bytes
    /// between two immovable ends add up to `size`.
    pub(super) fn plan_window(&self, size: u64) -> Option<Window> {
        let pages = || self.heap.pages().map(|(page, _)| self.heap.blocks_of(page));
        self.cheapest_window(size, pages(), pages().flatten())
    }

    /// A cheap window near one of the largest holes, if the pool is large and there is one.
    pub(super) fn plan_nearby_window(&self, size: u64) -> Option<Window> {
        let heap = &self.heap;
        if heap.block_count() <= SEARCH_ALL_UP_TO {
            return None;
        }
        let classes = core::iter::successors(heap.bins.above(0), |&class| heap.bins.above(class));
        let classes: Vec<_> = classes.collect();
        let holes = |each| {
            classes
                .iter()
                .rev()
                .flat_map(move |&class| heap.bin(class).take(each))
        };
        let around = |hole: BlockId| {
            let Range { start, end } = heap[hole].bytes();
            let first = core::iter::successors(Some(hole), move |&id| heap[id].below)
                .take_while(|&id| start - heap[id].offset <= NEARBY_COST * size)
                .take(NEARBY_BLOCKS)
                .last();
            core::iter::successors(first, move |&id| heap[id].above)
                .take_while(move |&id| heap[id].offset < end + NEARBY_COST * size)
                .take(2 * NEARBY_BLOCKS)
        };
        let stretches = holes(NEARBY_HOLES).take(NEARBY_HOLES).map(around);
        let targets = holes(NEARBY_BLOCKS).take(NEARBY_BLOCKS).chain(holes(1));
        self.cheapest_window(size, stretches, targets)
            .filter(|window| window.cost <= NEARBY_COST * size)
    }

    /// Searches `stretches` of blocks that lie side by side, with `targets` for evictions.
    fn cheapest_window(
        &self,
        size: u64,
        stretches: impl Iterator<Item = impl Iterator<Item = BlockId>>,
        targets: impl Iterator<Item = BlockId>,
    ) -> Option<Window> {
        let (rows, runs) = self.rows(stretches);
        let mut starts = Vec::new();
        let mut slide: Option<(u64, Range<usize>)> = None;
        for run in runs {
            shortest_windows(
                &rows,
                run.clone(),
                size,
                |_| true,
                |window, least| {
                    starts.push(Start {
                        least,
                        rows: window.start..run.end,
                    });
                },
            );
            shortest_windows(
                &rows,
                run,
                size,
                |row| row.slot.is_none(),
                |window, cost| {
                    if slide.as_ref().is_none_or(|(best, _)| cost < *best) {
                        slide = Some((cost, window));
                    }
                },
            );
        }
        let window = |span: Range<usize>, evictions, cost| Window {
            blocks: rows[span].iter().map(|row| row.id).collect(),
            evictions,
            cost,
        };
        let mut best = slide.map(|(cost, span)| window(span, Vec::new(), cost));
        starts.retain(|start| best.as_ref().is_none_or(|best| start.least < best.cost));
        sort_by_number(&mut starts, |start| start.least);
        let mut holes = Holes::new(&self.heap, targets);
        let mut effort = EFFORT * rows.len();
        for start in starts {
            let limit = best.as_ref().map_or(u64::MAX, |best| best.cost);
            if start.least >= limit || effort == 0 {
                break;
            }
            let candidates = &rows[start.rows.clone()];
            if let Some(found) = clear(candidates, size, limit, &mut holes, &mut effort) {
                let span = start.rows.start..start.rows.start + found.rows;
                best = Some(window(span, found.evictions, found.cost));
            }
        }
        best
    }

    /// Each block that is free or can move, and the runs of them that lie side by side.
    fn rows(
        &self,
        stretches: impl Iterator<Item = impl Iterator<Item = BlockId>>,
    ) -> (Vec<Row>, Vec<Range<usize>>) {
        let mut rows = Vec::new();
        let (mut runs, mut used_before) = (Vec::new(), 0);
        for stretch in stretches {
            let mut start = rows.len();
            for id in stretch {
                let slot = match self.heap[id].state {
                    State::Free => None,
                    State::Used(slot) if self.slots[slot].pins == 0 => Some(slot),
                    _ => {
                        runs.push(core::mem::replace(&mut start, rows.len())..rows.len());
                        continue;
                    }
                };
                let size = self.heap[id].size;
                rows.push(Row {
                    id,
                    size,
                    slot,
                    used_before,
                });
                used_before += slot.map_or(0, |_| size);
            }
            runs.push(start..rows.len());
        }
        (rows, runs)
    }

    pub(super) fn begin_window(&mut self, window: Window) -> Relocation {
        let Window {
            blocks,
            mut evictions,
            ..
        } = window;
        let mut tasks = self.claim_targets(&evictions);
        sort_by_number(&mut evictions, |(slot, _)| slot.index() as u64);
        for &id in &blocks {
            match self.heap[id].state {
                State::Used(slot) if evictions.binary_search_by_key(&slot, |e| e.0).is_ok() => {}
                State::Used(slot) => tasks.push(Task::Move(slot, Destination::Cursor)),
                _ => self.heap.claim(id),
            }
        }
        self.begin(Purpose::Compact, tasks, Some(Cursor::At(blocks[0])))
    }

    /// Claims room for each buffer in its hole.
    pub(super) fn claim_targets(&mut self, evictions: &[(Slot, BlockId)]) -> Vec<Task> {
        let claim = |&(slot, hole)| {
            // From the high end, so that what is left of the hole keeps its id.
            let target = self
                .heap
                .cut(hole, self.size_of(slot), End::High, State::Target);
            Task::Move(slot, Destination::Target(target))
        };
        evictions.iter().map(claim).collect()
    }
}

/// Calls `found` with the shortest window from each row that `counts`, in which such rows add up
/// to `size`, and with the bytes of the buffers in it.
fn shortest_windows(
    rows: &[Row],
    run: Range<usize>,
    size: u64,
    counts: impl Fn(&Row) -> bool,
    mut found: impl FnMut(Range<usize>, u64),
) {
    let (mut end, mut sum) = (run.start, 0);
    for start in run.clone().filter(|&start| counts(&rows[start])) {
        while sum < size {
            if end == run.end {
                return;
            }
            sum += if counts(&rows[end]) {
                rows[end].size
            } else {
                0
            };
            end += 1;
        }
        let last = &rows[end - 1];
        let used = last.used_before + last.slot.map_or(0, |_| last.size);
        found(start..end, used - rows[start].used_before);
        sum -= rows[start].size;
    }
}

struct Cleared {
    rows: usize,
    evictions: Vec<(Slot, BlockId)>,
    cost: u64,
}

/// Grows a window over `rows` until it yields `size` bytes, for a cost under `limit`. Leaves
/// `holes` as they were.
fn clear(
    rows: &[Row],
    size: u64,
    limit: u64,
    holes: &mut Holes,
    effort: &mut usize,
) -> Option<Cleared> {
    let mut evictions: Vec<(Slot, BlockId, u64)> = Vec::new();
    let mut undo = Vec::new();
    let (mut gained, mut cost, mut taken) = (0, 0, 0);
    for row in rows {
        if gained >= size || cost >= limit || *effort == 0 {
            break;
        }
        *effort -= 1;
        taken += 1;
        if let Some(slot) = row.slot {
            cost += row.size;
            if let Some((room, hole)) = holes.fill(row.size) {
                undo.push((hole, room, room - row.size));
                evictions.push((slot, hole, row.size));
                gained += row.size;
            }
            continue;
        }
        // The window swallows a hole. Buffers that were to go there slide with the rest.
        let mut room = row.size;
        if !holes.0.contains(&(room, row.id)) {
            *effort = effort.saturating_sub(evictions.len() / 16);
            room -= evictions
                .extract_if(.., |e| e.1 == row.id)
                .map(|e| e.2)
                .sum::<u64>();
        }
        holes.resize(row.id, room, 0);
        undo.push((row.id, room, 0));
        gained += room;
    }
    for (hole, before, after) in undo.into_iter().rev() {
        holes.resize(hole, after, before);
    }
    // A first buffer that stays has nowhere to slide to; the window that starts after it is better.
    let opens = rows[0]
        .slot
        .is_none_or(|first| evictions.first().is_some_and(|e| e.0 == first));
    (opens && gained >= size && cost < limit).then(|| Cleared {
        rows: taken,
        evictions: evictions
            .into_iter()
            .map(|(slot, hole, _)| (slot, hole))
            .collect(),
        cost,
    })
}
