//! The processor that code is made for. It is found out with no help from a code generator.

use gridlane_lanes::Dots;
use gridlane_runtime::bundle::digest;
use gridlane_runtime::{Error, Result};

/// A family of processors. On one architecture, each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum InstructionSet {
    Sse2,
    /// With the rest of x86-64-v3.
    Avx2,
    /// With the rest of x86-64-v4.
    Avx512,
    Neon,
}

impl InstructionSet {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "sse2" | "x86-64" => Some(Self::Sse2),
            "avx2" | "haswell" => Some(Self::Avx2),
            "avx512" => Some(Self::Avx512),
            "neon" | "aarch64" => Some(Self::Neon),
            _ => None,
        }
    }

    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Sse2 => "sse2",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        }
    }

    /// The best that this processor has, if Gridlane makes code for its architecture.
    pub(crate) fn here() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            let v3 = has!("sse3" "ssse3" "sse4.1" "sse4.2" "popcnt" "avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt");
            let v4 = has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl");
            Some(match (v3, v4) {
                (true, true) => Self::Avx512,
                (true, false) => Self::Avx2,
                (false, _) => Self::Sse2,
            })
        }
        #[cfg(not(target_arch = "x86_64"))]
        cfg!(all(target_arch = "aarch64", target_endian = "little")).then_some(Self::Neon)
    }

    pub(crate) fn runs_here(self) -> bool {
        Self::here().is_some_and(|best| best.is_x86() == self.is_x86() && self <= best)
    }

    pub(crate) const fn is_x86(self) -> bool {
        !matches!(self, Self::Neon)
    }

    pub(crate) const fn has_fma(self) -> bool {
        !matches!(self, Self::Sse2)
    }

    /// The width of its widest vector registers.
    pub(crate) const fn vector_bits(self) -> u32 {
        match self {
            Self::Sse2 | Self::Neon => 128,
            Self::Avx2 => 256,
            Self::Avx512 => 512,
        }
    }

    /// Code is made as for Linux on every system, since we load it ourselves.
    pub(crate) const fn triple(self) -> &'static str {
        match self.is_x86() {
            true => "x86_64-unknown-linux-gnu",
            false => "aarch64-unknown-linux-gnu",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) set: InstructionSet,
    /// If the code may use all that this processor has, a digest of what that is.
    pub(crate) native: Option<u128>,
}

impl From<InstructionSet> for Target {
    fn from(set: InstructionSet) -> Self {
        Self { set, native: None }
    }
}

impl Target {
    /// The baseline that `GRIDLANE_CPU_TARGET` names, if it names one.
    pub(crate) fn named(name: Option<&str>) -> Result<Option<Self>> {
        let Some(name) = name.filter(|name| !["", "native"].contains(name)) else {
            return Ok(None);
        };
        let expected = "native, sse2, avx2, avx512 or neon";
        let set = InstructionSet::named(name)
            .ok_or_else(|| Error::setting("GRIDLANE_CPU_TARGET", name, expected))?;
        Ok(Some(set.into()))
    }

    pub(crate) fn dots(self) -> Dots {
        let has_extension = self.native.is_some() && has_dot_extension(self.set);
        match (self.set, has_extension) {
            (InstructionSet::Sse2, _) | (InstructionSet::Neon, false) => Dots::None,
            (InstructionSet::Neon, true) => Dots::Alike,
            (_, false) => Dots::Pairs,
            (_, true) => Dots::Mixed,
        }
    }

    /// This very processor.
    pub(crate) fn native() -> Result<Self> {
        let lack =
            "it makes code only for x86-64 and AArch64; the `interpreter` device runs anywhere";
        Ok(Self {
            set: InstructionSet::here().ok_or_else(|| Error::unavailable("cpu", lack))?,
            native: Some(digest(&(InstructionSet::here(), features()))),
        })
    }
}

/// Whether this processor multiplies four bytes at once in the registers of `set`.
fn has_dot_extension(set: InstructionSet) -> bool {
    match set {
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 => is_x86_feature_detected!("avxvnni"),
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 => is_x86_feature_detected!("avx512vnni"),
        #[cfg(target_arch = "aarch64")]
        InstructionSet::Neon => std::arch::is_aarch64_feature_detected!("dotprod"),
        _ => false,
    }
}

/// The processor's model and its extensions.
#[cfg(target_arch = "x86_64")]
fn features() -> impl std::hash::Hash {
    use std::arch::x86_64::__cpuid_count;
    let most = __cpuid_count(0, 0).eax;
    let leaves = [(1, 0), (7, 0), (7, 1), (0x8000_0001, 0)];
    leaves.map(|(leaf, part)| {
        let found = (leaf != 7 || most >= 7).then(|| __cpuid_count(leaf, part));
        // In the first leaf, EBX numbers the core.
        found.map(|it| [it.eax, it.ebx * u32::from(leaf != 1), it.ecx, it.edx])
    })
}

#[cfg(target_arch = "aarch64")]
fn features() -> impl std::hash::Hash {
    macro_rules! each {
        ($($feature:tt)*) => { [$(std::arch::is_aarch64_feature_detected!($feature)),*] };
    }
    each!("lse" "lse2" "rdm" "rcpc" "rcpc2" "fp16" "fhm" "fcma" "dotprod" "i8mm" "bf16" "frintts" "flagm" "sha3" "paca" "sve" "sve2")
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn features() -> impl std::hash::Hash {}
