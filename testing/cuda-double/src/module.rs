//! The double's "cubin": a shared library, with the source that it came from.

use std::io::Write;
use std::sync::Arc;

use libloading::Library;

use crate::block::{self, Entry, HOOKS, Hooks, Shape};
use crate::gpu::Outcome;
use crate::{INVALID_IMAGE, broken};

const MAGIC: u64 = u64::from_le_bytes(*b"NO GPU!\0");
const NO_BINARY_FOR_GPU: u32 = 209;
const MAX_PARAMETER_BYTES: usize = 4096;

pub(crate) fn image(architecture: u32, source: &str, library: &[u8]) -> Vec<u8> {
    let header = [
        MAGIC,
        architecture.into(),
        source.len() as u64,
        library.len() as u64,
    ];
    [
        header.map(u64::to_le_bytes).as_flattened(),
        source.as_bytes(),
        library,
    ]
    .concat()
}

/// A `__global__` function, as its text declares it.
pub(crate) struct Signature<'a> {
    pub(crate) name: &'a str,
    max_threads: u32,
    parameters: Vec<&'a str>,
}

impl<'a> Signature<'a> {
    pub(crate) fn all(source: &'a str) -> Vec<Self> {
        let read = |rest: &'a str| {
            let rest = rest.trim_start();
            let (max_threads, rest) = match rest.strip_prefix("__launch_bounds__(") {
                Some(bounded) => bounded
                    .split_once(')')
                    .and_then(|(bound, rest)| Some((bound.parse().ok()?, rest)))?,
                None => (1024, rest),
            };
            let (name, rest) = rest.split_once('(')?;
            let parameters = rest
                .split_once(')')?
                .0
                .split(',')
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .collect();
            Some(Self {
                name: name.trim(),
                max_threads,
                parameters,
            })
        };
        source
            .split("extern \"C\" __global__ void")
            .skip(1)
            .filter_map(read)
            .collect()
    }

    /// Its declaration in PTX, with 4 bytes for whatever is no pointer.
    pub(crate) fn ptx(&self) -> String {
        let declare = |(at, text): (usize, &&str)| {
            format!(
                "\n\t.param .u{} {}_param_{at}",
                if text.contains('*') { 64 } else { 32 },
                self.name
            )
        };
        let parameters: Vec<_> = self.parameters.iter().enumerate().map(declare).collect();
        format!(
            ".visible .entry {}({}\n)\n",
            self.name,
            parameters.join(",")
        )
    }
}

pub(crate) struct Module {
    source: String,
    library: Library,
}

impl Module {
    /// # Safety
    /// `image` is readable for 32 bytes, and if [`image`] made it, for all of that.
    pub(crate) unsafe fn load(image: *const u8, capability: u32) -> Outcome<Self> {
        // SAFETY: the caller's promise.
        let [magic, architecture, source_bytes, library_bytes] =
            unsafe { image.cast::<[u64; 4]>().read_unaligned() };
        if magic != MAGIC {
            return Err(INVALID_IMAGE);
        }
        if architecture / 10 != u64::from(capability / 10) || architecture > capability.into() {
            return Err(NO_BINARY_FOR_GPU);
        }
        // SAFETY: the caller's promise.
        let rest = unsafe {
            std::slice::from_raw_parts(image.add(32), (source_bytes + library_bytes) as usize)
        };
        let (source, code) = rest.split_at(source_bytes as usize);
        let mut file = tempfile::NamedTempFile::new().map_err(broken)?;
        file.write_all(code).map_err(broken)?;
        // SAFETY: the library has no initialisers, and `host.h` gives `gridlane_hooks` this type.
        let library = unsafe {
            let library =
                Library::new(file.path()).map_err(|error| broken(format!("{error:?}")))?;
            library
                .get::<*mut Hooks>("gridlane_hooks")
                .map_err(broken)?
                .write(HOOKS);
            library
        };
        Ok(Self {
            source: String::from_utf8_lossy(source).into_owned(),
            library,
        })
    }

    pub(crate) fn function(
        self: &Arc<Self>,
        name: &str,
        max_shared_bytes: u32,
    ) -> Option<Function> {
        let signature = Signature::all(&self.source)
            .into_iter()
            .find(|signature| signature.name == name)?;
        let mut sizes = vec![0usize; signature.parameters.len()];
        // SAFETY: `GRIDLANE_ENTRY` defines both with these types, and the second writes one size
        // for each parameter.
        let entry = unsafe {
            self.library
                .get::<unsafe extern "C" fn(*mut usize)>(format!("gridlane_sizes_{name}"))
                .ok()?(sizes.as_mut_ptr());
            *self
                .library
                .get::<Entry>(format!("gridlane_run_{name}"))
                .ok()?
        };
        if sizes.iter().sum::<usize>() > MAX_PARAMETER_BYTES {
            broken("a kernel's parameters take at most 4 KiB");
        }
        // Gridlane's kernels take each buffer as a pointer and its bytes.
        let pairs = signature
            .parameters
            .windows(2)
            .enumerate()
            .filter(|(_, pair)| pair[0].contains('*') && pair[1].ends_with("_bytes"));
        let buffers = pairs
            .map(|(at, pair)| (at, !pair[0].starts_with("const ")))
            .collect();
        Some(Function {
            name: name.into(),
            max_threads: signature.max_threads,
            max_shared_bytes,
            sizes,
            buffers,
            entry,
            _module: Arc::clone(self),
        })
    }
}

#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) max_threads: u32,
    pub(crate) max_shared_bytes: u32,
    sizes: Vec<usize>,
    /// The places of the pointers whose length is known, and whether they are written.
    buffers: Vec<(usize, bool)>,
    entry: Entry,
    _module: Arc<Module>,
}

impl Function {
    /// # Safety
    /// There is a pointer to the value of each parameter.
    pub(crate) unsafe fn copy_parameters(&self, parameters: *const *const u8) -> Vec<Vec<u64>> {
        let copy = |(at, &bytes): (usize, &usize)| {
            let mut words = vec![0u64; bytes.div_ceil(8)];
            // SAFETY: the caller's promise.
            unsafe {
                words
                    .as_mut_ptr()
                    .cast::<u8>()
                    .copy_from(*parameters.add(at), bytes)
            };
            words
        };
        self.sizes.iter().enumerate().map(copy).collect()
    }

    /// The address and bytes of each buffer, and whether it is written.
    pub(crate) fn buffers(&self, values: &[Vec<u64>]) -> impl Iterator<Item = (u64, u64, bool)> {
        self.buffers
            .iter()
            .map(|&(at, writes)| (values[at][0], values[at + 1][0], writes))
    }

    pub(crate) fn run(&self, shape: Shape, values: &[Vec<u64>]) -> Outcome {
        let pointers: Vec<_> = values.iter().map(|value| value.as_ptr()).collect();
        // SAFETY: these are the entry's parameters. What it does with them is what is being tested.
        unsafe { block::run_grid(self.entry, pointers.as_ptr(), shape) }
    }
}
