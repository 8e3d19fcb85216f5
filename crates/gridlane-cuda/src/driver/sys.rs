//! The part of the driver's C interface that we use, as in CUDA 12.0.
//!
//! `cudarc` is not used for this. Its features would bind every other user of it in a program, it prefers a
//! toolkit's stub to the driver, and its enum of results cannot hold a newer driver's codes.

#![allow(non_snake_case)]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use libloading::Library;

/// A context, a stream, an event, a module, a function, a graph or one of its nodes.
pub(super) type Object = *mut c_void;
pub(super) type Device = c_int;

pub(super) const HOST_MEMORY_IS_MAPPED: c_uint = 2;
pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const EVENT_BLOCKING_SYNC: c_uint = 1;
pub(super) const EVENT_DISABLE_TIMING: c_uint = 2;
pub(super) const FUNCTION_LOCAL_BYTES: c_uint = 3;
pub(super) const FUNCTION_MAX_DYNAMIC_SHARED_BYTES: c_uint = 8;
pub(super) const LIMIT_STACK_BYTES: c_uint = 0;
const DEVICE_MEMORY: c_uint = 2;

/// Of a device.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Attribute {
    Multiprocessors = 16,
    IsIntegrated = 18,
    MajorCapability = 75,
    MinorCapability = 76,
    MostSharedBytes = 97,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
pub(super) struct KernelNode {
    pub(super) function: Object,
    pub(super) grid: [c_uint; 3],
    pub(super) block: [c_uint; 3],
    pub(super) shared_bytes: c_uint,
    pub(super) parameters: *mut *mut c_void,
    /// Other ways to give the parameters and the function.
    pub(super) unused: [Object; 3],
}

/// The source or the destination in a `CUDA_MEMCPY3D`.
#[repr(C)]
pub(super) struct CopySide {
    corner_and_level: [usize; 4],
    kind: c_uint,
    host: usize,
    address: u64,
    array_and_reserved: [usize; 2],
    pitch: usize,
    height: usize,
}

impl CopySide {
    /// One row in a device's memory.
    pub(super) const fn row(address: u64, bytes: usize) -> Self {
        Self {
            corner_and_level: [0; 4],
            kind: DEVICE_MEMORY,
            host: 0,
            address,
            array_and_reserved: [0; 2],
            pitch: bytes,
            height: 1,
        }
    }
}

/// `CUDA_MEMCPY3D`.
#[repr(C)]
pub(super) struct CopyNode {
    pub(super) from: CopySide,
    pub(super) to: CopySide,
    /// In bytes, rows and layers.
    pub(super) extent: [usize; 3],
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
pub(super) struct FillNode {
    pub(super) address: u64,
    pub(super) pitch: usize,
    pub(super) value: c_uint,
    pub(super) element_bytes: c_uint,
    pub(super) width: usize,
    pub(super) height: usize,
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        /// Each gives a `CUresult`.
        pub(super) struct Functions {
            $(pub(super) $name: unsafe extern "C" fn($($parameter),*) -> u32,)*
            _library: Library,
        }

        impl Functions {
            fn of(library: Library) -> Result<Self, String> {
                let lacks = |name| format!("NVIDIA's driver has no `{name}`; install one for CUDA 12.0 or later");
                Ok(Self {
                    // SAFETY: the types are those of `cuda.h`, and the library stays loaded.
                    $($name: *unsafe { library.get(stringify!($name)) }.map_err(|_| lacks(stringify!($name)))?,)*
                    _library: library,
                })
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuGetErrorString(u32, *mut *const c_char);
    cuDriverGetVersion(*mut c_int);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut Device, c_int);
    cuDeviceGetName(*mut c_char, c_int, Device);
    cuDeviceGetAttribute(*mut c_int, Attribute, Device);
    cuDeviceCanAccessPeer(*mut c_int, Device, Device);
    cuDevicePrimaryCtxRetain(*mut Object, Device);
    cuDevicePrimaryCtxRelease_v2(Device);
    cuCtxPushCurrent_v2(Object);
    cuCtxPopCurrent_v2(*mut Object);
    cuCtxSynchronize();
    cuCtxGetLimit(*mut usize, c_uint);
    cuCtxSetLimit(c_uint, usize);
    cuCtxEnablePeerAccess(Object, c_uint);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemHostGetDevicePointer_v2(*mut u64, *mut c_void, c_uint);
    cuMemFreeHost(*mut c_void);
    cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, Object);
    cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, Object);
    cuMemcpyDtoDAsync_v2(u64, u64, usize, Object);
    cuMemcpyPeerAsync(u64, Object, u64, Object, usize, Object);
    cuMemsetD8Async(u64, u8, usize, Object);
    cuStreamCreate(*mut Object, c_uint);
    cuStreamDestroy_v2(Object);
    cuStreamSynchronize(Object);
    cuStreamWaitEvent(Object, Object, c_uint);
    cuEventCreate(*mut Object, c_uint);
    cuEventDestroy_v2(Object);
    cuEventRecord(Object, Object);
    cuEventQuery(Object);
    cuEventSynchronize(Object);
    cuEventElapsedTime(*mut f32, Object, Object);
    cuModuleLoadData(*mut Object, *const c_void);
    cuModuleUnload(Object);
    cuModuleGetFunction(*mut Object, Object, *const c_char);
    cuFuncGetAttribute(*mut c_int, c_uint, Object);
    cuFuncSetAttribute(Object, c_uint, c_int);
    cuLaunchKernel(
        Object, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Object, *mut *mut c_void, *mut *mut c_void
    );
    cuGraphCreate(*mut Object, c_uint);
    cuGraphDestroy(Object);
    cuGraphAddKernelNode_v2(*mut Object, Object, *const Object, usize, *const KernelNode);
    cuGraphAddMemcpyNode(*mut Object, Object, *const Object, usize, *const CopyNode, Object);
    cuGraphAddMemsetNode(*mut Object, Object, *const Object, usize, *const FillNode, Object);
    cuGraphInstantiateWithFlags(*mut Object, Object, u64);
    cuGraphLaunch(Object, Object);
    cuGraphExecDestroy(Object);
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// Finds the driver by its own name. `libcuda.so` may be a toolkit's stub, which is only for linking.
pub(super) fn load() -> Result<(), String> {
    if FUNCTIONS.get().is_none() {
        let name = if cfg!(windows) {
            "nvcuda.dll"
        } else {
            "libcuda.so.1"
        };
        // SAFETY: loading NVIDIA's driver runs only its own initialisers.
        let library = unsafe { Library::new(name) }
            .map_err(|_| "NVIDIA's driver (libcuda.so.1, or nvcuda.dll) was not found; install it, or use another device")?;
        let functions = Functions::of(library)?;
        FUNCTIONS.get_or_init(|| functions);
    }
    Ok(())
}

pub(super) fn functions() -> &'static Functions {
    FUNCTIONS
        .get()
        .expect("the driver is loaded before any call")
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use cudarc::driver::sys::{self as theirs, CUdevice_attribute::*};

    use super::*;

    #[test]
    fn layouts_and_numbers_are_those_that_cudarc_generates_from_the_header() {
        use theirs::{
            CUDA_KERNEL_NODE_PARAMS as Kernel, CUDA_MEMCPY3D as Copy,
            CUDA_MEMSET_NODE_PARAMS as Fill,
        };
        let to = offset_of!(CopyNode, to);
        let offsets = [
            [size_of::<KernelNode>(), size_of::<Kernel>()],
            [offset_of!(KernelNode, block), offset_of!(Kernel, blockDimX)],
            [
                offset_of!(KernelNode, shared_bytes),
                offset_of!(Kernel, sharedMemBytes),
            ],
            [
                offset_of!(KernelNode, parameters),
                offset_of!(Kernel, kernelParams),
            ],
            [size_of::<CopyNode>(), size_of::<Copy>()],
            [offset_of!(CopySide, kind), offset_of!(Copy, srcMemoryType)],
            [
                to + offset_of!(CopySide, address),
                offset_of!(Copy, dstDevice),
            ],
            [to + offset_of!(CopySide, pitch), offset_of!(Copy, dstPitch)],
            [offset_of!(CopyNode, extent), offset_of!(Copy, WidthInBytes)],
            [size_of::<FillNode>(), size_of::<Fill>()],
            [
                offset_of!(FillNode, element_bytes),
                offset_of!(Fill, elementSize),
            ],
            [offset_of!(FillNode, width), offset_of!(Fill, width)],
        ];
        assert_eq!(offsets.map(|it| it[0]), offsets.map(|it| it[1]));
        for (own, wanted) in [
            (
                Attribute::Multiprocessors,
                CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            ),
            (Attribute::IsIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED),
            (
                Attribute::MajorCapability,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            ),
            (
                Attribute::MinorCapability,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            ),
            (
                Attribute::MostSharedBytes,
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            ),
        ] {
            assert_eq!(own as u32, wanted as u32);
        }
    }
}
