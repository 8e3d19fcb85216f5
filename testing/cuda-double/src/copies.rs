//! `cp.async`. A copy spoils its destination at once, and lands as late as it may.

use crate::broken;
use crate::gpu::Outcome;

/// What a thread asks for; `Copy` in `host.h`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Copy {
    to: *mut u8,
    from: *const u8,
    bytes: usize,
}

/// One thread's copies that have not landed, each with its group.
#[derive(Clone, Default)]
pub(crate) struct Copies {
    pending: Vec<(Copy, u64)>,
    groups: u64,
}

impl Copies {
    /// # Safety
    /// Both ends are valid for the copy's bytes, for as long as its block runs.
    pub(crate) unsafe fn start(&mut self, copy: Copy) -> Outcome {
        if !(copy.to.addr() | copy.from.addr()).is_multiple_of(copy.bytes) {
            return Err(broken(
                "an address of `cp.async` is not a multiple of its size",
            ));
        }
        // SAFETY: the caller's promise.
        unsafe { copy.to.write_bytes(0xfd, copy.bytes) };
        self.pending.push((copy, self.groups));
        Ok(())
    }

    pub(crate) const fn commit(&mut self) {
        self.groups += 1;
    }

    pub(crate) fn wait(&mut self, newest: u64) {
        let landed = self
            .pending
            .partition_point(|(_, group)| group + newest < self.groups);
        for (copy, _) in self.pending.drain(..landed) {
            // SAFETY: the promise of `start`'s caller.
            unsafe { copy.to.copy_from(copy.from, copy.bytes) };
        }
    }
}
