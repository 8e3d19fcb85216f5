//! Zeroed memory straight from the system, so that dropping it really gives it back.

use std::ptr::NonNull;

/// Zeroed, page-aligned bytes that belong to this value.
#[derive(Debug)]
pub(crate) struct Pages {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: `Pages` owns its bytes and hands out only a raw pointer, whose users order their own accesses.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// `None` if the system refuses.
    pub(crate) fn new(bytes: u64) -> Option<Pages> {
        let bytes = usize::try_from(bytes.max(1))
            .ok()?
            .checked_next_multiple_of(system::page_bytes())?;
        isize::try_from(bytes).ok()?;
        crate::process::room::require_for_data(bytes as u64).ok()?;
        Some(Pages {
            start: system::map(bytes)?,
            bytes,
        })
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// Gives up ownership, for `from_raw` to take back.
    pub(crate) fn into_raw(self) -> *mut u8 {
        std::mem::ManuallyDrop::new(self).as_ptr()
    }

    /// # Safety
    /// `start` came from `into_raw` on `Pages::new(bytes)`, and is taken back once.
    pub(crate) unsafe fn from_raw(start: *mut u8, bytes: u64) -> Pages {
        let bytes = (bytes.max(1) as usize).next_multiple_of(system::page_bytes());
        // SAFETY: `into_raw` never gives null.
        let start = unsafe { NonNull::new_unchecked(start) };
        Pages { start, bytes }
    }

    /// At least what was asked for.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes as u64
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `map` returned this range, and this is its only owner.
        unsafe { system::unmap(self.start, self.bytes) }
    }
}

#[cfg(all(unix, not(miri)))]
mod system {
    use std::ptr::{self, NonNull};
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    const HUGE_PAGE: usize = 2 << 20;
    /// Large mappings start this many different numbers of small pages into a huge one. Intel's cores take a
    /// load for dependent on a store that is a multiple of 1 MiB away, as `x[i - 1]` would be from `y[i]`.
    const STAGGERS: usize = 8;

    fn is_huge(bytes: usize) -> bool {
        cfg!(target_os = "linux") && bytes >= HUGE_PAGE
    }

    pub(super) fn page_bytes() -> usize {
        // SAFETY: `sysconf` only reads its argument.
        usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
    }

    pub(super) fn map(bytes: usize) -> Option<NonNull<u8>> {
        // Only aligned stretches can become huge pages, so map a margin and trim it.
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let (margin, stagger) = match is_huge(bytes) {
            true => (
                HUGE_PAGE,
                TURN.fetch_add(1, Relaxed) % STAGGERS * page_bytes(),
            ),
            false => (0, 0),
        };
        let bytes = bytes.checked_add(stagger)?;
        let (access, kind) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANON,
        );
        // SAFETY: a new anonymous mapping at an address of the system's choice disturbs nothing.
        let mapped = unsafe {
            libc::mmap(
                ptr::null_mut(),
                bytes.checked_add(margin)?,
                access,
                kind,
                -1,
                0,
            )
        };
        if mapped == libc::MAP_FAILED {
            return None;
        }
        let mapped = NonNull::new(mapped.cast::<u8>())?;
        if margin == 0 {
            return Some(mapped);
        }
        let head = mapped.addr().get().wrapping_neg() % HUGE_PAGE;
        // SAFETY: head, body and tail are whole pages that make up the mapping, which nobody else knows of.
        unsafe {
            let start = mapped.add(head);
            if head > 0 {
                libc::munmap(mapped.as_ptr().cast(), head);
            }
            libc::munmap(start.add(bytes).as_ptr().cast(), margin - head);
            // Advice only: where it is refused, small pages serve.
            #[cfg(target_os = "linux")]
            libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE);
            Some(start.add(stagger))
        }
    }

    /// # Safety
    /// The range is one that `map` returned, and is not used again.
    pub(super) unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
        let stagger = if is_huge(bytes) {
            start.addr().get() % HUGE_PAGE
        } else {
            0
        };
        // SAFETY: the caller's promise. The mapping starts so much earlier.
        unsafe { libc::munmap(start.as_ptr().sub(stagger).cast(), bytes + stagger) };
    }
}

#[cfg(not(all(unix, not(miri))))]
use portable as system;

#[cfg(any(test, not(all(unix, not(miri)))))]
mod portable {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::ptr::NonNull;

    pub(super) fn page_bytes() -> usize {
        4096
    }

    pub(super) fn map(bytes: usize) -> Option<NonNull<u8>> {
        let layout = Layout::from_size_align(bytes.max(1), page_bytes()).ok()?;
        // SAFETY: the size is not zero.
        NonNull::new(unsafe { System.alloc_zeroed(layout) })
    }

    /// # Safety
    /// The range is one that `map` returned, and is not used again.
    pub(super) unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
        // SAFETY: `map` allocated it with this layout, and found the layout valid.
        unsafe {
            System.dealloc(
                start.as_ptr(),
                Layout::from_size_align_unchecked(bytes.max(1), page_bytes()),
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_aligned_zeroed_and_writable_to_the_end() {
        for bytes in [0, 1, 4097, 2 << 20, (5 << 20) + 1] {
            let pages = Pages::new(bytes).unwrap();
            assert!(pages.bytes() >= bytes && pages.as_ptr().addr().is_multiple_of(4096));
            if cfg!(target_os = "linux") && bytes >= 2 << 20 {
                assert!(pages.as_ptr().addr() % (2 << 20) < 8 * system::page_bytes());
            }
            // SAFETY: the last byte is inside the pages.
            unsafe { assert_eq!(pages.as_ptr().add(pages.bytes - 1).replace(7), 0) };
        }
    }

    #[test]
    fn an_impossible_size_is_refused() {
        for bytes in [1 << 62, isize::MAX as u64, u64::MAX - 4096, u64::MAX] {
            assert!(Pages::new(bytes).is_none(), "{bytes}");
        }
        assert!(portable::map(isize::MAX as usize).is_none());
    }

    #[test]
    fn the_portable_fallback_is_aligned_and_zeroed() {
        let start = portable::map(8192).unwrap();
        assert!(start.addr().get().is_multiple_of(4096));
        // SAFETY: the byte is inside the allocation, which is then freed once.
        unsafe {
            assert_eq!(start.add(8191).read(), 0);
            portable::unmap(start, 8192);
        }
    }
}
