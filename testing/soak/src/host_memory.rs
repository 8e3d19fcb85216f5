//! How much of the host's memory this process holds.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

const MIB: usize = 1 << 20;

/// The runtime keeps the tables of past batches, up to a bound that is reached at no fixed time.
const HEAP_SLACK: usize = 4 * MIB;
/// The system's allocator keeps some of what is freed, even when asked not to.
const RESIDENT_SLACK: usize = 16 * MIB;

static HEAP: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call goes to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let address = unsafe { System.alloc(layout) };
        if !address.is_null() {
            HEAP.fetch_add(layout.size(), Ordering::Relaxed);
        }
        address
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(address, layout) }
    }
}

#[derive(Clone, Copy)]
pub struct Sample {
    /// Bytes that Rust code has allocated and not freed.
    pub heap: usize,
    /// These include pages, stacks and what LLVM and drivers hold. `None` where there is no `/proc`.
    pub resident: Option<usize>,
}

/// glibc keeps over 100 MiB of freed memory in its threads' arenas. That swings by more than a slow
/// leak adds.
fn give_back_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}

impl Sample {
    pub fn now() -> Self {
        give_back_freed_memory();
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kib = line.and_then(|line| line.split_whitespace().next()?.parse::<usize>().ok());
        Self {
            heap: HEAP.load(Ordering::Relaxed),
            resident: kib.map(|kib| kib << 10),
        }
    }
}

/// Checks that the last sample is little above the most of the first quarter, which is the warm-up.
pub fn check_flat(samples: &[Sample]) -> Result<(), String> {
    let (early, last) = (
        &samples[..samples.len().div_ceil(4)],
        samples[samples.len() - 1],
    );
    let check = |name: &str, bytes: fn(&Sample) -> usize, slack: usize| {
        let (from, to) = (early.iter().map(bytes).max().unwrap_or(0), bytes(&last));
        if to > from + slack {
            return Err(format!("{name} grew from {from} to {to} bytes"));
        }
        Ok(())
    };
    check("the heap", |sample| sample.heap, HEAP_SLACK)?;
    check(
        "resident memory",
        |sample| sample.resident.unwrap_or(0),
        RESIDENT_SLACK,
    )
}
