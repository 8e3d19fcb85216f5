//! What could not be ruled out for a launch.

use gridlane_ir::{Kernel, Site, Value};
use smallvec::{SmallVec, smallvec};

/// One thing that may happen in a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Risk {
    SplitGrid,
    LongLoops,
    Offset { binding: u32 },
    Failure(Site),
    HighBits(Value),
    FarShift(Value),
}

/// A set of things that may happen in a kernel. Code that allows for one set is right for every
/// launch whose own set lies within it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Risks {
    buffers: usize,
    sites: usize,
    values: usize,
    /// In the order of [`Risk`]'s variants, with the two bits of a value side by side.
    bits: SmallVec<[u64; 4]>,
}

impl Risks {
    pub(crate) fn none(kernel: &Kernel) -> Self {
        let (buffers, values) = (kernel.buffers().count(), kernel.values().len());
        let sites = (0..).map_while(|index| kernel.site(index)).count();
        Self {
            buffers,
            sites,
            values,
            bits: smallvec![0; (2 + buffers + sites + 2 * values).div_ceil(64)],
        }
    }

    fn place(&self, risk: Risk) -> (usize, u64) {
        let of_value = |value: Value| 2 + self.buffers + self.sites + 2 * value.index();
        let bit = match risk {
            Risk::SplitGrid => 0,
            Risk::LongLoops => 1,
            Risk::Offset { binding } => 2 + binding as usize,
            Risk::Failure(site) => 2 + self.buffers + site.index(),
            Risk::HighBits(value) => of_value(value),
            Risk::FarShift(value) => of_value(value) + 1,
        };
        (bit / 64, 1 << (bit % 64))
    }

    pub(crate) fn add(&mut self, risk: Risk) {
        let (word, bit) = self.place(risk);
        self.bits[word] |= bit;
    }

    fn has(&self, risk: Risk) -> bool {
        let (word, bit) = self.place(risk);
        self.bits[word] & bit != 0
    }

    /// Whether the grid may take several dispatches.
    pub fn may_split_grid(&self) -> bool {
        self.has(Risk::SplitGrid)
    }

    /// Whether a unit's loops may have more than [`max_rounds`](crate::Capabilities::max_rounds).
    pub fn may_loop_long(&self) -> bool {
        self.has(Risk::LongLoops)
    }

    /// Whether this buffer may start off a multiple of
    /// [`buffer_alignment`](crate::Capabilities::buffer_alignment).
    pub fn may_be_offset(&self, binding: u32) -> bool {
        self.has(Risk::Offset { binding })
    }

    /// Adds that risk, for code that has turned out not to depend on where the buffer starts.
    pub fn allow_offset(&mut self, binding: u32) {
        self.add(Risk::Offset { binding });
    }

    /// Whether this check may fail.
    pub fn may_fail(&self, site: Site) -> bool {
        self.has(Risk::Failure(site))
    }

    /// Whether this 64-bit integer may be 2³² or more. Any that a later pass made may be.
    pub fn may_have_high_bits(&self, value: Value) -> bool {
        value.index() >= self.values || self.has(Risk::HighBits(value))
    }

    /// Whether the 64-bit shift with this result may be by 32 or more.
    pub(crate) fn may_shift_far(&self, result: Value) -> bool {
        result.index() >= self.values || self.has(Risk::FarShift(result))
    }

    /// How many there are.
    pub fn count(&self) -> u32 {
        self.bits.iter().map(|word| word.count_ones()).sum()
    }

    /// Whether each of `other` is one of these.
    pub fn includes(&self, other: &Self) -> bool {
        (self.bits.iter().zip(&other.bits)).all(|(own, other)| other & !own == 0)
    }

    /// Adds each of `other`.
    pub fn include(&mut self, other: &Self) {
        (self.bits.iter_mut().zip(&other.bits)).for_each(|(own, other)| *own |= other);
    }
}
