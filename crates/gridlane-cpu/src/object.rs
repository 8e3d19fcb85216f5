//! A kernel's machine code: from the cache on disk if it is there, and else from the compiler.

use gridlane_ir::{Kernel, with_stack_for};
use gridlane_lanes::{Machine, Prover, abi};
use gridlane_runtime::backend::BinaryCache;
use gridlane_runtime::{Result, Settings};

use crate::compiler::Compiler;
use crate::llvm::{Code, Llvm, Target};

/// The cache for one compiler. Whatever else can change the code made for a kernel belongs here.
pub(crate) fn cache(
    settings: &Settings,
    llvm: &Llvm,
    target: &Target,
    machine: &Machine,
) -> BinaryCache {
    let sources = [
        env!("GRIDLANE_SOURCE_HASH"),
        gridlane_ir::SOURCE_HASH,
        gridlane_lower::SOURCE_HASH,
        gridlane_lanes::SOURCE_HASH,
    ];
    // An update of LLVM may keep both the major version and the path.
    let file = llvm.path().metadata().ok();
    let file = file.map(|file| (file.len(), file.modified().ok()));
    let llvm = (llvm.version(), llvm.path(), file);
    BinaryCache::new(settings, &(sources, llvm, target, machine))
}

/// An object file, and what the emitter found out while it made it.
pub(crate) struct Object {
    pub(crate) bytes: Vec<u8>,
    pub(crate) scratch_bytes: u64,
    pub(crate) cycles_per_cube: Option<f64>,
}

impl Object {
    fn encode(&self) -> Vec<u8> {
        let cycles = self.cycles_per_cube.unwrap_or(f64::NAN).to_le_bytes();
        [&self.scratch_bytes.to_le_bytes()[..], &cycles, &self.bytes].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (scratch_bytes, bytes) = bytes.split_first_chunk()?;
        let (cycles, bytes) = bytes.split_first_chunk()?;
        Some(Self {
            bytes: bytes.to_vec(),
            scratch_bytes: u64::from_le_bytes(*scratch_bytes),
            cycles_per_cube: Some(f64::from_le_bytes(*cycles)).filter(|cycles| !cycles.is_nan()),
        })
    }
}

pub(crate) struct Linked {
    pub(crate) code: Code,
    pub(crate) object: Object,
    /// What the compiler found, unless the object came from the cache.
    pub(crate) prover: Option<Prover>,
}

impl Compiler {
    /// Maps a kernel's code into this process.
    pub(crate) fn link(&self, kernel: &Kernel) -> Result<Linked> {
        let link = |object: Object, prover| {
            let code = self.llvm.link(&object.bytes, abi::ENTRY);
            code.map(|code| Linked {
                code,
                object,
                prover,
            })
        };
        let entry = with_stack_for(kernel.body.depth(), || self.cache.entry(kernel));
        let cached = entry.load().and_then(|bytes| Object::decode(&bytes));
        if let Some(linked) = cached.and_then(|object| link(object, None).ok()) {
            return Ok(linked);
        }
        let module = self.lower(kernel)?;
        let object = Object {
            bytes: self.object(kernel, &module.text)?,
            scratch_bytes: module.scratch_bytes,
            cycles_per_cube: module.cycles_per_cube,
        };
        let linked =
            link(object, Some(module.prover)).map_err(|error| error.in_compiling(&kernel.name))?;
        entry.store(&linked.object.encode());
        Ok(linked)
    }
}
