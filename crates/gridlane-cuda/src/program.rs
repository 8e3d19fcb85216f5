//! Compiled kernels: ours, and users' own source.

use std::any::Any;
use std::ffi::{CString, c_void};
use std::sync::Arc;

use gridlane_ir::{Kernel, Space};
use gridlane_lower::{Variant, fits_one_dispatch};
use gridlane_runtime::backend::{Command, Compiled, Cubes, Dispatch, Span};
use gridlane_runtime::{Error, Result, Source};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::MAX_GRID_DIM;
use crate::binaries::Binaries;
use crate::driver::{self, Context, Function, Geometry, Module};
use crate::emit::{self, Emitted};

/// The device address of a span. An empty one has none.
pub(crate) fn address(span: Span) -> u64 {
    if span.bytes == 0 {
        0
    } else {
        span.page.handle() + span.offset
    }
}

pub(crate) struct Program {
    pub(crate) kind: Kind,
    block: [u32; 3],
    shared_bytes: u32,
    was_cached: bool,
    /// Kept only if the settings ask for a dump.
    listings: Vec<(&'static str, String)>,
    module: Option<Module>,
    unloading: Arc<Mutex<Vec<Module>>>,
}

/// The bits of parameters. A narrower parameter is the low bytes of its word, which come first.
pub(crate) type Values = SmallVec<[u64; 64]>;

pub(crate) fn pointers(values: &mut [u64]) -> SmallVec<[*mut c_void; 64]> {
    values
        .iter_mut()
        .map(|value| std::ptr::from_mut(value).cast())
        .collect()
}

impl Program {
    pub(crate) fn of<'a>(dispatch: &Dispatch<'a>) -> Option<&'a Self> {
        (&**dispatch.program as &dyn Any).downcast_ref()
    }

    pub(crate) fn geometry(&self, grid: [u32; 3]) -> Geometry {
        Geometry {
            grid,
            block: self.block,
            shared_bytes: self.shared_bytes,
        }
    }

    /// Its parameters, but for the [`LaunchBlock`](emit::LaunchBlock) that ends those of ours.
    pub(crate) fn values(
        &self,
        Dispatch {
            buffers, scalars, ..
        }: &Dispatch<'_>,
    ) -> Values {
        match &self.kind {
            Kind::Traced(traced) => {
                let Emitted {
                    buffers: bindings,
                    scalars: numbers,
                    ..
                } = &traced.emitted;
                let buffers = bindings
                    .iter()
                    .flat_map(|&at| [address(buffers[at]), buffers[at].bytes]);
                buffers
                    .chain(numbers.iter().map(|&at| scalars[at]))
                    .collect()
            }
            Kind::Source { .. } => {
                let buffers = buffers.iter().map(|&span| address(span));
                buffers.chain(scalars.iter().copied()).collect()
            }
        }
    }
}

pub(crate) enum Kind {
    Traced(Box<Traced>),
    Source {
        function: Function,
        name: String,
        parameter_bytes: Vec<usize>,
    },
}

/// A kernel that was written in Rust.
pub(crate) struct Traced {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) emitted: Emitted,
    needs_good_input: bool,
    function: Function,
}

/// Whether a command is a launch that must not start while its input may yet turn out to have failed.
pub(crate) fn needs_good_input(command: Command<'_>) -> bool {
    let Command::Launch(dispatch) = command else {
        return false;
    };
    match (dispatch.cubes, Program::of(&dispatch).map(|it| &it.kind)) {
        (Cubes::Direct(_), Some(Kind::Traced(traced))) => traced.needs_good_input,
        _ => true,
    }
}

/// Whether one launch of the driver's can run all these cubes.
pub(crate) fn fits_one_launch(cubes: [u32; 3]) -> bool {
    fits_one_dispatch(cubes, MAX_GRID_DIM)
}

impl Traced {
    /// Its function, if the launch's buffers are aligned for it. Otherwise the hardware would answer
    /// with an error that ends all CUDA work in the process.
    pub(crate) fn function(&self, dispatch: &Dispatch<'_>) -> Result<Function> {
        let alignments = &self.emitted.entry.alignments;
        let mut buffers = dispatch.buffers.iter().zip(alignments);
        match buffers.position(|(&span, &align)| !address(span).is_multiple_of(align)) {
            None => Ok(self.function),
            Some(at) => Err(Error::Invalid(format!(
                "buffer {at} of kernel `{}` does not start on a multiple of {} bytes, as its elements must",
                self.kernel.name, alignments[at]
            ))),
        }
    }
}

impl Compiled for Program {
    fn listings(&self) -> Vec<(&'static str, String)> {
        self.listings.clone()
    }

    fn was_cached(&self) -> bool {
        self.was_cached
    }

    fn needs_aligned(&self, binding: u32) -> bool {
        let Kind::Traced(traced) = &self.kind else {
            return true;
        };
        let buffer = traced.kernel.buffers().nth(binding as usize);
        let needed = traced.emitted.entry.alignments[binding as usize];
        !matches!(buffer.map(|it| it.1.space), Some(Space::Buffer { align, .. }) if needed <= align.into())
    }

    fn check_arguments(&self, buffers: usize, scalars: usize) -> Result<()> {
        let Kind::Source {
            name,
            parameter_bytes,
            ..
        } = &self.kind
        else {
            return Ok(());
        };
        let invalid = |why: String| Err(Error::Invalid(format!("kernel `{name}` {why}")));
        if parameter_bytes.len() != buffers + scalars {
            return invalid(format!(
                "has {} parameters, but was given {buffers} buffers and {scalars} scalars",
                parameter_bytes.len()
            ));
        }
        match parameter_bytes[..buffers]
            .iter()
            .position(|&bytes| bytes != 8)
        {
            Some(at) => invalid(format!(
                "was given a buffer for its parameter {at}, which is no pointer; put all pointers before the scalars"
            )),
            None => Ok(()),
        }
    }
}

impl Drop for Program {
    /// Unloading may wait for the device, and programs are dropped under the server's lock.
    fn drop(&mut self) {
        // A forked child unloads nothing, and may find the list locked.
        if driver::GATE.check().is_ok() {
            self.unloading.lock().extend(self.module.take());
        }
    }
}

/// Makes [`Program`]s for one device.
pub(crate) struct Compiler {
    pub(crate) context: Arc<Context>,
    pub(crate) binaries: Binaries,
    pub(crate) max_shared_bytes: u64,
    pub(crate) keeps_listings: bool,
    /// The modules of dropped programs, until the next compile.
    pub(crate) unloading: Arc<Mutex<Vec<Module>>>,
}

impl Compiler {
    pub(crate) fn variant(&self, variant: Variant) -> Result<Program> {
        let (mut emitted, kernel) = (emit::emit(&variant)?, variant.kernel);
        let shared_bytes = self.shared_bytes(&kernel.name, emitted.shared_bytes)?;
        let source = std::mem::take(&mut emitted.source);
        let (module, ptx) = self.module(&kernel.name, &source)?;
        let function = self.function(&module, &emitted.entry.name, shared_bytes)?;
        let block = emitted.block;
        let kind = Kind::Traced(Box::new(Traced {
            kernel,
            emitted,
            needs_good_input: variant.needs_good_input,
            function,
        }));
        Ok(self.program(kind, block, shared_bytes, module, (source, ptx)))
    }

    /// One of our kernels, with its PTX if it was compiled now.
    fn module(&self, name: &str, source: &str) -> Result<(Module, Option<String>)> {
        let stored = |image: Option<Vec<u8>>| match image.map(|it| self.load(&it)) {
            Some(Err(error @ Error::OutOfMemory { .. })) => Err(error),
            loaded => Ok(loaded.and_then(Result::ok)),
        };
        let bundled = self.binaries.bundled(name, source, false)?;
        if let Some(module) = stored(bundled.map(|it| it.image))? {
            return Ok((module, None));
        }
        let tools = self.binaries.tools(name)?;
        let entry = tools.cache.entry(source);
        // The cache has no PTX for a dump.
        if let Some(module) = stored(entry.load().filter(|_| !self.keeps_listings))? {
            return Ok((module, None));
        }
        let binary = tools.compile(name, source, tools.target)?;
        // Before it is loaded, so that a second try after making room need not compile.
        entry.store(&binary.image);
        Ok((self.load(&binary.image)?, Some(binary.ptx)))
    }

    pub(crate) fn source(&self, source: &Source) -> Result<Program> {
        let name = source.entry.clone();
        if source
            .cube_dim
            .iter()
            .zip(crate::MAX_BLOCK_DIM)
            .any(|(&units, most)| units > most)
        {
            return Err(Error::unsupported(
                name,
                format!(
                    "a CUDA block has at most {:?} threads on its axes",
                    crate::MAX_BLOCK_DIM
                ),
            ));
        }
        let shared_bytes = self.shared_bytes(&name, source.shared_bytes.into())?;
        let binary = match self.binaries.bundled(&name, &source.text, true)? {
            Some(binary) => binary,
            None => {
                let tools = self.binaries.tools(&name)?;
                tools.compile(&name, &source.text, tools.target)?
            }
        };
        let parameter_bytes = parameter_bytes(&binary.ptx, &name).ok_or_else(|| {
            Error::compile(
                &name,
                "the source has no kernel of that name; declare it `extern \"C\" __global__`",
            )
        })?;
        if let Some(at) = parameter_bytes.iter().position(|&bytes| bytes > 8) {
            return Err(Error::unsupported(
                name,
                format!(
                    "its parameter {at} is larger than 8 bytes; pass the fields one by one, or in a buffer"
                ),
            ));
        }
        let module = self.load(&binary.image)?;
        let kind = Kind::Source {
            function: self.function(&module, &name, shared_bytes)?,
            name,
            parameter_bytes,
        };
        Ok(self.program(
            kind,
            source.cube_dim,
            shared_bytes,
            module,
            (source.text.clone(), Some(binary.ptx)),
        ))
    }

    fn shared_bytes(&self, name: &str, bytes: u64) -> Result<u32> {
        let limit = self.max_shared_bytes;
        u32::try_from(bytes).ok().filter(|_| bytes <= limit).ok_or_else(|| {
            Error::unsupported(name, format!("it needs {bytes} bytes of shared memory, padding included, and a cube has {limit}; use smaller arrays"))
        })
    }

    fn load(&self, image: &[u8]) -> Result<Module> {
        let unused = std::mem::take(&mut *self.unloading.lock());
        drop(unused);
        // SAFETY: the image is all that NVRTC gave, and the cache and the bundle give back only what they were given.
        self.context.with(|bound| unsafe { bound.module(image) })
    }

    fn function(&self, module: &Module, name: &str, shared_bytes: u32) -> Result<Function> {
        let symbol =
            CString::new(name).map_err(|_| Error::compile(name, "its name has a zero byte"))?;
        self.context.with(|bound| {
            let function = bound.function(module, &symbol, shared_bytes)?;
            bound.reserve_local_memory(function).map(|()| function)
        })
    }

    /// There is PTX unless the module came from the cache.
    fn program(
        &self,
        kind: Kind,
        block: [u32; 3],
        shared_bytes: u32,
        module: Module,
        (source, ptx): (String, Option<String>),
    ) -> Program {
        let was_cached = ptx.is_none();
        let listings = match ptx.filter(|_| self.keeps_listings) {
            Some(ptx) => vec![("cu", source), ("ptx", ptx)],
            None => Vec::new(),
        };
        Program {
            kind,
            block,
            shared_bytes,
            was_cached,
            listings,
            module: Some(module),
            unloading: Arc::clone(&self.unloading),
        }
    }
}

/// The size of each parameter of a kernel, from its declaration in PTX, such as
/// `.entry name(.param .u64 .ptr .align 1 name_param_0, .param .align 4 .b8 name_param_1[12])`.
pub(crate) fn parameter_bytes(ptx: &str, name: &str) -> Option<Vec<usize>> {
    let declared = ptx.split(".entry").skip(1).find_map(|rest| {
        rest.trim_start()
            .strip_prefix(name)?
            .trim_start()
            .strip_prefix('(')
    })?;
    let parameters = declared
        .split_once(')')?
        .0
        .split(',')
        .filter(|parameter| !parameter.trim().is_empty());
    let size = |parameter: &str| {
        let bits = parameter
            .split_whitespace()
            .find_map(|word| word.strip_prefix('.')?.get(1..)?.parse::<usize>().ok())?;
        let count = match parameter.split_once('[') {
            Some((_, count)) => count.split_once(']')?.0.trim().parse().ok()?,
            None => 1usize,
        };
        count.checked_mul(bits / 8)
    };
    parameters.map(size).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = ".visible .entry scale_all()\n{\n}\n.visible .entry scale(\n\t.param .u64 .ptr .align 1 scale_param_0,\n\
                       \t.param .f32 scale_param_1,\n\t.param .align 4 .b8 scale_param_2[12]\n)\n{\n}";

    #[test]
    fn parameters_are_read_from_ptx() {
        assert_eq!(parameter_bytes(PTX, "scale"), Some(vec![8, 4, 12]));
        assert_eq!(parameter_bytes(PTX, "scale_all"), Some(vec![]));
        assert_eq!(parameter_bytes(PTX, "scal"), None);
    }

    #[test]
    fn garbled_ptx_is_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut text: Vec<char> = PTX.chars().collect();
            for _ in 0..random.usize(1..6) {
                let at = random.usize(..text.len());
                text[at] = random
                    .choice(".,[]()9 é".chars().collect::<Vec<_>>())
                    .unwrap();
            }
            let found = parameter_bytes(&text.iter().collect::<String>(), "scale");
            assert!(found.is_none_or(|sizes| sizes.len() <= 3 + 5));
        }
    }
}
