//! The memory in which a run keeps a cube's shared and local arrays, and values that cross barriers.
//!
//! A little goes with each seat. A program that needs more gets it from the memory pool, as the last
//! buffer of each launch, so that the budget counts it.

use super::pages::Pages;
use crate::process::Mutex;
use crate::{Error, Result};

/// The most that a seat keeps, outside the budget.
pub(super) const MAX_SEAT_BYTES: u64 = 1 << 20;

/// A seat's own. It grows to the most that a program has asked for.
#[derive(Default)]
pub(super) struct Scratch(Option<Pages>);

impl Scratch {
    pub(super) fn at_least(&mut self, bytes: u64) -> Result<*mut u8> {
        if let Some(pages) = self.0.as_ref().filter(|pages| pages.bytes() >= bytes) {
            return Ok(pages.as_ptr());
        }
        self.0 = None;
        let pages = Pages::new(bytes).ok_or(Error::OutOfHostMemory { requested: bytes })?;
        Ok(self.0.insert(pages).as_ptr())
    }
}

/// A launch's buffer of scratch, cut into a share for each run that may go on at once.
pub(super) struct Shares {
    pub(super) count: usize,
    each: u64,
    /// The offsets of those that no run is using.
    free: Mutex<Vec<u64>>,
}

impl Shares {
    #[cold]
    pub(super) fn new(bytes: u64, each: u64) -> Box<Self> {
        let free: Vec<_> = (0..bytes / each).map(|share| share * each).collect();
        let (count, free) = (free.len(), Mutex::new(free));
        Box::new(Self { count, each, free })
    }

    /// Calls `run` with the offset of a share that is its alone.
    pub(super) fn with(&self, run: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        let (offset, requested) = (self.free.lock().pop(), self.each);
        let offset = offset.ok_or(Error::OutOfHostMemory { requested })?;
        let outcome = run(offset);
        self.free.lock().push(offset);
        outcome
    }
}
