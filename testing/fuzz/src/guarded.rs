//! Memory in which a stray access shows: a write beside it changes a pattern, and on Unix a read or write just past one
//! of its ends crashes.

use std::ops::Range;

use gridlane_runtime::host::HostSlice;

/// A multiple of every system's page size.
const PAGE: usize = 64 << 10;
const MARGIN: usize = 512;
const PATTERN: u8 = 0xa5;

pub(crate) struct Guarded {
    all: Vec<u8>,
    /// What lies between the two forbidden pages.
    #[cfg_attr(not(unix), expect(dead_code))]
    open: Range<usize>,
    /// The contents with their margins, as far as those are open.
    watched: Range<usize>,
    inside: Range<usize>,
}

impl Guarded {
    /// Puts `bytes` at a multiple of `align`, against one forbidden page or the other, or a little away from it.
    pub(crate) fn new(bytes: &[u8], align: usize, rng: &mut fastrand::Rng) -> Guarded {
        let room = (bytes.len() + MARGIN).next_multiple_of(PAGE);
        let mut all = vec![0; room + 3 * PAGE];
        let first = all.as_ptr().addr().wrapping_neg() % PAGE + PAGE;
        let open = first..first + room;
        let start = match rng.usize(..4) {
            0 => first,
            1 => first + rng.usize(1..4) * align,
            _ => open.end - bytes.len().next_multiple_of(align),
        };
        let inside = start..start + bytes.len();
        let watched = (start - MARGIN).max(open.start)..(inside.end + MARGIN).min(open.end);
        all[watched.clone()].fill(PATTERN);
        all[inside.clone()].copy_from_slice(bytes);
        let mut guarded = Guarded {
            all,
            open,
            watched,
            inside,
        };
        guarded.forbid(true);
        guarded
    }

    #[cfg(unix)]
    fn forbid(&mut self, forbidden: bool) {
        let access = if forbidden {
            libc::PROT_NONE
        } else {
            libc::PROT_READ | libc::PROT_WRITE
        };
        for page in [self.open.start - PAGE, self.open.end] {
            // SAFETY: the page is aligned and inside `all`, nothing here reads it, and it is opened again before it is freed.
            let status =
                unsafe { libc::mprotect(self.all.as_mut_ptr().add(page).cast(), PAGE, access) };
            assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
        }
    }

    #[cfg(not(unix))]
    fn forbid(&mut self, _: bool) {}

    pub(crate) fn slice(&mut self) -> HostSlice {
        HostSlice {
            ptr: self.all.as_mut_ptr().wrapping_add(self.inside.start),
            bytes: self.inside.len() as u64,
        }
    }

    /// `None` if something wrote beside them.
    pub(crate) fn contents(&self) -> Option<&[u8]> {
        let margins = [
            self.watched.start..self.inside.start,
            self.inside.end..self.watched.end,
        ];
        let intact = margins
            .into_iter()
            .all(|margin| self.all[margin].iter().all(|&byte| byte == PATTERN));
        intact.then(|| &self.all[self.inside.clone()])
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.forbid(false);
    }
}
