//! What could not be ruled out for a launch.

use gridlane_ir::{Kernel, Site, Value};

/// A set of things that may happen in a kernel. Code that allows for one set is right for every
/// launch whose own set lies within it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Risks {
    values: usize,
    /// Two bits for each value, then one for each check.
    bits: Vec<u64>,
    /// Whether a unit's loops may have so many rounds that a software driver cuts them short.
    pub long_loops: bool,
    /// Whether a buffer may start after the start of its binding.
    pub offsets: bool,
}

impl Risks {
    pub(super) fn none(kernel: &Kernel) -> Self {
        let values = kernel.values().len();
        let sites = (0..).map_while(|index| kernel.site(index)).count();
        Self {
            values,
            bits: vec![0; (2 * values + sites).div_ceil(64)],
            long_loops: false,
            offsets: false,
        }
    }

    fn add(&mut self, bit: usize) {
        self.bits[bit / 64] |= 1 << (bit % 64);
    }

    fn has(&self, bit: usize) -> bool {
        self.bits[bit / 64] >> (bit % 64) & 1 != 0
    }

    pub(super) fn add_high_bits(&mut self, value: Value) {
        self.add(2 * value.index());
    }

    pub(super) fn add_far_shift(&mut self, result: Value) {
        self.add(2 * result.index() + 1);
    }

    pub(super) fn add_failure(&mut self, site: Site) {
        self.add(2 * self.values + site.index());
    }

    /// Whether this 64-bit integer may be 2³² or more. Any that a later pass made may be.
    pub(super) fn may_have_high_bits(&self, value: Value) -> bool {
        value.index() >= self.values || self.has(2 * value.index())
    }

    /// Whether the 64-bit shift with this result may be by 32 or more.
    pub(super) fn may_shift_far(&self, result: Value) -> bool {
        result.index() >= self.values || self.has(2 * result.index() + 1)
    }

    pub(super) fn may_fail(&self, site: Site) -> bool {
        self.has(2 * self.values + site.index())
    }

    pub(crate) fn includes(&self, other: &Self) -> bool {
        self.long_loops >= other.long_loops
            && self.offsets >= other.offsets
            && self
                .bits
                .iter()
                .zip(&other.bits)
                .all(|(own, other)| other & !own == 0)
    }

    pub(crate) fn include(&mut self, other: &Self) {
        self.long_loops |= other.long_loops;
        self.offsets |= other.offsets;
        self.bits
            .iter_mut()
            .zip(&other.bits)
            .for_each(|(own, other)| *own |= other);
    }
}
