//! A page that the pool has been given, and that has no buffer yet.
//!
//! A browser frees old pages, and says whether it has memory for a new one, only while the program awaits. So there the
//! pool gets a promise, which the recorder fulfils when it comes to the page's first command.

use std::collections::BTreeMap;
use std::ops::Range;

use gridlane_runtime::Error;

const BLOCK_BYTES: u64 = 1 << 20;

pub(crate) fn no_memory() -> Error {
    Error::Device(
        "the browser has no more memory for the device; drop buffers and call `memory_cleanup`, \
         or set a budget with `Settings::with_memory_budget`"
            .to_owned(),
    )
}

/// What has been written to the page while the browser had no memory for it. All other bytes are zero.
#[derive(Default)]
pub(crate) struct Promise {
    /// By their offsets.
    blocks: BTreeMap<u64, Vec<u8>>,
}

/// The offset of each block that `len` bytes at `offset` touch, and their common range in the block and in the bytes.
fn overlaps(offset: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let end = offset + len as u64;
    (offset / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES)).map(move |block| {
        let start = block * BLOCK_BYTES;
        let common = [offset.max(start), end.min(start + BLOCK_BYTES)];
        let from = |origin| (common[0] - origin) as usize..(common[1] - origin) as usize;
        (start, from(start), from(offset))
    })
}

impl Promise {
    /// Of the host's memory.
    pub(crate) fn held_bytes(&self) -> u64 {
        self.blocks.len() as u64 * BLOCK_BYTES
    }

    pub(crate) fn into_blocks(self) -> impl Iterator<Item = (u64, Vec<u8>)> {
        self.blocks.into_iter()
    }

    /// Gives `None` if that takes more than `room` new bytes, or than the host has.
    pub(crate) fn write(&mut self, offset: u64, bytes: &[u8], mut room: u64) -> Option<()> {
        for (start, in_block, in_bytes) in overlaps(offset, bytes.len()) {
            let bytes = &bytes[in_bytes];
            if !self.blocks.contains_key(&start) && bytes.iter().any(|&byte| byte != 0) {
                room = room.checked_sub(BLOCK_BYTES)?;
                let mut block = Vec::new();
                block.try_reserve_exact(BLOCK_BYTES as usize).ok()?;
                block.resize(BLOCK_BYTES as usize, 0);
                self.blocks.insert(start, block);
            }
            if let Some(block) = self.blocks.get_mut(&start) {
                block[in_block].copy_from_slice(bytes);
            }
        }
        Some(())
    }

    pub(crate) fn read(&self, offset: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        for (start, in_block, in_bytes) in overlaps(offset, len) {
            if let Some(block) = self.blocks.get(&start) {
                bytes[in_bytes].copy_from_slice(&block[in_block]);
            }
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_back_across_blocks_and_zeros_take_no_room() {
        let (mut promise, edge) = (Promise::default(), 5 * BLOCK_BYTES);
        assert_eq!(promise.write(0, &[0; 100], 0), Some(()));
        assert_eq!(promise.write(edge - 2, &[1, 2, 3], BLOCK_BYTES), None);
        assert_eq!(promise.write(edge - 2, &[1, 2, 3], BLOCK_BYTES), Some(()));
        assert_eq!(promise.write(edge - 1, &[0], 0), Some(()));
        assert_eq!(promise.read(edge - 3, 5), [0, 1, 0, 3, 0]);
        assert_eq!(promise.read(BLOCK_BYTES - 1, 2), [0, 0]);
        assert_eq!(promise.held_bytes(), 2 * BLOCK_BYTES);
    }
}
