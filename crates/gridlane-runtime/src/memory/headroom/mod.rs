//! Refuses host memory that the system would promise and could not supply.
//!
//! Linux maps almost any amount, and kills a process when too much of it is written. Its figures
//! count only what has been written, so one ledger for the whole process adds what has been granted
//! here and is still *owed*. Nothing is remembered of a refusal: the next request looks again.

mod system;
#[cfg(test)]
mod tests;
mod touched;

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use web_time::Instant;

use rustc_hash::FxHashMap;
pub use system::capacity;

/// After a look at the system's figures, this much may be granted for so long without another.
const CREDIT: u64 = 16 << 20;
const CREDIT_LASTS: Duration = Duration::from_millis(100);
/// Counting owed bytes is slow, so it is not repeated this soon if the system's figure stands still.
const COUNT_LASTS: Duration = Duration::from_secs(1);

/// What memory is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A page of a pool that has no budget of the user's. It must leave the whole margin.
    Page,
    /// A page within a budget that the user has set. It is never refused.
    BudgetedPage,
    /// Data on its way to or from a device, or spilled. It may take half of the margin, so that a
    /// full pool can still be read.
    Copy,
}

/// Where the figures come from.
trait Figures {
    /// The bytes that could be written now, if the system says.
    fn available(&self) -> Option<u64>;

    /// How much of a range has no memory behind it yet.
    fn untouched(&self, start: usize, bytes: u64) -> u64;
}

struct System;

impl Figures for System {
    fn available(&self) -> Option<u64> {
        system::available()
    }

    fn untouched(&self, start: usize, bytes: u64) -> u64 {
        touched::untouched(start, bytes)
    }
}

struct Grant {
    need: Need,
    bytes: u64,
    /// What was untouched at the last count, if there has been one.
    owed: Option<u64>,
}

struct Ledger<F> {
    figures: F,
    /// What is left to the rest of the process, and to others.
    margin: u64,
    /// By address. A grant leaves once all of it has been written.
    grants: FxHashMap<usize, Grant>,
    credit: Option<(Instant, u64)>,
    /// When all grants were last counted, and what was available then.
    counted: Option<(Instant, u64)>,
}

impl<F: Figures> Ledger<F> {
    fn new(figures: F, capacity: u64) -> Self {
        // A compile takes about 100 MiB, and page tables a 512th of what they map.
        let for_the_process = (capacity / 16).clamp((capacity / 4).min(128 << 20), 1 << 30);
        Self {
            figures,
            margin: for_the_process + capacity / 256,
            grants: FxHashMap::default(),
            credit: None,
            counted: None,
        }
    }

    fn grant(
        &mut self,
        need: Need,
        bytes: u64,
        allocate: impl FnOnce() -> *mut u8,
    ) -> Option<*mut u8> {
        let credit = (self.credit).filter(|(since, _)| since.elapsed() < CREDIT_LASTS);
        self.credit = credit.and_then(|(since, left)| Some((since, left.checked_sub(bytes)?)));
        if need != Need::BudgetedPage && self.credit.is_none() && !self.has_room(need, bytes) {
            return None;
        }
        let (start, owed) = (Some(allocate()).filter(|it| !it.is_null())?, None);
        self.grants
            .insert(start.addr(), Grant { need, bytes, owed });
        Some(start)
    }

    fn release(&mut self, start: usize) {
        // What it frees could hide that others have been written since they were counted.
        if (self.grants.remove(&start)).is_none_or(|grant| grant.owed.is_some()) {
            self.counted = None;
        }
    }

    fn has_room(&mut self, need: Need, bytes: u64) -> bool {
        let Some(mut available) = self.figures.available() else {
            return true;
        };
        if self.room(need, available) < bytes {
            self.count_owed(available);
            // In this order, bytes that are written meanwhile count twice rather than not at all.
            available = self.figures.available().unwrap_or(available);
        }
        let spare = self.room(Need::Page, available).saturating_sub(bytes);
        self.credit = Some((Instant::now(), spare.min(CREDIT)));
        self.room(need, available) >= bytes
    }

    fn room(&self, need: Need, available: u64) -> u64 {
        // A user who budgets for more than there is has said that not all of it will be written.
        let counts = |grant: &&Grant| need == Need::Page || grant.need != Need::BudgetedPage;
        let grants = self.grants.values().filter(counts);
        let owed: u64 = grants.map(|it| it.owed.unwrap_or(it.bytes)).sum();
        let margin = match need {
            Need::Copy => self.margin / 2,
            Need::Page | Need::BudgetedPage => self.margin,
        };
        available.saturating_sub(owed).saturating_sub(margin)
    }

    fn count_owed(&mut self, available: u64) {
        let stands_still = self.counted.is_some_and(|(since, then)| {
            since.elapsed() < COUNT_LASTS && then.abs_diff(available) < CREDIT
        });
        self.grants.retain(|&start, grant| {
            if !stands_still || grant.owed.is_none() {
                grant.owed = Some(self.figures.untouched(start, grant.bytes));
            }
            grant.owed != Some(0)
        });
        if !stands_still {
            self.counted = Some((Instant::now(), available));
        }
    }
}

/// This process's ledger. A forked child starts another, since the parent's may be locked for good.
fn ledger() -> MutexGuard<'static, Ledger<System>> {
    static LEDGER: AtomicPtr<(u32, Mutex<Ledger<System>>)> = AtomicPtr::new(ptr::null_mut());
    let process = if cfg!(unix) { std::process::id() } else { 0 };
    loop {
        let current = LEDGER.load(Ordering::Acquire);
        // SAFETY: it is null, or points at a ledger that was stored below and is never freed.
        if let Some((_, ledger)) = unsafe { current.as_ref() }.filter(|it| it.0 == process) {
            return ledger.lock().unwrap_or_else(PoisonError::into_inner);
        }
        let new = Mutex::new(Ledger::new(System, capacity()));
        let new = Box::into_raw(Box::new((process, new)));
        if (LEDGER.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire)).is_err() {
            // SAFETY: another thread was first, so nothing else has seen this one.
            drop(unsafe { Box::from_raw(new) });
        }
    }
}

/// Calls `allocate`, which gives null if it fails, unless the system could not supply `bytes`.
pub fn grant(need: Need, bytes: u64, allocate: impl FnOnce() -> *mut u8) -> Option<*mut u8> {
    ledger().grant(need, bytes, allocate)
}

/// Takes a grant off the books, before its memory is freed.
pub fn release(start: *mut u8) {
    ledger().release(start.addr());
}
