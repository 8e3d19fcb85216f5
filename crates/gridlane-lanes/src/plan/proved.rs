//! Finds the checks that the sizes of a launch are likely to prove needless.
//!
//! The kernel keeps them, behind a test of a bit that the host clears if its proof holds. So one piece of
//! code serves every launch, and a run of checks costs one instruction that needs no index.

use gridlane_ir::{Kernel, Site};
use gridlane_lower::{Capabilities, Proof, Sizes};

/// Tells which of a kernel's checks a launch needs.
pub struct Prover {
    proof: Proof,
}

/// Sites share the bits, so one that fails its proof may bring a few others back.
const fn bit(site: Site) -> u32 {
    1 << (site.index() % 32)
}

impl Prover {
    /// For a prepared kernel. `None` if it has no check that a proof could skip.
    pub(crate) fn new(prepared: &Kernel, plane_dim: u32) -> Option<Self> {
        let target = Capabilities {
            plane_dim,
            ..Capabilities::COMPLETE
        };
        let has_checks = prepared.options.checked && prepared.site(0).is_some();
        has_checks.then(|| Self {
            proof: Proof::of_checks(prepared.clone(), &target),
        })
    }

    /// The bit that a launch sets if it needs this check, or `None` if launches mostly do.
    pub(crate) fn bit(&self, site: Site) -> Option<u32> {
        (!self.proof.likely().may_fail(site)).then(|| bit(site))
    }

    /// About how many steps [`unproved`](Self::unproved) takes.
    pub fn steps(&self) -> usize {
        self.proof.steps()
    }

    /// The [`Context::unproved`](crate::abi::Context::unproved) of a launch whose buffers have so many bytes.
    pub fn unproved(
        &self,
        cubes: [u32; 3],
        bytes: impl Iterator<Item = u64>,
        scalars: &[u64],
    ) -> u32 {
        let buffers: smallvec::SmallVec<[_; 12]> = bytes.map(|bytes| (0, bytes)).collect();
        let sizes = Sizes {
            cubes: Some(cubes),
            buffers: &buffers,
            scalars,
        };
        let (risks, kernel) = (self.proof.risks(sizes), self.proof.kernel());
        let sites = (0..).map_while(|index| kernel.site(index));
        let bits = sites
            .filter(|&site| risks.may_fail(site))
            .filter_map(|site| self.bit(site));
        bits.fold(0, |all, bit| all | bit)
    }
}
