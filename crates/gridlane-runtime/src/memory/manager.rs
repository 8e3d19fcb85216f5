//! Carries out the pool's slow steps, outside the server's lock.
//!
//! One thread at a time holds the *turn*, and only that thread adds pages, removes them or moves
//! buffers. It takes the server's lock for the arithmetic between steps, never across a call to
//! the device, so other threads go on allocating, freeing and launching on buffers that are not
//! moving. The turn is always taken before the server's lock.

use alloc::format;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering};

use super::block::{BlockId, End, State};
use super::ladder::{Request, Step};
use super::relocation::{Action, Relocation};
#[cfg(feature = "std")]
use super::trace::Recorder;
use super::{Allocation, CopyQueue, MemoryError, Page, Pool, Slot, Storage, StorageError};
use crate::size::Size;
use crate::sort::sort_by_number;
use crate::sync::{Mutex, MutexGuard};

/// How often one call goes over its buffers, should refused pages send some back to the host.
const RESTORE_PASSES: usize = 4;
/// The first spill for a driver's own needs takes one part in this many of the pool.
const FIRST_SPILL: u64 = 16;

/// What a [`Manager`] needs of the server that holds its pool.
pub trait Device {
    /// Runs `f` under the lock that guards the pool. `f` never blocks.
    fn with_pool<R>(&self, f: impl FnOnce(&mut Pool) -> R) -> R;

    /// Where the pool's pages come from.
    fn storage(&self) -> &dyn Storage;

    /// Runs `f` with the device's copy queue. `f` takes the pool's lock, and may block.
    fn with_copy_queue<R>(&self, f: impl FnOnce(&mut dyn CopyQueue) -> R) -> R;

    /// Tells the pool how far each stream has come, without blocking.
    fn poll(&self);

    /// Shows a warning to the user.
    fn warn(&self, message: &str);
}

/// Pages, relocation, spill and the trace file of one pool. Call it without the pool's lock.
#[derive(Default)]
pub struct Manager {
    turn: Mutex<()>,
    #[cfg(feature = "std")]
    recorder: Option<Mutex<Recorder>>,
    has_spilled: AtomicBool,
}

/// While this lives, no buffer moves or is spilled. Its thread must not call the [`Manager`],
/// but for `collect`.
#[must_use]
pub struct Resident<'a> {
    _turn: MutexGuard<'a, ()>,
}

/// Why a relocation stopped early.
enum Stop {
    /// The device has no page of this size.
    Refused(u64),
    Failed(MemoryError),
}

impl Manager {
    /// A manager that writes the events of a pool with [`Config::record`](super::Config::record)
    /// to `trace_file`.
    #[cfg(feature = "std")]
    pub fn new(trace_file: Option<&std::path::Path>) -> std::io::Result<Self> {
        let recorder = trace_file
            .map(Recorder::create)
            .transpose()?
            .map(Mutex::new);
        Ok(Self {
            recorder,
            ..Self::default()
        })
    }

    /// Allocates a buffer for which [`Pool::try_allocate`] had no room.
    pub fn allocate(
        &self,
        device: &impl Device,
        bytes: u64,
        stream: u32,
    ) -> Result<Allocation, MemoryError> {
        let turn = self.turn.lock();
        let take = |pool: &mut Pool, block, end| pool.allocate_in(block, end, bytes);
        let result = settle(device)
            .and_then(|()| self.climb(device, Request::allocate(bytes, stream), true, take));
        free_garbage(device);
        drop(turn);
        self.write_trace(device);
        result
    }

    /// Waits for any relocation, and brings those of `slots` that are spilled back together. The
    /// caller keeps them from being freed meanwhile.
    pub fn make_resident(
        &self,
        device: &impl Device,
        slots: &[Slot],
        stream: u32,
    ) -> Result<Resident<'_>, MemoryError> {
        let turn = self.turn.lock();
        let mut keep = slots.to_vec();
        sort_by_number(&mut keep, |slot| slot.index() as u64);
        keep.dedup();
        let result = settle(device).and_then(|()| self.restore_all(device, &keep, stream));
        free_garbage(device);
        result.map(|()| Resident { _turn: turn })
    }

    /// Packs the buffers tightly and gives the pages that this frees back to the system.
    pub fn cleanup(&self, device: &impl Device) -> Result<(), MemoryError> {
        self.tidy(device, true)
    }

    /// A cleanup. Unless it may go `by_host`, it gives no page up before that page's buffers have new places.
    pub(crate) fn tidy(&self, device: &impl Device, by_host: bool) -> Result<(), MemoryError> {
        let _turn = self.turn.lock();
        let result = settle(device).and_then(|()| self.compact(device, by_host));
        free_garbage(device);
        result
    }

    /// Gives pages back, for a driver that needs memory of its own, and says whether it could. Spare
    /// room goes first, then idle buffers spill. `to_spill` starts at 0, and grows with each spill,
    /// since drivers do not say how much they lack.
    pub(crate) fn give_back(
        &self,
        device: &impl Device,
        to_spill: &mut u64,
    ) -> Result<bool, MemoryError> {
        let _turn = self.turn.lock();
        let reserved = || device.with_pool(|pool| pool.usage.reserved_bytes);
        let before = reserved();
        let mut shrink = || {
            settle(device)?;
            self.compact(device, true)?;
            while reserved() >= before {
                *to_spill = to_spill.saturating_mul(2).max(before / FIRST_SPILL).max(1);
                let Some(work) = device.with_pool(|pool| pool.begin_spill(1, *to_spill, &[]))
                else {
                    return Ok(false);
                };
                let result = self.run(device, work);
                device.with_pool(Pool::finish);
                if let Err(Stop::Failed(error)) = result {
                    return Err(error);
                }
                self.compact(device, true)?;
            }
            Ok(true)
        };
        let result = shrink();
        free_garbage(device);
        result
    }

    /// Keeps pages and buffers as they are, unless another thread is changing them.
    pub(crate) fn try_hold(&self) -> Option<Resident<'_>> {
        self.turn.try_lock().map(|_turn| Resident { _turn })
    }

    /// Frees memory that nothing needs any more, and writes the trace. Never waits for the device.
    pub fn collect(&self, device: &impl Device) {
        // Whoever has the turn frees the garbage at its end.
        if let Some(_turn) = self.turn.try_lock() {
            free_garbage(device);
        }
        self.write_trace(device);
    }

    /// Waits for the device and frees everything. Buffers that remain can only be freed. If the
    /// wait fails the memory is left alone, since work may still be using it.
    pub fn shutdown(&self, device: &impl Device) {
        let _turn = self.turn.lock();
        self.write_trace(device);
        if device
            .with_copy_queue(|queue| queue.wait_for_device())
            .is_ok()
        {
            let (pages, host) = device.with_pool(|pool| {
                pool.settle();
                pool.take_everything()
            });
            free_pages(device, pages);
            free_host(device, host);
        }
    }

    /// Takes a request down the ladder until `take` gets a free block, under the same lock that
    /// found it.
    fn climb<T>(
        &self,
        device: &impl Device,
        mut request: Request<'_>,
        may_recover: bool,
        mut take: impl FnMut(&mut Pool, BlockId, End) -> T,
    ) -> Result<T, MemoryError> {
        let mut decide = |pool: &mut Pool, request: &mut Request<'_>| match pool.next_step(request)
        {
            Step::Fits(block, end) => Ok(take(pool, block, end)),
            step => Err(step),
        };
        let mut next = device.with_pool(|pool| decide(pool, &mut request));
        loop {
            next = match next {
                Ok(taken) => return Ok(taken),
                Err(Step::Fits(..)) => unreachable!("`decide` takes the block"),
                Err(Step::Fail(error)) => return Err(error),
                Err(Step::Release(pages)) => {
                    free_pages(device, pages);
                    device.with_pool(|pool| decide(pool, &mut request))
                }
                Err(Step::Grow(bytes)) => {
                    let page = match device.storage().allocate(bytes) {
                        Ok(page) => Some(page),
                        Err(StorageError::OutOfMemory) => None,
                        Err(error) => return Err(MemoryError::Device(error)),
                    };
                    device.with_pool(|pool| {
                        match page {
                            Some(page) => request.grown(pool.add_page(page, bytes)),
                            None => pool.note_refusal(&mut request, bytes),
                        }
                        decide(pool, &mut request)
                    })
                }
                Err(Step::Measure { room, granule }) => {
                    let room = measure(device.storage(), room / granule, granule)?;
                    device.with_pool(|pool| {
                        pool.note_room(&mut request, room);
                        decide(pool, &mut request)
                    })
                }
                Err(Step::Relocate(work)) => match self.run(device, work) {
                    Ok(()) => device.with_pool(|pool| {
                        pool.finish();
                        decide(pool, &mut request)
                    }),
                    Err(Stop::Failed(error)) => {
                        device.with_pool(Pool::finish);
                        return Err(error);
                    }
                    Err(Stop::Refused(bytes)) => {
                        let stranded = device.with_pool(|pool| {
                            pool.note_refusal(&mut request, bytes);
                            pool.finish()
                        });
                        if may_recover {
                            self.recover(device, &stranded, request.keep())?;
                        }
                        device.with_pool(|pool| decide(pool, &mut request))
                    }
                },
            };
        }
    }

    fn restore_all(
        &self,
        device: &impl Device,
        keep: &[Slot],
        stream: u32,
    ) -> Result<(), MemoryError> {
        for pass in 0.. {
            let away = device.with_pool(|pool| pool.away(keep, pass < RESTORE_PASSES))?;
            if away.is_empty() {
                break;
            }
            for slot in away {
                self.restore(device, slot, stream, keep, true)?;
            }
        }
        Ok(())
    }

    fn restore(
        &self,
        device: &impl Device,
        slot: Slot,
        stream: u32,
        keep: &[Slot],
        may_recover: bool,
    ) -> Result<(), MemoryError> {
        let Some(bytes) = device.with_pool(|pool| pool.bytes_on_host(slot)) else {
            return Ok(());
        };
        let take = |pool: &mut Pool, block, end| {
            let target = pool.heap.cut(block, pool.padded(bytes), end, State::Target);
            pool.begin_restore(slot, bytes, target)
        };
        let work = self.climb(
            device,
            Request::restore(bytes, stream, keep),
            may_recover,
            take,
        )?;
        let result = self.run(device, work);
        device.with_pool(Pool::finish);
        match result {
            Err(Stop::Failed(error)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Brings back the buffers that a refused page has left on the host, unless they may stay.
    fn recover(
        &self,
        device: &impl Device,
        stranded: &[Slot],
        keep: &[Slot],
    ) -> Result<(), MemoryError> {
        for &slot in stranded {
            if !device.with_pool(|pool| pool.leave_spilled(slot)) {
                self.restore(device, slot, 0, keep, false)?;
            }
        }
        self.warn_of_spill(device);
        Ok(())
    }

    fn compact(&self, device: &impl Device, by_host: bool) -> Result<(), MemoryError> {
        let idle = device.with_pool(|pool| {
            pool.flush_backlog();
            let idle = pool.heap.remove_idle_pages();
            pool.write_off(idle)
        });
        free_pages(device, idle);
        // If the device refuses new pages beside the old ones, the buffers go by way of the host.
        for side_by_side in [true].into_iter().chain(by_host.then_some(false)) {
            let work = device.with_pool(|pool| {
                let ceiling = if side_by_side {
                    pool.usage.budget_bytes
                } else {
                    0
                };
                pool.plan_cleanup()
                    .map(|plan| pool.begin_rebuild(plan, ceiling, 0))
            });
            let Some(work) = work else { break };
            let result = self.run(device, work);
            let stranded = device.with_pool(Pool::finish);
            match result {
                Ok(()) => break,
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Refused(_)) => self.recover(device, &stranded, &[])?,
            }
        }
        Ok(())
    }

    /// Does a relocation's tasks. The caller finishes it, whatever the result.
    fn run(&self, device: &impl Device, mut work: Relocation) -> Result<(), Stop> {
        let failed = |error| Stop::Failed(MemoryError::Device(error));
        let result = device.with_copy_queue(|queue| {
            if work.needs_wait {
                queue.wait_for_device().map_err(failed)?;
            }
            let within = queue.within_page();
            loop {
                match device.with_pool(|pool| pool.next_action(&mut work, within)) {
                    Action::Finish => return Ok(()),
                    Action::Release(pages) => free_pages(device, pages),
                    Action::Allocate(bytes) => match device.storage().allocate(bytes) {
                        Ok(page) => device.with_pool(|pool| pool.adopt(&mut work, page, bytes)),
                        Err(StorageError::OutOfMemory) => return Err(Stop::Refused(bytes)),
                        Err(error) => return Err(failed(error)),
                    },
                    Action::Copy(planned) => {
                        // SAFETY: both are this device's, and the wait above has succeeded.
                        let copied = unsafe { planned.copy(device.storage(), queue) };
                        let staging = device.with_pool(|pool| match copied {
                            Ok(landed) => {
                                pool.commit(&mut work, landed);
                                Ok(core::mem::take(&mut pool.host_garbage))
                            }
                            Err(abandoned) => Err(Stop::Failed(pool.abandon(abandoned))),
                        })?;
                        free_host(device, staging);
                    }
                }
            }
        });
        self.warn_of_spill(device);
        result
    }

    fn warn_of_spill(&self, device: &impl Device) {
        let usage = device.with_pool(|pool| pool.usage());
        if usage.total_spilled_bytes > 0 && !self.has_spilled.swap(true, Ordering::Relaxed) {
            device.warn(&format!(
                "live buffers exceed what the device holds within its budget of {}, so idle ones \
                 now spill to host memory, which is slow; use less memory, raise the budget, or \
                 switch spill off to get an error instead",
                Size(usage.budget_bytes),
            ));
        }
    }

    #[cfg(not(feature = "std"))]
    fn write_trace(&self, _: &impl Device) {}

    #[cfg(feature = "std")]
    fn write_trace(&self, device: &impl Device) {
        // Held while the events are taken, so that they reach the file in order.
        let recorder = self.recorder.as_ref().map(Mutex::lock);
        let events = device.with_pool(|pool| core::mem::take(&mut pool.events));
        if let Some(Err(message)) = recorder.map(|mut recorder| recorder.write(&events)) {
            device.warn(&message);
        }
    }
}

/// Starts a turn: learns what has finished, and waits out the copies of a failed relocation.
fn settle(device: &impl Device) -> Result<(), MemoryError> {
    device.poll();
    if device.with_pool(|pool| pool.is_unsettled()) {
        device
            .with_copy_queue(|queue| queue.wait_for_device())
            .map_err(MemoryError::Device)?;
        device.with_pool(Pool::settle);
    }
    Ok(())
}

/// The largest page, of up to `most` granules, that the storage gives. A few calls to a driver
/// cost far less than a relocation that counts on memory that is not there.
fn measure(storage: &dyn Storage, mut most: u64, granule: u64) -> Result<u64, MemoryError> {
    // A device that refuses once is usually full, so the smallest page is tried first.
    let (mut given, mut next) = (0, 1);
    while given < most {
        match storage.allocate(next * granule) {
            Ok(page) => {
                // SAFETY: it has just been allocated, and nothing knows of it.
                unsafe { storage.free(page) };
                given = next;
            }
            Err(StorageError::OutOfMemory) => most = next - 1,
            Err(error) => return Err(MemoryError::Device(error)),
        }
        next = (given + most).div_ceil(2);
    }
    Ok(given * granule)
}

fn free_garbage(device: &impl Device) {
    let (pages, host) = device.with_pool(Pool::take_garbage);
    free_pages(device, pages);
    free_host(device, host);
}

fn free_pages(device: &impl Device, pages: Vec<Page>) {
    for page in pages {
        // SAFETY: the pool gives up a page once, and only when its last uses have passed or a wait
        // for the device has covered them.
        unsafe { device.storage().free(page) };
    }
}

fn free_host(device: &impl Device, pages: Vec<Page>) {
    for page in pages {
        // SAFETY: the pool gives up host memory once, and never while copies are in flight.
        unsafe { device.storage().free_host(page) };
    }
}
