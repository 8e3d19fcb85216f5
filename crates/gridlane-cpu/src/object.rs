//! A kernel's machine code: from the bundle or the cache if it is there, and else from a generator.

use gridlane_ir::{Kernel, with_stack_for};
use gridlane_lanes::Prover;
use gridlane_runtime::backend::CacheEntry;
use gridlane_runtime::bundle::{Bundle, CPU_TARGETS, Label, digest};
use gridlane_runtime::{CpuEngine, Result};

use crate::compiler::Compiler;
use crate::generator::{Choice, Kind};
use crate::image::Image;
use crate::llvm::Library;
use crate::target::{InstructionSet, Target};

/// An image, and what the emitter found out while it made it.
pub(crate) struct Object {
    pub(crate) image: Image,
    pub(crate) kind: Kind,
    pub(crate) set: InstructionSet,
    /// For LLVM's code, the [identity](Library::identity) of the library.
    maker: u128,
    maker_name: String,
    pub(crate) scratch_bytes: u64,
    pub(crate) cycles_per_cube: Option<f64>,
}

impl Object {
    fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![
            u8::from(self.kind == Kind::Llvm),
            self.maker_name.len() as u8,
        ];
        bytes.extend(self.maker_name.as_bytes());
        bytes.extend(self.maker.to_le_bytes());
        bytes.extend(self.scratch_bytes.to_le_bytes());
        bytes.extend(self.cycles_per_cube.unwrap_or(f64::NAN).to_le_bytes());
        self.image.encode(&mut bytes);
        bytes
    }

    fn decode(bytes: &[u8], set: InstructionSet) -> Option<Self> {
        let (&[is_llvm, name_bytes], bytes) = bytes.split_first_chunk()?;
        let (maker_name, bytes) = bytes.split_at_checked(name_bytes.into())?;
        let (maker, bytes) = bytes.split_first_chunk()?;
        let (scratch_bytes, bytes) = bytes.split_first_chunk()?;
        let (cycles, bytes) = bytes.split_first_chunk()?;
        Some(Self {
            set,
            image: Image::decode(bytes)?,
            kind: if is_llvm == 1 {
                Kind::Llvm
            } else {
                Kind::Cranelift
            },
            maker: u128::from_le_bytes(*maker),
            maker_name: String::from_utf8_lossy(maker_name).into_owned(),
            scratch_bytes: u64::from_le_bytes(*scratch_bytes),
            cycles_per_cube: Some(f64::from_le_bytes(*cycles)).filter(|cycles| !cycles.is_nan()),
        })
    }
}

impl Compiler {
    /// The code for this device, with its prover unless the code was stored. The bundle gains what it lacks.
    pub(crate) fn object(&self, kernel: &Kernel) -> Result<(Object, Option<Prover>)> {
        let key = with_stack_for(kernel.body.depth(), || digest(&(self.planes, kernel)));
        let Some(bundle) = self.bundle.as_deref() else {
            return self.cached_or_new(kernel, key, self.target);
        };
        let (own, mut made) = (self.target.set, None);
        for name in bundle.targets_to_make(own.name()) {
            let set = InstructionSet::named(name).expect("a bundle gives its family's targets");
            // LLVM's code takes the place of Cranelift's.
            let has_llvm = || {
                self.generator(kernel)
                    .is_ok_and(|it| it.kind() == Kind::Llvm)
            };
            if bundled(bundle, set, key).is_some_and(|it| it.kind == Kind::Llvm || !has_llvm()) {
                continue;
            }
            match self.cached_or_new(kernel, key, set.into()) {
                Ok(found) => {
                    bundle.add(&self.label(kernel, key, name, &found.0), &found.0.encode());
                    made = made.or((set == own).then_some(found));
                }
                Err(error) if set == own => return Err(error),
                Err(error) => bundle.warn_of(&error),
            }
        }
        // Code for an older processor is better than none.
        let older = (CPU_TARGETS
            .into_iter()
            .rev()
            .filter_map(InstructionSet::named))
        .filter(|&set| bundle.is_strict() && set < own && set.runs_here());
        let stored = || {
            [own]
                .into_iter()
                .chain(older)
                .find_map(|set| bundled(bundle, set, key))
        };
        let found = made.or_else(|| Some((stored()?, None)));
        found.map_or_else(|| self.cached_or_new(kernel, key, self.target), Ok)
    }

    fn label(&self, kernel: &Kernel, key: u128, target: &str, object: &Object) -> Label {
        Label {
            kernel: kernel.name.to_string(),
            target: target.into(),
            compiler: object.maker_name.clone(),
            plane_dim: if self.planes.is_binding {
                0
            } else {
                self.planes.dim
            },
            build: crate::family().build,
            key,
        }
    }

    fn library(&self) -> Option<&Library> {
        self.choice().and_then(Choice::library)
    }

    fn entry(&self, key: u128, target: Target, kind: Kind) -> CacheEntry<'_> {
        self.cache.entry(&(key, target, self.rehearsed, kind))
    }

    fn cached(&self, key: u128, target: Target) -> Option<Object> {
        let load = |kind| Object::decode(&self.entry(key, target, kind).load()?, target.set);
        let takes_llvm_code = self.settings.cpu_engine != Some(CpuEngine::Cranelift);
        match self.choice()?.library() {
            Some(library) => load(Kind::Llvm).filter(|it| it.maker == library.identity),
            None => (takes_llvm_code.then(|| load(Kind::Llvm)).flatten())
                .or_else(|| load(Kind::Cranelift)),
        }
    }

    fn cached_or_new(
        &self,
        kernel: &Kernel,
        key: u128,
        target: Target,
    ) -> Result<(Object, Option<Prover>)> {
        if let Some(object) = self.cached(key, target) {
            return Ok((object, None));
        }
        let generator = self.generator(kernel)?;
        // Loading may have changed the choice.
        if let Some(object) = self.cached(key, target) {
            return Ok((object, None));
        }
        let (job, prover) = self.lay_out(kernel, generator.kind(), target)?;
        let object = Object {
            kind: generator.kind(),
            set: target.set,
            maker: self.library().map_or(0, |it| it.identity),
            maker_name: generator.name(),
            scratch_bytes: job.module.scratch_bytes,
            cycles_per_cube: job.module.cycles_per_cube,
            image: generator.image(job)?,
        };
        self.entry(key, target, object.kind).store(&object.encode());
        Ok((object, Some(prover)))
    }
}

fn bundled(bundle: &Bundle, set: InstructionSet, key: u128) -> Option<Object> {
    Object::decode(bundle.find(set.name(), key)?.1, set)
}
