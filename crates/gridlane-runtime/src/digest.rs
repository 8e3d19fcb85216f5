//! Hashes that are long enough to stand for what was hashed, in any process.

use std::fmt;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;
use twox_hash::XxHash3_128;

/// Collects bytes. They are hashed in one go, since `Hash` gives them a few at a time.
#[derive(Default)]
pub(crate) struct Digest(SmallVec<[u8; 256]>);

impl Digest {
    pub(crate) fn of(value: &(impl Hash + ?Sized)) -> u128 {
        let mut digest = Self::default();
        value.hash(&mut digest);
        digest.value()
    }

    pub(crate) fn value(&self) -> u128 {
        checksum(&self.0)
    }
}

pub(crate) fn checksum(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.value() as u64
    }
}

impl fmt::Write for Digest {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}
