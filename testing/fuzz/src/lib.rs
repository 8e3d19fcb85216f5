//! Compares devices with the interpreter on seeded random kernels.
//!
//! A [`Case`] stands for a kernel, its grid and its arguments. Every kernel ends, has no race, reads nothing unwritten,
//! and has one right result, up to the bits of a NaN. [`check`] runs it, as built, on the interpreter, and compares each
//! [`Subject`] with that, also with arguments that are just too small.
//! [`shrink`] cuts a failing case down.

mod check;
mod choices;
mod generate;
mod guarded;
mod loose;
mod proof;
mod shrink;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::{fmt, str::FromStr};

use gridlane_ir::{Builder, Ty};

pub use check::{Outcome, Subject, check, compare};
pub use choices::choices;
pub use loose::bears_loose_floats;
pub use shrink::shrink;

/// Seeds from here on give kernels that are mostly structs, patterned indices, small numbers and
/// images. A seed's kernel never
/// changes, so a seed that has found a fault stays a test of it.
pub const FIRST_SHAPED_SEED: u64 = 1_000_000;

/// A seed, and the parts of its kernel to leave out. It prints as `17` or `17-3fa1-90c2`, and parses back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Case {
    /// Decides everything else.
    pub seed: u64,
    /// Statements to skip and expressions to make constant, from [`Sample::parts`].
    pub pruned: BTreeSet<u32>,
}

impl Case {
    /// The whole kernel of this seed.
    pub fn new(seed: u64) -> Case {
        Case {
            seed,
            pruned: BTreeSet::new(),
        }
    }

    /// Builds the kernel and its arguments.
    pub fn generate(&self) -> Sample {
        generate::sample(self)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.seed)?;
        self.pruned
            .iter()
            .try_for_each(|part| write!(f, "-{part:x}"))
    }
}

impl FromStr for Case {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Case, Self::Err> {
        let mut numbers = text.split('-');
        let seed = numbers.next().unwrap_or("").parse()?;
        Ok(Case {
            seed,
            pruned: numbers
                .map(|part| u32::from_str_radix(part, 16))
                .collect::<Result<_, _>>()?,
        })
    }
}

/// A launch.
pub struct Sample {
    /// The kernel, ready to finish. An unchecked one has no fault.
    pub builder: Builder,
    /// Cubes on each axis.
    pub cube_count: [u32; 3],
    /// The plane width to ask for; `None` only if the kernel does not depend on it.
    pub plane_dim: Option<u32>,
    /// The buffer arguments, in order.
    pub buffers: Vec<Data>,
    /// The bits of the scalar arguments, in order.
    pub scalars: Vec<u64>,
    /// What could be pruned, each before its own parts.
    pub parts: Vec<u32>,
    strains: Vec<Strain>,
    /// Buffers in which several units have the same index, of which only one stores.
    shared_buffers: Vec<usize>,
}

/// A change to the arguments of a checked kernel that may put an access out of range. Trying one costs no compilation.
#[derive(Clone, Copy, Debug)]
enum Strain {
    /// Cuts a buffer short. If `by_one`, only its one index beyond the new end can fault.
    Buffer {
        binding: usize,
        len: usize,
        by_one: bool,
    },
    /// Moves an access down, so that only an index of -1 can fault.
    Scalar { nth: usize, bits: u64 },
}

impl Strain {
    fn apply(self, mut sample: Sample) -> Sample {
        match self {
            Self::Buffer { binding, len, .. } => sample.buffers[binding].elements.truncate(len),
            Self::Scalar { nth, bits } => sample.scalars[nth] = bits,
        }
        sample
    }

    /// Whether all units that fault do so with the same details.
    fn has_one_fault(self) -> bool {
        !matches!(self, Self::Buffer { by_one: false, .. })
    }
}

/// The contents of a buffer.
#[derive(Clone, Debug)]
pub struct Data {
    /// The type of its elements.
    pub ty: Ty,
    /// Whether the kernel takes it for writing.
    pub writable: bool,
    /// The bits of each element.
    pub elements: Vec<u64>,
}

impl Data {
    /// The elements as they lie in memory.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.elements
            .iter()
            .flat_map(|bits| {
                bits.to_le_bytes()
                    .into_iter()
                    .take(self.ty.bytes() as usize)
            })
            .collect()
    }

    /// The same buffer with other contents.
    pub fn with_bytes(&self, bytes: &[u8]) -> Data {
        let bits = |element: &[u8]| {
            element
                .iter()
                .rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
        };
        Data {
            elements: bytes.chunks(self.ty.bytes() as usize).map(bits).collect(),
            ..*self
        }
    }

    /// Whether two elements are equal, counting all NaNs as one.
    fn same(&self, a: u64, b: u64) -> bool {
        a == b
            || (self.ty.is_float()
                && self.ty.decode_float(a).is_nan()
                && self.ty.decode_float(b).is_nan())
    }
}
