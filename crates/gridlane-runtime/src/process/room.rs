//! What is left under the process's limits on memory, `ulimit -v` and `ulimit -d`.
//!
//! A small allocation that fails aborts the process, in Rust and in LLVM alike. So whatever takes
//! much memory asks here first, and leaves room for the small ones.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::{Error, Result};

/// What nothing large may take.
const RESERVE: u64 = 16 << 20;
/// What the pool leaves for compiling, for the stacks and heaps of threads, and for reads: this much,
const HEADROOM: u64 = 256 << 20;
/// or one part in this many of a low limit.
const HEADROOM_SHARE: u64 = 8;

/// The sum of all claims.
static CLAIMED: AtomicU64 = AtomicU64::new(0);

thread_local!(static WAS_SHORT: Cell<bool> = const { Cell::new(false) });

#[derive(Clone, Copy)]
struct Room {
    limit: u64,
    left: u64,
    counts_code: bool,
}

/// Under each limit that is set.
#[cfg(all(target_os = "linux", not(miri)))]
fn rooms() -> impl Iterator<Item = Room> {
    use std::io::Read;

    // Each with the field of `statm` that it bounds.
    let limits = [(libc::RLIMIT_AS, 0), (libc::RLIMIT_DATA, 5)];
    limits.into_iter().filter_map(|(resource, field)| {
        let mut limit = libc::rlimit64 {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the call writes that one struct.
        if unsafe { libc::getrlimit64(resource, &raw mut limit) } != 0 || limit.rlim_cur == !0 {
            return None;
        }
        let mut text = [0; 160];
        let mut file = std::fs::File::open("/proc/self/statm").ok()?;
        let len = file.read(&mut text).ok()?;
        let mut fields = str::from_utf8(&text[..len]).ok()?.split(' ');
        let pages: u64 = fields.nth(field)?.parse().ok()?;
        // SAFETY: `sysconf` only reads its argument.
        let page = u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
        Some(Room {
            limit: limit.rlim_cur,
            left: limit.rlim_cur.saturating_sub(pages * page),
            counts_code: resource == libc::RLIMIT_AS,
        })
    })
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn rooms() -> impl Iterator<Item = Room> {
    std::iter::empty()
}

fn leaves(bytes: u64, spare: fn(u64) -> u64) -> bool {
    let fits = |room: Room| {
        let spoken_for = CLAIMED.load(SeqCst).saturating_add(spare(room.limit));
        room.left.saturating_sub(spoken_for) >= bytes.max(1)
    };
    rooms().all(fits)
}

fn headroom(limit: u64) -> u64 {
    (limit / HEADROOM_SHARE).clamp(2 * RESERVE, HEADROOM)
}

/// Whether the process has a limit at all.
pub fn is_limited() -> bool {
    rooms().next().is_some()
}

/// Whether `bytes` can be taken, with room left for small allocations.
pub fn has(bytes: u64) -> bool {
    leaves(bytes, |_| RESERVE)
}

/// Whether a library can be loaded that then allocates `bytes`. Its file takes only address space.
pub fn has_to_load(file_bytes: u64, bytes: u64) -> bool {
    has(bytes) && rooms().all(|room| !room.counts_code || room.left >= file_bytes + bytes)
}

/// As [`has`], for one who holds a claim.
pub fn has_beside_claims(bytes: u64) -> bool {
    rooms().all(|room| room.left >= bytes)
}

/// As [`has`], with an error for an answer.
pub fn require(bytes: u64) -> Result<()> {
    match has(bytes) {
        true => Ok(()),
        false => Err(Error::out_of_host_memory(bytes)),
    }
}

/// As [`require`], for the data of a read or a write. Small ones are added up, and asked about together.
#[inline]
pub(crate) fn require_for_data(bytes: u64) -> Result<()> {
    const TINY: u64 = 4 << 10;
    const WORTH_ASKING: u64 = 1 << 20;
    thread_local!(static UNASKED: Cell<u64> = const { Cell::new(0) });
    if bytes >= TINY {
        let mut unasked = UNASKED.get().saturating_add(bytes);
        if unasked >= WORTH_ASKING {
            require(bytes)?;
            unasked = 0;
        }
        UNASKED.set(unasked);
    }
    Ok(())
}

/// What one pool holds of the process's memory.
#[derive(Debug, Default)]
pub struct Share {
    held: AtomicU64,
    most: AtomicU64,
}

impl Share {
    /// Whether it may take `bytes` more. It grows only if that leaves room to compile and to read, but
    /// may take back what it has had: relocation frees pages before it gets their replacements.
    pub fn admits(&self, bytes: u64) -> bool {
        match self.held.load(SeqCst).saturating_add(bytes) <= self.most.load(SeqCst) {
            true => has(bytes),
            false => leaves(bytes, headroom),
        }
    }

    /// Notes a new page.
    pub fn add(&self, bytes: u64) {
        let held = self.held.fetch_add(bytes, SeqCst) + bytes;
        self.most.fetch_max(held, SeqCst);
    }

    /// Notes a page that has been freed.
    pub fn remove(&self, bytes: u64) {
        self.held.fetch_sub(bytes, SeqCst);
    }
}

/// Whether the program has used up most of the room that the pool leaves.
pub(crate) fn is_tight() -> bool {
    !leaves(0, |limit| headroom(limit) / 2)
}

/// Room that is kept for work in progress, so that two compiles do not count on the same bytes.
#[must_use]
pub struct Claim(u64);

impl Claim {
    /// Waits while it is only other claims that are in the way. The caller holds none.
    pub fn new(bytes: u64) -> Result<Self> {
        loop {
            let others = CLAIMED.load(SeqCst);
            if has(bytes) {
                if (CLAIMED.compare_exchange(others, others + bytes, SeqCst, SeqCst)).is_ok() {
                    return Ok(Self(bytes));
                }
            } else if others > 0 || CLAIMED.load(SeqCst) > 0 {
                std::thread::sleep(Duration::from_millis(1));
            } else {
                return Err(Error::out_of_host_memory(bytes));
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.fetch_sub(self.0, SeqCst);
    }
}

/// The claims stayed with their threads.
pub(super) fn inherit() {
    CLAIMED.store(0, SeqCst);
}

/// The address space that glibc asks for when it gives a thread a heap. It keeps half.
pub const HEAP_BYTES: u64 = 128 << 20;

/// Whether this thread can make many small allocations. A thread for which glibc could not reserve a
/// heap takes a whole page for each, and soon runs out.
pub fn has_heap() -> bool {
    // SAFETY: the block is only measured, and then freed.
    #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
    unsafe {
        let block = std::hint::black_box(libc::malloc(1));
        let is_small = !block.is_null() && libc::malloc_usable_size(block) < 1024;
        libc::free(block);
        is_small
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu", not(miri))))]
    true
}

/// Whether the process may make a few more memory mappings. Linux limits their number.
pub fn has_mappings() -> bool {
    // SAFETY: the range is new, nothing reads or writes it, and it is unmapped whole.
    #[cfg(all(target_os = "linux", not(miri)))]
    unsafe {
        const PARTS: usize = 9;
        /// A multiple of every page size.
        const PART: usize = 64 << 10;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANON;
        let start = libc::mmap(
            std::ptr::null_mut(),
            PARTS * PART,
            libc::PROT_NONE,
            kind,
            -1,
            0,
        );
        if start == libc::MAP_FAILED {
            return false;
        }
        let splits = |at| libc::mprotect(start.byte_add(at * PART), PART, libc::PROT_READ) == 0;
        let has_split = (1..PARTS).step_by(2).all(splits);
        libc::munmap(start, PARTS * PART);
        has_split
    }
    #[cfg(not(all(target_os = "linux", not(miri))))]
    true
}

/// Says that this thread is tracing with less than it asked for, so that a refusal may not come again.
pub fn note_shortage() {
    WAS_SHORT.set(true);
}

/// Whether a shortage has been noted since the last call.
pub(crate) fn take_shortage() -> bool {
    WAS_SHORT.take()
}
