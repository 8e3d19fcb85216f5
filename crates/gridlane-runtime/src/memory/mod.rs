//! The memory pool: one a device, shared by all of its streams.
//!
//! [`Pool`] is arithmetic alone. It never blocks and never calls a device, so it can live under
//! the server's lock. [`Manager`] does what is slow (pages, waits, copies) outside that lock, and
//! comes back to the pool between steps. A device supplies a [`Storage`] and a [`CopyQueue`].
//!
//! Invariants, checked by [`Pool::verify`]:
//! 1. Used, free and claimed blocks cover each page exactly, and no two free blocks touch.
//! 2. A buffer is a [`Slot`], not an address: it has one home, which a commit rewrites.
//! 3. Freed bytes remember their last uses until those have passed, and a buffer that gets such
//!    bytes is told of them.
//! 4. What a copy may still write is claimed, and nothing else gets it.
//! 5. The pages together never exceed the budget.

mod backlog;
mod bins;
mod block;
mod busy;
mod config;
mod error;
mod event;
mod growth;
#[cfg(feature = "std")]
pub mod headroom;
mod heap;
mod ladder;
mod manager;
mod pool;
mod rebuild;
mod relocation;
#[cfg(feature = "std")]
mod simulator;
mod slots;
mod spill;
mod storage;
#[cfg(all(test, feature = "std"))]
mod tests;
#[cfg(feature = "std")]
mod trace;
mod unplaced;
mod usage;
#[cfg(feature = "std")]
mod verify;
mod window;

pub use busy::{Use, Uses};
pub use config::{Config, Strategy};
pub use error::MemoryError;
pub use event::Event;
pub use manager::{Device, Manager, Resident};
pub use pool::{Allocation, Pool};
#[cfg(feature = "std")]
pub use simulator::Simulator;
pub use slots::Slot;
pub use storage::{
    CopyQueue, Location, Page, Place, Storage, StorageError, StorageLimits, Transfer, WithinPage,
};
#[cfg(feature = "std")]
pub use trace::{Trace, TraceError};
pub use usage::MemoryUsage;
