//! Buffers, which other threads may be using too, and the hook through which the sanitizer sees accesses.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use gridlane_ir::{Loc, Memory, Role, Ty};
use gridlane_runtime::Result;
use gridlane_runtime::host::HostSlice;

/// Every access is a relaxed atomic one, so that a kernel's races are not also the interpreter's.
pub(crate) struct Buffer(HostSlice);

/// Evaluates `$body` with `$cell` as the element's atomic and `$Int` as its integer type.
macro_rules! with_cell {
    ($address:expr, $ty:expr, $cell:ident, $Int:ident => $body:expr) => {
        with_cell!(@ $address, $ty, $cell, $Int, $body, 1: u8 AtomicU8, 2: u16 AtomicU16, 4: u32 AtomicU32, _: u64 AtomicU64)
    };
    (@ $address:expr, $ty:expr, $cell:ident, $Int:ident, $body:expr, $($bytes:tt: $int:ident $Atomic:ident),*) => {
        match $ty.bytes() {
            $($bytes => {
                type $Int = $int;
                // SAFETY: `address` found the element aligned and inside the buffer, which `new`'s caller lends.
                let $cell = unsafe { $Atomic::from_ptr($address.cast::<$Int>()) };
                $body
            })*
        }
    };
}

#[allow(
    clippy::useless_conversion,
    clippy::unnecessary_cast,
    reason = "the same code serves every width"
)]
impl Buffer {
    /// # Safety
    /// While this value lives, the bytes are initialised, and other threads reach them only through other `Buffer`s or
    /// by reading bytes that the kernel does not write.
    pub(crate) unsafe fn new(slice: HostSlice) -> Buffer {
        Buffer(slice)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0.bytes
    }

    /// `None` if the element is out of range or misaligned, as with all that follow.
    fn address(&self, index: u64, ty: Ty) -> Option<*mut u8> {
        let size = u64::from(ty.bytes());
        let offset = index
            .checked_mul(size)
            .filter(|offset| offset.saturating_add(size) <= self.0.bytes)?;
        Some(self.0.ptr.wrapping_add(offset as usize))
            .filter(|address| address.addr() as u64 & (size - 1) == 0)
    }

    pub(crate) fn load(&self, index: u64, ty: Ty) -> Option<u64> {
        let address = self.address(index, ty)?;
        Some(with_cell!(address, ty, cell, Int => cell.load(Relaxed).into()))
    }

    pub(crate) fn store(&self, index: u64, ty: Ty, bits: u64) -> Option<()> {
        let address = self.address(index, ty)?;
        with_cell!(address, ty, cell, Int => cell.store(bits as Int, Relaxed));
        Some(())
    }

    /// Replaces the element by `f` of it in one indivisible step, and gives what was there.
    pub(crate) fn update(&self, index: u64, ty: Ty, f: impl Fn(u64) -> u64) -> Option<u64> {
        let address = self.address(index, ty)?;
        Some(
            with_cell!(address, ty, cell, Int => cell.update(Relaxed, Relaxed, |old| f(old.into()) as Int).into()),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
    /// Atomically reads and writes.
    AtomicUpdate,
}

/// An access, in range, to a buffer or a shared array.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub(crate) memory: Memory,
    pub(crate) index: u64,
    pub(crate) ty: Ty,
    pub(crate) kind: Kind,
    pub(crate) loc: Loc,
}

/// Sees what a run does, in the order that it happens.
pub(crate) trait Watcher {
    /// The cube with this linear index starts.
    fn cube(&mut self, _cube: u64) {}

    /// This unit of the cube runs, until further notice.
    fn unit(&mut self, _unit: usize) {}

    /// The same for a unit's share of its plane's load or store of a fragment.
    fn holder(&mut self, _unit: usize, _role: Role, _by_columns: bool) {}

    /// A copy will make this write, at some time before it lands.
    fn copy_starts(&mut self, _access: Access) -> Result<()> {
        Ok(())
    }

    /// The write follows.
    fn copy_lands(&mut self, _memory: Memory, _index: u64) {}

    /// Every unit of the cube has reached a barrier.
    fn barrier(&mut self) {}

    fn access(&mut self, _access: Access) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct Unwatched;

impl Watcher for Unwatched {}
