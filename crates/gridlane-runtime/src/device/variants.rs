//! Picks the variant of a kernel that a launch runs, and compiles it if it is the first to need it.
//!
//! The sizes of a launch often prove that no check can fail and that every index fits in 32 bits. A
//! variant that takes this for granted is faster, but each costs a compile, so a kernel has only a few.
//! The launching thread compiles, holding no lock but that of its own kernel.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use gridlane_ir::Kernel;
use gridlane_lower::{Capabilities, Lowered, Risks, Sizes};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Device;
use crate::backend::Compiled;
use crate::sync::{Mutex, RwLock};
use crate::{Error, Result};

/// So many variants may fit one launch exactly. The next also allows for all that they do, and the one
/// after that for any launch.
const MAX_EXACT: usize = 3;
const MAX_VARIANTS: usize = MAX_EXACT + 2;
/// A kernel of more instructions compiles slowly, so it gets only one exact variant.
const LONG_KERNEL: usize = 2000;
/// A launch of fewer units is not worth a compile, if any variant suits it.
const LARGE_LAUNCH: u64 = 1 << 16;
/// So many sets of sizes are remembered, to save proving them again.
const MAX_REMEMBERED: usize = 256;

pub(crate) struct Variants {
    kernel: Arc<Kernel>,
    lowered: Lowered,
    max_exact: usize,
    /// Filled from the start, under `compiling`.
    made: [OnceLock<Made>; MAX_VARIANTS],
    compiling: Mutex<()>,
    /// Set once `warm` has seen to it that no launch needs a compile.
    is_warm: AtomicBool,
    /// Places in `made`, by the proof's key.
    chosen: RwLock<FxHashMap<Box<[u64]>, usize>>,
}

struct Made {
    /// What it was compiled for,
    asked: Risks,
    /// and what its code turned out to allow for.
    allowed: Risks,
    outcome: Result<Arc<dyn Compiled>>,
}

impl Variants {
    pub(super) fn new(kernel: &Arc<Kernel>, target: &Capabilities) -> Result<Self> {
        let is_long = kernel.body.walk().nth(LONG_KERNEL).is_some();
        Ok(Self {
            kernel: Arc::clone(kernel),
            lowered: Lowered::new(kernel, target)?,
            max_exact: if is_long { 1 } else { MAX_EXACT },
            made: Default::default(),
            compiling: Mutex::new(()),
            is_warm: AtomicBool::new(false),
            chosen: RwLock::default(),
        })
    }

    /// The variant for a launch, which has all the kernel's arguments.
    pub(crate) fn pick(&self, device: &Device, sizes: Sizes<'_>) -> Result<&Arc<dyn Compiled>> {
        let proof = self.lowered.proof();
        let key: SmallVec<[u64; 32]> = proof.key(sizes).collect();
        let known = self.chosen.read().get(&*key).copied();
        let place = match (known, self.units(sizes)) {
            (Some(place), _) => place,
            // Nothing runs, but the caller must hear if the kernel is refused.
            (None, 0) => return self.any(device),
            (None, units) => {
                let may_improve = units >= LARGE_LAUNCH && !self.is_warm.load(Relaxed);
                let place = self.find(device, &proof.risks(sizes), may_improve)?;
                let mut chosen = self.chosen.write();
                if chosen.len() == MAX_REMEMBERED {
                    chosen.clear();
                }
                chosen.insert(key[..].into(), place);
                place
            }
        };
        self.outcome(place)
    }

    /// Some variant. If there is none yet, it is the one that most launches can take.
    pub(crate) fn any(&self, device: &Device) -> Result<&Arc<dyn Compiled>> {
        match self.made[0].get() {
            Some(_) => self.outcome(0),
            None => self.outcome(self.find(device, self.lowered.proof().likely(), false)?),
        }
    }

    /// Compiles what this launch needs, what most others do, and one for all the rest.
    pub(crate) fn warm(&self, device: &Device, sizes: Sizes<'_>) -> Result<()> {
        let (proof, units) = (self.lowered.proof(), self.units(sizes));
        let prime = |risks| {
            self.outcome(self.find(device, risks, true)?)
                .map(|it| it.prime())
        };
        let is_real = units > 0 && sizes.buffers.iter().all(|&(_, bytes)| bytes > 0);
        let own = is_real.then(|| proof.risks(sizes));
        if let Some(risks) = &own
            && (units >= LARGE_LAUNCH || !proof.likely().includes(risks))
        {
            prime(risks)?;
        }
        prime(proof.likely())?;
        prime(proof.general())?;
        self.is_warm.store(true, Relaxed);
        Ok(())
    }

    fn units(&self, sizes: Sizes<'_>) -> u64 {
        let cubes = sizes.cubes.unwrap_or([u32::MAX; 3]).map(u64::from);
        (cubes.into_iter()).fold(self.kernel.units().into(), u64::saturating_mul)
    }

    fn outcome(&self, place: usize) -> Result<&Arc<dyn Compiled>> {
        let made = self.made[place].get().expect("`find` gave this place");
        made.outcome.as_ref().map_err(Error::clone)
    }

    fn all(&self) -> impl Iterator<Item = &Made> {
        self.made.iter().map_while(OnceLock::get)
    }

    /// The best variant so far for these risks, unless another should be compiled.
    fn settle_for(&self, risks: &Risks, may_improve: bool) -> Option<usize> {
        let suited = (self.all().enumerate()).filter(|(_, made)| made.allowed.includes(risks));
        let (place, best) = suited.min_by_key(|(_, it)| (it.outcome.is_err(), it.asked.count()))?;
        let is_final = risks.includes(&best.asked) || self.all().count() >= self.max_exact;
        (is_final || !may_improve).then_some(place)
    }

    /// The place of a variant that allows for these risks.
    fn find(&self, device: &Device, risks: &Risks, may_improve: bool) -> Result<usize> {
        if let Some(place) = self.settle_for(risks, may_improve) {
            return Ok(place);
        }
        let _compiling = self.compiling.lock();
        if let Some(place) = self.settle_for(risks, may_improve) {
            return Ok(place);
        }
        let (place, mut asked) = (self.all().count(), risks.clone());
        if place == self.max_exact && place > 1 {
            self.all().for_each(|made| asked.include(&made.asked));
        } else if place >= self.max_exact {
            asked.include(self.lowered.proof().general());
        }
        let outcome = device.compile(&self.kernel, place, || {
            device
                .backend
                .compile_variant(self.lowered.variant(asked.clone()))
        });
        let mut allowed = asked.clone();
        match &outcome {
            Ok(compiled) => (0..self.kernel.buffers().count() as u32)
                .filter(|&binding| !compiled.needs_aligned(binding))
                .for_each(|binding| allowed.allow_offset(binding)),
            Err(cause) if cause.is_lasting() => {}
            Err(cause) => return self.settle_for(risks, false).ok_or_else(|| cause.clone()),
        }
        self.made[place].get_or_init(|| Made {
            asked,
            allowed,
            outcome,
        });
        Ok(self.settle_for(risks, false).unwrap_or(place))
    }
}
