//! What a CPU device compiles for, and with.

use std::sync::{Arc, OnceLock};

use gridlane_ir::Kernel;
use gridlane_lanes::{Machine, Prover};
use gridlane_runtime::backend::BinaryCache;
use gridlane_runtime::bundle::Bundle;
use gridlane_runtime::process::room;
use gridlane_runtime::{Error, Result, Settings};

use crate::error::CodeError;
use crate::explain::explain;
use crate::generator::{Choice, Generator, Job, Kind, Planes};
use crate::guard;
use crate::llvm::Trust;
use crate::parameters;
use crate::target::{InstructionSet, Target};

/// The plane of a bundle for several targets. It suits AVX2, which lies between the others.
const SHARED_PLANE_DIM: u32 = 16;

#[derive(Clone)]
pub(crate) struct Compiler {
    pub(crate) settings: Arc<Settings>,
    /// There is none in strict mode.
    first_choice: Option<Choice>,
    /// What takes its place, if it is an LLVM that does not load after all.
    second_choice: Arc<OnceLock<Choice>>,
    pub(crate) target: Target,
    /// For tests: the processor to lay kernels out for, in place of the target.
    pub(crate) rehearsed: Option<InstructionSet>,
    pub(crate) planes: Planes,
    pub(crate) cache: BinaryCache,
    pub(crate) bundle: Option<Arc<Bundle>>,
}

impl Compiler {
    /// It has no generator yet.
    pub(crate) fn new(settings: &Settings, bundle: Option<Bundle>) -> Result<Self> {
        let target = match (Target::named(settings.cpu_target.as_deref())?, &bundle) {
            (Some(named), _) => named,
            (None, Some(bundle)) => best_in(bundle).unwrap_or(Target::native()?.set).into(),
            (None, None) => Target::native()?,
        };
        // A program may make other kernels for another plane, so a bundle has one for all its targets.
        let bundled = bundle.as_ref().and_then(|bundle| {
            let shared = (bundle.wanted().len() > 1).then_some(SHARED_PLANE_DIM);
            (bundle.labels().map(|it| it.plane_dim).find(|&it| it > 0)).or(shared)
        });
        let usual = Machine::new(target.set.vector_bits(), true, true, None).plane_dim;
        Ok(Self {
            settings: Arc::new(settings.clone()),
            first_choice: None,
            second_choice: Arc::default(),
            target,
            rehearsed: None,
            planes: Planes {
                dim: settings.plane_dim.or(bundled).unwrap_or(usual),
                is_binding: settings.plane_dim.is_some(),
            },
            cache: BinaryCache::new(settings, &crate::family().build),
            bundle: bundle.map(Arc::new),
        })
    }

    pub(crate) fn with_generator(mut self) -> Result<Self> {
        if !self.bundle.as_ref().is_some_and(|it| it.is_strict()) {
            // With a bundle, few kernels are expected to need a generator.
            let is_hopeful = self.bundle.iter().any(|it| it.labels().next().is_some());
            let trust = if is_hopeful {
                Trust::Names
            } else {
                Trust::Notes
            };
            self.first_choice = Some(Choice::new(&self.settings, &self.cache, trust)?);
            // A compiler's thread leaves its heap to the next, which may come when buffers have taken the room.
            let _ = guard::isolated(0, || Ok(()));
        }
        Ok(self)
    }

    pub(crate) fn choice(&self) -> Option<&Choice> {
        self.second_choice.get().or(self.first_choice.as_ref())
    }

    pub(crate) fn generator(&self, kernel: &Kernel) -> Result<Generator> {
        let choice = match (self.choice(), &self.bundle) {
            (Some(choice), _) => choice,
            (None, Some(bundle)) => return Err(bundle.lacks(&kernel.name, self.target.set.name())),
            (None, None) => unreachable!("only a strict bundle does without a generator"),
        };
        let failed = |error: CodeError| error.in_compiling(&kernel.name);
        // That the process is exiting is no reason to give LLVM up.
        let _inside = guard::enter().map_err(failed)?;
        choice.load().or_else(|error| {
            let other = Choice::new(&self.settings, &self.cache, Trust::Nothing);
            let other = other.map_err(|_| failed(error))?;
            let _ = self.second_choice.set(other.clone());
            other.load().map_err(failed)
        })
    }

    pub(crate) fn machine(&self, kind: Kind, target: Target) -> Machine {
        let set = self.rehearsed.unwrap_or(target.set);
        let machine = kind.machine(set, self.planes);
        match kind {
            Kind::Llvm if set == target.set => machine.with_dots(target.dots()),
            _ => machine,
        }
    }

    pub(crate) fn lay_out<'k>(
        &self,
        kernel: &'k Kernel,
        kind: Kind,
        target: Target,
    ) -> Result<(Job<'k>, Prover)> {
        let lifted = parameters::lift(kernel);
        let lifted = lifted.as_ref().map_or(kernel, |(lifted, _)| lifted);
        let lowered = gridlane_lanes::lower(lifted, &self.machine(kind, target), room::has);
        let (module, prover) = lowered.map_err(|error| match error {
            gridlane_lanes::Error::Kernel(error) => Error::compile(&*kernel.name, error),
            gridlane_lanes::Error::NoRoom(bytes) => Error::out_of_host_memory(bytes),
        })?;
        let job = Job {
            kernel: &kernel.name,
            module,
            target,
            layout: self.rehearsed.unwrap_or(target.set),
        };
        Ok((job, prover))
    }

    pub(crate) fn listings(&self, kernel: &Kernel) -> Result<[(&'static str, String); 2]> {
        let generator = self.generator(kernel)?;
        generator.listings(self.lay_out(kernel, generator.kind(), self.target)?.0)
    }

    /// The report on a kernel, which is lowered for it even if its code is stored.
    pub(crate) fn explain(
        &self,
        kernel: &Kernel,
        kind: Kind,
        set: InstructionSet,
    ) -> Result<String> {
        let (job, _) = self.lay_out(kernel, kind, set.into())?;
        Ok(explain(kernel, &job.module, kind.vector_bits(set)))
    }
}

/// The best target that runs here, among those that a bundle has or is to have.
fn best_in(bundle: &Bundle) -> Option<InstructionSet> {
    let names = bundle.labels().map(|it| &it.target).chain(bundle.wanted());
    let sets = names.filter_map(|name| InstructionSet::named(name));
    sets.filter(|set| set.runs_here()).max()
}
