//! What the sizes of a launch may prove: that checks cannot fail, and that units own their elements.
//!
//! The kernel keeps the careful code, behind a test of a bit that the host clears if its proof holds. So one
//! piece of code serves every launch, and a run of checks costs one instruction that needs no index.

use gridlane_ir::{Kernel, Memory, Site, with_stack_for};
use gridlane_lower::{Capabilities, Proof, Sizes};

use super::Machine;
use super::owned::{MOST_STEPS, Owners};
use crate::interior::{Cubes, Interior};

/// The bits that checks share, and those that buffers do. One that fails its proof holds back the others.
const CHECK_BITS: usize = 24;
const BUFFER_BITS: usize = 7;

/// Tells which careful code a launch of one kernel needs.
pub struct Prover {
    proof: Proof,
    owners: Option<Owners>,
    /// The claims of the version for the interior, and how many cubes it runs as one.
    interior: Option<(Interior, u32)>,
}

impl Prover {
    pub(crate) fn new(
        prepared: &Kernel,
        machine: &Machine,
        interior: Option<(Interior, u32)>,
    ) -> Self {
        let target = Capabilities {
            plane_dim: machine.plane_dim,
            ..Capabilities::COMPLETE
        };
        Self {
            interior,
            owners: (!machine.mask_registers).then(|| Owners::of(prepared)),
            proof: Proof::of_checks(prepared.clone(), &target),
        }
    }

    /// The bit that a launch sets if it needs this check, or `None` if launches mostly do.
    pub(crate) fn check_bit(&self, site: Site) -> Option<u32> {
        let is_likely = self.proof.kernel().enforces(site) && !self.proof.likely().may_fail(site);
        is_likely.then(|| 1 << (site.index() % CHECK_BITS))
    }

    /// The bit that a launch sets if its units may share elements of this buffer, or `None` if any's may.
    pub(crate) fn sharing_bit(&self, buffer: Memory) -> Option<u32> {
        let place = self
            .owners
            .as_ref()?
            .memories()
            .position(|it| it == buffer)?;
        Some(1 << (CHECK_BITS + place % BUFFER_BITS))
    }

    /// About how many steps [`unproved`](Self::unproved) takes.
    pub fn steps(&self) -> usize {
        let buffers = self.owners.as_ref().map_or(0, |it| it.memories().len());
        self.proof.steps() + buffers * MOST_STEPS as usize / 8
    }

    /// About how many steps [`interior`](Self::interior) takes, if the kernel has a version for it.
    pub fn interior_steps(&self) -> Option<usize> {
        self.interior.as_ref().map(|(interior, _)| interior.steps())
    }

    /// How many cubes along X that version runs as one.
    pub fn merged(&self) -> u32 {
        self.interior.as_ref().map_or(1, |&(_, merged)| merged)
    }

    /// The cubes of a launch that may run that version. Along X they are a multiple of [`merged`](Self::merged).
    pub fn interior(&self, sizes: Sizes<'_>) -> Cubes {
        let Some((interior, merged)) = &self.interior else {
            return Cubes::default();
        };
        let mut cubes = with_stack_for(self.proof.kernel().body.depth(), || interior.cubes(sizes));
        cubes[0].end -= cubes[0].len() as u32 % merged;
        cubes
    }

    /// The buffers in which each unit of a launch can write only an element of its own.
    pub fn owned(&self, sizes: Sizes<'_>) -> impl Iterator<Item = Memory> {
        (self.owners.iter()).flat_map(move |owners| owners.owned(self.proof.kernel(), sizes))
    }

    /// The [`Context::unproved`](crate::abi::Context::unproved) of a launch.
    pub fn unproved(&self, sizes: Sizes<'_>) -> u32 {
        let (risks, kernel) = (self.proof.risks(sizes), self.proof.kernel());
        let sites = (0..).map_while(|index| kernel.site(index));
        let checks = sites
            .filter(|&site| risks.may_fail(site))
            .filter_map(|site| self.check_bit(site));
        let owned: smallvec::SmallVec<[Memory; 4]> = self.owned(sizes).collect();
        let buffers = self.owners.iter().flat_map(Owners::memories);
        let shared = buffers
            .filter(|it| !owned.contains(it))
            .filter_map(|it| self.sharing_bit(it));
        checks.chain(shared).fold(0, |all, bit| all | bit)
    }
}
