//! The user's own WGSL.
//!
//! Its storage buffers are the launch's buffers, in the order of their binding numbers, and the
//! members of its one uniform are the scalars.

mod cut_short;

use gridlane_runtime::backend::{Compiled, Span};
use gridlane_runtime::{Error, Result, Source};
use wgpu::naga::{self, AddressSpace, ShaderStage, StorageAccess, TypeInner};

use crate::gpu::Gpu;
use crate::pipeline::{Author, Pipeline};
use crate::wgsl::{Binding, Interface, Param, Shader};

/// Every device takes a uniform this large.
const MAX_UNIFORM_BYTES: u32 = 16 << 10;

pub(crate) struct SourceProgram {
    pub entry: String,
    pub pipeline: Pipeline,
    pub buffers: Vec<Storage>,
    /// Whether it takes one more buffer, in which to flag a loop that the driver has cut short.
    pub notices_cuts: bool,
    scalars: usize,
    text: String,
}

/// A storage variable.
pub(crate) struct Storage {
    name: String,
    /// Its size, with one element in an array that has no fixed length.
    least_bytes: u64,
    pub is_writable: bool,
}

impl SourceProgram {
    pub(crate) fn new(gpu: &Gpu, source: &Source) -> Result<Self> {
        gridlane_ir::with_stack_for(gridlane_wgsl::MAX_CHAIN, || Self::compile(gpu, source))
    }

    fn compile(gpu: &Gpu, source: &Source) -> Result<Self> {
        let (entry, text) = (&source.entry, &source.text);
        let refuse = |reason: String| Error::compile(entry, reason);
        gridlane_wgsl::check_limits(text).map_err(refuse)?;
        // This gives errors that quote the text, and sees writes to what it declares read-only.
        let checked = gpu.shader(entry, wgpu::ShaderSource::Wgsl(text.into()));
        checked.map_err(|failure| failure.in_compiling(entry))?;
        let mut module =
            naga::front::wgsl::parse_str(text).map_err(|it| refuse(it.emit_to_string(text)))?;
        check_entry(&module, source).map_err(refuse)?;
        let (mut interface, buffers, scalars) = bindings(&module).map_err(refuse)?;
        let may_be_cut = gpu.target.is_lavapipe && cut_short::has_loops(&module);
        let checking = (may_be_cut && buffers.len() < gpu.target.storage_bindings as usize)
            .then(|| cut_short::with_check(text, entry, interface.bindings.len()));
        let mut notices_cuts = false;
        if let Some(checking) = checking.flatten() {
            (module, notices_cuts) = (checking, true);
            (interface.bindings).push(Binding::Buffer(buffers.len() as u32));
        }

        // Buffers may share a page, which wgpu lets one dispatch use in only one way.
        for (_, variable) in module.global_variables.iter_mut() {
            if let AddressSpace::Storage { access } = &mut variable.space {
                *access |= StorageAccess::STORE;
            }
        }
        let shader = Shader {
            interface,
            ..Shader::default()
        };
        let (module, overrides) = (
            &module,
            &gridlane_wgsl::by_key(&module, &source.overrides()),
        );
        Ok(Self {
            pipeline: Pipeline::new(
                gpu,
                entry,
                shader,
                Author::User {
                    entry,
                    module: &wgpu::ShaderSource::Naga(std::borrow::Cow::Owned(module.clone())),
                    overrides,
                },
            )?,
            entry: entry.clone(),
            buffers,
            notices_cuts,
            scalars,
            text: text.clone(),
        })
    }

    /// Refuses what wgpu would, since its refusal takes the rest of a submission with it.
    pub(crate) fn check(&self, cubes: [u32; 3], most_cubes: u32, spans: &[Span]) -> Result<()> {
        if cubes.iter().any(|&count| count > most_cubes) {
            let reason = format!(
                "its grid has {cubes:?} cubes, and your own WGSL can have {most_cubes} on an axis; \
                 use more axes"
            );
            return Err(Error::unsupported(&self.entry, reason));
        }
        let mut pairs = self.buffers.iter().zip(spans);
        match pairs.find(|(buffer, span)| span.bytes.next_multiple_of(4) < buffer.least_bytes) {
            Some((buffer, span)) => Err(Error::Invalid(format!(
                "kernel `{}` was given {} bytes for `{}`, which needs at least {}",
                self.entry, span.bytes, buffer.name, buffer.least_bytes
            ))),
            None => Ok(()),
        }
    }
}

impl Compiled for SourceProgram {
    fn listings(&self) -> Vec<(&'static str, String)> {
        vec![("wgsl", self.text.clone())]
    }

    fn check_arguments(&self, buffers: usize, scalars: usize) -> Result<()> {
        if (buffers, scalars) == (self.buffers.len(), self.scalars) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "kernel `{}` takes {} buffers and {} scalars, but was given {buffers} and {scalars}",
            self.entry,
            self.buffers.len(),
            self.scalars
        )))
    }
}

fn check_entry(module: &naga::Module, source: &Source) -> Result<(), String> {
    let mut entries = module.entry_points.iter();
    let size = entries
        .find(|it| it.name == source.entry && it.stage == ShaderStage::Compute)
        .ok_or("there is no `@compute` function of that name")?
        .workgroup_size;
    source.check_cube_dim(size)
}

/// What the host must bind, the storage variables, and the number of scalars.
fn bindings(module: &naga::Module) -> Result<(Interface, Vec<Storage>, usize), String> {
    let variables = module.global_variables.iter().map(|(_, variable)| variable);
    let mut bound: Vec<_> = variables
        .filter(|it| it.binding.is_some() || it.space == AddressSpace::Immediate)
        .collect();
    bound.sort_by_key(|variable| variable.binding);
    let mut interface = Interface {
        binds_exact_sizes: true,
        ..Interface::default()
    };
    let (mut buffers, mut scalars) = (Vec::new(), 0);
    for (variable, binding) in bound.into_iter().zip(0..) {
        let name = variable.name.clone().unwrap_or_default();
        let ty = &module.types[variable.ty].inner;
        let bytes = ty.size(module.to_ctx());
        match variable.space {
            AddressSpace::Storage { access } => {
                interface
                    .bindings
                    .push(Binding::Buffer(buffers.len() as u32));
                buffers.push(Storage {
                    name: name.clone(),
                    least_bytes: bytes.into(),
                    is_writable: access.contains(StorageAccess::STORE),
                });
            }
            AddressSpace::Uniform if scalars == 0 && bytes <= MAX_UNIFORM_BYTES => {
                interface.bindings.push(Binding::Params);
                interface.params = vec![Param::Zero; bytes.div_ceil(4) as usize];
                scalars = place_scalars(module, ty, &mut interface.params).ok_or(format!(
                    "`{name}` must be a 32- or 64-bit number, or a struct of them"
                ))?;
            }
            _ => {
                return Err(format!(
                    "`{name}` cannot be bound; declare storage buffers and at most one uniform, of \
                     at most {MAX_UNIFORM_BYTES} bytes"
                ));
            }
        }
        if variable.binding != Some(naga::ResourceBinding { group: 0, binding }) {
            return Err(format!(
                "`{name}` must be `@group(0) @binding({binding})`; number the bindings from 0, with \
                 no gaps"
            ));
        }
    }
    Ok((interface, buffers, scalars))
}

/// Gives each word of a uniform its part of a scalar, and counts the scalars.
fn place_scalars(module: &naga::Module, ty: &TypeInner, words: &mut [Param]) -> Option<usize> {
    let members = match ty {
        TypeInner::Struct { members, .. } => members
            .iter()
            .map(|member| (member.offset, &module.types[member.ty].inner))
            .collect(),
        lone => vec![(0, lone)],
    };
    for (&(offset, ty), number) in members.iter().zip(0..) {
        let &TypeInner::Scalar(naga::Scalar {
            width: width @ (4 | 8),
            ..
        }) = ty
        else {
            return None;
        };
        let own = &mut words[offset as usize / 4..][..usize::from(width / 4)];
        for (word, is_high) in own.iter_mut().zip([false, true]) {
            *word = Param::Scalar { number, is_high };
        }
    }
    Some(members.len())
}
