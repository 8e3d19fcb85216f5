//! The autotune choices that a device has made.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::unattended::Findings;
use crate::Result;
use crate::device::recording;
use crate::sync::{Mutex, RwLock};

/// Beyond this, all are forgotten, and looked up on disk again when they are needed.
const MAX_KEYS: usize = 1 << 16;

thread_local!(static DECIDING: Cell<bool> = const { Cell::new(false) });

/// A candidate that may run.
pub(super) struct Rank {
    pub(super) index: usize,
    has_agreed: AtomicBool,
}

impl Rank {
    /// The ranks of candidates in this order.
    pub(super) fn all(
        order: impl IntoIterator<Item = usize>,
        has_agreed: impl Fn(usize) -> bool,
    ) -> Vec<Self> {
        let rank = |index| Self {
            index,
            has_agreed: has_agreed(index).into(),
        };
        order.into_iter().map(rank).collect()
    }

    /// Whether the tuner's checks have found it to agree with another.
    pub(super) fn has_agreed(&self) -> bool {
        self.has_agreed.load(Ordering::Relaxed)
    }

    pub(super) fn note_agreement(&self) {
        self.has_agreed.store(true, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Choice {
    deciding: Mutex<()>,
    /// The candidates that may run, best first.
    order: OnceLock<Vec<Rank>>,
    pub(super) findings: Mutex<Findings>,
    /// Whether those took the place of others that had all failed.
    pub(super) is_retrying: AtomicBool,
}

impl Choice {
    pub(super) fn order(&self) -> Option<&[Rank]> {
        self.order.get().map(Vec::as_slice)
    }

    /// The order. One thread finds it while the others wait.
    ///
    /// A thread that is deciding another key must not wait, since it may itself be what is waited
    /// for. It gets `None`.
    pub(super) fn decide(
        &self,
        find: impl FnOnce() -> Result<Vec<Rank>>,
    ) -> Option<Result<&[Rank]>> {
        struct Restore(bool);
        impl Drop for Restore {
            fn drop(&mut self) {
                DECIDING.set(self.0);
            }
        }
        if let Some(order) = self.order() {
            return Some(Ok(order));
        }
        let _busy = recording::busy();
        let was_deciding = Restore(DECIDING.replace(true));
        let _deciding = if was_deciding.0 {
            self.deciding.try_lock()?
        } else {
            self.deciding.lock()
        };
        Some(match self.order() {
            Some(order) => Ok(order),
            None => find().map(|order| &self.order.get_or_init(|| order)[..]),
        })
    }
}

#[derive(Default)]
pub(crate) struct Choices {
    by_id: RwLock<FxHashMap<u128, Arc<Choice>>>,
    /// Held while a candidate is timed, so that two never slow each other. None of the user's code
    /// runs under it.
    pub(super) stopwatch: Mutex<()>,
}

impl Choices {
    pub(super) fn get(&self, id: u128) -> Arc<Choice> {
        if let Some(choice) = self.by_id.read().get(&id) {
            return Arc::clone(choice);
        }
        let mut by_id = self.by_id.write();
        if by_id.len() >= MAX_KEYS {
            by_id.clear();
        }
        Arc::clone(by_id.entry(id).or_default())
    }
}
