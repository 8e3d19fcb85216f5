//! Where a kernel's binary comes from: the bundle, the cache, or NVRTC, which is loaded only if it is needed.

use std::sync::Arc;

use gridlane_runtime::backend::BinaryCache;
use gridlane_runtime::bundle::{Bundle, Family, Label, cuda_architecture, digest};
use gridlane_runtime::{Error, Result, Settings};
use parking_lot::Mutex;

use crate::PLANE_DIM;
use crate::driver::Context;
use crate::nvrtc::{Binary, Nvrtc, OPTIONS, Target, cubin_runs_on};

/// A binary is keyed by its whole source, so any build of this crate may use it.
pub(crate) const FAMILY: Family = Family {
    owns: |target| cuda_architecture(target).is_some(),
    build: 0,
};

/// An NVRTC whose work this driver loads.
pub(crate) struct Tools {
    nvrtc: Nvrtc,
    pub(crate) target: Target,
    pub(crate) cache: BinaryCache,
}

impl Tools {
    pub(crate) fn compile(&self, name: &str, source: &str, target: Target) -> Result<Binary> {
        (self.nvrtc.compile(source, target)).map_err(|log| match Nvrtc::is_shortage(&log) {
            true => Error::compile_later(name, log),
            false => Error::compile(name, log),
        })
    }

    fn name(&self) -> String {
        format!("nvrtc {}.{}", self.nvrtc.version.0, self.nvrtc.version.1)
    }
}

pub(crate) struct Binaries {
    context: Arc<Context>,
    settings: Settings,
    driver: (u32, u32),
    /// Its compute capability, times ten.
    gpu: u32,
    bundle: Option<Bundle>,
    tools: Mutex<Option<Arc<Tools>>>,
}

impl Binaries {
    pub(crate) fn new(
        context: Arc<Context>,
        settings: &Settings,
        bundle: Option<Bundle>,
        driver: (u32, u32),
        gpu: u32,
    ) -> Self {
        Self {
            context,
            settings: settings.clone(),
            driver,
            gpu,
            bundle,
            tools: Mutex::default(),
        }
    }

    /// Such as `nvrtc 13.0, sm_90`. Unless the bundle serves this GPU, it takes finding NVRTC.
    pub(crate) fn engine(&self) -> Result<String, String> {
        match self.bundled_labels().first() {
            Some(label) => Ok(format!("{}, {}", label.compiler, label.target)),
            None if self.strict().is_some() => Ok("bundle".into()),
            None => {
                let tools = self.find_tools()?;
                let (Target::Cubin(architecture) | Target::Ptx(architecture)) = tools.target;
                Ok(format!("{}, sm_{architecture}", tools.name()))
            }
        }
    }

    /// A label for each of the bundle's targets that this GPU runs, the nearest first.
    fn bundled_labels(&self) -> Vec<&Label> {
        let mut labels: Vec<_> = self.bundle.iter().flat_map(Bundle::labels).collect();
        labels.retain(|it| {
            cuda_architecture(&it.target).is_some_and(|it| cubin_runs_on(it, self.gpu))
        });
        labels.sort_by_key(|it| std::cmp::Reverse(cuda_architecture(&it.target)));
        labels.dedup_by_key(|it| it.target.clone());
        labels
    }

    fn strict(&self) -> Option<&Bundle> {
        self.bundle.as_ref().filter(|it| it.is_strict())
    }

    /// What compiles the kernel of this name.
    pub(crate) fn tools(&self, kernel: &str) -> Result<Arc<Tools>> {
        match self.strict() {
            Some(bundle) => Err(bundle.lacks(kernel, &format!("sm_{}", self.gpu))),
            None => self.find_tools().map_err(|why| Error::compile(kernel, why)),
        }
    }

    fn find_tools(&self) -> Result<Arc<Tools>, String> {
        let mut known = self.tools.lock();
        if let Some(tools) = &*known {
            return Ok(Arc::clone(tools));
        }
        let (nvrtc, (target, cache)) = Nvrtc::find(self.settings.nvrtc.as_deref(), |nvrtc| {
            let target = nvrtc.target(self.driver, self.gpu)?;
            let cache = BinaryCache::new(&self.settings, &("cuda", nvrtc.version, target, OPTIONS));
            try_out(&self.context, nvrtc, target, &cache).map(|()| (target, cache))
        })?;
        let tools = Tools {
            nvrtc,
            target,
            cache,
        };
        Ok(Arc::clone(known.insert(Arc::new(tools))))
    }

    /// This GPU's binary in the bundle, which first gains what it lacks. It has PTX only with `keeps_ptx`.
    pub(crate) fn bundled(
        &self,
        kernel: &str,
        source: &str,
        keeps_ptx: bool,
    ) -> Result<Option<Binary>> {
        let Some(bundle) = &self.bundle else {
            return Ok(None);
        };
        let (key, labels) = (digest(&(source, OPTIONS, keeps_ptx)), self.bundled_labels());
        let mut found = (labels.iter()).find_map(|it| decode(bundle.find(&it.target, key)?.1));
        if found.is_some() && bundle.wanted().is_empty() {
            return Ok(found);
        }
        let own = match labels.first() {
            Some(label) => label.target.clone(),
            None => match self.tools(kernel)?.target {
                Target::Cubin(architecture) | Target::Ptx(architecture) => {
                    format!("sm_{architecture}")
                }
            },
        };
        for target in bundle.targets_to_make(&own) {
            let (None, Some(architecture)) = (bundle.find(target, key), cuda_architecture(target))
            else {
                continue;
            };
            let made = self.tools(kernel).and_then(|tools| {
                Ok((
                    tools.compile(kernel, source, Target::Cubin(architecture))?,
                    tools,
                ))
            });
            let (mut binary, tools) = match made {
                Ok(made) => made,
                Err(error) if found.is_none() && target == own => return Err(error),
                Err(error) => {
                    bundle.warn_of(&error);
                    continue;
                }
            };
            if !keeps_ptx {
                binary.ptx.clear();
            }
            let label = Label {
                kernel: kernel.into(),
                target: target.into(),
                compiler: tools.name(),
                plane_dim: PLANE_DIM,
                build: FAMILY.build,
                key,
            };
            bundle.add(&label, &encode(&binary));
            found = found.or(cubin_runs_on(architecture, self.gpu).then_some(binary));
        }
        Ok(found)
    }
}

fn encode(binary: &Binary) -> Vec<u8> {
    [binary.ptx.as_bytes(), &[0], &binary.image].concat()
}

fn decode(bytes: &[u8]) -> Option<Binary> {
    let (ptx, image) = bytes.split_at(bytes.iter().position(|&byte| byte == 0)?);
    Some(Binary {
        image: image[1..].to_vec(),
        ptx: String::from_utf8_lossy(ptx).into_owned(),
    })
}

/// Finds out now, while another NVRTC or device can still be taken, whether the driver loads what
/// this one compiles.
fn try_out(
    context: &Arc<Context>,
    nvrtc: &Nvrtc,
    target: Target,
    cache: &BinaryCache,
) -> Result<(), String> {
    const SOURCE: &str = "extern \"C\" __global__ void empty() {}";
    let load = |image: &[u8]| {
        // SAFETY: the image is all that NVRTC gave, and the cache gives back only what it was given.
        context.with(|bound| bound.function(&unsafe { bound.module(image) }?, c"empty", 0))
    };
    let entry = cache.entry(SOURCE);
    if entry.load().is_none_or(|image| load(&image).is_err()) {
        let image = nvrtc.compile(SOURCE, target)?.image;
        load(&image).map_err(|error| error.to_string())?;
        entry.store(&image);
    }
    Ok(())
}
