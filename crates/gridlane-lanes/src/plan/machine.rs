//! The processor, as far as the plan needs to know it.

/// The instructions that a processor has for dot products of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dots {
    /// It has none.
    None,
    /// SSSE3's, which sum pairs of an unsigned and a signed byte in 16 bits.
    Pairs,
    /// VNNI's, for four unsigned bytes by four signed ones.
    Mixed,
    /// ARM's, for four bytes by four of the same sign.
    Alike,
}

/// What the lane compiler needs to know of the processor and the device.
#[derive(Clone, Debug, Hash)]
pub struct Machine {
    pub(crate) vector_bits: u32,
    /// Whether masks have registers of their own, and masked stores are cheap.
    pub(crate) mask_registers: bool,
    /// Whether one instruction loads each lane from an address of its own.
    pub(crate) gathers: bool,
    /// How many vector registers there are.
    pub(crate) registers: u32,
    /// The plane that kernels see.
    pub plane_dim: u32,
    /// The widths to choose from for a kernel that cannot tell.
    pub(crate) widths: Vec<u32>,
    pub(crate) fma: bool,
    pub(crate) dots: Dots,
    /// Whether the kernel at hand can tell its planes apart, and so must have those of `plane_dim`.
    pub(crate) is_seen: bool,
}

impl Machine {
    /// Two vectors of 32-bit lanes make a plane, so that each hides the other's latency. A
    /// `plane_dim` from the settings binds every kernel.
    pub fn new(vector_bits: u32, is_x86: bool, fma: bool, plane_dim: Option<u32>) -> Self {
        let lanes = vector_bits / 32;
        let usual = || vec![2 * lanes, lanes, 4 * lanes, 1];
        let widths = plane_dim.map_or_else(usual, |only| vec![only]);
        let mask_registers = vector_bits == 512;
        Self {
            vector_bits,
            mask_registers,
            gathers: is_x86 && vector_bits >= 256,
            registers: if is_x86 && !mask_registers { 16 } else { 32 },
            plane_dim: widths[0],
            widths,
            fma,
            dots: Dots::None,
            is_seen: true,
        }
    }

    /// The same, but kernels that can tell their planes apart see this many units in one.
    #[must_use]
    pub fn seen_as(self, plane_dim: u32) -> Self {
        Self { plane_dim, ..self }
    }

    /// The same, with these instructions.
    #[must_use]
    pub fn with_dots(self, dots: Dots) -> Self {
        Self { dots, ..self }
    }

    /// The bytes within which one instruction shuffles elements of this size.
    pub(crate) const fn shuffle_bytes(&self, element: u32) -> u32 {
        if element < 4 && !self.mask_registers {
            16
        } else {
            self.vector_bits / 8
        }
    }

    /// Whether one instruction loads or stores the active lanes of a line of such elements.
    pub(crate) const fn masks(&self, element: u32) -> bool {
        self.mask_registers || self.gathers && element >= 4
    }

    /// The lanes of a plane that take their elements from the same one or two registers, if the
    /// processor can pick those by numbers that are known only at run time.
    pub(crate) fn permuted_lanes(&self, width: u32, element: u32) -> Option<u32> {
        (self.gathers && width >= 4 && element <= 4).then(|| width.min(self.vector_bits / 32))
    }
}
