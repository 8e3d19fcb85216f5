//! A shared library of ISPC kernels, each of which launches its own tasks and waits for them.

use std::cell::{Cell, RefCell};

use anyhow::{Context, Result, ensure};
use gridlane::Grid;
use libloading::Library;

use super::{Arguments, Handle, Peer};

/// Buffers start on a cache line, as the other contestants' do.
#[derive(Clone)]
#[repr(C, align(64))]
struct Line([u8; 64]);

pub struct Ispc {
    /// Never unloaded, since OpenMP's threads run its code until the process ends.
    library: &'static Library,
    kernel: Cell<Option<unsafe extern "C" fn()>>,
    buffers: RefCell<Vec<(Vec<Line>, usize)>>,
}

impl Ispc {
    /// # Safety
    ///
    /// The library was built from the cases' ISPC.
    pub unsafe fn open(path: &str) -> Result<Self> {
        let path = std::path::absolute(path).context("`ispc:` needs a library")?;
        // SAFETY: such a library runs nothing but OpenMP's set-up when it is loaded.
        let library = unsafe { Library::new(&path) }
            .with_context(|| format!("cannot load {}", path.display()))?;
        Ok(Self {
            library: Box::leak(Box::new(library)),
            kernel: Cell::new(None),
            buffers: RefCell::default(),
        })
    }

    fn size_of(&self, handle: Handle) -> Result<usize> {
        let buffers = self.buffers.borrow();
        let found = buffers
            .iter()
            .find(|(lines, _)| std::ptr::addr_eq(lines.as_ptr(), handle));
        Ok(found.context("no such buffer")?.1)
    }
}

impl Peer for Ispc {
    fn load(&self, name: &str, _: &str) -> Result<()> {
        self.buffers.take();
        // SAFETY: the symbol is a function, and `launch` gives it its real type.
        self.kernel.set(Some(*unsafe { self.library.get(name) }?));
        Ok(())
    }

    fn buffer_of_bytes(&self, data: &[u8]) -> Result<Handle> {
        let mut lines = vec![Line([0; 64]); data.len().div_ceil(64)];
        for (line, bytes) in lines.iter_mut().zip(data.chunks(64)) {
            line.0[..bytes.len()].copy_from_slice(bytes);
        }
        let handle = lines.as_mut_ptr().cast();
        self.buffers.borrow_mut().push((lines, data.len()));
        Ok(handle)
    }

    fn launch(&self, _: Grid, arguments: &dyn Arguments) -> Result<()> {
        let kernel = self.kernel.get().context("no kernel is loaded")?;
        // SAFETY: each case passes what its kernel declares and needs.
        unsafe { arguments.call(kernel) };
        Ok(())
    }

    fn copy_bytes(&self, from: Handle, to: Handle) -> Result<()> {
        let size = self.size_of(from)?.min(self.size_of(to)?);
        // SAFETY: both buffers are live and hold `size` bytes, and no kernel is running.
        unsafe { to.cast::<u8>().copy_from(from.cast(), size) };
        Ok(())
    }

    fn read_bytes(&self, from: Handle, to: &mut [u8]) -> Result<()> {
        ensure!(
            to.len() <= self.size_of(from)?,
            "a read past a buffer's end"
        );
        // SAFETY: the buffer is live and holds that many bytes, and no kernel is running.
        to.copy_from_slice(unsafe { std::slice::from_raw_parts(from.cast(), to.len()) });
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}
