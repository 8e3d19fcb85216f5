//! The functions that LLVM calls where a processor lacks an instruction. We supply them ourselves,
//! since a static or stripped program may export none.

use std::ffi::{CStr, c_int, c_void};

use half::{bf16, f16};

unsafe extern "C" {
    fn memcpy(to: *mut c_void, from: *const c_void, bytes: usize) -> *mut c_void;
    fn memmove(to: *mut c_void, from: *const c_void, bytes: usize) -> *mut c_void;
    fn memset(to: *mut c_void, byte: c_int, bytes: usize) -> *mut c_void;
    fn memcmp(a: *const c_void, b: *const c_void, bytes: usize) -> c_int;
}

unsafe extern "C" fn bzero(to: *mut u8, bytes: usize) {
    // SAFETY: the calling code owns these bytes.
    unsafe { to.write_bytes(0, bytes) };
}

/// A table entry for a function with the C calling convention.
macro_rules! helper {
    ($name:expr, |$($argument:ident: $type:ty),*| -> $result:ty { $body:expr }) => {{
        extern "C" fn helper($($argument: $type),*) -> $result {
            $body
        }
        ($name, helper as *const ())
    }};
}

/// Entries for the `double` and `float` forms of C library functions.
macro_rules! both_widths {
    ($($double:literal $float:literal: |$($argument:ident),*| $body:expr;)*) => {
        [$(
            helper!($double, |$($argument: f64),*| -> f64 { $body }),
            helper!($float, |$($argument: f32),*| -> f32 { $body }),
        )*]
    };
}

/// Each helper's name and address.
pub(super) fn all() -> Vec<(&'static CStr, *const ())> {
    let mut table = vec![
        (c"memcpy", memcpy as *const ()),
        (c"memmove", memmove as *const ()),
        (c"memset", memset as *const ()),
        (c"memcmp", memcmp as *const ()),
        (c"bcmp", memcmp as *const ()),
        (c"bzero", bzero as *const ()),
        (c"__bzero", bzero as *const ()),
    ];
    table.extend(both_widths! {
        c"fma" c"fmaf": |a, b, c| a.mul_add(b, c);
        c"fmod" c"fmodf": |a, b| a % b;
        c"fmin" c"fminf": |a, b| a.min(b);
        c"fmax" c"fmaxf": |a, b| a.max(b);
        c"sqrt" c"sqrtf": |x| x.sqrt();
        c"floor" c"floorf": |x| x.floor();
        c"ceil" c"ceilf": |x| x.ceil();
        c"trunc" c"truncf": |x| x.trunc();
        c"round" c"roundf": |x| x.round();
        c"roundeven" c"roundevenf": |x| x.round_ties_even();
        c"rint" c"rintf": |x| x.round_ties_even();
        c"nearbyint" c"nearbyintf": |x| x.round_ties_even();
    });
    table.extend([
        helper!(c"__extendhfsf2", |x: Half| -> f32 { unpack(x).to_f32() }),
        helper!(c"__extendhfdf2", |x: Half| -> f64 { unpack(x).to_f64() }),
        helper!(c"__truncsfhf2", |x: f32| -> Half { pack(f16::from_f32(x)) }),
        helper!(c"__truncdfhf2", |x: f64| -> Half {
            pack(f16::from_f32(round_to_odd(x)))
        }),
        helper!(c"__gnu_h2f_ieee", |x: u16| -> f32 {
            f16::from_bits(x).to_f32()
        }),
        helper!(c"__gnu_f2h_ieee", |x: f32| -> u16 {
            f16::from_f32(x).to_bits()
        }),
        helper!(c"__truncsfbf2", |x: f32| -> f32 {
            f32::from_bits(bf16::from_f32(x).to_bits().into())
        }),
        helper!(c"__truncdfbf2", |x: f64| -> f32 {
            f32::from_bits(bf16::from_f32(round_to_odd(x)).to_bits().into())
        }),
    ]);
    #[cfg(all(windows, target_env = "msvc"))]
    {
        unsafe extern "C" {
            fn __chkstk();
        }
        table.push((c"__chkstk", __chkstk as *const ()));
        // Named by every object that uses floats, and never read.
        table.push((c"_fltused", __chkstk as *const ()));
    }
    table
}

/// How a 16-bit float travels: in the low bits of a vector register, but as an integer on Intel Macs.
#[cfg(not(all(target_vendor = "apple", target_arch = "x86_64")))]
type Half = f32;
#[cfg(all(target_vendor = "apple", target_arch = "x86_64"))]
type Half = u32;

fn pack(value: f16) -> Half {
    Half::from_ne_bytes(u32::from(value.to_bits()).to_ne_bytes())
}

fn unpack(register: Half) -> f16 {
    f16::from_bits(u32::from_ne_bytes(register.to_ne_bytes()) as u16)
}

/// Narrows so that a second narrowing rounds as a single one would.
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || x.is_nan() {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > x.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}
