//! Why memory could not be had.

use core::fmt;

use super::StorageError;
use crate::size::Size;

/// Why a buffer could not be allocated, or brought back to the device. No buffer was harmed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryError {
    /// There is no room, even after relocation and whatever spill is allowed.
    #[non_exhaustive]
    OutOfMemory {
        /// Bytes asked for.
        requested: u64,
        /// Bytes of the buffers that exist.
        live: u64,
        /// Bytes of the pages held.
        reserved: u64,
        /// Bytes of the buffers that cannot move.
        pinned: u64,
        /// Bytes of the buffers in host memory.
        spilled: u64,
        /// The pool's budget.
        budget: u64,
        /// Pages are multiples of this.
        granule: u64,
        /// The limit on spilled bytes, if spill is on.
        spill_limit: Option<u64>,
        /// Whether the device refused a page that the budget allowed.
        refused: bool,
    },
    /// No page of this device can hold the buffer.
    #[non_exhaustive]
    TooLarge {
        /// Bytes asked for.
        requested: u64,
        /// The largest buffer that the device takes.
        limit: u64,
    },
    /// The host had no memory for a buffer that had to be spilled, or staged on its way.
    #[non_exhaustive]
    OutOfHostMemory {
        /// Bytes asked of the host.
        requested: u64,
    },
    /// The device failed an allocation, a copy or a wait.
    Device(StorageError),
}

impl fmt::Display for MemoryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::OutOfMemory {
                requested,
                live,
                reserved,
                pinned,
                spilled,
                budget,
                granule,
                spill_limit,
                refused,
            } => {
                write!(
                    f,
                    "out of memory: there is no room for {}; live buffers hold {}, pages hold {}, \
                     and the budget is {}",
                    Size(requested),
                    Size(live),
                    Size(reserved),
                    Size(budget),
                )?;
                if refused {
                    f.write_str(", and the device refuses more")?;
                } else if pinned == 0 && live.saturating_add(requested) <= budget {
                    write!(
                        f,
                        ", but buffers are padded and memory is taken in whole pages, which are \
                         multiples of {}",
                        Size(granule)
                    )?;
                }
                if pinned > 0 {
                    write!(f, "; {} are pinned", Size(pinned))?;
                }
                match spill_limit {
                    None => f.write_str("; spill is off")?,
                    Some(u64::MAX) => write!(f, "; {} are spilled", Size(spilled))?,
                    Some(limit) => write!(
                        f,
                        "; {} are spilled, of at most {}",
                        Size(spilled),
                        Size(limit)
                    )?,
                }
                f.write_str(if pinned > 0 {
                    "; drop buffers or the guards that pin them"
                } else {
                    "; drop buffers or use smaller ones"
                })?;
                f.write_str(if refused {
                    ", or free memory elsewhere on the device"
                } else {
                    ", or raise the budget (GRIDLANE_MEMORY_BUDGET) if the device has more"
                })
            }
            Self::TooLarge { requested, limit } => write!(
                f,
                "a buffer of {} is larger than this device's limit of {}; \
                 split the data into several buffers",
                Size(requested),
                Size(limit),
            ),
            Self::OutOfHostMemory { requested } => write!(
                f,
                "out of host memory: making room on the device needs {} more of it; \
                 drop buffers, or free host memory",
                Size(requested),
            ),
            Self::Device(ref error) => write!(
                f,
                "the device failed while the pool was making room: {error}; \
                 every buffer keeps its contents, so the call can be tried again"
            ),
        }
    }
}

impl core::error::Error for MemoryError {}
