//! The part of LLVM's C interface that we call. Each signature is the same in every release from 15.

use std::error::Error as _;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::Path;

use libloading::Library;

use super::OLDEST;

/// Any of LLVM's opaque `…Ref` types.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Ref(pub *mut c_void);

// SAFETY: no LLVM object that we hold is tied to a thread. Using one takes an unsafe call, whose
// caller answers for exclusive access.
unsafe impl Send for Ref {}
// SAFETY: as for `Send`.
unsafe impl Sync for Ref {}

impl Ref {
    pub const NULL: Self = Self(std::ptr::null_mut());
}

type Text = *const c_char;
type Message = *mut c_char;
type Parse = unsafe extern "C" fn(Ref, Ref, *mut Ref, *mut Message) -> c_int;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case, reason = "LLVM's own names")]
        pub(super) struct Api {
            pub version: u32,
            library: &'static Library,
            parse: Parse,
            parse_consumes_buffer: bool,
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            fn bind(library: &'static Library, version: u32) -> Result<Self, String> {
                // SAFETY: each name is looked up with the type that LLVM's headers give it.
                unsafe {
                    let borrowing = symbol(library, "LLVMParseIRInContext2");
                    Ok(Self {
                        version,
                        library,
                        parse_consumes_buffer: borrowing.is_err(),
                        parse: borrowing.or_else(|_| symbol(library, "LLVMParseIRInContext"))?,
                        $($name: symbol(library, stringify!($name))?,)*
                    })
                }
            }
        }
    };
}

functions! {
    LLVMDisposeMessage(Message);
    LLVMGetErrorMessage(Ref) -> Message;
    LLVMDisposeErrorMessage(Message);
    LLVMInstallFatalErrorHandler(unsafe extern "C" fn(Text));

    LLVMCreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Text) -> Ref;
    LLVMGetBufferStart(Ref) -> *const u8;
    LLVMGetBufferSize(Ref) -> usize;
    LLVMDisposeMemoryBuffer(Ref);

    LLVMContextCreate() -> Ref;
    LLVMContextDispose(Ref);
    LLVMContextSetDiagnosticHandler(Ref, unsafe extern "C" fn(Ref, *mut c_void), *mut c_void);
    LLVMGetDiagInfoSeverity(Ref) -> c_int;
    LLVMGetDiagInfoDescription(Ref) -> Message;
    LLVMVerifyModule(Ref, c_int, *mut Message) -> c_int;
    LLVMSetTarget(Ref, Text);
    LLVMSetModuleDataLayout(Ref, Ref);

    LLVMCreatePassBuilderOptions() -> Ref;
    LLVMDisposePassBuilderOptions(Ref);
    LLVMRunPasses(Ref, Text, Ref, Ref) -> Ref;

    LLVMGetHostCPUName() -> Message;
    LLVMGetHostCPUFeatures() -> Message;
    LLVMGetTargetFromTriple(Text, *mut Ref, *mut Message) -> c_int;
    LLVMCreateTargetMachine(Ref, Text, Text, Text, c_int, c_int, c_int) -> Ref;
    LLVMDisposeTargetMachine(Ref);
    LLVMCreateTargetDataLayout(Ref) -> Ref;
    LLVMDisposeTargetData(Ref);
    LLVMTargetMachineEmitToMemoryBuffer(Ref, Ref, c_int, *mut Message, *mut Ref) -> c_int;
}

impl Api {
    /// Opens the library for good and registers the code generators that it has.
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: opening runs the library's initialisers. It is the user's own choice, or an LLVM
        // from a place that the system already trusts. Its symbols stay private (`RTLD_LOCAL`).
        let library = unsafe { Library::new(path) }.map_err(|error| {
            let reason = error.source().map_or(error.to_string(), |e| e.to_string());
            let prefix = format!("{}: ", path.display());
            reason.trim_start_matches(&prefix).to_owned()
        })?;
        let library = Box::leak(Box::new(library));
        let api = Self::bind(library, major_version(library)?)?;
        for back_end in ["X86", "AArch64"] {
            api.register(back_end);
        }
        Ok(api)
    }

    fn register(&self, back_end: &str) {
        for part in [
            "TargetInfo",
            "Target",
            "TargetMC",
            "AsmPrinter",
            "AsmParser",
        ] {
            let name = format!("LLVMInitialize{back_end}{part}");
            // SAFETY: these take and return nothing, and may be called more than once. `Llvm::load`
            // holds its lock, so no two threads register at once.
            unsafe {
                if let Ok(initialise) = symbol::<unsafe extern "C" fn()>(self.library, &name) {
                    initialise();
                }
            }
        }
    }

    /// Parses `text` into a module that `context` owns.
    ///
    /// # Safety
    /// `context` is live and no other thread uses it.
    pub unsafe fn parse(&self, context: Ref, text: &str) -> Result<Ref, String> {
        let (mut module, mut message) = (Ref::NULL, std::ptr::null_mut());
        let buffer = self.buffer(text.as_bytes());
        // SAFETY: the buffer is freed exactly once, by the parser or here; the module does not
        // refer to it.
        unsafe {
            let failed = (self.parse)(context, buffer, &mut module, &mut message) != 0;
            if !self.parse_consumes_buffer {
                (self.LLVMDisposeMemoryBuffer)(buffer);
            }
            self.status(failed, message).map(|()| module)
        }
    }

    /// A new memory buffer with a NUL-terminated copy of `bytes`.
    fn buffer(&self, bytes: &[u8]) -> Ref {
        let copy = self.LLVMCreateMemoryBufferWithMemoryRangeCopy;
        // SAFETY: the range and the name are valid for the call, which copies both.
        unsafe { copy(bytes.as_ptr(), bytes.len(), c"kernel".as_ptr()) }
    }

    /// Copies and frees a string.
    ///
    /// # Safety
    /// `message` is null, or ours to pass to `LLVMDisposeMessage`.
    pub unsafe fn take_message(&self, message: Message) -> String {
        if message.is_null() {
            return String::new();
        }
        // SAFETY: the caller's promise.
        unsafe {
            let text = CStr::from_ptr(message).to_string_lossy().into_owned();
            (self.LLVMDisposeMessage)(message);
            text
        }
    }

    /// The outcome of a call that reports through a flag and a message.
    ///
    /// # Safety
    /// As for [`Self::take_message`].
    pub unsafe fn status(&self, failed: bool, message: Message) -> Result<(), String> {
        // SAFETY: the caller's promise.
        let message = unsafe { self.take_message(message) };
        if failed {
            Err(message.trim_end().to_owned())
        } else {
            Ok(())
        }
    }

    /// Consumes an `LLVMErrorRef`.
    ///
    /// # Safety
    /// `error` is null, or an error that nobody has consumed.
    pub unsafe fn check(&self, error: Ref) -> Result<(), String> {
        if error == Ref::NULL {
            return Ok(());
        }
        // SAFETY: the caller's promise; the message is freed after it is copied.
        unsafe {
            let message = (self.LLVMGetErrorMessage)(error);
            let text = CStr::from_ptr(message).to_string_lossy().into_owned();
            (self.LLVMDisposeErrorMessage)(message);
            Err(text)
        }
    }
}

pub(super) fn c_string(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|_| format!("{text:?} contains a NUL character"))
}

/// # Safety
/// `F` is the function-pointer type of the symbol `name`.
unsafe fn symbol<F: Copy>(library: &'static Library, name: &str) -> Result<F, String> {
    const { assert!(size_of::<F>() == size_of::<AnyFunction>()) };
    // SAFETY: the caller's promise.
    function(library, name).map(|found| unsafe { std::mem::transmute_copy(&found) })
}

type AnyFunction = unsafe extern "C" fn();

#[inline(never)]
fn function(library: &'static Library, name: &str) -> Result<AnyFunction, String> {
    // SAFETY: the library is never closed, and nobody calls the function as this type.
    match unsafe { library.get::<AnyFunction>(name) } {
        Ok(function) => Ok(*function),
        Err(_) => Err(format!("it lacks the function {name}")),
    }
}

fn major_version(library: &'static Library) -> Result<u32, String> {
    type GetVersion = unsafe extern "C" fn(&mut c_uint, &mut c_uint, &mut c_uint);
    let has = |name| function(library, name).is_ok();
    // SAFETY: this is the signature of `LLVMGetVersion`, which came with release 16.
    if let Ok(get_version) = unsafe { symbol::<GetVersion>(library, "LLVMGetVersion") } {
        let mut major = 0;
        // SAFETY: it writes three integers.
        unsafe { get_version(&mut major, &mut 0, &mut 0) };
        Ok(major)
    } else if has("LLVMContextSetOpaquePointers") {
        Ok(15)
    } else if has("LLVMContextCreate") {
        Err(format!("it is older than LLVM {OLDEST}"))
    } else {
        Err("it is not an LLVM library".to_owned())
    }
}
