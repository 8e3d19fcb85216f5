//! cuBLAS, loaded if it is present, on the GPU's primary context.

use std::ffi::{OsStr, c_void};
use std::mem::MaybeUninit;

use cudarc::driver::sys::{self, CUdevice_attribute};
use libloading::Library;

use crate::Outcome;

const NAMES: [&str; 2] = ["libcublas.so.13", "libcublas.so.12"];
/// `CUBLAS_COMPUTE_32F`, which takes no short cut through `tf32`, and `CUBLAS_GEMM_DEFAULT`.
const COMPUTE_32F: i32 = 68;
const ANY_ALGORITHM: i32 = -1;

type Handle = *mut c_void;
/// A matrix is its address, its `cudaDataType` and its stride.
type GemmEx = unsafe extern "C" fn(
    Handle,
    i32,
    i32,
    i32,
    i32,
    i32,
    &f32,
    u64,
    i32,
    i32,
    u64,
    i32,
    i32,
    &f32,
    u64,
    i32,
    i32,
    i32,
    i32,
) -> i32;

fn succeeds(function: &str, code: u32) -> Outcome {
    match code {
        0 => Ok(()),
        _ => Err(format!("{function} gave error {code}").into()),
    }
}

/// The bytes a second that the GPU's memory can move in theory.
pub fn bandwidth(gpu: u16) -> Outcome<f64> {
    let attribute = |which| {
        let mut value = 0;
        // SAFETY: a client has started the driver, and a device is its index.
        let code = unsafe { sys::cuDeviceGetAttribute(&raw mut value, which, gpu.into()) };
        succeeds("cuDeviceGetAttribute", code as u32).map(|()| f64::from(value))
    };
    let kilohertz = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
    let bits = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?;
    Ok(2.0 * kilohertz * 1e3 * bits / 8.0)
}

pub struct Cublas {
    handle: Handle,
    gemm: GemmEx,
}

impl Cublas {
    /// `None` if no library is named, and the system has none.
    pub fn load(named: Option<&OsStr>, gpu: u16) -> Outcome<Option<Self>> {
        // SAFETY: this is cuBLAS, whose functions have these types, and which is never unloaded. A client
        // has started the driver.
        unsafe {
            let library = match named {
                Some(path) => Some(Library::new(path)?),
                None => NAMES.iter().find_map(|&name| Library::new(name).ok()),
            };
            let Some(library) = library.map(|it| Box::leak(Box::new(it))) else {
                return Ok(None);
            };
            let (mut context, mut handle) = (MaybeUninit::uninit(), MaybeUninit::uninit());
            succeeds(
                "cuDevicePrimaryCtxRetain",
                sys::cuDevicePrimaryCtxRetain(context.as_mut_ptr(), gpu.into()) as u32,
            )?;
            succeeds(
                "cuCtxPushCurrent",
                sys::cuCtxPushCurrent_v2(context.assume_init()) as u32,
            )?;
            let create =
                library.get::<unsafe extern "C" fn(*mut Handle) -> u32>("cublasCreate_v2")?;
            succeeds("cublasCreate", create(handle.as_mut_ptr()))?;
            Ok(Some(Self {
                handle: handle.assume_init(),
                gemm: *library.get("cublasGemmEx")?,
            }))
        }
    }

    /// Makes `c = a * b` so many times, and waits. `ty` is a `cudaDataType`.
    ///
    /// # Safety
    /// Each address is that of a dense square matrix of this side and type, which nothing else is using.
    pub unsafe fn multiply(
        &self,
        [a, b, c]: [u64; 3],
        side: i32,
        ty: i32,
        times: usize,
    ) -> Outcome {
        for _ in 0..times {
            // SAFETY: the caller's promise. cuBLAS reads by columns, so the factors change places.
            let code = unsafe {
                (self.gemm)(
                    self.handle,
                    0,
                    0,
                    side,
                    side,
                    side,
                    &1.0,
                    b,
                    ty,
                    side,
                    a,
                    ty,
                    side,
                    &0.0,
                    c,
                    ty,
                    side,
                    COMPUTE_32F,
                    ANY_ALGORITHM,
                )
            };
            succeeds("cublasGemmEx", code as u32)?;
        }
        // SAFETY: `load` made a context current.
        succeeds("cuCtxSynchronize", unsafe { sys::cuCtxSynchronize() }
            as u32)
    }
}
