//! Moves buffers in rounds of plan, copy and commit.
//!
//! A [`Relocation`] is a list of tasks whose buffers are marked as moving and whose room is
//! claimed. The pool cuts it into rounds in which no target overlaps a source, so until a round is
//! committed every buffer is whole at its old home, and after that at its new one. A buffer that
//! cannot be copied straight to its target goes to the host in one round and back in a later one.
//! Wherever a relocation stops, then, nothing is lost: at worst some buffers are on the host, and
//! come back when they are used.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::block::{BlockId, End, PageId, State};
use super::slots::Home;
use super::{
    CopyQueue, Location, MemoryError, Page, Place, Pool, Slot, Storage, StorageError, Strategy,
    Transfer, WithinPage,
};

/// A round takes no more buffers once this many bytes go to or from the host. It bounds the
/// staging memory of a slide, and what a driver must stage for one batch.
const HOST_BYTES_A_ROUND: u64 = 64 << 20;

/// Where a buffer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Destination {
    /// A block claimed for it.
    Target(BlockId),
    /// The start of the gap at the cursor, which then stands after the buffer.
    Cursor,
    Host,
}

#[derive(Debug)]
pub(super) enum Task {
    Move(Slot, Destination),
    /// Allocates a page and puts the cursor at its start.
    Allocate(u64),
    /// Releases pages that the moves before it have emptied.
    Release(Vec<PageId>),
}

/// What a relocation's moves count as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Compact,
    Spill,
    Restore,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cursor {
    At(BlockId),
    After(BlockId),
}

/// Must end in [`Pool::finish`].
#[must_use]
pub(super) struct Relocation {
    tasks: VecDeque<Task>,
    cursor: Option<Cursor>,
    purpose: Purpose,
    counted: bool,
    /// Whether queued work may touch a source or a target.
    pub needs_wait: bool,
}

/// What the manager does next for a relocation.
pub(super) enum Action {
    Copy(Planned),
    Allocate(u64),
    Release(Vec<Page>),
    Finish,
}

struct Move {
    slot: Slot,
    destination: Destination,
    from: Place,
    /// `None` until host memory is allocated.
    to: Option<Place>,
    bytes: u64,
}

/// One round. Targets are claimed and nothing has moved.
#[must_use]
pub(super) struct Planned(Vec<Move>);

/// Every byte of a round is at its target. Only [`Planned::copy`] makes one.
#[must_use]
pub(super) struct Landed(Vec<Move>);

/// A round that failed. Every buffer is whole at its source.
#[must_use]
pub(super) struct Abandoned {
    moves: Vec<Move>,
    error: MemoryError,
    /// Whether a copy may still be running.
    in_flight: bool,
}

impl Planned {
    /// Copies the round as one batch, and waits for it.
    ///
    /// # Safety
    /// `storage` and `queue` are those of the pool's device, and if the relocation needs a wait,
    /// `wait_for_device` has succeeded since it began.
    pub unsafe fn copy(
        self,
        storage: &dyn Storage,
        queue: &mut dyn CopyQueue,
    ) -> Result<Landed, Abandoned> {
        let mut moves = self.0;
        let mut transfers = Vec::with_capacity(moves.len());
        for index in 0..moves.len() {
            let Move {
                from, to, bytes, ..
            } = moves[index];
            let to = match to.map_or_else(|| storage.allocate_host(bytes).map(Place::Host), Ok) {
                Ok(to) => *moves[index].to.insert(to),
                Err(error) => {
                    let error = match error {
                        StorageError::OutOfMemory => {
                            MemoryError::OutOfHostMemory { requested: bytes }
                        }
                        error => MemoryError::Device(error),
                    };
                    return Err(Abandoned {
                        moves,
                        error,
                        in_flight: false,
                    });
                }
            };
            transfers.push(Transfer::new(from, to, bytes));
        }
        // SAFETY: the sources are marked as moving and the targets are claimed, so no new work
        // gets their locations, and the caller has waited for older work. The pool keeps both
        // until it hears that a wait has covered these copies.
        let issued = transfers
            .into_iter()
            .try_for_each(|transfer| unsafe { queue.copy(transfer) });
        let landed = match queue.within_page() {
            WithinPage::Overlapping => Ok(()),
            _ => queue.wait_for_batch(),
        };
        let in_flight = landed.is_err();
        match issued.and(landed) {
            Ok(()) => Ok(Landed(moves)),
            Err(error) => Err(Abandoned {
                moves,
                error: MemoryError::Device(error),
                in_flight,
            }),
        }
    }
}

impl Pool {
    /// Marks the buffers that `tasks` move. The planner has claimed their room.
    pub(super) fn begin(
        &mut self,
        purpose: Purpose,
        tasks: Vec<Task>,
        cursor: Option<Cursor>,
    ) -> Relocation {
        let mut needs_wait = false;
        for task in &tasks {
            needs_wait |= match *task {
                Task::Move(slot, destination) => {
                    if !core::mem::replace(&mut self.slots[slot].moving, true) {
                        self.moving.push(slot);
                    }
                    match (self.slots.home(slot), destination) {
                        (Home::Host, Destination::Target(block)) => {
                            !self.heap.pending_uses(block).is_empty()
                        }
                        _ => true,
                    }
                }
                Task::Allocate(_) => false,
                Task::Release(_) => true,
            };
        }
        Relocation {
            tasks: tasks.into(),
            cursor,
            purpose,
            counted: false,
            needs_wait,
        }
    }

    pub(super) fn next_action(&mut self, work: &mut Relocation, within: WithinPage) -> Action {
        if let Some(Task::Move(..)) = work.tasks.front() {
            self.copies_in_flight = true;
            let mut moves = self.direct_round(work, within);
            work.tasks.drain(..moves.len());
            if moves.is_empty() {
                moves = self.staging_round(work, within);
            }
            return Action::Copy(Planned(moves));
        }
        match work.tasks.pop_front() {
            Some(Task::Allocate(bytes)) => Action::Allocate(bytes),
            Some(Task::Release(pages)) => {
                let removed = pages
                    .into_iter()
                    .map(|page| self.heap.remove_page(page))
                    .collect();
                Action::Release(self.write_off(removed))
            }
            _ => Action::Finish,
        }
    }

    /// The leading moves that can go straight to their destinations together.
    fn direct_round(&self, work: &Relocation, within: WithinPage) -> Vec<Move> {
        let (mut moves, mut by_host, mut filled) = (Vec::new(), 0, 0);
        for task in &work.tasks {
            let &Task::Move(slot, destination) = task else {
                break;
            };
            let size = self.size_of(slot);
            let (to, overlaps) = match destination {
                Destination::Host => (None, false),
                Destination::Target(block) => (Some(self.heap.location(block)), false),
                Destination::Cursor => {
                    let Some(gap) = self.gap_at(work.cursor) else {
                        break;
                    };
                    let Location { page, offset } = self.heap.location(gap);
                    let to = Location::new(page, offset + filled);
                    filled += size;
                    (Some(to), filled > self.heap[gap].size)
                }
            };
            // The gap is only known once the buffers that leave it have been committed.
            let after_evictions = destination == Destination::Cursor
                && moves
                    .last()
                    .is_some_and(|last: &Move| last.destination != destination);
            let step = self.plan_move(slot, destination, to);
            let refused = match (step.from, to) {
                (Place::Device(from), Some(to)) if from.page == to.page => match within {
                    WithinPage::Refused => true,
                    WithinPage::Disjoint => overlaps,
                    // A copy that destroys a source cannot be undone, so it is a round of its own.
                    WithinPage::Overlapping => overlaps && !moves.is_empty(),
                },
                _ => overlaps,
            };
            if refused || after_evictions {
                break;
            }
            if to.is_none() || matches!(step.from, Place::Host(_)) {
                by_host += size;
            }
            moves.push(step);
            if overlaps || by_host >= HOST_BYTES_A_ROUND {
                break;
            }
        }
        moves
    }

    /// Sends the first buffer to the host, and with it those that will need the same.
    fn staging_round(&self, work: &Relocation, within: WithinPage) -> Vec<Move> {
        let (mut moves, mut by_host) = (Vec::new(), 0);
        for task in &work.tasks {
            let &Task::Move(slot, destination) = task else {
                break;
            };
            let Home::Device(source) = self.slots.home(slot) else {
                break;
            };
            let target = match destination {
                Destination::Target(block) => Some(block),
                Destination::Cursor => self.gap_at(work.cursor),
                Destination::Host => None,
            };
            let needs_host = within == WithinPage::Refused
                && target.is_some_and(|target| self.heap[target].page == self.heap[source].page);
            if !moves.is_empty() && (!needs_host || by_host >= HOST_BYTES_A_ROUND) {
                break;
            }
            by_host += self.heap[source].size;
            moves.push(self.plan_move(slot, Destination::Host, None));
        }
        moves
    }

    fn plan_move(&self, slot: Slot, destination: Destination, to: Option<Location>) -> Move {
        let entry = &self.slots[slot];
        let from = match self.slots.home(slot) {
            Home::Device(block) => Place::Device(self.heap.location(block)),
            _ => Place::Host(self.on_host[&slot]),
        };
        let bytes = match self.config.strategy {
            Strategy::Pooled => self.padded(entry.bytes),
            Strategy::Dedicated => entry.bytes.max(1),
        };
        Move {
            slot,
            destination,
            from,
            to: to.map(Place::Device),
            bytes,
        }
    }

    fn gap_at(&self, cursor: Option<Cursor>) -> Option<BlockId> {
        let block = match cursor? {
            Cursor::At(block) => block,
            Cursor::After(block) => self.heap[block].above?,
        };
        (self.heap[block].state == State::Gap).then_some(block)
    }

    /// Cannot fail: each move rewrites one slot.
    pub(super) fn commit(&mut self, work: &mut Relocation, landed: Landed) {
        self.copies_in_flight = false;
        for Move {
            slot,
            destination,
            to,
            ..
        } in landed.0
        {
            let (bytes, size) = (self.slots[slot].bytes, self.size_of(slot));
            match self.slots.home(slot) {
                Home::Device(source) => {
                    self.resident -= size;
                    self.heap.claim(source);
                }
                _ => self.leave_host(slot),
            }
            let block = match destination {
                Destination::Target(block) => block,
                Destination::Cursor => {
                    let gap = self
                        .gap_at(work.cursor)
                        .expect("the round was planned on this gap");
                    let block = self.heap.cut(gap, size, End::Low, State::Used(slot));
                    work.cursor = Some(Cursor::After(block));
                    block
                }
                Destination::Host => {
                    let Some(Place::Host(page)) = to else {
                        unreachable!("`copy` allocates it")
                    };
                    self.slots.set_home(slot, Home::Host);
                    self.on_host.insert(slot, page);
                    self.usage.spilled_bytes += bytes;
                    self.usage.spilled_buffers += 1;
                    if work.purpose == Purpose::Spill {
                        add(&mut self.usage.total_spilled_bytes, bytes);
                    }
                    continue;
                }
            };
            self.heap[block].state = State::Used(slot);
            // The wait before the copy covered them.
            self.heap.take_uses(block);
            self.slots.set_home(slot, Home::Device(block));
            self.resident += size;
            if work.purpose == Purpose::Restore {
                add(&mut self.usage.total_restored_bytes, bytes);
            } else {
                add(&mut self.usage.moved_bytes, bytes);
                self.usage.relocations += u64::from(!core::mem::replace(&mut work.counted, true));
            }
        }
    }

    pub(super) fn abandon(&mut self, abandoned: Abandoned) -> MemoryError {
        self.copies_in_flight = abandoned.in_flight;
        for step in abandoned.moves {
            if let Some(Place::Host(page)) = step.to {
                self.host_garbage.push(page);
            }
        }
        abandoned.error
    }

    /// Takes in the page of an [`Action::Allocate`].
    pub(super) fn adopt(&mut self, work: &mut Relocation, page: Page, bytes: u64) {
        let block = self.add_page(page, bytes);
        self.heap.claim(block);
        work.cursor = Some(Cursor::At(block));
    }

    /// Ends a relocation, whole or not. Returns the buffers that it leaves on the host.
    pub(super) fn finish(&mut self) -> Vec<Slot> {
        for &slot in &self.moving {
            self.slots[slot].moving = false;
        }
        while let Some((slot, pending)) = self.freed_while_moving.pop() {
            self.vacate(slot, &pending);
        }
        if !self.copies_in_flight {
            self.heap.release_claims();
        }
        let mut left = core::mem::take(&mut self.moving);
        left.retain(|&slot| self.slots.home(slot) == Home::Host);
        left
    }

    /// Whether an earlier relocation left something that only a wait for the device can settle.
    pub(super) fn is_unsettled(&self) -> bool {
        self.copies_in_flight || self.heap.has_claims() || !self.moving.is_empty()
    }

    /// Called once such a wait has succeeded.
    pub(super) fn settle(&mut self) {
        self.copies_in_flight = false;
        self.finish();
    }
}

fn add(total: &mut u64, bytes: u64) {
    *total = total.saturating_add(bytes);
}
