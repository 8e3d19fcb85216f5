//! From LLVM text to an object file: parse, verify, run passes, select instructions.

use std::cell::RefCell;
use std::ffi::{CString, c_int, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use super::Llvm;
use super::api::{Api, Ref, c_string};
use crate::error::{CodeError, Result};
use crate::guard;
use crate::target::Target;

/// Ample memory for a compile, and for each byte of its text.
const LEAST_ROOM: u64 = 8 << 20;
const ROOM_A_BYTE: u64 = 128;

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Object,
    Assembly,
}

impl Llvm {
    /// Compiles a module to an object file. `passes` is a pipeline as `opt -passes=` takes it, or
    /// empty. The text needs no triple or data layout.
    pub(crate) fn compile(
        &'static self,
        text: &str,
        passes: &str,
        target: Target,
    ) -> Result<Vec<u8>> {
        self.translate(text, passes, target, Output::Object)
    }

    /// The code that [`Self::compile`] would make, as assembly.
    pub(crate) fn assembly(
        &'static self,
        text: &str,
        passes: &str,
        target: Target,
    ) -> Result<String> {
        let bytes = self.translate(text, passes, target, Output::Assembly)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn translate(
        &'static self,
        text: &str,
        passes: &str,
        target: Target,
        output: Output,
    ) -> Result<Vec<u8>> {
        let (text, passes) = (text.to_owned(), passes.to_owned());
        guard::isolated(LEAST_ROOM + text.len() as u64 * ROOM_A_BYTE, move || {
            let machine = self
                .machine(target)
                .map_err(at("LLVM failed to set up the target"))?;
            let result = Module::parse(&self.api, &text, &machine).and_then(|module| {
                module
                    .verify()
                    .map_err(at("LLVM failed to verify the module"))?;
                module
                    .run(&passes)
                    .map_err(at("LLVM failed to run its passes"))?;
                module
                    .emit(output)
                    .map_err(at("LLVM failed to generate code"))
            });
            self.idle_machines.lock().push(machine);
            result
        })
    }

    /// An idle machine for `target`, or a new one. A used one has its instruction tables ready.
    fn machine(&'static self, target: Target) -> Result<Machine, String> {
        const DEFAULT_OPTIMISATION: c_int = 2;
        const POSITION_INDEPENDENT: c_int = 2;
        const SMALL_CODE_MODEL: c_int = 3;

        let mut idle = self.idle_machines.lock();
        if let Some(found) = idle.iter().rposition(|machine| machine.target == target) {
            return Ok(idle.swap_remove(found));
        }
        drop(idle);

        let back_end = self.back_end(target.set.triple())?;
        let triple = c_string(target.set.triple())?;
        let [cpu, features] = self.processor(target);
        let (cpu, features) = (c_string(&cpu)?, c_string(&features)?);
        // SAFETY: the strings are valid for the call, and the numbers are members of their enums.
        let handle = unsafe {
            (self.api.LLVMCreateTargetMachine)(
                back_end,
                triple.as_ptr(),
                cpu.as_ptr(),
                features.as_ptr(),
                DEFAULT_OPTIMISATION,
                POSITION_INDEPENDENT,
                SMALL_CODE_MODEL,
            )
        };
        if handle == Ref::NULL {
            return Err(format!(
                "it has no code generator for {}",
                target.set.name()
            ));
        }
        Ok(Machine {
            api: &self.api,
            handle,
            triple,
            target,
        })
    }
}

fn at(what: &'static str) -> impl Fn(String) -> CodeError {
    move |message| CodeError::failed(what, message)
}

/// A target machine. It serves one compilation at a time.
pub(super) struct Machine {
    api: &'static Api,
    handle: Ref,
    triple: CString,
    target: Target,
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: we own the handle, and no `Module` borrows it any more.
        unsafe { (self.api.LLVMDisposeTargetMachine)(self.handle) };
    }
}

/// Collects the errors that LLVM reports through a context. Without a handler it would exit.
struct Diagnostics {
    api: &'static Api,
    errors: RefCell<Vec<String>>,
}

impl Diagnostics {
    unsafe extern "C" fn handle(info: Ref, this: *mut c_void) {
        const ERROR: c_int = 0;
        // SAFETY: `this` is the `Diagnostics` of a live `Module`, on its thread, and `info` is valid
        // during the call.
        unsafe {
            let Self { api, errors } = &*this.cast::<Self>();
            if (api.LLVMGetDiagInfoSeverity)(info) == ERROR {
                let message = api.take_message((api.LLVMGetDiagInfoDescription)(info));
                errors.borrow_mut().push(message);
            }
        }
    }
}

/// A module in a context of its own, so that threads share nothing and constants are freed with it.
struct Module<'a> {
    api: &'static Api,
    machine: &'a Machine,
    context: Ref,
    handle: Ref,
    /// Shared with LLVM, so it needs a fixed address.
    diagnostics: Rc<Diagnostics>,
}

impl<'a> Module<'a> {
    fn parse(api: &'static Api, text: &str, machine: &'a Machine) -> Result<Self> {
        let errors = RefCell::default();
        let mut module = Self {
            api,
            machine,
            // SAFETY: it takes nothing; `drop` frees the result.
            context: unsafe { (api.LLVMContextCreate)() },
            handle: Ref::NULL,
            diagnostics: Rc::new(Diagnostics { api, errors }),
        };
        // SAFETY: the context is ours alone and is freed before `diagnostics`. The module copies the
        // triple and the layout.
        unsafe {
            let sink = Rc::as_ptr(&module.diagnostics).cast_mut().cast();
            (api.LLVMContextSetDiagnosticHandler)(module.context, Diagnostics::handle, sink);
            module.handle = api
                .parse(module.context, text)
                .map_err(at("LLVM failed to parse the module"))?;
            (api.LLVMSetTarget)(module.handle, machine.triple.as_ptr());
            let layout = (api.LLVMCreateTargetDataLayout)(machine.handle);
            (api.LLVMSetModuleDataLayout)(module.handle, layout);
            (api.LLVMDisposeTargetData)(layout);
        }
        Ok(module)
    }

    fn verify(&self) -> Result<(), String> {
        const RETURN_STATUS: c_int = 2;
        let mut message = null_mut();
        // SAFETY: the module is live, and the message is ours to free.
        unsafe {
            let failed = (self.api.LLVMVerifyModule)(self.handle, RETURN_STATUS, &mut message);
            self.api.status(failed != 0, message)
        }
    }

    fn run(&self, passes: &str) -> Result<(), String> {
        if passes.is_empty() {
            return Ok(());
        }
        let (api, passes) = (self.api, c_string(passes)?);
        // SAFETY: the module is verified, the machine is ours for now, and the options are freed
        // after their last use.
        unsafe {
            let options = (api.LLVMCreatePassBuilderOptions)();
            let error =
                (api.LLVMRunPasses)(self.handle, passes.as_ptr(), self.machine.handle, options);
            (api.LLVMDisposePassBuilderOptions)(options);
            api.check(error)
        }
    }

    fn emit(&self, output: Output) -> Result<Vec<u8>, String> {
        let api = self.api;
        let file_type = c_int::from(output == Output::Object);
        let (mut message, mut buffer) = (null_mut(), Ref::NULL);
        // SAFETY: the module is verified and the machine is ours for now. LLVM makes a buffer even
        // when it fails; it is copied, then freed.
        let (status, bytes) = unsafe {
            let emit = api.LLVMTargetMachineEmitToMemoryBuffer;
            let machine = self.machine.handle;
            let failed = emit(machine, self.handle, file_type, &mut message, &mut buffer);
            let mut bytes = Vec::new();
            if buffer != Ref::NULL {
                let start = (api.LLVMGetBufferStart)(buffer);
                bytes = std::slice::from_raw_parts(start, (api.LLVMGetBufferSize)(buffer)).to_vec();
                (api.LLVMDisposeMemoryBuffer)(buffer);
            }
            (api.status(failed != 0, message), bytes)
        };
        status?;
        match self.diagnostics.errors.take().as_slice() {
            [] => Ok(bytes),
            errors => Err(errors.join("; ")),
        }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        // SAFETY: we own the context, which frees its module.
        unsafe { (self.api.LLVMContextDispose)(self.context) };
    }
}
