//! Machine code in a form that needs no code generator to load, on any system.
//!
//! An *image* is a kernel's code and constants in one piece, which runs from any page's start. Only the
//! addresses of [helpers](Helper) are filled in when it is mapped.

mod elf;
mod helpers;
mod link;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gridlane_runtime::process::room;
use memmap2::{Mmap, MmapMut};

pub(crate) use helpers::Helper;
#[cfg(feature = "cranelift")]
pub(crate) use link::{Fixup, Linker};

use crate::error::{CodeError, Result};

/// The images that are mapped, and the most that may be, or 0 before that is known.
static LIVE: AtomicUsize = AtomicUsize::new(0);
static MOST_LIVE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Image {
    bytes: Vec<u8>,
    entry: u32,
    /// The places that get a helper's address.
    imports: Vec<(u32, Helper)>,
}

/// Executable code, unmapped when this is dropped.
pub(crate) struct Code {
    pages: Mmap,
    entry: usize,
}

impl Image {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let imports = self.imports.iter().flat_map(|&(at, helper)| [at, helper.0]);
        let words = [self.entry, self.imports.len() as u32].into_iter();
        out.extend(words.chain(imports).flat_map(u32::to_le_bytes));
        out.extend(&self.bytes);
    }

    pub(crate) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut word = || {
            let word;
            (word, bytes) = bytes.split_first_chunk()?;
            Some(u32::from_le_bytes(*word))
        };
        let entry = word()?;
        let imports = (0..word()?).map(|_| Some((word()?, Helper(word()?))));
        let imports: Vec<_> = imports.collect::<Option<_>>()?;
        let fits = |at: u32, len: usize| at as usize + len <= bytes.len();
        (fits(entry, 1) && imports.iter().all(|it| fits(it.0, 8))).then(|| Self {
            bytes: bytes.to_vec(),
            entry,
            imports,
        })
    }

    /// The pages are written first, and only then made executable and read-only.
    pub(crate) fn map(&self) -> Result<Code> {
        let most = most_live();
        if LIVE.load(Relaxed) >= most {
            return Err(CodeError::Shortage(format!(
                "{most} compiled kernels are alive, the most that the system's limit on memory \
                 mappings leaves room for; use fewer variants, or raise vm.max_map_count"
            )));
        }
        let refused = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::OutOfMemory if room::has_mappings() => {
                CodeError::NoRoom(self.bytes.len() as u64)
            }
            std::io::ErrorKind::OutOfMemory => CodeError::shortage(crate::guard::NO_MAPPINGS),
            _ => CodeError::failed("the system gives no executable memory", error),
        };
        let mut pages = MmapMut::map_anon(self.bytes.len()).map_err(refused)?;
        pages.copy_from_slice(&self.bytes);
        for &(at, helper) in &self.imports {
            let unknown = || CodeError::failed("the code cannot be loaded", "a helper is missing");
            let address = helper.address().ok_or_else(unknown)?;
            pages[at as usize..][..8].copy_from_slice(&address.to_le_bytes());
        }
        let pages = pages.make_exec().map_err(refused)?;
        // SAFETY: the range is mapped. The processor may still hold what was at these addresses before.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            clear_cache::clear_cache(pages.as_ptr_range().start, pages.as_ptr_range().end);
        }
        LIVE.fetch_add(1, Relaxed);
        let entry = self.entry as usize;
        Ok(Code { pages, entry })
    }
}

/// A process that has used up Linux's allowance of mappings can no longer allocate anything.
fn most_live() -> usize {
    if MOST_LIVE.load(Relaxed) == 0 {
        let allowance = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
        let allowance = allowance.and_then(|text| text.trim().parse::<usize>().ok());
        MOST_LIVE.store(allowance.map_or(usize::MAX, |it| it / 4), Relaxed);
    }
    MOST_LIVE.load(Relaxed)
}

impl Code {
    /// Valid while `self` lives.
    pub(crate) fn entry(&self) -> *const () {
        self.pages[self.entry..].as_ptr().cast()
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        let start = self.pages.as_ptr().addr();
        start..start + self.pages.len()
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        LIVE.fetch_sub(1, Relaxed);
    }
}
