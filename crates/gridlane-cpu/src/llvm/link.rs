//! Maps object files into this process, with LLJIT.
//!
//! Each live object has a dylib (a namespace) to itself, so that all may use the same symbol names.
//! LLVM's C interface cannot free a dylib, so emptied ones are used again: memory follows the
//! greatest number of objects alive at once, not the number ever linked.

use std::ffi::{CStr, c_void};
use std::sync::{Arc, OnceLock};

use gridlane_runtime::process::Mutex;

use super::api::{Api, Flagged, Ref, SymbolDefinition, c_string};
use super::{Llvm, LlvmError, Result, guard, helpers};

/// Ample memory for linking, and for each byte of the object.
const LEAST_ROOM: u64 = 1 << 20;
const ROOM_A_BYTE: u64 = 16;

/// Executable code, unmapped when this is dropped.
pub(crate) struct Code {
    llvm: &'static Llvm,
    slot: Slot,
    address: usize,
}

impl Code {
    /// The address of the symbol given to [`Llvm::link`], valid while `self` lives.
    pub(crate) fn entry(&self) -> *const () {
        std::ptr::with_exposed_provenance(self.address)
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        match guard::GATE.try_enter() {
            Some(_inside) => self.llvm.linker.lock().release(&self.llvm.api, self.slot),
            None => self.llvm.unreleased.lock().push(self.slot),
        }
    }
}

impl Llvm {
    /// Maps an object that [`Self::compile`] made for a target that runs here, and finds `symbol`.
    /// The object may call the C library's memory and rounding functions, and nothing else.
    pub(crate) fn link(&'static self, object: &[u8], symbol: &str) -> Result<Code> {
        let _inside = guard::enter()?;
        let _room = guard::claim(LEAST_ROOM + object.len() as u64 * ROOM_A_BYTE)?;
        let failed = |message| LlvmError::failed("link the code", message);
        let symbol = c_string(symbol).map_err(failed)?;
        let mut linker = self.linker.lock();
        for slot in std::mem::take(&mut *self.unreleased.lock()) {
            linker.release(&self.api, slot);
        }
        let slot = linker.claim(&self.api).map_err(LlvmError::Shortage)?;
        match linker.load(&self.api, slot, object, &symbol) {
            Ok(address) => Ok(Code {
                llvm: self,
                slot,
                address,
            }),
            Err(message) => {
                linker.release(&self.api, slot);
                // It is `mmap` or `mprotect` that says so, at a limit on memory or on mappings.
                let is_shortage = message.to_lowercase().contains("allocate");
                Err(match failed(message) {
                    error if is_shortage => LlvmError::shortage(error),
                    error => error,
                })
            }
        }
    }
}

/// A dylib, and the tracker that owns the one object in it.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    dylib: Ref,
    tracker: Ref,
}

/// Errors that the session reported on the side, not yet consumed.
type Reports = Mutex<Vec<Ref>>;

pub(super) struct Linker {
    jit: Ref,
    session: Ref,
    reports: &'static Reports,
    idle_dylibs: Vec<Ref>,
    dylibs_made: usize,
    pub most_dylibs: usize,
    releases: usize,
}

impl Linker {
    pub fn new(api: &Api) -> Result<Self, String> {
        unsafe extern "C" fn report(reports: *mut c_void, error: Ref) {
            // SAFETY: this is the leaked `Reports` registered below.
            unsafe { &*reports.cast::<Reports>() }.lock().push(error);
        }
        let reports: &'static Reports = Box::leak(Box::default());
        let mut jit = Ref::NULL;
        // SAFETY: a null builder asks for the defaults. The JIT is never disposed of, so its session
        // stays valid.
        let session = unsafe {
            api.check((api.LLVMOrcCreateLLJIT)(&mut jit, Ref::NULL))?;
            let session = (api.LLVMOrcLLJITGetExecutionSession)(jit);
            let context = std::ptr::from_ref(reports).cast_mut().cast();
            (api.LLVMOrcExecutionSessionSetErrorReporter)(session, report, context);
            session
        };
        Ok(Self {
            jit,
            session,
            reports,
            idle_dylibs: Vec::new(),
            dylibs_made: 0,
            most_dylibs: most_live_objects(),
            releases: 0,
        })
    }

    fn claim(&mut self, api: &Api) -> Result<Slot, String> {
        let dylib = match self.idle_dylibs.pop() {
            Some(dylib) => dylib,
            None => self.new_dylib(api)?,
        };
        // SAFETY: dylibs live as long as the session.
        let tracker = unsafe { (api.LLVMOrcJITDylibCreateResourceTracker)(dylib) };
        Ok(Slot { dylib, tracker })
    }

    /// A dylib that holds only the helper functions.
    fn new_dylib(&mut self, api: &Api) -> Result<Ref, String> {
        const EXPORTED_AND_CALLABLE: u8 = 0b101;
        if self.dylibs_made == self.most_dylibs {
            return Err(format!(
                "{} compiled kernels are alive, the most that the system's limit on memory \
                 mappings leaves room for; use fewer variants, or raise vm.max_map_count",
                self.most_dylibs
            ));
        }
        self.dylibs_made += 1;
        let name = c_string(&format!("kernel{}", self.dylibs_made))?;
        // SAFETY: the name is new to the session. `LLVMOrcAbsoluteSymbols` takes over the interned
        // names, and the dylib takes over its result.
        unsafe {
            let dylib =
                (api.LLVMOrcExecutionSessionCreateBareJITDylib)(self.session, name.as_ptr());
            let mut symbols: Vec<_> = helpers::all()
                .into_iter()
                .map(|(name, address)| SymbolDefinition {
                    name: (api.LLVMOrcLLJITMangleAndIntern)(self.jit, name.as_ptr()),
                    address: address.expose_provenance() as u64,
                    generic_flags: EXPORTED_AND_CALLABLE,
                    target_flags: 0,
                })
                .collect();
            let unit = (api.LLVMOrcAbsoluteSymbols)(symbols.as_mut_ptr(), symbols.len());
            api.check((api.LLVMOrcJITDylibDefine)(dylib, unit))?;
            Ok(dylib)
        }
    }

    fn load(&self, api: &Api, slot: Slot, object: &[u8], symbol: &CStr) -> Result<usize, String> {
        type Answer = (Ref, u64);
        const STATIC_LOOKUP: i32 = 0;
        const MATCH_HIDDEN_TOO: i32 = 1;
        const REQUIRED: i32 = 0;

        unsafe extern "C" fn found(
            error: Ref,
            symbols: *const SymbolDefinition,
            count: usize,
            answer: *mut c_void,
        ) {
            // SAFETY: LLVM calls this once, with the box leaked below and `count` results.
            unsafe {
                let answer = Box::from_raw(answer.cast::<Arc<OnceLock<Answer>>>());
                let address = if count == 1 { (*symbols).address } else { 0 };
                let _ = answer.set((error, address));
            }
        }

        let answer = Arc::new(OnceLock::<Answer>::new());
        // SAFETY: the slot is live, the JIT takes over the buffer, and each error is consumed once.
        unsafe {
            let add = api.LLVMOrcLLJITAddObjectFileWithRT;
            api.check(add(self.jit, slot.tracker, api.buffer(object)))?;
            let name = (api.LLVMOrcLLJITMangleAndIntern)(self.jit, symbol.as_ptr());
            (api.LLVMOrcExecutionSessionLookup)(
                self.session,
                STATIC_LOOKUP,
                &mut Flagged(slot.dylib, MATCH_HIDDEN_TOO),
                1,
                &mut Flagged(name, REQUIRED),
                1,
                found,
                Box::into_raw(Box::new(Arc::clone(&answer))).cast(),
            );
            let (error, address) = *answer.wait();
            // The cause, such as a missing symbol, is reported on the side.
            let mut errors = std::mem::take(&mut *self.reports.lock());
            errors.push(error);
            let messages: Vec<_> = errors.iter().filter_map(|&e| api.check(e).err()).collect();
            if messages.is_empty() {
                Ok(address as usize)
            } else {
                Err(messages.join("; "))
            }
        }
    }

    fn release(&mut self, api: &Api, slot: Slot) {
        self.releases += 1;
        // SAFETY: each slot is released once, by its owner, whose code nobody may still run.
        unsafe {
            let emptied = api.check((api.LLVMOrcResourceTrackerRemove)(slot.tracker));
            (api.LLVMOrcReleaseResourceTracker)(slot.tracker);
            if emptied.is_ok() {
                self.idle_dylibs.push(slot.dylib);
            }
            if self.releases.is_multiple_of(256) {
                let names = (api.LLVMOrcExecutionSessionGetSymbolStringPool)(self.session);
                (api.LLVMOrcSymbolStringPoolClearDeadEntries)(names);
            }
        }
    }
}

/// An object takes up to three mappings, and a process that has used up Linux's allowance can no
/// longer allocate anything.
fn most_live_objects() -> usize {
    let allowance = cfg!(target_os = "linux")
        .then(|| std::fs::read_to_string("/proc/sys/vm/max_map_count").ok())
        .flatten()
        .and_then(|text| text.trim().parse::<usize>().ok());
    allowance.map_or(usize::MAX, |mappings| mappings / 4)
}
