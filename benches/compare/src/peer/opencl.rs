//! An OpenCL runtime for the CPU. `OPENCL_DYLIB_PATH` names the ICD loader, if not the system's.

use std::cell::RefCell;
use std::ptr::null;

use anyhow::{Context as _, Result, anyhow};
use gridlane::Grid;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_CPU, Device};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::platform::get_platforms;
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use super::{Arguments, Handle, Peer};

pub struct OpenCl {
    kernel: RefCell<Option<Kernel>>,
    buffers: RefCell<Vec<Buffer<u8>>>,
    queue: CommandQueue,
    context: Context,
}

impl OpenCl {
    /// Opens the newest platform whose vendor's name contains `vendor`.
    ///
    /// # Safety
    ///
    /// The process has one thread.
    pub unsafe fn open(vendor: &str) -> Result<Self> {
        // SAFETY: no other thread can be reading the environment.
        unsafe { std::env::set_var("POCL_KERNEL_CACHE", "0") };
        let platform = get_platforms()
            .context("OpenCL is not installed; OPENCL_DYLIB_PATH can name its ICD loader")?
            .into_iter()
            .filter(|each| {
                each.vendor()
                    .is_ok_and(|name| name.to_lowercase().contains(vendor))
            })
            .max_by_key(|each| each.version().ok())
            .with_context(|| format!("no OpenCL platform from {vendor} is installed"))?;
        let devices = platform.get_devices(CL_DEVICE_TYPE_CPU)?;
        let device = Device::new(*devices.first().context("the platform has no CPU device")?);
        let context = Context::from_device(&device)?;
        let queue = CommandQueue::create_default_with_properties(&context, 0, 0)?;
        let opened = Self {
            kernel: RefCell::default(),
            buffers: RefCell::default(),
            queue,
            context,
        };

        let peer: &dyn Peer = &opened;
        peer.load(
            "bump",
            "kernel void bump(global uint *x) { x[get_global_id(0)] += 1; }",
        )?;
        peer.launch(Grid::new(1, 32), &(peer.zeros::<u32>(32)?,))?;
        peer.finish()?;
        Ok(opened)
    }

    fn index_of(&self, handle: Handle) -> Result<usize> {
        self.buffers
            .borrow()
            .iter()
            .position(|each| each.get() == handle)
            .context("no such buffer")
    }
}

impl Peer for OpenCl {
    fn load(&self, name: &str, opencl: &str) -> Result<()> {
        self.buffers.take();
        let program = Program::create_and_build_from_source(&self.context, opencl, "");
        let program = program.map_err(|log| anyhow!(log))?;
        self.kernel.replace(Some(Kernel::create(&program, name)?));
        Ok(())
    }

    fn buffer_of_bytes(&self, data: &[u8]) -> Result<Handle> {
        let (flags, start) = (
            CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
            data.as_ptr().cast_mut(),
        );
        // SAFETY: with these flags OpenCL only reads `data`, and only during the call.
        let buffer = unsafe { Buffer::create(&self.context, flags, data.len(), start.cast()) }?;
        let handle = buffer.get();
        self.buffers.borrow_mut().push(buffer);
        Ok(handle)
    }

    fn launch(&self, grid: Grid, arguments: &dyn Arguments) -> Result<()> {
        let kernel = self.kernel.borrow();
        let kernel = kernel.as_ref().context("no kernel is loaded")?;
        let (cubes, units) = (
            grid.cubes().context("the grid is in a buffer")?,
            grid.units(),
        );
        let all = [0, 1, 2].map(|axis| cubes[axis] * units[axis]);
        let axes = all
            .iter()
            .rposition(|&size| size > 1)
            .map_or(1, |last| last as u32 + 1);
        // SAFETY: each case passes what its kernel declares and needs, and the sizes have 3 axes.
        unsafe {
            arguments.set(kernel)?;
            self.queue.enqueue_nd_range_kernel(
                kernel.get(),
                axes,
                null(),
                all.as_ptr(),
                units.as_ptr(),
                &[],
            )?;
        }
        Ok(())
    }

    fn copy_bytes(&self, from: Handle, to: Handle) -> Result<()> {
        let both = [self.index_of(from)?, self.index_of(to)?];
        let mut buffers = self.buffers.borrow_mut();
        let [from, to] = buffers.get_disjoint_mut(both)?;
        // SAFETY: both buffers are of this queue's context, and OpenCL checks the size.
        unsafe {
            self.queue
                .enqueue_copy_buffer(from, to, 0, 0, from.size()?, &[])
        }?;
        Ok(())
    }

    fn read_bytes(&self, from: Handle, to: &mut [u8]) -> Result<()> {
        let from = &self.buffers.borrow()[self.index_of(from)?];
        // SAFETY: the read blocks, so `to` outlives it, and OpenCL checks the size.
        unsafe {
            self.queue
                .enqueue_read_buffer(from, CL_BLOCKING, 0, to, &[])
        }?;
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(self.queue.finish()?)
    }
}
