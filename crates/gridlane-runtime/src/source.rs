//! Kernels in a device's own language, launched on our buffers and ordered like any other work.

use std::fmt;
use std::sync::{Arc, Weak};

use gridlane_ir::Access;

use crate::backend::Compiled;
use crate::backend::source::Source;
use crate::built::Untyped;
use crate::device::{Device, Executable, Program};
use crate::digest::Digest;
use crate::launch::Launch;
use crate::{Buffer, Client, Element, Error, Extent, Grid, Result};

/// What errors call such a launch.
const NAME: &str = "your own source";

impl Source {
    /// Sets [`cube_dim`](Self::cube_dim).
    #[must_use]
    pub fn with_cube_dim(self, units: impl Extent) -> Self {
        let cube_dim = Grid::new(1, units)
            .units
            .map(|units| u32::try_from(units).unwrap_or(u32::MAX));
        Self { cube_dim, ..self }
    }
}

impl Client {
    /// Compiles a kernel in the device's own language or, with the feature `wgsl`, in WGSL. Keep the result.
    pub fn compile_source(&self, source: Source) -> Result<SourceKernel> {
        let device = self.device();
        #[cfg(feature = "wgsl")]
        if source.language == crate::Language::Wgsl && !device.backend.takes_wgsl() {
            let shader = crate::Shader::compile(self, &source, true)?;
            shader.by_position()?;
            return Ok(SourceKernel {
                units: shader.units(),
                entry: shader.entry().into(),
                code: Code::Translated(shader),
            });
        }
        device
            .properties
            .check_cube_dim(source.cube_dim.map(u64::from))?;
        let compiled = device.compiling(&source.entry, true, || {
            device.backend.compile_source(&source)
        })?;
        Ok(SourceKernel {
            code: Code::Native {
                compiled,
                digest: Digest::of(&source),
                device: Arc::downgrade(device),
            },
            units: source.cube_dim.map(|units| units as usize),
            entry: source.entry.into(),
        })
    }
}

/// A compiled [`Source`], for every stream of the device that compiled it.
#[derive(Clone)]
pub struct SourceKernel {
    code: Code,
    units: [usize; 3],
    entry: Arc<str>,
}

#[derive(Clone)]
enum Code {
    Native {
        compiled: Arc<dyn Compiled>,
        digest: u128,
        device: Weak<Device>,
    },
    #[cfg(feature = "wgsl")]
    Translated(crate::Shader),
}

impl SourceKernel {
    /// Starts a launch of this many cubes on the stream of `client`.
    pub fn launch<'a>(&'a self, client: &'a Client, cubes: impl Extent) -> SourceLaunch<'a> {
        self.start(client, Grid::new(cubes, self.units))
    }

    /// As [`launch`](Self::launch), with the cubes in a buffer, as for [`Grid::from_buffer`].
    pub fn launch_from_buffer<'a>(
        &'a self,
        client: &'a Client,
        cubes: &Buffer<u32>,
    ) -> SourceLaunch<'a> {
        self.start(client, Grid::from_buffer(cubes, self.units))
    }

    fn start<'a>(&'a self, client: &'a Client, grid: Grid) -> SourceLaunch<'a> {
        SourceLaunch {
            kernel: self,
            launch: Launch::new(client, grid, false),
            buffers: Vec::new(),
            scalars: Vec::new(),
        }
    }
}

impl fmt::Debug for SourceKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceKernel")
            .field("entry", &self.entry)
            .field("units", &self.units)
            .finish_non_exhaustive()
    }
}

/// A launch of a [`SourceKernel`], while its arguments are being added.
#[must_use = "nothing runs until `submit` is called"]
pub struct SourceLaunch<'a> {
    kernel: &'a SourceKernel,
    launch: Launch<'a>,
    /// Each with whether it is mutable.
    buffers: Vec<(Untyped<'a>, bool)>,
    scalars: Vec<u64>,
}

impl<'a> SourceLaunch<'a> {
    /// Adds the next buffer, which the kernel only reads.
    pub fn buffer<T: Element>(mut self, buffer: &'a Buffer<T>) -> Self {
        self.buffers.push((Untyped::of(buffer), false));
        self
    }

    /// Adds the next buffer, which the kernel may read and write.
    pub fn buffer_mut<T: Element>(mut self, buffer: &'a mut Buffer<T>) -> Self {
        self.buffers.push((Untyped::of(buffer), true));
        self
    }

    /// Adds the next scalar, of at most 8 bytes.
    pub fn scalar<T: Element>(mut self, value: T) -> Self {
        const { assert!(size_of::<T>() <= 8, "a scalar has at most 8 bytes") };
        let mut bytes = [0; 8];
        // SAFETY: it fits, and an element has no padding.
        unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(value) };
        self.scalars.push(u64::from_le_bytes(bytes));
        self
    }

    /// Queues the launch, after the work that wrote its buffers and before the work that reads them.
    ///
    /// # Safety
    ///
    /// The arguments have the kernel's types. With them, the kernel touches no memory outside its
    /// buffers, writes only to those that were given mutably, and keeps its language's own rules.
    pub unsafe fn submit(self) -> Result<()> {
        let Self {
            kernel,
            mut launch,
            buffers,
            scalars,
        } = self;
        let (compiled, digest, device) = match &kernel.code {
            Code::Native {
                compiled,
                digest,
                device,
            } => (compiled, *digest, device),
            #[cfg(feature = "wgsl")]
            Code::Translated(shader) => {
                return shader.submit_by_position(launch, &buffers, &scalars);
            }
        };
        buffers
            .iter()
            .for_each(|&(bytes, is_mutable)| bytes.bind(&mut launch, is_mutable));
        scalars.iter().for_each(|&bits| _ = launch.scalar(bits));
        let checked = if device.as_ptr() == Arc::as_ptr(launch.client.device()) {
            compiled.check_arguments(buffers.len(), scalars.len())
        } else {
            Err(Error::Invalid(format!(
                "kernel `{}` was compiled for another device; compile it with this client",
                kernel.entry
            )))
        };
        let program = Program {
            name: Arc::clone(&kernel.entry),
            code: digest,
            executable: Executable::Only(Arc::clone(compiled)),
            buffers: Vec::from_iter(buffers.iter().map(|&(_, writes)| Access {
                reads: true,
                writes,
                atomic: false,
            })),
            has_fixed_writes: Vec::new(),
            scalars: scalars.len(),
            scratch: None,
        };
        checked
            .and_then(|()| launch.enqueue(NAME, &program))
            .inspect_err(|cause| launch.refuse(cause))
    }
}

impl fmt::Debug for SourceLaunch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceLaunch")
            .field("kernel", self.kernel)
            .finish_non_exhaustive()
    }
}
