//! Finds how much of a range of this process's memory has yet to be written.

/// The bytes of a mapped range that writing it would take from the system.
#[cfg(all(target_os = "linux", not(miri)))]
pub(super) fn untouched(start: usize, bytes: u64) -> u64 {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    const PAGES_AT_ONCE: usize = 4096;
    /// Present, and mapped only here. A page that was only read is the system's one page of zeros.
    const OWN: u64 = 1 << 63 | 1 << 56;

    // SAFETY: `sysconf` only reads its argument.
    let page = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096);
    let pages = start / page..(start + bytes as usize).div_ceil(page);
    let map = File::open("/proc/self/pagemap").ok();
    let mut entries = vec![[0; 8]; pages.len().min(PAGES_AT_ONCE)];
    let mut missing = 0;
    for first in pages.clone().step_by(PAGES_AT_ONCE) {
        let count = PAGES_AT_ONCE.min(pages.end - first);
        let (entries, offset) = (&mut entries[..count], first as u64 * 8);
        let read = |map: &File| {
            map.read_exact_at(entries.as_flattened_mut(), offset)
                .is_ok()
        };
        if map.as_ref().is_some_and(read) {
            let is_missing = |entry: &&[u8; 8]| u64::from_ne_bytes(**entry) & OWN != OWN;
            missing += entries.iter().filter(is_missing).count();
            continue;
        }
        // Some sandboxes hide the map. This way takes a page that was only read for written.
        let resident = &mut entries.as_flattened_mut()[..count];
        resident.fill(0);
        let address = std::ptr::without_provenance_mut(first * page);
        // SAFETY: it writes one byte for each page, and touches none of the pages.
        unsafe { libc::mincore(address, count * page, resident.as_mut_ptr()) };
        missing += resident.iter().filter(|&&flags| flags & 1 == 0).count();
    }
    bytes.min((missing * page) as u64)
}

/// Elsewhere the system gives no figure to subtract this from.
#[cfg(not(all(target_os = "linux", not(miri))))]
pub(super) fn untouched(_: usize, bytes: u64) -> u64 {
    bytes
}
