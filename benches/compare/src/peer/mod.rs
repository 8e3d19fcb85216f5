//! OpenCL and ISPC behind one trait, so that a case has one set of launches for both.
//!
//! Nothing checks a peer's kernel: each case must pass the arguments that its `.cl` and `.ispc`
//! declare, with buffers as long as they need.

mod arguments;
mod ispc;
mod opencl;

use std::ffi::c_void;
use std::marker::PhantomData;

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use gridlane::Grid;

use arguments::Arguments;
pub use ispc::Ispc;
pub use opencl::OpenCl;

/// What a peer's kernel takes for a buffer. It is good until the peer's next `load`.
type Handle = *mut c_void;

pub trait Peer {
    /// Chooses the kernel that `launch` runs, and frees every buffer.
    fn load(&self, name: &str, opencl: &str) -> Result<()>;
    fn buffer_of_bytes(&self, data: &[u8]) -> Result<Handle>;
    fn launch(&self, grid: Grid, arguments: &dyn Arguments) -> Result<()>;
    fn copy_bytes(&self, from: Handle, to: Handle) -> Result<()>;
    fn read_bytes(&self, from: Handle, to: &mut [u8]) -> Result<()>;
    fn finish(&self) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct Buffer<T> {
    handle: Handle,
    len: usize,
    element: PhantomData<T>,
}

impl dyn Peer {
    pub fn create<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let handle = self.buffer_of_bytes(cast_slice(data))?;
        Ok(Buffer {
            handle,
            len: data.len(),
            element: PhantomData,
        })
    }

    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.create(&vec![T::zeroed(); len])
    }

    pub fn copy<T>(&self, from: Buffer<T>, to: Buffer<T>) -> Result<()> {
        ensure!(
            from.len == to.len,
            "a copy of {} elements to {}",
            from.len,
            to.len
        );
        self.copy_bytes(from.handle, to.handle)
    }

    pub fn read<T: Pod>(&self, buffer: Buffer<T>) -> Result<Vec<T>> {
        let mut data = vec![T::zeroed(); buffer.len];
        self.read_bytes(buffer.handle, cast_slice_mut(&mut data))?;
        Ok(data)
    }
}
