//! The functions of NVRTC that Gridlane calls, with `g++` behind them.
//!
//! If `GRIDLANE_DOUBLE_SOURCES` names a folder, every source that compiles is also kept there, for
//! the real NVRTC to compile later.

#![allow(non_snake_case, reason = "the names are NVRTC's")]
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each block trusts pointers as the real function does"
)]

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Once, OnceLock};

use parking_lot::Mutex;

use crate::module::{self, Signature};

const ARCHITECTURES: [i32; 4] = [70, 75, 80, 90];
const INVALID_OPTION: i32 = 5;
const COMPILATION_FAILED: i32 = 6;

/// Whatever C++ leaves undefined is a trap, so that it cannot pass for the right answer.
const FLAGS: &str = "-std=c++17 -O0 -w -pipe -fPIC -shared -nostdlib -fno-exceptions -fno-rtti -fno-gnu-unique \
                     -fno-asynchronous-unwind-tables -fvisibility=hidden -ffp-contract=off \
                     -fsanitize=undefined,float-cast-overflow -fno-sanitize=null,pointer-overflow,nonnull-attribute \
                     -fsanitize-undefined-trap-on-error";

static COMPILING: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> i32;
}

/// Stands for the destructors of NVRTC's globals.
extern "C" fn destroy_globals() {
    if COMPILING.load(SeqCst) > 0 {
        crate::broken("the process exits while NVRTC is compiling");
    }
}

#[derive(Default)]
pub(crate) struct Output {
    log: Vec<u8>,
    ptx: Vec<u8>,
    pub(crate) cubin: Vec<u8>,
}

#[derive(Default)]
struct Program {
    source: String,
    output: Arc<OnceLock<Output>>,
}

pub(crate) fn compile(source: &str, architecture: u32) -> std::io::Result<Output> {
    let signatures = Signature::all(source);
    let folder = tempfile::tempdir()?;
    let (input, library) = (
        folder.path().join("kernel.cpp"),
        folder.path().join("kernel.so"),
    );
    let entries: String = signatures
        .iter()
        .map(|signature| format!("GRIDLANE_ENTRY({})\n", signature.name))
        .collect();
    let header = include_str!("host.h");
    std::fs::write(
        &input,
        format!(
            "#define __CUDA_ARCH__ {architecture}0\n{header}\n#line 1 \"kernel.cu\"\n{source}\n{entries}"
        ),
    )?;
    let run = Command::new("g++")
        .args(FLAGS.split_whitespace())
        .arg(&input)
        .arg("-o")
        .arg(&library)
        .args(["-lm", "-lgcc"])
        .output()?;
    let mut output = Output {
        log: run.stderr,
        ..Output::default()
    };
    if run.status.success() {
        output.ptx = signatures
            .iter()
            .flat_map(|signature| signature.ptx().into_bytes())
            .collect();
        output.cubin = module::image(architecture, source, &std::fs::read(library)?);
        // This crate's own tests reach into `host.h`, which NVRTC does not have.
        if let Some(folder) = std::env::var_os("GRIDLANE_DOUBLE_SOURCES").filter(|_| !cfg!(test)) {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(source);
            std::fs::write(Path::new(&folder).join(format!("{hash:016x}.cu")), source)?;
        }
    }
    output.log.push(0);
    output.ptx.push(0);
    Ok(output)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCompileProgram(
    program: &mut Program,
    count: i32,
    options: *const *const c_char,
) -> i32 {
    type Cache = HashMap<(String, u32), Arc<OnceLock<Output>>>;
    static COMPILED: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    let mut options =
        (0..count as usize).map(|at| unsafe { CStr::from_ptr(*options.add(at)) }.to_string_lossy());
    let Some(architecture) = options.find_map(|option| {
        option
            .strip_prefix("--gpu-architecture=sm_")?
            .trim_end_matches('a')
            .parse()
            .ok()
    }) else {
        return INVALID_OPTION;
    };
    program.output = Arc::clone(
        COMPILED
            .lock()
            .entry((program.source.clone(), architecture))
            .or_default(),
    );
    let failed = |error| Output {
        log: format!("the double needs g++: {error}\0").into(),
        ..Output::default()
    };
    // As a compiler does when it first uses a table.
    atexit(destroy_globals);
    COMPILING.fetch_add(1, SeqCst);
    let output = program
        .output
        .get_or_init(|| compile(&program.source, architecture).unwrap_or_else(failed));
    COMPILING.fetch_sub(1, SeqCst);
    if output.cubin.is_empty() {
        COMPILATION_FAILED
    } else {
        0
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCreateProgram(
    program: *mut *mut Program,
    source: *const c_char,
    _name: *const c_char,
    _headers: i32,
    _: *const c_void,
    _: *const c_void,
) -> i32 {
    let source = unsafe { CStr::from_ptr(source) }
        .to_string_lossy()
        .into_owned();
    unsafe {
        program.write(Box::into_raw(Box::new(Program {
            source,
            ..Program::default()
        })))
    };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcDestroyProgram(program: *mut *mut Program) -> i32 {
    drop(unsafe { Box::from_raw(program.replace(std::ptr::null_mut())) });
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcVersion(major: &mut i32, minor: &mut i32) -> i32 {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| _ = atexit(destroy_globals));
    // No real version, so that a cache never takes one's output for the other's.
    (*major, *minor) = (13, 99);
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetNumSupportedArchs(count: &mut i32) -> i32 {
    *count = ARCHITECTURES.len() as i32;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetSupportedArchs(list: &mut [i32; ARCHITECTURES.len()]) -> i32 {
    *list = ARCHITECTURES;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetErrorString(code: i32) -> *const c_char {
    if code == INVALID_OPTION {
        c"NVRTC_ERROR_INVALID_OPTION"
    } else {
        c"NVRTC_ERROR_COMPILATION"
    }
    .as_ptr()
}

macro_rules! getters {
    ($($size:ident, $get:ident: $field:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $size(program: &Program, size: &mut usize) -> i32 {
            *size = program.output.get().map_or(0, |output| output.$field.len());
            0
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $get(program: &Program, to: *mut u8) -> i32 {
            if let Some(output) = program.output.get() {
                unsafe { to.copy_from(output.$field.as_ptr(), output.$field.len()) };
            }
            0
        }
    )*};
}

getters! {
    nvrtcGetProgramLogSize, nvrtcGetProgramLog: log;
    nvrtcGetPTXSize, nvrtcGetPTX: ptx;
    nvrtcGetCUBINSize, nvrtcGetCUBIN: cubin;
}
