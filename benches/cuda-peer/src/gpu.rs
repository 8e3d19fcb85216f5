//! The driver, called directly: one context, one stream and one module, kept until the process ends.

use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUdevice_attribute::*};
use gridlane_cuda::{Nvrtc, Target};

use crate::Outcome;

/// Calls the driver. With `out` for its first argument, gives what it wrote there.
macro_rules! call {
    ($name:ident(out $(, $argument:expr)*)) => {{
        let mut out = MaybeUninit::uninit();
        call!($name(out.as_mut_ptr() $(, $argument)*));
        out.assume_init()
    }};
    ($name:ident($($argument:expr),*)) => {
        match sys::$name($($argument),*) as u32 {
            0 => {}
            code => return Err(format!("{} gave CUDA error {code}", stringify!($name))),
        }
    };
}

pub struct Gpu {
    module: sys::CUmodule,
    stream: sys::CUstream,
}

/// A kernel with its grid and arguments.
pub struct Launch {
    function: sys::CUfunction,
    blocks: [u32; 2],
    threads: [u32; 2],
    arguments: Vec<u64>,
}

impl Gpu {
    /// Compiles the kernels with the NVRTC and the options that Gridlane would take.
    pub fn open(index: u16) -> Outcome<Self> {
        if gridlane_cuda::device_count() <= index.into() {
            return Err(format!("NVIDIA's driver is missing, or has no GPU {index}"));
        }
        // SAFETY: counting has started the driver, each call gets what earlier ones gave, and the
        // image is all that NVRTC made.
        unsafe {
            let device = call!(cuDeviceGet(out, index.into()));
            let context = call!(cuDevicePrimaryCtxRetain(out, device));
            call!(cuCtxPushCurrent_v2(context));
            let major = call!(cuDeviceGetAttribute(
                out,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                device
            ));
            let minor = call!(cuDeviceGetAttribute(
                out,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                device
            ));
            let driver = call!(cuDriverGetVersion(out)) as u32;
            let named = std::env::var_os("GRIDLANE_NVRTC").filter(|path| !path.is_empty());
            let (nvrtc, target): (_, Target) =
                Nvrtc::find(named.map(PathBuf::from).as_deref(), |nvrtc| {
                    nvrtc.target(
                        (driver / 1000, driver % 1000 / 10),
                        (major * 10 + minor) as u32,
                    )
                })?;
            let binary = nvrtc.compile(include_str!("kernels.cu"), target)?;
            Ok(Self {
                module: call!(cuModuleLoadData(out, binary.image.as_ptr().cast())),
                stream: call!(cuStreamCreate(
                    out,
                    sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32
                )),
            })
        }
    }

    /// Gives the address of a copy of `data` on the GPU.
    pub fn upload<T: bytemuck::Pod>(&self, data: &[T]) -> Outcome<u64> {
        // SAFETY: the allocation is as long as the data.
        unsafe {
            let address = call!(cuMemAlloc_v2(out, size_of_val(data)));
            call!(cuMemcpyHtoD_v2(
                address,
                data.as_ptr().cast(),
                size_of_val(data)
            ));
            // The last of the copy may be under way still, and our stream does not wait for it.
            call!(cuCtxSynchronize());
            Ok(address)
        }
    }

    /// # Safety
    /// `address` came from an upload as long as `data`, and no launch is running.
    pub unsafe fn download<T: bytemuck::Pod>(&self, address: u64, data: &mut [T]) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe {
            call!(cuMemcpyDtoH_v2(
                data.as_mut_ptr().cast(),
                address,
                size_of_val(data)
            ))
        };
        Ok(())
    }

    /// Prepares a launch of `all` threads in blocks of `threads`. A 32-bit argument is the low half
    /// of its word.
    pub fn prepare(
        &self,
        name: &str,
        all: [usize; 2],
        threads: [u32; 2],
        arguments: Vec<u64>,
    ) -> Outcome<Launch> {
        let name = CString::new(name).map_err(|error| error.to_string())?;
        Ok(Launch {
            // SAFETY: the module is loaded.
            function: unsafe { call!(cuModuleGetFunction(out, self.module, name.as_ptr())) },
            blocks: [0, 1].map(|axis| all[axis] as u32 / threads[axis]),
            threads,
            arguments,
        })
    }

    /// Launches `count` times, and waits once.
    ///
    /// # Safety
    /// The arguments are the kernel's, and its buffers are long enough for its grid.
    pub unsafe fn run(&self, launch: &Launch, count: u32) -> Outcome {
        let ([x, y], [width, height]) = (launch.blocks, launch.threads);
        let mut pointers = [null_mut::<c_void>(); 4];
        for (pointer, argument) in pointers.iter_mut().zip(&launch.arguments) {
            *pointer = std::ptr::from_ref(argument).cast_mut().cast();
        }
        let arguments = pointers.as_mut_ptr();
        // SAFETY: the caller's promise.
        unsafe {
            for _ in 0..count {
                call!(cuLaunchKernel(
                    launch.function,
                    x,
                    y,
                    1,
                    width,
                    height,
                    1,
                    0,
                    self.stream,
                    arguments,
                    null_mut()
                ));
            }
            call!(cuStreamSynchronize(self.stream));
        }
        Ok(())
    }
}
