//! The ways into `exit` that glibc has, before any handler runs. See [`exit`](super::exit).

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use super::exit::close_the_gates;
use super::fork;

struct MainThread;

impl Drop for MainThread {
    fn drop(&mut self) {
        close_the_gates();
    }
}

thread_local! {
    static MAIN_THREAD: MainThread = const { MainThread };
    static IS_MAIN_THREAD: Cell<bool> = const { Cell::new(false) };
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = at_start;

extern "C" fn at_start() {
    fork::install_handlers();
    // SAFETY: both calls only ask for a number.
    if unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() } {
        // Only `exit` runs the destructors of this thread.
        IS_MAIN_THREAD.set(true);
        MAIN_THREAD.with(|_| ());
    }
}

#[allow(dead_code, reason = "only some processors have the symbol below")]
extern "C" fn exit(status: c_int) -> ! {
    if !IS_MAIN_THREAD.get() {
        close_the_gates();
    }
    // SAFETY: the next `exit` is the C library's, or another stand-in with its signature.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"exit".as_ptr());
        if next.is_null() {
            libc::_exit(status);
        }
        std::mem::transmute::<*mut c_void, extern "C" fn(c_int) -> !>(next)(status)
    }
}

/// Weak, so that a program's own `exit`, or that of another release of this crate, is no clash.
#[allow(unused_macros, reason = "as above")]
macro_rules! define_exit {
    ($jump:literal) => {
        std::arch::global_asm!(
            ".ifndef exit",
            ".pushsection .text.gridlane_exit, \"ax\", %progbits",
            ".balign 4",
            ".weak exit",
            ".type exit, %function",
            concat!("exit: ", $jump, " {}"),
            ".popsection",
            ".endif",
            sym exit,
        );
    };
}

#[cfg(target_arch = "x86_64")]
define_exit!("jmp");
#[cfg(target_arch = "aarch64")]
define_exit!("b");

/// Has a forked child end without the destructors of the libraries that it has inherited. A driver's
/// would join threads that the child does not have. The program's own handlers still run.
pub(super) fn skip_inherited_destructors() {
    unsafe extern "C" {
        /// What `atexit` notes beside each handler of this program.
        static __dso_handle: *mut c_void;
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn __cxa_finalize(owner: *mut c_void);
    }
    extern "C" fn end(status: c_int, _: *mut c_void) {
        // SAFETY: the handlers were due to run next, and each runs once. Null would name everyone's.
        unsafe {
            if !__dso_handle.is_null() {
                __cxa_finalize(__dso_handle);
            }
            libc::fflush(std::ptr::null_mut());
            libc::_exit(status);
        }
    }
    // SAFETY: the handler is a plain function that lives as long as the process.
    unsafe { on_exit(end, std::ptr::null_mut()) };
}
