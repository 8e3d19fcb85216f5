//! The ledger over a machine that is only figures, and the reading of the system's own.

use std::cell::{Cell, RefCell};
use std::path::Path;

use super::*;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

#[derive(Default)]
struct Machine {
    /// What other programs leave.
    free: Cell<u64>,
    /// The addresses and sizes of the grants that have been written.
    written: RefCell<FxHashMap<usize, u64>>,
    next: Cell<usize>,
}

impl Figures for Machine {
    fn available(&self) -> Option<u64> {
        let written: u64 = self.written.borrow().values().sum();
        Some(self.free.get().saturating_sub(written))
    }

    fn untouched(&self, start: usize, bytes: u64) -> u64 {
        bytes - self.written.borrow().get(&start).unwrap_or(&0)
    }
}

impl Ledger<Machine> {
    /// A machine of 16 GiB, whose margin is 1,088 MiB.
    fn with_free(bytes: u64) -> Self {
        let ledger = Self::new(Machine::default(), 16 * GIB);
        ledger.figures.free.set(bytes);
        ledger
    }

    fn take(&mut self, need: Need, bytes: u64) -> Option<usize> {
        let address = self.figures.next.get() + 1;
        self.figures.next.set(address);
        let granted = self.grant(need, bytes, || ptr::without_provenance_mut(address));
        granted.map(<*mut u8>::addr)
    }

    /// Takes pieces until one is refused, writes `written` bytes of each, and gives their sum.
    fn fill(&mut self, need: Need, piece: u64, written: u64) -> u64 {
        let mut total = 0;
        while let Some(address) = self.take(need, piece) {
            self.figures.written.borrow_mut().insert(address, written);
            total += piece;
            assert!(total <= 16 * GIB, "more than the machine has was granted");
        }
        total
    }
}

#[test]
fn pages_stop_short_of_what_is_free_whether_or_not_they_are_written() {
    for piece in [MIB, 64 * MIB] {
        for written in [0, piece] {
            let total = Ledger::with_free(6 * GIB).fill(Need::Page, piece, written);
            assert_eq!(total, 6 * GIB - 1088 * MIB);
        }
    }
    let half_written = Ledger::with_free(6 * GIB).fill(Need::Page, 64 * MIB, 32 * MIB);
    assert_eq!(half_written, 6 * GIB - 1088 * MIB);
}

#[test]
fn a_shortage_that_has_passed_leaves_no_mark() {
    let mut ledger = Ledger::with_free(2 * GIB);
    assert_eq!(ledger.take(Need::Page, 4 * GIB), None);
    ledger.figures.free.set(8 * GIB);
    let first = ledger.take(Need::Page, 4 * GIB).unwrap();
    assert_eq!(ledger.take(Need::Page, 4 * GIB), None);
    ledger.release(first);
    assert!(ledger.take(Need::Page, 4 * GIB).is_some());

    // What others take later counts too.
    ledger.figures.free.set(5 * GIB);
    assert_eq!(ledger.take(Need::Page, GIB), None);
}

#[test]
fn a_full_pool_leaves_half_of_the_margin_to_copies() {
    let mut ledger = Ledger::with_free(6 * GIB);
    ledger.fill(Need::Page, 32 * MIB, 0);
    assert_eq!(ledger.fill(Need::Copy, 32 * MIB, 0), 544 * MIB);
}

#[test]
fn a_budget_is_honoured_and_counts_against_pools_without_one() {
    let mut ledger = Ledger::with_free(4 * GIB);
    assert!(ledger.take(Need::BudgetedPage, 12 * GIB).is_some());
    assert_eq!(ledger.take(Need::Page, MIB), None);
    assert!(ledger.take(Need::Copy, GIB).is_some());
    assert_eq!(ledger.take(Need::Copy, 3 * GIB), None);
}

#[cfg(all(target_os = "linux", not(miri)))]
#[test]
fn only_pages_that_were_written_count_as_touched() {
    const BYTES: usize = 1 << 20;
    let (access, kind) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANON,
    );
    // SAFETY: all accesses lie in the new mapping, which nothing else knows of.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), BYTES, access, kind, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        libc::madvise(start, BYTES, libc::MADV_NOHUGEPAGE);
        let untouched = || touched::untouched(start.addr(), BYTES as u64);
        assert_eq!(untouched(), MIB);
        assert_eq!(start.cast::<u8>().add(BYTES - 1).read_volatile(), 0);
        start.cast::<u8>().write_bytes(1, BYTES / 4);
        assert_eq!(untouched(), 3 * MIB / 4);
        libc::munmap(start, BYTES);
    }
}

fn reader(files: &[(&str, &str)]) -> impl Fn(&Path) -> Option<String> {
    move |path| {
        let file = files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| text.to_string())
    }
}

fn limit(files: &[(&str, &str)]) -> Option<u64> {
    system::tightest_limit(&reader(files))
}

#[test]
fn the_group_with_the_least_room_decides_and_cached_files_are_room() {
    let mut files = vec![("/proc/meminfo", "MemFree: 1 kB\nMemAvailable:   50 kB\n")];
    assert_eq!(system::available_in(&reader(&files)), Some(51_200));
    files.extend([
        UNIFIED,
        ("/proc/self/cgroup", "4:memory:/x\n0::/jobs/a\n"),
        ("/sys/fs/cgroup/jobs/a/memory.max", "5000\n"),
        ("/sys/fs/cgroup/jobs/a/memory.current", "1000\n"),
        ("/sys/fs/cgroup/jobs/memory.max", "9000\n"),
        ("/sys/fs/cgroup/jobs/memory.current", "8000\n"),
        (
            "/sys/fs/cgroup/jobs/memory.stat",
            "file 900\ninactive_file 500\nactive_file 200\n",
        ),
    ]);
    assert_eq!(system::available_in(&reader(&files)), Some(1700));

    files[1].1 = "2 0 0:2 / /cg ro - cgroup none rw,memory\n";
    files.extend([
        ("/cg/memory.limit_in_bytes", "9223372036854771712\n"),
        ("/cg/x/memory.limit_in_bytes", "4096\n"),
        ("/cg/x/memory.usage_in_bytes", "4000\n"),
        ("/cg/x/memory.stat", "active_file 1\ntotal_active_file 4\n"),
    ]);
    assert_eq!(system::available_in(&reader(&files)), Some(100));
    assert_eq!(system::available_in(&reader(&[])), None);
}

const UNIFIED: (&str, &str) = (
    "/proc/self/mountinfo",
    "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 none rw\n",
);

#[test]
fn a_parent_group_can_set_the_limit() {
    let files = [
        UNIFIED,
        ("/proc/self/cgroup", "0::/jobs/a/b\n"),
        ("/sys/fs/cgroup/jobs/a/b/memory.max", "max\n"),
        ("/sys/fs/cgroup/jobs/a/memory.max", "9000\n"),
        ("/sys/fs/cgroup/jobs/memory.max", "5000\n"),
    ];
    assert_eq!(limit(&files), Some(5000));
}

#[test]
fn a_container_sees_its_version_1_group_as_the_root() {
    let files = [
        (
            "/proc/self/mountinfo",
            "1 0 0:1 /docker/x /cg/cpu ro - cgroup none rw,cpu\n2 0 0:2 /docker/x /cg/mem ro - cgroup none rw,memory\n",
        ),
        ("/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/x\n"),
        ("/cg/cpu/memory.limit_in_bytes", "1\n"),
        ("/cg/mem/memory.limit_in_bytes", "4096\n"),
    ];
    assert_eq!(limit(&files), Some(4096));
}

#[test]
fn missing_or_garbled_files_set_no_limit() {
    assert_eq!(limit(&[]), None);
    assert_eq!(
        limit(&[
            UNIFIED,
            ("/proc/self/cgroup", "0::/\n"),
            ("/sys/fs/cgroup/memory.max", "max\n")
        ]),
        None
    );
    assert_eq!(
        limit(&[
            ("/proc/self/mountinfo", " - \n- -\n1 2 3 4 5 - cgroup2"),
            ("/proc/self/cgroup", "::\n:")
        ]),
        None
    );
}
